"""From a model and data to a `Fit`."""

from typing import Any

import numpy as np

from bayeshmm.binding.cells import Observations
from bayeshmm.binding.public import from_public, implied_categories, numbered_categories
from bayeshmm.binding.structure import Structure
from bayeshmm.classical.em import Run
from bayeshmm.classical.em_viterbi import EmViterbi
from bayeshmm.classical.health import check_fittable, collapsed, snap_to_boundary
from bayeshmm.classical.problem import Problem
from bayeshmm.classical.search import Search
from bayeshmm.core.trellis import ImpossibleDataError
from bayeshmm.data import Panel
from bayeshmm.labels import Symmetry, in_order
from bayeshmm.results.doubts import fit_problems, needless_state
from bayeshmm.results.fit import Fit, refuse_pooled
from bayeshmm.results.frames import with_observations
from bayeshmm.results.notes import unlinked_steps
from bayeshmm.spec import Spec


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
    require_possible(structure, panel, run)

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
        problems = fit_problems(problem.data, observations, params, shrunk)
        searched = start is None and em_viterbi is None and run.converged[0]
        remarks: list[str] = []
        if searched and not problems and symmetry.complete and structure.n_states > 1:
            problems, remarks = needless_state(problem, observations, params)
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


def require_possible(structure: Structure, panel: Panel, run: Run) -> None:
    """Say where the data contradicts the model, if a run found no likelihood at all."""
    if np.isfinite(run.loglik[0]):
        return
    try:
        Fit(structure, panel, run.params)._likeliest_path()
    except ImpossibleDataError as error:
        raise ValueError(
            f"No path of states fits the data from {panel.locate(error.step)} on. Check the known "
            "states, forbidden moves, fixed initial distribution and fixed parameters against it."
        ) from None
