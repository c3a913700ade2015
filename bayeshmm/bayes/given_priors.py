"""The user's own priors: checking them, describing them, and what they tell apart."""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import rvs_in_graph
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable

from bayeshmm.binding.structure import Structure
from bayeshmm.parameters import Slot

BY_NUMPY = Mode(linker="py", optimizer=None)  # type: ignore[arg-type]
"""For graphs that run too few times to be worth compiling."""

# By the name of its Op: a distribution, and the argument of .dist() that each input stands for.
# "1/beta" is the reciprocal of beta, and "" is an input that never changes.
_KNOWN = {
    "BetaRV": ("Beta", "alpha", "beta"),
    "CauchyRV": ("Cauchy", "alpha", "beta"),
    "DirichletRV": ("Dirichlet", "a"),
    "ExponentialRV": ("Exponential", "1/lam"),
    "FlatRV": ("Flat",),
    "GammaRV": ("Gamma", "alpha", "1/beta"),
    "GumbelRV": ("Gumbel", "mu", "beta"),
    "HalfCauchyRV": ("HalfCauchy", "beta"),
    "HalfFlatRV": ("HalfFlat",),
    "HalfNormalRV": ("HalfNormal", "", "sigma"),
    "HalfStudentTRV": ("HalfStudentT", "nu", "sigma"),
    "InvGammaRV": ("InverseGamma", "alpha", "beta"),
    "KumaraswamyRV": ("Kumaraswamy", "a", "b"),
    "LaplaceRV": ("Laplace", "mu", "b"),
    "LogisticRV": ("Logistic", "mu", "s"),
    "LogitNormal": ("LogitNormal", "mu", "sigma"),
    "LogNormalRV": ("LogNormal", "mu", "sigma"),
    "MvNormalRV": ("MvNormal", "mu", "cov"),
    "NormalRV": ("Normal", "mu", "sigma"),
    "ParetoRV": ("Pareto", "alpha", "m"),
    "StudentTRV": ("StudentT", "nu", "mu", "sigma"),
    "TriangularRV": ("Triangular", "lower", "c", "upper"),
    "TruncatedNormalRV": ("TruncatedNormal", "mu", "sigma", "lower", "upper"),
    "UniformRV": ("Uniform", "lower", "upper"),
    "VonMisesRV": ("VonMises", "mu", "kappa"),
    "WeibullBetaRV": ("Weibull", "alpha", "beta"),
}


def check(structure: Structure, priors: Mapping[str, Any] | None) -> dict[str, TensorVariable]:
    """Refuse priors that name no parameter, or do not fit it."""
    if not isinstance(priors, Mapping | None):
        raise TypeError('priors= is a dict by parameter, as in {"mu": pm.Gamma.dist(2, 0.1)}.')
    slots = {n: s for n, s in structure.slots.items() if s.n_free and not n.endswith("_effect")}
    levels = ("regime_", "inner_") if structure.spec.nested else ("",)
    names = [*slots, *(f"{level}stickiness" for level in levels)]
    for name, prior in (priors or {}).items():
        if name not in names:
            close = difflib.get_close_matches(name, names, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"priors= names {name!r}, but the model estimates {names}.{hint}")
        op = getattr(getattr(prior, "owner", None), "op", None)
        if not isinstance(op, RandomVariable | SymbolicRandomVariable) or "int" in prior.dtype:
            raise TypeError(
                f"The prior for {name!r} must be a continuous PyMC distribution made with .dist(), "
                f"such as pm.Gamma.dist(2, 0.1), not {prior!r}."
            )
        slot = slots.get(name)
        shape = () if slot is None else slot.shape[slot.shared :]
        own = prior.type.shape
        if None in own:  # Evaluating takes a draw, which an improper prior cannot give.
            own = tuple(prior.shape.eval(mode=BY_NUMPY).tolist())
        joint = {"simplex": 1, "covariance": 2}.get(slot.constraint.name, 0) if slot else 0
        fits = len(own) <= len(shape) and all(
            a in (1, b) for a, b in zip(own[::-1], shape[::-1], strict=False)
        )
        if not fits or op.ndim_supp < joint:
            needs = f" Its values are {slot.constraint.description}." if slot and joint else ""
            raise ValueError(
                f"The prior for {name!r} has shape {own}, which does not fit {shape}.{needs}"
            )
    return dict(priors or {})


def confining_transform(prior: TensorVariable, slot: Slot) -> Any:
    """The transform that cuts a prior off where its parameter cannot go, if it reaches there."""
    transform, outside = {
        "positive": (pm.distributions.transforms.log, [-1e-9]),
        "non-negative": (pm.distributions.transforms.log, [-1e-9]),
        "probability": (pm.distributions.transforms.logodds, [-1e-9, 1 + 1e-9]),
    }.get(slot.constraint.name, (None, []))
    with np.errstate(all="ignore"):
        densities = [pm.logp(prior, pt.full(prior.shape, x)).eval(mode=BY_NUMPY) for x in outside]
    return transform if np.isfinite(densities).any() else None


