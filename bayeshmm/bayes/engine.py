"""From a ``pm.Model`` to draws: compiled once, then run on any data."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import (
    FunctionGraph,
    graph_inputs,
    graph_replace,
    rewrite_graph,
    vectorize_graph,
)
from pytensor.tensor import TensorVariable

from bayeshmm.bayes.chains import run_chains
from bayeshmm.bayes.density import PackedData, compile_density, evaluate

Data = Mapping[str, ArrayLike]

# PyTensor's rewrites and Numba's compiler keep global state.
_COMPILING = threading.Lock()


class Engine:
    """A PyMC model compiled for NUTS, ready for data of any length.

    The methods may be called from several threads at once. A *position* is a vector of the free
    variables on their unconstrained scales, end to end.

    Parameters
    ----------
    model : pm.Model
        A model with continuous free variables of fixed shape. Its data and prior constants are
        named shared variables, for which the methods' `data` stands in; one that `data` leaves
        out keeps the value it had here.
    outputs : dict of str to TensorVariable
        What to report of each draw: functions of the free and shared variables.

    Attributes
    ----------
    size : int
        The length of a position.
    """

    def __init__(self, model: pm.Model, outputs: Mapping[str, TensorVariable]) -> None:
        if model.discrete_value_vars:
            raise ValueError(f"NUTS cannot sample the discrete {model.discrete_value_vars}.")
        with _COMPILING:
            self._compile(model, outputs)

    def _compile(self, model: pm.Model, outputs: Mapping[str, TensorVariable]) -> None:
        rvs = model.free_RVs
        values = [model.rvs_to_values[rv] for rv in rvs]
        shapes = _static_shapes(model, values)
        free = [pt.tensor(dtype="float64", shape=shape) for shape in shapes]
        self.size = sum(prod(shape) for shape in shapes)
        self._shapes = shapes
        self._rv_names = [rv.name for rv in rvs]
        self._output_names = list(outputs)

        # Static shapes let the kernel be compiled for this number of states.
        fixed = dict(zip(values, free, strict=True))
        for rv in rvs:
            for dim in model.named_vars_to_dims.get(rv.name, ()):
                if isinstance(length := model.dim_lengths.get(dim), SharedVariable):
                    fixed[length] = pt.constant(length.get_value())
        logp, *reported = _replace(
            [model.logp(), *model.replace_rvs_by_values(list(outputs.values()))], fixed.items()
        )
        constrained = [rv.type() for rv in rvs]
        unconstrained = _replace(
            [_unconstrained(model, rv) for rv in rvs], zip(rvs, constrained, strict=True)
        )

        graphs = [logp, *reported, *unconstrained]
        shared: list[Any] = [x for x in graph_inputs(graphs) if isinstance(x, SharedVariable)]
        self._defaults = [(x.name, np.array(x.get_value())) for x in shared]
        inputs = [x.type() for x in shared]
        logp, *rest = _replace(graphs, zip(shared, inputs, strict=True))

        # Stabilising comes first, or the gradient would be that of the unstable form.
        dropped = [] if model.check_bounds else ["local_remove_check_parameter"]
        stable: Any = rewrite_graph(logp, include=["canonicalize", "stabilize", *dropped])
        gradients: Any = pt.grad(stable, free, disconnected_inputs="ignore")
        self._density = compile_density([stable, *gradients], free, inputs, model.check_bounds)
        self._report = _Batched(rest[: len(reported)], free, inputs)
        self._unconstrain = _Batched(rest[len(reported) :], constrained, inputs)

    def unconstrain(self, points: Data, data: Data | None = None) -> NDArray[np.float64]:
        """Turn values of the free variables into positions.

        Parameters
        ----------
        points : dict of str to array, shape (B, ...)
            B values of every free variable, by name.
        data : dict of str to array, optional
            Needed only where a transform, such as an interval's, depends on a shared variable.

        Returns
        -------
        ndarray, shape (B, size)
        """
        if absent := [name for name in self._rv_names if name not in points]:
            raise ValueError(f"No values were given for the free variables {absent}.")
        batches = [np.asarray(points[name], dtype=np.float64) for name in self._rv_names]
        parts = self._unconstrain(batches, self._arrays(data or {}))
        return self._positions(np.hstack([part.reshape(len(part), -1) for part in parts]))

    def logp(self, x: ArrayLike, data: Data) -> NDArray[np.float64]:
        """Evaluate the log-density that NUTS samples, Jacobians included.

        Parameters
        ----------
        x : array, shape (B, size)
            Positions.
        data : dict of str to array
            Values of the shared variables, by name.

        Returns
        -------
        ndarray, shape (B,)
            ``-inf`` where no chain could start: the density or its gradient is not finite.
        """
        return evaluate(self._density, self._positions(x), PackedData(self._arrays(data)))[0]

    def sample(
        self,
        starts: ArrayLike,
        data: Data,
        *,
        draws: int,
        tune: int,
        seed: int,
        cores: int = 1,
        target_accept: float = 0.8,
        progressbar: bool | None = None,
        **options: Any,
    ) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]:
        """Draw from the posterior with nutpie's NUTS.

        Parameters
        ----------
        starts : array, shape (chains, size)
            The position at which each chain starts. There is no jitter, except that a coordinate
            with a gradient of exactly zero, which nutpie refuses, is moved by up to 0.01.
        data : dict of str to array
            Values of the shared variables, by name.
        draws, tune : int
            The steps of each chain that are kept, and those before them that tune the sampler.
        seed : int
            Fixes the draws, whatever `cores` is.
        cores : int
            How many chains run at once.
        target_accept : float
            The acceptance rate that the step size is tuned for.
        progressbar : bool, optional
            Whether to show progress; see `bayeshmm.parallel.progress`.
        **options
            Passed to ``nutpie.sample``: ``maxdepth`` or ``adaptation``, for example.

        Returns
        -------
        values : dict of str to ndarray, shape (chains, draws, ...)
            The outputs.
        stats : dict of str to ndarray, shape (chains, draws)
            The sampler's statistics, under ArviZ's names.
        """
        starts = self._positions(starts)
        if min(len(starts), draws, tune, cores) < 1:
            raise ValueError("The numbers of chains, draws, tune and cores must be at least 1.")
        arrays = self._arrays(data)
        positions, stats = run_chains(
            self._density,
            PackedData(arrays),
            starts,
            draws=draws,
            tune=tune,
            seed=seed,
            cores=cores,
            progressbar=progressbar,
            target_accept=target_accept,
            **options,
        )
        cuts = np.cumsum([prod(shape) for shape in self._shapes])[:-1]
        parts = np.split(positions.reshape(-1, self.size), cuts, axis=1)
        free = [x.reshape(len(x), *shape) for x, shape in zip(parts, self._shapes, strict=True)]
        values = [x.reshape(len(starts), draws, *x.shape[1:]) for x in self._report(free, arrays)]
        return dict(zip(self._output_names, values, strict=True)), stats

    def _positions(self, x: ArrayLike) -> NDArray[np.float64]:
        x = np.array(x, dtype=np.float64, order="C")
        if x.ndim != 2 or x.shape[1] != self.size:
            raise ValueError(f"Positions must have shape (any, {self.size}), not {x.shape}.")
        return x

    def _arrays(self, data: Data) -> list[NDArray[Any]]:
        """Copy the shared variables' values into the types that the compiled code assumes."""
        arrays = []
        for name, default in self._defaults:
            array = np.array(data.get(name, default), dtype=default.dtype, order="C")
            if array.ndim != default.ndim:
                raise ValueError(f"{name!r} must have {default.ndim} axes, not {array.ndim}.")
            arrays.append(array)
        return arrays


