"""The draws of several results, as densities on top of each other."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from matplotlib.axes import Axes

from bayeshmm.plots import style
from bayeshmm.plots.style import GREY, literal


def plot_densities(
    table: pd.DataFrame, draws: Mapping[str, pd.DataFrame], title: str, ax: Any
) -> Any:
    """A panel for each row of `table`, with its intervals beneath the densities of `draws`."""
    methods = list(table.columns.unique(0))
    across = 3 if len(table) % 3 == 0 and len(table) < 20 else 4
    axes = style.wrapped_panels(ax, len(table), across, (2.7, 1.75 if len(table) > 4 else 2.6))
    for own, (name, row) in zip(axes, table.iterrows(), strict=True):
        style.scale_for(own, str(name), row.drop("se", level=1).to_numpy(float), 4)
        peaks = [
            _density(own, draws[method][name].to_numpy(), style.method_style(i)["color"])
            for i, method in enumerate(methods)
            if name in draws.get(method, ())
        ]
        # Replicates that pile up on a boundary must not flatten the other curves.
        peaks = [peak for peak in peaks if peak > 0] or [1.0]
        top = 1.05 * min(max(peaks), 3 * min(peaks))
        for i, method in enumerate(methods):
            look, y = style.method_style(i), -0.09 * top * (i + 1)
            ends = row[method][["lower", "upper"]].to_numpy(float)
            own.plot(ends, [y, y], color=look["color"], linewidth=1.8, gid="interval")
            own.plot(row[method]["estimate"], y, markersize=4, **look)
        own.set(xlabel=literal(name), yticks=[], ylim=(-0.09 * top * (len(methods) + 0.9), top))
        own.spines["left"].set_visible(False)
        if ax is not None or own.get_subplotspec().is_first_col():
            own.set_ylabel("density")
    if ax is None:
        axes[0].figure.supxlabel(f"Beneath the densities: {title}", fontsize="small", color=GREY)
    return style.finish(axes, ax, style.method_keys(methods))


def _density(ax: Axes, draws: np.ndarray, colour: str) -> float:
    """Draw the density without its farthest tails, and give its peak."""
    logarithmic, draws = ax.get_xscale() == "log", draws[~np.isnan(draws)]
    draws = np.log10(draws) if logarithmic else draws
    finite = draws[np.isfinite(draws)]
    if len(finite) < 10:
        return 0.0
    low, lower, upper, high = np.quantile(finite, [0.001, 0.05, 0.95, 0.999])
    reach = upper - lower
    if reach <= 1e-9 * abs(upper):
        return 0.0
    kept = finite[(finite >= max(low, lower - reach)) & (finite <= min(high, upper + reach))]
    width = 0.9 * min(kept.std(), reach / 3.3) * len(kept) ** -0.2
    x, density, _ = array_stats.kde(kept, bw=float(width))
    x, density = 10**x if logarithmic else x, density * len(kept) / len(draws)
    ax.fill_between(x, density, color=colour, alpha=0.1, linewidth=0)
    ax.plot(x, density, color=colour, linewidth=1.3, gid="density")
    return float(density.max())
