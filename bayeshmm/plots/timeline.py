"""Series over time: values coloured by state, gaps, forecasts and state probabilities."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, StepPatch

from bayeshmm.plots import style
from bayeshmm.plots.style import GREY, INK, PALE, literal, percent, state_colour
from bayeshmm.plots.time_axis import edges_of, lay_out_times

_MOST_BINS = 1_500
_MOST_JOINED = 800
_MOST_STACKED = 12
_TURN = 2 * np.pi


class Track(NamedTuple):
    """One column of one sequence."""

    name: str
    values: np.ndarray
    """NaN where unseen. Categories are codes."""
    unseen: Mapping[float, pd.DataFrame]
    """By probability, rows by position: `mean`, `lower` and `upper`, or a column a category."""
    categories: Sequence[Any] | None = None
    circular: bool = False


class Stretch(NamedTuple):
    """Consecutive steps of one sequence."""

    title: str | None
    times: pd.Index
    tracks: Sequence[Track]
    path: np.ndarray
    probs: np.ndarray
    """(steps, states)"""
    n_future: int = 0
    """So many of the last steps are forecasts."""


def plot_timeline(stretches: Sequence[Stretch], level: str, caption: str, ax: Any) -> Any:
    """A row of axes for each track and one for the probabilities; a column for each stretch."""
    n_tracks, n_across = len(stretches[0].tracks), len(stretches)
    with_probs = ax is None or np.size(ax) != n_tracks * n_across
    lengths = np.array([len(stretch.times) for stretch in stretches])
    shares = np.maximum(lengths / lengths.max(), 0.5)
    size = max(9.0, 2.6 * n_across), 1.9 + (2.6 if n_tracks == 1 else 1.7 * n_tracks)
    grid = style.panels(
        ax, n_tracks + with_probs, n_across, size, sharex="col", sharey="row",
        height_ratios=[2.6 if n_tracks == 1 else 1.7] * n_tracks + [1.0], width_ratios=shares,
    )  # fmt: skip
    keys = style.state_keys(stretches[0].probs.shape[1], level)
    for axes, stretch, share in zip(grid.T, stretches, shares / shares.sum(), strict=True):
        for own in axes:
            x, label = lay_out_times(own, stretch.times, max(3, round(size[0] * share)))
        edges, now = edges_of(x), len(x) - stretch.n_future
        for own, track in zip(axes, stretch.tracks, strict=False):
            if track.categories is not None and stretch.n_future:
                _category_forecast(own, edges, track, now, named=own in grid[:, -1])
            else:
                keys |= _track(own, x, track, stretch, crowd=len(x) / share)
        if with_probs:
            colours = [state_colour(state) for state in range(stretch.probs.shape[1])]
            _stack(axes[-1], edges, stretch.probs, colours)
            axes[-1].set_ylabel(f"P({level})")
        for own in axes:
            own.set_xlim(edges[0], edges[-1])
            if stretch.n_future:
                own.axvline(edges[now], color=INK, linewidth=0.8, linestyle=":")
        axes[-1].set_xlabel(label)
        if stretch.title is not None:
            axes[0].set_title(literal(stretch.title), fontsize="medium")
    for own in grid[:, 1:].flat:
        own.set_ylabel("")
    if ax is None:
        grid[0, 0].figure.align_ylabels()
        if caption:
            grid[0, 0].figure.supxlabel(caption, fontsize="small", color=GREY)
    return style.finish(grid, ax, keys)


def _track(ax: Axes, x: np.ndarray, track: Track, stretch: Stretch, crowd: float) -> dict[str, Any]:
    """Draw one column, and give the legend entries that it needs."""
    y, size = track.values, float(np.clip(75 / np.sqrt(crowd), 1.3, 5.0))
    ax.set_ylabel(literal(track.name))
    if track.categories is None and not track.circular and crowd <= _MOST_JOINED:
        ax.plot(x, y, color="#b5b5b5", linewidth=0.14 * size, zorder=2)
    seen = ~np.isnan(y)
    for state in np.unique(stretch.path[seen]):
        own = seen & (stretch.path == state)
        ax.plot(
            x[own], y[own], "o", color=state_colour(state), markersize=size, markeredgewidth=0,
            zorder=3, rasterized=len(x) > 5_000, gid=f"state {state}",
        )  # fmt: skip
    if track.categories is not None:
        return _category_gaps(ax, x, track)
    start = 0.0 if (y > np.pi + 0.01).any() else -np.pi
    if track.circular:
        ax.set_ylim(np.fmin.reduce(y, initial=start) - 0.15, start + _TURN + 0.15)
        style.angle_ticks(ax.yaxis, start)
    return _bands(ax, x, track, len(x) - stretch.n_future, size, start)


def _bands(
    ax: Axes, x: np.ndarray, track: Track, now: int, size: float, start: float
) -> dict[str, Any]:
    """Gaps get the widest interval, and the future a fan of all of them."""
    keys: dict[str, Any] = {}
    edges, probs = edges_of(x), sorted(track.unseen, reverse=True)
    for depth, prob in enumerate(probs):
        table = track.unseen[prob].dropna(subset=["mean"])
        at, (mean, lower, upper) = (
            table.index.to_numpy(),
            table[["mean", "lower", "upper"]].T.values,
        )
        turns = [0.0]
        if track.circular:  # An interval that leaves at one edge comes back at the other.
            shift = (mean - start) % _TURN + start - mean
            mean, lower, upper, turns = mean + shift, lower + shift, upper + shift, [0, -1, 1]
        gap, ahead = at < now, at >= now
        if gap.any() and not depth:
            for turn in turns:
                low, high = lower[gap] + turn * _TURN, upper[gap] + turn * _TURN
                _boxes(ax, edges[at[gap]], edges[at[gap] + 1], low, high, "#e2e2e2", "gaps")
            marker = {"marker": "o", "color": GREY, "markerfacecolor": "white", "linestyle": ""}
            ax.plot(
                x[at[gap]], mean[gap], markersize=0.9 * size, markeredgewidth=0.17 * size,
                gid="gap means", **marker,  # type: ignore[arg-type]
            )  # fmt: skip
            key = Patch(color="#e2e2e2"), Line2D([], [], markersize=4, **marker)  # type: ignore[arg-type]
            keys[f"gap: mean, {percent(prob)} interval"] = key
        if ahead.any():
            colour = 1 - (1 - np.array(to_rgb("#4b5b7a"))) * (0.2 + 0.4 * depth / len(probs))
            lone = ahead.sum() == 1  # One step has no width of its own.
            along = edges[at[ahead][0] :][:2] if lone else x[at[ahead]]
            for turn in turns:
                low, high = lower[ahead] + turn * _TURN, upper[ahead] + turn * _TURN
                ax.fill_between(
                    along, low, high, color=colour, linewidth=0, gid=f"fan {percent(prob)}",
                    step="mid" if track.circular else None, zorder=1,
                )  # fmt: skip
            keys[f"{percent(prob)} interval"] = Patch(color=colour)
            if depth == len(probs) - 1:
                line = "." if lone or track.circular else "-"
                (keys["forecast mean"],) = ax.plot(
                    x[at[ahead]], mean[ahead], line, color=INK, linewidth=1.3, gid="forecast mean"
                )
    return keys


def _boxes(ax: Axes, left: Any, right: Any, low: Any, high: Any, colour: str, gid: str) -> None:
    corners = np.array([[left, low], [left, high], [right, high], [right, low]]).transpose(2, 0, 1)
    boxes = PolyCollection(corners, color=colour, linewidth=0.4, zorder=1, gid=gid)  # type: ignore[arg-type]
    ax.add_collection(boxes)
    ax.autoscale_view()


def _category_gaps(ax: Axes, x: np.ndarray, track: Track) -> dict[str, Any]:
    """At a gap, each category gets a bar as tall as its probability."""
    categories, table = track.categories or (), next(iter(track.unseen.values())).dropna()
    style.name_ticks(ax.yaxis, categories, most=12)
    ax.set_ylim(-0.5, len(categories) - 0.5)
    if table.empty:
        return {}
    rows, codes = np.nonzero(table.to_numpy() > 1e-3)
    at, half, edges = table.index.to_numpy()[rows], 0.4 * table.to_numpy()[rows, codes], edges_of(x)
    _boxes(ax, edges[at], edges[at + 1], codes - half, codes + half, PALE, "gaps")
    return {"gap: probability (height)": Patch(color=PALE)}


def _category_forecast(ax: Axes, edges: np.ndarray, track: Track, now: int, named: bool) -> None:
    """The categories' probabilities, stacked. An observed step is all one category."""
    labels, table = list(map(str, track.categories or ())), next(iter(track.unseen.values()))
    shown = np.sort(np.argsort(-table.to_numpy()[table.index >= now].sum(axis=0))[:_MOST_STACKED])
    probs = (track.values[:, None] == shown).astype(float)
    probs[table.index] = table.to_numpy()[:, shown]
    colours = mpl.colormaps["Purples"](np.linspace(0.25, 0.9, len(shown)))
    _stack(ax, edges, probs, list(colours))
    ax.set_ylabel(literal(f"P({track.name})"))
    if named:
        keys = {labels[code]: Patch(color=c) for code, c in zip(shown, colours, strict=True)}
        style.legend(ax, dict(reversed(keys.items())), loc="center left", bbox_to_anchor=(1, 0.5))


def _stack(ax: Axes, edges: np.ndarray, probs: np.ndarray, colours: Sequence[Any]) -> None:
    """Probabilities on top of each other, averaged over steps that share a pixel."""
    cuts = np.linspace(0, len(probs), min(len(probs), _MOST_BINS) + 1).round().astype(int)
    means = np.add.reduceat(probs, cuts[:-1]) / np.diff(cuts)[:, None]
    tops = means.cumsum(axis=1)
    for top, own, colour in zip(tops.T, means.T, colours, strict=True):
        band = StepPatch(top, edges[cuts], baseline=top - own, color=colour, linewidth=0)
        ax.add_artist(band)  # `stairs` would walk every corner to find the limits.
    ax.set_ylim(0, 1)
    ax.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])
