"""`HiddenMarkov`: a PyMC distribution over series with gaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import (
    Distribution,
    SymbolicRandomVariable,
    support_point,
)
from pymc.distributions.shape_utils import (
    change_dist_size,
    convert_shape,
    rv_size_is_none,
)
from pymc.pytensorf import constant_fold
from pymc.util import check_dist_not_registered
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.utils import normalize_size_param

from bayeshmm.bayes.likelihood import stationary_distribution
from bayeshmm.bayes.series import by_state, draw_states, series_logp

Emission = TensorVariable | Sequence[TensorVariable]


class HiddenMarkovRV(SymbolicRandomVariable):
    """The random variable behind `HiddenMarkov`.

    Its last inputs are the emissions twice: as given, which keeps the density's work per state
    out of the loop over steps, and resized to draw at every step.
    """

    name = "HiddenMarkov"
    ndim_supp = 1
    _print_name = ("HiddenMarkov", "\\operatorname{HiddenMarkov}")

    @classmethod
    def rv_op(
        cls,
        transition: TensorVariable,
        initial: TensorVariable,
        lengths: TensorVariable,
        n_steps: TensorVariable,
        *emissions: TensorVariable,
        size: Any = None,
        dtype: str = "float64",
    ) -> TensorVariable:
        """Build the variable from checked inputs; see `bayeshmm.bayes.series` for their shapes."""
        state_axis = (_lengths_of(transition)[-1],) if len(emissions) == 1 else ()
        size = normalize_size_param(size)
        if rv_size_is_none(size):
            batches = [_lengths_of(x)[: -1 - len(state_axis)] for x in emissions]
            batches += [_lengths_of(transition)[:-3], _lengths_of(initial)[:-1]]
            size = pt.broadcast_shape(*batches, arrays_are_shapes=True)
        shape = (*size, n_steps)
        resized = [change_dist_size(x, (*shape, *state_axis)) for x in emissions]

        rng = pt.random.shared_rng(seed=None)
        outer = [rng, transition, initial, lengths, n_steps, *emissions, *resized]
        inner = [x.type() for x in outer]
        candidates = by_state(inner[-len(emissions) :])
        next_rng, uniforms = pt.random.uniform(
            size=_lengths_of(candidates)[:-1], rng=inner[0], return_next_rng=True
        )
        states = draw_states(uniforms, *inner[1:4])
        series = pt.take_along_axis(candidates, states[..., None], axis=-1).squeeze(-1)
        series = pt.specify_shape(series, candidates.type.shape[:-1]).astype(dtype)

        core = "(t,k)" if state_axis else "(t)"
        signature = f"[rng],(g,k,k),(k),(s),(),{','.join([core] * 2 * len(emissions))}->[rng],(t)"
        return cls(inputs=inner, outputs=[next_rng, series], extended_signature=signature)(*outer)

    def update(self, node: Apply) -> dict[Variable, Variable]:
        return {node.inputs[0]: node.outputs[0]}


class HiddenMarkov(Distribution):
    """A series whose values depend on the hidden state of a Markov chain.

    The states are summed out, so NUTS can sample the parameters. NaN in `observed` marks a gap,
    which is skipped exactly and not imputed. Leading axes of `observed` are independent series.

    Parameters
    ----------
    name : str
        The variable's name in the model.
    emission : distribution, or list of K distributions
        A univariate distribution made with ``.dist()``, whose last axis is the state: shape
        (K,), or (T, K) with covariates. In a list each is a scalar, or has shape (T,).
    transition : tensor_like, shape (K, K), (T, K, K) or (T - 1, K, K)
        Probabilities of moving from the row's state to the column's. Of T matrices, matrix t
        drives the move into step t. Axes before the time axis are batch axes.
    initial : tensor_like of shape (K,), or "stationary" (the default)
        The first state's distribution. Where `transition` varies, "stationary" refers to its
        first matrix.
    lengths : sequence of int, optional
        Splits the steps into sequences, each of which starts from `initial`.
    n_steps : int, optional
        T, when `observed`, `shape`, `dims`, `lengths` and `emission` do not give it.
    **kwargs
        As for any PyMC distribution: ``observed``, ``dims``, ``shape``.

    Notes
    -----
    Values are floats even for counts, to leave room for NaN. The exception is a model variable
    that is not observed, which has the emission's type so that PyMC picks a sampler to suit it.

    Examples
    --------
    >>> with pm.Model():  # doctest: +SKIP
    ...     mu = pm.Gamma("mu", 2, 0.1, shape=2)
    ...     P = pm.Dirichlet("P", 1 + 4 * np.eye(2))
    ...     HiddenMarkov("y", pm.Poisson.dist(mu), transition=P, observed=[13, np.nan, 30])
    """

    rv_type = HiddenMarkovRV
    rv_op = HiddenMarkovRV.rv_op

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        emission: Emission,
        *args: Any,
        observed: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        emissions = _check_emissions(emission)
        discrete = not any(x.dtype.startswith("float") for x in emissions)
        if observed is not None:
            observed = _as_observed(observed, discrete)
            if all(kwargs.get(key) is None for key in ("shape", "size", "dims")):
                kwargs["shape"] = _lengths_of(observed)
        elif discrete:
            kwargs.setdefault("dtype", "int64")
        return super().__new__(cls, name, emission, *args, observed=observed, **kwargs)

    @classmethod
    def dist(  # type: ignore[override]
        cls,
        emission: Emission,
        transition: Any,
        initial: Any = "stationary",
        *,
        lengths: Any = None,
        n_steps: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        """Make the distribution outside a model; the parameters are the class's."""
        emissions = _check_emissions(emission)
        transition = pt.atleast_3d(_as_probabilities("transition", transition, 2))
        if initial is None or isinstance(initial, str):
            if initial not in (None, "stationary"):
                raise ValueError(f"`initial` must be a vector or 'stationary', not {initial!r}.")
            initial = stationary_distribution(transition[..., 0, :, :])
        initial = _as_probabilities("initial", initial, 1)
        lengths = _as_lengths(lengths)

        single = len(emissions) == 1
        n_states = _agree(
            "states",
            ("`emission`", _lengths_of(emissions[0])[-1] if single else len(emissions)),
            ("the rows of `transition`", transition.type.shape[-2]),
            ("the columns of `transition`", transition.type.shape[-1]),
            ("`initial`", initial.type.shape[-1]),
        )
        if isinstance(n_states, int):
            transition = pt.specify_shape(transition, (..., n_states, n_states))

        shape = convert_shape(kwargs.get("shape"))
        timed = [_lengths_of(x)[-1 - single] for x in emissions if x.ndim > single]
        n_steps = _agree(
            "steps",
            ("the data or shape", shape[-1] if shape else None),
            ("`n_steps`", n_steps),
            ("`lengths`", None if lengths.type.shape == (0,) else lengths.sum()),
            *(("`emission`", n) for n in timed if not (isinstance(n, int) and n == 1)),
        )
        _check_steps(n_steps, transition.type.shape[-3])
        n_steps = pt.as_tensor(n_steps).astype("int64")
        return super().dist([transition, initial, lengths, n_steps, *emissions], **kwargs)

    def logp(value: Any, rng: Any, *inputs: Any) -> TensorVariable:
        transition, initial, lengths, _, *emissions = inputs
        return check_parameters(
            series_logp(value, emissions[: len(emissions) // 2], transition, initial, lengths),
            transition >= 0,
            pt.isclose(transition.sum(axis=-1), 1),
            initial >= 0,
            pt.isclose(initial.sum(axis=-1), 1),
            msg="`initial` and each row of `transition` are probabilities that sum to 1",
        )

    def support_point(rv: Any, rng: Any, *inputs: Any) -> TensorVariable:
        _, initial, _, _, *emissions = inputs
        typical = by_state([support_point(x) for x in emissions[len(emissions) // 2 :]])
        likeliest = pt.eq(pt.arange(initial.shape[-1]), initial.argmax(axis=-1, keepdims=True))
        return pt.where(likeliest[..., None, :], typical, 0).sum(axis=-1)

    def change_dist_size(rv: Any, new_size: Any, expand: bool) -> TensorVariable:
        _, transition, initial, lengths, n_steps, *emissions = rv.owner.inputs
        given = emissions[: len(emissions) // 2]
        size = (*new_size, *_lengths_of(rv)[:-1]) if expand else new_size
        return HiddenMarkovRV.rv_op(
            transition, initial, lengths, n_steps, *given, size=size, dtype=rv.dtype
        )


def _check_emissions(emission: Emission) -> list[TensorVariable]:
    listed = isinstance(emission, list | tuple)
    emissions: list[Any] = list(emission) if listed else [emission]
    for x in emissions or [emission]:
        op = getattr(getattr(x, "owner", None), "op", None)
        if not isinstance(op, RandomVariable | SymbolicRandomVariable):
            raise TypeError(f"`emission` must be made with `.dist()`, but is {x!r}.")
        check_dist_not_registered(x)
        if op.ndim_supp != 0:
            raise ValueError("`emission` must be a univariate distribution.")
    if len({x.dtype.startswith("float") for x in emissions}) > 1:
        raise ValueError("The emissions must be all discrete or all continuous.")
    if len(emissions) == 1 and emissions[0].ndim == 0:
        if not listed:
            raise ValueError("`emission` is a scalar, but its last axis must be the state.")
        return [change_dist_size(emissions[0], (1,))]
    return emissions


def _as_observed(observed: Any, discrete: bool) -> TensorVariable:
    """Give the data as a float tensor: PyMC would impute the gaps of an array."""
    if not isinstance(observed, Variable):
        values = np.asarray(observed)
        missing = pd.isna(values)
        if isinstance(observed, np.ma.MaskedArray):
            missing |= np.ma.getmaskarray(observed)
        values = np.where(missing, np.nan, values).astype(np.float64)
        if np.isinf(values).any():
            raise ValueError("`observed` holds an infinite value; NaN marks a gap.")
        if discrete and (values % 1 > 0).any():
            bad = values[values % 1 > 0][0]
            raise ValueError(f"The emission is discrete, but `observed` holds {bad}.")
        # One column is a series: as many series of one step would leave out every move.
        observed = pt.as_tensor(values[:, 0] if values.shape[1:] == (1,) else values)
    if observed.ndim == 0:
        raise ValueError("`observed` must be a series, with time on its last axis.")
    return observed


def _as_probabilities(name: str, p: Any, ndim: int) -> TensorVariable:
    p = pt.as_tensor(p if isinstance(p, Variable | list | tuple) else np.asarray(p))
    if p.ndim < ndim:
        raise ValueError(f"`{name}` must be a {'vector' if ndim == 1 else 'matrix'}.")
    if isinstance(p, Constant) and not (np.all(p.data >= 0) and np.allclose(p.data.sum(-1), 1)):
        raise ValueError(f"`{name}` must hold probabilities that sum to 1 along its last axis.")
    return p.astype("float64")


def _as_lengths(lengths: Any) -> TensorVariable:
    if lengths is None:
        return pt.constant(np.empty(0, dtype=np.int64))
    lengths = pt.as_tensor(lengths if isinstance(lengths, Variable) else np.asarray(lengths))
    positive = not isinstance(lengths, Constant) or np.all(lengths.data > 0)
    if lengths.ndim != 1 or "int" not in lengths.dtype or not positive:
        raise ValueError("`lengths` must be a vector of positive integers.")
    return lengths.astype("int64")


def _lengths_of(x: TensorVariable) -> tuple[Any, ...]:
    """Give a shape as integers where it is known, and else without drawing `x` to find it."""
    if None not in x.type.shape:
        return x.type.shape
    return tuple(_known(n) for n in x.shape)


def _known(n: Any) -> Any:
    (n,) = constant_fold([n], raise_not_constant=False) if isinstance(n, Variable) else (n,)
    if isinstance(n, Variable):
        return n
    if np.ndim(n) != 0 or n != int(n):
        raise ValueError(f"A length must be a whole number, not {n!r}.")
    return int(n)


def _agree(what: str, *claims: tuple[str, Any]) -> Any:
    """Give the first length that is stated, having checked that the known ones are equal."""
    stated = [(source, _known(n)) for source, n in claims if n is not None]
    known = [(source, n) for source, n in stated if isinstance(n, int)]
    if len({n for _, n in known}) > 1:
        found = ", ".join(f"{n} in {source}" for source, n in known)
        raise ValueError(f"The numbers of {what} differ: {found}.")
    return (known or stated)[0][1] if stated else None


def _check_steps(n_steps: Any, n_matrices: int | None) -> None:
    if n_steps is None:
        raise ValueError("The length of the series is unknown: give `n_steps`, `shape` or `dims`.")
    if not isinstance(n_steps, int):
        return
    if n_steps < 1:
        raise ValueError("The series needs at least one step.")
    if n_matrices not in (None, 1, n_steps - 1, n_steps):
        raise ValueError(
            f"`transition` holds {n_matrices} matrices, but a series of {n_steps} steps needs "
            f"1, {n_steps - 1} or {n_steps}."
        )
