"""Measurements with heavy tails."""

from typing import Any

import numpy as np
from scipy import special

from bayeshmm.families.base import Family
from bayeshmm.families.statistics import Summary
from bayeshmm.parameters import Parameter, Prior


class StudentT(Family):
    """Heavy-tailed measurements with location `mu`, scale `sigma` and `nu` degrees of freedom.

    Takes the settings of `Family`, such as ``nu=4`` or ``shared="nu"``. Predictions report `mu`
    as the mean, and an infinite standard deviation where `nu` is 2 or less.
    """

    parameters = (
        Parameter("mu", role="location"),
        Parameter("sigma", "positive", role="scale"),
        Parameter("nu", "positive", bounds=(0.5, 1e5)),
    )
    pymc_name = "StudentT"

    def log_density(self, y: np.ndarray, mu: Any, sigma: Any, nu: Any) -> np.ndarray:
        peak = np.log(special.poch(nu / 2, 0.5) / (sigma * np.sqrt(np.pi * nu)))
        return peak - (nu + 1) / 2 * np.log1p(((y - mu) / sigma) ** 2 / nu)

    def cdf(self, y: np.ndarray, mu: Any, sigma: Any, nu: Any) -> np.ndarray:
        return special.stdtr(nu, (y - mu) / sigma)

    def moments(self, mu: Any, sigma: Any, nu: Any) -> tuple[Any, Any]:
        return mu, np.where(nu > 2, sigma**2 * nu / np.maximum(nu - 2, 1e-12), np.inf)

    def draw(self, rng: np.random.Generator, mu: Any, sigma: Any, nu: Any) -> np.ndarray:
        return mu + sigma * rng.standard_t(nu)

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        return {"mu": mean, "sigma": 0.8 * sd, "nu": 6.0}

    def score(self, y: np.ndarray, mu: Any, sigma: Any, nu: Any) -> dict[str, Any]:
        z = (y - mu) / sigma
        pull = (nu + 1) * z / (nu + z * z)
        by_peak = special.digamma((nu + 1) / 2) - special.digamma(nu / 2)
        return {
            "mu": pull / sigma,
            "sigma": (pull * z - 1) / sigma,
            "nu": (by_peak - np.log1p(z * z / nu) + (pull * z - 1) / nu) / 2,
        }

    def sort_keys(self, y: np.ndarray, **params: Any) -> list[Any]:
        return [params["mu"], params["sigma"]]

    def priors(self, summary: Summary) -> dict[str, Prior]:
        return {**super().priors(summary), "nu": Prior(np.log(10.0), 0.8)}
