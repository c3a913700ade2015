"""The figures of model selection, coverage studies and the likelihood-ratio test."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayeshmm.plots import style
from bayeshmm.plots.style import GREY, INK, PALE, percent


def plot_criteria(criteria: pd.DataFrame, doubtful: np.ndarray, chosen: tuple, ax: Any) -> Any:
    """A line for each column. `chosen` is the row and the column of the point to ring."""
    (own,) = style.wrapped_panels(ax, 1, 1, (6.5, 3.4))
    plain = pd.api.types.is_integer_dtype(criteria.index)
    x = criteria.index.to_numpy() if plain else np.arange(len(criteria))
    order, keys = np.argsort(x), style.method_keys(criteria)
    for i, name in enumerate(criteria):
        y, look = criteria[name].to_numpy(), style.method_style(i)
        own.plot(x[order], y[order], markersize=5, gid=name, **look)
        own.plot(x[doubtful], y[doubtful], linestyle="", markersize=5, mfc="white", **look)
    if doubtful.any():
        keys["collapsed or not converged"] = Line2D([], [], ls="", marker="o", c=GREY, mfc="white")
    (keys["chosen"],) = own.plot(
        x[chosen[0]], criteria[chosen[1]].iloc[chosen[0]], "o", color=INK, markersize=12,
        markerfacecolor="none", gid="chosen",
    )  # fmt: skip
    if plain:
        own.xaxis.set_major_locator(ticker.MaxNLocator(20, integer=True, min_n_ticks=1))
    else:
        style.name_ticks(own.xaxis, list(criteria.index))
    own.set(xlabel="number of states", ylabel="criterion (lower is better)")
    return style.finish(own, ax, keys)


def plot_coverage(table: pd.DataFrame, prob: float, ax: Any) -> Any:
    """Coverage with two Monte Carlo errors each way, and beside it the relative widths."""
    methods, n_rows = list(table.columns.unique(0)), len(table)
    n_panels = 2 if len(methods) > 1 and (ax is None or np.size(ax) > 1) else 1
    size = 4.5 + 2 * n_panels, 1.3 + n_rows * (0.12 + 0.09 * len(methods))
    (axes,) = style.panels(ax, 1, n_panels, size, sharey=True, width_ratios=[2, 1][:n_panels])
    for i, method in enumerate(methods):
        own, look = table[method], {**style.method_style(i), "markersize": 4.5, "linestyle": ""}
        y = np.arange(n_rows) + 0.72 * (i + 0.5 - len(methods) / 2) / len(methods)
        held, error = own["coverage"].to_numpy(), 2 * own["mc_error"].to_numpy()
        axes[0].hlines(y, *np.clip([held - error, held + error], 0, 1), color=look["color"])
        axes[0].plot(held, y, gid=f"coverage {method}", **look)
        if n_panels == 2:
            ratio = own["width"] / table[methods[0]]["width"]
            axes[1].plot(ratio.where(ratio > 0).to_numpy(), y, gid=f"width {method}", **look)
    promised = axes[0].axvline(prob, color=INK, linewidth=0.9, linestyle="--")
    axes[0].xaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes[0].set_xlabel("intervals that hold the truth (± 2 Monte Carlo errors)")
    if n_panels == 2:
        axes[1].set_xlim(left=0)
        axes[1].set_xlabel(f"mean width / {methods[0]}'s")
    for own in axes:
        for row in range(0, n_rows, 2):
            own.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
        own.set_ylim(n_rows - 0.5, -0.5)
        own.tick_params(axis="y", length=0)
    style.name_ticks(axes[0].yaxis, list(table.index), most=n_rows)
    keys = style.method_keys(methods) | {f"nominal {percent(prob)}": promised}
    return style.finish(axes, ax, keys)


def plot_test(replicates: np.ndarray, statistic: float, p_value: float, ax: Any) -> Any:
    """The statistic among its replicates under the null."""
    (own,) = style.wrapped_panels(ax, 1, 1, (6.5, 3.0))
    own.hist(replicates, 30, color=PALE)
    line = own.axvline(statistic, color=style.method_style(1)["color"])
    own.set(xlabel="twice the gain in log-likelihood", ylabel="replicates")
    keys = {"simulated from the null": Patch(color=PALE), f"data (p = {p_value:.3g})": line}
    return style.finish(own, ax, keys)
