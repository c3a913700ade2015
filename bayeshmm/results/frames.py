"""Arrays by step, turned back into the user's labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayeshmm.binding.cells import Observations
from bayeshmm.binding.structure import Structure
from bayeshmm.data import Panel


def cell_index(panel: Panel, steps: Sequence[np.ndarray]) -> tuple[pd.Index, np.ndarray]:
    """Label some steps of each column, and give the order that sorts them by step."""
    every = np.concatenate(steps)
    order = np.argsort(every, kind="stable")
    index = panel.step_index(every[order])
    if len(steps) == 1:
        return index, order
    columns = np.repeat(panel.observed, [len(own) for own in steps])[order]
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    return pd.MultiIndex.from_arrays([*levels, columns], names=[*index.names, "column"]), order


def decoded(structure: Structure, columns: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each column's values, with labels in place of codes and None for a missing label."""
    categories = [block.categories for block in structure.blocks for _ in block.columns]
    values = []
    for y, labels in zip(columns, categories, strict=True):
        if labels is not None:
            table = np.fromiter([*labels, None], dtype=object)
            y = table[np.where(np.isnan(y), len(labels), y).astype(int)]
        values.append(y)
    return values


def with_observations(structure: Structure, panel: Panel, observations: Observations) -> Panel:
    """The panel with the values and known states of one other series."""
    columns = decoded(structure, [y[0] for y in observations.columns()])
    values = dict(zip(panel.observed, columns, strict=True))
    if observations.known is not None:
        known = observations.known[0]
        values[str(structure.spec.known_states)] = np.where(known < 0, np.nan, known)
    return panel.with_numbers(values)


def series_frame(
    structure: Structure, panel: Panel, parts: Sequence[tuple[np.ndarray, Observations]]
) -> pd.DataFrame:
    """Simulated paths and series, one after another, on the input's rows."""
    spec, paths = structure.spec, np.vstack([path for path, _ in parts])
    steps, index = panel.per_row(np.arange(panel.n_steps))
    index, steps = index[~np.isnan(steps)], steps[~np.isnan(steps)].astype(int)
    carried = [
        n for n in (spec.sequence, spec.time, *spec.covariates) if n and n not in index.names
    ]
    frame = panel.frame(dict.fromkeys(n for n in carried if n not in (spec.sequence, spec.time)))
    labels = panel.step_index().to_frame(index=False)
    frame = pd.concat([labels[[n for n in labels if n in carried]], frame], axis=1)
    frame = frame.iloc[np.tile(steps, len(paths))]

    columns = [np.vstack(y) for y in zip(*(series.columns() for _, series in parts), strict=True)]
    discrete = [block.discrete for block in structure.blocks for _ in block.columns]
    for name, y, whole in zip(panel.observed, decoded(structure, columns), discrete, strict=True):
        y = y[:, steps].ravel()
        frame[name] = (
            y.astype(np.int64) if whole and y.dtype != object and not np.isnan(y).any() else y
        )
    if (known := parts[0][1].known) is not None:
        frame[spec.known_states] = np.where(known[0] >= 0, paths, np.nan)[:, steps].ravel()
    frame["true_state" if "state" in frame else "state"] = paths[:, steps].ravel()

    rows = index[np.tile(np.arange(len(index)), len(paths))]
    levels = [
        np.arange(len(paths)).repeat(len(index)),
        *map(rows.get_level_values, range(rows.nlevels)),
    ]
    return frame.set_axis(
        pd.MultiIndex.from_arrays(levels, names=["draw", *rows.names])
    ).infer_objects()
