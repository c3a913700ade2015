"""How often each kind of interval holds the truth, on data like the user's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.binding.simulate import simulate
from bayeshmm.classical.health import NoAnswerError
from bayeshmm.classical.search import Search
from bayeshmm.display import Card, Displayed
from bayeshmm.parallel import SERIAL, Workers
from bayeshmm.results import estimation, sampling
from bayeshmm.results.base import one_of
from bayeshmm.results.estimates import check_prob
from bayeshmm.results.fit import Fit, refuse_pooled
from bayeshmm.results.frames import with_observations
from bayeshmm.results.notes import listing
from bayeshmm.results.options import sampler_options
from bayeshmm.results.result import Result
from bayeshmm.seeds import Seed, seed_sequence
from bayeshmm.spec import whole_number
from bayeshmm.studies.compare import intervals, rows_to_plot

METHODS = ("bootstrap", "posterior", "wald")
# An estimate that EM has left this near a true value on the boundary has found it.
_NEAR = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Coverage(Displayed):
    """The outcome of `coverage`.

    Attributes
    ----------
    table : DataFrame
        A row for each parameter. Columns are by method, then `coverage`, its Monte Carlo error
        `mc_error`, the mean `width`, and `n_intervals`. A series that gives no interval is a miss.
    truth : Series
        The values that the series were simulated from.
    intervals : DataFrame
        Every `lower` and `upper`, by series and parameter.
    n_divergent : int
        The number of posterior runs that had a divergence.
    prob : float
    n_datasets : int
    """

    table: pd.DataFrame
    truth: pd.Series
    intervals: pd.DataFrame
    n_divergent: int
    prob: float
    n_datasets: int

    def plot(self, *, var_names: str | Sequence[str] | None = None, ax: Any = None) -> Any:
        """Each parameter's coverage beside the nominal one, and the methods' relative widths.

        Parameters
        ----------
        var_names
            As in `Comparison.plot`.
        ax : Axes or pair of Axes, optional
            For the coverage, and for the widths if there are several methods.

        Returns
        -------
        Figure, or `ax` if it was given
        """
        from bayeshmm.plots.studies import plot_coverage

        return plot_coverage(rows_to_plot(self.table, var_names), self.prob, ax)

    def _card(self) -> Card:
        def statistic(name: str) -> Any:
            return self.table.xs(name, axis=1, level=1).rename_axis(index=None)

        held, error = (statistic(name).map("{:.2f}".format) for name in ("coverage", "mc_error"))
        notes = [
            f"{method} gave no interval for some parameter on as many as {lacking} of the series, "
            "which count as misses."
            for method, lacking in (self.n_datasets - statistic("n_intervals").min()).items()
            if lacking
        ]
        if len(edge := self.truth.index[_on_edge(self.truth)]):
            notes.append(
                f"The truth is exactly 0 or 1 for {listing(list(edge))}, which a posterior or Wald "
                "interval can approach but seldom hold."
            )
        if self.n_divergent:
            notes.append(f"{self.n_divergent} of the posterior runs had divergences.")
        facts = {"nominal": f"{self.prob:g}", "simulated series": f"{self.n_datasets:,}"}
        caption = "The share of intervals that hold the truth, and its Monte Carlo error."
        return Card("Coverage", facts, held + " ± " + error, caption, notes)


def coverage(
    fit: Fit,
    *,
    methods: str | Sequence[str] = ("bootstrap", "posterior"),
    priors: Mapping[str, Any] | None = None,
    n_datasets: int = 200,
    prob: float = 0.9,
    kind: str = "eti",
    var_names: str | Sequence[str] | None = None,
    n_replicates: int = 500,
    draws: int = 500,
    tune: int = 500,
    chains: int = 2,
    random_seed: Seed = None,
    cores: int | None = None,
    executor: object = None,
    progressbar: bool | None = None,
) -> Coverage:
    """Simulate series like the data, and count how often each kind of interval holds the truth.

    Each series is treated as the user's was: it is fitted from fresh starts, and the default
    priors follow its own scale. The PyMC model is compiled once.

    Parameters
    ----------
    fit : Fit
        Its parameters are the truth, and its data gives the lengths, gaps and covariates.
    methods : sequence of {"bootstrap", "posterior", "wald"}
    priors : dict, optional
        As in `HMM.sample`.
    n_datasets : int
    prob, kind, var_names
        As in `compare`.
    n_replicates, draws, tune, chains : int
        The size of each series' bootstrap and posterior.
    random_seed, cores, executor, progressbar
        As in `HMM.fit`.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"coverage takes a Fit, as the truth, not {type(fit).__name__}.")
    check_prob(prob)
    chosen = [
        one_of("methods", m, METHODS) for m in ([methods] if isinstance(methods, str) else methods)
    ]
    if not chosen:
        raise ValueError(f"methods is empty: choose among {METHODS}.")
    refuse_pooled(fit._structure.pooled and set(chosen) != {"posterior"})
    workers, sampler = Workers(cores, executor, progressbar), None
    if "posterior" in chosen:
        from bayeshmm.bayes import given_priors

        priors = given_priors.check(fit._structure, priors)
        sampler = sampler_options(SERIAL, draws, tune, chains)
    truth = intervals(fit, fit, prob, kind, var_names).estimate.rename("truth")
    n_replicates = whole_number("n_replicates", n_replicates)
    study = _Study(
        fit, tuple(dict.fromkeys(chosen)), n_replicates, sampler, priors, prob, kind, truth.index
    )
    seeds = seed_sequence(random_seed).spawn(whole_number("n_datasets", n_datasets))
    bounds, divergent = zip(
        *workers.map(partial(_one_series, study), seeds, description="Coverage"), strict=True
    )

    lower, upper = np.moveaxis(np.array(bounds), -1, 0)  # Each (series, parameter, method).
    true = truth.to_numpy()[:, None]
    slack = _NEAR * _on_edge(truth)[:, None]
    held = ((lower - slack <= true) & (true <= upper + slack)).mean(axis=0)
    n_intervals = np.count_nonzero(~np.isnan(lower), axis=0)
    with np.errstate(all="ignore"):
        width = np.nansum(np.where(upper == lower, 0.0, upper - lower), axis=0) / n_intervals
    statistics = {
        "coverage": held,
        "mc_error": np.sqrt(held * (1 - held) / n_datasets),
        "width": width,
        "n_intervals": n_intervals,
    }
    table = pd.DataFrame(
        {
            (m, name): value[:, i]
            for i, m in enumerate(study.methods)
            for name, value in statistics.items()
        },
        truth.index,
    ).rename_axis(columns=["method", "statistic"])
    every = pd.DataFrame(
        np.reshape(bounds, (n_datasets * len(truth), -1)),
        pd.MultiIndex.from_product([range(n_datasets), truth.index], names=["series", "parameter"]),
        pd.MultiIndex.from_product([study.methods, ["lower", "upper"]]),
    )
    return Coverage(table, truth, every, sum(divergent), prob, n_datasets)


