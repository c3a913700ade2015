"""Catch what a spreadsheet leaves in a table, where it would otherwise pass for data."""

import re

import numpy as np
import pandas as pd

from bayeshmm.data.columns import Column, is_missing
from bayeshmm.data.tables import Table
from bayeshmm.data.times import looks_like_time, parse_times

_TOTAL = re.compile(r"\s*((grand )?totals?|sum|mean|average):?\s*", re.IGNORECASE)
_CLOCK_NAME = re.compile(r"\s*(year|month|week|day|date|time|datetime|timestamp)\s*", re.IGNORECASE)
_FOOTER_ROWS = 10
_FEWEST_TICKS = 10


def refuse_unsplit(table: Table, observed: tuple[str, ...]) -> None:
    """Refuse a file that was read with the wrong delimiter, before its lines become labels."""
    name = table.names[0]
    for delimiter in ";\t|":
        if delimiter in name and name not in observed and delimiter in str(table.fetch(0)[0]):
            raise ValueError(
                f"The data has the single column {name!r}, which holds whole lines of a file. "
                f"Read it with `pd.read_csv(..., sep={delimiter!r})`."
            )


def refuse_stray_rows(table: Table, used: dict[str, Column], sequence: str | None) -> None:
    """Refuse a total or a spacer row in a table without times, if its first column shows one."""
    name = table.names[0]
    if not table.named or name in used or name == sequence:
        return
    try:
        first = table.fetch(0)
    except ValueError:  # the model does not need this column, so it need not be readable
        return
    for row in range(max(table.n_rows - _FOOTER_ROWS, 0), table.n_rows):
        label = first[row]
        if isinstance(label, str) and _TOTAL.fullmatch(label) and list(first).count(label) == 1:
            raise ValueError(
                f"Column {name!r} has {label!r} at row {row}, so that row looks like a summary "
                f"and not an observation. Drop it: `.iloc[:{row - table.n_rows}]`."
            )
    if sequence is not None:
        return
    empty = np.asarray(pd.isna(first))
    if not empty.any() or empty.all() or not _is_clock(first[~empty]):
        return
    filled = empty & ~np.logical_and.reduce([is_missing(column) for column in used.values()])
    if filled.any():
        raise ValueError(
            f"Row {filled.argmax()} holds data but nothing in {name!r}, which looks like the time. "
            "Drop the row if it is a total, or fill in its time."
        )
    raise ValueError(
        f"Row {empty.argmax()} is empty, even in {name!r}, which looks like the time. Pass "
        f'`time="{name}"` to ignore such rows, or drop that column to keep them as gaps.'
    )


def refuse_ignored_clock(table: Table, used: dict[str, Column]) -> None:
    """Refuse to take rows as consecutive steps if an unused column of times says otherwise."""
    for position, name in enumerate(table.names):
        if name in used or not _CLOCK_NAME.fullmatch(name):
            continue
        try:
            column = table.fetch(position)
            times = parse_times(column, name)
        except (ValueError, TypeError):  # not times after all, and the model does not need them
            continue
        # A month or a day that comes round again is no clock, but a year that does is out of order.
        cyclic = not times.is_unique and name.strip().lower() not in ("year", "date")
        if len(times) < _FEWEST_TICKS or times.hasnans or cyclic:
            continue
        measured = times.dtype.kind == "f" and not times.is_monotonic_decreasing  # a duration, say
        if not (times.is_monotonic_increasing or measured):
            cause = "the rows are not in its order"
        elif (
            times.dtype.kind == "i"
            and times.is_unique
            and np.median(moves := np.diff(times)) == 1 < moves.max()
        ):
            cause = f"it skips from {times[moves.argmax()]} to {times[moves.argmax() + 1]}"
        else:
            continue
        raise ValueError(
            f'Column {name!r} looks like the time, and {cause}. Pass `time="{name}"` to go by '
            'it, with `sequence=` for several series, or `step="row"` to take the rows as they are.'
        )


def shifted_columns_hint(data: object) -> str:
    """What to add to an error if pandas seems to have moved every column one to the left."""
    if (
        isinstance(data, pd.DataFrame)
        and data.size
        and data.index.names == [None]
        and not isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex)
        and not data.index.equals(pd.RangeIndex(len(data)))
        and data.iloc[:, -1].isna().all()
    ):
        return (
            " The last column is empty and the index has no name, as happens when a file's lines "
            "end in a comma: if so, read it with `pd.read_csv(..., index_col=False)`."
        )
    return ""


def _is_clock(column: Column) -> bool:
    """Tell dates, or numbers that count evenly for longer than chance would allow."""
    if column.dtype.kind in "iuf":
        moves = np.diff(column)
        return len(column) >= _FEWEST_TICKS and moves[0] != 0 and bool((moves == moves[0]).all())
    return looks_like_time(pd.Index(column))
