"""Settle on a calendar: the one that `step=` names, or the one that the times follow."""

import datetime as dt
import math
import re
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas import offsets

from bayeshmm.data.calendars import DAY, Calendar, local, tick_length
from bayeshmm.data.columns import show
from bayeshmm.data.times import ticks

# Spellings that pandas has retired, or keeps for periods alone.
_ALIASES = {"M": "MS", "Q": "QS", "Y": "YS", "A": "YS", "H": "h", "T": "min", "S": "s"}
_ALIASES |= {"d": "D", "w": "W", "b": "B"}
_MONTHS = {"Month": 1, "Quarter": 3, "HalfYear": 6, "Year": 12}

# Describes the move from the time at this position to the next, for a message.
type Describer = Callable[[int], str]


def requested(step: Any, times: pd.Index, name: str) -> list[Calendar]:
    """List the calendars that `step` may mean for these times, the likeliest first."""
    number = isinstance(step, Real) and not isinstance(step, bool | np.timedelta64)
    if number and not 0 < step < math.inf:
        raise ValueError(f"step={step!r} must be positive and finite.")
    if times.dtype.kind in "if":
        if not number:
            raise ValueError(
                f"step={step!r} does not suit {name!r}, which holds numbers such as {times[0]}. "
                'Give a number, such as `step=1`, or `step="row"`; or convert the times to dates.'
            )
        return [Calendar("fixed", int(step) if step == int(step) else float(step))]
    periods = isinstance(times, pd.PeriodIndex)
    if number and periods and step == int(step):
        return [Calendar("fixed", int(step) * times.freq.n)]
    found = [] if number else from_offset(_as_offset(step))
    if periods and found and found[-1].kind != "offset":
        start = times[:1].to_timestamp()
        later = found[-1].shift(start, np.array([1]))
        reached = later.to_period(times.freq)
        aligned = reached.to_timestamp()[0] == later[0]
        found = [Calendar("fixed", int(reached.asi8[0] - times.asi8[0]))] if aligned else []
    elif periods or times.dtype.kind == "m":
        found = [calendar for calendar in found if calendar.kind == "fixed"]
    if not found or found[0].size <= 0:
        example = "1" if periods else '"D"'
        raise ValueError(
            f"step={step!r} does not suit {name!r}, which holds times such as {show(times[0])}. "
            f'Give a positive length of time, such as `step={example}`, or `step="row"`.'
        )
    return found


def _as_offset(step: Any) -> Any:
    if isinstance(step, dt.timedelta | np.timedelta64):
        length = pd.Timedelta(step)
        if length == pd.Timedelta(days=length.days):
            return offsets.Day(length.days)
        step = length
    elif isinstance(step, str):
        step = re.sub(r"^(\d*)(\w)$", lambda m: m[1] + _ALIASES.get(m[2], m[2]), step)
    try:
        return pd.tseries.frequencies.to_offset(step)
    except (ValueError, TypeError):
        raise ValueError(
            f'step={step!r} is not a length of time. Give a pandas frequency ("D", "B", "15min", '
            '"MS"), a Timedelta, or "row".'
        ) from None


def from_offset(offset: Any) -> list[Calendar]:
    """List the calendars that a pandas offset may mean. Weeks and months need no anchor."""
    if isinstance(offset, offsets.Day | offsets.Week):
        size = offset.n * DAY * (7 if isinstance(offset, offsets.Week) else 1)
        return [Calendar("clock", size), Calendar("fixed", size)]
    if isinstance(offset, offsets.Tick):
        return [Calendar("fixed", offset.nanos), Calendar("clock", offset.nanos)]
    months = _MONTHS.get(type(offset).__name__.removesuffix("Begin").removesuffix("End"), 0)
    if type(offset) is pd.DateOffset:
        parts = offset.kwds
        if parts and parts.keys() <= {"weeks", "days", "hours", "minutes", "seconds"}:
            return from_offset(_as_offset(pd.Timedelta(**parts) * offset.n))
        if parts.keys() <= {"years", "months"}:
            months = 12 * parts.get("years", 0) + parts.get("months", 0)
    if months:
        return [Calendar("month ends", months * offset.n), Calendar("months", months * offset.n)]
    return [Calendar("offset", offset.n, offset.base)]


def declared(times: pd.Index) -> Calendar | None:
    """Give the calendar of an index that is rising and evenly spaced by construction."""
    if isinstance(times, pd.RangeIndex):
        return Calendar("fixed", times.step) if times.step > 0 else None
    if times.dtype.kind not in "mM" or times.freq is None or times.freq.n <= 0:
        return None
    if type(times.freq) is pd.DateOffset:
        return None
    calendar = from_offset(times.freq)[0]
    if calendar.kind == "month ends" and type(times.freq).__name__.endswith("Begin"):
        return calendar._replace(kind="months")
    return calendar._replace(kind="fixed") if times.dtype.kind == "m" else calendar


