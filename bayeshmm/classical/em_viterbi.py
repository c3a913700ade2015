"""Liao's (2021) methods, which fill each gap with its likeliest value given what came before."""

from dataclasses import dataclass

import numpy as np

from bayeshmm.binding.cells import Observations, first_steps
from bayeshmm.binding.encoded import encode
from bayeshmm.binding.mixture import mode
from bayeshmm.binding.structure import Structure
from bayeshmm.classical.em import Run, choose, run_em
from bayeshmm.classical.health import collapsed
from bayeshmm.classical.problem import Problem
from bayeshmm.classical.search import Search, rank_score
from bayeshmm.classical.starts import Starts
from bayeshmm.core.trellis import log_sum_exp
from bayeshmm.limits import MAX_EM_VITERBI_WORK
from bayeshmm.parameters import Params, join, n_sets

_STARTS = 10
_STARTS_BUDGET = 5e6


@dataclass(frozen=True)
class EmViterbi:
    """Algorithm 1: fit the series up to a gap, fill `step_size` values, and go on."""

    step_size: int = 1
    inner_iter: int = 10
    tol: float = 1e-7
    max_iter: int = 10_000

    def search(
        self,
        problem: Problem,
        observations: Observations,
        rng: np.random.Generator,
        start: Params | None,
        search: Search,
    ) -> tuple[Run, Observations]:
        """The best of several starts on one series, judged on its real observations."""
        work = len(fillable_steps(observations)) * observations.n_steps // self.step_size
        if work > MAX_EM_VITERBI_WORK:
            raise ValueError(
                f"EM-Viterbi refits the series at every gap: {work:,} steps in all, past the limit "
                f"of {MAX_EM_VITERBI_WORK:,}. Raise step_size=, or use Baum-Welch, which is exact."
            )
        n_starts = search.n_starts
        if start is None and not work:  # With nothing to fill, this is Baum-Welch.
            return search.run(problem, observations, rng), observations
        if n_starts is None:
            affordable = int(np.clip(_STARTS_BUDGET / (work + 1), 1, _STARTS))
            n_starts = affordable if start is None else 1
        starts = [] if start is None else [start]
        if n_starts > len(starts):
            starts.append(Starts(problem, observations, rng).fresh(n_starts - len(starts)))
        run, filled = self.run(problem, observations, join(starts))
        best = [int(np.argmax(rank_score(run.loglik, collapsed(problem, run.params))))]
        return run.take(best), filled.series(best)

    def run(
        self, problem: Problem, observations: Observations, params: Params
    ) -> tuple[Run, Observations]:
        """Run from each start. The log-likelihoods count the real observations only."""
        structure = problem.structure
        filler = _Filler(structure, observations, n_sets(params))
        gaps, seen_before = fillable_steps(observations), np.cumsum(observations.counted())
        enough = max(structure.n_params, 5 * structure.n_states)

        def refit(params: Params, end: int) -> Params:
            if end == 0 or seen_before[end - 1] < enough:
                return params
            prefix = problem.on(filler.observations.at(slice(0, end)))
            run = run_em(prefix, params, tol=self.tol, max_iter=self.inner_iter, plain=True)
            unsound = collapsed(prefix, run.params).any(axis=1) | ~np.isfinite(run.loglik)
            return choose(unsound, params, run.params) if unsound.any() else run.params

        for gap in np.split(gaps, np.flatnonzero(np.diff(gaps) > 1) + 1) if len(gaps) else []:
            for position, step in enumerate(gap):
                if position % self.step_size == 0:
                    params = refit(params, step)
                window = filler.observations.at(slice(filler.starts[step], step + 1))
                scores = encode(structure, window).trellis(params).viterbi()[1]
                filler.fill(params, step, scores[:, -1])
            if gap[-1] + 1 < observations.n_steps:
                params = refit(params, gap[-1] + 1)

        filled = filler.observations
        whole = problem.on(filled.at(slice(0, filled.n_steps)))
        run = run_em(whole, params, tol=self.tol, max_iter=self.max_iter, plain=True)
        return run._replace(loglik=problem.data.trellis(run.params).loglik()), filled


def fill_forward(structure: Structure, params: Params, observations: Observations) -> Observations:
    """Equation 11: each gap gets its likeliest value given the filled series before it."""
    filler, last, predicted = _Filler(structure, observations, 1), -1, None
    for step in fillable_steps(observations):
        resumed = last >= filler.starts[step]
        window = filler.observations.at(slice(last if resumed else filler.starts[step], step + 1))
        trellis = encode(structure, window).trellis(params)
        if resumed and predicted is not None:
            trellis.initial = np.exp(predicted)
        last, predicted = step, trellis.log_predicted()[:, -1]
        filler.fill(params, step, predicted + trellis.step_table()[:, -1])
    return filler.observations


def fillable_steps(observations: Observations) -> np.ndarray:
    """The steps with a missing value whose covariates are known."""
    lacking = [
        np.isnan(cells.y[0, 0]).reshape(len(cells), -1).any(axis=1)
        & (True if cells.ready is None else cells.ready)
        for cells in observations.cells
    ]
    return np.flatnonzero(np.logical_or.reduce(lacking))


class _Filler:
    """Copies of the data, one for each parameter set, whose gaps are filled step by step."""

    def __init__(self, structure: Structure, observations: Observations, n: int) -> None:
        self.structure, ends = structure, observations.ends
        self.values = [np.repeat(c.y.mT, n // len(c.y), axis=0).mT for c in observations.cells]
        self.observations = structure.with_values(observations, self.values)
        self.starts = np.repeat(first_steps(ends), ends - first_steps(ends))
        # A density can be infinite at the edge of its support, so fills keep to the data's range.
        self.ranges = [
            [_range(cells.column(c), block.discrete) for c in range(len(block.columns))]
            for block, cells in zip(structure.blocks, observations.cells, strict=True)
        ]

    @np.errstate(all="ignore")
    def fill(self, params: Params, step: int, log_weights: np.ndarray) -> None:
        """Fill one step's cells in turn, given (B, K) log weights of the states."""
        for index, block in enumerate(self.structure.blocks):
            cells = self.observations.cells[index].at(slice(step, step + 1))  # A view.
            if not cells.predictable()[0]:
                continue
            for column in range(len(block.columns)):
                if not np.isnan(cells.column(column)[0, 0, 0]):
                    continue
                family, values = block.family.marginal(
                    column, cells.y, **block.resolve(params, cells)
                )
                weights = np.exp(log_weights - log_sum_exp(log_weights)[:, None])[..., None]
                value = mode(family, values, weights, *self.ranges[index][column])[:, None, None]
                cells.column(column)[:] = value
                log_weights = log_weights + family.log_density(value, **values)[..., 0]
            if block.family.n_lags:
                self.observations = self.structure.with_values(self.observations, self.values)


def _range(y: np.ndarray, discrete: bool) -> tuple[float, float]:
    if np.isnan(y).all():
        raise ValueError("A column with no observed value gives no range to fill its gaps from.")
    return (0.0 if discrete else float(np.nanmin(y))), float(np.nanmax(y))
