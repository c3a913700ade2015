"""Parameters and their intervals, labelled."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayeshmm.binding.public import Labelled, to_public
from bayeshmm.classical.health import on_boundary
from bayeshmm.classical.problem import Problem
from bayeshmm.parameters import Params
from bayeshmm.results.base import Base, one_of

if TYPE_CHECKING:
    import xarray as xr

type Function = Callable[[Any], Any]

# EM approaches a zero without reaching it, and a visit this long never ends.
_ENDLESS = 1e9
_CHANCES = ("initial", "transition", "stationary")


class Columns(NamedTuple):
    """Scalar quantities side by side."""

    names: list[str]
    values: np.ndarray
    """(B, quantities)"""


class Estimates(Base):
    """The questions about parameters."""

    @cached_property
    def params(self) -> "xr.Dataset":
        """The parameters and what is derived from them, with `chain` and `draw` for draws."""
        return self._dataset(self._labelled, self._sample_shape)

    def summary(self, prob: float = 0.9, *, kind: str = "eti") -> pd.DataFrame:
        """A row for each parameter, such as ``mu[0]`` or ``transition[0, 1]``.

        Parameters
        ----------
        prob : float
            The probability of the intervals. A single fit has none: see `Fit.bootstrap`.
        kind : {"eti", "hdi"}
            Equal-tailed, or highest-density.

        Returns
        -------
        DataFrame
            `estimate` is the point fit, or the posterior median; then `lower`, `upper` and `se`,
            and whatever qualifies them. Values that the model fixes are left out.
        """
        return self._table(prob, kind).join(self._qualifiers())

    def interval(
        self, function: Function | Mapping[str, Function], prob: float = 0.9, *, kind: str = "eti"
    ) -> pd.DataFrame:
        """Intervals for any function of the parameters.

        Parameters
        ----------
        function : callable, or dict of callables by name
            Takes a Dataset like `params` and returns a DataArray, as in
            ``lambda p: p["mu"].sel(state=1) - p["mu"].sel(state=0)``. All draws are passed at
            once, along a last dimension "draw", which the result must keep.
        prob, kind
            As in `summary`.
        """
        functions = function if isinstance(function, Mapping) else {"value": function}
        return self._table(prob, kind, functions)

    @property
    def _sample_shape(self) -> tuple[int, ...]:
        """(chains, draws), or () for a single parameter set."""
        return ()

    @property
    def _point(self) -> Params | None:
        """The point estimate, unless it is the draws' median."""
        return self._values

    @cached_property
    def _labelled(self) -> Labelled:
        return to_public(self._structure, self._values)

    def _dataset(self, labelled: Labelled, sample_shape: tuple[int, ...]) -> "xr.Dataset":
        import xarray as xr

        sample_dims = ("chain", "draw")[2 - len(sample_shape) :]
        variables = {
            name: ((*sample_dims, *dims), value.reshape(sample_shape + value.shape[1:]).copy())
            for name, (dims, value) in labelled.items()
        }
        coords = {dim: np.arange(n) for dim, n in zip(sample_dims, sample_shape, strict=True)}
        labels = {dim: _as_labels(values) for dim, values in self._structure.coords.items()}
        dataset = xr.Dataset(variables, {**coords, **labels})
        for name, design in self._structure.designs.items():
            if design.basis and f"{name}_coef" in dataset:
                dataset[f"{name}_coef"].attrs["basis"] = design.basis
        return dataset

    def _columns(
        self, labelled: Labelled, functions: Mapping[str, Function] | None = None
    ) -> Columns:
        """Flatten the parameters that the model does not fix, or functions of them."""
        coords, n = self._structure.coords, len(next(iter(labelled.values()))[1])
        parts = []
        if functions is None:
            for name, (dims, value) in labelled.items():
                kept = self._estimated(name, value.shape[1:]).ravel()
                names = np.array(_names(name, [coords[dim] for dim in dims]), dtype=object)
                parts.append((names[kept], value.reshape(n, -1)[:, kept]))
        else:
            dataset = self._dataset(labelled, (n,)).transpose(..., "draw")
            parts = [_apply(name, function, dataset) for name, function in functions.items()]
        return Columns([n for names, _ in parts for n in names], np.hstack([v for _, v in parts]))

    def _estimated(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        if slot := self._structure.slots.get(name):
            return slot.free[0] if slot.shared else slot.free
        return np.full(shape, name != "initial" or self._structure.chain.initial != "fixed")

    def _table(
        self, prob: float, kind: str, functions: Mapping[str, Function] | None = None
    ) -> pd.DataFrame:
        check_prob(prob)
        kind = one_of("kind", kind, ("eti", "hdi"))
        names, draws = self._columns(self._labelled, functions)
        endless = np.array(["dwell_time[" in name for name in names]) & (draws > _ENDLESS)
        columns = (
            spread_of(np.where(endless, np.inf, draws), prob, kind) if self._sample_shape else {}
        )
        if self._point is not None:
            point = self._columns(to_public(self._structure, self._point), functions)
            columns["estimate"] = point.values[0]
        chances = np.array([name.partition("[")[0].endswith(_CHANCES) for name in names], bool)
        columns = {
            key: np.where(chances & (v < 1 / _ENDLESS), 0.0, v) for key, v in columns.items()
        }
        return pd.DataFrame(columns, index=pd.Index(names, name="parameter"))

    def _qualifiers(self) -> pd.DataFrame:
        """The summary's further columns."""
        return self._boundary.to_frame()

    @cached_property
    def _boundary(self) -> pd.Series:
        """Which rows of the summary have a point estimate at the edge of what is possible."""
        point = self._point or self._centre
        labelled, edge = to_public(self._structure, point), {}
        if self.n_obs:
            edge = on_boundary(Problem.of(self._structure, self._observations), point)
        flags: Labelled = {}
        for name, (dims, value) in labelled.items():
            if name in edge:
                flag = edge[name][0] if self._structure.slots[name].shared else edge[name]
            else:
                certain = name.endswith("stationary") and self.n_states > 1
                flag = (value[0] > _ENDLESS) & name.endswith("dwell_time") & (self.n_states > 1)
                flag = flag | (certain & ((value[0] == 0) | (value[0] == 1)))
            flags[name] = dims, np.asarray(flag)[None]
        names, values = self._columns(flags)
        return pd.Series(values[0], index=pd.Index(names, name="parameter"), name="boundary")


def check_prob(prob: float) -> None:
    """Refuse an interval probability that is not between 0 and 1."""
    if not 0 < prob < 1:
        raise ValueError(f"prob= lies between 0 and 1, as in 0.9 for 90%, not {prob!r}.")


def spread_of(draws: np.ndarray, prob: float, kind: str) -> dict[str, np.ndarray]:
    """Median, interval and standard deviation of each column, whose NaNs are left out."""
    ordered = np.sort(draws, axis=0)
    counts = np.count_nonzero(~np.isnan(draws), axis=0)
    columns = np.arange(draws.shape[1])

    def quantile(level: float) -> np.ndarray:
        # NumPy's own gives NaN next to an infinite value.
        place = level * np.maximum(counts - 1, 0)
        below, above = (
            ordered[np.floor(place).astype(int), columns],
            ordered[np.ceil(place).astype(int), columns],
        )
        return np.where(above > below, below + (above - below) * (place % 1), below)

    with np.errstate(all="ignore"):
        lower, upper = quantile((1 - prob) / 2), quantile((1 + prob) / 2)
        if kind == "hdi":
            from arviz_stats.base import array_stats

            for column in np.flatnonzero((counts > 1) & np.isfinite(upper)):
                finite = np.minimum(ordered[: counts[column], column], 1e300)
                lower[column], upper[column] = array_stats.hdi(finite, prob)
        mean = np.nansum(draws, axis=0) / counts
        se = np.sqrt(
            np.nansum((draws - mean) ** 2, axis=0) / np.where(counts > 1, counts - 1, np.nan)
        )
        se[np.isinf(mean)] = np.inf
        return {"estimate": quantile(0.5), "lower": lower, "upper": upper, "se": se}


def _as_labels(values: Any) -> np.ndarray:
    labels = list(values)
    plain = len(set(map(type, labels))) == 1 and not isinstance(labels[0], tuple)
    return np.array(labels) if plain else np.fromiter(labels, dtype=object)


def _names(name: str, labels: list[Any]) -> list[str]:
    if not labels:
        return [name]
    return [f"{name}[{', '.join(map(str, entry))}]" for entry in product(*labels)]


def _apply(name: str, function: Function, dataset: "xr.Dataset") -> tuple[list[str], np.ndarray]:
    value = function(dataset)
    if "draw" not in getattr(value, "dims", ()):
        raise ValueError(
            f"The function for {name!r} must return a DataArray that keeps the 'draw' dimension. "
            "Name the dimension in reductions, as in p['mu'].max('state')."
        )
    value = value.transpose("draw", ...)
    labels = [value[dim].values.tolist() for dim in value.dims[1:]]
    return _names(name, labels), value.values.reshape(len(value), -1).astype(float)
