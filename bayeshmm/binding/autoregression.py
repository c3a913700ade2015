"""Gaps in a switching autoregression. Given the states, the series is linear and Gaussian."""

import numpy as np

from bayeshmm.binding.cells import Cells, positions


def has_inner_gaps(cells: Cells, ends: np.ndarray) -> bool:
    """Whether some observation, other than a sequence's first few, lacks a lag."""
    if cells.lags is None:
        return False
    return bool((cells.seen() & ~cells.counted() & (positions(ends) >= cells.lags.shape[2])).any())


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
    from scipy import sparse
    from scipy.sparse import linalg

    (n_paths, n_steps, n_lags), gap = slopes.shape, np.isnan(y)
    result = np.tile(np.where(gap, 0.0, y), (n_paths, 1))
    if not gap.any():
        return result

    # A sequence's first values have no lags: they get the state's long-run mean and spread.
    opening = positions(ends) < n_lags
    memory = np.clip(slopes.sum(axis=2), -0.95, 0.95) * opening
    mu, sigma = mu / (1 - memory), sigma / np.sqrt(1 - memory**2)
    factors = np.concatenate([np.ones((n_paths, n_steps, 1)), -slopes * ~opening[:, None]], axis=2)

    sources = np.arange(n_steps)[:, None] - np.arange(n_lags + 1) * ~opening[:, None]
    steps = np.flatnonzero(gap[sources].any(axis=1))
    sources, factors = sources[steps], factors[:, steps] / sigma[:, steps, None]
    target = mu[:, steps] / sigma[:, steps] - (factors * result[0, sources]).sum(axis=2)
    target = (target + rng.standard_normal(target.shape)).ravel()

    n_gaps, offsets = int(gap.sum()), np.arange(n_paths)[:, None]
    equation, lag = np.nonzero(gap[sources])
    unknown = (np.cumsum(gap) - 1)[sources[equation, lag]]
    at = (offsets * len(steps) + equation).ravel(), (offsets * n_gaps + unknown).ravel()
    system = sparse.csc_array(
        (factors[:, equation, lag].ravel(), at), shape=(len(target), n_paths * n_gaps)
    )
    if len(steps) == n_gaps:  # Nothing observed follows a gap: this is plain simulation.
        drawn = linalg.spsolve_triangular(system, target)
    else:
        drawn = linalg.spsolve(system.T @ system, system.T @ target, permc_spec="NATURAL")
    result[:, gap] = drawn.reshape(n_paths, n_gaps)
    return result
