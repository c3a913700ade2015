"""From a model and data to a `Posterior`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeshmm.binding.cells import Observations
from bayeshmm.binding.encoded import Encoded
from bayeshmm.binding.structure import Structure
from bayeshmm.classical.health import check_fittable, collapsed, tightest
from bayeshmm.classical.problem import Problem
from bayeshmm.classical.search import Search
from bayeshmm.classical.starts import move_inside
from bayeshmm.data import Panel
from bayeshmm.labels import Symmetry, in_order, matching_cost, permute, tidy, unwrap
from bayeshmm.parameters import Params, n_sets, take
from bayeshmm.results.estimation import require_possible
from bayeshmm.results.notes import state_problems, unlinked_steps
from bayeshmm.results.posterior import Posterior
from bayeshmm.spec import Spec

if TYPE_CHECKING:
    from bayeshmm.bayes.sampling import Draws, Sampler

_REFERENCE_DRAWS = 100
_START_INSIDE = 0.03
_HOPELESS_R_HAT = 1.1
_MOST_CELLS_TO_RETRY = 10**9
"""Gradients times steps times states in the first run: some ten seconds of one core."""


def sample(
    spec: Spec,
    panel: Panel,
    sampler: "Sampler",
    priors: Mapping[str, Any] | None,
    seed: np.random.SeedSequence,
    *,
    diagnose: bool = True,
) -> Posterior:
    """Sample the posterior. Problems are noted in the result, and not yet warned of."""
    from bayeshmm.bayes import given_priors

    structure, observations = Structure.learn(spec, panel)
    check_fittable(structure, observations)
    priors, rng = given_priors.check(structure, priors), np.random.default_rng(seed)
    problem = Problem.of(structure, observations)
    point, scales = _rough_fit(problem, panel, observations, rng)
    inside = min(_START_INSIDE, structure.n_states / observations.n_steps)
    start = move_inside(problem, point, inside)

    def draw(sampler: "Sampler") -> Posterior:
        draws = sampler.run(structure, observations, start, scales, priors, rng)
        return _matched(problem, panel, observations, draws)

    result = draw(sampler)
    doubts = result._diagnose() if diagnose else []
    diverged = result.n_divergences > 0
    again = sampler.second_try(diverged=diverged, unmixed=len(doubts) > diverged)
    if again and _worth_retrying(result):
        result = draw(again)
        doubts = result._diagnose() if diagnose else []
    return replace(
        result, _problems=(*doubts, *result._problems, *unlinked_steps(structure, observations))
    )


def prior_scales(structure: Structure, panel: Panel, observations: Observations) -> Params:
    """The scales that the default priors must reach, as `sample` finds them."""
    problem = Problem.of(structure, observations)
    return _rough_fit(problem, panel, observations, np.random.default_rng(0))[1]


@np.errstate(all="ignore")
def _rough_fit(
    problem: Problem, panel: Panel, observations: Observations, rng: np.random.Generator
) -> tuple[Params, Params]:
    """A point fit that is good enough to start from, and its `tightest` scales."""
    structure = problem.structure
    run = Search(tol=1e-3, max_iter=500).run(problem, observations, rng)
    require_possible(structure, panel, run)
    point = in_order(structure, run.params, observations, Symmetry.of(structure, observations))
    return point, tightest(problem, point)


def _worth_retrying(result: Posterior) -> bool:
    """A longer run cannot join chains that are in different modes, and must not take long."""
    cells = int(result._stats["n_steps"].sum()) * result._observations.n_steps * result.n_states
    return cells <= _MOST_CELLS_TO_RETRY and not result._mixing.r_hat.max() > _HOPELESS_R_HAT


def _matched(
    problem: Problem, panel: Panel, observations: Observations, draws: "Draws"
) -> Posterior:
    """The draws with one numbering of the states, and what is wrong with those states."""
    structure = problem.structure
    # The point fit can be a fluke of the data, so a second pass matches draws to their own mean.
    params, reference = draws.params, draws.start
    for _ in range(2):
        probs = _mean_probs(problem.data, reference)
        with np.errstate(all="ignore"):
            order = draws.symmetry.cheapest(matching_cost(structure, params, observations, probs))
        params = permute(structure, params, order)
        n_reference = max(1, min(_REFERENCE_DRAWS, 2_000_000 // observations.n_steps))
        reference = take(params, slice(None, None, max(1, n_sets(params) // n_reference)))
    params = tidy(structure, params)
    params = unwrap(structure, params, _mean_directions(structure, params))

    result = Posterior(
        structure, panel, params, draws.stats, draws.symmetry.kinds, draws.priors,
        _known_observations=observations,
    )  # fmt: skip
    probs = _mean_probs(problem.data, reference)[observations.counted()]
    with np.errstate(all="ignore"):
        shrunk = collapsed(problem, result._centre)[0]
    collapse = (
        "collapsed onto one or a few repeated values, so the prior alone sets the spread. Use "
        "fewer states, or a family that allows for the repeats."
    )
    problems = state_problems(structure, observations, probs, shrunk, collapse)
    return replace(result, _problems=tuple(problems))


@np.errstate(all="ignore")
def _mean_probs(data: Encoded, params: Params) -> np.ndarray:
    sums = (
        data.trellis(take(params, s)).smoothed().sum(axis=0) for s in data.batches(n_sets(params))
    )
    return np.asarray(sum(sums)) / n_sets(params)


def _mean_directions(structure: Structure, params: Params) -> Params:
    angles = [name for name, slot in structure.slots.items() if slot.constraint.name == "angle"]
    return {name: np.angle(np.exp(1j * params[name]).mean(axis=0)) for name in angles}
