"""Pseudo-residuals against the standard Normal, and against their own past."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy import special

from bayeshmm.plots import style
from bayeshmm.plots.style import GREY, INK, literal

_BAND = "#e2e2e2"
_TAIL = 300


def plot_residuals(
    columns: Mapping[str, np.ndarray], sequence: np.ndarray, max_lag: int, ax: Any
) -> Any:
    """A QQ plot and a correlogram for each column. `sequence` numbers each step's sequence."""
    grid = style.panels(ax, len(columns), 2, (8.5, 0.6 + 2.8 * len(columns)), width_ratios=[2, 3])
    for (left, right), (name, residuals) in zip(grid, columns.items(), strict=True):
        _quantiles(left, np.sort(residuals[~np.isnan(residuals)]))
        left.set(xlabel="standard Normal quantile", ylabel=literal(f"residual of {name}"))
        _correlogram(right, *autocorrelation(residuals, sequence, max_lag))
    return style.finish(grid, ax, {"95% range for independent Normals": Patch(color=_BAND)})


def autocorrelation(
    values: np.ndarray, sequence: np.ndarray, max_lag: int
) -> tuple[np.ndarray, np.ndarray]:
    """Correlations at lags from 1, and the number of pairs, none across a gap or sequences."""
    seen = ~np.isnan(values)
    sums, pairs = np.zeros((2, max_lag))
    with np.errstate(all="ignore"):
        centred = np.where(seen, values - values[seen].sum() / seen.sum(), 0.0)
        for lag in range(1, max_lag + 1):
            paired = seen[lag:] & seen[:-lag] & (sequence[lag:] == sequence[:-lag])
            sums[lag - 1], pairs[lag - 1] = (centred[lag:] * paired) @ centred[:-lag], paired.sum()
        return sums / pairs / (centred @ centred / seen.sum()), pairs


def _quantiles(ax: Axes, ordered: np.ndarray) -> None:
    n = len(ordered)
    rank = np.arange(1, n + 1)
    if n > 10 * _TAIL:  # The middle is a solid line anyway.
        middle = rank[_TAIL : -_TAIL : n // (5 * _TAIL)]
        rank = np.concatenate([rank[:_TAIL], middle, rank[-_TAIL:]])
    expected = special.ndtri((rank - 0.5) / max(n, 1))
    low, high = (special.ndtri(special.betaincinv(rank, n + 1 - rank, q)) for q in (0.025, 0.975))
    ax.fill_between(expected, low, high, color=_BAND, linewidth=0)
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    ax.plot(expected, ordered[rank - 1], "o", color=INK, markersize=2.8, mew=0, gid="quantiles")


def _correlogram(ax: Axes, correlation: np.ndarray, pairs: np.ndarray) -> None:
    lags = np.arange(1, len(pairs) + 1)
    reach = 1.96 / np.sqrt(np.where(pairs > 0, pairs, np.nan))
    sides = (lags[:, None] + [-0.5, 0.5]).ravel()
    ax.fill_between(sides, -reach.repeat(2), reach.repeat(2), color=_BAND, linewidth=0)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.vlines(lags, 0, correlation, color=INK, linewidth=1.1)
    ax.plot(lags, correlation, "o", color=INK, markersize=3.5, gid="autocorrelation")
    limit = 1.25 * np.fmax.reduce(np.abs([*correlation, *reach]), initial=1e-3)
    ax.set(xlabel="lag", ylabel="autocorrelation", xlim=sides[[0, -1]], ylim=(-limit, limit))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
