"""The M-step of an emission family: its closed form if that applies, or one Newton step."""

from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bayeshmm.binding.block import Block
from bayeshmm.binding.cells import Cells
from bayeshmm.families.statistics import Weights
from bayeshmm.parameters import CONSTRAINTS, Chart, Parameter, Params, Slot
from bayeshmm.parameters.chart import newton_step

_EMPTY = 1e-8
"""A state with less weight than this has nothing to learn from."""


def update_block(
    block: Block,
    slots: dict[str, Slot],
    params: Params,
    cells: Cells,
    weights: Weights,
    frozen: np.ndarray | None,
) -> Params:
    """Parameters that raise the block's expected log-density."""
    idle = weights.total[..., 0] < _EMPTY
    if frozen is not None:
        idle |= frozen
    if block.closed_form:
        updated = _closed_form(block, slots, params, cells, weights)
    else:
        updated = _Ascent(block, slots, cells, weights, idle).step(params)
    if idle.any():
        for name, value in updated.items():
            if not slots[name].shared:
                keep = idle.reshape(idle.shape + (1,) * (value.ndim - 2))
                updated[name] = np.where(keep, params[name], value)
    return updated


def _closed_form(
    block: Block, slots: dict[str, Slot], params: Params, cells: Cells, weights: Weights
) -> Params:
    estimates = block.family.estimate(cells.y, weights, **block.resolve(params, cells))
    updated = {}
    for parameter in block.family.parameters:
        slot, value = slots[block.prefix + parameter.name], estimates[parameter.name][:, :, 0]
        if slot.shared:
            share = weights.total[..., 0] / weights.total.sum(axis=1)
            pooled = np.einsum("bk,bk...->b...", share, value**parameter.pool)
            value = np.repeat(
                pooled[:, None] ** (1 / (parameter.pool or 1)), block.n_states, axis=1
            )
        updated[slot.name] = slot.repair(value)
    return updated


@lru_cache(maxsize=16)
def _chart(*slots: Slot) -> Chart:
    """Every step of a run has the same slots."""
    return Chart(slots)


class _Site(NamedTuple):
    """One number that the density depends on, and the coefficients that make it up."""

    parameter: Parameter
    entry: tuple[int, ...]
    unit: float | np.ndarray
    design: np.ndarray | None
    """(B or 1, 1, n, m) change on the link scale, in `unit`s, per step in each coefficient."""
    ids: np.ndarray
    """(K, m) those coefficients' places in the chart."""


