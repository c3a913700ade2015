"""Overdispersed counts."""

from typing import Any

import numpy as np
from scipy import special

from bayeshmm.families.base import Family, mean_prior
from bayeshmm.families.statistics import Summary
from bayeshmm.parameters import Parameter, Prior


class NegativeBinomial(Family):
    """Counts with mean `mu` and variance ``mu + mu**2 / alpha``.

    Takes the settings of `Family`. Formulas act on logarithms.
    """

    parameters = (
        Parameter("mu", "positive", bounds=(1e-12, 1e100)),
        Parameter("alpha", "positive", bounds=(1e-6, 1e6)),
    )
    support = "count"
    pymc_name = "NegativeBinomial"

    def log_density(self, y: np.ndarray, mu: Any, alpha: Any) -> np.ndarray:
        ways = special.gammaln(y + alpha) - special.gammaln(alpha) - special.gammaln(y + 1)
        return ways - alpha * np.log1p(mu / alpha) + y * np.log(mu / (mu + alpha))

    def cdf(self, y: np.ndarray, mu: Any, alpha: Any) -> np.ndarray:
        return special.betainc(alpha, y + 1, alpha / (alpha + mu))

    def moments(self, mu: Any, alpha: Any) -> tuple[Any, Any]:
        return mu, mu + mu**2 / alpha

    def draw(self, rng: np.random.Generator, mu: Any, alpha: Any) -> np.ndarray:
        return rng.poisson(rng.gamma(alpha, mu / alpha))

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        excess = np.maximum(sd**2 - mean, 0.2 * mean)
        return {"mu": mean, "alpha": np.maximum(mean**2 / (excess + 1e-100), 0.1)}

    def score(self, y: np.ndarray, mu: Any, alpha: Any) -> dict[str, Any]:
        pull = (y - mu) / (mu + alpha)
        by_ways = special.digamma(y + alpha) - special.digamma(alpha)
        return {"mu": pull * alpha / mu, "alpha": by_ways - np.log1p(mu / alpha) - pull}

    def priors(self, summary: Summary) -> dict[str, Prior]:
        overall = self.guess(summary.mean, summary.sd)["alpha"]
        return {"mu": mean_prior(summary), "alpha": Prior(np.log(3 * overall), 1.5)}
