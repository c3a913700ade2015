"""The questions that every result answers, gathered in one class."""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from bayeshmm.display import Card, Displayed
from bayeshmm.results.cards import result_card
from bayeshmm.results.figures import Figures
from bayeshmm.results.notes import listing


@dataclass(frozen=True, eq=False, repr=False)
class Result(Figures, Displayed):
    """The questions that `Fit`, `Bootstrap` and `Posterior` all answer.

    A result with draws averages over them, so parameter uncertainty reaches every answer.
    """

    _problems: tuple[str, ...] = field(default=(), kw_only=True)
    """What the user was warned of."""
    _remarks: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the data could not settle, in words: all warnings, and boundary estimates."""
        return (*self._problems, *self._remarks, *self._boundary_note())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result, with its model and data, to one netCDF file for `load`.

        ``az.from_netcdf`` opens the file too. An earlier file at `path` is replaced only once the
        new one is complete.

        Parameters
        ----------
        path : str or Path
            By convention it ends in ".nc".
        """
        from bayeshmm.results.saving import save

        save(self, Path(path).expanduser())

    def _card(self) -> Card:
        return result_card(self)

    def __getstate__(self) -> dict[str, Any]:
        # Cached answers can be far larger than the result.
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    def _boundary_note(self) -> list[str]:
        # A lone sequence's free initial distribution is always at a corner.
        names = [name for name in self._boundary.index[self._boundary] if "initial[" not in name]
        if not names:
            return []
        return [
            f"On the boundary: {listing(names)}. The data gives no evidence against such a value, "
            "which does not make it certain: a posterior gives the more honest interval."
        ]
