"""Densities of a switching autoregression whose lags are partly missing: Kim's filter.

Each state carries a Normal distribution for the last p values. After every step, the K ways into a
state are merged into one Normal with the same mean and covariance.
"""

import math

import numpy as np

from bayeshmm.core.machine import inlined, kernel, matrix_index

LONGEST_MEMORY = 0.95
"""Caps the sum of the coefficients, where a long-run mean and spread are needed."""

_LOG_2PI = math.log(2 * math.pi)


@kernel
def filter_lags(
    y: np.ndarray,
    mu: np.ndarray,
    sigma: np.ndarray,
    slopes: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    initial: np.ndarray,
    transition: np.ndarray,
    moves: np.ndarray,
    ends: np.ndarray,
    scores: np.ndarray,
    ways: np.ndarray,
) -> None:
    """Add log p(y[t] | state, earlier rows) to `table`, for one parameter set.

    `mu` and `sigma` are (K, T) or (K, 1), and `slopes` (K, p). `scores` (T,) gets each row's
    log-density given the earlier rows. `ways` (3, K, K, T), unless it is empty, gets the share,
    mean and standard deviation of the prediction by each way from a state into a state.
    """
    n, p = slopes.shape
    probs, ahead, joint, share = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    means, covs = np.zeros((2, n, p)), np.zeros((2, n, p, p))
    way_means, way_covs, log_density = np.empty((n, p)), np.empty((n, p, p)), np.empty(n)
    gain, start = np.empty(p), 0
    for end in ends:
        age, doubt = 0, 0  # Steps since the first value, and until the lags are all known again.
        means[:], covs[:] = 0.0, 0.0
        for t in range(start, end):
            old, new, seen = t % 2, 1 - t % 2, not math.isnan(y[t])
            matrix = transition[matrix_index(transition, moves, t)]
            for k in range(n):
                ahead[k] = initial[k] if t == start else 0.0
                for j in range(0 if t == start else n):
                    share[j] = probs[j] * matrix[j, k]
                    ahead[k] += share[j]
                n_ways = n if doubt > 0 and ahead[k] > 0 else 1
                largest = -np.inf
                for j in range(n_ways):
                    share[j] = share[j] / ahead[k] if n_ways > 1 else 1.0
                    mean, variance = _predict(
                        mu[k, min(t, mu.shape[1] - 1)], sigma[k, min(t, sigma.shape[1] - 1)],
                        slopes, k, means, covs, old, j, gain, age < p,
                    )  # fmt: skip
                    _advance(y[t], mean, variance, gain, means, covs, old, j, way_means, way_covs)
                    log_density[j] = 0.0
                    if seen and age >= p:
                        squared = (y[t] - mean) ** 2 / variance
                        log_density[j] = -0.5 * (squared + math.log(variance) + _LOG_2PI)
                    if share[j] > 0:
                        largest = max(largest, log_density[j])
                    if ways.size:
                        ways[0, j, k, t], ways[1, j, k, t] = share[j], mean
                        ways[2, j, k, t] = math.sqrt(variance)
                if n_ways > 1:
                    total = 0.0
                    for j in range(n):
                        share[j] *= math.exp(min(log_density[j] - largest, 0.0))
                        total += share[j]
                    for j in range(n):
                        share[j] /= total
                    largest += math.log(total)
                _merge(share, n_ways, way_means, way_covs, means, covs, new, k)
                table[k, rows[t]] += largest if seen and age >= p else 0.0
                joint[k] = table[k, rows[t]] if ahead[k] > 0 else -np.inf
            scores[t] = _update(ahead, joint, probs)
            age += age > 0 or seen
            doubt = max(doubt - 1, 0) if seen or age == 0 else p
        start = end


@inlined
def _predict(
    mu: float, sigma: float, slopes: np.ndarray, k: int, means: np.ndarray, covs: np.ndarray,
    old: int, j: int, gain: np.ndarray, opening: bool,
) -> tuple[float, float]:  # fmt: skip
    """The value's mean and variance from j to k. `gain` gets its covariance with the lags."""
    mean, variance, memory = mu, sigma * sigma, 0.0
    for a in range(len(gain)):
        gain[a], memory = 0.0, memory + slopes[k, a]
        for b in range(0 if opening else len(gain)):
            gain[a] += covs[old, j, a, b] * slopes[k, b]
        mean += slopes[k, a] * means[old, j, a]
        variance += slopes[k, a] * gain[a]
    if opening:  # A sequence's first values have no lags: they get the long-run mean and spread.
        memory = min(max(memory, -LONGEST_MEMORY), LONGEST_MEMORY)
        mean, variance = mu / (1 - memory), sigma * sigma / (1 - memory * memory)
    return mean, variance


@inlined
def _advance(
    y: float, mean: float, variance: float, gain: np.ndarray, means: np.ndarray, covs: np.ndarray,
    old: int, j: int, way_means: np.ndarray, way_covs: np.ndarray,
) -> None:  # fmt: skip
    """The lags one step on: a Kalman update if `y` is observed, and then a shift."""
    seen = not math.isnan(y)
    surprise, precision = ((y - mean) / variance, 1 / variance) if seen else (0.0, 0.0)
    way_means[j, 0], way_covs[j, 0, 0] = (y, 0.0) if seen else (mean, variance)
    for a in range(len(gain) - 1):
        way_means[j, a + 1] = means[old, j, a] + gain[a] * surprise
        way_covs[j, 0, a + 1] = way_covs[j, a + 1, 0] = 0.0 if seen else gain[a]
        for b in range(len(gain) - 1):
            way_covs[j, a + 1, b + 1] = covs[old, j, a, b] - gain[a] * gain[b] * precision


@inlined
def _merge(
    share: np.ndarray, n_ways: int, way_means: np.ndarray, way_covs: np.ndarray,
    means: np.ndarray, covs: np.ndarray, new: int, k: int,
) -> None:  # fmt: skip
    p = way_means.shape[1]
    for a in range(p):
        means[new, k, a] = way_means[0, a]
        for j in range(1, n_ways):
            means[new, k, a] += share[j] * (way_means[j, a] - way_means[0, a])
    for a in range(p):
        for b in range(p):
            covs[new, k, a, b] = 0.0
            for j in range(n_ways):
                apart = (way_means[j, a] - means[new, k, a]) * (way_means[j, b] - means[new, k, b])
                covs[new, k, a, b] += share[j] * (way_covs[j, a, b] + apart)


@inlined
def _update(ahead: np.ndarray, log_density: np.ndarray, probs: np.ndarray) -> float:
    """Fill in the filtered probabilities, and return the row's log-density."""
    largest, total = -1e300, 0.0
    for k in range(len(probs)):
        largest = max(largest, log_density[k])
    for k in range(len(probs)):
        probs[k] = ahead[k] * math.exp(log_density[k] - largest)
        total += probs[k]
    for k in range(len(probs)):
        probs[k] = probs[k] / total if total > 0 else ahead[k]
    return largest + math.log(total)
