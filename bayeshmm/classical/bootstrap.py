"""The parametric bootstrap: simulate series like the data, and refit each."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeshmm.binding.cells import Observations
from bayeshmm.binding.simulate import simulate
from bayeshmm.classical.em_viterbi import EmViterbi
from bayeshmm.classical.health import collapsed
from bayeshmm.classical.problem import Problem
from bayeshmm.classical.search import Search
from bayeshmm.classical.starts import move_inside
from bayeshmm.parallel import Workers
from bayeshmm.parameters import Params, join, take

_INSIDE = 0.02
_TASK_CELLS = 350_000
_LARGEST_TASK = 1_000_000
_UNVISITED = 0.02
"""A state is absent from a replicate if, at the true parameters, it explains less of it."""


class Replicates(NamedTuple):
    params: Params
    converged: np.ndarray
    """(B,)"""
    unvisited: np.ndarray
    """(B, K) states of which a replicate shows nothing."""
    collapsed: np.ndarray
    """(B, K)"""


@dataclass(frozen=True)
class Refit:
    """Everything that a worker needs to make replicates."""

    problem: Problem
    observations: Observations
    estimate: Params
    method: Search | EmViterbi
    inside: bool = True

    def run(self, n: int, seed: np.random.SeedSequence, workers: Workers) -> Replicates:
        """Make `n` replicates. How they are cut into tasks does not depend on the workers."""
        n_starts = getattr(self.method, "n_starts", 1) or 1
        sizes = task_sizes(n, self.problem.data.cells_per_set * n_starts)
        tasks = list(zip(sizes, seed.spawn(len(sizes)), strict=True))
        parts = workers.map(partial(_replicate, self), tasks, description="Bootstrap", sizes=sizes)
        params, *flags = zip(*parts, strict=True)
        return Replicates(join(params), *map(np.concatenate, flags))


def task_sizes(n: int, cells_each: int) -> list[int]:
    """Cut `n` simulated series into an even number of tasks of a comfortable size."""
    # Each task waits for its slowest series, so more work means larger tasks as well as more.
    cells = n * cells_each
    n_pairs = max(math.sqrt(cells / (2 * _TASK_CELLS)), cells / (2 * _LARGEST_TASK))
    n_tasks = min(n, 2 * math.ceil(n_pairs))
    return [len(part) for part in np.array_split(range(n), n_tasks)]


@np.errstate(all="ignore")
def _replicate(refit: Refit, task: tuple[int, np.random.SeedSequence]) -> Replicates:
    n, rng = task[0], np.random.default_rng(task[1])
    _, series = simulate(refit.problem.structure, refit.estimate, refit.observations, n, rng)
    problem, each = refit.problem.on(series), np.zeros(n, dtype=int)
    counts = problem.data.trellis(take(refit.estimate, each)).counts()
    visits = np.max([counts.weights[..., where].sum(axis=2) for where in problem.data.where], 0)
    if len(series.ends) < series.n_steps:  # A state seen only at an end shows no move.
        visits = np.minimum(visits, counts.moves.sum(axis=(1, 3)))
    unvisited = visits < _UNVISITED
    # Left free, an absent state would wander off and take data from another.
    problem = replace(problem, frozen=unvisited)
    start = take(move_inside(problem, refit.estimate, _INSIDE * refit.inside), each)
    if isinstance(refit.method, EmViterbi):
        run = refit.method.run(problem, series, start)[0]
    else:
        run = refit.method.run(problem, series, rng, start)
    return Replicates(run.params, run.converged, unvisited, collapsed(problem, run.params))
