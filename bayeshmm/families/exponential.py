"""Waiting times."""

from typing import Any

import numpy as np

from bayeshmm.families.base import Family, mean_prior
from bayeshmm.families.statistics import Summary, Weights
from bayeshmm.parameters import Parameter, Prior


class Exponential(Family):
    """Waiting times with rate `lam`, so with mean ``1 / lam``, by which states are numbered.

    Takes the settings of `Family`. A formula acts on the logarithm of the rate.
    """

    parameters = (Parameter("lam", "positive", role="concentration", pool=-1),)
    support = "non-negative"
    pymc_name = "Exponential"

    def log_density(self, y: np.ndarray, lam: Any) -> np.ndarray:
        return np.log(lam) - lam * y

    def cdf(self, y: np.ndarray, lam: Any) -> np.ndarray:
        return -np.expm1(-lam * y)

    def moments(self, lam: Any) -> tuple[Any, Any]:
        return 1 / lam, 1 / lam**2

    def draw(self, rng: np.random.Generator, lam: Any) -> np.ndarray:
        return rng.exponential(1 / lam)

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        return {"lam": 1 / (mean + 1e-100)}

    def estimate(self, y: np.ndarray, weights: Weights, lam: Any) -> dict[str, Any]:
        return self.guess(weights.mean(y), None)

    def score(self, y: np.ndarray, lam: Any) -> dict[str, Any]:
        return {"lam": 1 / lam - y}

    def bounds(self, parameter: Parameter, summary: Summary) -> tuple[Any, Any]:
        return 1e-100, 1 / summary.floor

    def priors(self, summary: Summary) -> dict[str, Prior]:
        centre, width = mean_prior(summary)
        return {"lam": Prior(-centre, width)}
