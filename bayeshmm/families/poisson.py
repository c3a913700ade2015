"""Counts."""

from typing import Any

import numpy as np
from scipy import special

from bayeshmm.families.base import Family, mean_prior
from bayeshmm.families.statistics import Summary, Weights
from bayeshmm.parameters import Parameter, Prior

_LARGE = 1e6


class Poisson(Family):
    """Counts with mean `mu`.

    Parameters
    ----------
    mu : number, array or formula, optional
        Fixes the mean, or makes its logarithm depend on covariates, as in
        ``"~ year + offset(log(exposure))"``.
    shared : str or sequence of str
        Parameters that all states have in common.
    """

    parameters = (Parameter("mu", "non-negative", pool=1),)
    support = "count"
    pymc_name = "Poisson"

    def log_density(self, y: np.ndarray, mu: Any) -> np.ndarray:
        if mu.max() > _LARGE:  # The plain terms nearly cancel, and their rounding would show.
            peak = special.xlogy(y, y) - y - special.gammaln(y + 1)
            ratio = (mu - y) / np.maximum(y, 1)
            near = special.xlog1py(y, np.maximum(ratio, -0.5))
            return (
                peak
                - (mu - y)
                + np.where(ratio > -0.5, near, special.xlogy(y, mu / np.maximum(y, 1)))
            )
        result = special.xlogy(y, mu) if mu.min() == 0 else y * np.log(mu)
        result -= mu
        result -= special.gammaln(y + 1)
        return result

    def cdf(self, y: np.ndarray, mu: Any) -> np.ndarray:
        return special.pdtr(y, mu)

    def moments(self, mu: Any) -> tuple[Any, Any]:
        return mu, mu

    def draw(self, rng: np.random.Generator, mu: Any) -> np.ndarray:
        return rng.poisson(mu)

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        return {"mu": mean}

    def estimate(self, y: np.ndarray, weights: Weights, mu: Any) -> dict[str, Any]:
        return {"mu": weights.mean(y)}

    def score(self, y: np.ndarray, mu: Any) -> dict[str, Any]:
        return {"mu": y / mu - 1}

    def priors(self, summary: Summary) -> dict[str, Prior]:
        return {"mu": mean_prior(summary)}
