"""Intervals of different kinds, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeshmm.labels import nearest_turn
from bayeshmm.results.estimates import Function
from bayeshmm.results.result import Result

STATISTICS = ["estimate", "lower", "upper", "se"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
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
        By the name to show. States are matched to the first one's.

    Examples
    --------
    >>> both = bh.compare(bootstrap=boot, posterior=post)  # doctest: +SKIP
    """
    if not results:
        raise ValueError("Give results by name, as in compare(bootstrap=boot, posterior=post).")
    for name, result in results.items():
        if not isinstance(result, Result):
            raise TypeError(f"{name}= must be a bayeshmm result, not {type(result).__name__}.")
    first = next(iter(results.values()))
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


def _listed(var_names: str | Sequence[str] | None) -> list[str]:
    return [var_names] if isinstance(var_names, str) else list(var_names or ())
