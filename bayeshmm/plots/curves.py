"""Probabilities against a covariate."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from bayeshmm.plots import style
from bayeshmm.plots.style import GREY, PALE, literal, percent, state_colour


def plot_transitions(table: pd.DataFrame, prob: float, seen: np.ndarray | None, ax: Any) -> Any:
    """A panel for each state that is left. `table` is indexed by state, to_state and covariate."""
    states = table.index.unique(0)
    axes = style.wrapped_panels(ax, len(states), 3, (3.9, 3.1))
    for own, state in zip(axes, states, strict=True):
        _by_state(own, table.xs(state, level=0), seen)
        own.set_title(f"from state {state}", fontsize="medium")
        own.set_ylabel("transition probability")
    return style.finish(axes, ax, _keys(table, prob, "to state"))


def plot_stationary(table: pd.DataFrame, prob: float, seen: np.ndarray | None, ax: Any) -> Any:
    """One panel. `table` is indexed by state and covariate."""
    (own,) = style.wrapped_panels(ax, 1, 1, (6.5, 3.3))
    _by_state(own, table, seen)
    own.set_ylabel("stationary probability")
    return style.finish(own, ax, _keys(table, prob, "state"))


def _keys(table: pd.DataFrame, prob: float, level: str) -> dict[str, Any]:
    band = {f"{percent(prob)} interval": Patch(color=PALE)} if "lower" in table else {}
    return style.state_keys(len(table.index.unique(0)), level) | band


def _by_state(ax: Axes, table: pd.DataFrame, seen: np.ndarray | None) -> None:
    """Curves and a rug of the `seen` values; or, without those, points at a factor's levels."""
    states = table.index.unique(0)
    for state in states:
        rows, look = table.xs(state, level=0), {"color": state_colour(state)}
        if seen is None:
            x = np.arange(len(rows)) + 0.3 * (state + 0.5 - len(states) / 2) / len(states)
        else:
            rows = rows.sort_index()
            x = rows.index.to_numpy(float)
        line = "o" if seen is None or len(x) == 1 else "-"
        ax.plot(x, rows["estimate"].to_numpy(), line, gid=f"state {state}", **look)  # type: ignore[arg-type]
        if "lower" in rows:
            draw: Any = ax.fill_between if line == "-" else ax.vlines
            width = 0 if line == "-" else 5
            draw(x, *rows[["lower", "upper"]].T.values, alpha=0.22, linewidth=width, **look)
    if seen is None:
        style.name_ticks(ax.xaxis, list(rows.index))
        ax.set_xlim(-0.5, len(rows) - 0.5)
    else:
        rug = np.sort(seen[(x[0] <= seen) & (seen <= x[-1])])
        rug = rug[:: 1 + len(rug) // 500]
        ax.plot(rug, np.full(len(rug), -0.04), "|", color=GREY, alpha=0.35, markersize=6)
        ax.margins(x=0.01)
    ax.set(xlabel=literal(table.index.names[-1]), ylim=(-0.07, 1.03))
