"""Join new rows to the rows that a grid was made from."""

from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.data.columns import Column, as_column, join, show, take
from bayeshmm.data.grid import Grid
from bayeshmm.data.rows import Request, Rows, collect
from bayeshmm.data.tables import UNNAMED, as_table, split_sequences
from bayeshmm.data.times import conform, parse_times


def joined_rows(grid: Grid, columns: dict[str, Column], request: Request, data: Any) -> Rows:
    """Give the old rows followed by those of `data`."""
    assert request.observed is not None
    new = _collect(grid, columns, request, data)
    steps = grid.steps_of_rows()
    old_sequence = np.where(steps < 0, -1, grid.sequence_of(steps))
    labels = _new_labels(grid, new)
    # The sequence that each new row continues, or -1 if it starts one.
    if grid.labels is None:
        continued, sequences = np.zeros(new.n_rows, dtype=np.int64), None
    else:
        continued = grid.labels.get_indexer(labels)
        sequences = join([take(as_column(grid.labels), old_sequence), labels])
    times = new_times = None
    if grid.times is not None:
        new_times = _new_times(grid, new, continued)
        times = join([take(as_column(grid.times), steps), as_column(new_times)])
    elif new.times is not None:
        raise ValueError(
            "The new data has times, but the series that it continues has none. "
            "Pass only its values, as with `.reset_index(drop=True)`."
        )
    renamed = new.columns | {
        name: new.columns[own] for name, own in zip(request.observed, new.observed, strict=True)
    }
    joined = {name: join([take(columns[name], steps), renamed[name]]) for name in columns}
    index = _joined_index(grid, new, labels, new_times)
    n_rows = len(steps) + new.n_rows
    return Rows(
        request.observed, joined, n_rows, index, sequences, times, grid.time_name, grid.listed
    )


def _collect(grid: Grid, columns: dict[str, Column], request: Request, data: Any) -> Rows:
    """Read the new data, which need not repeat the time and sequence columns."""
    assert request.observed is not None
    members = split_sequences(data, len(request.observed))
    one_each = grid.listed and isinstance(data, list) and len(data) == len(grid.ends) > 1
    if members is None and one_each and all(np.shape(part) == (1,) for part in data):
        members = data = [pd.Series(part) for part in data]
    table = as_table(data if members is None else members[0], request.sequence, request.time)
    time = grid.time_name if grid.times is not None and table.has(grid.time_name) else None
    sequence = request.sequence if request.sequence and table.has(request.sequence) else None
    extra = tuple(name for name in columns if name not in request.observed)
    unnamed = request.observed == (UNNAMED,) and not table.has(UNNAMED)
    # An unnamed integer index holds times only if the series' own did.
    counted = (
        grid.row_labels is not None and grid.row_labels.names == [None] and request.time is None
    )
    step = (
        request.step
        if counted and grid.times is not None and grid.times.dtype.kind == "i"
        else None
    )
    return collect(
        data, Request(None if unnamed else request.observed, extra, sequence, time, step)
    )


def _new_labels(grid: Grid, new: Rows) -> Column | None:
    if grid.labels is None:
        if new.sequences is not None:
            raise ValueError("The new data is a list of sequences, but it continues one series.")
        return None
    if new.sequences is not None and new.listed == grid.listed:
        return new.sequences
    if new.sequences is None and len(grid.labels) == 1:
        return as_column(grid.labels.repeat(new.n_rows))
    remedy = (
        "a list with one member for each" if grid.listed else f"the column {grid.sequence_name!r}"
    )
    raise ValueError(f"The new data does not say which sequence it continues: give {remedy}.")


def _new_times(grid: Grid, new: Rows, continued: np.ndarray) -> pd.Index:
    assert grid.times is not None
    last = np.zeros(len(grid.ends), dtype=np.int64)
    steps = grid.steps_of_rows()
    np.maximum.at(last, grid.sequence_of(steps[steps >= 0]), steps[steps >= 0])
    if new.times is None:
        if grid.calendar is None or (continued < 0).any():
            raise ValueError(
                f"The new data needs its times, {grid.time_name!r}: there is no calendar to "
                'carry on for a new sequence, or with step="row".'
            )
        later = pd.Series(continued).groupby(continued).cumcount().to_numpy() + 1
        starts = grid.starts[continued]
        return grid.calendar.shift(grid.times.take(starts), last[continued] - starts + later)
    times = conform(parse_times(new.times, grid.time_name), grid.times, "The new data")
    ended = grid.times.take(last[continued])
    if (overlap := (continued >= 0) & np.asarray(times <= ended)).any():
        row = int(overlap.argmax())
        raise ValueError(
            f"The new data overlaps the series: its row {row} has {grid.time_name} "
            f"{show(times[row])}, but the series already runs to {show(ended[row])}. "
            "Append only later rows."
        )
    return times


def _joined_index(
    grid: Grid, new: Rows, labels: Column | None, times: pd.Index | None
) -> pd.Index | None:
    """Label the joined rows, making up labels like the old ones where the new have none."""
    if grid.listed or (grid.row_labels is None and new.row_labels is None):
        return None
    old = grid.row_index()
    if new.row_labels is not None and new.row_labels.nlevels == old.nlevels:
        counters = old.dtype.kind in "iu" and new.row_labels.dtype.kind in "iu"
        if counters and old.name == new.row_labels.name:
            if new.times is new.row_labels or not new.row_labels.isin(old).any():
                return old.append(new.row_labels)
        elif new.row_labels.dtype == old.dtype:
            return old.append(new.row_labels).set_names(old.names)
    known = {grid.sequence_name: labels, grid.time_name: times, **new.columns}
    if times is not None and old.dtype.kind not in "iu":
        known["None"] = times  # an unnamed index of dates
    levels = [known.get(str(name)) for name in old.names]
    if all(level is not None for level in levels):
        added = pd.MultiIndex.from_arrays(levels) if old.nlevels > 1 else pd.Index(levels[0])
    else:
        start = old.max() + 1 if old.dtype.kind in "iu" else len(old)
        added = pd.RangeIndex(start, start + new.n_rows)
    joined = old.append(added)
    return joined.set_names(old.names) if joined.nlevels == old.nlevels else joined
