"""Intervals from the observed information."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import special

from bayeshmm.binding.public import to_public
from bayeshmm.labels import permute, unwrap
from bayeshmm.parameters import CONSTRAINTS, Chart, Constraint, Params, join, n_sets, take
from bayeshmm.results.estimates import Function, check_prob
from bayeshmm.results.result import Result

if TYPE_CHECKING:
    import xarray as xr

_DRAWS = 4_000
_NUDGE = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Wald(Result):
    """The Normal approximation around a fit. Made by `Fit.wald`.

    Each interval is symmetric on its parameter's own log or logit scale. An estimate on the
    boundary has none, and gets NaN. `params`, `idata` and predictions use draws from the
    approximation.
    """

    _estimate: Params
    _nudged: Params
    """The estimate moved a little each way along each axis of its covariance."""

    @classmethod
    def around(
        cls, fit: Result, chart: Chart, covariance: np.ndarray, rng: np.random.Generator
    ) -> "Wald":
        """The approximation with this covariance in this chart."""
        axes = np.linalg.cholesky(covariance).T

        def moved(steps: np.ndarray) -> Params:
            params = chart.move(take(fit._values, [0] * len(steps)), steps)
            return unwrap(fit._structure, params, fit._values)

        draws = moved(rng.standard_normal((_DRAWS, chart.size)) @ axes)
        nudged = join([moved(_NUDGE * axes), moved(-_NUDGE * axes)])
        remarks = (*fit._problems, *fit._remarks)
        return cls(fit._structure, fit._panel, draws, fit._values, nudged, _remarks=remarks)

    @cached_property
    def idata(self) -> "xr.DataTree":
        """Draws from the approximation as ArviZ data: a `posterior` group with one chain."""
        from bayeshmm.results.inference_data import draws_tree

        return draws_tree(self, self.params)

    @property
    def _sample_shape(self) -> tuple[int, ...]:
        return 1, n_sets(self._values)

    @property
    def _point(self) -> Params:
        return self._estimate

    @np.errstate(all="ignore")
    def _table(
        self, prob: float, kind: str, functions: Mapping[str, Function] | None = None
    ) -> pd.DataFrame:
        """By the delta method, whatever `kind` is."""
        check_prob(prob)
        names, (estimate,) = self._columns(to_public(self._structure, self._estimate), functions)
        up, down = np.split(
            self._columns(to_public(self._structure, self._nudged), functions).values, 2
        )
        se = np.linalg.norm(up - down, axis=0) / (2 * _NUDGE)
        if functions is None:
            se[self._boundary.to_numpy()] = np.nan
        bounds = special.ndtri((1 + prob) / 2) * np.outer(se, [-1, 1])
        for row, name in enumerate(names):
            scale = CONSTRAINTS["real"] if functions else self._scale(name.partition("[")[0])
            shift = float(
                name.partition("[")[0].endswith("dwell_time")
            )  # A visit lasts a step or more.
            centre = estimate[row] - shift
            bounds[row] = shift + scale.inverse(
                scale.link(centre) + bounds[row] / scale.slope(centre)
            )
        columns = {"estimate": estimate, "lower": bounds[:, 0], "upper": bounds[:, 1], "se": se}
        return pd.DataFrame(columns, index=pd.Index(names, name="parameter"))

    def _scale(self, name: str) -> Constraint:
        declared = {
            block.prefix + parameter.name: parameter.constraint
            for block in self._structure.blocks
            for parameter in block.family.parameters
        }
        if (
            name.endswith(("initial", "transition", "stationary"))
            or declared.get(name) == "simplex"
        ):
            return CONSTRAINTS["probability"]
        constraint = "positive" if name.endswith("dwell_time") else declared.get(name, "real")
        return CONSTRAINTS["real" if "covariance" in constraint else constraint]

    def _renumbered(self, order: np.ndarray) -> Self:
        estimate, nudged = (
            permute(self._structure, p, order) for p in (self._estimate, self._nudged)
        )
        return replace(super()._renumbered(order), _estimate=estimate, _nudged=nudged)