class _Ascent:
    """Newton's method on the expected log-density, whose gradient is the likelihood's own.

    Derivatives are taken per observation, for each number that the density depends on, and then
    chained to the coefficients: the cost does not grow with the number of covariates or states.
    """

    def __init__(
        self, block: Block, slots: dict[str, Slot], cells: Cells, weights: Weights, idle: np.ndarray
    ) -> None:
        self.block, self.cells = block, cells
        self.weights = weights.array * ~idle[..., None] if idle.any() else weights.array
        self.chart = _chart(*(slots[name] for name, slot in block.slots.items() if not slot.pooled))
        self.sites = [site for p in block.family.parameters for site in self._sites(p, slots)]

    def _sites(self, parameter: Parameter, slots: dict[str, Slot]) -> list[_Site]:
        name, cells = self.block.slot_name(parameter), self.cells
        ids, unit = self.chart.ids[name], slots[name].unit
        design = cells.rows[parameter.name].matrix[None] if parameter.name in cells.rows else None
        if parameter.name == "mu" and cells.lags is not None:
            base = np.ones((1, len(cells), 1)) if design is None else design
            design = np.concatenate([base.repeat(len(cells.lags), 0), cells.lags / unit], axis=2)
            ids = np.column_stack([ids, self.chart.ids[self.block.prefix + "ar"]])
        if design is not None:
            return [_Site(parameter, (), unit, design[:, None], ids)]
        units = np.broadcast_to(unit, ids.shape[1:])
        return [
            _Site(parameter, entry, units[entry], None, ids[:, *entry, None])
            for entry in np.ndindex(ids.shape[1:])
            if (ids[:, *entry] >= 0).any()
        ]

    def step(self, params: Params) -> Params:
        if not self.chart.size:
            return {}
        gradient, hessian = self._derivatives(self.block.resolve(params, self.cells))
        self._hold_at_bounds(params, gradient, hessian)
        step = newton_step(
            gradient,
            hessian,
            self._objective(params),
            lambda step: self._objective(self.chart.move(params, step)),
        )
        moved = self.chart.move(params, step)
        return {name: moved[name] for name in self.chart.ids}

    def _objective(self, params: Params) -> np.ndarray:
        density = np.maximum(self.block.log_density(params, self.cells), -1e200)
        return np.vecdot(self.weights, density).sum(axis=1)

    def _nudged(self, values: Params, site: _Site, size: float) -> Params:
        name, constraint = site.parameter.name, CONSTRAINTS[site.parameter.constraint]
        free: Any = np.array(constraint.link(values[name]))
        free[:, :, :, *site.entry] += size * site.unit
        return {**values, name: constraint.inverse(free)}

    def _slopes(self, values: Params) -> list[np.ndarray]:
        """(B, K, n) derivatives of the log-density by each site."""
        family, y = self.block.family, self.cells.y
        if family.score is not None:
            score = family.score(y, **values)
            return [
                score[p.name] * (CONSTRAINTS[p.constraint].slope(values[p.name]) * unit)
                for p, _, unit, *_ in self.sites
            ]
        slopes = []
        for site in self.sites:
            up, down = (
                family.log_density(y, **self._nudged(values, site, h)) for h in (1e-5, -1e-5)
            )
            slopes.append(np.nan_to_num((up - down) / 2e-5, posinf=0.0, neginf=0.0))
        return slopes

    def _derivatives(self, values: Params) -> tuple[np.ndarray, np.ndarray]:
        sites, slopes = self.sites, self._slopes(values)
        edges = np.cumsum([0, *(site.ids.shape[1] for site in sites)])
        spans = [slice(*pair) for pair in pairwise(edges)]
        gradient = np.empty((*self.weights.shape[:2], edges[-1]))
        hessian = np.empty((*gradient.shape, edges[-1]))
        size = 1e-6 if self.block.family.score else 1e-3
        for i, site in enumerate(sites):
            gradient[..., spans[i]] = self._total(slopes[i], None, site.design)[:, :, 0]
            bent = self._slopes(self._nudged(values, site, size))
            for j, other in enumerate(sites[: i + 1]):
                corner = self._total(bent[j] - slopes[j], site.design, other.design) / size
                hessian[..., spans[i], spans[j]] = corner
                hessian[..., spans[j], spans[i]] = corner.mT
        # Shared coefficients gather terms from every state; fixed ones get none.
        gather = 1.0 * (
            np.hstack([site.ids for site in sites])[..., None] == range(self.chart.size)
        )
        flat, n_sets = gather.reshape(-1, self.chart.size), len(gradient)
        by_state = (hessian @ gather).reshape(n_sets, -1, self.chart.size)
        return gradient.reshape(n_sets, -1) @ flat, flat.T @ by_state

    def _total(self, terms: np.ndarray, left: Any, right: Any) -> np.ndarray:
        """(B, K, m, m') weighted sums of `terms` times the columns of two designs."""
        if left is None and right is None:
            return np.vecdot(self.weights, terms)[..., None, None]
        weighted = (self.weights * terms)[:, :, None, :]
        if left is None or right is None:
            return weighted @ right if left is None else (weighted @ left).mT
        return (weighted * left.mT) @ right

    def _hold_at_bounds(self, params: Params, gradient: np.ndarray, hessian: np.ndarray) -> None:
        """Take out the coordinates that press against a bound, so that the others move freely."""
        for slot in self.chart.slots:
            if slot.bounds is None or np.ndim(slot.unit) or "covariance" in slot.constraint.name:
                continue
            ids, value = self.chart.ids[slot.name], params[slot.name]
            if ((value > slot.bounds[0]) & (value < slot.bounds[1])).all():
                continue
            push = gradient[:, ids]
            stuck = ((value <= slot.bounds[0]) & (push < 0)) | (
                (value >= slot.bounds[1]) & (push > 0)
            )
            sets, *entry = np.nonzero(stuck & (ids >= 0))
            held = ids[*entry]
            gradient[sets, held] = hessian[sets, held] = hessian[sets, :, held] = 0.0
