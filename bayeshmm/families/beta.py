"""Proportions."""

from typing import Any

import numpy as np
from scipy import special

from bayeshmm.families.base import Family
from bayeshmm.families.statistics import Summary
from bayeshmm.parameters import Parameter, Prior


class Beta(Family):
    """Proportions with shapes `alpha` and `beta`, so with mean ``alpha / (alpha + beta)``.

    Takes the settings of `Family`. Formulas act on logarithms.
    """

    parameters = tuple(
        Parameter(name, "positive", role="concentration", bounds=(1e-6, 1e7))
        for name in ("alpha", "beta")
    )
    support = "unit"
    pymc_name = "Beta"

    def log_density(self, y: np.ndarray, alpha: Any, beta: Any) -> np.ndarray:
        return (alpha - 1) * np.log(y) + (beta - 1) * np.log1p(-y) - special.betaln(alpha, beta)

    def cdf(self, y: np.ndarray, alpha: Any, beta: Any) -> np.ndarray:
        return special.betainc(alpha, beta, y)

    def moments(self, alpha: Any, beta: Any) -> tuple[Any, Any]:
        mean = alpha / (alpha + beta)
        return mean, mean * (1 - mean) / (alpha + beta + 1)

    def draw(self, rng: np.random.Generator, alpha: Any, beta: Any) -> np.ndarray:
        return np.clip(rng.beta(alpha, beta), 1e-300, 1 - 1e-16)

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        size = np.maximum(mean * (1 - mean) / sd**2 - 1, 0.5)
        return {"alpha": mean * size, "beta": (1 - mean) * size}

    def score(self, y: np.ndarray, alpha: Any, beta: Any) -> dict[str, Any]:
        both = special.digamma(alpha + beta)
        return {
            "alpha": np.log(y) + both - special.digamma(alpha),
            "beta": np.log1p(-y) + both - special.digamma(beta),
        }

    def priors(self, summary: Summary) -> dict[str, Prior]:
        typical = self.guess(summary.mean, 0.6 * summary.sd)
        return {name: Prior(np.log(value), 1.5) for name, value in typical.items()}
