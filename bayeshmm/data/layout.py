"""Lay rows out on a grid: drop empty ones, group, sort, and insert absent times."""

from typing import Any

import numpy as np
import pandas as pd

from bayeshmm import limits
from bayeshmm.data import spacing
from bayeshmm.data.calendars import Calendar, tick_length
from bayeshmm.data.columns import (
    Column,
    as_column,
    is_blank,
    is_missing,
    join,
    show,
    take,
)
from bayeshmm.data.grid import Grid, ranges
from bayeshmm.data.rows import Request, Rows
from bayeshmm.data.times import parse_times, ticks
from bayeshmm.data.values import describe_lookalikes, lookalikes


def lay_out(rows: Rows, request: Request) -> tuple[Grid, dict[str, Column]]:
    """Give the grid of steps, and a copy of each column on it."""
    sequence_name, time_name = request.sequence or "sequence", rows.time_name or "time"
    step = request.step
    times = None if rows.times is None else parse_times(rows.times, time_name)
    if times is None and step is not None and step not in ("row", 1):
        raise ValueError(
            f"step={step!r} needs times, but the data has none. "
            "Name their column with `time=`, or make them the index."
        )
    # `order` lists the input rows in step order, and stays None while they are the same.
    order, labels, ends = None, None, np.array([rows.n_rows])
    if rows.sequences is not None:
        order, labels, ends = _group(rows, times, sequence_name)
    elif times is not None and _has_gaps(times):
        order = _filled_rows(rows, {time_name: times})
        ends = np.array([len(order)])
    index = None if rows.row_labels is None else rows.row_labels.view()
    grid = Grid(ends, labels, None, None, None, index, sequence_name, time_name, rows.listed)
    if times is not None:
        if order is not None:
            times = times.take(order)
            times = _whole(times) if len(order) < rows.n_rows else times
        grid, order = _in_time(grid, times, order, step)
    if order is None:
        return grid, {name: column.copy() for name, column in rows.columns.items()}
    row_steps = np.full(rows.n_rows + 1, -1)  # the spare last entry takes the inserted steps
    row_steps[order] = np.arange(len(order))
    columns = {name: take(column, order) for name, column in rows.columns.items()}
    return grid._replace(row_steps=row_steps[:-1]), columns


def _has_gaps(times: pd.Index) -> bool:
    return times.dtype.kind != "i" and times.hasnans


def _whole(labels: pd.Index) -> pd.Index:
    """Undo the change from integers to floats that an empty row causes."""
    if labels.dtype.kind == "f" and ((labels % 1 == 0) & (abs(labels) < 2**53)).all():
        return labels.astype(np.int64)
    return labels


def _filled_rows(rows: Rows, keys: dict[str, Any]) -> np.ndarray:
    """List the rows that have a time and a sequence, and check that the rest are empty."""
    lacking = {name: is_missing(key) for name, key in keys.items()}
    dropped = np.logical_or.reduce(list(lacking.values()))
    cells = [*rows.columns.values(), *(() if rows.listed else keys.values())]
    filled = np.logical_or.reduce([~is_missing(column) for column in cells])
    if (dropped & filled).any():
        row = np.argmax(dropped & filled)
        name = next(name for name, missing in lacking.items() if missing[row])
        raise ValueError(
            f"Column {name!r} is missing at row {row}, which holds data. Fill it in (`.ffill()` "
            "repeats a label that was written only once), or drop the row."
        )
    if dropped.all():
        raise ValueError("The data is empty: none of its rows holds anything.")
    return np.flatnonzero(~dropped)


def _group(
    rows: Rows, times: pd.Index | None, name: str
) -> tuple[np.ndarray | None, pd.Index, np.ndarray]:
    """Order the rows by sequence, and give the sorted labels and the end of each sequence."""
    column: Column = rows.sequences
    order = None
    starts, codes, labels = _runs(column)
    text = labels.tolist() if labels.dtype.kind == "O" else []
    if codes.min() < 0 or any(map(is_blank, text)) or (times is not None and _has_gaps(times)):
        keys = {name: column} if times is None else {name: column, rows.time_name or "time": times}
        order = _filled_rows(rows, keys)
        column = column[order]
        starts, codes, labels = _runs(column)
        labels = _whole(labels)
        text = labels.tolist() if text else []
    if not isinstance(column, pd.Categorical) and (pair := lookalikes(text)):
        row = starts[np.argmax(codes == text.index(pair[1]))]
        raise ValueError(
            describe_lookalikes(name, pair, f"row {row if order is None else order[row]}")
            + ' If they are different sequences, say so with `.astype("category")`.'
        )
    lengths = np.diff(starts, append=len(column))
    if (codes[1:] < codes[:-1]).any():
        by_label = np.argsort(codes, kind="stable")
        moved = ranges(starts[by_label], lengths[by_label])
        order = moved if order is None else order[moved]
    return order, labels, np.bincount(codes, lengths).astype(np.int64).cumsum()


