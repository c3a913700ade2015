"""Measurements, with optional autoregression."""

from typing import Any

import numpy as np
from scipy import special

from bayeshmm.families.base import Family
from bayeshmm.families.statistics import Weights
from bayeshmm.parameters import Parameter

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


class Normal(Family):
    """Measurements with mean `mu` and standard deviation `sigma`.

    Parameters
    ----------
    mu, sigma : number, array or formula, optional
        Fixes the parameter, or makes it (for `sigma`, its logarithm) depend on covariates.
    ar : int
        Order of a switching autoregression: the mean is ``mu + sum(ar[k] * y[t - k])``. Each
        sequence's first values are conditioned on, and missing lags are integrated out.
    shared : str or sequence of str
        Which of "mu", "sigma" and "ar" all states have in common.
    """

    parameters = (
        Parameter("mu", role="location"),
        Parameter("sigma", "positive", role="scale", pool=2),
    )
    pymc_name = "Normal"

    def __init__(self, *, ar: int = 0, **settings: Any) -> None:
        if not isinstance(ar, int | np.integer) or ar < 0:
            raise ValueError(f"ar= is the number of lags, a whole number from 0 up, not {ar!r}.")
        self.n_lags = int(ar)
        super().__init__(**settings)

    def log_density(self, y: np.ndarray, mu: Any, sigma: Any) -> np.ndarray:
        result = (y - mu) * (np.sqrt(0.5) / sigma)
        result *= result
        return np.subtract(-LOG_ROOT_2PI - np.log(sigma), result, out=result)

    def cdf(self, y: np.ndarray, mu: Any, sigma: Any) -> np.ndarray:
        return special.ndtr((y - mu) / sigma)

    def moments(self, mu: Any, sigma: Any) -> tuple[Any, Any]:
        return mu, sigma**2

    def draw(self, rng: np.random.Generator, mu: Any, sigma: Any) -> np.ndarray:
        return mu + sigma * rng.standard_normal(mu.shape)

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        return {"mu": mean, "sigma": sd}

    def estimate(self, y: np.ndarray, weights: Weights, **current: Any) -> dict[str, Any]:
        mu = weights.mean(y)
        return {"mu": mu, "sigma": np.sqrt(weights.variance(y, mu))}

    def score(self, y: np.ndarray, mu: Any, sigma: Any) -> dict[str, Any]:
        z = (y - mu) / sigma
        return {"mu": z / sigma, "sigma": (z * z - 1) / sigma}

    def config(self) -> dict[str, Any]:
        return {**({"ar": self.n_lags} if self.n_lags else {}), **super().config()}


NORMAL = Normal()
