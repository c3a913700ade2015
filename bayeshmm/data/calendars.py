"""The length of one step: how many steps part two times, and which time is k steps on."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeshmm.data.times import ticks

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
DAY = 86_400 * 10**9
# Float times may miss the grid by this share of a step: 1990.083 is February 1990.
_TOLERANCE = 0.01


class Calendar(NamedTuple):
    """A step of `size` units, of one of these kinds.

    - "fixed": numbers, period ordinals, or nanoseconds of elapsed time.
    - "clock": nanoseconds on the local clock, so that a day may last 23 or 25 hours.
    - "months", "month ends": calendar months, on one day of the month or on the last.
    - "offset": repeats of a pandas offset, such as the business day.
    """

    kind: str
    size: Any
    offset: Any = None

    def moves(self, times: pd.Index) -> np.ndarray:
        """Count the steps from each time to the next; NaN where that is no whole number."""
        if times.dtype.kind == "f":
            values = times.to_numpy()
            moves = np.diff(values.astype(float)) / self.size
            noise = 2 * float(np.spacing(np.abs(values).max())) / self.size
            whole = np.rint(moves)
            close = np.abs(moves - whole) <= min(_TOLERANCE + noise, 0.25)
            return np.where(close & (whole != 0), whole, np.nan)
        if self.kind in ("fixed", "clock"):
            gaps = np.diff(ticks(local(times) if self.kind == "clock" else times))
            size, valid = self.size // tick_length(times), True
        else:
            gaps, valid = self._calendar_gaps(local(times).to_numpy())
            size = self.size
        return np.where(valid & (gaps % size == 0) & (gaps != 0), gaps // size, np.nan)

    def _calendar_gaps(self, stamps: np.ndarray) -> tuple[np.ndarray, Any]:
        days = stamps.astype("M8[D]")
        same_clock = np.diff(stamps - days) == np.timedelta64(0, "s")
        if self.kind != "offset":
            months = days.astype("M8[M]")
            last = (days + np.timedelta64(1, "D")).astype("M8[M]") != months
            change = np.diff((days - months).astype(np.int64))
            if self.kind == "month ends":
                valid = last[1:] & last[:-1]
            else:  # the 30th of each month falls on the 28th in February
                valid = (change == 0) | np.where(change < 0, last[1:], last[:-1])
            return np.diff(months.astype(np.int64)), valid & same_clock
        if self._workdays() is not None:
            on = np.is_busday(days, busdaycal=self._workdays())
            gaps = np.busday_count(days[:-1], days[1:], busdaycal=self._workdays())
            return gaps, on[1:] & on[:-1] & same_clock
        anchors = self._anchors(stamps)
        found = pd.date_range(anchors.min(), anchors.max(), freq=self.offset).get_indexer(anchors)
        hourly = isinstance(self.offset, pd.offsets.BusinessHour)
        return np.diff(found), (found[1:] >= 0) & (found[:-1] >= 0) & (same_clock | hourly)

    def _workdays(self) -> np.busdaycalendar | None:
        if not isinstance(self.offset, pd.offsets.BusinessDay):
            return None
        return self.offset.calendar or np.busdaycalendar()

    def _anchors(self, stamps: np.ndarray) -> pd.DatetimeIndex:
        """Give the part of each time that the offset moves: the date, for all but hours."""
        dates = pd.DatetimeIndex(stamps)
        return dates if isinstance(self.offset, pd.offsets.BusinessHour) else dates.normalize()

    def shift(self, origins: pd.Index, steps: np.ndarray) -> pd.Index:
        """Give, for each origin, the time that many steps later."""
        if origins.dtype.kind == "f":
            # Rounding keeps three steps of 0.1 at 0.3.
            values = origins.to_numpy(dtype=float) + steps * self.size
            return pd.Index(values.round(10 - math.floor(math.log10(self.size))))
        if isinstance(origins, pd.PeriodIndex):
            return pd.PeriodIndex.from_ordinals(origins.asi8 + steps * self.size, freq=origins.freq)
        if origins.dtype.kind == "i":
            return pd.Index(origins.to_numpy(dtype=np.int64) + steps * self.size)
        zone = getattr(origins, "tz", None)
        if self.kind == "fixed":
            start = (origins if zone is None else origins.tz_convert(None)).to_numpy()
        else:
            start = local(origins).to_numpy()
        if self.kind in ("fixed", "clock"):
            size = self.size // tick_length(origins)
            _check_range(start, steps * float(size))
            moved = pd.Index((start.view(np.int64) + steps * size).view(start.dtype))
        else:
            moved = pd.Index(self._calendar_shift(start, steps * self.size))
        if zone is None:
            return moved
        if self.kind == "fixed":
            return moved.tz_localize("UTC").tz_convert(zone)
        summer = np.ones(len(moved), dtype=bool)
        return moved.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")

    def _calendar_shift(self, start: np.ndarray, units: np.ndarray) -> np.ndarray:
        days = start.astype("M8[D]")
        if self.kind != "offset":
            months = days.astype("M8[M]")
            target = months + units.astype("m8[M]")
            moved = (target + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
            if self.kind == "months":
                moved = np.minimum(moved, target.astype("M8[D]") + (days - months))
        elif self._workdays() is not None:
            moved = np.busday_offset(days, units, roll="backward", busdaycal=self._workdays())
        else:
            anchors = self._anchors(start)
            span = pd.date_range(anchors.min(), anchors.max(), freq=self.offset)
            at = span.searchsorted(anchors) + units
            grid = pd.date_range(anchors.min(), periods=at.max() + 1, freq=self.offset)
            return start + (grid[at] - anchors).to_numpy()
        ticks_a_day = DAY / NANOSECONDS[np.datetime_data(start.dtype)[0]]
        _check_range(start, (moved - days).astype(float) * ticks_a_day)
        return start + (moved - days)

    def spelling(self, times: pd.Index) -> str:
        """Write the value of `step=` that asks for this calendar."""
        if isinstance(times, pd.PeriodIndex):
            return f"{self.size / times.freq.n:g}"
        if times.dtype.kind in "if":
            return f"{self.size:.12g}"
        if self.kind == "offset":
            units = {self.offset.freqstr: 1}
        elif self.kind in ("months", "month ends"):
            side = "S" if self.kind == "months" else "E"
            units = {"Y" + side: 12, "Q" + side: 3, "M" + side: 1}
        else:
            units = {"W": 7 * DAY, "D": DAY, "h": DAY // 24, "min": DAY // 1440, **NANOSECONDS}
        unit, length = next(item for item in units.items() if self.size % item[1] == 0)
        return f'"{"" if self.size == length else self.size // length}{unit}"'


def local(times: pd.Index) -> pd.Index:
    """Give times as the local clock shows them."""
    return times if getattr(times, "tz", None) is None else times.tz_localize(None)


def tick_length(times: pd.Index) -> int:
    """Give the nanoseconds in one tick of dates or durations, and 1 for other times."""
    return NANOSECONDS[times.unit] if times.dtype.kind in "mM" else 1


def _check_range(start: np.ndarray, change: np.ndarray) -> None:
    if (start.view(np.int64) + change >= 2.0**63).any():
        raise ValueError(
            f"The steps run past the last time that {start.dtype} can hold. "
            'Ask for fewer, or store the times more coarsely: `.as_unit("s")`.'
        )
