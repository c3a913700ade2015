"""The questions about how well the model predicts what was seen."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from bayeshmm.binding.cells import Cells
from bayeshmm.binding.mixture import Mixture
from bayeshmm.core.trellis import Trellis, log_sum_exp
from bayeshmm.families.support import SUPPORTS
from bayeshmm.parameters import n_sets
from bayeshmm.results import predictive
from bayeshmm.results.base import explains_impossible_data, one_of
from bayeshmm.results.estimates import check_prob
from bayeshmm.results.states import States
from bayeshmm.seeds import Seed, seed_sequence

_TAIL = 1e-16


class Checks(States):
    """The questions about how well the model predicts what was seen."""

    @explains_impossible_data
    def one_step(self, prob: float = 0.9, *, include_absent: bool = False) -> pd.DataFrame:
        """Each row's prediction from earlier rows alone, and how well it did.

        For a backtest, fit the first part, then ``fit.append(rest).one_step()``.

        Parameters
        ----------
        prob : float
            The probability between `lower` and `upper`.
        include_absent : bool
            As in `state_probs`.

        Returns
        -------
        DataFrame
            On the input's index: `mean`, `sd`, `lower` and `upper` (or a probability for each
            category), prefixed by the column if there are several, and the row's `log_score`,
            which is NaN at a gap. A row that lacks a covariate or a lag has no prediction.
        """
        check_prob(prob)
        n_steps, n_draws = self._panel.n_steps, n_sets(self._draws)
        score = np.full(n_steps, -np.inf)

        def predicted(trellis: Trellis) -> np.ndarray:
            log_probs = trellis.log_predicted()
            np.logaddexp(
                score, special.logsumexp(self._scores(trellis, log_probs), axis=0), out=score
            )
            return np.exp(log_probs)

        targets = predictive.targets(
            self._structure, self._predictable, lambda *_: np.ones(1, bool), given_row=False
        )
        tables = predictive.describe(targets, self._batches(), predicted, n_draws, prob)
        if len(tables) > 1:
            tables = [
                t.add_prefix(f"{target.name}_") for t, target in zip(tables, targets, strict=True)
            ]
        table = pd.concat([part.reindex(range(n_steps)) for part in tables], axis=1)
        table["log_score"] = np.where(self._observations.counted(), score - np.log(n_draws), np.nan)
        return pd.DataFrame(*self._by_row(table.to_numpy(), include_absent), columns=table.columns)

    @explains_impossible_data
    def residuals(
        self, kind: str = "forecast", *, include_absent: bool = False, random_seed: Seed = None
    ) -> pd.Series | pd.DataFrame:
        """Pseudo-residuals, which are standard Normal if the model is right.

        Parameters
        ----------
        kind : {"forecast", "ordinary"}
            Place each value in its distribution given the earlier rows, or given all other rows.
            Only forecast residuals are independent of each other.
        include_absent : bool
            As in `state_probs`.
        random_seed : int or Generator, optional
            Discrete values get a random place within their step of the distribution function.

        Returns
        -------
        Series, or a DataFrame for several columns
            On the input's index, with NaN at gaps.
        """
        kind = one_of("kind", kind, ("forecast", "ordinary"))
        if kind == "ordinary":
            self._refuse_autoregression("Ordinary residuals", "Use kind='forecast'.")
        observations = self._observations

        def seen(cells: Cells, column: int) -> np.ndarray:
            return ~np.isnan(cells.column(column)[0, 0])

        targets = predictive.targets(self._structure, observations, seen, given_row=False)
        values = [y[0, t.steps] for y, t in zip(observations.columns(), targets, strict=True)]
        brackets = [np.zeros((2, len(y))) for y in values]
        for params, trellis in self._batches():
            log_probs = trellis.log_predicted() if kind == "forecast" else trellis.log_left_out()
            log_probs = self._given_known(log_probs)
            probs = np.exp(log_probs - log_sum_exp(log_probs)[..., None])
            for target, y, bracket in zip(targets, values, brackets, strict=True):
                if len(y):
                    bracket += n_sets(params) * _bracket(target.mixture(params, probs), y)

        rng = np.random.default_rng(seed_sequence(random_seed))
        result = np.full((observations.n_steps, len(targets)), np.nan)
        for column, (target, (below, upto)) in enumerate(zip(targets, brackets, strict=True)):
            place = (below + rng.random(len(below)) * (upto - below)) / n_sets(self._draws)
            result[target.steps, column] = special.ndtri(np.clip(place, _TAIL, 1 - _TAIL))
        frame = pd.DataFrame(
            *self._by_row(result, include_absent), columns=list(self._panel.observed)
        )
        return frame if len(targets) > 1 else frame.iloc[:, 0]

    def _pointwise(self, *, left_out: bool) -> Iterator[np.ndarray]:
        """Batches (B, T) of log p(y[t] | all other steps), or of log p(y[t] | earlier steps)."""
        if left_out:
            self._refuse_autoregression("Leave-one-out terms", "Use leave-future-out: lfo_cv().")
        for _, trellis in self._batches():
            log_probs = trellis.log_left_out() if left_out else trellis.log_predicted()
            yield self._scores(trellis, log_probs)

    def _scores(self, trellis: Trellis, log_probs: np.ndarray) -> np.ndarray:
        """(B, T) log-densities of each row, for states weighted by `log_probs`."""
        joint = log_sum_exp(log_probs + trellis.step_table())
        return joint - log_sum_exp(self._given_known(log_probs))

    def _given_known(self, log_probs: np.ndarray) -> np.ndarray:
        known = self._observations.known
        if known is None:
            return log_probs
        barred = (known[..., None] >= 0) & (known[..., None] != np.arange(self.n_states))
        return np.where(barred, -np.inf, log_probs)

    def _refuse_autoregression(self, what: str, remedy: str) -> None:
        if any(block.family.n_lags for block in self._structure.blocks):
            raise ValueError(
                f"{what} do not hold under autoregression, where later rows depend on the value "
                f"that is left out. {remedy}"
            )


@np.errstate(all="ignore")
def _bracket(mixture: Mixture, y: np.ndarray) -> np.ndarray:
    """(2, n) P(Y < y) and P(Y <= y)."""
    support = SUPPORTS[mixture.family.support]
    if mixture.circular:
        upto = mixture.cdf(mixture.family.to_line(y)) - mixture.cdf(np.full(len(y), -np.pi))
        return np.array([upto, upto])
    upto = mixture.cdf(y)
    below = mixture.cdf(y - 1) if support.discrete else np.where(y > support.low, upto, 0.0)
    return np.array([below, upto])
