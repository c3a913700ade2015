"""Numbering states: which may trade places, and which arrangement matches a reference.

An `order` (B, K) says, for each parameter set and new number, which of its states goes there.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice, permutations
from typing import Any

import numpy as np

from bayeshmm.binding.cells import Observations
from bayeshmm.binding.encoded import encode
from bayeshmm.binding.structure import Structure
from bayeshmm.parameters import Params, n_sets, take

_PROBES_PER_STATE = 48
_ENUMERATE_UP_TO = 5
_MOST_SYMMETRIES = 5_040
_WORST_LOG_DENSITY = -1e12
_BARRED = 1e15


@dataclass(frozen=True, eq=False)
class Symmetry:
    """The renumberings that leave a model unchanged."""

    kinds: np.ndarray
    """(K,) states can trade places only within a kind."""
    allowed: np.ndarray | None
    nesting: tuple[int, int] | None

    @classmethod
    def of(
        cls, structure: Structure, observations: Observations, marks: Iterable[Any] = ()
    ) -> "Symmetry":
        """`marks` are further things, one value per state, that tell states apart."""
        n, chain = structure.n_states, structure.chain
        marks = [*marks, *([] if chain.fixed_initial is None else [chain.fixed_initial])]
        for block in structure.blocks:
            fixed = [slot.fixed for slot in block.slots.values() if slot.fixed is not None]
            marks.extend(np.where(np.isnan(values), np.inf, values) for values in fixed)
        if observations.known is not None:
            marks.append(np.where(np.isin(np.arange(n), observations.known), np.arange(n), -1))
        kinds = np.zeros(n, dtype=int)
        if marks:
            table = np.hstack([np.reshape(mark, (n, -1)) for mark in marks])
            kinds = np.unique(table, axis=0, return_inverse=True)[1]
        return cls(kinds, chain.allowed, structure.spec.n_states if structure.spec.nested else None)

    @property
    def complete(self) -> bool:
        """Whether every renumbering is allowed."""
        return self.allowed is None and self.nesting is None and not self.kinds.any()

    def cheapest(self, cost: np.ndarray) -> np.ndarray:
        """The allowed orders of least total `cost[b, new number, state]`."""
        cost = np.where(self.kinds[:, None] == self.kinds, cost, _BARRED)
        if self.nesting is not None:
            return _assign_nested(cost, *self.nesting)
        order = _assign(cost)
        if self.allowed is not None:
            broken = (self.allowed[order[:, :, None], order[:, None, :]] != self.allowed).any(
                (1, 2)
            )
            order[broken] = _best_of(self._orders_keeping_moves, cost[broken])
        return order

    def by_rank(self, wanted: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """The allowed order that brings the states' `ranks` closest to the `wanted` ones."""
        return self.cheapest(((wanted[:, None] - ranks) ** 2.0)[None])

    @cached_property
    def _orders_keeping_moves(self) -> np.ndarray:
        allowed, n = np.asarray(self.allowed), len(self.kinds)
        signature = np.stack([self.kinds, allowed.sum(axis=0), allowed.sum(axis=1)], axis=1)

        def extend(order: list[int]) -> Iterator[list[int]]:
            size = len(order)
            if size == n:
                yield order
                return
            for state in np.flatnonzero((signature == signature[size]).all(axis=1)):
                longer = [*order, int(state)]
                kept = allowed[np.ix_(longer, longer)] == allowed[: size + 1, : size + 1]
                if state not in order and kept.all():
                    yield from extend(longer)

        return np.array(list(islice(extend([]), _MOST_SYMMETRIES)))


@cache
def _all_orders(n: int) -> np.ndarray:
    return np.array(list(permutations(range(n))))


def _best_of(orders: np.ndarray, cost: np.ndarray) -> np.ndarray:
    total = sum(cost[:, number, orders[:, number]] for number in range(orders.shape[1]))
    return orders[np.argmin(total, axis=1)]


def _assign(cost: np.ndarray) -> np.ndarray:
    n = cost.shape[1]
    order = cost.argmin(axis=2)
    clashing = np.flatnonzero((np.sort(order, axis=1) != np.arange(n)).any(axis=1))
    if n <= _ENUMERATE_UP_TO:
        order[clashing] = _best_of(_all_orders(n), cost[clashing])
    elif len(clashing):
        from scipy.optimize import linear_sum_assignment

        order[clashing] = [linear_sum_assignment(cost[b])[1] for b in clashing]
    return order


def _assign_nested(cost: np.ndarray, n_regimes: int, n_inner: int) -> np.ndarray:
    """Match the states of every pair of regimes, and then the regimes."""
    pairs = cost.reshape(-1, n_regimes, n_inner, n_regimes, n_inner).transpose(0, 1, 3, 2, 4)
    inner = _assign(pairs.reshape(-1, n_inner, n_inner)).reshape(pairs.shape[:4])
    regimes = _assign(np.take_along_axis(pairs, inner[..., None], axis=4).sum(axis=(3, 4)))
    chosen = np.take_along_axis(inner, regimes[:, :, None, None], axis=2)[:, :, 0]
    return (regimes[:, :, None] * n_inner + chosen).reshape(len(cost), -1)


