"""The forward-backward pass in log space: slower, and exact where scaling underflows."""

import math

import numpy as np

from bayeshmm.core.machine import kernel, matrix_index


@kernel
def _log_dot(left: np.ndarray, right: np.ndarray) -> float:
    """log(sum(exp(left + right)))."""
    largest = -np.inf
    for i in range(len(left)):
        largest = max(largest, left[i] + right[i])
    total = 0.0
    for i in range(len(left)):
        # Most terms are far below the largest wherever this route is needed.
        if left[i] + right[i] > largest - 40.0:
            total += math.exp(left[i] + right[i] - largest)
    return largest + math.log(total) if total > 1.0 else largest


@kernel
def log_pass(
    table: np.ndarray,
    rows: np.ndarray,
    initial: np.ndarray,
    transition: np.ndarray,
    moves: np.ndarray,
    ends: np.ndarray,
    log_ahead: np.ndarray,
    log_beta: np.ndarray,
    weights: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
) -> float:
    """Return the log-likelihood, which is -inf for impossible data.

    `log_ahead` (T, K) gets the log predicted probabilities, and `log_beta` (T, K) the log backward
    probabilities, scaled so that exp(log_ahead + table + log_beta) is the smoothed probability.
    `weights`, `first` and `counts` arrive as zeros and get the expected counts.
    """
    n = len(initial)
    log_transition = np.empty_like(transition)
    for matrix in range(len(transition)):
        for i in range(n):
            for j in range(n):
                log_transition[matrix, i, j] = math.log(transition[matrix, i, j])
    log_alpha, score = np.empty((len(rows), n)), np.empty(len(rows))
    carried, zeros = np.empty(n), np.zeros(n)

    loglik, start = 0.0, 0
    for end in ends:
        for t in range(start, end):
            for j in range(n):
                if t == start:
                    log_ahead[t, j] = math.log(initial[j])
                else:
                    g = matrix_index(transition, moves, t)
                    log_ahead[t, j] = _log_dot(log_alpha[t - 1], log_transition[g, :, j])
                log_alpha[t, j] = log_ahead[t, j] + table[j, rows[t]]
            score[t] = _log_dot(log_alpha[t], zeros)
            if not math.isfinite(score[t]):
                return -np.inf
            for j in range(n):
                log_alpha[t, j] -= score[t]
            loglik += score[t]
        start = end

    start = 0
    for end in ends:
        for j in range(n):
            log_beta[end - 1, j] = 0.0
        for t in range(end - 1, start - 1, -1):
            for j in range(n):
                smoothed = math.exp(log_alpha[t, j] + log_beta[t, j])
                weights[j, rows[t]] += smoothed
                if t == start:
                    first[j] += smoothed
                log_beta[t, j] -= score[t]
                carried[j] = table[j, rows[t]] + log_beta[t, j]
            if t == start:
                break
            g = matrix_index(transition, moves, t)
            for i in range(n):
                log_beta[t - 1, i] = _log_dot(carried, log_transition[g, i, :])
                for j in range(n):
                    log_count = log_alpha[t - 1, i] + log_transition[g, i, j] + carried[j]
                    if log_count > -700.0:
                        counts[g, i, j] += math.exp(log_count)
        start = end
    return loglik
