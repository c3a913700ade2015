"""Add future steps to a grid, and find their covariates."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm import limits
from bayeshmm.data.calendars import DAY, Calendar
from bayeshmm.data.columns import Column, as_column, show
from bayeshmm.data.grid import Grid, ranges
from bayeshmm.data.tables import Table, as_table, is_single
from bayeshmm.data.times import conform, looks_like_time, parse_times, ticks


def horizon(grid: Grid, steps: int | None, until: Any) -> np.ndarray:
    """Count the steps to add to each sequence."""
    if (steps is None) == (until is None):
        raise ValueError("Give either a number of steps or `until=`, and not both.")
    if steps is None:
        counts = _steps_until(grid, until)
    elif isinstance(steps, bool) or not isinstance(steps, Integral) or steps < 1:
        raise ValueError(
            f"steps must be a whole number of at least 1, not {steps!r}. For a time, use `until=`."
        )
    else:
        counts = np.full(len(grid.ends), min(steps, limits.MAX_FORECAST_STEPS + 1))
    if counts.sum() > limits.MAX_FORECAST_STEPS:
        raise ValueError(
            f"The forecast is over the limit of {limits.MAX_FORECAST_STEPS:,} future steps in all "
            "sequences together. Ask for a shorter one."
        )
    return counts


def _steps_until(grid: Grid, until: Any) -> np.ndarray:
    if grid.times is None:
        calendar, origins = Calendar("fixed", 1), pd.Index(np.zeros_like(grid.ends))
    elif grid.calendar is None:
        raise ValueError(
            'until= needs a calendar, and these times have none (as with step="row"). '
            "Give a number of steps instead."
        )
    else:
        calendar, origins = grid.calendar, grid.times.take(grid.starts)
    end = _end_time(until, origins, calendar)
    last = grid.lengths - 1

    def reached(counts: np.ndarray) -> np.ndarray:
        return np.asarray(calendar.shift(origins, last + counts) <= end)

    # Doubling and then halving needs nothing from a calendar but its `shift`.
    low, high = np.zeros_like(last), np.ones_like(last)
    while (short := reached(high)).any():
        low, high = np.where(short, high, low), np.where(short, 2 * high, high)
        if low.sum() > limits.MAX_FORECAST_STEPS:
            return low
    while (high - low > 1).any():
        middle = (low + high) // 2
        short = reached(middle)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    if not low.any():
        raise ValueError(
            f"until={show(until)} leaves nothing to forecast: the next step is at "
            f"{show(calendar.shift(origins, last + 1).min())}. Give a later time."
        )
    return low


def _end_time(until: Any, like: pd.Index, calendar: Calendar) -> Any:
    if isinstance(like, pd.PeriodIndex) and isinstance(until, Integral):
        until = str(until)
    if isinstance(until, str) and like.dtype.kind == "m":
        return pd.Timedelta(until)
    end = parse_times(np.array([until], dtype=object), "until")
    if end.hasnans:
        raise ValueError(f"until={until!r} is not a time.")
    if isinstance(until, str) and like.dtype.kind not in "if" and not getattr(end, "tz", None):
        # As in pandas slices, "2024-03" takes in all of March; but hours stop at the time given.
        named = pd.Period(until)
        hourly = like.dtype.kind == "M" and calendar.kind in ("fixed", "clock")
        hourly = hourly and calendar.size < DAY
        end = pd.DatetimeIndex([named.start_time if hourly else named.end_time.floor("s")])
    return conform(end, like, "until=")[0]


def lengthen(grid: Grid, counts: np.ndarray) -> tuple[Grid, np.ndarray, np.ndarray]:
    """Give the longer grid, its new steps, and each step's place in "old steps, then new"."""
    ends = grid.ends + counts.cumsum()
    future = ranges(ends - counts, counts)
    past = ranges(ends - counts - grid.lengths, grid.lengths)
    source = np.empty(ends[-1], dtype=np.int64)
    source[past], source[future] = np.arange(len(past)), len(past) + np.arange(len(future))
    before = np.zeros(len(past), dtype=np.int64) if grid.ahead is None else grid.ahead
    ahead = np.append(before, ranges(before[grid.ends - 1] + 1, counts))[source]
    times = grid.times
    if times is not None:
        if grid.calendar is None:  # placeholders, which `Grid.undated` hides
            added = times.take(np.repeat(grid.ends - 1, counts))
        else:
            origins = times.take(np.repeat(grid.starts, counts))
            added = grid.calendar.shift(origins, ranges(grid.lengths, counts))
        times = times.append(added).take(source)
    row_steps = np.append(past, -1)[grid.steps_of_rows()]
    return grid._replace(ends=ends, times=times, row_steps=row_steps, ahead=ahead), future, source


