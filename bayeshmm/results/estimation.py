"""From a model and data to a `Fit` or a `Posterior`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeshmm.binding.cells import Observations
from bayeshmm.binding.encoded import Encoded, encode
from bayeshmm.binding.public import from_public, implied_categories, numbered_categories
from bayeshmm.binding.structure import Structure
from bayeshmm.classical.em import Run
from bayeshmm.classical.em_viterbi import EmViterbi
from bayeshmm.classical.health import check_fittable, collapsed, snap_to_boundary, tightest
from bayeshmm.classical.merging import cheapest_merger
from bayeshmm.classical.problem import Problem
from bayeshmm.classical.search import Search
from bayeshmm.classical.starts import move_inside
from bayeshmm.core.trellis import ImpossibleDataError
from bayeshmm.data import Panel
from bayeshmm.labels import Symmetry, in_order, matching_cost, permute, tidy, unwrap
from bayeshmm.parameters import Params, n_sets, take
from bayeshmm.results.fit import Fit, refuse_pooled
from bayeshmm.results.frames import with_observations
from bayeshmm.results.notes import state_problems, thin_states, too_close, unlinked_steps
from bayeshmm.results.posterior import Posterior
from bayeshmm.spec import Spec

if TYPE_CHECKING:
    from bayeshmm.bayes.sampling import Draws, Sampler

_EXCERPT = 10_000
_REFERENCE_DRAWS = 100
_START_INSIDE = 0.03
_HOPELESS_R_HAT = 1.1
_MOST_CELLS_TO_RETRY = 10**9
"""Gradients times steps times states in the first run: some ten seconds of one core."""


def bind(spec: Spec, panel: Panel, given: Any) -> tuple[Structure, Observations]:
    """Bind a model to data, with the categories that the `given` parameters are for."""
    if given is None or all(family.support != "label" for _, family in spec.parts):
        return Structure.learn(spec, panel)
    categories = implied_categories(spec, given)
    structure, observations = Structure.learn(spec, panel, categories)
    # Codes 0, 1, ... mean the table's columns, even if the data lacks some of them.
    found = dict(zip(spec.prefixes, structure.categories, strict=True))
    wider = {
        prefix: codes
        for prefix, codes in numbered_categories(spec, given).items()
        if set(found[prefix] or ()) < set(codes)
    }
    return (
        Structure.learn(spec, panel, {**wider, **categories})
        if wider
        else (structure, observations)
    )


def evaluate(spec: Spec, panel: Panel, given: Any) -> Fit:
    """A `Fit` at the given parameters."""
    structure, observations = bind(spec, panel, given)
    return Fit(structure, panel, from_public(structure, given), _known_observations=observations)


def fit(
    spec: Spec,
    panel: Panel,
    search: Search,
    seed: np.random.SeedSequence,
    start: Any = None,
    em_viterbi: EmViterbi | None = None,
) -> Fit:
    """Maximise the likelihood. Problems are noted in the result, and not yet warned of."""
    refuse_pooled(any(formula.group is not None for formula in spec.formulas.values()))
    structure, observations = bind(spec, panel, start)
    check_fittable(structure, observations)
    problem, rng, filled = Problem.of(structure, observations), np.random.default_rng(seed), None
    if start is not None:
        start = problem.repair(from_public(structure, start, starting=True))
    if em_viterbi is None:
        run = search.run(problem, observations, rng, start)
    else:
        gaps_too = structure.observe_gaps_too(panel)
        run, series = em_viterbi.search(problem, gaps_too, rng, start, search)
        filled = with_observations(structure, panel, series)
    _require_possible(structure, panel, run)

    params, loglik = run.params, float(run.loglik[0])
    if run.converged[0] and (snapped := snap_to_boundary(problem, params)) is not params:
        with np.errstate(all="ignore"):
            at_boundary = float(problem.data.trellis(snapped).loglik()[0])
        if at_boundary > loglik - 1e-6:
            params, loglik = snapped, at_boundary
    symmetry = Symmetry.of(structure, observations)
    params = in_order(structure, params, observations, symmetry)

    with np.errstate(all="ignore"):
        shrunk = collapsed(problem, params)[0]
        problems = _state_problems(problem.data, observations, params, shrunk)
        searched = start is None and em_viterbi is None and run.converged[0]
        remarks: list[str] = []
        if searched and not problems and symmetry.complete and structure.n_states > 1:
            problems, remarks = _needless_state(problem, observations, params)
    problems += unlinked_steps(structure, observations)
    if not run.converged[0]:
        problems.append(
            f"EM stopped at max_iter={run.n_iter[0]} before converging. Raise max_iter."
        )
    return Fit(
        structure, panel, params, "em-viterbi" if em_viterbi else "baum-welch",
        bool(run.converged[0]), int(run.n_iter[0]), tuple(np.flatnonzero(shrunk).tolist()),
        _known_observations=observations, _known_loglik=loglik, _problems=tuple(problems),
        _remarks=tuple(remarks), _em_viterbi=em_viterbi, _filled=filled,
    )  # fmt: skip


def _state_problems(
    data: Encoded, observations: Observations, params: Params, shrunk: np.ndarray
) -> list[str]:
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


def _needless_state(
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
    _require_possible(structure, panel, run)
    point = in_order(structure, run.params, observations, Symmetry.of(structure, observations))
    return point, tightest(problem, point)


def _require_possible(structure: Structure, panel: Panel, run: Run) -> None:
    if np.isfinite(run.loglik[0]):
        return
    try:
        Fit(structure, panel, run.params)._likeliest_path()
    except ImpossibleDataError as error:
        raise ValueError(
            f"No path of states fits the data from {panel.locate(error.step)} on. Check the known "
            "states, forbidden moves, fixed initial distribution and fixed parameters against it."
        ) from None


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
