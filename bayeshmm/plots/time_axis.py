"""Times of any kind as positions on an axis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from bayeshmm.plots.style import literal

_UNITS = {"days": "1D", "hours": "1h", "minutes": "1min", "seconds": "1s", "ms": "1ms"}


def lay_out_times(ax: Axes, times: pd.Index, n_ticks: int) -> tuple[np.ndarray, str]:
    """Set up the horizontal axis, and give each time's position and the axis label."""
    label = literal(times.name)
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    if isinstance(times, pd.DatetimeIndex):
        zone: Any = times.tz
        ax.xaxis_date(zone)
        locator = dates.AutoDateLocator(zone, minticks=2, maxticks=max(n_ticks, 6))
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        return dates.date2num((times.tz_convert(None) if zone else times).to_numpy()), label
    if isinstance(times, pd.TimedeltaIndex):
        span = times[-1] - times[0]
        unit = next((u for u, size in _UNITS.items() if span >= 3 * pd.Timedelta(size)), "ms")
        return np.asarray(times / pd.Timedelta(_UNITS[unit])), f"{label} ({unit})"
    whole = not pd.api.types.is_float_dtype(times)
    ticks = ticker.MaxNLocator(n_ticks, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
    ax.xaxis.set_major_locator(ticks)
    if pd.api.types.is_numeric_dtype(times):
        ax.xaxis.set_major_formatter(ticker.ScalarFormatter(useOffset=False))
        return times.to_numpy(float), label
    ax.xaxis.set_major_formatter(
        lambda x, _: literal(times[int(x)]) if x in range(len(times)) else ""
    )
    return np.arange(len(times), dtype=float), label


def edges_of(x: np.ndarray) -> np.ndarray:
    """The n + 1 borders between n steps."""
    if len(x) == 1:
        return x[0] + np.array([-0.5, 0.5])
    padded = np.concatenate([[2 * x[0] - x[1]], x, [2 * x[-1] - x[-2]]])
    return (padded[1:] + padded[:-1]) / 2
