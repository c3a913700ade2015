"""Labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.core.trellis import log
from bayeshmm.families.base import Family
from bayeshmm.families.statistics import Summary, Weights
from bayeshmm.parameters import Parameter, Prior


class Categorical(Family):
    """Labels of any kind, with probabilities `p` by state and category.

    States are numbered by their mean position among `categories`. Without those, positions follow
    the labels' first appearance in the data, so that renaming labels changes nothing.

    Parameters
    ----------
    categories : sequence, optional
        Every possible label, those that the data lacks included. The default is the sorted labels
        of the data, or those of its categorical dtype.
    p : array, optional
        Fixes the probabilities.
    shared : str or sequence of str
        Parameters that all states have in common.
    """

    parameters = (Parameter("p", "simplex", dims=("category",), pool=1),)
    support = "label"
    pymc_name = "Categorical"

    def __init__(self, categories: Sequence[Any] | None = None, **settings: Any) -> None:
        if categories is not None:
            labels = pd.Index(list(categories), dtype=object, tupleize_cols=False)
            self.categories = tuple(labels.infer_objects())
            if not self.categories or len(set(self.categories)) < len(self.categories):
                raise ValueError(f"categories= must list each label once, not {categories!r}.")
        super().__init__(**settings)

    def log_density(self, y: np.ndarray, p: Any) -> np.ndarray:
        return np.take_along_axis(log(p[:, :, 0]), y.astype(np.intp), axis=2)

    def cdf(self, y: np.ndarray, p: Any) -> np.ndarray:
        return np.take_along_axis(p[:, :, 0].cumsum(axis=2), y.astype(np.intp), axis=2)

    def moments(self, p: Any) -> tuple[Any, Any]:
        codes = np.arange(p.shape[-1])
        return p @ codes, np.maximum(p @ codes**2 - (p @ codes) ** 2, 0.0)

    def draw(self, rng: np.random.Generator, p: Any) -> np.ndarray:
        return draw_index(rng, p)

    def estimate(self, y: np.ndarray, weights: Weights, p: Any) -> dict[str, Any]:
        n_sets, n_states, _, n_categories = p.shape
        first = np.arange(n_sets * n_states).reshape(n_sets, n_states, 1) * n_categories
        counts = np.bincount((first + y.astype(np.intp)).ravel(), weights.array.ravel(), p.size)
        return {"p": counts.reshape(p.shape) / weights.total[..., None]}

    def start(
        self, y: np.ndarray, weights: Weights, rng: np.random.Generator, **inputs: Any
    ) -> dict[str, Any]:
        return self.estimate(y, weights, inputs["p"])

    def to_line(self, y: np.ndarray) -> np.ndarray:
        return pd.factorize(y.ravel())[0].reshape(y.shape).astype(float)

    def summarise(self, y: np.ndarray, **inputs: Any) -> Summary:
        return Summary(0.0, 1.0, 0.0)

    def sort_keys(self, y: np.ndarray, **params: Any) -> list[Any]:
        p = params["p"]
        if self.categories is None:
            p = p[..., _in_order_of_appearance(y.ravel())]
        return list(self.moments(p))

    def priors(self, summary: Summary) -> dict[str, Prior]:
        return {"p": Prior(0.0, 1.0)}

    def coords(self, columns: tuple[str, ...], categories: Any) -> Mapping[str, Sequence[Any]]:
        return {"category": categories}

    def config(self) -> dict[str, Any]:
        declared = {} if self.categories is None else {"categories": list(self.categories)}
        return {**declared, **super().config()}


def _in_order_of_appearance(codes: np.ndarray) -> np.ndarray:
    distinct = pd.unique(codes)
    return distinct[~np.isnan(distinct)].astype(np.intp)


def draw_index(rng: np.random.Generator, p: np.ndarray) -> np.ndarray:
    """Draw a position on the last axis of the probabilities `p`."""
    cumulative = p.cumsum(axis=-1)
    threshold = rng.random((*p.shape[:-1], 1)) * cumulative[..., -1:]
    return (cumulative <= threshold).sum(axis=-1)
