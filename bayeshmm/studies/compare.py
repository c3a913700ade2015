"""Intervals of different kinds, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.display import Card, Displayed, with_intervals
from bayeshmm.labels import nearest_turn
from bayeshmm.results.base import one_of
from bayeshmm.results.estimates import Function
from bayeshmm.results.result import Result

STATISTICS = ["estimate", "lower", "upper", "se"]
MOST_ROWS = 300
_MOST_PANELS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Results side by side. Made by `compare`.

    Attributes
    ----------
    table : DataFrame
        A row for each parameter. Columns are by result, then `estimate`, `lower`, `upper`, `se`.
    results : dict
        The results, with their states matched to the first one's.
    prob : float
    kind : str
    derived : dict
        The functions of the parameters that have rows too.
    """

    table: pd.DataFrame
    results: dict[str, Result]
    prob: float
    kind: str
    derived: Mapping[str, Function]

    @property
    def notes(self) -> tuple[str, ...]:
        """Every result's notes, such as estimates on the boundary."""
        return tuple(f"{name}: {note}" for name, own in self.results.items() for note in own.notes)

    def plot(
        self, kind: str = "forest", *, var_names: str | Sequence[str] | None = None, ax: Any = None
    ) -> Any:
        """The estimates and intervals of `table`.

        Parameters
        ----------
        kind : {"forest", "density"}
            ArviZ's forest plot, with an axis for each scale; or a panel for each parameter, with
            the densities of the draws above the intervals.
        var_names : str or sequence of str, optional
            The parameters to draw, such as "mu", or single rows, such as "mu[0]".
        ax : Axes or sequence of Axes, optional
            One for the whole forest, which then has a single scale, or one for each density.

        Returns
        -------
        Figure, or `ax` if it was given
        """
        kind = one_of("kind", kind, ("forest", "density"))
        table = rows_to_plot(self.table, var_names, MOST_ROWS if kind == "forest" else _MOST_PANELS)
        if kind == "forest":
            from bayeshmm.plots.forest import plot_intervals

            return plot_intervals(table, f"Estimates and {self._intervals}.", ax)
        from bayeshmm.plots.densities import plot_densities

        draws = {name: self._draws(name) for name, r in self.results.items() if r._sample_shape}
        return plot_densities(table, draws, f"estimates and {self._intervals}.", ax)

    def _card(self) -> Card:
        table = pd.DataFrame({name: with_intervals(self.table[name]) for name in self.results})
        owners: dict[str, list[str]] = {}
        for name, result in self.results.items():
            for note in result._card().notes:
                owners.setdefault(note, []).append(name)
        notes = [f"({', '.join(names)}) {note}" for note, names in owners.items()]
        caption = f"Estimates and {self._intervals}, from .table."
        return Card("Comparison", {}, table.rename_axis(index=None), caption, notes)

    @property
    def _intervals(self) -> str:
        shape = "highest-density" if self.kind.lower() == "hdi" else "equal-tailed"
        return f"{100 * self.prob:.4g}% {shape} intervals"

    def _draws(self, name: str) -> pd.DataFrame:
        """A result's draws for the rows that have an interval, with angles on the table's turn."""
        result, rows = self.results[name], self.table[name].dropna(subset="lower")
        parts = [result._columns(result._labelled)]
        parts += [result._columns(result._labelled, self.derived)] if self.derived else []
        draws = pd.concat([pd.DataFrame(v, columns=names) for names, v in parts], axis=1)
        draws = draws[rows.index]
        for row in rows.index:
            slot = result._structure.slots.get(row.partition("[")[0])
            if slot and slot.constraint.name == "angle":
                draws[row] = nearest_turn(draws[row], rows.estimate[row])
        return draws


