"""A mixture of Normals within each state."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeshmm.core.trellis import log, log_sum_exp
from bayeshmm.families.base import Family
from bayeshmm.families.categorical import draw_index
from bayeshmm.families.mvnormal import MvNormal
from bayeshmm.families.normal import NORMAL
from bayeshmm.families.statistics import Summary, Weights
from bayeshmm.parameters import Parameter, Params, Prior

_COMPONENT_AXIS = 3


class NormalMixture(Family):
    """A mixture of Normals within each state (an HMM-GMM), with weights `w`.

    On one column the components have `mu` and `sigma`; on a tuple of columns, `mu` and `cov`.
    Within a state, components are numbered by their (first column's) mean.

    Parameters
    ----------
    n_components : int
    covariance : {"full", "diag"}
        For several columns.
    w, mu, sigma, cov : array, optional
        Fixes the parameter.
    shared : str or sequence of str
        Parameters that all states have in common.
    """

    takes_columns = True
    pymc_name = "NormalMixture"

    def __init__(self, n_components: int = 2, covariance: str = "full", **settings: Any) -> None:
        if not isinstance(n_components, int | np.integer) or n_components < 1:
            raise ValueError(f"n_components= is a whole number from 1 up, not {n_components!r}.")
        self.n_components, self._joint = int(n_components), MvNormal(covariance)
        names_cov = "cov" in settings or "cov" in settings.get("shared", ())
        self._use(self._joint if names_cov else NORMAL)
        super().__init__(**settings)

    def _use(self, component: Family) -> None:
        self.component, self.multivariate = component, component.multivariate
        self.parameters = (
            Parameter("w", "simplex", dims=("component",), pool=1),
            *(replace(p, dims=("component", *p.dims), pool=None) for p in component.parameters),
        )

    def for_columns(self, n_columns: int) -> Family:
        family = copy.copy(self)
        family._use(self._joint if n_columns > 1 else NORMAL)
        for name in (*self.shared, *self.settings):
            family._check_name(name)
        return family

    def _parts(self, params: Params) -> list[Params]:
        """Each component's own parameters."""
        return [
            {name: value[:, :, :, index] for name, value in params.items()}
            for index in range(self.n_components)
        ]

    def _log_joint(self, y: np.ndarray, w: Any, params: Params) -> np.ndarray:
        densities = [self.component.log_density(y, **part) for part in self._parts(params)]
        return np.moveaxis(np.stack(densities), 0, -1) + log(w)

    def _shares(self, y: np.ndarray, w: Any, params: Params) -> np.ndarray:
        joint = self._log_joint(y, w, params)
        return np.exp(joint - log_sum_exp(joint)[..., None])

    def log_density(self, y: np.ndarray, w: Any, **params: Any) -> np.ndarray:
        return log_sum_exp(self._log_joint(y, w, params))

    def cdf(self, y: np.ndarray, w: Any, mu: Any, sigma: Any) -> np.ndarray:
        return (w * NORMAL.cdf(y[..., None], mu, sigma)).sum(axis=-1)

    def moments(self, w: Any, mu: Any, sigma: Any) -> tuple[Any, Any]:
        mean = (w * mu).sum(axis=-1)
        return mean, (w * (sigma**2 + (mu - mean[..., None]) ** 2)).sum(axis=-1)

    def draw(self, rng: np.random.Generator, w: Any, mu: Any, sigma: Any) -> np.ndarray:
        chosen = draw_index(rng, w)[..., None]
        return NORMAL.draw(rng, *(np.take_along_axis(v, chosen, -1)[..., 0] for v in (mu, sigma)))

    def marginal(self, column: int, y: np.ndarray, **params: Any) -> tuple[Family, Params]:
        if not self.multivariate:
            return self, params
        w = params.pop("w")
        others = np.where(np.arange(y.shape[-1]) == column, np.nan, y)
        parts = [self.component.marginal(column, y, **part)[1] for part in self._parts(params)]
        return NormalMixture(self.n_components), {
            **_stack(parts),
            "w": self._shares(others, w, params),
        }

    def estimate(self, y: np.ndarray, weights: Weights, w: Any, **params: Any) -> dict[str, Any]:
        shares = self._shares(y, w, params)
        fits = []
        for index, part in enumerate(self._parts(params)):
            own = weights.times(shares[..., index] + 1e-200)
            fits.append({**self.component.estimate(y, own, **part), "w": own.total / weights.total})
        return _stack(fits)

    def start(
        self, y: np.ndarray, weights: Weights, rng: np.random.Generator, **inputs: Any
    ) -> dict[str, Any]:
        fit = _stack([self.component.start(y, weights, rng)] * self.n_components)
        sd = np.sqrt(np.diagonal(fit["cov"], 0, -2, -1)) if self.multivariate else fit["sigma"]
        fit["mu"] = fit["mu"] + 0.7 * sd * rng.standard_normal(sd.shape)
        return {**fit, "w": np.full(self.n_components, 1 / self.n_components)}

    def sort_keys(self, y: np.ndarray, **params: Any) -> list[Any]:
        mu = params["mu"][..., 0] if self.multivariate else params["mu"]
        return [(params["w"] * mu).sum(axis=-1)]

    def tidy(self, params: Params) -> Params:
        if self.settings or self.shared:  # Those tie a component to its position.
            return params
        order = np.argsort(params["mu"][..., 0] if self.multivariate else params["mu"], axis=2)
        return {
            name: np.take_along_axis(value, order.reshape(order.shape + (1,) * (value.ndim - 3)), 2)
            for name, value in params.items()
        }

    def priors(self, summary: Summary) -> dict[str, Prior]:
        return {"w": Prior(0.0, 1.0), **self.component.priors(summary)}

    def coords(self, columns: tuple[str, ...], categories: Any) -> Mapping[str, Sequence[Any]]:
        return {"component": range(self.n_components), **self.component.coords(columns, None)}

    def pymc_logp(self, y: Any, **params: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        if not self.multivariate:
            return pm.logp(pm.NormalMixture.dist(**params), y)
        w, mu, cov = (params.pop(name) for name in ("w", "mu", "cov"))
        parts = [
            self.component.pymc_logp(y, mu=mu[:, :, index], cov=cov[:, :, index], **params)
            for index in range(self.n_components)
        ]
        return pt.logsumexp(pt.stack(parts, axis=-1) + pt.log(w), axis=-1)

    def config(self) -> dict[str, Any]:
        return {"n_components": self.n_components, **self._joint.config(), **super().config()}


def _stack(parts: list[Params]) -> Params:
    return {name: np.stack([part[name] for part in parts], _COMPONENT_AXIS) for name in parts[0]}
