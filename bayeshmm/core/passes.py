"""Whole forward-backward passes: for one parameter set, and for a batch of them."""

import math
from typing import Any

import numpy as np

from bayeshmm.core.logspace import log_pass
from bayeshmm.core.machine import kernel
from bayeshmm.core.scaled import backward, forward, scale_table


def state_token(n_states: int, *, specialise: bool = True) -> Any:
    """The `states` argument of the kernels.

    A tuple's length is part of its type, so Numba compiles a kernel with the loops over states
    unrolled. An array selects the one kernel that serves any number of states.
    """
    return (0,) * n_states if specialise else np.empty(n_states)


@kernel
def expected_counts(
    states: Any,
    table: np.ndarray,
    rows: np.ndarray,
    initial: np.ndarray,
    transition: np.ndarray,
    moves: np.ndarray,
    ends: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood and its gradients for `table`, log `initial` and log `transition`."""
    n, n_steps = len(states), len(rows)
    density, shift = np.empty_like(table), np.empty(table.shape[1])
    alpha, rescale = np.empty((n_steps, n)), np.empty(n_steps)
    weights, first, counts = np.zeros(table.shape), np.zeros(n), np.zeros(transition.shape)
    scale_table(table, density, shift)
    loglik = forward(states, density, shift, rows, initial, transition, moves, ends, alpha, rescale)
    if math.isnan(loglik):
        log_beta = np.empty((n_steps, n))
        loglik = log_pass(
            table, rows, initial, transition, moves, ends, alpha, log_beta, weights, first, counts
        )
    else:
        backward(
            states, density, rows, transition, moves, ends, alpha, rescale,
            weights, first, counts, alpha[:0],
        )  # fmt: skip
    return loglik, weights, first, counts


@kernel
def scaled_batch(
    states: Any,
    table: np.ndarray,
    rows: np.ndarray,
    initial: np.ndarray,
    transition: np.ndarray,
    moves: np.ndarray,
    ends: np.ndarray,
    smooth: bool,
    work: np.ndarray,
    alpha: np.ndarray,
    betas: np.ndarray,
    weights: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
    loglik: np.ndarray,
) -> bool:
    """Run the scaled pass for each parameter set, and say whether all could be trusted.

    Every array but `moves`, `ends` and `work` has a leading batch axis, on which `rows`, `alpha`
    and the unwanted outputs may have length one. `work` has (K + 1) U + T numbers. `weights` need
    not be zeroed, and may be `table` itself, which is then kept only for the sets that fail.
    """
    n, n_rows = table.shape[1:]
    density = work[: n * n_rows].reshape((n, n_rows))
    shift, rescale = work[n * n_rows : (n + 1) * n_rows], work[(n + 1) * n_rows :]
    trusted = True
    for b in range(len(table)):
        own_rows, own_alpha = rows[b % len(rows)], alpha[b % len(alpha)]
        scale_table(table[b], density, shift)
        loglik[b] = forward(
            states, density, shift, own_rows, initial[b], transition[b], moves, ends,
            own_alpha, rescale,
        )  # fmt: skip
        if math.isnan(loglik[b]):
            trusted = False
        elif smooth:
            out = b % len(weights)
            weights[out] = 0.0
            backward(
                states, density, own_rows, transition[b], moves, ends, own_alpha, rescale,
                weights[out], first[out], counts[out], betas[b % len(betas)],
            )  # fmt: skip
    return trusted
