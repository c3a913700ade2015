"""The plots of a result. Each imports what it needs, so that matplotlib loads only on use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.parameters import n_sets, take
from bayeshmm.results.base import explains_impossible_data
from bayeshmm.results.checks import Checks
from bayeshmm.results.curves import Curves
from bayeshmm.results.estimates import check_prob
from bayeshmm.results.predictions import Predictions
from bayeshmm.seeds import Seed
from bayeshmm.spec import whole_number

_MOST_CELLS = 20_000_000
"""Plots use evenly thinned draws where draws x steps x states is larger than this."""
_LEAST_DRAWS = 20
_MOST_COLUMNS = 24


class Figures(Curves, Predictions, Checks):
    """The plots of a result.

    Each returns a new matplotlib Figure, which ``.savefig(path)`` writes. Given `ax`, it draws
    there and returns `ax`.
    """

    @explains_impossible_data
    def plot_states(
        self,
        prob: float = 0.9,
        *,
        level: str = "state",
        kind: str = "smoothed",
        columns: str | Sequence[str] | None = None,
        sequences: Any = None,
        start: Any = None,
        end: Any = None,
        ax: Any = None,
    ) -> Any:
        """The data coloured by its likeliest path, its gaps imputed, and the state probabilities.

        On very long series, draws and gaps are thinned evenly, and probabilities are averaged
        over steps that share a pixel. Under autoregression, gaps get bands only if at most 10,000
        steps of their sequence are drawn.

        Parameters
        ----------
        prob : float
            The probability of the bands at the gaps, as in `impute`.
        level, kind
            As in `state_probs`.
        columns : str or sequence of str, optional
            The modelled columns to draw, one above the other. The default is all.
        sequences : label or list of labels, optional
            Up to 12 sequences to draw side by side. The default is the first four.
        start, end : optional
            The first and last time to draw. All the data still informs the states.
        ax : Axes or array of Axes, optional
            A row for each column, and a column for each sequence. One more row gets the state
            probabilities.

        Returns
        -------
        Figure, or `ax` if it was given
        """
        from bayeshmm.results import stretches

        chosen, caption = stretches.choose_sequences(self._panel, sequences)
        spans = stretches.steps_between(self._panel, chosen, start, end)
        future = np.zeros(self._panel.n_steps, dtype=bool)
        path = self._likeliest_path()[0]
        return self._timeline(spans, path, future, [prob], level, kind, columns, caption, ax)

    @explains_impossible_data
    def plot_forecast(
        self,
        steps: int | None = None,
        prob: float | Sequence[float] = (0.5, 0.9),
        *,
        until: Any = None,
        covariates: Any = None,
        history: int | None = None,
        level: str = "state",
        columns: str | Sequence[str] | None = None,
        sequences: Any = None,
        ax: Any = None,
    ) -> Any:
        """The end of the data and a fan of forecasts, above the state probabilities.

        Categories are drawn as stacked probabilities.

        Parameters
        ----------
        steps, until, covariates
            As in `forecast`. The default is 10 steps.
        prob : float or sequence of float
            The probability of each of the fan's bands.
        history : int, optional
            How many past steps to draw. The default is four times the forecast's, and at least 40.
        level, columns, sequences, ax
            As in `plot_states`.

        Returns
        -------
        Figure, or `ax` if it was given
        """
        from bayeshmm.results import stretches

        chosen, caption = stretches.choose_sequences(self._panel, sequences)
        history = None if history is None else whole_number("history", history, least=0)
        steps = 10 if steps is None and until is None else steps
        extended, ahead = self._extended(steps, until, covariates)
        future, spans = np.isin(np.arange(extended._panel.n_steps), ahead), []
        for span in stretches.steps_between(extended._panel, chosen, None, None):
            n_future = int(future[span].sum())
            n_past = max(40, 4 * n_future) if history is None else history
            spans.append(span[-max(n_past + n_future, 1) :])
        path = np.zeros(len(future), dtype=int)
        path[~future] = self._likeliest_path()[0]
        return extended._timeline(
            spans, path, future, np.ravel(prob).tolist(), level, "smoothed", columns, caption, ax
        )

    def plot_residuals(
        self,
        kind: str = "forecast",
        *,
        max_lag: int | None = None,
        columns: str | Sequence[str] | None = None,
        random_seed: Seed = 0,
        ax: Any = None,
    ) -> Any:
        """A QQ plot and the autocorrelation of the pseudo-residuals.

        Parameters
        ----------
        kind, random_seed
            As in `residuals`. Ordinary residuals are correlated even if the model is right.
        max_lag : int, optional
            The default is 20, or less for short sequences. No pair spans two sequences.
        columns
            As in `plot_states`.
        ax : array of Axes, optional
            Two for each column.

        Returns
        -------
        Figure, or `ax` if it was given
        """
        from bayeshmm.plots.residuals import plot_residuals

        names, lengths = self._chosen_columns(columns), np.diff(self._panel.ends, prepend=0)
        max_lag = (
            min(20, lengths.max() // 2) if max_lag is None else whole_number("max_lag", max_lag)
        )
        table = pd.DataFrame(
            self._thinned().residuals(kind, include_absent=True, random_seed=random_seed)
        )
        residuals = {name: table[name].to_numpy() for name in names}
        sequence = np.arange(len(lengths)).repeat(lengths)
        return plot_residuals(residuals, sequence, max(min(max_lag, lengths.max() - 1), 1), ax)

    @explains_impossible_data
    def plot_emissions(
        self, *, level: str = "state", columns: str | Sequence[str] | None = None, ax: Any = None
    ) -> Any:
        """Each state's distribution, weighted by its share of the data, over the histogram.

        A family of several columns shows its marginals. Where a state's distribution follows
        covariates or lags, the curve is its average over the steps spent in that state.

        Parameters
        ----------
        level, columns
            As in `plot_states`.
        ax : Axes or sequence of Axes, optional
            One for each column.

        Returns
        -------
        Figure, or `ax` if it was given
        """
        from bayeshmm.plots.emissions import plot_emissions
        from bayeshmm.results.histograms import emissions

        level, labels = self._level(level)
        found = emissions(self._thinned(), self._chosen_columns(columns), labels)
        return plot_emissions(found, level, ax)

    def plot_transitions(
        self,
        covariate: str | None = None,
        prob: float = 0.9,
        *,
        values: Any = None,
        at: Mapping[str, Any] | None = None,
        kind: str = "eti",
        ax: Any = None,
    ) -> Any:
        """Transition probabilities against a covariate, with intervals if there are draws.

        Parameters
        ----------
        covariate, prob, values, at, kind
            As in `transition_curves`, which gives the numbers.
        ax : sequence of Axes, optional
            One for each state.

        Returns
        -------
        Figure, or `ax` if it was given
        """
        from bayeshmm.plots.curves import plot_transitions

        table = self.transition_curves(covariate, prob, values=values, at=at, kind=kind)
        return plot_transitions(table, prob, self._seen_values(covariate), ax)

    def plot_stationary(
        self,
        covariate: str | None = None,
        prob: float = 0.9,
        *,
        values: Any = None,
        at: Mapping[str, Any] | None = None,
        kind: str = "eti",
        ax: Any = None,
    ) -> Any:
        """Stationary probabilities against a covariate, with intervals if there are draws.

        Parameters
        ----------
        covariate, prob, values, at, kind
            As in `stationary_curves`, which gives the numbers.
        ax : Axes, optional

        Returns
        -------
        Figure, or `ax` if it was given
        """
        from bayeshmm.plots.curves import plot_stationary

        table = self.stationary_curves(covariate, prob, values=values, at=at, kind=kind)
        return plot_stationary(table, prob, self._seen_values(covariate), ax)

    def _timeline(
        self,
        spans: list[np.ndarray],
        path: np.ndarray,
        future: np.ndarray,
        probs: list[float],
        level: str,
        kind: str,
        columns: str | Sequence[str] | None,
        caption: str,
        ax: Any,
    ) -> Any:
        from bayeshmm.plots.timeline import plot_timeline
        from bayeshmm.results.stretches import stretches

        for prob in probs or [0.0]:
            check_prob(prob)
        names, thinned = self._chosen_columns(columns), self._thinned()
        level, labels = self._level(level)
        state_probs = thinned.state_probs(kind, level=level, include_absent=True).to_numpy()
        found = stretches(thinned, spans, names, probs, labels[path], state_probs, future)
        return plot_timeline(found, level, caption, ax)

    def _thinned(self) -> "Figures":
        """The same answers from fewer draws, where all would take long and look no different."""
        n_draws = n_sets(self._draws)
        n = max(_MOST_CELLS // self._encoded.cells_per_set, _LEAST_DRAWS)
        if n >= n_draws:
            return self
        draws = take(self._draws, np.linspace(0, n_draws - 1, n, dtype=int))
        return Figures(self._structure, self._panel, draws, _known_observations=self._observations)

    def _chosen_columns(self, columns: str | Sequence[str] | None) -> list[str]:
        observed = list(self._panel.observed)
        names = observed if columns is None else [str(name) for name in np.ravel(columns)]
        if not names or set(names) - set(observed):
            raise ValueError(f"columns= chooses among {observed}, not {columns!r}.")
        if len(names) > _MOST_COLUMNS:
            raise ValueError(f"One figure holds {_MOST_COLUMNS} columns: choose with columns=.")
        return names

    def _seen_values(self, covariate: str | None) -> np.ndarray | None:
        """A covariate's values in the fitted data, or None if it is a factor."""
        design, name = self._varied(covariate)
        if design.along(name)[name].dtype.kind != "f":
            return None
        return design.training[name].to_numpy(float)
