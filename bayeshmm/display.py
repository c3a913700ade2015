"""One short description of an object, as text for a terminal and as HTML for a notebook."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from textwrap import fill
from typing import Any, NamedTuple

import pandas as pd

MOST_ROWS = 24
_MOST_NOTES = 6
_WIDTH = 100


class Card(NamedTuple):
    """What there is to say. All of it is plain text, and may come from the user."""

    title: str
    facts: Mapping[str, object]
    table: pd.DataFrame | None = None
    caption: str = ""
    notes: Sequence[str] = ()

    def text(self) -> str:
        """For `repr`."""
        width = max(map(len, self.facts), default=0)
        lines = [f"{name:<{width}}  {value}" for name, value in self.facts.items()]
        if self.table is not None:
            lines += self._cells().to_string(line_width=_WIDTH).splitlines()
        lines += [fill(line, _WIDTH, subsequent_indent="  ") for line in self._remarks()]
        return "\n  ".join([self.title, *lines]).replace(" \n", "\n")

    def html(self) -> str:
        """For `_repr_html_`. Colours are inherited, so that it suits a dark theme too."""
        facts = "".join(
            f'<div style="opacity:0.65">{escape(name)}</div><div>{escape(str(value))}</div>'
            for name, value in self.facts.items()
        )
        grid = "display:grid;grid-template-columns:max-content auto;gap:0 1em;margin:0.3em 0"
        table = "" if self.table is None else self._cells().to_html(border=0, escape=True)
        remarks = "".join(
            f'<div style="max-width:55em;font-size:90%;margin-top:0.3em">{escape(line)}</div>'
            for line in self._remarks()
        )
        # These classes keep MathJax from reading two dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><strong>{escape(self.title)}</strong>'
            f'<div style="{grid}">{facts}</div>{table}{remarks}</div>'
        )

    def _cells(self) -> pd.DataFrame:
        return pd.DataFrame(self.table).head(MOST_ROWS).map(number).rename_axis(columns=None)

    def _remarks(self) -> list[str]:
        n_rows = 0 if self.table is None else len(self.table)
        cut = f" The first {MOST_ROWS} of {n_rows:,} rows." * (n_rows > MOST_ROWS)
        lines = [(self.caption + cut).strip(), *(f"Note: {n}" for n in self.notes[:_MOST_NOTES])]
        if len(self.notes) > _MOST_NOTES:
            lines.append(f"{len(self.notes) - _MOST_NOTES} more in .notes.")
        return [line for line in lines if line]


class Displayed:
    """Gives a class both kinds of repr, from its `_card`."""

    def _card(self) -> Card:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()


def number(value: Any, digits: int = 3) -> str:
    """A float to a few significant digits, without an exponent where that is as short."""
    if not isinstance(value, float):
        return str(value)
    rounded = f"{value:.{digits}g}"
    return f"{value:.0f}" if "e+" in rounded and abs(value) < 1e9 else rounded


def with_intervals(table: pd.DataFrame) -> pd.Series:
    """Rows of `estimate`, and perhaps `lower` and `upper`, as in "13.1 [11.9, 14.4]"."""

    def words(name: str, estimate: float, lower: float, upper: float) -> str:
        if pd.isna(estimate):
            return ""
        values = [estimate, lower, upper]
        if name.partition("[")[0].endswith(("initial", "transition", "stationary")):
            values = [round(value, 3) for value in values]
        # Far from zero, three digits would make the ends of an interval look the same.
        digits = 4 if pd.isna(lower) else 3
        if 0 < upper - lower < abs(estimate) < math.inf:
            digits = math.ceil(math.log10(abs(estimate) / (upper - lower)) + 1.5)
            digits = min(max(digits, 3), 15)
        centre, low, high = (number(value, digits) for value in values)
        return centre if pd.isna(lower) else f"{centre} [{low}, {high}]"

    rows = table.reindex(columns=["estimate", "lower", "upper"]).astype(float).itertuples()
    return pd.Series([words(*row) for row in rows], table.index, dtype=object)


def counted(n: int, noun: str) -> str:
    """As in "1 state" and "2,000 replicates"."""
    return f"{n:,} {noun}{'s' * (n != 1)}"
