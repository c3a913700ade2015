"""Turn a column of times into a pandas index of numbers, dates, periods or durations."""

import datetime as dt
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.data.columns import Column, as_column, distinct, is_blank, show
from bayeshmm.data.values import PLAIN_NUMBER

_CALENDAR_TYPES = (pd.DatetimeIndex, pd.PeriodIndex, pd.TimedeltaIndex)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"([T ]\s*\d.*)?"
# The ways of writing a time that can be read in only one way.
_TEXT_FORMS = {
    "number": PLAIN_NUMBER,
    "quarter": re.compile(r"\d{4}[- ]?Q[1-4]", re.IGNORECASE),
    "iso": re.compile(rf"\d{{4}}-\d\d|\d{{4}}([-/.])\d\d?\1\d\d?{_CLOCK}"),
    "words": re.compile(
        rf"((\d\d?[- ])?{_MONTH}|{_MONTH} \d\d?),?[- ]\d{{4}}{_CLOCK}", re.IGNORECASE
    ),
}
_AMBIGUOUS = re.compile(
    rf"(\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(\d\d?[- ])?{_MONTH}[- ]\d\d){_CLOCK}", re.IGNORECASE
)
_OFFSET = re.compile(r"(?<=:\d\d)(\.\d+)?\s*(Z|[+-]\d\d(:?\d\d)?)$")


def looks_like_time(index: pd.Index) -> bool:
    """Tell an index of times from one of row names, by its type or its first entry."""
    if isinstance(index, _CALENDAR_TYPES) or index.dtype.kind in "fmM":
        return True
    value = next((v for v in index if not (pd.isna(v) is True or is_blank(v))), None)
    form = _form(value)
    if form == "number":
        return index.name is not None
    return form is not None or (isinstance(value, str) and bool(_AMBIGUOUS.match(value.strip())))


def parse_times(values: Column | pd.Index, name: str) -> pd.Index:
    """Give the times as an index of their own, with NaN or NaT where one is missing."""
    if isinstance(values, pd.Index):
        native = isinstance(values.dtype, np.dtype) and values.dtype in ("i8", "f8", "f4")
        if not (native or isinstance(values, _CALENDAR_TYPES)):
            values = as_column(values)
    if isinstance(values, pd.Index):
        times = values.view()
    elif values.dtype.kind in "iu":
        times = pd.Index(values.astype(np.int64), copy=False)
    elif values.dtype.kind in "fmM" or isinstance(values.dtype, pd.PeriodDtype):
        times = pd.Index(values, copy=True)
    else:
        times = _parse_objects(values, name)
    if times.dtype.kind == "f" and np.isinf(times.to_numpy()).any():
        raise ValueError(
            f"Time column {name!r} is infinite at row {np.isinf(times.to_numpy()).argmax()}. "
            "Correct that time, or drop the row."
        )
    return times


def _form(value: Any) -> str | None:
    if isinstance(value, str):
        text = value.strip()
        return next(
            (form for form, pattern in _TEXT_FORMS.items() if pattern.fullmatch(text)), None
        )
    if isinstance(value, dt.date | np.datetime64):
        return "date"
    if isinstance(value, dt.timedelta | np.timedelta64):
        return "duration"
    if isinstance(value, pd.Period):
        return f"period {value.freqstr}"
    return "number" if isinstance(value, Real | Decimal) and not isinstance(value, bool) else None


def _parse_objects(column: Column, name: str) -> pd.Index:
    codes, values = distinct(column)
    if not values:
        return pd.Index(np.full(len(codes), np.nan))

    def refuse(position: int, reason: str) -> ValueError:
        row = np.argmax(codes == position)
        return ValueError(f"Time column {name!r} has {show(values[position])} at row {row}{reason}")

    forms = [_form(value) for value in values]
    if None in forms:
        position = forms.index(None)
        if _AMBIGUOUS.fullmatch(str(values[position]).strip()):
            raise refuse(
                position,
                ", an ambiguous date: the text does not say which part is the day, the month or "
                'the year. Parse it first, as with `pd.to_datetime(..., format="%d/%m/%Y")`.',
            )
        raise refuse(
            position,
            ", which is neither a number nor an ISO date. Drop the row if it is a note or a "
            "total, or convert the column, as with `pd.to_datetime(..., format=...)`.",
        )
    kinds = ["date" if form in ("iso", "words") else str(form) for form in forms]
    if len(set(kinds)) > 1:
        other = next(i for i, kind in enumerate(kinds) if kind != kinds[0])
        raise refuse(other, f", unlike {show(values[0])} before it. Write all times in one way.")
    cleaned = [value.strip() if isinstance(value, str) else value for value in values]
    if kinds[0] == "number":
        times = pd.Index(pd.to_numeric(cleaned))
    elif kinds[0] == "quarter":
        times = pd.PeriodIndex([text[:4] + "Q" + text[-1] for text in cleaned], freq="Q")
    elif kinds[0] == "date":
        zoned = [_has_zone(value) for value in cleaned]
        if any(zoned) and not all(zoned):
            reason = ", but only some times have a time zone. Give one to all of them, or to none."
            raise refuse(zoned.index(not zoned[0]), reason)
        times = _parse_dates(cleaned, set(forms) == {"iso"}, zoned[0])
        if times.hasnans:
            raise refuse(int(times.isna().argmax()), ", which is not a valid date. Correct it.")
    else:
        times = pd.Index(cleaned)
    return pd.Index(pd.api.extensions.take(as_column(times), codes, allow_fill=True))


def _has_zone(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_OFFSET.search(value))
    return getattr(value, "tzinfo", None) is not None


def _parse_dates(values: list, iso: bool, zoned: bool) -> pd.DatetimeIndex:
    options: dict[str, Any] = {"format": "ISO8601" if iso else "mixed", "errors": "coerce"}
    dates = pd.to_datetime(values, utc=zoned, **options)
    if not zoned or dates.hasnans:
        return dates
    stamps = [pd.Timestamp(value) for value in values]
    if len({str(stamp.tz) for stamp in stamps}) == 1:
        return dates.tz_convert(stamps[0].tz)
    # Offsets that change with daylight saving name no zone. Daily data keeps its local clock.
    if len({stamp.time() for stamp in stamps}) == 1:
        return pd.DatetimeIndex([stamp.tz_localize(None) for stamp in stamps])
    return dates


def ticks(times: pd.Index) -> np.ndarray:
    """Give times as plain numbers in the same order."""
    return times.asi8 if isinstance(times, _CALENDAR_TYPES) else times.to_numpy()


def conform(times: pd.Index, like: pd.Index, what: str) -> pd.Index:
    """Express times in the type and the time zone of a series' own, or refuse them."""
    kinds = {times.dtype.kind, like.dtype.kind}
    if isinstance(like, pd.PeriodIndex) and isinstance(times, pd.DatetimeIndex):
        return times.tz_localize(None).to_period(like.freq)
    if isinstance(like, pd.DatetimeIndex) and isinstance(times, pd.DatetimeIndex):
        if times.tz is None:
            return times.tz_localize(like.tz)
        if like.tz is not None:
            return times.tz_convert(like.tz)
    elif times.dtype == like.dtype or kinds == {"m"} or kinds <= {"i", "f"}:
        return times
    raise ValueError(
        f"{what} has times such as {show(times[0])} ({times.dtype}), but the series has times "
        f"such as {show(like[0])} ({like.dtype}). Give both in the same form."
    )
