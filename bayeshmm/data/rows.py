"""Pick out of the input the columns that a model uses, still in the user's row order."""

import difflib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeshmm.data.columns import Column, is_missing, join
from bayeshmm.data.leftovers import refuse_ignored_clock, refuse_stray_rows, refuse_unsplit
from bayeshmm.data.tables import UNNAMED, Table, as_table, split_sequences
from bayeshmm.data.times import looks_like_time


class Request(NamedTuple):
    """The arguments of `read`, with every name as a string."""

    observed: tuple[str, ...] | None
    extra: tuple[str, ...]
    sequence: str | None
    time: str | None
    step: Any


class Rows(NamedTuple):
    """The input's rows. Its columns may still share memory with the user's data."""

    observed: tuple[str, ...]
    columns: dict[str, Column]
    n_rows: int
    row_labels: pd.Index | None
    sequences: Column | None
    times: Column | pd.Index | None
    time_name: str | None
    listed: bool = False  # the sequences are the members of a list


def collect(data: Any, request: Request) -> Rows:
    """Find the requested columns in any kind of input."""
    members = split_sequences(data, len(request.observed or (UNNAMED,)))
    if members is None:
        return pick(as_table(data, request.sequence, request.time), request)
    parts = []
    for number, member in enumerate(members):
        try:
            parts.append(pick(as_table(member, request.sequence, request.time), request))
        except ValueError as error:
            raise ValueError(f"In sequence {number} of the list: {error}") from None
    return _stack(parts)


def _stack(parts: list[Rows]) -> Rows:
    first = parts[0]
    timed = [part.times is not None for part in parts]
    if any(timed) and not all(timed):
        raise ValueError(
            f"Sequence {timed.index(True)} of the list has times, but sequence "
            f"{timed.index(False)} has none. Give times to all of them, or to none."
        )
    observed = first.observed if all(p.observed == first.observed for p in parts) else (UNNAMED,)
    columns = {
        name: join([part.columns[part.observed[i]] for part in parts])
        for i, name in enumerate(observed)
    }
    for name in first.columns:
        if name not in first.observed:
            columns[name] = join([part.columns[name] for part in parts])
    lengths = [part.n_rows for part in parts]
    listed = first.sequences is None
    if listed:
        sequences = np.repeat(np.arange(len(parts)), lengths)
    else:
        sequences = join([part.sequences for part in parts])
    times = join([part.times for part in parts]) if all(timed) else None
    return Rows(observed, columns, sum(lengths), None, sequences, times, first.time_name, listed)


def pick(table: Table, request: Request) -> Rows:
    """Find the requested columns in one table."""
    if not table.n_rows or not table.names:
        raise ValueError("The data is empty: a series needs at least one row and one column.")
    observed, extra, sequence, time, _ = request
    if table.named and len(table.names) == 1:
        refuse_unsplit(table, request.observed or ())
    for name, role in (
        (sequence, "sequence="),
        (time, "time="),
        *((e, "the model") for e in extra),
    ):
        if name is not None and not table.has(name):
            raise _no_column(table, name, role)
    columns = _observed_columns(table, request)
    observed = tuple(columns)
    times, time_name = (table.get(time), time) if time else _time_in_index(table, request)
    for name in extra:
        if name not in (sequence, time_name):
            columns[name] = table.get(name)
    if times is None and len(table.names) > len(columns):
        refuse_stray_rows(table, columns, sequence)
        if sequence is None and request.step != "row":
            refuse_ignored_clock(table, columns)
    sequences = table.get(sequence) if sequence else None
    return Rows(observed, columns, table.n_rows, table.row_labels, sequences, times, time_name)


def _observed_columns(table: Table, request: Request) -> dict[str, Column]:
    observed = request.observed
    if observed is not None and all(table.has(name) for name in observed):
        return {name: table.get(name) for name in observed}
    taken = (request.sequence, request.time, *request.extra, *table.coords)
    left = [name for name in table.names if name not in taken]
    if observed is not None:
        if table.named:
            raise _no_column(table, next(n for n in observed if not table.has(n)), "the model")
        if len(left) != len(observed):
            raise ValueError(
                f"The model observes {list(observed)}, but the data has {len(left)} unnamed "
                f"column(s). Pass a DataFrame, or an array of shape (steps, {len(observed)})."
            )
        return {name: table.get(source) for name, source in zip(observed, left, strict=True)}
    if len(left) > 1:
        # A delimiter at the end of each line leaves pandas an empty column of this name.
        left = [
            n for n in left if not (n.startswith("Unnamed: ") and is_missing(table.get(n)).all())
        ]
    if len(left) == 1:
        return {left[0]: table.get(left[0])}
    if not left:
        raise ValueError(
            f"No column is left to observe: {table.names} all serve as sequence, time or "
            "covariates. Add the column of observations."
        )
    remedy = (
        "Name a column of times with `time=`, and one of sequence labels with `sequence=`."
        if table.named
        else "If each row of the array is a sequence, pass `list(array)`."
    )
    raise ValueError(
        f"The data has several columns that could be observed: {_listing(left)}. Pass one of "
        f'them, or say which to model: `HMM({{"{left[-1]}": family}}, ...)`. {remedy}'
    )


def _time_in_index(table: Table, request: Request) -> tuple[pd.Index | None, str | None]:
    """Find the times that the index holds, if it holds any, and their name."""
    index = table.row_labels
    if index is None:
        return None, None
    if isinstance(index, pd.MultiIndex):
        names = table.levels()
        free = [i for i, name in enumerate(names) if name is None or name != request.sequence]
        if len(free) > 1:
            free = [i for i in free if names[i] not in request.extra]
        if len(free) > 1:
            raise ValueError(
                f"The index has several levels, {names}, and their roles are not known. Name "
                f'them, as in `sequence="{names[0] or "id"}", time="{names[-1] or "date"}"` '
                "(`.rename_axis([...])` names levels), or take the rows as one series in their "
                "present order with `.reset_index(drop=True)`."
            )
        if not free:
            return None, None
        index = index.get_level_values(free[0])
    name = None if index.name is None else str(index.name)
    if name is not None and (name == request.sequence or name in (request.observed or ())):
        return None, None
    if index.dtype.kind in "iu":
        # Unnamed integers are what filtering leaves behind, unless step= says that they count.
        counts = name is not None or (request.step is not None and request.step != "row")
        return (index, name) if counts else (None, None)
    return (index, name) if looks_like_time(index) else (None, None)


def _no_column(table: Table, name: str, role: str) -> ValueError:
    known = [*(table.names if table.named else ()), *filter(None, table.levels())]
    message = f"The data has no column {name!r}, which {role} names. "
    if not known:
        return ValueError(message + "Its columns have no names: pass a DataFrame or a dict.")
    spellings = {other.strip().casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), spellings, n=1)
    if close:
        remedy = f"Did you mean {spellings[close[0]]!r}?"
    else:
        remedy = "Rename one; if these are not the file's headings, see `header=` in `pd.read_csv`."
    return ValueError(f"{message}It has {_listing(known)}. {remedy}")


def _listing(names: list[str]) -> str:
    shown = ", ".join(repr(name) for name in names[:12])
    return shown + (f" and {len(names) - 12} more" if len(names) > 12 else "")
