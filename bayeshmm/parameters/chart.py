"""Unconstrained coordinates around parameter sets, and Newton's method in them."""

from collections.abc import Callable, Iterable

import numpy as np

from bayeshmm.parameters.slot import Params, Slot

_LONGEST_STEP = 3.0
_BACKTRACKS = 10


class Chart:
    """Numbers the free coordinates of some slots, so that a vector can move them all.

    Parameters
    ----------
    slots : iterable of Slot
    at : dict, optional
        One parameter set without its batch axis: a simplex holds its largest entry there still.
    held : dict, optional
        Boolean arrays of further entries to hold still.
    """

    def __init__(
        self, slots: Iterable[Slot], at: Params | None = None, held: Params | None = None
    ) -> None:
        self.slots = tuple(slots)
        self.ids: Params = {}
        self.size = 0
        for slot in self.slots:
            free = slot.free & ~held[slot.name] if held else slot.free
            ids = slot.coordinate_ids(at[slot.name] if at else np.ones(slot.shape), free)
            self.ids[slot.name] = np.where(ids >= 0, ids + self.size, -1)
            self.size += int(ids.max()) + 1

    def move(self, params: Params, step: np.ndarray) -> Params:
        """The parameter sets after `step` (B, size), in units of each slot."""
        padded = np.concatenate([step, np.zeros((len(step), 1))], axis=1)
        moved = dict(params)
        for slot in self.slots:
            free = (
                slot.constraint.link(params[slot.name]) + padded[:, self.ids[slot.name]] * slot.unit
            )
            moved[slot.name] = slot.repair(slot.constraint.inverse(free))
        return moved


def newton_step(
    gradient: np.ndarray,
    hessian: np.ndarray,
    value: np.ndarray,
    objective: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """One ascent step (B, P) for each of B problems, never to a lower value of `objective`."""
    usable = np.isfinite(gradient).all(axis=1) & np.isfinite(hessian).all(axis=(1, 2))
    gradient = np.where(usable[:, None], gradient, 0.0)
    hessian = np.where(usable[:, None, None], hessian, 0.0)
    scale = np.sqrt(np.abs(np.diagonal(hessian, axis1=1, axis2=2)) + 1e-12)
    curvature, directions = np.linalg.eigh(-hessian / scale[:, :, None] / scale[:, None, :])
    # Taking curvatures by size turns a saddle's downhill directions uphill.
    along = ((gradient / scale)[:, None, :] @ directions)[:, 0] / (np.abs(curvature) + 1e-9)
    step = (directions @ along[:, :, None])[:, :, 0] / scale
    step *= _LONGEST_STEP / np.maximum(np.abs(step).max(axis=1, keepdims=True), _LONGEST_STEP)
    return backtrack(step, value, objective)


def backtrack(
    step: np.ndarray, value: np.ndarray, objective: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Shorten each row of `step` until `objective(step)` is no lower than `value`."""
    least = value - 1e-14 * np.abs(value) - 1e-13
    for attempt in range(_BACKTRACKS):
        worse = ~(objective(step) >= least)
        if not worse.any():
            break
        step[worse] *= 0.3 if attempt < _BACKTRACKS - 1 else 0.0
    return step