def infer(times: pd.Index, gaps: np.ndarray, seams: np.ndarray, least: Any) -> Calendar | None:
    """Find the calendar on which each row is one step after the last, if there is one.

    `gaps` are the differences in ticks, the smallest being `least`. Those at `seams` lie
    between sequences and hold a copy of another gap.
    """
    if times.dtype.kind != "f" and gaps.max() == least:
        size = int(least) * tick_length(times)
        # Four weeks or more may be months, and days in a time zone may follow the clock.
        if times.dtype.kind != "M" or size < (28 * DAY if times.tz is None else DAY):
            return Calendar("fixed", size)
    for calendar in _candidates(times, gaps, seams):
        if (np.delete(calendar.moves(times), seams) == 1).all():
            return calendar
    return None


def _candidates(times: pd.Index, gaps: np.ndarray, seams: np.ndarray) -> Iterator[Calendar]:
    """Yield the coarsest calendar of each kind that might hold the times."""
    if times.dtype.kind == "f":
        inner = np.delete(gaps, seams).astype(float)
        single = inner[inner < 1.5 * inner.min()]
        noise = 2 * float(np.spacing(np.abs(times.to_numpy()).max())) / len(single)
        sizes = (float(f"{single.mean():.{digits}g}") for digits in range(1, 18))
        yield Calendar("fixed", next(s for s in sizes if abs(s - single.mean()) <= noise))
        return
    monthly = times.dtype.kind == "M" and int(gaps.min()) * tick_length(times) >= 25 * DAY
    if monthly:
        months = np.diff(local(times).to_numpy().astype("M8[M]").astype(np.int64))
        n_months = max(int(np.gcd.reduce(np.delete(months, seams))), 1)
        yield Calendar("month ends", n_months)
        yield Calendar("months", n_months)
    if getattr(times, "tz", None) is not None:
        on_clock = np.delete(np.diff(ticks(local(times))), seams)
        if size := int(np.gcd.reduce(on_clock)) * tick_length(times):
            yield Calendar("clock", size)
    yield Calendar("fixed", int(np.gcd.reduce(gaps)) * tick_length(times))
    if times.dtype.kind != "M":
        return
    yield Calendar("offset", 1, offsets.BusinessDay())
    if monthly:
        yield Calendar("offset", n_months, offsets.BusinessMonthEnd())
        yield Calendar("offset", n_months, offsets.BusinessMonthBegin())
        if (week := (times[0].day - 1) // 7) < 4:
            yield Calendar("offset", 1, offsets.WeekOfMonth(week=week, weekday=times[0].weekday()))
    elif int(gaps.min()) * tick_length(times) >= 12 * DAY:
        yield Calendar("offset", 1, offsets.SemiMonthEnd())
        yield Calendar("offset", 1, offsets.SemiMonthBegin())
    elif int(gaps.min()) * tick_length(times) == DAY // 24:
        yield Calendar("offset", 1, offsets.BusinessHour())


def uneven(
    times: pd.Index, gaps: np.ndarray, seams: np.ndarray, name: str, describe: Describer
) -> ValueError:
    """Show the first gap in uneven times, and the two ways to read it."""
    fitting = []
    for calendar in _candidates(times, gaps, seams):
        moves = calendar.moves(times)
        moves[seams] = 0
        if not np.isnan(moves).any():
            fitting.append((moves.sum(), calendar, moves))
    if fitting:
        _, calendar, moves = min(fitting, key=lambda fit: fit[0])
        step = f"`step={calendar.spelling(times)}`"
        if step == '`step="B"`':
            step += ' (business days; `step="D"` counts weekends too)'
    else:
        moves = gaps / gaps.min()
        moves[seams] = 0
        step = "`step=` with their spacing (such as `step=1`), after rounding them to it,"
    sizes, counts = np.unique(moves[moves > 0].round(2), return_counts=True)
    first = np.argmax((moves > 0) & (moves.round(2) != sizes[counts.argmax()]))
    message = (
        f"The times in {name!r} are not evenly spaced: the first gap is {describe(int(first))}. "
        f"Pass {step} to treat absent times as missing observations, or "
        '`step="row"` to take the rows as consecutive steps, as for trading days.'
    )
    if times.dtype.kind == "i" and re.fullmatch(r"(19|20)\d\d[01]\d([0-3]\d)?", str(times[0])):
        message += " If these numbers are dates, first convert them with `pd.to_datetime`."
    return ValueError(message)
