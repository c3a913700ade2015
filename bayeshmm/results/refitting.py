"""Refits of a posterior on its past, as ArviZ's leave-future-out cross-validation asks for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import SamplingWrapper

from bayeshmm.bayes import given_priors
from bayeshmm.bayes.sampling import Sampler
from bayeshmm.data import Panel
from bayeshmm.results import pointwise, sampling
from bayeshmm.results.posterior import Posterior

# A refit on a short past gives one score, not intervals, so it is held to less than `sample` is.
_LARGEST_R_HAT = 1.1


class Refitter(SamplingWrapper):
    """Samples a posterior's model again, with the later observations turned into gaps."""

    def __init__(
        self,
        posterior: Posterior,
        sampler: Sampler,
        priors: Mapping[str, Any] | None,
        seed: np.random.SeedSequence,
    ) -> None:
        super().__init__(posterior.model, posterior.to_idata(log_likelihood="forecast"))
        self._posterior, self._sampler, self._seed = posterior, sampler, seed
        self._priors = given_priors.restore(posterior._structure, posterior.priors, priors)
        self._steps = pointwise.forecast_steps(posterior)
        self._rank = np.argsort(pointwise.time_order(posterior))
        self._r_hats: list[float] = []
        self.time_dim = _terms(self.idata_orig).dims[-1]

    def sel_observations(self, idx: np.ndarray) -> tuple[Panel, np.ndarray]:
        """The data before the first of these observations, and their positions."""
        structure, panel = self._posterior._structure, self._posterior._panel
        future = self._rank >= self._rank[self._steps[np.min(idx)]]
        categories = [block.categories for block in structure.blocks for _ in block.columns]
        past = {}
        for name, labels, y in zip(
            panel.observed, categories, self._posterior._observations.columns(), strict=True
        ):
            past[name] = np.where(future, np.nan, y[0])
            if labels is not None:  # A category that first occurs later must keep its place.
                codes = np.nan_to_num(past[name], nan=-1).astype(int)
                past[name] = pd.Categorical.from_codes(codes, pd.Index(labels, tupleize_cols=False))
        if (known := structure.spec.known_states) is not None:
            past[known] = np.where(future, np.nan, panel.numbers(known))
        return panel.with_numbers(past), idx

    def sample(self, modified_observed_data: Panel) -> Posterior:
        """The posterior given that data."""
        (seed,) = self._seed.spawn(1)
        try:
            refit = sampling.sample(
                self.model,
                modified_observed_data,
                self._sampler,
                self._priors,
                seed,
                diagnose=False,
            )
        except ValueError as error:
            raise ValueError(
                f"The model cannot be fitted to the past alone, so raise min_observations. {error}"
            ) from error
        self._r_hats.append(refit._mixing.r_hat.max())
        return refit

    def problems(self) -> list[str]:
        """What the user should know of the refits so far."""
        unmixed = [r_hat for r_hat in self._r_hats if r_hat > _LARGEST_R_HAT]
        if not unmixed:
            return []
        return [
            f"The chains have not mixed in {len(unmixed)} of {len(self._r_hats)} refits: R-hat is "
            f"up to {max(unmixed):.2f}. Raise min_observations or draws, or use fewer states."
        ]

    def get_inference_data(self, fitted_model: Posterior) -> xr.DataTree:
        """A refit's draws, and their terms for all of the data."""
        return fitted_model._on(self._posterior._panel).to_idata(log_likelihood="forecast")

    def log_likelihood__i(self, excluded_obs: np.ndarray, idata__i: xr.DataTree) -> xr.DataArray:
        """Each excluded observation's log-density given the earlier ones."""
        return _terms(idata__i).isel({self.time_dim: excluded_obs})


def _terms(tree: xr.DataTree) -> xr.DataArray:
    (terms,) = tree["log_likelihood"].data_vars.values()
    return terms
