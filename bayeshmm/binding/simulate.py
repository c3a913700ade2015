"""Random values: whole new series, and the gaps of an observed one."""

from dataclasses import replace

import numpy as np

from bayeshmm.binding import autoregression
from bayeshmm.binding.block import Block
from bayeshmm.binding.cells import Cells, Observations, positions
from bayeshmm.binding.encoded import encode
from bayeshmm.binding.structure import Structure
from bayeshmm.core.trellis import NO_MOVES, run_chain
from bayeshmm.parameters import Params

# Gibbs sweeps between states and gaps under autoregression, after an almost exact first draw.
_SWEEPS = 2
_MARGIN = 10
"""Observed steps around a gap whose states those sweeps may change."""


def simulate(
    structure: Structure,
    params: Params,
    like: Observations,
    n: int,
    rng: np.random.Generator,
    *,
    keep_gaps: bool = True,
) -> tuple[np.ndarray, Observations]:
    """Draw `n` paths and series with the lengths and covariates of `like`.

    `params` holds one set, or `n`. An autoregression starts from the first values of `like`.
    """
    chain, rows = structure.chain, like.chain_rows
    moves = NO_MOVES if rows is None else np.arange(like.n_steps, dtype=np.int32)
    initial, transition = chain.initial_probs(params), chain.transitions(params, rows)
    paths = run_chain(initial, transition, moves, like.ends, n, rng)
    values = []
    for block, cells in zip(structure.blocks, like.cells, strict=True):
        blank = np.full_like(cells.y, np.nan)
        if block.family.n_lags:
            blank = np.where(positions(like.ends) < block.family.n_lags, cells.y, blank)
        y = _fill(block, params, replace(cells, y=blank), like.ends, paths, rng)
        if keep_gaps:
            np.copyto(y, np.nan, where=np.isnan(cells.y))
        values.append(y)
    simulated = structure.with_values(like, values)
    if like.known is not None:
        simulated = replace(simulated, known=np.where(like.known >= 0, paths, -1))
    return paths, simulated


def complete(
    structure: Structure,
    params: Params,
    observations: Observations,
    steps: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Draw `n` times, jointly, the states at `steps` and each block's missing values there.

    `params` holds one set, or `n`. A value whose covariates are unknown stays NaN.
    """
    trellis = encode(structure, observations).trellis(params)
    if not any(block.family.n_lags for block in structure.blocks):
        paths = trellis.sample_paths(n, rng, steps)
        at_steps = zip(structure.blocks, (c.at(steps) for c in observations.cells), strict=True)
        return paths, [_fill_independent(b, params, cells, paths, rng) for b, cells in at_steps]

    kept, observations, held = _windows(structure, observations, steps)
    pairs = list(zip(structure.blocks, observations.cells, strict=True))

    def fill(paths: np.ndarray) -> list[np.ndarray]:
        return [
            _fill(block, params, cells, observations.ends, paths, rng) for block, cells in pairs
        ]

    paths = trellis.sample_paths(n, rng, kept)
    values = fill(paths)
    if any(autoregression.lacks_lags(cells) for _, cells in pairs):
        repeated = {name: np.resize(v, (n, *v.shape[1:])) for name, v in params.items()}
        if held.any():
            known = -1 if observations.known is None else observations.known
            observations = replace(observations, known=np.where(held, paths, known))
        for _ in range(_SWEEPS):
            lagged = [
                y if b.family.n_lags else c.y for (b, c), y in zip(pairs, values, strict=True)
            ]
            trellis = encode(structure, structure.with_values(observations, lagged)).trellis(
                repeated
            )
            if held.any():  # A window starts in its held state, whatever a sequence starts in.
                trellis.initial = np.ones(trellis.initial.shape)
            paths = trellis.sample_paths(n, rng)
            values = fill(paths)
    wanted = np.searchsorted(kept, steps)
    return paths[:, wanted], [y[:, :, wanted] for y in values]


def _windows(
    structure: Structure, observations: Observations, steps: np.ndarray
) -> tuple[np.ndarray, Observations, np.ndarray]:
    """The stretches of an autoregression that bear on `steps`, given the states at their edges.

    Returns their steps, those as sequences of their own, and which of them are such edges. Where
    that would save little, it returns everything, with no edges.
    """
    from scipy import ndimage

    n_lags = max(block.family.n_lags for block in structure.blocks)
    pairs = zip(structure.blocks, observations.cells, strict=True)
    unknown = np.logical_or.reduce([~cells.seen() for block, cells in pairs if block.family.n_lags])
    unknown[steps] = True
    near = ndimage.maximum_filter1d(unknown, 2 * (n_lags + _MARGIN) + 1)
    stretch = np.cumsum(~near | (positions(observations.ends) == 0))
    kept = np.flatnonzero(near & np.isin(stretch, stretch[steps]))
    if not 0 < len(kept) < observations.n_steps / 2:
        return np.arange(observations.n_steps), observations, np.zeros(1, dtype=bool)
    ends = np.append(np.flatnonzero(np.diff(stretch[kept])) + 1, len(kept))
    window = replace(observations.at(kept), ends=ends)
    held = positions(ends) < n_lags
    held[ends - 1] = ~np.isin(kept[ends - 1] + 1, observations.ends) | held[ends - 1]
    return kept, structure.with_values(window, [cells.y for cells in window.cells]), held


def on_paths(values: Params, paths: np.ndarray) -> Params:
    """Pick from (B, K, n, ...) arrays the entries (N, 1, n, ...) of the states on the paths."""
    n_paths, n_steps = paths.shape
    picked = {}
    for name, value in values.items():
        sets = np.arange(n_paths)[:, None] if len(value) > 1 else 0
        states = paths if value.shape[1] > 1 else np.zeros_like(paths)
        picked[name] = value[sets, states, np.arange(n_steps) if value.shape[2] > 1 else 0][:, None]
    return picked


def _fill(
    block: Block,
    params: Params,
    cells: Cells,
    ends: np.ndarray,
    paths: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The values of whole sequences, with their gaps drawn given the paths."""
    if not block.family.n_lags:
        return _fill_independent(block, params, cells, paths, rng)
    values = on_paths(block.resolve(params, replace(cells, lags=None)), paths)
    slopes = on_paths({"ar": params[block.prefix + "ar"][:, :, None]}, paths)["ar"]
    y = block.lag_centre + autoregression.draw_gaps(
        cells.y[0, 0] - block.lag_centre,
        values["mu"][:, 0] - block.lag_centre,
        values["sigma"][:, 0],
        slopes[:, 0],
        ends,
        rng,
    )
    if cells.ready is not None:
        y[:, ~cells.ready] = np.nan
    return np.where(np.isnan(cells.y), y[:, None], cells.y)


def _fill_independent(
    block: Block, params: Params, cells: Cells, paths: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw column after column, each given the cells of its row that are known by then."""
    y = np.repeat(cells.y.mT, len(paths), axis=0).mT  # Each column stays contiguous.
    ready = True if cells.ready is None else cells.ready
    for column in range(len(block.columns)):
        wanted = np.isnan(cells.column(column)[0, 0]) & ready
        if not wanted.any():
            continue
        steps = slice(None) if wanted.all() else np.flatnonzero(wanted)
        here = replace(cells, y=y).at(steps)
        family, values = block.family.marginal(column, here.y, **block.resolve(params, here))
        target = y[..., column] if y.ndim == 4 else y
        target[:, :, steps] = family.draw(rng, **on_paths(values, paths[:, steps]))
    return y