def describe(prior: TensorVariable) -> dict[str, Any]:
    """A prior as a name and constants: for common ones, the arguments of its ``.dist()``."""
    node = prior.owner
    # Not every distribution can say which inputs are its parameters.
    inputs = node.inputs if node.op.signature is None else node.op.dist_params(node)  # type: ignore[union-attr]
    values = [value for value in inputs if isinstance(value, TensorVariable)]
    if type(node.op).__name__ not in _KNOWN:
        name = getattr(node.op, "_print_name", (type(node.op).__name__,))[0]
        parameters = {f"input_{index}": _constant(value) for index, value in enumerate(values)}
        return {"distribution": name, "parameters": parameters}

    name, *arguments = _KNOWN[type(node.op).__name__]
    parameters = {}
    for argument, value in zip(arguments, values, strict=True):
        constant = _rate(value) if argument.startswith("1/") else _constant(value)
        unbounded = argument in ("lower", "upper") and constant in (-np.inf, np.inf)
        if argument and not unbounded:
            parameters[argument.removeprefix("1/")] = constant
    return {"distribution": name, "parameters": parameters}


def _constant(value: TensorVariable) -> Any:
    if value.owner is not None and isinstance(
        value.owner.op, RandomVariable | SymbolicRandomVariable
    ):
        return describe(value)
    if rvs_in_graph(value):
        return pytensor.dprint(value, file="str")
    return np.asarray(value.eval(mode=BY_NUMPY), dtype=float).tolist()


def _rate(scale: TensorVariable) -> Any:
    """The rate that PyMC turned into this scale, without the rounding of a second division."""
    node = scale.owner
    if node is not None and isinstance(node.op, DimShuffle):
        return _rate(node.inputs[0])
    if node is not None and node.op == pt.reciprocal:
        return _constant(node.inputs[0])
    return _constant(1 / scale.astype("float64"))


def rebuild(name: str, description: Mapping[str, Any]) -> TensorVariable:
    """The prior that `describe` described, where it is a common one with constant values."""
    kind, parameters = description["distribution"], description["parameters"]
    for known, *arguments in _KNOWN.values():
        named = set(parameters) <= {argument.removeprefix("1/") for argument in arguments}
        constant = all(isinstance(value, list | int | float) for value in parameters.values())
        if kind == known and named and constant:
            arrays = {key: np.array(value, dtype=float) for key, value in parameters.items()}
            return getattr(pm, known).dist(**arrays)
    raise ValueError(
        f"The {kind} prior for {name!r} cannot be rebuilt from its record. Pass it again, as in "
        f"priors={{{name!r}: ...}}."
    )


def restore(
    structure: Structure, described: Mapping[str, Any], given: Mapping[str, Any] | None
) -> dict[str, TensorVariable]:
    """A posterior's priors: those `given` again, and the others from their record."""
    given = given or {}
    rebuilt = {name: rebuild(name, d) for name, d in described.items() if name not in given}
    return check(structure, {**rebuilt, **given})


def marks(structure: Structure, described: Mapping[str, Any]) -> list[np.ndarray]:
    """For each prior, a value by state that is equal where the prior treats states alike."""
    found = []
    for name, description in described.items():
        if name in structure.slots and not structure.slots[name].shared:
            found += _marks(structure, structure.slots[name], description)
    return found


def _marks(structure: Structure, slot: Slot, description: Any) -> list[np.ndarray]:
    n = structure.n_states
    if isinstance(description, dict):
        values = description["parameters"].values()
        return [mark for value in values for mark in _marks(structure, slot, value)]
    if isinstance(description, str):
        return [np.arange(n)]
    value = np.array(description)
    if value.min() == value.max():
        return []
    try:
        value = np.broadcast_to(value, slot.shape)
    except ValueError:  # A covariance between the states' values, say.
        return [np.arange(n)]
    axes = [axis for axis, dim in enumerate(slot.dims) if dim.removeprefix("to_") == "state"]
    if not axes:  # A nested chain's prior is symmetric if it only sets staying apart from leaving.
        stays = np.eye(slot.shape[-1], dtype=bool) & slot.dims[-1].startswith("to_")
        square = slot.dims[-1].startswith("to_")
        alike = square and np.ptp(value[..., stays]) == 0 == np.ptp(value[..., ~stays])
        return [] if alike else [np.arange(n)]

    def interchangeable(i: int, j: int) -> bool:
        order, swapped = np.arange(n), value
        order[[i, j]] = j, i
        for axis in axes:
            swapped = swapped.take(order, axis=axis)
        return np.array_equal(swapped, value)

    return [np.array([next(j for j in range(n) if interchangeable(i, j)) for i in range(n)])]