def permute(structure: Structure, params: Params, order: np.ndarray) -> Params:
    """Renumber the states of each parameter set. One `order` may serve them all."""
    by_dim = {"state": order}
    if structure.spec.nested:
        n_inner = structure.spec.n_states[1]
        by_regime = order.reshape(len(order), -1, n_inner)
        by_dim.update(regime=by_regime[:, :, 0] // n_inner, substate=by_regime % n_inner)
    renumbered = {}
    for name, value in params.items():
        for axis, dim in enumerate(structure.slots[name].dims, start=1):
            index = by_dim.get(dim.removeprefix("to_"))
            if index is not None:
                shape = [len(order)] + [1] * (value.ndim - 1)
                shape[1], shape[axis] = index.shape[1] if index.ndim == 3 else 1, index.shape[-1]
                value = np.take_along_axis(value, index.reshape(shape), axis=axis)
        renumbered[name] = value
    return renumbered


def tidy(structure: Structure, params: Params) -> Params:
    """Resolve the labellings within states, such as those of a mixture's components."""
    params = dict(params)
    for block in structure.blocks:
        if block.plain:
            own = block.family.tidy(block.typical(params))
            params.update({block.prefix + name: value for name, value in own.items()})
    return params


def in_order(
    structure: Structure, params: Params, observations: Observations, symmetry: Symmetry
) -> Params:
    """Number the states of one parameter set by the model's key, as far as constraints allow."""
    rank = key_ranks(structure, params, observations)
    order = np.argsort(rank)[None]
    if not symmetry.complete:
        order = symmetry.by_rank(np.arange(len(rank)), rank)
    if (order[0] != np.arange(order.shape[1])).any():
        params = permute(structure, params, order)
    return tidy(structure, params)


def key_ranks(structure: Structure, params: Params, observations: Observations) -> np.ndarray:
    """(K,) each state's place in the order of the model's key, for one parameter set."""
    keys: list[np.ndarray] = []
    for block, cells in zip(structure.blocks, observations.cells, strict=True):
        typical = block.typical(params)
        named = {block.prefix + name: value for name, value in typical.items()}
        if structure.spec.order_by in named:
            keys.insert(0, named[structure.spec.order_by].ravel())
        values = {name: value[:, :, None] for name, value in typical.items()}
        inputs = {name: np.nanmean(given).reshape(1, 1, 1) for name, given in cells.inputs.items()}
        own = [np.ravel(key) for key in block.family.sort_keys(cells.y, **values, **inputs)]
        # Means that differ by rounding alone must leave the choice to the next key.
        size = 1e-6 * (np.ptp(own[0]) + np.abs(own[-1]).min() * (len(own) > 1)) or 1.0
        keys.extend([np.round((own[0] - own[0].min()) / size), *own[1:]])
    return np.argsort(np.lexsort(keys[::-1]))


def matching_cost(
    structure: Structure, params: Params, observations: Observations, probs: np.ndarray
) -> np.ndarray:
    """(B, K, K) how badly each state explains the data of each reference state.

    `probs` (T, K) are the reference's state probabilities on `observations`. Comparing densities
    needs nothing from a family, and separates states that differ in any way, spread included.
    """
    n = structure.n_states
    counted = np.flatnonzero(observations.counted())
    if not len(counted):
        return np.tile(1.0 - np.eye(n), (n_sets(params), 1, 1))
    cumulative = np.cumsum(probs[counted].T + 1e-12, axis=1)
    marks = (np.arange(_PROBES_PER_STATE) + 0.5) / _PROBES_PER_STATE
    chosen = np.concatenate([counted[np.searchsorted(c, marks * c[-1])] for c in cumulative])
    steps, which = np.unique(chosen, return_inverse=True)
    probe = encode(structure, replace(observations.at(steps), known=None))
    share = np.zeros((probe.n_rows, n))
    np.add.at(share, (probe.rows[0, which], np.arange(n).repeat(len(marks))), 1 / len(marks))

    # Where emissions tie, how long states last decides.
    moves = probs[:-1] * probs[1:]
    staying = (moves.sum(axis=0) + 1) / (probs[:-1].sum(axis=0) + 2)
    own_staying = np.diagonal(structure.chain.typical_transition(params), axis1=1, axis2=2)
    cost = 1e-3 * (staying[:, None] - own_staying[:, None, :]) ** 2
    for sets in probe.batches(n_sets(params)):
        table = np.maximum(probe.table(take(params, sets)), _WORST_LOG_DENSITY)
        cost[sets] -= (table @ share).mT
    return cost


def unwrap(structure: Structure, params: Params, reference: Params) -> Params:
    """Put each angle within half a turn of the reference's, so that draws can be summarised."""
    angles = [name for name, slot in structure.slots.items() if slot.constraint.name == "angle"]
    return {**params, **{name: nearest_turn(params[name], reference[name]) for name in angles}}


def nearest_turn(angle: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The same direction, within half a turn of `reference`."""
    return angle - 2 * np.pi * np.round((angle - reference) / (2 * np.pi))
