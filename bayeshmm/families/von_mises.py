"""Angles."""

from typing import Any

import numpy as np
from scipy import special

from bayeshmm.families.base import ANGLE_PRIOR, Family
from bayeshmm.families.statistics import Summary, Weights
from bayeshmm.parameters import Parameter, Prior

_LARGEST_KAPPA = 1e7


class VonMises(Family):
    """Angles in radians, with mean direction `mu` and concentration `kappa`.

    Takes the settings of `Family`. Means and intervals are circular: an interval runs on past
    pi where it has to, so that `lower` is always below `upper`.
    """

    parameters = (
        Parameter("mu", "angle"),
        Parameter("kappa", "positive", role="concentration", bounds=(1e-10, _LARGEST_KAPPA)),
    )
    support = "angle"
    pymc_name = "VonMises"

    def log_density(self, y: np.ndarray, mu: Any, kappa: Any) -> np.ndarray:
        # Expanded, so that the sines and cosines of the data are taken once for all states.
        agreement = np.cos(y) * np.cos(mu) + np.sin(y) * np.sin(mu)
        return kappa * (agreement - 1) - np.log(2 * np.pi * special.i0e(kappa))

    def cdf(self, y: np.ndarray, mu: Any, kappa: Any) -> np.ndarray:
        """Rises by one with every turn, so that differences give the probability of an arc."""
        from scipy import stats

        return stats.vonmises.cdf(y - mu, kappa)

    def moments(self, mu: Any, kappa: Any) -> tuple[Any, Any]:
        """Mean direction and circular variance."""
        return mu, 1 - special.i1e(kappa) / special.i0e(kappa)

    def draw(self, rng: np.random.Generator, mu: Any, kappa: Any) -> np.ndarray:
        return rng.vonmises(mu, kappa)

    def estimate(self, y: np.ndarray, weights: Weights, **current: Any) -> dict[str, Any]:
        cosine, sine = weights.mean(np.cos(y)), weights.mean(np.sin(y))
        length = np.clip(np.hypot(cosine, sine), 1e-12, 1 - 0.4 / _LARGEST_KAPPA)
        # Solve I1(kappa) / I0(kappa) = length by Newton's method.
        kappa = length * (2 - length**2) / (1 - length**2)
        for _ in range(4):
            ratio = special.i1e(kappa) / special.i0e(kappa)
            slope = np.where(kappa < 1e4, 1 - ratio / kappa - ratio**2, 0.5 / kappa**2)
            kappa = kappa - (ratio - length) / slope
        return {"mu": np.arctan2(sine, cosine), "kappa": kappa}

    def start(
        self, y: np.ndarray, weights: Weights, rng: np.random.Generator, **inputs: Any
    ) -> dict[str, Any]:
        return self.estimate(y, weights)

    def score(self, y: np.ndarray, mu: Any, kappa: Any) -> dict[str, Any]:
        ratio = special.i1e(kappa) / special.i0e(kappa)
        return {"mu": kappa * np.sin(y - mu), "kappa": np.cos(y - mu) - ratio}

    def to_line(self, y: np.ndarray) -> np.ndarray:
        return (y + np.pi) % (2 * np.pi) - np.pi

    def priors(self, summary: Summary) -> dict[str, Prior]:
        return {"mu": ANGLE_PRIOR, "kappa": Prior(np.log(2.0), 1.5)}

    def pymc_logp(self, y: Any, **params: Any) -> Any:
        # PyMC's density is zero outside (-pi, pi), where angles may be given on (0, 2 pi).
        return super().pymc_logp(self.to_line(y), **params)
