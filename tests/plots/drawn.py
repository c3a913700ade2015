"""Reading back what a figure shows."""

from functools import cache
from io import StringIO
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
from matplotlib.patches import StepPatch

import bayeshmm as bh


def marked(ax, gid):
    """The artists that carry this id."""
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def points(ax, gid):
    (line,) = marked(ax, gid)
    return line.get_xydata().T


def boxes(ax):
    """The centre, bottom and top of each gap's band."""
    corners = np.array([p.vertices[:4] for own in marked(ax, "gaps") for p in own.get_paths()])
    return corners[..., 0].mean(axis=1), corners[..., 1].min(axis=1), corners[..., 1].max(axis=1)


def band(collection):
    """The bottom and the top of a filled band, at each of its x."""
    x, y = collection.get_paths()[0].vertices.T
    return np.array([[y[x == at].min(), y[x == at].max()] for at in np.unique(x)])


def stacked(ax):
    """(steps, layers) thicknesses of stacked probabilities."""
    layers = [patch.get_data() for patch in ax.get_children() if isinstance(patch, StepPatch)]
    return np.column_stack([layer.values - layer.baseline for layer in layers])


def words(figure):
    """Every piece of text as it is rendered. A formula would come out in fragments."""
    svg = StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return [node.text for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]


@cache
def quakes():
    """The earthquakes with gaps, their fit and its bootstrap."""
    y = bh.datasets.earthquakes().astype(float)
    y.loc[[1920, 1931, 1932, 1980]] = np.nan
    fit = bh.HMM(bh.Poisson(), 3).fit(y, random_seed=1)
    return y, fit, fit.bootstrap(120, random_seed=1)
