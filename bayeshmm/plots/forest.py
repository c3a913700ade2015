"""Intervals side by side: ArviZ's forest plot, with an axis for each scale."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from arviz_plots import PlotCollection, plot_forest
from matplotlib.axes import Axes

from bayeshmm.plots import style
from bayeshmm.plots.style import GREY, literal

_LEAST_SHARE = 0.025
"""A row whose intervals would span less of an axis than this goes on another."""
_FRAME = 0.62
"""Inches that a panel needs for its ticks and label."""


class Panel(NamedTuple):
    variable: str
    rows: list[str]
    values: np.ndarray
    """(row, method, 3): estimate, lower and upper."""


def plot_intervals(table: pd.DataFrame, title: str, ax: Any) -> Any:
    """`table` has a row a parameter, and columns by method, then estimate, lower and upper."""
    methods = list(table.columns.unique(0))
    values = np.stack(
        [table[m][["estimate", "lower", "upper"]].to_numpy(float) for m in methods], 1
    )
    if ax is not None:
        whole = Panel("estimate and interval", list(table.index), values)
        _draw(style.panels(ax, 1, 1, (0, 0))[0, 0], whole, methods)
        return style.finish(ax, ax, style.method_keys(methods))
    variables = np.array([_quantity(name) for name in table.index])
    panels = [
        Panel(variable, list(table.index[rows]), values[rows])
        for variable in dict.fromkeys(variables.tolist())
        for rows in _same_scale(variable, np.flatnonzero(variables == variable), values)
    ]
    heights = np.array([len(panel.rows) * (0.1 + 0.11 * len(methods)) for panel in panels])
    columns = _in_columns(heights + _FRAME)
    tallest = max((heights[column] + _FRAME).sum() for column in columns)
    figure = style.new_figure(6.5 if len(columns) == 1 else 10.0, tallest + 0.7)
    axes = []
    for side, column in zip(figure.add_gridspec(1, len(columns)), columns, strict=True):  # type: ignore[call-overload]
        spare = tallest - (heights[column] + _FRAME).sum()
        ratios = [*heights[column], *[spare] * int(spare > 0.5)]
        grid = side.subgridspec(len(ratios), 1, height_ratios=ratios)
        for place, index in zip(grid, column, strict=False):
            axes.append(figure.add_subplot(place))
            _draw(axes[-1], panels[index], methods)
    if (np.isnan(values[..., 1]) & ~np.isnan(values[..., 0])).any():
        title += " A point alone has no interval."
    if np.isinf(values).any():
        title += " An arrow stands for infinity."
    figure.supxlabel(title, fontsize="small", color=GREY)
    return style.finish(axes, None, style.method_keys(methods))


def _quantity(row: str) -> str:
    """What a row measures: its variable and, for a coefficient, its term."""
    variable, _, labels = row.partition("[")
    if variable.endswith("_coef") and labels:
        return f"{variable}: {re.sub(r'^(\d+, )+', '', labels[:-1])}"
    return variable


def _same_scale(variable: str, rows: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """Group a variable's rows so that every interval can be read on its group's axis."""
    if variable.endswith(("initial", "transition", "stationary", "dwell_time")):
        return [rows]
    finite = np.where(np.isfinite(values), values, np.nan).reshape(len(values), -1)
    low, high = np.fmin.reduce(finite, axis=1), np.fmax.reduce(finite, axis=1)
    widths = np.where(high > low, high - low, np.inf)
    groups: list[list[int]] = []
    for row in rows:
        for group in groups:
            both = [*group, row]
            span = np.fmax.reduce(high[both]) - np.fmin.reduce(low[both])
            if not widths[both].min() < _LEAST_SHARE * span:
                group.append(row)
                break
        else:
            groups.append([row])
    return [np.array(group) for group in groups]


def _in_columns(heights: np.ndarray) -> list[np.ndarray]:
    """The panels in order, in two columns of about one height if one would be too long."""
    order = np.arange(len(heights))
    if len(heights) == 1 or heights.sum() < 6:
        return [order]
    return np.split(order, [1 + np.abs(heights.cumsum()[:-1] - heights.sum() / 2).argmin()])


def _draw(ax: Axes, panel: Panel, methods: Sequence[str]) -> None:
    style.tidy(ax)
    finite = panel.values[np.isfinite(panel.values)]
    style.scale_for(ax, panel.variable, finite, 6)
    ax.update_datalim(np.column_stack([finite, np.zeros(len(finite))]))
    ax.autoscale_view()
    left, right = ax.set_xlim(ax.get_xlim())

    n_rows, n_methods = panel.values.shape[:2]
    y = np.arange(n_rows)[:, None] + 0.72 * (np.arange(n_methods) + 0.5 - n_methods / 2) / n_methods
    shown = np.nan_to_num(panel.values, nan=np.nan, posinf=right, neginf=left)
    shown[..., 0][np.isinf(panel.values[..., 0])] = np.nan
    for method in range(n_methods):
        look = style.method_style(method)
        _arviz_forest(ax, shown[:, method], y[:, method], look)
        for end, arrow, infinity in ((right, ">", np.inf), (left, "<", -np.inf)):
            if len(at := y[(panel.values[:, method] == infinity).any(axis=1), method]):
                ax.plot([end] * len(at), at, arrow, color=look["color"], ms=5, clip_on=False)
    for row in range(0, n_rows, 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    style.name_ticks(ax.yaxis, panel.rows, most=n_rows)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlabel=literal(panel.variable), ylim=(n_rows - 0.5, -0.5))


def _arviz_forest(ax: Axes, values: np.ndarray, y: np.ndarray, look: dict[str, Any]) -> None:
    """ArviZ gets finished intervals: from draws of unequal shapes it would silently draw none."""
    coords = {"row": np.arange(len(values))}
    point = xr.Dataset({"value": ("row", values[:, 0])}, coords)
    interval = xr.Dataset(
        {"value": (("row", "ci_bound"), values[:, 1:])}, {**coords, "ci_bound": ["lower", "upper"]}
    )
    data = point.expand_dims(chain=[0], draw=[0])
    target = xr.Dataset({"plot": ("column", np.array([ax]))}, {"column": ["forest"]})
    collection = PlotCollection(
        data, xr.DataTree(target), aes={"y": ["row"]}, y=list(y), backend="matplotlib"
    )
    dot = {**look, "facecolor": look["color"], "size": 20, "zorder": 3}
    plot_forest(
        xr.DataTree.from_dict({"posterior": data}),
        combined=True,
        labels=[],
        plot_collection=collection,
        stats={"twig": interval, "point_estimate": point},
        visuals={
            "twig": {"color": look["color"], "width": 1.8},
            "point_estimate": dot,
            **dict.fromkeys(("trunk", "ticklabels", "remove_axis"), False),  # type: ignore[dict-item]
        },
    )
