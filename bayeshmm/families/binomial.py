"""Successes out of a known number of trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from bayeshmm.families.base import Family
from bayeshmm.families.statistics import Summary, Weights
from bayeshmm.parameters import Parameter


class Binomial(Family):
    """Successes out of `n` trials, each with probability `p`.

    Parameters
    ----------
    n : int or str
        The number of trials, or the column that holds it.
    p : number, array or formula, optional
        Fixes the probability, or makes its logit depend on covariates.
    shared : str or sequence of str
        Parameters that all states have in common.
    """

    parameters = (Parameter("p", "probability"),)
    support = "count"
    pymc_name = "Binomial"

    def __init__(self, n: int | str, **settings: Any) -> None:
        if not isinstance(n, str) and (n < 1 or n != int(n)):
            raise ValueError(f"n= is a whole number of trials or a column's name, not {n!r}.")
        self.n = n if isinstance(n, str) else int(n)
        super().__init__(**settings)

    def log_density(self, y: np.ndarray, p: Any, n: Any) -> np.ndarray:
        # Past n the last term is infinite, which gives those values probability zero.
        ways = special.gammaln(n + 1) - special.gammaln(y + 1) - special.gammaln(n - y + 1)
        return ways + special.xlogy(y, p) + special.xlog1py(np.maximum(n - y, 0), -p)

    def cdf(self, y: np.ndarray, p: Any, n: Any) -> np.ndarray:
        return np.where(y < n, special.betainc(np.maximum(n - y, 1), y + 1, 1 - p), 1.0)

    def moments(self, p: Any, n: Any) -> tuple[Any, Any]:
        return n * p, n * p * (1 - p)

    def draw(self, rng: np.random.Generator, p: Any, n: Any) -> np.ndarray:
        return rng.binomial(n.astype(np.int64), p)

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        return {"p": mean}

    def estimate(self, y: np.ndarray, weights: Weights, n: Any, **current: Any) -> dict[str, Any]:
        return {"p": weights.mean(y) / (weights.mean(np.broadcast_to(n, y.shape)) + 1e-300)}

    def start(
        self, y: np.ndarray, weights: Weights, rng: np.random.Generator, **inputs: Any
    ) -> dict[str, Any]:
        return self.estimate(y, weights, inputs["n"])

    def score(self, y: np.ndarray, p: Any, n: Any) -> dict[str, Any]:
        return {"p": y / p - (n - y) / (1 - p)}

    def summarise(self, y: np.ndarray, **inputs: Any) -> Summary:
        return Summary.of(y / np.maximum(inputs["n"], 1))

    def impossible(self, y: np.ndarray, **inputs: Any) -> np.ndarray:
        n = inputs["n"]
        return (y < 0) | (np.floor(y) < y) | (y > n) | (np.floor(n) < n)

    def inputs(self) -> Mapping[str, str | float]:
        return {"n": self.n}

    def config(self) -> dict[str, Any]:
        return {"n": self.n, **super().config()}
