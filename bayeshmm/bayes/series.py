"""Symbolic draws and log-densities of hidden Markov series, from PyMC emissions.

Throughout, `emissions` is one distribution whose last axis is the state, or one distribution per
state; `transition` has shape (..., G, K, K) with G one of 1, T - 1 and T; and an empty `lengths`
means a single sequence.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.gradient import disconnected_grad
from pytensor.graph import Constant
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from bayeshmm.bayes.likelihood import hmm_loglik
from bayeshmm.bayes.scan import first_steps, safe_log


def by_state(parts: Sequence[TensorVariable]) -> TensorVariable:
    """Put the state on the last axis, given one tensor for each of the emissions."""
    return parts[0] if len(parts) == 1 else pt.stack(pt.broadcast_arrays(*parts), axis=-1)


def series_logp(
    value: TensorVariable,
    emissions: Sequence[TensorVariable],
    transition: TensorVariable,
    initial: TensorVariable,
    lengths: TensorVariable,
) -> TensorVariable:
    """Build the log-density of each series in `value`, of shape (..., T), skipping NaN."""
    n_steps = _length(value, -1)
    rows = pt.arange(n_steps)
    fixed = all(x.ndim == (1 if len(emissions) == 1 else 0) for x in emissions)
    if isinstance(value, Constant) and value.ndim == 1 and fixed:
        # Counts and categories repeat, so each distinct value's density is computed once.
        value, rows = map(pt.as_tensor, np.unique(value.data, return_inverse=True))
    column = value[..., None] if len(emissions) == 1 else value
    densities = by_state([_log_density(emission, column) for emission in emissions])
    return hmm_loglik(
        pt.where(pt.isnan(value)[..., None], 0.0, densities).mT,
        rows,
        safe_log(initial),
        safe_log(transition),
        _moves(transition, n_steps),
        _ends(lengths, n_steps),
    )


def draw_states(
    uniforms: TensorVariable,
    transition: TensorVariable,
    initial: TensorVariable,
    lengths: TensorVariable,
) -> TensorVariable:
    """Turn uniform draws of shape (..., T) into paths of the chain."""
    n_steps = _length(uniforms, -1)
    starts = first_steps(_ends(lengths, n_steps), n_steps)[:, None, None]
    moves = transition[..., _moves(transition, n_steps), :, :]
    cumulative = pt.where(starts, initial[..., None, None, :], moves).cumsum(axis=-1)
    # Where each step would lead from every state, so that the scan only has to look it up.
    targets = (uniforms[..., None, None] * cumulative[..., -1:] >= cumulative).sum(axis=-1)
    # The states of all series are numbered in one run, which makes that a single lookup.
    n_states = targets.shape[-1]
    targets = targets.reshape((-1, n_steps, n_states)).swapaxes(0, 1)
    offsets = pt.arange(targets.shape[1]) * n_states
    states = pytensor.scan(
        lambda target, state: target[state],
        sequences=[(targets + offsets[:, None]).reshape((n_steps, -1))],
        outputs_info=[offsets],
        return_updates=False,
    )
    return (states - offsets).T.reshape(tuple(uniforms.shape))


def _log_density(emission: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Evaluate an emission, with a harmless stand-in at the gaps.

    Masking afterwards is not enough: zero times an infinite derivative is NaN.
    """
    missing = pt.isnan(value)
    try:
        typical = disconnected_grad(support_point(emission))
    except NotImplementedError:  # Censored and other distributions that PyMC derives.
        typical = pt.ones(())
    observed = value.ravel()[pt.argmin(missing.ravel())]
    if all(emission.type.broadcastable[: emission.ndim - 1]) and value.type.broadcastable[-1]:
        # All steps share the parameters, so a real observation does no harm it did not do already.
        usable = ~pt.isnan(observed)
    else:
        usable = ~pt.isnan(observed) & pt.isfinite(_logp(emission, observed))
    return _logp(emission, pt.where(missing, pt.where(usable, observed, typical), value))


def _logp(emission: TensorVariable, value: TensorVariable) -> TensorVariable:
    if emission.dtype.startswith("float"):
        return pm.logp(emission, value.astype(emission.dtype))
    whole = pt.eq(value, pt.floor(value))
    logp = pm.logp(emission, pt.where(whole, value, 0).astype(emission.dtype))
    return pt.where(whole, logp, -np.inf)


def _length(x: TensorVariable, axis: int) -> TensorVariable:
    """Give an axis's length, as a constant if it is known: JAX needs that."""
    static = x.type.shape[axis]
    return x.shape[axis] if static is None else pt.constant(static, dtype="int64")


def _moves(transition: TensorVariable, n_steps: TensorVariable) -> TensorVariable:
    """Name the matrix of the move into each step: the last one drives the last move."""
    if transition.type.shape[-3] == 1:
        return pt.zeros((n_steps,), dtype="int32")
    n_matrices = _length(transition, -3)
    fits = pt.eq(n_matrices, 1) | pt.eq(n_matrices, n_steps) | pt.eq(n_matrices, n_steps - 1)
    check = CheckAndRaise(ValueError, "`transition` needs one matrix per step, or per move.")
    return pt.maximum(pt.arange(n_steps) - (n_steps - check(n_matrices, fits)), 0)


def _ends(lengths: TensorVariable, n_steps: TensorVariable) -> Any:
    if lengths.type.shape == (0,):
        return n_steps[None]
    check = CheckAndRaise(ValueError, "`lengths` must be positive and add up to the steps.")
    return check(lengths.cumsum(), pt.eq(lengths.sum(), n_steps), pt.all(lengths > 0))
