"""Forward and backward recursions on scaled probabilities: the fast route.

Each column of densities is divided by its largest entry and floored at `FLOOR`. The floor is
negligible as long as every predicted probability stays above `TRUSTED` or is an exact zero. When
one does not, `forward` returns NaN and the caller repeats the work in log space.
"""

import math
from typing import Any

import numpy as np

from bayeshmm.core.lanes import add_outer, product, stack_matrix, stack_vector
from bayeshmm.core.machine import inlined, kernel, matrix_index, vector_exp

FLOOR = 1e-150
TRUSTED = 1e-130
RESCALE_BELOW = 1e-60
_LOG_FLOOR = math.log(FLOOR)
_BLOCK = 512


@kernel
def scale_table(table: np.ndarray, density: np.ndarray, shift: np.ndarray) -> None:
    """Fill `shift` with each column's maximum and `density` with exp(table - shift)."""
    n_states, n_rows = table.shape
    for begin in range(0, n_rows, _BLOCK):
        block = range(np.uint64(begin), np.uint64(min(begin + _BLOCK, n_rows)))
        for row in block:
            shift[row] = -np.inf
        for state in range(n_states):
            for row in block:
                shift[row] = table[state, row] if table[state, row] > shift[row] else shift[row]
        for state in range(n_states):
            for row in block:
                below = table[state, row] - shift[row]
                scaled = vector_exp(below if below > _LOG_FLOOR else _LOG_FLOOR)
                density[state, row] = scaled if below > -np.inf else 0.0


@inlined
def _underflowed(ahead: np.ndarray, current: np.ndarray, matrix: np.ndarray, first: bool) -> bool:
    """Whether some predicted probability is neither trustworthy nor an exact zero."""
    for j in range(len(ahead)):
        if ahead[j] < TRUSTED:
            if ahead[j] > 0.0:
                return True
            for i in range(0 if first else len(ahead)):
                if current[i] > 0.0 and matrix[i, j] > 0.0:
                    return True
    return False


@kernel
def forward(
    states: Any,
    density: np.ndarray,
    shift: np.ndarray,
    rows: np.ndarray,
    initial: np.ndarray,
    transition: np.ndarray,
    moves: np.ndarray,
    ends: np.ndarray,
    alpha: np.ndarray,
    rescale: np.ndarray,
) -> float:
    """Return the log-likelihood, or NaN where scaling cannot be trusted.

    Unless they are empty, `alpha` (T, K) gets the forward probabilities up to a factor per step,
    and `rescale` (T,) the factor that was applied on entering each step.
    """
    n = len(states)
    current, ahead = stack_vector(states), stack_vector(states)
    loglik, removed = 0.0, 1.0
    start = 0
    for end in ends:
        for step in range(start, end):
            t, g = np.uint64(step), np.uint64(0)
            if step == start:
                for j in range(n):
                    ahead[j] = initial[j]
            else:
                g = matrix_index(transition, moves, step)
                product(states, current, transition, g, ahead)

            # Rescaling only when needed keeps divisions and logarithms out of most steps.
            small = False
            for j in range(n):
                small |= ahead[j] < RESCALE_BELOW
            factor = 1.0
            if small:
                total = 0.0
                for j in range(n):
                    total += ahead[j]
                if total == 0.0 or _underflowed(ahead, current, transition[g], step == start):
                    return np.nan
                factor = 1.0 / total
                for j in range(n):
                    ahead[j] *= factor
                removed *= total
                if removed < FLOOR:
                    loglik += math.log(removed)
                    removed = 1.0

            row = np.uint64(rows[t])
            loglik += shift[row]
            for j in range(n):
                current[j] = ahead[j] * density[j, row]
            if len(alpha):
                rescale[t] = factor
                for j in range(n):
                    alpha[t, j] = current[j]

        total = 0.0
        for j in range(n):
            total += current[j]
        if not total >= TRUSTED:
            return np.nan
        loglik += math.log(total)
        start = end
    return loglik + math.log(removed)


@kernel
def backward(
    states: Any,
    density: np.ndarray,
    rows: np.ndarray,
    transition: np.ndarray,
    moves: np.ndarray,
    ends: np.ndarray,
    alpha: np.ndarray,
    rescale: np.ndarray,
    weights: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
    betas: np.ndarray,
) -> None:
    """Turn `alpha` into smoothed probabilities in place, and fill the outputs that are not empty.

    `weights` (K, U), `first` (K,) and `counts` (G, K, K) arrive as zeros and get the expected
    visits to each row, starts and moves. `betas` (T, K) gets the backward probabilities.
    """
    n = len(states)
    beta, carried = stack_vector(states), stack_vector(states)
    # The matrix and its latest counts are held transposed, so that both go by rows.
    reverse, tally = stack_matrix(states), stack_matrix(states)
    for i in range(n):
        for j in range(tally.shape[2]):
            tally[0, i, j] = 0.0
    counting, varying, stale = weights.size > 0, len(transition) > 1, True
    start = 0
    for end in ends:
        total = 0.0
        for j in range(n):
            total += alpha[end - 1, j]
        for j in range(n):
            beta[j] = 1.0 / total
        for step in range(end - 1, start - 1, -1):
            t = np.uint64(step)
            row, factor = np.uint64(rows[t]), rescale[t]
            for j in range(n):
                # An unreachable state's beta is unbounded, so it must not be carried back.
                carried[j] = (density[j, row] * factor if alpha[t, j] > 0.0 else 0.0) * beta[j]
                alpha[t, j] *= beta[j]
            if len(betas):
                for j in range(n):
                    betas[t, j] = beta[j]
            if counting:
                for j in range(n):
                    weights[j, row] += alpha[t, j]
            if step == start:
                break
            g = matrix_index(transition, moves, step)
            if stale:
                stale = varying
                for i in range(n):
                    for j in range(n):
                        reverse[0, j, i] = transition[g, i, j]
            product(states, carried, reverse, 0, beta)
            if counting:
                add_outer(states, carried, alpha, step - 1, tally)
            if counting and (varying or step == start + 1):
                for i in range(n):
                    for j in range(n):
                        counts[g, i, j] += tally[0, j, i] * reverse[0, j, i]
                        tally[0, j, i] = 0.0
        if counting:
            for j in range(n):
                first[j] += alpha[start, j]
        start = end
