"""Gaps in a switching autoregression. Given the states, the series is linear and Gaussian."""

import numpy as np

from bayeshmm.binding.cells import Cells, positions
from bayeshmm.binding.lag_filter import LONGEST_MEMORY


def lag_steps(present: np.ndarray, ends: np.ndarray, n_lags: int) -> np.ndarray:
    """(p, T) the last `present` step at or before each lag, or -1 if its sequence has none."""
    steps = np.arange(len(present))
    latest = np.maximum.accumulate(np.where(present, steps, -1))
    sources = np.full((n_lags, len(steps)), -1)
    for lag in range(1, n_lags + 1):
        sources[lag - 1, lag:] = latest[:-lag]
    return np.where(sources >= steps - positions(ends), sources, -1)


def carried_lags(y: np.ndarray, ends: np.ndarray, n_lags: int) -> tuple[np.ndarray, np.ndarray]:
    """(B, T, p) lags of `y` (B, T), each carried over gaps, and (T,) the steps that needed that."""
    sources = lag_steps(~np.isnan(y[0]), ends, n_lags)
    lags = y[:, sources]
    np.copyto(lags, np.nan, where=sources < 0)
    carried = sources != np.arange(y.shape[1]) - np.arange(1, n_lags + 1)[:, None]
    return lags.mT, carried.any(axis=0) & (sources[-1] >= 0)


def lacks_lags(cells: Cells) -> bool:
    """Whether a gap is among the lags of some observation that counts."""
    return cells.guessed is not None and bool((cells.guessed & cells.seen()).any())


def draw_gaps(
    y: np.ndarray,
    mu: np.ndarray,
    sigma: np.ndarray,
    slopes: np.ndarray,
    ends: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw the NaNs of `y` (T,) exactly, given the values on both sides, for N state paths.

    `mu`, `sigma` (N, T) and `slopes` (N, T, p) are those of each path's states. Every step has an
    equation whose residual is standard Normal. Solving those that involve a gap by least squares,
    with fresh noise in place of the residuals, gives a draw from the conditional distribution.
    """
    from scipy import linalg

    (n_paths, n_steps, n_lags), gap = slopes.shape, np.isnan(y)
    result = np.tile(np.where(gap, 0.0, y), (n_paths, 1))
    if not gap.any():
        return result

    opening = positions(ends) < n_lags
    sources = np.arange(n_steps)[:, None] - np.arange(n_lags + 1) * ~opening[:, None]
    unknown = gap[sources] & ((np.arange(n_lags + 1) == 0) | ~opening[:, None])
    steps = np.flatnonzero(unknown.any(axis=1))
    sources, unknown, opening = sources[steps], unknown[steps], opening[steps]
    mu, sigma, slopes = mu[:, steps], sigma[:, steps], slopes[:, steps]

    # A sequence's first values have no lags: they get the state's long-run mean and spread.
    memory = np.clip(slopes.sum(axis=2), -LONGEST_MEMORY, LONGEST_MEMORY) * opening
    mu, sigma = mu / (1 - memory), sigma / np.sqrt(1 - memory**2)
    factors = [1 / sigma, *(-np.moveaxis(slopes, 2, 0) * ~opening / sigma)]
    target = mu / sigma + rng.standard_normal(mu.shape)
    for factor, source in zip(factors, sources.T, strict=True):
        target -= factor * result[0, source]

    # An equation's unknowns are neighbours among the gaps, so the system is banded.
    place = (np.cumsum(gap) - 1)[sources]
    bands = np.zeros((n_lags + 1, n_paths, int(gap.sum())))
    if len(steps) == gap.sum():  # Nothing observed follows a gap: this is plain simulation.
        for factor, at, used in zip(factors, place.T, unknown.T, strict=True):
            bands[place[used, 0] - at[used], :, at[used]] = factor[:, used].T
        drawn = linalg.lapack.dtbtrs(bands.reshape(n_lags + 1, -1), target.ravel(), uplo="L")[0]
    else:
        right = np.zeros(bands.shape[1:])
        for lag, (factor, at, used) in enumerate(zip(factors, place.T, unknown.T, strict=True)):
            right[:, at[used]] += (factor * target)[:, used]
            for nearer in range(lag + 1):
                both = used & unknown[:, nearer]
                product = (factor * factors[nearer])[:, both]
                bands[place[both, nearer] - at[both], :, at[both]] += product.T
        drawn = linalg.solveh_banded(
            bands.reshape(n_lags + 1, -1), right.ravel(), lower=True, check_finite=False
        )
    result[:, gap] = drawn.reshape(n_paths, -1)
    return result