class _Batched:
    """A graph evaluated for a whole batch by NumPy, which needs no compilation."""

    def __init__(
        self,
        outputs: Sequence[TensorVariable],
        inputs: Sequence[TensorVariable],
        data: Sequence[TensorVariable],
    ) -> None:
        batched = [pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in inputs]
        self._ndims = [x.ndim for x in outputs]
        self._function = pytensor.function(
            [*batched, *data],
            vectorize_graph(_inlined(outputs), dict(zip(inputs, batched, strict=True))),
            mode=Mode(linker="py", optimizer="merge"),
            on_unused_input="ignore",
        )
        # A PyTensor function keeps its intermediate results on itself.
        self._lock = threading.Lock()

    def __call__(
        self, batches: Sequence[NDArray[Any]], data: Sequence[NDArray[Any]]
    ) -> list[NDArray[Any]]:
        # NumPy evaluates both sides of a switch, and would warn of the one not taken.
        with self._lock, np.errstate(all="ignore"):
            results = self._function(*batches, *data)
        # An output that depends on no free variable comes back without the batch axis.
        return [
            np.array(np.broadcast_to(x, (len(batches[0]), *x.shape[x.ndim - ndim :])))
            for x, ndim in zip(results, self._ndims, strict=True)
        ]


def _replace(graphs: Sequence[Any], pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
    """Swap variables in graphs, whether or not each of them occurs there."""
    return graph_replace(graphs, dict(pairs), strict=False)


def _inlined(outputs: Sequence[TensorVariable]) -> list[Any]:
    """Open up operations like softmax, whose inner graphs PyTensor would compile to C."""
    fgraph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    while nodes := [node for node in fgraph.toposort() if isinstance(node.op, OpFromGraph)]:
        fgraph.replace_all(zip(nodes[0].outputs, inline_ofg_node(nodes[0]), strict=True))
    return fgraph.outputs


def _static_shapes(model: pm.Model, values: Sequence[TensorVariable]) -> list[tuple[int, ...]]:
    if all(None not in x.type.shape for x in values):
        return [x.type.shape for x in values]
    shapes = model.eval_rv_shapes()
    return [tuple(int(n) for n in shapes[x.name]) for x in values]


def _unconstrained(model: pm.Model, rv: TensorVariable) -> TensorVariable:
    transform = model.rvs_to_transforms[rv]
    return rv if transform is None else transform.forward(rv, *rv.owner.inputs)
