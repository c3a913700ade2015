"""Whether the data needs each state. A search finds some pattern even in plain noise."""

import numpy as np

from bayeshmm.binding.structure import Structure
from bayeshmm.classical.em import run_em
from bayeshmm.classical.problem import Problem
from bayeshmm.parameters import Params, normalise, take

_STEPS = 15
_MOST_PAIRS = 4
_CLOSED = 1e-25


def state_overlap(probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(K, K) cosines between the columns of (T, K) state probabilities, and the columns' norms.

    A cosine is 0 if no step is in doubt between the two states, and 1 if every step is equally so.
    """
    together = probs.T @ probs
    size = np.sqrt(np.diagonal(together)) + 1e-300
    return together / (size[:, None] * size), size


def cheapest_merger(problem: Problem, params: Params) -> tuple[tuple[int, int], float]:
    """The two states of a fit that are best merged, and the log-likelihood lost per parameter.

    The pairs that overlap most are tried. The chain is sent to the commoner state wherever it went
    to the rarer one, and a few EM steps then adapt the rest.
    """
    trellis = problem.data.trellis(params)
    if not np.isfinite(loglik := trellis.loglik()[0]):
        return (0, 1), np.inf
    chain, (overlap, size) = problem.structure.chain, state_overlap(trellis.smoothed()[0])
    first, second = np.triu_indices(len(size), 1)
    tried = np.argsort(-overlap[first, second])[:_MOST_PAIRS]
    first, second, sets = first[tried], second[tried], np.arange(len(tried))
    kept, gone = np.where(size[first] >= size[second], [first, second], [second, first])

    # The initial distribution rides along as one more row.
    rows = np.vstack([chain.initial_probs(params), chain.typical_transition(params)[0]]) + 1e-3
    rows = np.tile(rows, (len(sets), 1, 1))
    rows[sets, :, kept] += rows[sets, :, gone]
    rows[sets, :, gone] = _CLOSED
    rows[sets, 1 + gone, gone] = 1e-3
    rows = normalise(rows)
    start = {**take(params, 0 * sets), **chain.from_matrix(rows[:, 0], rows[:, 1:])}
    run = run_em(problem, start, tol=0.01, max_iter=_STEPS)

    loss = loglik - run.loglik
    revived = problem.data.trellis(run.params).counts().moves.sum(axis=(1, 2))[sets, gone] > 0.5
    best = np.argmin(loss := np.where(revived, np.inf, loss))
    pair = int(first[best]), int(second[best])
    return pair, float(loss[best]) / _parameters_of_one_state(problem.structure)


def _parameters_of_one_state(structure: Structure) -> float:
    n, count = structure.n_states, 0.0
    for slot in structure.slots.values():
        if "to_state" in slot.dims:
            count += 2 * slot.n_free / n
        elif not slot.shared:
            count += slot.n_free / (n - (slot.name == "initial"))
    return count
