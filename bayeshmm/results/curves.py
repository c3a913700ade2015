"""The questions about how the chain depends on a covariate."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.chain.stationary import stationary_distribution
from bayeshmm.data.design import Design
from bayeshmm.limits import check_cells
from bayeshmm.parameters import Params, n_sets
from bayeshmm.results.base import one_of
from bayeshmm.results.estimates import Estimates, check_prob, spread_of


class Curves(Estimates):
    """The questions about how the chain depends on a covariate."""

    def transition_curves(
        self,
        covariate: str | None = None,
        prob: float = 0.9,
        *,
        values: Any = None,
        at: Mapping[str, Any] | None = None,
        kind: str = "eti",
    ) -> pd.DataFrame:
        """Transition probabilities as one covariate varies.

        Parameters
        ----------
        covariate : str, optional
            A column of the transition formula. It may be left out if there is only one.
        prob : float
            The probability of the intervals, each of which holds for its own value alone.
        values : array, optional
            By default, 100 points across the covariate's range in the fitted data, or its levels.
        at : dict, optional
            Values for the other covariates. By default each is at its mean or commonest level,
            and effects by sequence are zero.
        kind : {"eti", "hdi"}
            As in `summary`.

        Returns
        -------
        DataFrame
            Indexed by `state`, `to_state` and the covariate: `estimate`, `lower`, `upper` and
            `se`. A single fit has only the first: use its `wald` or `bootstrap` for intervals.
        """
        return self._along(lambda moves: moves, covariate, prob, values, at, kind)

    def stationary_curves(
        self,
        covariate: str | None = None,
        prob: float = 0.9,
        *,
        values: Any = None,
        at: Mapping[str, Any] | None = None,
        kind: str = "eti",
    ) -> pd.DataFrame:
        """The long-run share of each state, if a covariate stayed at each of its values.

        Parameters
        ----------
        covariate, prob, values, at, kind
            As in `transition_curves`.

        Returns
        -------
        DataFrame
            As from `transition_curves`, indexed by `state` and the covariate.
        """
        return self._along(stationary_distribution, covariate, prob, values, at, kind)

    def _varied(self, covariate: str | None) -> tuple[Design, str]:
        """The transitions' design, and the column to vary."""
        design = self._structure.designs.get("transition")
        if design is None or not design.formula.columns:
            raise ValueError(
                "These transitions depend on no covariate: see summary(), or fit a model with "
                "transition='~ x'."
            )
        columns = list(design.formula.columns)
        columns = [name for name in columns if name != design.formula.group] or columns
        if covariate is None and len(columns) > 1:
            raise ValueError(f"Name the covariate to vary: one of {columns}.")
        return design, columns[0] if covariate is None else covariate

    def _along(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        covariate: str | None,
        prob: float,
        values: Any,
        at: Mapping[str, Any] | None,
        kind: str,
    ) -> pd.DataFrame:
        check_prob(prob)
        kind = one_of("kind", kind, ("eti", "hdi"))
        design, covariate = self._varied(covariate)
        if values is not None and not np.size(values):
            raise ValueError("values= is empty: list some values of the covariate.")
        frame = design.along(covariate, values, dict(at or {}))
        size = n_sets(self._values) * len(frame) * self.n_states**2
        check_cells(size, "The curves", "Ask for fewer values=.")
        rows = design.rows(frame, np.ones(len(frame), dtype=bool), lambda i: f"point {i}")

        def curves(params: Params) -> np.ndarray:
            return np.moveaxis(function(self._structure.chain.transitions(params, rows)), 1, -1)

        draws = curves(self._draws)
        columns = spread_of(draws.reshape(len(draws), -1), prob, kind) if self._sample_shape else {}
        if self._point is not None:
            columns["estimate"] = curves(self._point).ravel()
        dims = ["state", "to_state"][: draws.ndim - 2]
        labels = [*[range(self.n_states)] * len(dims), frame[covariate]]
        return pd.DataFrame(columns, pd.MultiIndex.from_product(labels, names=[*dims, covariate]))