def _runs(column: Column) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Find the runs of equal labels, so that only the first of each needs hashing."""
    keys = column.codes if isinstance(column, pd.Categorical) else column
    try:
        changes = keys[1:] != keys[:-1]
    except TypeError:  # pd.NA among Python objects
        changes = np.ones(len(keys) - 1, dtype=bool)
    if not isinstance(changes, np.ndarray):
        changes = changes.to_numpy(dtype=bool, na_value=True)
    starts = np.append(0, np.flatnonzero(changes) + 1)
    codes, labels = pd.factorize(column[starts], sort=True)
    return starts, codes, pd.Index(labels, tupleize_cols=False)


def _gaps(times: pd.Index, seams: np.ndarray) -> np.ndarray:
    """Give the ticks from each row to the next. A seam repeats a gap within a sequence."""
    values = ticks(times)
    gaps = values[1:] - values[:-1]
    if len(seams):
        gaps[seams] = gaps[np.argmax(np.append(seams, -1) != np.arange(len(seams) + 1))]
    return gaps


def _in_time(
    grid: Grid, times: pd.Index, order: np.ndarray | None, step: Any
) -> tuple[Grid, np.ndarray | None]:
    """Sort each sequence by time, and settle the calendar."""
    seams = grid.ends[:-1] - 1
    by_row = isinstance(step, str) and step == "row"
    hint = None if by_row else spacing.declared(times)
    if hint is not None and step is None:
        return grid._replace(times=times, calendar=hint), order
    if len(times) == len(grid.ends):  # one row in each sequence shows no spacing
        if step is not None and not by_row:
            return _insert(grid, times, order, step, str)
        counts = not by_row and (times.dtype.kind == "i" or isinstance(times, pd.PeriodIndex))
        return grid._replace(times=times, calendar=Calendar("fixed", 1) if counts else None), order
    gaps = _gaps(times, seams)
    least = gaps.min()
    if least < 0:
        if times.dtype.kind in "mM" and not by_row:
            hint = spacing.declared(times[::-1])
        sequence = np.repeat(np.arange(len(grid.ends)), grid.lengths)
        moved = np.lexsort((ticks(times), sequence))
        times, order = times.take(moved), moved if order is None else order[moved]
        gaps = _gaps(times, seams)
        least = gaps.min()

    def row(at: int) -> str:
        return f"row {at if order is None else order[at]}"

    def within(at: int) -> str:
        if grid.labels is None:
            return ""
        return f" in {grid.sequence_name} {show(grid.labels[grid.sequence_of(np.asarray(at))])}"

    def describe(at: int) -> str:
        ends = [f"{show(times[i])} ({row(i)})" for i in (at, at + 1)]
        return f"from {ends[0]} to {ends[1]}{within(at)}"

    if least == 0:
        at = int(np.setdiff1d(np.flatnonzero(gaps == 0), seams)[0])
        remedy = "" if len(seams) else " If the rows belong to several series, pass `sequence=`."
        raise ValueError(
            f"The time {show(times[at])} is repeated in {grid.time_name!r}, at {row(at)} and "
            f"{row(at + 1)}{within(at)}. Keep one row for each time, or combine them.{remedy}"
        )
    if step is not None and not by_row:
        return _insert(grid, times, order, step, describe)
    if by_row and times.dtype.kind == "M":
        return grid._replace(times=times), order
    calendar = hint or spacing.infer(times, gaps, seams, least)
    if calendar is None and not by_row:
        raise spacing.uneven(times, gaps, seams, grid.time_name, describe)
    return grid._replace(times=times, calendar=calendar), order


def _insert(
    grid: Grid, times: pd.Index, order: np.ndarray | None, step: Any, describe: spacing.Describer
) -> tuple[Grid, np.ndarray | None]:
    """Add a step for each absent time."""
    calendars = spacing.requested(step, times, grid.time_name)
    if isinstance(calendars[0].size, float) and times.dtype.kind == "i":
        times = times.astype(float)
    if calendars[0].kind in ("fixed", "clock") and times.dtype.kind in "mM":
        times = times.as_unit("ns") if calendars[0].size % tick_length(times) else times
    if calendars[0].kind == "month ends" and not times.is_month_end.all():
        calendars = calendars[1:]
    misfits = []
    for calendar in calendars:
        moves = calendar.moves(times)
        moves[grid.ends[:-1] - 1] = 1
        if not np.isnan(moves).any():
            break
        misfits.append(int(np.isnan(moves).argmax()))
    else:
        raise ValueError(
            f"The times in {grid.time_name!r} do not fit step={step!r}: the move "
            f"{describe(max(misfits))} is not a whole number of steps. Choose a finer step, round "
            'the times to it, or pass `step="row"` to take the rows as consecutive steps.'
        )
    absent = moves.sum() - len(moves)
    if absent == 0:
        return grid._replace(times=times, calendar=calendar), order
    if absent > limits.MAX_INSERTED_STEPS:
        raise ValueError(
            f"step={step!r} would insert {absent:,.0f} absent steps, over the limit of "
            f"{limits.MAX_INSERTED_STEPS:,}. The longest gap is {describe(int(moves.argmax()))}. "
            "Check those times, choose a coarser step, or split the data with `sequence=`."
        )
    placed = np.append(0, moves.astype(np.int64).cumsum())
    full = grid._replace(ends=placed[grid.ends - 1] + 1, calendar=calendar)
    source = np.full(full.n_steps, -1)
    source[placed] = np.arange(len(times))
    new = np.flatnonzero(source < 0)
    sequence = full.sequence_of(new)
    added = calendar.shift(times.take(grid.starts[sequence]), new - full.starts[sequence])
    full_order = source.copy() if order is None else np.append(order, -1)[source]
    source[new] = len(times) + np.arange(len(new))
    all_times = pd.Index(join([as_column(times), as_column(added)])[source])
    return full._replace(times=all_times), full_order