def future_values(
    grid: Grid, future: np.ndarray, covariates: Any, names: list[str]
) -> dict[str, Column]:
    """Give, for each of `names` that `covariates` holds, its values at the future steps."""
    table = as_table(covariates)
    if not table.named:
        raise ValueError(f"covariates must be a DataFrame or a dict, with columns among {names}.")
    if isinstance(covariates, Mapping):
        known = [*names, grid.sequence_name, grid.time_name]
        if unknown := [name for name in table.names if name not in known]:
            raise ValueError(f"{unknown[0]!r} is not among the model's covariates, {names}.")
    if not (names := [name for name in names if table.has(name)]):
        return {}
    if isinstance(covariates, Mapping) and all(map(is_single, covariates.values())):
        rows = np.zeros(len(future), dtype=np.int64)
    else:
        rows = _match(grid, future, table)
    return {name: table.get(name)[rows] for name in names}


def _match(grid: Grid, future: np.ndarray, table: Table) -> np.ndarray:
    """Find the row of the covariates for each future step."""
    wanted = grid.sequence_of(future)
    counts = np.bincount(wanted, minlength=len(grid.ends))
    long = grid.labels is not None and table.has(grid.sequence_name)
    if grid.labels is not None and long:
        groups, given = wanted, grid.labels.get_indexer(table.get(grid.sequence_name))
    else:
        groups, given = np.zeros_like(wanted), np.zeros(table.n_rows, dtype=np.int64)
    times = _covariate_times(grid, table)
    if times is not None and grid.times is not None and grid.calendar is not None:
        keys = [times, grid.times.take(future)]
        if any(key.dtype.kind == "f" for key in keys):
            origin, size = grid.times[0], grid.calendar.size
            keys = [pd.Index(np.round((ticks(key) - origin) / size, 2)) for key in keys]
        usable = np.flatnonzero((given >= 0) & keys[0].isin(keys[1]))
        offered = pd.MultiIndex.from_arrays([given, keys[0]])[usable]
        if offered.has_duplicates:
            row = usable[offered.duplicated().argmax()]
            raise ValueError(
                f"covariates repeats the time {show(times[row])} at row {row}. "
                "Keep one row for each sequence and time."
            )
        found = offered.get_indexer(pd.MultiIndex.from_arrays([groups, keys[1]]))
        if (found < 0).any():
            where = grid.locate(future[np.argmax(found < 0)])
            raise ValueError(f"covariates has no row for {where}. Give one for each future step.")
        return usable[found]
    order = np.lexsort((given,) if times is None else (ticks(times), given))
    order = order[given[order] >= 0]
    sizes = np.bincount(given[order], minlength=len(counts) if long else 1)
    if long and times is None and (sizes == 1).all():  # one constant value for each sequence
        return order[wanted]
    if (wrong := (sizes != counts) & (counts > 0)).any():
        at = int(wrong.argmax())
        whose = "" if grid.labels is None else f" of {grid.sequence_name} {show(grid.labels[at])}"
        raise ValueError(
            f"covariates has {sizes[at if long else 0]} row(s) for the {counts[at]} future "
            f"step(s){whose}. Give one row for each step, or a single value for all of them."
        )
    return order[(sizes.cumsum() - sizes)[groups] + ranges(np.zeros_like(counts), counts)]


def _covariate_times(grid: Grid, table: Table) -> pd.Index | None:
    if grid.times is None or not table.n_rows:
        return None
    index = table.row_labels
    if table.has(grid.time_name):
        values = table.get(grid.time_name)
    elif index is not None and index.nlevels == 1 and looks_like_time(index):
        values = as_column(index)
    else:
        return None
    return conform(parse_times(values, grid.time_name), grid.times, "covariates")
