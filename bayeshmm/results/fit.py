"""One parameter set."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayeshmm.binding.cells import first_steps
from bayeshmm.classical.bootstrap import Refit
from bayeshmm.classical.em_viterbi import EmViterbi, fill_forward
from bayeshmm.classical.health import check_fittable
from bayeshmm.classical.information import inverse_information
from bayeshmm.classical.problem import Problem
from bayeshmm.classical.search import Search
from bayeshmm.data import Panel
from bayeshmm.limits import check_cells
from bayeshmm.parallel import Workers
from bayeshmm.results.base import explains_impossible_data, one_of
from bayeshmm.results.bootstrap import Bootstrap
from bayeshmm.results.frames import cell_index, decoded, with_observations
from bayeshmm.results.notes import warn
from bayeshmm.results.result import Result
from bayeshmm.results.wald import Wald
from bayeshmm.seeds import Seed, seed_sequence
from bayeshmm.spec import whole_number


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """One parameter set on data, from `HMM.fit` or `HMM.evaluate`.

    Attributes
    ----------
    method : str
        "baum-welch", "em-viterbi", or "given" for parameters that were not fitted.
    converged : bool or None
        Whether EM met its tolerance before its iteration limit. None for given parameters.
    n_iter : int
        The EM steps of the last run.
    collapsed : tuple of int
        States that have shrunk onto a few values. Such a fit is returned only if no start found
        a sound one.
    """

    method: str = "given"
    converged: bool | None = None
    n_iter: int = 0
    collapsed: tuple[int, ...] = ()
    _em_viterbi: EmViterbi | None = field(default=None, kw_only=True)
    _filled: Panel | None = field(default=None, kw_only=True)
    _known_loglik: float | None = field(default=None, kw_only=True)

    @cached_property
    def loglik(self) -> float:
        """The log-likelihood of the observed values, with all constants."""
        if self._known_loglik is not None:
            return self._known_loglik
        return float(self._trellis(self._values).loglik()[0]) if self._has_data else 0.0

    @property
    def n_params(self) -> int:
        """The number of free parameters."""
        return self._structure.n_params

    @property
    def aic(self) -> float:
        """``-2 loglik + 2 n_params``."""
        return -2 * self.loglik + 2 * self.n_params

    @property
    def bic(self) -> float:
        """``-2 loglik + n_params log(n_obs)``."""
        return -2 * self.loglik + self.n_params * self._log_n

    @cached_property
    @explains_impossible_data
    def icl(self) -> float:
        """BIC with the joint likelihood of the data and its best path: it favours clear states."""
        scores, counted = self._likeliest_path()[1], self._observations.counted()
        # Steps after a sequence's last observation say nothing, so the path ends there.
        ends = self._observations.ends
        last = np.maximum.accumulate(np.where(counted, np.arange(len(counted)), -1))[ends - 1]
        joint = scores[last[last >= first_steps(ends)]].max(axis=1).sum()
        return float(-2 * joint + self.n_params * self._log_n)

    @property
    def aic_states(self) -> float:
        """Liao's (2021) criterion ``-2 loglik + 2 n_states``: it counts no parameters."""
        return -2 * self.loglik + 2 * self.n_states

    @property
    def bic_states(self) -> float:
        """Liao's (2021) criterion ``-2 loglik + 2 n_states log(n_obs)``."""
        return -2 * self.loglik + 2 * self.n_states * self._log_n

    @cached_property
    @explains_impossible_data
    def pseudo_loglik(self) -> float:
        """The log-likelihood after each gap in turn gets its likeliest value given the past."""
        filled = fill_forward(self._structure, self._values, self._predictable)
        return self._on(with_observations(self._structure, self._panel, filled)).loglik

    @property
    def filled(self) -> pd.Series:
        """The values that EM-Viterbi put in the gaps, indexed like `impute`."""
        columns = self.completed()._observations.columns()
        steps = [np.flatnonzero(np.isnan(y[0])) for y in self._observations.columns()]
        values = decoded(
            self._structure, [y[0, own] for y, own in zip(columns, steps, strict=True)]
        )
        index, order = cell_index(self._panel, steps)
        return pd.Series(np.concatenate(values)[order], index, name="filled").infer_objects()

    def completed(self) -> "Fit":
        """The same parameters on the series that EM-Viterbi filled, scored as if all observed."""
        if self._filled is None:
            raise ValueError(
                "Only a fit with method='em-viterbi', on its own data, has filled values. Use "
                "impute() for the distribution of the gaps."
            )
        return self._on(self._filled)

    def bootstrap(
        self,
        n_replicates: int = 1_000,
        *,
        n_starts: int = 1,
        start: str = "inside",
        tol: float = 1e-6,
        max_iter: int = 10_000,
        random_seed: Seed = None,
        cores: int | None = None,
        executor: object = None,
        progressbar: bool | None = None,
    ) -> Bootstrap:
        """The parametric bootstrap: refit series simulated with the data's lengths and gaps.

        Parameters
        ----------
        n_replicates : int
        n_starts : int
            Baum-Welch starts for each replicate. The first is at this fit, and the rest random.
        start : {"inside", "estimate"}
            Where that first start is: just inside the boundary, or exactly at the estimate, from
            which EM can hardly leave a zero.
        tol, max_iter
            As in `HMM.fit`. An EM-Viterbi fit's replicates use its own settings.
        random_seed : int or Generator, optional
        cores, executor, progressbar
            Threads to use (all cores by default), or a `concurrent.futures` executor or Dask
            `Client`. Neither changes the result.
        """
        workers = Workers(cores, executor, progressbar)
        search = Search(whole_number("n_starts", n_starts), tol, whole_number("max_iter", max_iter))
        inside = one_of("start", start, ("inside", "estimate")) == "inside"
        result = self._bootstrap(n_replicates, search, inside, seed_sequence(random_seed), workers)
        warn(result._problems)
        return result

    def wald(self, *, random_seed: Seed = 0) -> Wald:
        """Wald intervals, from the observed information on the unconstrained scale.

        They are quick, and poor for short series and near a boundary.

        Parameters
        ----------
        random_seed : int or Generator
            For the draws that predictions average over. The intervals are not random.
        """
        chart, covariance = inverse_information(self._problem(), self._values)
        return Wald.around(
            self, chart, covariance, np.random.default_rng(seed_sequence(random_seed))
        )

    def _bootstrap(
        self, n: int, search: Search, inside: bool, seed: np.random.SeedSequence, workers: Workers
    ) -> Bootstrap:
        n = whole_number("n_replicates", n)
        size = sum(value.size for value in self._values.values())
        check_cells(n * size, f"{n:,} replicates", "Ask for fewer.")
        observations = self._predictable if self._em_viterbi else self._observations
        refit = Refit(
            self._problem(), observations, self._values, self._em_viterbi or search, inside
        )
        return Bootstrap.of(self, refit.run(n, seed, workers))

    def _problem(self) -> Problem:
        refuse_pooled(self._structure.pooled)
        check_fittable(self._structure, self._observations)
        return Problem.of(self._structure, self._observations)

    @property
    def _has_data(self) -> bool:
        return bool(self.n_obs) or self._observations.known is not None

    @property
    def _log_n(self) -> float:
        return float(np.log(max(self.n_obs, 1)))

    def _on(self, panel: Panel) -> Self:
        observations = self._structure.observe(panel)
        return replace(
            self, _panel=panel, _known_observations=observations, _filled=None, _known_loglik=None
        )

    def _renumbered(self, order: np.ndarray) -> Self:
        collapsed = tuple(np.flatnonzero(np.isin(order[0], self.collapsed)).tolist())
        return replace(super()._renumbered(order), collapsed=collapsed)


def refuse_pooled(pooled: bool) -> None:
    """Effects by group have no likelihood to maximise without integrating them out."""
    if pooled:
        raise ValueError(
            "Partially pooled effects such as (1 | ID) are Bayesian only: use model.sample(). "
            "For a separate classical effect of each sequence, write C(ID) in the formula."
        )
