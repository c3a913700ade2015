"""The one EM driver. It advances a batch of parameter sets together, each to its own finish."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeshmm.classical.problem import Problem
from bayeshmm.core.trellis import Scratch
from bayeshmm.parallel import checkpoint
from bayeshmm.parameters import Params, Slot, join, n_sets, take

_REACH_GROWTH = 4.0


class Run(NamedTuple):
    """Where each parameter set ended."""

    params: Params
    loglik: np.ndarray
    converged: np.ndarray
    n_iter: np.ndarray

    def take(self, sets: Any) -> "Run":
        return Run(take(self.params, sets), *(array[sets] for array in self[1:]))

    @classmethod
    def join(cls, runs: Sequence["Run"]) -> "Run":
        params, *others = zip(*runs, strict=True)
        return cls(join(params), *map(np.concatenate, others))


@np.errstate(all="ignore")
def run_em(
    problem: Problem, params: Params, *, tol: float, max_iter: int, plain: bool = False
) -> Run:
    """Iterate until an EM step gains less than `tol` in log-likelihood.

    Every third step starts from an extrapolation (SQUAREM), unless that is less likely than the
    last point, so the likelihood never falls. With `plain` there is no extrapolation, and `tol`
    bounds the Frobenius norm of the change in the parameters instead.
    """
    n = n_sets(params)
    result = Run(take(params, np.arange(n)), np.empty(n), np.zeros(n, bool), np.zeros(n, int))
    active, previous, reach = np.arange(n), np.full(n, -np.inf), np.full(n, _REACH_GROWTH)
    # Gains below the rounding error of a long sum cannot be measured.
    least_gain = tol + 2e-15 * problem.data.rows.shape[1] ** 1.25
    trail: list[Params] = []
    scratch = Scratch()

    for iteration in range(max_iter + 1):
        checkpoint()
        loglik, stepped = problem.step(params, scratch)
        if plain:
            done = _distance(problem.slots, trail[0], params) < tol if trail else np.zeros(n, bool)
            trail = [params]
        elif len(trail) == 3:  # `params` is an extrapolation from the trail.
            worse = ~(loglik >= previous)
            if worse.any():
                params, stepped = choose(worse, trail[1], params), choose(worse, trail[2], stepped)
                loglik[worse] = previous[worse]
                reach[worse] = np.maximum(reach[worse] / _REACH_GROWTH**2, _REACH_GROWTH)
            done, trail = np.zeros(len(active), bool), []
        else:
            done = loglik - previous < least_gain
            trail.append(params)

        failed = ~np.isfinite(loglik)
        leaving = done | failed | (iteration == max_iter)
        if leaving.any():
            finished = active[leaving]
            for name, value in params.items():
                result.params[name][finished] = value[leaving]
            result.loglik[finished] = np.where(failed, -np.inf, loglik)[leaving]
            result.converged[finished], result.n_iter[finished] = (
                (done & ~failed)[leaving],
                iteration,
            )
            if leaving.all():
                break
            going = np.flatnonzero(~leaving)
            problem, stepped = problem.sets(going), take(stepped, going)
            active, loglik, reach = active[going], loglik[going], reach[going]
            trail = [take(point, going) for point in trail]

        params, previous = stepped, loglik
        if len(trail) == 2:
            trail.append(stepped)
            params = _extrapolate(problem.slots, trail, reach)
    return result


def choose(mask: np.ndarray, chosen: Params, others: Params) -> Params:
    """The `chosen` parameter sets where `mask` holds, and the `others` elsewhere."""
    return {
        name: np.where(mask.reshape(-1, *[1] * (value.ndim - 1)), chosen[name], value)
        for name, value in others.items()
    }


def _distance(slots: dict[str, Slot], before: Params, after: Params) -> np.ndarray:
    """The Frobenius norm of the change, with locations and scales in units of the data's spread."""
    squares = 0.0
    for name, slot in slots.items():
        change = (after[name] - before[name]) / slot.size
        squares = squares + (change * change).reshape(len(change), -1).sum(axis=1)
    return np.sqrt(squares)


def _extrapolate(slots: dict[str, Slot], trail: list[Params], reach: np.ndarray) -> Params:
    """SQUAREM's jump along three successive points. `reach` caps its length, and grows if used."""
    n = len(reach)
    pieces = [
        (slot.constraint.flatten(np.array([point[name] for point in trail])) / slot.unit).reshape(
            3, n, -1
        )
        for name, slot in slots.items()
    ]
    first, second, third = np.concatenate(pieces, axis=2)
    velocity = second - first
    bend = third - second - velocity
    length = np.sqrt(np.vecdot(velocity, velocity) / (np.vecdot(bend, bend) + 1e-300))
    capped = np.fmin(np.fmax(length, 1.0), reach)[:, None]
    reach[length >= reach] *= _REACH_GROWTH
    flat = first + capped * (2 * velocity + capped * bend)

    jumped, start = {}, 0
    for (name, slot), piece in zip(slots.items(), pieces, strict=True):
        own = flat[:, start : (start := start + piece.shape[2])].reshape(n, *slot.shape)
        jumped[name] = slot.repair(slot.constraint.unflatten(own * slot.unit))
    return jumped
