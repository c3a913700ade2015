"""The numbers behind `plot_emissions`: each column's histogram, and each state's part of it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeshmm.binding.cells import Cells
from bayeshmm.binding.mixture import Mixture
from bayeshmm.families.support import SUPPORTS
from bayeshmm.parameters import n_sets, take
from bayeshmm.plots.emissions import Emission
from bayeshmm.results import predictive
from bayeshmm.results.base import Base

_MOST_COMPONENTS = 4_000
"""Draws times steps in the average, where a state's distribution changes from step to step."""
_MOST_BARS = 60
_MOST_LABELS = 30


@np.errstate(all="ignore")
def emissions(result: Base, names: Sequence[str], levels: np.ndarray) -> list[Emission]:
    """The named columns. `levels` gives the curve that each state adds to."""

    def seen(cells: Cells, column: int) -> np.ndarray:
        return ~np.isnan(cells.column(column)[0, 0])

    observations, found = result._observations, {}
    targets = predictive.targets(result._structure, observations, seen, given_row=False)
    for target, y in zip(targets, observations.columns(), strict=True):
        if target.name not in names:
            continue
        if not len(target.steps):
            raise ValueError(f"Column {target.name!r} has no observed values to draw.")
        own = _describe(target, y[0, target.steps], _components(result, target))
        merge = np.arange(levels.max() + 1)[:, None] == levels
        zeros = own.zeros and (own.zeros[0], merge @ own.zeros[1])
        found[target.name] = own._replace(curves=merge @ own.curves, zeros=zeros)
    return [found[name] for name in names]


def _components(result: Base, target: predictive.Target) -> Mixture:
    """The distribution of a value picked at random from the column, as a single mixture.

    Its "parameter sets" are pairs of a draw and a step, weighted by the state probabilities there.
    """
    n_draws, room = (
        n_sets(result._draws),
        _MOST_COMPONENTS // (result.n_states if target.ways else 1),
    )
    n_steps = 1 if target.block.plain else min(len(target.steps), room // min(n_draws, 8))
    draws = np.unique(np.linspace(0, n_draws - 1, min(200, room // n_steps), dtype=int))
    # Steps at even intervals could fall in with a seasonal covariate.
    some = np.sort(np.random.default_rng(0).choice(len(target.steps), n_steps, replace=False))
    sample, parts = replace(target, steps=target.steps[some], cells=target.cells.at(some)), []
    for sets in result._encoded.batches(len(draws)):
        params = take(result._draws, draws[sets])
        probs = result._trellis(params).smoothed()
        mixture, share = sample.mixture(params, probs), probs[:, target.steps].mean(axis=1)
        shape = mixture.weights.shape
        weights = _by_state(mixture.weights + 1e-300, shape, result.n_states)
        weights = weights * share[:, None, :, None] / weights.mean(axis=1, keepdims=True)
        arrays = {k: _by_state(v, shape, result.n_states) for k, v in mixture.values.items()}
        values = {name: np.concatenate(value) for name, value in arrays.items()}
        parts.append(Mixture(mixture.family, values, np.concatenate(weights)))
    return Mixture.join(parts)


def _by_state(array: np.ndarray, shape: tuple[int, ...], n_states: int) -> np.ndarray:
    """(B, ways K, n, ...) as (B, n ways, K, 1, ...). After a gap, lags give several ways."""
    whole = np.broadcast_to(array, shape + array.shape[3:]).swapaxes(1, 2)
    return whole.reshape(shape[0], -1, n_states, 1, *array.shape[3:])


def _describe(target: predictive.Target, y: np.ndarray, mixture: Mixture) -> Emission:
    family, name = mixture.family, target.name
    support = SUPPORTS[family.support]

    def by_state(quantity: np.ndarray) -> np.ndarray:
        return (mixture.weights * quantity).mean(axis=0)

    def density(x: np.ndarray) -> np.ndarray:
        return by_state(np.exp(family.log_density(x[None, None], **mixture.values)))

    def cdf(x: np.ndarray) -> np.ndarray:
        inside = np.clip(x, support.low, support.high)[None, None]
        return by_state(family.cdf(inside, **mixture.values)) * (x >= support.low)

    if target.block.categories is not None or family.support == "binary":
        labels = target.block.categories or (0, 1)
        counts = np.bincount(y.astype(int), minlength=len(labels))
        codes = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LABELS])
        x: np.ndarray = np.arange(len(codes))
        return Emission(
            name, "label", x, counts[codes] / len(y), x, density(codes.astype(float)),
            [labels[code] for code in codes], n_beyond=int(len(y) - counts[codes].sum()),
        )  # fmt: skip

    n, zeros, form = len(y), None, "density"
    if mixture.circular:
        start, form = (0.0 if y.max() > np.pi + 0.01 else -np.pi), "angle"
        y = (y - start) % (2 * np.pi) + start
        edges = np.linspace(start, start + 2 * np.pi, int(np.clip(np.sqrt(n), 12, 36)) + 1)
    elif support.discrete:
        low, high = _range(y)
        width, form = np.ceil((high - low + 1) / _MOST_BARS), "count"
        edges = np.arange(max(np.floor(low) - width, 0), high + 2 * width, width) - 0.5
    else:
        if support.low == 0 and (atom := cdf(np.zeros(1))[:, 0]).sum() > 0:
            zeros, y = (float(np.mean(y == 0)), atom), y[y > 0]
        low, high = _range(y) if len(y) else (0.0, 1.0)
        margin = 0.04 * (high - low) or 0.5
        low = 0.0 if zeros else max(low - margin, support.low)
        n_bars = int(np.clip(1.6 * np.sqrt(len(y)), 8, _MOST_BARS))
        edges = np.linspace(low, min(high + margin, support.high), n_bars + 1)
    counts = np.histogram(y, edges)[0]
    if support.discrete:
        x, curves = (edges[1:] + edges[:-1]) / 2, np.diff(cdf(edges - 0.5)) / np.diff(edges)
    else:
        x = np.linspace(edges[0], edges[-1], 801)[1::2]
        curves = density(x)
    heights, n_beyond = counts / n / np.diff(edges), int(len(y) - counts.sum())
    return Emission(name, form, edges, heights, x, curves, (), zeros, n_beyond)


def _range(y: np.ndarray) -> tuple[float, float]:
    """The range of the values, without any so far out that the rest would share a few bars."""
    low, high = np.quantile(y, [0.02, 0.98])
    near = y[np.abs(y - (low + high) / 2) <= 1.2 * (high - low)] if high > low else y
    return near.min(), near.max()
