"""Summaries of predictive distributions, streamed over the draws."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.binding.block import Block
from bayeshmm.binding.cells import Cells, Observations
from bayeshmm.binding.encoded import encode
from bayeshmm.binding.mixture import Mixture
from bayeshmm.binding.structure import Structure
from bayeshmm.core.trellis import Trellis
from bayeshmm.parameters import Params, n_sets

QUANTILE_CELLS = 3_000_000
"""Quantiles use evenly thinned draws where draws x states x cells is larger than this."""


@dataclass
class Target:
    """One column at some steps, and its predictive distribution so far."""

    block: Block
    column: int
    steps: np.ndarray
    cells: Cells
    """At those steps, holding only the values that the prediction may use."""
    ways: Callable[[Params], np.ndarray] | None = None
    """`Encoded.ways`, if some of the steps lack a lag."""
    count: int = 0
    mean: Any = 0.0
    squares: Any = 0.0
    kept: list[Mixture] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.block.columns[self.column]

    def mixture(self, params: Params, probs: np.ndarray) -> Mixture:
        """The mixture at the steps, given (B, T, K) state probabilities."""
        weights = np.ascontiguousarray(probs[:, self.steps].mT)
        if self.ways is not None:
            share, mu, sigma = np.moveaxis(self.ways(params)[..., self.steps], 1, 0)
            flat = len(weights), -1, len(self.steps)
            values = {"mu": mu.reshape(flat), "sigma": sigma.reshape(flat)}
            return Mixture(self.block.family, values, (share * weights[:, None]).reshape(flat))
        values = self.block.resolve(params, self.cells)
        family, values = self.block.family.marginal(self.column, self.cells.y, **values)
        return Mixture(family, values, weights)

    def add(self, params: Params, probs: np.ndarray, stride: int) -> None:
        """Take in a batch of draws, keeping every `stride`-th for the quantiles."""
        mixture, n = self.mixture(params, probs), n_sets(params)
        if self.block.categories is not None:
            mean = np.einsum("bkn,bkc->nc", mixture.weights, mixture.values["p"][:, :, 0]) / n
            variance: Any = 0.0
        else:
            mean, variance = mixture.mean_and_variance()
            if (first := -self.count % stride) < n:
                self.kept.append(mixture.sets(slice(first, None, stride)))
        shift, total = mean - self.mean, self.count + n
        self.squares = self.squares + n * variance + np.abs(shift) ** 2 * self.count * n / total
        self.mean, self.count = self.mean + shift * (n / total), total

    def describe(self, prob: float) -> pd.DataFrame:
        """A row for each step."""
        if self.block.categories is not None:
            return pd.DataFrame(self.mean, self.steps, list(self.block.categories))
        mixture = Mixture.join(self.kept)
        mean, sd = self.mean, np.sqrt(self.squares / self.count)
        if mixture.circular:
            mean, sd = np.angle(mean), np.sqrt(-2 * np.log(np.abs(mean)))
        lower, upper = mixture.quantile((1 - prob) / 2), mixture.quantile((1 + prob) / 2)
        return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, self.steps)

    def blank(self) -> pd.DataFrame:
        """The columns of `describe`, with no rows."""
        columns = self.block.categories or ("mean", "sd", "lower", "upper")
        return pd.DataFrame(np.empty((0, len(columns))), np.zeros(0, dtype=int), list(columns))


def targets(
    structure: Structure,
    observations: Observations,
    wanted: Callable[[Cells, int], np.ndarray],
    *,
    given_row: bool,
) -> list[Target]:
    """For each column, the wanted steps at which it can be predicted."""
    found = []
    for index, (block, cells) in enumerate(zip(structure.blocks, observations.cells, strict=True)):
        for column in range(len(block.columns)):
            steps = np.flatnonzero(wanted(cells, column) & cells.predictable())
            here = cells.at(steps)
            here = here if given_row else replace(here, y=np.full_like(here.y, np.nan))
            lacking = cells.guessed is not None and cells.guessed[steps].any()
            ways = partial(encode(structure, observations).ways, index) if lacking else None
            found.append(Target(block, column, steps, here, ways))
    return found


def describe(
    wanted: list[Target],
    batches: Iterable[tuple[Params, Trellis]],
    state_probs: Callable[[Trellis], np.ndarray],
    n_draws: int,
    prob: float,
) -> list[pd.DataFrame]:
    """Each target's mean, standard deviation and interval, or its categories' probabilities."""
    active = [target for target in wanted if len(target.steps)]
    size = sum(len(target.steps) * target.block.n_states for target in active)
    stride = min(n_draws, 1 + n_draws * size // QUANTILE_CELLS)
    with np.errstate(all="ignore"):
        for params, trellis in batches:
            probs = state_probs(trellis)
            for target in active:
                target.add(params, probs, stride)
        return [target.describe(prob) if len(target.steps) else target.blank() for target in wanted]
