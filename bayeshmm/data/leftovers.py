"""Catch what a spreadsheet leaves in a table, where it would otherwise pass for data."""

import re

import numpy as np
import pandas as pd

from bayeshmm.data.columns import Column, is_missing
from bayeshmm.data.tables import Table
from bayeshmm.data.times import looks_like_time

_TOTAL = re.compile(r"\s*((grand )?totals?|sum|mean|average):?\s*", re.IGNORECASE)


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
    last = first[-1]
    if isinstance(last, str) and _TOTAL.fullmatch(last) and list(first).count(last) == 1:
        raise ValueError(
            f"Column {name!r} has {last!r} at row {table.n_rows - 1}, so that row looks like a "
            "summary and not an observation. Drop it: `.iloc[:-1]`."
        )
    empty = np.asarray(pd.isna(first))
    if sequence is not None or not empty.any() or empty.all():
        return
    if all(is_missing(column)[empty].all() for column in used.values()) and _is_clock(
        first[~empty]
    ):
        raise ValueError(
            f"Row {empty.argmax()} is empty, even in {name!r}, which looks like the time. Pass "
            f'`time="{name}"` to ignore such rows, or drop that column to keep them as gaps.'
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
        return len(column) >= 10 and moves[0] != 0 and bool((moves == moves[0]).all())
    return looks_like_time(pd.Index(column))
