"""Positive measurements whose logarithm is Normal."""

from typing import Any

import numpy as np

from bayeshmm.families.base import Family
from bayeshmm.families.normal import NORMAL
from bayeshmm.families.statistics import Weights


class LogNormal(Family):
    """Positive measurements whose logarithm has mean `mu` and standard deviation `sigma`.

    Takes the settings of `Family`. States are numbered by `mu`.
    """

    parameters = NORMAL.parameters
    support = "positive"
    pymc_name = "LogNormal"

    def to_line(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y, 1e-300))

    def log_density(self, y: np.ndarray, mu: Any, sigma: Any) -> np.ndarray:
        line = self.to_line(y)
        return NORMAL.log_density(line, mu, sigma) - line

    def cdf(self, y: np.ndarray, mu: Any, sigma: Any) -> np.ndarray:
        return NORMAL.cdf(self.to_line(y), mu, sigma)

    def moments(self, mu: Any, sigma: Any) -> tuple[Any, Any]:
        mean = np.exp(mu + sigma**2 / 2)
        return mean, mean**2 * np.expm1(sigma**2)

    def draw(self, rng: np.random.Generator, mu: Any, sigma: Any) -> np.ndarray:
        return rng.lognormal(mu, sigma)

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        return NORMAL.guess(mean, sd)

    def estimate(self, y: np.ndarray, weights: Weights, **current: Any) -> dict[str, Any]:
        return NORMAL.estimate(self.to_line(y), weights)

    def score(self, y: np.ndarray, mu: Any, sigma: Any) -> dict[str, Any]:
        return NORMAL.score(self.to_line(y), mu, sigma)

    def sort_keys(self, y: np.ndarray, **params: Any) -> list[Any]:
        return [params["mu"], params["sigma"]]
