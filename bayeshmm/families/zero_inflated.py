"""Any family of counts or positive values, with extra zeros."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayeshmm.core.trellis import log
from bayeshmm.families.base import Family
from bayeshmm.families.statistics import Summary, Weights
from bayeshmm.families.support import SUPPORTS
from bayeshmm.parameters import Parameter, Prior

_STAND_IN = 0.5
"""Given to a continuous family in place of a zero, at no weight."""


class ZeroInflated(Family):
    """A value from `family` with probability `psi`, and zero otherwise, as in PyMC.

    Parameters
    ----------
    family : Family
        A family of counts, or of positive values, with its own settings.
    psi : number, array or formula, optional
        Fixes the probability, or makes its logit depend on covariates.
    shared : str or sequence of str
        Parameters that all states have in common.
    """

    def __init__(self, family: Family, **settings: Any) -> None:
        wrappable = ("count", "positive", "non-negative", "unit")
        if (
            isinstance(family, type | ZeroInflated)
            or getattr(family, "support", "") not in wrappable
        ):
            raise ValueError(
                "ZeroInflated wraps a family of counts or of positive values, such as Poisson() "
                f"or Gamma(), not {family!r}."
            )
        self.family = family
        self.discrete = SUPPORTS[family.support].discrete
        self.support = "count" if self.discrete else "non-negative"
        # Zeros take weight from the inner family, so its pooled estimates no longer hold.
        inner = (replace(parameter, pool=None) for parameter in family.parameters)
        self.parameters = (*inner, Parameter("psi", "probability", pool=1))
        super().__init__(**settings)
        self._own_config = super().config()
        self.settings = {**family.settings, **self.settings}
        self.shared = (*family.shared, *self.shared)

    def log_density(self, y: np.ndarray, psi: Any, **params: Any) -> np.ndarray:
        inner = log(psi) + self.family.log_density(self._inner_values(y), **params)
        zero = np.logaddexp(log(1 - psi), inner) if self.discrete else log(1 - psi)
        return np.where(y == 0, zero, inner)

    def cdf(self, y: np.ndarray, psi: Any, **params: Any) -> np.ndarray:
        highest = SUPPORTS[self.family.support].high
        return 1 - psi + psi * self.family.cdf(np.minimum(y, highest), **params)

    def moments(self, psi: Any, **params: Any) -> tuple[Any, Any]:
        mean, variance = self.family.moments(**params)
        return psi * mean, psi * (variance + (1 - psi) * mean**2)

    def draw(self, rng: np.random.Generator, psi: Any, **params: Any) -> np.ndarray:
        return np.where(rng.random(psi.shape) < psi, self.family.draw(rng, **params), 0.0)

    @property
    def estimate(self) -> Any:
        return self._estimate if self.family.estimate else None

    def _estimate(self, y: np.ndarray, weights: Weights, psi: Any, **params: Any) -> dict[str, Any]:
        share = (y != 0).astype(float)
        if self.discrete:
            inner_zero = psi * np.exp(self.family.log_density(np.zeros((1, 1, 1)), **params))
            share = np.where(y == 0, inner_zero / (1 - psi + inner_zero + 1e-300), 1.0)
        inner = weights.times(share)
        estimates = self.family.estimate(self._inner_values(y), inner, **params)
        # A state of zeros alone says nothing about the inner family.
        informed = inner.total > 1e-10
        kept = {name: np.where(informed, new, params[name]) for name, new in estimates.items()}
        return {**kept, "psi": inner.total / weights.total}

    def start(
        self, y: np.ndarray, weights: Weights, rng: np.random.Generator, **inputs: Any
    ) -> dict[str, Any]:
        share = np.where(y == 0, 0.3 * self.discrete, 1.0)
        inner = self.family.start(self._inner_values(y), weights.times(share), rng, **inputs)
        return {**inner, "psi": np.clip(weights.mean(share), 0.02, 0.98)}

    def summarise(self, y: np.ndarray, **inputs: Any) -> Summary:
        return self.family.summarise(y if self.discrete else y[y > 0], **inputs)

    def bounds(self, parameter: Parameter, summary: Summary) -> tuple[Any, Any] | None:
        return None if parameter.name == "psi" else self.family.bounds(parameter, summary)

    def priors(self, summary: Summary) -> dict[str, Prior]:
        return {**self.family.priors(summary), "psi": Prior(1.5, 2.0)}

    def impossible(self, y: np.ndarray, **inputs: Any) -> np.ndarray | None:
        outside = self.family.impossible(y, **inputs)
        return None if outside is None else outside & (y != 0)

    def inputs(self) -> Mapping[str, str | float]:
        return self.family.inputs()

    def pymc_logp(self, y: Any, **params: Any) -> Any:
        import pytensor.tensor as pt

        psi, is_zero = params.pop("psi"), pt.eq(y, 0)
        values = y if self.discrete else pt.switch(is_zero, _STAND_IN, y)
        inner = pt.log(psi) + self.family.pymc_logp(values, **params)
        zero = pt.logaddexp(pt.log1p(-psi), inner) if self.discrete else pt.log1p(-psi)
        return pt.switch(is_zero, zero, inner)

    def config(self) -> dict[str, Any]:
        return {"family": self.family, **self._own_config}

    def _inner_values(self, y: np.ndarray) -> np.ndarray:
        return y if self.discrete else np.where(y == 0, _STAND_IN, y)
