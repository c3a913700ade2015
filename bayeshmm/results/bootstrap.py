"""The replicates of a parametric bootstrap."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayeshmm.binding.public import Labelled, to_public
from bayeshmm.classical.bootstrap import Replicates
from bayeshmm.labels import matching_cost, permute, tidy, unwrap
from bayeshmm.parameters import Params, take
from bayeshmm.results.result import Result

if TYPE_CHECKING:
    import xarray as xr

_TOLERATED_SHARE = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Result):
    """Refits of simulated series, with states matched to the fit's. Made by `Fit.bootstrap`.

    A replicate gives no value for a state that it never visits, no spread for a state that
    collapses, and nothing at all if it did not converge. Those entries of `params` are NaN, and
    `summary` counts the usable replicates of each parameter. `idata` and the averaged answers use
    the complete replicates.
    """

    _estimate: Params
    _converged: np.ndarray
    """(B,)"""
    _unvisited: np.ndarray
    """(B, K)"""
    _collapsed: np.ndarray
    """(B, K)"""

    @classmethod
    def of(cls, fit: Result, replicates: Replicates) -> "Bootstrap":
        """Match the replicates' states to those of `fit`."""
        structure, observations = fit._structure, fit._observations
        # A failed replicate can hold anything, and is never reported.
        finite = np.logical_and.reduce(
            [np.isfinite(v).reshape(len(v), -1).all(axis=1) for v in replicates.params.values()]
        )
        for name, value in replicates.params.items():
            value[~finite] = fit._values[name]
        probs = fit._trellis(fit._values).smoothed()[0]
        with np.errstate(all="ignore"):
            order = fit._symmetry.cheapest(
                matching_cost(structure, replicates.params, observations, probs)
            )
        params = unwrap(
            structure, tidy(structure, permute(structure, replicates.params, order)), fit._values
        )
        unvisited, collapsed = (np.take_along_axis(flag, order, axis=1) for flag in replicates[2:])
        result = cls(
            structure, fit._panel, params, fit._values, replicates.converged & finite, unvisited,
            collapsed & ~unvisited, _known_observations=observations,
        )  # fmt: skip
        serious = (1 - result._complete.mean()) > _TOLERATED_SHARE
        accounts = tuple(result._accounts())
        remarks = (
            *fit._problems,
            *fit._remarks,
            *accounts * (not serious),
        )  # The fit has warned already.
        return replace(result, _problems=accounts * bool(serious), _remarks=remarks)

    @property
    def n_replicates(self) -> int:
        """The number of series that were simulated."""
        return len(self._converged)

    @property
    def n_failed(self) -> int:
        """The number of replicates whose refit did not converge."""
        return int(np.count_nonzero(~self._converged))

    @property
    def n_complete(self) -> int:
        """The number of replicates with a value for every parameter."""
        return int(np.count_nonzero(self._complete))

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The complete replicates as ArviZ data: a `posterior` group with one chain."""
        from bayeshmm.results.inference_data import draws_tree

        return draws_tree(
            self, self._dataset(to_public(self._structure, self._draws), (1, self.n_complete))
        )

    def cov(self) -> pd.DataFrame:
        """The covariance of the estimates, each pair over the replicates usable for both."""
        names, values = self._columns(self._labelled)
        kept = [name.partition("[")[0] in self._structure.slots for name in names]
        return pd.DataFrame(values, columns=names).loc[:, kept].cov()

    @cached_property
    def _complete(self) -> np.ndarray:
        return self._converged & ~(self._unvisited | self._collapsed).any(axis=1)

    @cached_property
    def _draws(self) -> Params:  # type: ignore[override]
        if not self._complete.any():
            raise ValueError(f"No replicate is complete. {' '.join(self._accounts())}")
        return take(self._values, self._complete)

    @cached_property
    def _centre(self) -> Params:
        return super()._centre if self._complete.any() else self._estimate

    @property
    def _sample_shape(self) -> tuple[int, ...]:
        return 1, self.n_replicates

    @property
    def _point(self) -> Params:
        return self._estimate

    @cached_property
    def _labelled(self) -> Labelled:
        # A collapsed state still has a place and a part in the chain; only its shape is lost.
        shapes = {
            block.slot_name(parameter)
            for block in self._structure.blocks
            for parameter in block.family.parameters
            if parameter.role != "location" and parameter.name != "mu"
        }
        masked: Labelled = {}
        for name, (dims, value) in to_public(self._structure, self._values).items():
            lost = self._unvisited | (self._collapsed & (name in shapes))
            mask = _undetermined(name, dims, lost, self.model.n_states)
            mask = mask | ~self._converged.reshape(-1, *[1] * (mask.ndim - 1))
            masked[name] = (
                dims,
                np.where(mask.reshape(mask.shape + (1,) * (value.ndim - mask.ndim)), np.nan, value),
            )
        return masked

    def _qualifiers(self) -> pd.DataFrame:
        usable = np.count_nonzero(~np.isnan(self._columns(self._labelled).values), axis=0)
        return super()._qualifiers().assign(n_usable=usable)

    def _accounts(self) -> list[str]:
        events = [f"{self.n_failed:,} did not converge"] * (self.n_failed > 0)
        for flags, verb in ((self._unvisited, "never visit"), (self._collapsed, "collapse")):
            events += [
                f"{n:,} {verb}{'s' * int(n == 1)} state {state}"
                for state, n in enumerate(flags.sum(axis=0))
                if n
            ]
        if not events:
            return []
        return [
            f"Of {self.n_replicates:,} replicates, {', '.join(events)}. These give no value for "
            "the parameters concerned, whose intervals rest on the others: see n_usable in "
            "summary()."
        ]

    def _renumbered(self, order: np.ndarray) -> Self:
        return replace(
            super()._renumbered(order),
            _estimate=permute(self._structure, self._estimate, order),
            _unvisited=self._unvisited[:, order[0]],
            _collapsed=self._collapsed[:, order[0]],
        )


def _undetermined(name: str, dims: tuple[str, ...], lost: np.ndarray, n_states: Any) -> np.ndarray:
    """Which leading entries of a parameter depend on the (B, K) lost states."""
    if name.endswith("stationary"):
        return lost.any(axis=1)
    if name in ("initial", "regime_initial") or dims[:1] not in (("state",), ("regime",)):
        return np.zeros(len(lost), dtype=bool)
    if dims[0] == "state":
        return lost
    by_regime = lost.reshape(-1, *n_states)
    return by_regime if name == "inner_transition" else by_regime.all(axis=2)
