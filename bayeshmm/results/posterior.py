"""Draws from the posterior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayeshmm.labels import Symmetry
from bayeshmm.parameters import Params
from bayeshmm.results.notes import listing
from bayeshmm.results.result import Result

if TYPE_CHECKING:
    import xarray as xr

_LARGEST_R_HAT = 1.01
_LEAST_ESS_PER_CHAIN = 100


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result):
    """Draws from the posterior, with states matched to the point fit's. Made by `HMM.sample`.

    Attributes
    ----------
    priors : dict
        The priors that were given in place of defaults, each as a name and constants.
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
        """ArviZ data."""
        from bayeshmm.results.inference_data import draws_tree

        return draws_tree(self, self.params)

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
        return self._mixing(self._labelled, tails=True)

    def _mixing(self, labelled: Any, *, tails: bool = False) -> pd.DataFrame:
        from arviz_stats.base import array_stats

        names, values = self._columns(labelled)
        draws = values.T.reshape(len(names), *self._sample_shape)
        varying = draws.max(axis=(1, 2)) > draws.min(axis=(1, 2))
        table = pd.DataFrame(np.nan, pd.Index(names, name="parameter"), ["r_hat", "ess_bulk"])
        draws = draws[varying]
        if draws.shape[2] >= 8:
            # A lone chain is checked against itself, half against half.
            halves = (
                draws
                if draws.shape[1] > 1
                else draws[:, 0, : draws.shape[2] // 2 * 2].reshape(len(draws), 2, -1)
            )
            table.loc[varying, "r_hat"] = array_stats.rhat(halves)
            table.loc[varying, "ess_bulk"] = array_stats.ess(draws, method="bulk")
            if tails:
                table.loc[varying, "ess_tail"] = array_stats.ess(
                    draws, method="tail", prob=(0.05, 0.95)
                )
        return table

    def _diagnose(self) -> list[str]:
        """Check the relabelled draws: nutpie itself warns of nothing."""
        own = {n: v for n, v in self._labelled.items() if n in self._structure.slots}
        table, (chains, draws) = self._mixing(own), self._sample_shape
        problems = []
        if (unmixed := table.r_hat > _LARGEST_R_HAT).any():
            problems.append(
                f"The chains have not mixed: R-hat is up to {table.r_hat.max():.3f}, for "
                f"{listing(list(table.index[unmixed]), 4)}. Use more draws, or fewer states."
            )
        if (scarce := table.ess_bulk < _LEAST_ESS_PER_CHAIN * chains).any():
            problems.append(
                f"The effective sample size is as low as {table.ess_bulk.min():.0f}, for "
                f"{listing(list(table.index[scarce]), 4)}. Use more draws."
            )
        if self.n_divergences:
            problems.append(
                f"There were {self.n_divergences} divergences in {chains * draws} draws, so part of "
                "the posterior may be missed. Raise target_accept, or use fewer states."
            )
        return problems

    def _renumbered(self, order: np.ndarray) -> Self:
        return replace(super()._renumbered(order), _kinds=self._kinds[order[0]])
