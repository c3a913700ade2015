"""The states' distributions over the data's histogram."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayeshmm.plots import style
from bayeshmm.plots.style import GREY, INK, literal, state_colour

_BAR = "#dddddd"


class Emission(NamedTuple):
    """One column's histogram, and what each state adds to it according to the model."""

    name: str
    form: str
    """"density", "angle", "count" or "label"."""
    edges: np.ndarray
    heights: np.ndarray
    x: np.ndarray
    curves: np.ndarray
    """(states, x), each weighted by its state's share."""
    labels: Sequence[Any] = ()
    """For the bars of labels."""
    zeros: tuple[float, np.ndarray] | None = None
    """Beside a density: the share of exact zeros in the data, and from each state."""
    n_beyond: int = 0
    """Values that the histogram leaves out."""


def plot_emissions(columns: Sequence[Emission], level: str, ax: Any) -> Any:
    """One panel for each column."""
    axes = style.wrapped_panels(ax, len(columns), 3, (3.8, 3.3))
    for own, column in zip(axes, columns, strict=True):
        (_bars if column.form == "label" else _curves)(own, column)
        own.set_xlabel(literal(column.name))
        own.set_ylabel("probability" if column.form in ("count", "label") else "density")
        if column.n_beyond:
            note = f"{column.n_beyond:,} of the values not shown"
            own.set_title(note, loc="right", fontsize="x-small", color=GREY)
    keys = {"data": Patch(color=_BAR), **style.state_keys(len(columns[0].curves), level)}
    if any(column.form != "label" for column in columns):
        keys["model"] = Line2D([], [], color=INK, linestyle="--", linewidth=1.1)
    return style.finish(axes, ax, keys)


def _curves(ax: Axes, column: Emission) -> None:
    widths, total = np.diff(column.edges), column.curves.sum(axis=0)
    ax.bar(
        column.edges[:-1], column.heights, widths, align="edge", color=_BAR, edgecolor="white",
        linewidth=0.5,
    )  # fmt: skip
    dots: dict[str, Any] = {"marker": "o", "markersize": 3} if column.form == "count" else {}
    for state, curve in enumerate(column.curves):
        ax.plot(column.x, curve, color=state_colour(state), gid=f"state {state}", **dots)
    ax.plot(column.x, total, "--", color=INK, linewidth=1.1, gid="model")
    tallest = column.heights.max()
    if column.zeros is not None:
        tallest = max(tallest, _zeros(ax, *column.zeros, widths[0]))
    # A density can be infinite at the edge of its support.
    ax.set_ylim(0, 1.06 * max(tallest, min(np.nanmax(total), 1.6 * tallest)))
    if column.form == "count":
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    if column.form == "angle":
        style.angle_ticks(ax.xaxis, column.edges[0])


def _zeros(ax: Axes, seen: float, by_state: np.ndarray, width: float) -> float:
    """Zeros get a bar left of the histogram, whose area is their share. Gives its height."""
    at, top = -1.2 * width, max(seen, by_state.sum()) / width
    ax.bar(at, seen / width, width, color=_BAR, gid="zeros")
    _stacked(ax, np.array([at]), by_state[:, None] / width, 0.45 * width)
    ax.annotate(
        f"zeros: {seen:.1%}", (at, top), (0, 4), textcoords="offset points", rotation=90,
        ha="center", va="bottom", fontsize="x-small", color=GREY,
    )  # fmt: skip
    return 1.35 * top


def _bars(ax: Axes, column: Emission) -> None:
    ax.bar(column.x, column.heights, 0.8, color=_BAR)
    _stacked(ax, column.x, column.curves, 0.35)
    style.name_ticks(ax.xaxis, column.labels, most=len(column.labels))


def _stacked(ax: Axes, x: np.ndarray, parts: np.ndarray, width: float) -> None:
    for state, (part, top) in enumerate(zip(parts, parts.cumsum(axis=0), strict=True)):
        ax.bar(x, part, width, bottom=top - part, color=state_colour(state))
