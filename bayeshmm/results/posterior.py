"""Draws from the posterior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayeshmm.labels import Symmetry
from bayeshmm.parallel import Workers
from bayeshmm.parameters import Params, n_sets
from bayeshmm.results.base import explains_impossible_data, one_of
from bayeshmm.results.convergence import mixing, sampling_problems
from bayeshmm.results.notes import warn
from bayeshmm.results.result import Result
from bayeshmm.seeds import Seed, seed_sequence
from bayeshmm.spec import whole_number

if TYPE_CHECKING:
    import xarray as xr

_MOST_UNASKED_TERMS = 5_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result):
    """Draws from the posterior, with states matched to the point fit's. Made by `HMM.sample`.

    Attributes
    ----------
    priors : dict
        The priors that were given in place of defaults, each as a name and constants:
        ``{"mu": {"distribution": "Gamma", "parameters": {"alpha": 2.0, "beta": 0.1}}}``.
    """

    _stats: Params
    """(chains, draws) sampler statistics."""
    _kinds: np.ndarray
    """(K,) states of different kinds are told apart by a prior or a constraint."""
    priors: dict[str, Any]

    @property
    def n_divergences(self) -> int:
        """The number of divergent transitions after tuning."""
        return int(self._stats["diverging"].sum())

    @cached_property
    def idata(self) -> "xr.DataTree":
        """ArviZ data: `posterior`, `sample_stats`, `observed_data` and `log_likelihood`.

        The last holds leave-one-out terms for ``az.loo`` and ``az.compare``. It is left out under
        autoregression, and past 5 million draws times steps: see `to_idata`. Variables that the
        model fixes outright are in `params` alone.
        """
        return self.to_idata()

    @explains_impossible_data
    def to_idata(
        self,
        *,
        log_likelihood: str | None = "auto",
        predictive: bool | str = False,
        prior_draws: int = 500,
        priors: Mapping[str, Any] | None = None,
        random_seed: Seed = None,
    ) -> "xr.DataTree":
        """ArviZ data, with the groups that take time or memory to compute.

        Groups of data leave out the gaps, and hold categories as codes 0, 1, ... After `with_data`
        or `append`, they are for the new data.

        Parameters
        ----------
        log_likelihood : {"auto", "step", "sequence", "forecast", None}
            The terms of that group. "step" is each observed step's exact log-density given all
            other observations, which does not hold under autoregression. "sequence" is each
            sequence's log-likelihood. "forecast" is each step's given the earlier ones, which suits
            ``az.lfo_cv`` but not ``az.loo``. "auto" is "step" where that holds and draws times
            steps are at most 5 million, or else None.
        predictive : bool, "prior" or "posterior"
            Add `prior` and `prior_predictive`, `posterior_predictive`, or all three, for ArviZ's
            ``plot_ppc_*`` functions. Each predictive draw is a new series with its own states.
        prior_draws : int
            The size of the prior groups.
        priors : dict, optional
            Needed only for an unusual prior, which the record in `priors` cannot rebuild.
        random_seed : int or Generator, optional
        """
        from bayeshmm.results import inference_data, pointwise

        groups = {}
        if log_likelihood == "auto":
            lagged = any(block.family.n_lags for block in self._structure.blocks)
            large = n_sets(self._values) * self._panel.n_steps > _MOST_UNASKED_TERMS
            log_likelihood = None if lagged or large else "step"
        if log_likelihood:
            by = one_of("log_likelihood", log_likelihood, ("step", "sequence", "forecast"))
            groups["log_likelihood"] = pointwise.log_likelihood(self, by)

        wanted = ["prior", "posterior"] * bool(predictive)
        if isinstance(predictive, str):
            wanted = [one_of("predictive", predictive, ("prior", "posterior"))]
        for_prior, for_posterior = np.random.default_rng(seed_sequence(random_seed)).spawn(2)
        if "posterior" in wanted:
            groups["posterior_predictive"] = inference_data.predictive(
                self, self._values, self._sample_shape, for_posterior
            )
        if "prior" in wanted:
            shape = 1, whole_number("prior_draws", prior_draws)
            params = self._prior_draws(shape[1], priors, for_prior)
            groups["prior"] = inference_data.parameters(self, params, shape)
            groups["prior_predictive"] = inference_data.predictive(self, params, shape, for_prior)
        return inference_data.draws_tree(self, self.params, **groups)

    def loo(self, by: str = "step", *, pointwise: bool = True) -> Any:
        """Leave-one-out cross-validation, by ``az.loo``.

        The result goes into ``az.compare``. It assumes that the draws were sampled from this data:
        to score other data, use ``with_data(new).one_step()``.

        Parameters
        ----------
        by : {"step", "sequence"}
            What is left out. A step scores interpolation, and is refused under autoregression; to
            score forecasts, use `lfo_cv`.
        pointwise : bool
            Keep each term and its Pareto k.

        Returns
        -------
        ELPDData
            With `elpd`, `se` and `p`.
        """
        from arviz_stats import loo

        by = one_of("by", by, ("step", "sequence"))
        if by == "sequence" and len(self._panel.ends) < 2:
            raise ValueError("Leaving out a sequence needs several. Use by='step', or lfo_cv().")
        return loo(self.to_idata(log_likelihood=by), pointwise=pointwise)

    def lfo_cv(
        self,
        min_observations: int,
        forecast_horizon: int = 1,
        *,
        method: str = "approx",
        k_threshold: float = 0.7,
        pointwise: bool = True,
        priors: Mapping[str, Any] | None = None,
        random_seed: Seed = None,
        cores: int | None = None,
        progressbar: bool | None = False,
        **sampler: Any,
    ) -> Any:
        """Leave-future-out cross-validation, by ``az.lfo_cv``. It holds under autoregression.

        Each refit masks the future, and has this posterior's priors; default ones follow the scale
        of the past alone. Several sequences are taken together, in order of time.

        Parameters
        ----------
        min_observations : int
            How many observed steps the first fit gets. Gaps do not count.
        forecast_horizon : int
            How many observed steps are predicted jointly from each origin.
        method : {"approx", "exact"}
            Refit when importance sampling fails, or at every origin.
        k_threshold : float
            The Pareto k at which it has failed.
        pointwise : bool
            Keep each origin's term.
        priors : dict, optional
            As in `to_idata`.
        random_seed, cores, progressbar, **sampler
            For the refits, as in `HMM.sample`. `draws` and `chains` default to this posterior's.

        Returns
        -------
        ELPDDataLFO
            With `elpd`, `se` and `n_refits`. ``az.compare`` takes results with equal settings.
        """
        from arviz_stats import lfo_cv

        from bayeshmm.results.options import sampler_options
        from bayeshmm.results.refitting import Refitter

        chains, draws = self._sample_shape
        options = {"chains": chains, "draws": draws, **sampler}
        settings = sampler_options(Workers(cores, None, progressbar), **options)
        refitter = Refitter(self, settings, priors, seed_sequence(random_seed))
        scores = lfo_cv(
            refitter.idata_orig, refitter, min_observations, forecast_horizon,
            time_dim=refitter.time_dim, pointwise=pointwise, method=method, k_threshold=k_threshold,
        )  # fmt: skip
        warn(refitter.problems())
        return scores

    def _prior_draws(
        self, n: int, priors: Mapping[str, Any] | None, rng: np.random.Generator
    ) -> Params:
        from bayeshmm.bayes import given_priors
        from bayeshmm.bayes.prior_draws import prior_draws
        from bayeshmm.results.sampling import prior_scales

        priors = given_priors.restore(self._structure, self.priors, priors)
        structure, observations = self._structure, self._observations
        scales = prior_scales(structure, self._panel, observations)
        return prior_draws(structure, observations, scales, priors, self._symmetry, n, rng)

    @property
    def _sample_shape(self) -> tuple[int, ...]:
        return self._stats["diverging"].shape

    @property
    def _point(self) -> None:
        return None

    @cached_property
    def _symmetry(self) -> Symmetry:
        return Symmetry.of(self._structure, self._observations, [self._kinds])

    def _boundary_note(self) -> list[str]:
        return []

    def _qualifiers(self) -> pd.DataFrame:
        return mixing(self._columns(self._labelled), self._sample_shape, tails=True)

    @cached_property
    def _mixing(self) -> pd.DataFrame:
        """The diagnostics of the sampled parameters, once their states are matched."""
        own = {n: v for n, v in self._labelled.items() if n in self._structure.slots}
        return mixing(self._columns(own), self._sample_shape)

    def _diagnose(self) -> list[str]:
        return sampling_problems(self._mixing, self._stats["diverging"])

    def _renumbered(self, order: np.ndarray) -> Self:
        return replace(super()._renumbered(order), _kinds=self._kinds[order[0]])
