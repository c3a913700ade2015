"""State paths: the likeliest one, draws given the data, and draws from the chain alone."""

import math
from typing import Any

import numpy as np

from bayeshmm.core.lanes import best_sum, stack_vector
from bayeshmm.core.machine import inlined, kernel, matrix_index


@kernel
def viterbi(
    states: Any,
    table: np.ndarray,
    rows: np.ndarray,
    log_initial: np.ndarray,
    log_transition: np.ndarray,
    moves: np.ndarray,
    ends: np.ndarray,
    scores: np.ndarray,
    path: np.ndarray,
) -> None:
    """Fill `path` (B, T) with the likeliest paths, and `scores` (B, T, K) with log delta."""
    n = len(states)
    current, ahead = stack_vector(states), stack_vector(states)
    for b in range(len(table)):
        own_rows, matrices = rows[b % len(rows)], log_transition[b]
        start = 0
        for end in ends:
            for step in range(start, end):
                t = np.uint64(step)
                if step == start:
                    for j in range(n):
                        ahead[j] = log_initial[b, j]
                else:
                    g = matrix_index(matrices, moves, step)
                    best_sum(states, current, matrices, g, ahead)
                row = np.uint64(own_rows[t])
                for j in range(n):
                    current[j] = ahead[j] + table[b, j, row]
                    scores[b, t, j] = current[j]

            # Finding each predecessor again costs K a step, where storing them all costs K^2.
            state, reached, density = np.uint64(0), 0.0, 0.0
            for step in range(end - 1, start - 1, -1):
                t, last = np.uint64(step), step == end - 1
                g = np.uint64(0) if last else matrix_index(matrices, moves, step + 1)
                # Mostly the path stays, which one sum confirms.
                stayed = scores[b, t, state] + matrices[g, state, state] + density
                if last or stayed != reached:
                    best, following = -np.inf, state
                    for i in range(n):
                        through = scores[b, t, i] + (0.0 if last else matrices[g, i, following])
                        if through > best:
                            best, state = through, np.uint64(i)
                path[b, t] = state
                reached, density = scores[b, t, state], table[b, state, np.uint64(own_rows[t])]
            start = end


@inlined
def _choose(weights: np.ndarray, uniform: float) -> int:
    """Invert the distribution function of unnormalised `weights`; never pick a zero."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    remaining, choice = uniform * total, 0
    for i in range(len(weights)):
        if weights[i] > 0.0:
            choice = i
            remaining -= weights[i]
            if remaining < 0.0:
                break
    return choice


@kernel
def sample_backward(
    log_filtered: np.ndarray,
    log_transition: np.ndarray,
    moves: np.ndarray,
    ends: np.ndarray,
    uniform: np.ndarray,
    path: np.ndarray,
) -> None:
    """Fill `path` (N, T) with draws given the data; path i uses parameter set i % B."""
    n = log_filtered.shape[2]
    weights = np.empty(n)
    for draw in range(len(path)):
        b = draw % len(log_filtered)
        matrices = log_transition[b]
        start = 0
        for end in ends:
            for t in range(end - 1, start - 1, -1):
                largest = -np.inf
                for i in range(n):
                    weights[i] = log_filtered[b, t, i]
                    if t < end - 1:
                        g = matrix_index(matrices, moves, t + 1)
                        weights[i] += matrices[g, i, path[draw, t + 1]]
                    largest = max(largest, weights[i])
                for i in range(n):
                    weights[i] = math.exp(weights[i] - largest)
                path[draw, t] = _choose(weights, uniform[draw, t])
            start = end


@kernel
def sample_forward(
    initial: np.ndarray,
    transition: np.ndarray,
    moves: np.ndarray,
    ends: np.ndarray,
    uniform: np.ndarray,
    path: np.ndarray,
) -> None:
    """Fill `path` (N, T) with runs of the chain; path i uses parameter set i % B."""
    for draw in range(len(path)):
        b = draw % len(initial)
        matrices = transition[b]
        start = 0
        for end in ends:
            state = _choose(initial[b], uniform[draw, start])
            path[draw, start] = state
            for t in range(start + 1, end):
                state = _choose(matrices[matrix_index(matrices, moves, t), state], uniform[draw, t])
                path[draw, t] = state
            start = end
