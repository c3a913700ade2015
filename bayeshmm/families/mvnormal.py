"""Several measurements that vary together."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bayeshmm.families.base import Family, location_prior, scale_prior
from bayeshmm.families.normal import LOG_ROOT_2PI, NORMAL
from bayeshmm.families.quadratic import add_moments, whitened_density
from bayeshmm.families.statistics import Summary, Weights
from bayeshmm.parameters import Parameter, Params, Prior

_CONSTRAINTS = {"full": "covariance", "diag": "diagonal covariance"}


class MvNormal(Family):
    """Several columns with means `mu` and covariance `cov`.

    A partly missing row counts through the exact marginal of the cells that it has. States are
    numbered by the first column's mean.

    Parameters
    ----------
    covariance : {"full", "diag"}
    mu, cov : array, optional
        Fixes the parameter.
    shared : str or sequence of str
        Parameters that all states have in common.
    """

    multivariate = takes_columns = True
    pymc_name = "MvNormal"

    def __init__(self, covariance: str = "full", **settings: Any) -> None:
        self.covariance = "diag" if covariance == "diagonal" else covariance
        if self.covariance not in _CONSTRAINTS:
            raise ValueError(f"covariance= is 'full' or 'diag', not {covariance!r}.")
        constraint = _CONSTRAINTS[self.covariance]
        self.parameters = (
            Parameter("mu", role="location", dims=("column",)),
            Parameter("cov", constraint, role="scale", dims=("column", "other_column"), pool=1),
        )
        super().__init__(**settings)

    def log_density(self, y: np.ndarray, mu: Any, cov: Any) -> np.ndarray:
        result = np.empty((max(len(y), len(mu)), mu.shape[1], y.shape[2]))
        for rows, seen, values, centre in _by_pattern(y, mu):
            factor = np.linalg.cholesky(cov[:, :, 0][..., seen[:, None], seen])
            peak = -(np.log(factor.diagonal(0, -2, -1)) + LOG_ROOT_2PI).sum(axis=-1)
            whole = isinstance(rows, slice)
            density = result if whole else np.empty((*result.shape[:2], len(rows)))
            whitened_density(values, centre, *_packed(np.linalg.inv(factor), peak), density)
            if not whole:
                result[..., rows] = density
        return result

    def marginal(self, column: int, y: np.ndarray, **params: Any) -> tuple[Family, Params]:
        mu, cov = params["mu"], params["cov"][:, :, 0]
        others = np.where(np.arange(y.shape[-1]) == column, np.nan, y)
        mean, sd = np.empty((2, max(len(y), len(mu)), mu.shape[1], y.shape[2]))
        for rows, seen, values, centre in _by_pattern(others, mu):
            deviation = values[:, None] - centre[..., None]
            slopes, residual = _regression(cov, seen)
            mean[..., rows] = mu[..., column] + (slopes[:, :, column, None] @ deviation)[:, :, 0]
            sd[..., rows] = np.sqrt(residual[..., column, column, None])
        return NORMAL, {"mu": mean, "sigma": sd}

    def estimate(self, y: np.ndarray, weights: Weights, mu: Any, cov: Any) -> dict[str, Any]:
        """One EM step: missing cells enter through their conditional means and covariance."""
        first: Any = 0.0
        second: Any = 0.0
        for rows, seen, values, centre in _by_pattern(y, mu):
            share = np.ascontiguousarray(weights.array[..., rows])
            sums = np.zeros((*share.shape[:2], len(seen), 1))
            squares = np.zeros((*share.shape[:2], len(seen), len(seen)))
            add_moments(values, centre, share, sums.reshape(sums.shape[:3]), squares)
            if len(seen) < y.shape[-1]:
                slopes, residual = _regression(cov[:, :, 0], seen)
                unseen = residual * share.sum(axis=-1)[..., None, None]
                sums, squares = slopes @ sums, slopes @ squares @ slopes.mT + unseen
            first, second = first + sums, second + squares
        shift = first / weights.total[..., None]
        spread = second / weights.total[..., None] - shift * shift.mT
        return {"mu": mu + shift.mT, "cov": (spread + spread.mT)[:, :, None] / 2}

    def start(
        self, y: np.ndarray, weights: Weights, rng: np.random.Generator, **inputs: Any
    ) -> dict[str, Any]:
        columns = [
            NORMAL.estimate(np.nan_to_num(column), weights.times(~np.isnan(column)))
            for column in np.moveaxis(y, -1, 0)
        ]
        mu, sigma = (np.stack([fit[name] for fit in columns], axis=-1) for name in ("mu", "sigma"))
        return {"mu": mu, "cov": np.eye(y.shape[-1]) * sigma[..., None] ** 2}

    def sort_keys(self, y: np.ndarray, **params: Any) -> list[Any]:
        return [*np.moveaxis(params["mu"], -1, 0), np.sqrt(params["cov"][..., 0, 0])]

    def priors(self, summary: Summary) -> dict[str, Prior]:
        return {"mu": location_prior(summary.mean, summary), "cov": scale_prior(summary.sd)}

    def coords(self, columns: tuple[str, ...], categories: Any) -> Mapping[str, Sequence[Any]]:
        return {"column": columns, "other_column": columns}

    def pymc_logp(self, y: Any, **params: Any) -> Any:
        """`y` (1, n, D) comes with `patterns` (P, D) of seen cells, and each row's `pattern`.

        An unseen cell is made an independent standard Normal at zero, whose density is then taken
        out again. That factorises one matrix per pattern, where PyMC would factorise one per row.
        """
        import pytensor.tensor as pt

        patterns, pattern = params["patterns"], params["pattern"]
        identity = pt.eye(patterns.shape[1])
        cov = pt.switch(patterns[:, :, None] * patterns[:, None, :], params["cov"], identity)
        factor = pt.linalg.cholesky(cov)
        whiten = pt.linalg.solve_triangular(factor, identity, lower=True, b_ndim=2)
        deviation = pt.switch(patterns[pattern], y - params["mu"], 0.0)
        white = (whiten[:, pattern] * deviation[..., None, :]).sum(axis=-1)
        log_sds = pt.log(pt.diagonal(factor, axis1=-2, axis2=-1)) + LOG_ROOT_2PI * patterns
        return -0.5 * (white**2).sum(axis=-1) - log_sds.sum(axis=-1)[:, pattern]

    def config(self) -> dict[str, Any]:
        chosen = {} if self.covariance == "full" else {"covariance": self.covariance}
        return {**chosen, **super().config()}


def _by_pattern(y: np.ndarray, mu: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """For each pattern of gaps: its rows, its seen columns, and their values and means."""
    values, centre = y[:, 0].mT, mu[:, :, 0]
    gaps = np.isnan(values[0])
    if not gaps.any():
        yield slice(None), np.arange(len(gaps)), *_packed(values, centre)
        return
    order = np.lexsort(gaps)
    changes = np.flatnonzero((gaps[:, order[1:]] != gaps[:, order[:-1]]).any(axis=0)) + 1
    for rows in np.split(order, changes):
        seen = np.flatnonzero(~gaps[:, rows[0]])
        yield rows, seen, *_packed(values.take(rows, axis=-1)[:, seen], centre[:, :, seen])


def _packed(*arrays: np.ndarray) -> list[np.ndarray]:
    """Arrays in the one layout that the kernels are compiled for."""
    return [np.ascontiguousarray(array, dtype=float) for array in arrays]


def _regression(cov: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes of every column on the seen ones, and the covariance that they leave."""
    slopes = np.linalg.solve(cov[..., seen[:, None], seen], cov[..., seen, :]).mT
    return slopes, cov - slopes @ cov[..., seen, :]