def compare(
    *,
    prob: float = 0.9,
    kind: str = "eti",
    var_names: str | Sequence[str] | None = None,
    derived: Mapping[str, Function] | None = None,
    **results: Result,
) -> Comparison:
    """Put the intervals of any number of results side by side.

    Parameters
    ----------
    prob : float
    kind : {"eti", "hdi"}
        Equal-tailed or highest-density intervals.
    var_names : str or sequence of str, optional
        The parameters to show. The default is all but a lone sequence's free `initial`, which
        one sequence cannot estimate.
    derived : dict, optional
        Functions of the parameters by name, as in `Result.interval`, to show as well.
    **results : Bootstrap, Posterior, Wald or Fit
        By the name to show. States are matched to the first one's or, if a prior or a constraint
        tells some result's states apart, to the first such one's.

    Examples
    --------
    >>> both = bh.compare(bootstrap=boot, posterior=post)  # doctest: +SKIP
    """
    if not results:
        raise ValueError("Give results by name, as in compare(bootstrap=boot, posterior=post).")
    for name, result in results.items():
        if not isinstance(result, Result):
            raise TypeError(f"{name}= must be a bayeshmm result, not {type(result).__name__}.")
    # States that a prior or a constraint tells apart cannot move, so the others come to them.
    bound = [result for result in results.values() if not result._symmetry.complete]
    first = next(iter(bound or results.values()))
    matched = {name: r if r is first else r.align(first) for name, r in results.items()}
    tables = {
        name: intervals(result, first, prob, kind, var_names, derived)
        for name, result in matched.items()
    }
    table = pd.concat(tables, axis=1, names=["method", "statistic"])
    variables = set(table.index.str.partition("[", expand=False).str[0])
    if unknown := [name for name in _listed(var_names) if name not in variables]:
        raise ValueError(f"var_names lists {unknown}, but the parameters are {list(first.params)}.")
    return Comparison(table, matched, prob, kind, dict(derived or {}))


def intervals(
    result: Result,
    reference: Result,
    prob: float,
    kind: str = "eti",
    var_names: str | Sequence[str] | None = None,
    derived: Mapping[str, Function] | None = None,
) -> pd.DataFrame:
    """The chosen rows for one result, with its angles on the same turn as the reference's."""
    table = result._table(prob, kind).reindex(columns=STATISTICS)
    variables = np.array([name.partition("[")[0] for name in table.index])
    for name, slot in result._structure.slots.items():
        if slot.constraint.name == "angle" and name in reference._centre:
            rows = table.index[variables == name]
            own, target = table.estimate[rows], reference._table(prob, "eti").estimate.reindex(rows)
            turn = (nearest_turn(own, target) - own).fillna(0.0)
            table.loc[rows, STATISTICS[:3]] = table.loc[rows, STATISTICS[:3]].add(turn, axis=0)
    if var_names is not None:
        table = table[np.isin(variables, _listed(var_names))]
    elif result._structure.chain.initial == "stationary" or len(result._observations.ends) == 1:
        table = table[~np.isin(variables, ("initial", "regime_initial"))]
    if derived:
        table = pd.concat([table, result._table(prob, kind, derived).reindex(columns=STATISTICS)])
    return table


def rows_to_plot(
    table: pd.DataFrame, var_names: str | Sequence[str] | None, most: int = MOST_ROWS
) -> pd.DataFrame:
    """The rows of the named parameters, unless they are too many for one figure."""
    variables, names = pd.Index([row.partition("[")[0] for row in table.index]), _listed(var_names)
    if unknown := [name for name in names if name not in variables and name not in table.index]:
        raise ValueError(
            f"var_names lists {unknown}, but the table has {list(variables.unique())}."
        )
    table = table[variables.isin(names) | table.index.isin(names)] if names else table
    if len(table) > most:
        raise ValueError(
            f"One figure holds {most} rows, not {len(table):,}. Choose among "
            f"{list(variables.unique())} with var_names=."
        )
    return table


def _listed(var_names: str | Sequence[str] | None) -> list[str]:
    return [var_names] if isinstance(var_names, str) else list(var_names or ())
