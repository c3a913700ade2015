"""Data as a model sees it: arrays with an entry for each step."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeshmm.data.design import Rows

_STRETCHES = 40
_LONGEST_GAP = 10


def rows_at(rows: Rows, steps: Any) -> Rows:
    """A design's rows at some steps."""
    return Rows(*(None if part is None else part[steps] for part in rows))  # type: ignore[arg-type]


def first_steps(ends: np.ndarray) -> np.ndarray:
    """Where each sequence starts."""
    return np.concatenate([[0], ends[:-1]])


def positions(ends: np.ndarray) -> np.ndarray:
    """Each step's position within its sequence."""
    starts = first_steps(ends)
    return np.arange(ends[-1]) - np.repeat(starts, ends - starts)


@dataclass(frozen=True, slots=True)
class Cells:
    """What one family needs at n steps, for B series that have the same gaps."""

    y: np.ndarray
    """(B, 1, n), or (B, 1, n, columns); NaN where missing."""
    rows: dict[str, Rows]
    """The design rows of each parameter that has a formula."""
    inputs: dict[str, np.ndarray]
    """Given arguments, each (1, 1, n) or (1, 1, 1)."""
    lags: np.ndarray | None = None
    """(B, n, p) earlier values, centred and carried over gaps; NaN where there is none."""
    ready: np.ndarray | None = None
    """(n,) whether the covariates are known. None means everywhere."""
    guessed: np.ndarray | None = None
    """(n,) whether a lag was carried over a gap. None if none was, or after `at`: only whole
    sequences can have such lags integrated out, and other cells take them at face value."""

    def __len__(self) -> int:
        return self.y.shape[2]

    def seen(self) -> np.ndarray:
        """(n,) whether any value is observed."""
        gaps = np.isnan(self.y[0, 0])
        return ~(gaps.all(axis=1) if gaps.ndim == 2 else gaps)

    def predictable(self) -> np.ndarray:
        """(n,) whether the covariates are known, and the lags lie within the sequence."""
        ready = np.ones(len(self), dtype=bool) if self.ready is None else self.ready
        return ready if self.lags is None else ready & ~np.isnan(self.lags[0]).any(axis=1)

    def counted(self) -> np.ndarray:
        """(n,) whether the step adds to the likelihood."""
        return self.seen() if self.lags is None else self.seen() & self.predictable()

    def column(self, index: int) -> np.ndarray:
        """(B, 1, n) values of one column."""
        return self.y[..., index] if self.y.ndim == 4 else self.y

    def at(self, steps: Any) -> "Cells":
        """The cells at a slice or an array of steps."""
        if isinstance(steps, slice):
            y = self.y[:, :, steps]
        else:  # Each column stays contiguous.
            y = (
                self.y.mT.take(steps, axis=-1).mT
                if self.y.ndim == 4
                else self.y.take(steps, axis=2)
            )
        return Cells(
            y,
            {name: rows_at(rows, steps) for name, rows in self.rows.items()},
            {name: v if v.size == 1 else v[..., steps] for name, v in self.inputs.items()},
            None if self.lags is None else self.lags[:, steps],
            None if self.ready is None else self.ready[steps],
        )

    def series(self, which: Any) -> "Cells":
        """Some of the B series. A single series stands for all."""
        if len(self.y) == 1:
            return self
        return replace(self, y=self.y[which], lags=None if self.lags is None else self.lags[which])


@dataclass(frozen=True, slots=True)
class Observations:
    """Everything that a model needs at each step."""

    cells: tuple[Cells, ...]
    """One entry for each family."""
    ends: np.ndarray
    chain_rows: Rows | None = None
    known: np.ndarray | None = None
    """(B, T) known states, with -1 for the others."""

    @property
    def n_steps(self) -> int:
        return len(self.cells[0])

    def counted(self) -> np.ndarray:
        """(T,) whether any family adds to the likelihood."""
        return np.logical_or.reduce([cells.counted() for cells in self.cells])

    def columns(self) -> list[np.ndarray]:
        """(B, T) values of each modelled column."""
        widths = [cells.y.shape[3] if cells.y.ndim == 4 else 1 for cells in self.cells]
        return [
            c.column(i)[:, 0] for c, n in zip(self.cells, widths, strict=True) for i in range(n)
        ]

    def same_values(self, other: "Observations") -> bool:
        """Whether both have the same columns of values, and the same sequences."""
        own, others = self.columns(), other.columns()
        return (
            len(own) == len(others)
            and np.array_equal(self.ends, other.ends)
            and all(np.array_equal(a, b, equal_nan=True) for a, b in zip(own, others, strict=True))
        )

    def at(self, steps: Any) -> "Observations":
        """A slice of steps, or an increasing array of them, joined up within their sequences."""
        if isinstance(steps, slice):
            ends = np.unique(np.minimum(self.ends, steps.stop)) - steps.start
        else:
            ends = np.unique(np.searchsorted(steps, self.ends))
        return Observations(
            tuple(cells.at(steps) for cells in self.cells),
            ends[ends > 0],
            None if self.chain_rows is None else rows_at(self.chain_rows, steps),
            None if self.known is None else self.known[:, steps],
        )

    def excerpt(self, n_steps: int) -> "Observations":
        """Evenly spread stretches with about `n_steps` observed steps in all, or the whole."""
        if self.n_steps <= 1.5 * n_steps:
            return self
        counted = np.flatnonzero(self.counted())
        if len(counted) <= 1.5 * n_steps:
            return self
        length = n_steps // _STRETCHES
        starts = np.linspace(0, len(counted) - length, _STRETCHES).astype(int)
        # Gaps within a stretch stay in, up to a length at which the chain has forgotten anyway.
        steps = counted[(starts[:, None] + np.arange(length)).ravel()]
        short_gaps = np.minimum(np.diff(steps, prepend=steps[0] - 1), _LONGEST_GAP)
        ends = np.cumsum(short_gaps)
        return self.at(np.repeat(steps - ends + 1, short_gaps) + np.arange(ends[-1]))

    def series(self, which: Any) -> "Observations":
        """Some of the B series."""
        known = self.known if self.known is None or len(self.known) == 1 else self.known[which]
        return replace(self, cells=tuple(c.series(which) for c in self.cells), known=known)
