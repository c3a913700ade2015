"""The questions about values that were not seen: gaps, the future and new series."""

from typing import Any, Self

import numpy as np
import pandas as pd

from bayeshmm.binding.cells import Cells
from bayeshmm.binding.simulate import complete, simulate
from bayeshmm.core.trellis import Trellis
from bayeshmm.parameters import n_sets
from bayeshmm.results import predictive
from bayeshmm.results.base import explains_impossible_data
from bayeshmm.results.estimates import check_prob, spread_of
from bayeshmm.results.frames import cell_index, decoded, series_frame
from bayeshmm.results.states import States
from bayeshmm.seeds import Seed, seed_sequence

_AUTOREGRESSIVE_DRAWS = 2_000


class Predictions(States):
    """The questions about values that were not seen."""

    @explains_impossible_data
    def impute(self, prob: float = 0.9) -> pd.DataFrame:
        """Each gap's distribution, given the observations on both sides.

        Parameters
        ----------
        prob : float
            The probability between `lower` and `upper`, which are quantiles of the mixture.

        Returns
        -------
        DataFrame
            A row for each missing cell, indexed by sequence (if there are several), time and
            column (likewise): `mean`, `sd`, `lower` and `upper`, or a probability for each
            category. A gap whose covariates are missing too has no distribution, and gets NaN.
        """
        return self._describe_gaps(np.ones(self._panel.n_steps, dtype=bool), prob)[0]

    @explains_impossible_data
    def forecast(
        self,
        steps: int | None = None,
        prob: float = 0.9,
        *,
        until: Any = None,
        covariates: Any = None,
    ) -> pd.DataFrame:
        """The predictive distribution of the steps after each sequence.

        Parameters
        ----------
        steps : int
            How many steps ahead.
        prob : float
            As in `impute`.
        until : optional
            In place of `steps`: the last time to forecast, for all sequences.
        covariates : DataFrame or dict, optional
            Future covariates: single values, a row for each step, or rows labelled by sequence
            and time.

        Returns
        -------
        DataFrame
            As from `impute`, with the state probabilities as `state_0`, `state_1`, ...
        """
        extended, future = self._extended(steps, until, covariates)
        wanted = np.zeros(extended._panel.n_steps, dtype=bool)
        wanted[future] = True
        table, probs = extended._describe_gaps(wanted, prob)
        probs = np.repeat(probs, len(self._structure.observed), axis=0)
        return table.assign(**{f"state_{state}": column for state, column in enumerate(probs.T)})

    @explains_impossible_data
    def sample_missing(self, n: int, *, random_seed: Seed = None) -> pd.DataFrame:
        """Joint draws of all the gaps, for multiple imputation and for totals.

        Parameters
        ----------
        n : int
        random_seed : int or Generator, optional

        Returns
        -------
        DataFrame
            A row for each draw, and a column for each row of `impute`.
        """
        return self._sample_gaps(np.arange(self._panel.n_steps), n, random_seed)

    @explains_impossible_data
    def sample_forecast(
        self,
        steps: int | None = None,
        n: int = 1_000,
        *,
        until: Any = None,
        covariates: Any = None,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """Joint draws of the future.

        Parameters
        ----------
        steps, until, covariates
            As in `forecast`.
        n : int
        random_seed : int or Generator, optional

        Returns
        -------
        DataFrame
            A row for each draw, and a column for each row of `forecast`.
        """
        extended, future = self._extended(steps, until, covariates)
        return extended._sample_gaps(future, n, random_seed)

    def simulate(
        self, n: int | None = None, *, keep_gaps: bool = True, random_seed: Seed = None
    ) -> pd.DataFrame:
        """New series with the data's lengths, covariates and gaps.

        Parameters
        ----------
        n : int, optional
            How many. If given, the index gains a first level, "draw".
        keep_gaps : bool
            Whether cells that are missing in the data are missing here.
        random_seed : int or Generator, optional

        Returns
        -------
        DataFrame
            On the input's index: the columns that the model reads, and the true `state`.
        """
        rng = np.random.default_rng(seed_sequence(random_seed))
        structure, like = self._structure, self._predictable
        parts = [
            simulate(structure, params, like, count, rng, keep_gaps=keep_gaps)
            for params, count in self._sampled_sets(1 if n is None else n, like.n_steps, rng)
        ]
        frame = series_frame(structure, self._panel, parts)
        return frame.droplevel("draw") if n is None else frame

    def _extended(self, steps: int | None, until: Any, covariates: Any) -> tuple[Self, np.ndarray]:
        panel, future = self._panel.extend(steps, until=until, covariates=covariates)
        self._structure.observe(panel, predict=future)  # Refuses missing future covariates.
        return self._on(panel), future

    def _describe_gaps(self, wanted: np.ndarray, prob: float) -> tuple[pd.DataFrame, np.ndarray]:
        """Summaries of the missing cells at the wanted steps, and the state probabilities there."""
        check_prob(prob)
        observations, total = self._predictable, np.zeros((wanted.sum(), self.n_states))

        def exact(cells: Cells, column: int) -> np.ndarray:
            missing = wanted & np.isnan(cells.column(column)[0, 0])
            return missing & ~_depends_on_path(cells, observations.ends)

        def smoothed(trellis: Trellis) -> np.ndarray:
            probs = trellis.smoothed()
            total[:] += probs[:, wanted].sum(axis=0)
            return probs

        n_draws = n_sets(self._draws)
        targets = predictive.targets(self._structure, observations, exact, given_row=True)
        tables = predictive.describe(targets, self._batches(), smoothed, n_draws, prob)
        steps = [np.flatnonzero(wanted & np.isnan(y[0])) for y in observations.columns()]
        for index, target in enumerate(targets):
            rest = np.setdiff1d(steps[index], target.steps, assume_unique=True)
            if target.block.family.n_lags and len(rest):
                tables[index] = pd.concat(
                    [tables[index], self._describe_by_draws(rest, index, prob)]
                )
            if len(rest):
                tables[index] = tables[index].reindex(steps[index])
        index, order = cell_index(self._panel, steps)
        return pd.concat(tables).iloc[order].set_axis(index), total / n_draws

    def _describe_by_draws(self, steps: np.ndarray, column: int, prob: float) -> pd.DataFrame:
        """An autoregression's gaps are mixtures over whole paths, so they are simulated."""
        draws = self._draw_at(steps, _AUTOREGRESSIVE_DRAWS, np.random.default_rng(0))[column]
        spread = spread_of(draws, prob, "eti")
        summary = {"mean": draws.mean(axis=0), "sd": spread["se"]}
        return pd.DataFrame({**summary, "lower": spread["lower"], "upper": spread["upper"]}, steps)

    def _draw_at(self, steps: np.ndarray, n: int, rng: np.random.Generator) -> list[np.ndarray]:
        """For each column, (n, steps) values with the gaps drawn."""
        with np.errstate(all="ignore"):
            parts = [
                complete(self._structure, params, self._predictable, steps, count, rng)[1]
                for params, count in self._sampled_sets(n, len(steps), rng)
            ]
        blocks = [np.concatenate(values)[:, 0] for values in zip(*parts, strict=True)]
        return [column for y in blocks for column in (np.moveaxis(y, 2, 0) if y.ndim == 3 else [y])]

    def _sample_gaps(self, steps: np.ndarray, n: int, random_seed: Seed) -> pd.DataFrame:
        gaps = [np.isnan(y[0, steps]) for y in self._predictable.columns()]
        some = np.logical_or.reduce(gaps)
        drawn = self._draw_at(steps[some], n, np.random.default_rng(seed_sequence(random_seed)))
        values = decoded(
            self._structure, [y[:, gap[some]] for y, gap in zip(drawn, gaps, strict=True)]
        )
        index, order = cell_index(self._panel, [steps[gap] for gap in gaps])
        frame = pd.DataFrame(np.hstack(values)[:, order], pd.RangeIndex(n, name="draw"), index)
        return frame.infer_objects()


def _depends_on_path(cells: Cells, ends: np.ndarray) -> np.ndarray:
    """Under autoregression, the steps that an observed value follows."""
    if cells.lags is None:
        return np.zeros(len(cells), dtype=bool)
    seen_so_far = np.cumsum(cells.seen())
    return seen_so_far < np.repeat(seen_so_far[ends - 1], np.diff(ends, prepend=0))
