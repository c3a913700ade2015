"""Yes or no."""

from typing import Any

import numpy as np

from bayeshmm.core.trellis import log
from bayeshmm.families.base import Family
from bayeshmm.families.statistics import Weights
from bayeshmm.parameters import Parameter


class Bernoulli(Family):
    """Ones, with probability `p`, and zeros; or True and False.

    Takes the settings of `Family`. A formula acts on the logit of `p`.
    """

    parameters = (Parameter("p", "probability", pool=1),)
    support = "binary"
    pymc_name = "Bernoulli"

    def log_density(self, y: np.ndarray, p: Any) -> np.ndarray:
        return log(np.where(y == 1, p, 1 - p))

    def cdf(self, y: np.ndarray, p: Any) -> np.ndarray:
        return np.where(y >= 1, 1.0, 1 - p)

    def moments(self, p: Any) -> tuple[Any, Any]:
        return p, p * (1 - p)

    def draw(self, rng: np.random.Generator, p: Any) -> np.ndarray:
        return rng.random(p.shape) < p

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        return {"p": mean}

    def estimate(self, y: np.ndarray, weights: Weights, p: Any) -> dict[str, Any]:
        return {"p": weights.mean(y)}

    def score(self, y: np.ndarray, p: Any) -> dict[str, Any]:
        return {"p": (y - p) / (p * (1 - p))}
