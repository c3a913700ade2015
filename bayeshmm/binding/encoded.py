"""Observations reduced to distinct rows, and the table of log-densities over them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeshmm.binding.cells import Cells, Observations
from bayeshmm.binding.lag_filter import filter_lags
from bayeshmm.binding.structure import Structure
from bayeshmm.core.trellis import NO_MOVES, Scratch, Trellis
from bayeshmm.families.statistics import cache_sized
from bayeshmm.limits import BATCH_CELLS
from bayeshmm.parameters import Params, n_sets


@dataclass(frozen=True, slots=True)
class Encoded:
    """Data ready for the kernels. Made by `encode`."""

    structure: Structure
    cells: tuple[Cells, ...]
    """For each block, the distinct rows at which it is observed."""
    where: tuple[Any, ...]
    """For each block, those rows' columns in the table: a slice from 0, or an array."""
    n_rows: int
    rows: np.ndarray
    """(B, T) each step's column in the table."""
    known: np.ndarray | None
    """(B, n_rows) known states, with -1 for the others."""
    ends: np.ndarray
    chain_rows: Any
    moves: np.ndarray
    gappy: dict[int, Cells]
    """By block, the whole sequences of each autoregression that has gaps among its lags."""

    @property
    def cells_per_set(self) -> int:
        """About how many numbers one parameter set needs at once."""
        n_states = self.structure.n_states
        return self.rows.shape[1] * n_states * (1 if self.chain_rows is None else n_states)

    def batches(self, n: int, cells: int = BATCH_CELLS) -> list[slice]:
        """Cut `n` parameter sets into batches of about `cells` numbers."""
        size = max(1, cells // self.cells_per_set)
        return [slice(start, min(start + size, n)) for start in range(0, n, size)]

    def series(self, which: Any) -> "Encoded":
        """Some of the B series. A single series stands for all."""

        def some(array: Any) -> Any:
            return array if array is None or len(array) == 1 else array[which]

        cells = tuple(cells.series(which) for cells in self.cells)
        gappy = {index: own.series(which) for index, own in self.gappy.items()}
        return replace(self, cells=cells, rows=some(self.rows), known=some(self.known), gappy=gappy)

    def table(self, params: Params, scratch: Scratch | None = None) -> np.ndarray:
        """(B, K, n_rows) log-densities.

        This is the one place where gaps are handled: a block adds nothing where it is missing.
        """
        table = self._table_without_gappy(params, scratch)
        for index in self.gappy:
            self._filter(index, params, table)
        return table

    def scores(self, params: Params) -> np.ndarray:
        """(B, T) each row's log-density given the earlier ones, where there is a `gappy` block."""
        table = self._table_without_gappy(params)
        return [self._filter(index, params, table) for index in self.gappy][-1]

    def ways(self, index: int, params: Params) -> np.ndarray:
        """(B, 3, K, K, T) a `gappy` block's predictions, as `filter_lags` gives them."""
        n_states, table = self.structure.n_states, self._table_without_gappy(params)
        ways = np.zeros((len(table), 3, n_states, n_states, self.rows.shape[1]))
        ways[:, 2] = 1.0
        for earlier in (other for other in self.gappy if other < index):
            self._filter(earlier, params, table)
        self._filter(index, params, table, ways)
        ways[:, 1] += self.structure.blocks[index].lag_centre
        return ways

    def _filter(
        self, index: int, params: Params, table: np.ndarray, ways: np.ndarray | None = None
    ) -> np.ndarray:
        block, cells, chain = self.structure.blocks[index], self.gappy[index], self.structure.chain
        values = block.resolve(params, replace(cells, lags=None))
        y, mu, sigma, slopes, initial, transition = map(
            np.ascontiguousarray,
            (
                cells.y[:, 0] - block.lag_centre, values["mu"] - block.lag_centre, values["sigma"],
                params[block.prefix + "ar"], chain.initial_probs(params),
                chain.transitions(params, self.chain_rows),
            ),
        )  # fmt: skip
        scores = np.empty((len(table), y.shape[1]))
        ways = np.empty((len(table), 0, 0, 0, 0)) if ways is None else ways
        for b in range(len(table)):
            filter_lags(
                y[b % len(y)], mu[b], sigma[b], slopes[b], table[b], self.rows[0], initial[b],
                transition[b], self.moves, self.ends, scores[b], ways[b],
            )  # fmt: skip
        return scores

    def _table_without_gappy(self, params: Params, scratch: Scratch | None = None) -> np.ndarray:
        shape = n_sets(params), self.structure.n_states
        table = (scratch or Scratch()).array("table", *shape, self.n_rows)
        leading = isinstance(self.where[0], slice) and 0 not in self.gappy
        table[..., len(self.cells[0]) * leading :] = 0.0  # The first block overwrites the rest.
        for index, block in enumerate(self.structure.blocks):
            if index in self.gappy:
                continue
            cells, where = self.cells[index], self.where[index]
            parts = cache_sized((*shape, len(cells)))
            for part in parts:
                density = block.log_density(params, cells.at(part) if len(parts) > 1 else cells)
                columns = part if isinstance(where, slice) else where[part]
                if index:
                    table[..., columns] += density
                else:
                    table[..., columns] = density
        if self.known is not None:
            known, states = self.known[:, None, :], np.arange(shape[1])[:, None]
            np.copyto(table, -np.inf, where=(known >= 0) & (known != states))
        return table

    def trellis(self, params: Params, scratch: Scratch | None = None) -> Trellis:
        """Parameter sets on this data."""
        chain = self.structure.chain
        initial, transition = (
            chain.initial_probs(params),
            chain.transitions(params, self.chain_rows),
        )
        table = self.table(params, scratch)
        return Trellis(table, self.rows, initial, transition, self.moves, self.ends)


def encode(structure: Structure, observations: Observations, *, by_value: bool = True) -> Encoded:
    """Reduce observations to distinct rows: by value for discrete data, else by observed step."""
    rows = observations.chain_rows
    moves = NO_MOVES if rows is None else np.arange(observations.n_steps, dtype=np.int32)
    by_value = by_value and all(block.discrete and block.plain for block in structure.blocks)
    reduced = (by_value and _by_value(structure, observations)) or _by_step(observations)
    cells, where, n_rows, columns, known = reduced
    gappy = {i: own for i, own in enumerate(observations.cells) if own.guessed is not None}
    return Encoded(
        structure, cells, where, n_rows, columns, known, observations.ends, rows, moves, gappy
    )


def _by_value(structure: Structure, observations: Observations) -> tuple | None:
    """A row for each combination of values, unless there are more of those than steps."""
    digits = [cells.y[:, 0] for cells in observations.cells]
    # The digit after a column's largest value stands for a gap.
    sizes = [int(np.fmax.reduce(digit, axis=None, initial=-1.0)) + 2 for digit in digits]
    if observations.known is not None:
        digits.append(observations.known + 1)
        sizes.append(structure.n_states + 1)
    n_rows = math.prod(sizes)
    if n_rows > max(observations.n_steps, 64):
        return None
    rows = np.fmin(digits[0], sizes[0] - 1).astype(np.int32)
    for digit, size in zip(digits[1:], sizes[1:], strict=True):
        rows = rows * size + np.fmin(digit, size - 1).astype(np.int32)
    grid = np.unravel_index(np.arange(n_rows), sizes)
    cells, where = [], []
    for original, values, size in zip(observations.cells, grid, sizes, strict=False):
        present = np.flatnonzero(values < size - 1)
        cells.append(Cells(values[present].astype(float)[None, None], {}, original.inputs))
        where.append(slice(0, size - 1) if len(sizes) == 1 else present)
    known = None if observations.known is None else grid[-1][None] - 1
    return tuple(cells), tuple(where), n_rows, rows, known


def _by_step(observations: Observations) -> tuple:
    """A row for each step that has data, and a last one that all the other steps share."""
    counted = [cells.counted() for cells in observations.cells]
    active = counted[0] if len(counted) == 1 else np.logical_or.reduce(counted)
    known = observations.known
    if known is not None:
        active = active | (known[0] >= 0)
    n_active, n_steps = int(np.count_nonzero(active)), len(active)
    if n_active == n_steps:
        steps: Any = slice(None)
        rows = np.arange(n_steps, dtype=np.int32)
    else:
        steps = np.flatnonzero(active)
        rows = np.full(n_steps, n_active, dtype=np.int32)
        rows[steps] = np.arange(n_active, dtype=np.int32)
    cells, where = [], []
    for original, own in zip(observations.cells, counted, strict=True):
        complete = np.count_nonzero(own) == n_active
        cells.append(original.at(steps if complete else np.flatnonzero(own)))
        where.append(slice(0, n_active) if complete else rows[own])
    if known is not None:
        known = np.pad(known[:, steps], [(0, 0), (0, 1)], constant_values=-1)
    return tuple(cells), tuple(where), n_active + 1, rows[None], known