def _on_edge(truth: pd.Series) -> np.ndarray:
    """Which of the chain's true probabilities are exactly 0 or 1."""
    probability = truth.index.str.contains(r"(?:transition|initial|stationary)\[")
    return probability & truth.isin([0, 1]).to_numpy()


@dataclass(frozen=True)
class _Study:
    truth: Fit
    methods: tuple[str, ...]
    n_replicates: int
    sampler: Any
    priors: Mapping[str, Any] | None
    prob: float
    kind: str
    rows: pd.Index


def _one_series(study: _Study, seed: np.random.SeedSequence) -> tuple[np.ndarray, bool]:
    """(parameter, method, 2) bounds for one simulated series, and whether NUTS diverged."""
    truth, (for_data, for_fit, for_bootstrap, for_posterior) = (
        study.truth,
        seed_sequence(seed).spawn(4),
    )
    structure, rng = truth._structure, np.random.default_rng(for_data)
    series = simulate(structure, truth._values, truth._observations, 1, rng)[1]
    panel = with_observations(structure, truth._panel, series)
    bounds = np.full((len(study.rows), len(study.methods), 2), np.nan)
    fit, divergent = None, False
    # States are matched on this series: the truth's own data may be a mere placeholder.
    truth = truth._on(panel)
    for index, method in enumerate(study.methods):
        result: Result
        try:
            if method == "posterior":
                posterior = sampling.sample(
                    truth.model, panel, study.sampler, study.priors, for_posterior, diagnose=False
                )
                divergent = posterior.n_divergences > 0
                # The truth's numbering holds, even where the priors have their own.
                result = replace(posterior, _kinds=truth._symmetry.kinds)
            else:
                fit = fit or estimation.fit(
                    truth.model, panel, Search(), for_fit, None, truth._em_viterbi
                )
                if method == "wald":
                    result = fit.wald()
                else:
                    result = fit._bootstrap(
                        study.n_replicates, Search(1, 1e-6), True, for_bootstrap, SERIAL
                    )
        except NoAnswerError:
            continue
        table = intervals(result.align(truth), truth, study.prob, study.kind, list(truth._labelled))
        bounds[:, index] = table.reindex(study.rows)[["lower", "upper"]]
    return bounds, divergent
