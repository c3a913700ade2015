"""Positive, skewed measurements."""

from typing import Any

import numpy as np
from scipy import special

from bayeshmm.families.base import Family, mean_prior, scale_prior
from bayeshmm.families.statistics import Summary, Weights
from bayeshmm.parameters import Parameter, Prior

_LARGEST_SHAPE = 1e9


class Gamma(Family):
    """Positive measurements with mean `mu` and standard deviation `sigma`.

    Takes the settings of `Family`. Formulas act on logarithms.
    """

    parameters = (Parameter("mu", "positive"), Parameter("sigma", "positive", role="scale"))
    support = "positive"
    pymc_name = "Gamma"

    def log_density(self, y: np.ndarray, mu: Any, sigma: Any) -> np.ndarray:
        shape = (mu / sigma) ** 2
        log_y = np.log(y)
        # Both brackets stay small for a large shape, where the textbook terms cancel.
        return shape * (log_y - np.log(mu) - (y / mu - 1)) + _log_peak(shape) - log_y

    def cdf(self, y: np.ndarray, mu: Any, sigma: Any) -> np.ndarray:
        return special.gammainc((mu / sigma) ** 2, y * mu / sigma**2)

    def moments(self, mu: Any, sigma: Any) -> tuple[Any, Any]:
        return mu, sigma**2

    def draw(self, rng: np.random.Generator, mu: Any, sigma: Any) -> np.ndarray:
        return np.maximum(rng.gamma((mu / sigma) ** 2, sigma**2 / mu), 1e-300)

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        return {"mu": mean, "sigma": sd}

    def estimate(self, y: np.ndarray, weights: Weights, **current: Any) -> dict[str, Any]:
        mu = weights.mean(y) + 1e-300
        gap = np.maximum(np.log(mu) - weights.mean(np.log(y)), 0.5 / _LARGEST_SHAPE)
        # Solve log(shape) - digamma(shape) = gap, by Newton's method in 1 / shape.
        shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(3):
            excess = np.log(shape) - special.digamma(shape) - gap
            shape = 1 / (1 / shape + excess / (shape - shape**2 * special.zeta(2, shape)))
        return {"mu": mu, "sigma": np.where(gap > 1 / _LARGEST_SHAPE, mu / np.sqrt(shape), 0.0)}

    def score(self, y: np.ndarray, mu: Any, sigma: Any) -> dict[str, Any]:
        shape = (mu / sigma) ** 2
        by_log_shape = shape * (np.log(shape * y / mu) - special.digamma(shape) + 1 - y / mu)
        return {
            "mu": (2 * by_log_shape + shape * (y / mu - 1)) / mu,
            "sigma": -2 * by_log_shape / sigma,
        }

    def priors(self, summary: Summary) -> dict[str, Prior]:
        mu = mean_prior(summary)
        return {"mu": mu, "sigma": Prior(scale_prior(summary.sd).centre, max(0.8, mu.width))}


def _log_peak(shape: np.ndarray) -> np.ndarray:
    """shape log(shape) - shape - gammaln(shape), by Stirling's series where that cancels."""
    direct = shape * np.log(shape) - shape - special.gammaln(shape)
    return np.where(shape < 1e4, direct, 0.5 * np.log(shape / (2 * np.pi)) - 1 / (12 * shape))
