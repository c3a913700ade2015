"""Choosing the number of states."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.binding.structure import Structure
from bayeshmm.classical.health import check_fittable
from bayeshmm.display import Card, Displayed
from bayeshmm.parallel import SERIAL, Workers
from bayeshmm.results import estimation
from bayeshmm.results.base import one_of
from bayeshmm.results.fit import Fit
from bayeshmm.results.notes import listing, warn
from bayeshmm.results.options import fit_options
from bayeshmm.seeds import Seed, seed_sequence
from bayeshmm.spec import Spec

CRITERIA = ("aic", "bic", "icl", "aic_states", "bic_states")


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Displayed):
    """Fits with different numbers of states. Made by `select`.

    Attributes
    ----------
    table : DataFrame
        By number of states: `loglik`, `n_params`, the criteria, `converged` and `collapsed`.
    best : Fit
        The fit with the lowest criterion. A collapsed fit never beats a sound one.
    fits : dict
        Every fit, by number of states.
    criterion : str
    """

    table: pd.DataFrame
    best: Fit
    fits: dict[Any, Fit]
    criterion: str

    def plot(self, criteria: str | Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """The criteria against the number of states, with the chosen fit ringed.

        Parameters
        ----------
        criteria : str or sequence of str, optional
            Which to draw beside the one that chose. The default is AIC, BIC and ICL.
        ax : Axes, optional

        Returns
        -------
        Figure, or `ax` if it was given
        """
        from bayeshmm.plots.studies import plot_criteria

        asked = CRITERIA[:3] if criteria is None else np.ravel(criteria).tolist()
        names = dict.fromkeys(one_of("criteria", n, CRITERIA) for n in (*asked, self.criterion))
        doubtful = (self.table["collapsed"] | ~self.table["converged"]).to_numpy()
        chosen = list(self.fits).index(self.best.model.n_states), self.criterion.upper()
        return plot_criteria(
            self.table[list(names)].rename(columns=str.upper), doubtful, chosen, ax
        )

    def _card(self) -> Card:
        criteria = list(dict.fromkeys([*CRITERIA[:3], self.criterion]))
        table = self.table[["loglik", *criteria]].map("{:.2f}".format)
        table.insert(1, "n_params", self.table["n_params"])
        if self.table["collapsed"].any() or not self.table["converged"].all():
            table = table.join(self.table[["converged", "collapsed"]])
        facts = {"best": repr(self.best.model), "by": self.criterion.upper()}
        return Card("Selection", facts, table, notes=self.best._problems)


def select(
    model: Spec,
    data: Any,
    n_states: Iterable[Any],
    *,
    criterion: str = "bic",
    random_seed: Seed = None,
    cores: int | None = None,
    executor: object = None,
    progressbar: bool | None = None,
    **options: Any,
) -> Selection:
    """Fit a model with each of several numbers of states, and pick one.

    Parameters
    ----------
    model : HMM
    data
        As in `HMM.fit`.
    n_states : iterable of int, or of pairs for nested states
    criterion : {"bic", "aic", "icl", "aic_states", "bic_states"}
        The last two are Liao's (2021), which count states in place of parameters.
    random_seed, cores, executor, progressbar
        As in `HMM.fit`.
    **options
        `method`, `n_starts`, `tol`, `max_iter`, `step_size` and `inner_iter`, as in `HMM.fit`.
    """
    criterion, workers = (
        one_of("criterion", criterion, CRITERIA),
        Workers(cores, executor, progressbar),
    )
    if not isinstance(n_states, Iterable):
        raise TypeError(f"n_states lists the numbers to try, as in range(1, 6), not {n_states!r}.")
    models = list({(m := replace(model, n_states=n)).n_states: m for n in n_states}.values())
    if not models:
        raise ValueError("n_states is empty: list the numbers to try, as in range(1, 6).")
    settings, panel = fit_options(SERIAL, **options), model.read(data)
    check_fittable(*Structure.learn(max(models, key=lambda m: m.total_states), panel))

    # Each fit is the one that `HMM.fit` gives for this seed. The slowest start first.
    queue = sorted(models, key=lambda m: -m.total_states)
    task = partial(_fit_one, panel, settings, seed_sequence(random_seed))
    done = dict(zip(queue, workers.map(task, queue, description="Numbers of states"), strict=True))
    fits = {m.n_states: done[m] for m in models}

    columns = ("loglik", "n_params", *CRITERIA, "converged")
    table = pd.DataFrame(
        [
            {**{c: getattr(f, c) for c in columns}, "collapsed": bool(f.collapsed)}
            for f in fits.values()
        ],
        pd.Index(list(fits), name="n_states", tupleize_cols=False),
    )
    best = min(fits.values(), key=lambda fit: (bool(fit.collapsed), getattr(fit, criterion)))
    passed_over = [
        n for n, fit in fits.items() if getattr(fit, criterion) < getattr(best, criterion)
    ]
    collapse = (
        f"The fits with {listing(passed_over)} states score better, but were passed over because a "
        "state collapsed onto one or a few values. Check the data for outliers and repeated "
        "values, and see .fits."
    )
    warn([*best._problems, *[collapse] * bool(passed_over)])
    return Selection(table, best, fits, criterion)


def _fit_one(panel: Any, settings: Any, seed: Any, model: Spec) -> Fit:
    search, em_viterbi = settings
    return estimation.fit(model, panel, search, seed, None, em_viterbi)
