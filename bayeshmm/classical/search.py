"""Finding the highest sound maximum: race many starts, then vary the leaders."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayeshmm.binding.cells import Observations
from bayeshmm.classical.em import Run, run_em
from bayeshmm.classical.health import collapsed
from bayeshmm.classical.problem import Problem
from bayeshmm.classical.starts import Starts
from bayeshmm.parallel import SERIAL, Workers
from bayeshmm.parameters import Params, n_sets, take

_STARTS_BY_STATES = {1: 1, 2: 24, 3: 60}
_MOST_STARTS = 160
_FEWEST_STARTS = 12
_BUDGET = 2e7
"""Arithmetic in one EM step of all the starts, beyond which their number is cut."""

_SPRINT = 9
_HEAT = 150
_LAP = 5
_ROUNDS = 6
_LEADERS = 3
_SAME_MAXIMUM = 2e-3
_TASK_CELLS = 150_000
_COLLAPSE_PENALTY = 1e10


@dataclass(frozen=True)
class Search:
    """How hard to look. `n_starts=None` chooses by the model's and the data's size."""

    n_starts: int | None = None
    tol: float = 1e-8
    max_iter: int = 10_000
    workers: Workers = SERIAL

    def run(
        self,
        problem: Problem,
        observations: Observations,
        rng: np.random.Generator,
        start: Params | None = None,
        *,
        exact_effort: bool = False,
    ) -> Run:
        """The best fit to each series. A given `start`, one for each, counts among the starts.

        A lone series is searched for as long as that pays, unless `exact_effort` asks for the
        search that each of several series would get.
        """
        if start is not None and (self.n_starts or 1) == 1:
            return run_em(problem, start, tol=self.tol, max_iter=self.max_iter)

        given = problem
        problem = replace(problem, frozen=None)  # Only a given start says which state is which.
        # A few thousand steps show where the maxima are; the leaders then get all the data.
        excerpt = observations.excerpt(max(4_000, 1_000 * problem.structure.n_states))
        if any(_lacks_variety(cells.y) for cells in excerpt.cells):
            excerpt = observations
        if problem.lacks_lags:  # Lags carried over the gaps will do for finding the maxima.
            excerpt = excerpt.at(slice(0, excerpt.n_steps))
        small = problem if excerpt is observations else problem.on(excerpt)
        n_starts = (self.n_starts or default_starts(small)) - (start is not None)
        starts = Starts(small, excerpt, rng)
        n_series = starts.n_series

        pool = self._race(small, starts.fresh(n_starts), n_series)
        for round_ in range(_ROUNDS if n_starts >= 4 else 0):
            best = pool.score[:, 0]
            varied = self._race(small, starts.near(pool.run.params, n_starts // 2), n_series)
            pool = pool.merge(varied).best(_LEADERS)
            stalled = round_ >= 1 and pool.score[0, 0] < best[0] + _SAME_MAXIMUM
            if n_series > 1 or exact_effort or stalled:
                break

        if small is not problem:
            pool = self._final(problem, pool.run.params, n_series)
        pool = self._advance(problem, pool.run.params, n_series, self.tol, self.max_iter)
        if start is not None:
            pool = self._advance(given, start, n_series, self.tol, self.max_iter).merge(pool)
        return pool.best(1).run

    def _race(self, problem: Problem, params: Params, n_series: int) -> "_Pool":
        n, loose = n_sets(params) // n_series, max(self.tol, 1e-6 * problem.data.rows.shape[1])
        if n > 2 * _LEADERS:
            sprint = self._advance(problem, params, n_series, loose, _SPRINT)
            params = sprint.best(n // 2).run.params
        return self._advance(problem, params, n_series, loose, _HEAT).best(_LEADERS)

    def _final(self, problem: Problem, params: Params, n_series: int) -> "_Pool":
        """The best of the leaders on all the data, where every step is costly."""
        pool = self._advance(problem, params, n_series, 1e-2, _LAP)
        for _ in range(_HEAT // _LAP):
            before, pool = pool.score, self._advance(problem, pool.run.params, n_series, 1e-2, _LAP)
            # A rival runs on while its present pace could still take it past the best.
            with np.errstate(invalid="ignore"):
                hope = pool.score + _HEAT / _LAP * np.abs(pool.score - before)
            best = pool.score.argmax(axis=1)[:, None] == np.arange(hope.shape[1])
            if not (~best & (hope > pool.score.max(axis=1, keepdims=True) + 0.1)).any():
                break
        return pool.best(1)

    def _advance(
        self, problem: Problem, params: Params, n_series: int, tol: float, max_iter: int
    ) -> "_Pool":
        series = np.arange(n_series).repeat(n_sets(params) // n_series)
        tasks = [
            (problem.sets(series[sets]), take(params, sets))
            for sets in problem.data.batches(len(series), _TASK_CELLS)
        ]
        climb = partial(_climb, tol=tol, max_iter=min(max_iter, self.max_iter))
        runs, scores = zip(*self.workers.map(climb, tasks, description="Starts"), strict=True)
        return _Pool(Run.join(runs), np.concatenate(scores).reshape(n_series, -1))


def default_starts(problem: Problem) -> int:
    """More for more states, and fewer where each is costly."""
    structure, n_states = problem.structure, problem.structure.n_states
    mixture = any(dim.endswith("component") for dim in structure.coords)
    wanted = _STARTS_BY_STATES.get(n_states + mixture, _MOST_STARTS)
    passes = sum(len(b.columns) * (1 if b.closed_form else 5) for b in structure.blocks)
    cost = problem.data.cells_per_set * (n_states + 10 * passes)
    return min(wanted, max(_FEWEST_STARTS, int(_BUDGET / cost)))


def _lacks_variety(y: np.ndarray) -> bool:
    return not (np.fmax.reduce(y[0, 0], axis=0) > np.fmin.reduce(y[0, 0], axis=0)).all()


@np.errstate(all="ignore")
def _climb(task: tuple[Problem, Params], tol: float, max_iter: int) -> tuple[Run, np.ndarray]:
    problem, params = task
    run = run_em(problem, params, tol=tol, max_iter=max_iter)
    return run, rank_score(run.loglik, collapsed(problem, run.params))


def rank_score(loglik: np.ndarray, collapsed_states: np.ndarray) -> np.ndarray:
    """Orders fits by likelihood, except that any sound one beats any collapsed one."""
    return np.where(collapsed_states.any(axis=1), loglik - _COLLAPSE_PENALTY, loglik)


@dataclass(frozen=True)
class _Pool:
    """The same number of candidates for each series, series by series."""

    run: Run
    score: np.ndarray
    """(series, candidates)"""

    def best(self, n: int) -> "_Pool":
        """The best `n` of each series, preferring those at different maxima."""
        series = np.arange(len(self.score))[:, None]
        # Rounding leaves ties to the earlier candidate, so that noise cannot change the winner.
        order = np.argsort(-np.round(self.score, 6), axis=1, kind="stable")
        with np.errstate(invalid="ignore"):
            repeats = -np.diff(self.score[series, order], prepend=np.inf) < _SAME_MAXIMUM
        return self._take(order[series, np.argsort(repeats, axis=1, kind="stable")][:, :n])

    def merge(self, other: "_Pool") -> "_Pool":
        numbers = np.arange(self.score.size + other.score.size)
        own, others = np.split(numbers, [self.score.size])
        order = np.hstack([own.reshape(self.score.shape), others.reshape(other.score.shape)])
        run = Run.join([self.run, other.run]).take(order.ravel())
        return _Pool(run, np.hstack([self.score, other.score]))

    def _take(self, order: np.ndarray) -> "_Pool":
        series = np.arange(len(self.score))[:, None]
        run = self.run.take((series * self.score.shape[1] + order).ravel())
        return _Pool(run, self.score[series, order])
