"""What all figures share: colours, literal text, legends, and the figure itself."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

INK, GREY, PALE = "#222222", "#777777", "#d4d4d4"

# Okabe and Ito's colours, then some of Paul Tol's: both sets are made for colour-blind readers.
_STATES = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#332288", "#882255", "#999933", "#44aa99", "#661100"),
)
# Methods and criteria are not states, so they have colours of their own, and shapes too.
_METHODS = ("#004488", "#bb5566", "#ddaa33", "#117733", "#555555", "#aa4499")
_MARKERS = "osD^vPX"
_MOST_NAMED = 20


def state_colour(state: int) -> str:
    """A state's colour, whatever the figure and the number of states."""
    if state < len(_STATES):
        return _STATES[state]
    return to_hex(mpl.colormaps["viridis"](state * 0.618034 % 1))


def method_style(position: int) -> dict[str, Any]:
    """The colour and marker of one of several things that are compared."""
    return {
        "color": _METHODS[position % len(_METHODS)],
        "marker": _MARKERS[position % len(_MARKERS)],
    }


def literal(text: object) -> str:
    """Text that matplotlib shows as it is, where two dollar signs would start a formula."""
    return str(text).replace("$", r"\$") if mpl.rcParams["text.parse_math"] else str(text)


def percent(prob: float) -> str:
    """A probability as in "90%"."""
    return f"{100 * prob:.4g}%"


class ShownOnce(Figure):
    """A figure that a notebook shows once, whether or not it is a cell's last value."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # The inline back end shows every open figure again when the cell ends.
        if "inline" in mpl.get_backend():
            plt.close(self)
        return {}


def new_figure(width: float, height: float) -> Figure:
    """An empty figure of this size in inches, known to pyplot."""
    return plt.figure(figsize=(width, height), layout="constrained", FigureClass=ShownOnce)


def panels(
    ax: Any, n_rows: int, n_columns: int, size: tuple[float, float], **options: Any
) -> np.ndarray:
    """A grid of axes: the user's `ax`, or else those of a new figure."""
    if ax is None:
        grid = new_figure(*size).subplots(n_rows, n_columns, squeeze=False, **options)
        for own in grid.flat:
            tidy(own)
        return grid
    given = np.array(ax, dtype=object)
    if not all(isinstance(own, Axes) for own in given.flat):
        raise TypeError(f"ax= takes matplotlib Axes, not {type(ax).__name__}.")
    if given.size != n_rows * n_columns:
        raise ValueError(
            f"This plot needs {n_rows * n_columns} Axes ({n_rows} by {n_columns}), but ax= has "
            f"{given.size}. Pass that many, or plot less at a time."
        )
    return given.reshape(n_rows, n_columns)


def wrapped_panels(ax: Any, n: int, most_across: int, size: tuple[float, float]) -> np.ndarray:
    """`n` axes in reading order, each of about this size."""
    if ax is not None:
        return panels(ax, 1, n, size)[0]
    down = -(-n // most_across)
    across = -(-n // down)
    grid = panels(None, down, across, (max(size[0] * across, 6.5), size[1] * down + 0.4)).ravel()
    for spare in grid[n:]:
        spare.remove()
    return grid[:n]


def tidy(ax: Axes) -> None:
    """Keep the frame from competing with the data."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize="small")


def name_ticks(axis: Any, labels: Sequence[object], most: int = _MOST_NAMED) -> None:
    """Put labels at 0, 1, ..., leaving some out if there are too many to read."""
    at = range(0, len(labels), -(-len(labels) // most))
    axis.set_ticks(at, [literal(labels[i]) for i in at])
    if axis.axis_name == "x" and sum(len(str(labels[i])) + 2 for i in at) > 45:
        plt.setp(axis.get_ticklabels(), rotation=40, ha="right", rotation_mode="anchor")


def angle_ticks(axis: Any, start: float) -> None:
    """Mark the turn that begins at `start`, which is 0 or minus pi."""
    names = ["\N{MINUS SIGN}π", "0", "π"] if start else ["0", "π", "2π"]
    axis.set_ticks(start + np.pi * np.arange(3), names)


def scale_for(ax: Axes, name: str, values: np.ndarray, n_ticks: int) -> None:
    """Set up a parameter's horizontal axis: logarithmic for dwell times of very unlike sizes."""
    finite = values[np.isfinite(values)]
    dwell_times = finite.size and name.partition("[")[0].endswith("dwell_time")
    if not (dwell_times and 0 < 20 * finite.min() < finite.max()):
        ax.xaxis.set_major_locator(MaxNLocator(n_ticks, steps=[1, 2, 2.5, 5, 10]))
        return
    ax.set_xscale("log")
    if finite.max() < 300 * finite.min():
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def state_keys(n_states: int, level: str = "state") -> dict[str, Any]:
    """Legend entries for the states."""
    named = range(min(n_states, _MOST_NAMED))
    return {f"{level} {state}": Patch(color=state_colour(state)) for state in named}


def method_keys(names: Iterable[object]) -> dict[str, Any]:
    """Legend entries for things drawn in `method_style`."""
    return {str(name): Line2D([], [], **method_style(i)) for i, name in enumerate(names)}


def legend(owner: Any, keys: Mapping[str, Any], **options: Any) -> None:
    """Give an Axes or a figure a legend whose labels stay as they are."""
    options = {"frameon": False, "fontsize": "small", "handlelength": 1.4, **options}
    made = owner.legend(keys.values(), ["-"] * len(keys), columnspacing=1.4, **options)
    # Given at the start, a label with a leading underscore could be dropped.
    for text, label in zip(made.get_texts(), keys, strict=True):
        text.set_text(literal(label))


def finish(axes: Any, ax: Any, keys: Mapping[str, Any]) -> Any:
    """Add the legend, and give what a plot returns: the user's `ax`, or else the new figure."""
    first = np.ravel(axes)[0]
    if ax is not None:
        if keys:
            legend(first, keys, ncols=-(-len(keys) // 8), loc="best", frameon=True)
        return ax
    if keys:
        room = int(first.figure.get_figwidth() / (0.5 + 0.06 * np.mean([len(k) for k in keys])))
        legend(first.figure, keys, loc="outside upper center", ncols=max(room, 1))
    return first.figure
