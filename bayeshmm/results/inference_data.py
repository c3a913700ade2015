"""Results as ArviZ data.

ArviZ's checks and plots cannot skip NaN, so every group of data leaves the gaps out. Names and
labels are kept to what netCDF can hold, so that any tree can be written to a file.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeshmm.binding.public import to_public
from bayeshmm.binding.simulate import simulate
from bayeshmm.binding.structure import Structure
from bayeshmm.data import Panel
from bayeshmm.limits import check_cells
from bayeshmm.parameters import Params, n_sets, take
from bayeshmm.results.bootstrap import Bootstrap
from bayeshmm.results.posterior import Posterior
from bayeshmm.results.result import Result

SAMPLE_DIMS = ("chain", "draw")
_RESERVED = (*SAMPLE_DIMS, "sample", "observation")


def draws_tree(result: Result, draws: xr.Dataset, **others: xr.Dataset) -> xr.DataTree:
    """A tree with `draws` as its posterior group, the data, and any sampler statistics."""
    draws = draws.drop_vars(_settled(result._structure), errors="ignore")
    groups = {"posterior": draws, "observed_data": _observed(result)}
    if isinstance(result, Posterior):
        stats = {name: (SAMPLE_DIMS, value.copy()) for name, value in result._stats.items()}
        groups["sample_stats"] = xr.Dataset(stats, sample_coords(result._sample_shape))
    return tree_of({**groups, **others})


def saved_tree(result: Result) -> xr.DataTree:
    """The groups that a saved file offers to ArviZ. A fit counts as one draw."""
    if isinstance(result, Bootstrap) and not result.n_complete:
        return tree_of({"observed_data": _observed(result)})
    shape = result._sample_shape if isinstance(result, Posterior) else (1, n_sets(result._draws))
    return draws_tree(result, parameters(result, result._draws, shape))


def tree_of(groups: dict[str, xr.Dataset]) -> xr.DataTree:
    """Gather groups in a tree."""
    return xr.DataTree.from_dict({name: _storable(group) for name, group in groups.items()})


def parameters(result: Result, params: Params, shape: tuple[int, ...]) -> xr.Dataset:
    """Parameter sets as a group, with `shape` chains and draws."""
    group = result._dataset(to_public(result._structure, params), shape)
    return group.drop_vars(_settled(result._structure), errors="ignore")


def predictive(
    result: Result, params: Params, shape: tuple[int, ...], rng: np.random.Generator
) -> xr.Dataset:
    """A new series from each parameter set, at the cells where the data has a value."""
    like, seen = result._predictable, _seen(result)
    n_cells = n_sets(params) * sum(map(len, seen))
    check_cells(n_cells, "The predictive draws", "Use simulate() for fewer series.")
    columns = [np.empty((n_sets(params), len(steps))) for steps in seen]
    for sets in result._encoded.batches(n_sets(params)):
        with np.errstate(all="ignore"):  # A wide prior allows series that overflow.
            _, series = simulate(
                result._structure, take(params, sets), like, sets.stop - sets.start, rng
            )
        for column, y, steps in zip(columns, series.columns(), seen, strict=True):
            column[sets] = y[:, steps]
    group = _cells(result, [y.reshape(*shape, y.shape[1]) for y in columns], SAMPLE_DIMS)
    return group.assign_coords(sample_coords(shape))


def sample_coords(shape: tuple[int, ...]) -> dict[str, Any]:
    """Labels of chains and draws."""
    return {dim: np.arange(n) for dim, n in zip(SAMPLE_DIMS, shape, strict=True)}


def step_coords(panel: Panel, steps: np.ndarray, prefix: str = "") -> tuple[str, dict[str, Any]]:
    """The dimension for some steps, and its labels.

    One series is indexed by its times. Several are indexed by `observation`, the position among
    all steps, with the sequence and the time as further coordinates.
    """
    index = panel.step_index()
    levels = {
        f"{prefix}{label_name(name)}": plain_labels(index.get_level_values(level))[steps]
        for level, name in enumerate(index.names)
    }
    if index.nlevels == 1:
        return next(iter(levels)), levels
    dim = f"{prefix}observation"
    return dim, {dim: steps, **{name: (dim, labels) for name, labels in levels.items()}}


def label_name(name: str) -> str:
    """The name of a time or sequence column, unless it has a meaning of its own here."""
    return f"{name}_label" if name in _RESERVED else name


def variable_name(panel: Panel, column: str) -> str:
    """A column's name, unless a dimension or coordinate has it."""
    taken = (*_RESERVED, panel.time_name, *[panel.sequence_name] * panel.has_sequences)
    return f"{column}_value" if column in taken else column


def plain_labels(index: pd.Index) -> np.ndarray:
    """Labels as numbers, dates without a zone, or text."""
    if isinstance(index, pd.CategoricalIndex):
        return plain_labels(index.categories)[index.codes]
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        # The local clock repeats an hour when daylight saving ends: then UTC must serve.
        local = index.tz_localize(None)
        index = local if local.nunique() == index.nunique() else index.tz_convert(None)
    values = index.to_numpy()
    return values if values.dtype.kind in "iufbmM" else np.array([*map(str, values)], dtype=str)


def _settled(structure: Structure) -> list[str]:
    """The variables that are constant or infinite by design, on which ArviZ's statistics fail."""
    names = [name for name, slot in structure.slots.items() if not slot.n_free]
    if structure.chain.initial == "fixed":
        names.append("initial")
    allowed = structure.spec.transition
    absorbing = isinstance(allowed, tuple) and any(
        row[state] and sum(row) == 1 for state, row in enumerate(allowed)
    )
    if absorbing or structure.n_states == 1:
        names += ["stationary", "dwell_time"]
    return names + ["initial", "transition"] * (structure.n_states == 1)


def _observed(result: Result) -> xr.Dataset:
    columns = zip(result._observations.columns(), _seen(result), strict=True)
    return _cells(result, [y[0, steps] for y, steps in columns], ())


def _seen(result: Result) -> list[np.ndarray]:
    """The steps at which each column has a value."""
    return [np.flatnonzero(~np.isnan(y[0])) for y in result._observations.columns()]


def _cells(result: Result, columns: Sequence[np.ndarray], leading: tuple[str, ...]) -> xr.Dataset:
    """A variable for each column. One with gaps of its own gets a dimension of its own."""
    counted = np.flatnonzero(np.logical_or.reduce([c.seen() for c in result._observations.cells]))
    blocks = [block for block in result._structure.blocks for _ in block.columns]
    variables, coords = {}, {}
    for name, block, y, steps in zip(
        result._panel.observed, blocks, columns, _seen(result), strict=True
    ):
        dim, labels = step_coords(result._panel, steps, f"{name}_" * (len(steps) < len(counted)))
        # ArviZ tells discrete data by its dtype.
        whole = block.discrete and (np.abs(y) < 2**62).all()
        attrs = {}
        if block.categories is not None:
            attrs["categories"] = json.dumps([str(label) for label in block.categories])
        variables[variable_name(result._panel, name)] = (
            (*leading, dim),
            y.astype(np.int64) if whole else y,
            attrs,
        )
        coords.update(labels)
    return xr.Dataset(variables, coords)


def _storable(group: xr.Dataset) -> xr.Dataset:
    labels = {
        name: plain_labels(index)
        for name, index in group.indexes.items()
        if index.dtype.kind == "O"
    }
    # In a tree, as in netCDF, a slash parts groups.
    names = {name: str(name).replace("/", "_") or "_" for name in (*group.variables, *group.dims)}
    return group.assign_coords(labels).rename({a: b for a, b in names.items() if a != b})
