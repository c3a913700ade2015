"""The two sums of a multivariate Normal that NumPy could only do through large temporaries.

`values` is (B or 1, D, n) with each column's observations together, and `mu` is (B, K, D).
"""

import numpy as np

from bayeshmm.core.machine import kernel

_BLOCK = 512


@kernel
def whitened_density(
    values: np.ndarray, mu: np.ndarray, whiten: np.ndarray, peak: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (B, K, n) with peak - |whiten (values - mu)|² / 2, for lower triangles."""
    white = np.empty(_BLOCK)
    for b in range(len(out)):
        series, own = b % len(values), b % len(mu)
        for begin in range(0, values.shape[2], _BLOCK):
            first, size = np.uint64(begin), np.uint64(min(_BLOCK, values.shape[2] - begin))
            for k in range(mu.shape[1]):
                for t in range(size):
                    out[b, k, first + t] = peak[own, k]
                for row in range(mu.shape[2]):
                    for t in range(size):
                        white[t] = 0.0
                    for d in range(row + 1):
                        slope, centre = whiten[own, k, row, d], mu[own, k, d]
                        if slope != 0.0:
                            for t in range(size):
                                white[t] += slope * (values[series, d, first + t] - centre)
                    for t in range(size):
                        out[b, k, first + t] -= 0.5 * white[t] * white[t]


@kernel
def add_moments(
    values: np.ndarray, mu: np.ndarray, weights: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> None:
    """Add up weighted deviations in `sums` (B, K, D), and their products in (B, K, D, D)."""
    deviation = np.empty((mu.shape[2], _BLOCK))
    for b in range(len(weights)):
        series, own = b % len(values), b % len(mu)
        for begin in range(0, values.shape[2], _BLOCK):
            first, size = np.uint64(begin), np.uint64(min(_BLOCK, values.shape[2] - begin))
            for k in range(mu.shape[1]):
                for row in range(mu.shape[2]):
                    total, centre = 0.0, mu[own, k, row]
                    for t in range(size):
                        deviation[row, t] = values[series, row, first + t] - centre
                        total += weights[b, k, first + t] * deviation[row, t]
                    sums[b, k, row] += total
                    for d in range(row + 1):
                        total = 0.0
                        for t in range(size):
                            total += weights[b, k, first + t] * deviation[row, t] * deviation[d, t]
                        squares[b, k, row, d] += total
                        squares[b, k, d, row] = squares[b, k, row, d]
