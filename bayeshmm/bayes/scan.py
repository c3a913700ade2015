"""The forward algorithm as a PyTensor ``scan``: the definition of the PyMC likelihood."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorLike, TensorVariable


def scan_loglik(
    table: TensorVariable,
    rows: TensorVariable,
    log_initial: TensorVariable,
    log_transition: TensorVariable,
    moves: TensorVariable,
    ends: TensorVariable,
) -> TensorVariable:
    """Sum the states out of a hidden Markov model, one step at a time, in log space.

    The arguments and the result are those of `bayeshmm.bayes.likelihood.hmm_loglik`. A missing
    step points at a column of zeros, so the chain moves on and nothing is observed.
    """
    n_steps, n_states = rows.shape[0], log_initial.shape[0]

    # With a single matrix `moves` may be empty, and at a first step it may hold anything.
    moves = pt.concatenate([moves, pt.zeros_like(rows)])[:n_steps]
    log_moves = log_transition[pt.clip(moves, 0, log_transition.shape[0] - 1)]
    # Starting a sequence is a move too: from any state to the initial distribution.
    log_moves = pt.where(first_steps(ends, n_steps)[:, None, None], log_initial, log_moves)

    def step(
        log_move: TensorVariable, log_density: TensorVariable, log_alpha: TensorVariable
    ) -> TensorVariable:
        return _logsumexp(log_alpha[:, None] + log_move) + log_density

    log_alphas = pytensor.scan(
        step,
        sequences=[log_moves, table.T[rows]],
        outputs_info=[pt.zeros_like(log_initial) - pt.log(n_states.astype("float64"))],
        return_updates=False,
    )
    return _logsumexp(log_alphas[-1])


def first_steps(ends: TensorVariable, n_steps: TensorVariable) -> TensorVariable:
    """Mark the steps that start a sequence, given each sequence's exclusive end."""
    return pt.zeros((n_steps,), dtype="bool")[ends % n_steps].set(np.array(True))


def safe_log(p: TensorLike) -> TensorVariable:
    """Take a logarithm whose gradient at zero is zero, not NaN.

    Parameters
    ----------
    p : tensor_like
        Probabilities, which may hold structural zeros.

    Returns
    -------
    TensorVariable
        ``log(p)``, with ``-inf`` at the zeros.
    """
    x = pt.as_tensor(p).astype("float64")
    zero = pt.le(x, 0)
    # The inner switch keeps 1 / 0 out of the gradient of the branch that is not taken.
    return pt.where(zero, -np.inf, pt.log(pt.where(zero, 1.0, x)))


def _logsumexp(x: TensorVariable) -> TensorVariable:
    """Reduce the first axis, with a finite gradient even where every term is ``-inf``."""
    shift = disconnected_grad(x).max(axis=0)
    shift = pt.where(pt.isinf(shift), 0.0, shift)
    return safe_log(pt.exp(x - shift).sum(axis=0)) + shift
