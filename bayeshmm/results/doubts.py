"""What is doubtful about the states of a point fit, judged on an excerpt where that will do."""

import numpy as np

from bayeshmm.binding.cells import Observations
from bayeshmm.binding.encoded import Encoded, encode
from bayeshmm.classical.merging import cheapest_merger
from bayeshmm.classical.problem import Problem
from bayeshmm.core.trellis import ImpossibleDataError
from bayeshmm.parameters import Params
from bayeshmm.results.notes import state_problems, thin_states, too_close

_EXCERPT = 10_000


def fit_problems(
    data: Encoded, observations: Observations, params: Params, shrunk: np.ndarray
) -> list[str]:
    """The states that collapsed (`shrunk`), are nearly empty, or mimic one another."""
    structure, excerpt = data.structure, observations.excerpt(_EXCERPT)
    trellis = (data if excerpt is observations else encode(structure, excerpt)).trellis(params)
    try:
        probs = trellis.smoothed()[0].compress(excerpt.counted(), axis=0)
    except ImpossibleDataError:  # Stretches joined up can make a forbidden move.
        probs = None
    if probs is None or (excerpt is not observations and thin_states(structure, probs).any()):
        excerpt = observations
        probs = data.trellis(params).smoothed()[0].compress(observations.counted(), axis=0)
    collapse = (
        "collapsed onto one or a few values, where the likelihood has no real maximum, and no "
        "start found a sound fit. Use fewer states, a shared scale, or sample()."
    )
    return state_problems(structure, excerpt, probs, shrunk, collapse)


def needless_state(
    problem: Problem, observations: Observations, params: Params
) -> tuple[list[str], list[str]]:
    """A problem if a state adds no more than chance would, or a remark if AIC is against it."""
    excerpt = observations.excerpt(_EXCERPT)
    # What part of the data can tell apart, all of it can.
    if excerpt is not observations and cheapest_merger(problem.on(excerpt), params)[1] >= 1:
        return [], []
    pair, loss = cheapest_merger(problem, params)
    words = [too_close([pair], "and AIC is lower with the two as one")] * (loss < 1)
    return (words, []) if loss < 0.5 else ([], words)
