"""The bootstrap test of one number of states against another."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeshmm.binding.cells import Observations
from bayeshmm.binding.simulate import simulate
from bayeshmm.classical.bootstrap import task_sizes
from bayeshmm.classical.health import NoAnswerError, collapsed
from bayeshmm.classical.problem import Problem
from bayeshmm.classical.search import Search
from bayeshmm.display import Card, Displayed
from bayeshmm.parallel import Workers
from bayeshmm.parameters import Params
from bayeshmm.results.fit import Fit
from bayeshmm.seeds import Seed, seed_sequence
from bayeshmm.spec import whole_number

# Statistics this close are equal, as far as the search can tell.
_TIE = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodRatioTest(Displayed):
    """The outcome of `likelihood_ratio_test`.

    Attributes
    ----------
    statistic : float
        Twice the gain in log-likelihood on the data, as the test's own search found it.
    p_value : float
        ``(1 + replicates at least as large) / (n_replicates + 1)``.
    replicates : ndarray
        The statistic on each series simulated from the null fit.
    n_states : tuple
        Of the null and of the alternative.
    """

    statistic: float
    p_value: float
    replicates: np.ndarray
    n_states: tuple[object, object]

    def plot(self, *, ax: Any = None) -> Any:
        """The statistic on the data, over a histogram of the replicates.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Figure, or `ax` if it was given
        """
        from bayeshmm.plots.studies import plot_test

        return plot_test(self.replicates, self.statistic, self.p_value, ax)

    def _card(self) -> Card:
        least = self.p_value * (len(self.replicates) + 1) < 1.5
        facts = {
            "states": "{} against {}".format(*self.n_states),
            "statistic": f"{self.statistic:.3f}",
            "p-value": f"{self.p_value:.4f}" + ", the least that these replicates allow" * least,
            "replicates": f"{len(self.replicates):,}",
        }
        return Card("Bootstrap likelihood-ratio test", facts)


def likelihood_ratio_test(
    null_fit: Fit,
    alternative_fit: Fit,
    *,
    n_replicates: int = 499,
    n_starts: int = 8,
    random_seed: Seed = None,
    cores: int | None = None,
    executor: object = None,
    progressbar: bool | None = None,
) -> LikelihoodRatioTest:
    """Test a number of states against a larger one, by parametric bootstrap.

    The level holds only if the data and the replicates get the same search, so both models are
    refitted to the data too, and the statistic can differ from that of the two fits.

    Parameters
    ----------
    null_fit, alternative_fit : Fit
        Fits to the same data, the second with more parameters.
    n_replicates : int
    n_starts : int
        The starts for each model on each series.
    random_seed, cores, executor, progressbar
        As in `HMM.fit`.
    """
    workers, n = Workers(cores, executor, progressbar), whole_number("n_replicates", n_replicates)
    _check_pair(null_fit, alternative_fit)
    test = _Test(
        (null_fit._problem(), alternative_fit._problem()),
        (null_fit._observations, alternative_fit._observations),
        null_fit._values,
        Search(whole_number("n_starts", n_starts), tol=1e-5, max_iter=1_000),
    )
    sizes = task_sizes(n + 1, test.problems[1].data.cells_per_set * n_starts)
    seeds = seed_sequence(random_seed).spawn(len(sizes))
    tasks = list(zip(sizes, seeds, [True] + [False] * (len(sizes) - 1), strict=True))
    parts = workers.map(partial(_statistics, test), tasks, description="Test", sizes=sizes)
    statistic, replicates = np.split(np.concatenate(parts), [1])
    if np.isnan(statistic[0]):
        raise NoAnswerError(
            f"A state collapsed in all {n_starts} refits of the data. Raise n_starts."
        )
    replicates = np.nan_to_num(replicates)  # A replicate with no sound fit shows no further state.
    p_value = (1 + np.count_nonzero(replicates >= statistic - _TIE)) / (n + 1)
    states = null_fit.model.n_states, alternative_fit.model.n_states
    return LikelihoodRatioTest(float(statistic[0]), float(p_value), replicates, states)


def _check_pair(null: Fit, alternative: Fit) -> None:
    if not (isinstance(null, Fit) and isinstance(alternative, Fit)):
        raise TypeError("likelihood_ratio_test takes two results of HMM.fit.")
    if (
        not null._observations.same_values(alternative._observations)
        or null.n_obs != alternative.n_obs
    ):
        raise ValueError("The two fits must be to the same observations.")
    for fit in (null, alternative):
        if fit.collapsed:
            raise NoAnswerError(
                f"In the fit with {fit.model.n_states} states, a state has collapsed onto one or a "
                "few values, so its likelihood cannot be compared. Check the data for outliers "
                "and repeated values, or share the scale between states."
            )
    if alternative.n_params <= null.n_params:
        raise ValueError(
            f"The alternative has {alternative.n_params} parameters and the null {null.n_params}. "
            "Give the smaller model first."
        )


@dataclass(frozen=True)
class _Test:
    problems: tuple[Problem, Problem]
    observations: tuple[Observations, Observations]
    null_estimate: Params
    search: Search


@np.errstate(all="ignore")
def _statistics(test: _Test, task: tuple[int, np.random.SeedSequence, bool]) -> np.ndarray:
    """The statistic on some simulated series. In the first task, the data is the first of them."""
    n, seed, with_data = task
    rng, data = np.random.default_rng(seed), test.observations[0]
    simulated = simulate(test.problems[0].structure, test.null_estimate, data, n, rng)[1]
    values, known = [cells.y for cells in simulated.cells], simulated.known
    if with_data:
        for y, cells in zip(values, data.cells, strict=True):
            y[0] = cells.y[0]
        if known is not None and data.known is not None:
            known[0] = data.known[0]
    logliks = []
    for problem, own in zip(test.problems, test.observations, strict=True):
        series = replace(problem.structure.with_values(own, values), known=known)
        problem = problem.on(series)
        run = test.search.run(problem, series, rng, exact_effort=True)
        logliks.append(np.where(collapsed(problem, run.params).any(axis=1), np.nan, run.loglik))
    statistics = 2 * (logliks[1] - logliks[0])
    return np.where(np.isfinite(statistics), np.maximum(statistics, 0.0), np.nan)
