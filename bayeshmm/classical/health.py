"""What can be wrong with data for fitting, and with a maximum."""

from typing import Any

import numpy as np

from bayeshmm.binding.block import Block
from bayeshmm.binding.cells import Observations
from bayeshmm.binding.structure import Structure
from bayeshmm.classical.problem import Problem
from bayeshmm.parameters import Params, Slot, n_sets, normalise

# A state that is this narrow beside the others has fitted chance, if it has few observations or
# adds less to the log-likelihood than a search for the tightest cluster finds in any data.
_NARROW = 0.15
_FEW = 2.5
_FEW_IN_A_COMPONENT = 9.0
_CHANCE_GAIN = 2.5
"""Times the logarithm of the number of observations."""
_AT_BOUND = 1.001
_ENOUGH_FOR_A_SCALE = 4.5


class NoAnswerError(ValueError):
    """The data cannot determine what was asked."""


def check_fittable(structure: Structure, observations: Observations) -> None:
    """Refuse data that cannot determine the model."""
    n_values, n_states = 0, structure.n_states
    for block, cells in zip(structure.blocks, observations.cells, strict=True):
        counted = cells.counted()
        for index, name in enumerate(block.columns):
            y = cells.column(index)[0, 0]
            y = y if counted.all() else y[counted]
            y = y[~np.isnan(y)] if block.family.multivariate else y
            n_values += len(y)
            if not len(y):
                lags = " beyond those that serve as its first lags" if block.family.n_lags else ""
                raise NoAnswerError(
                    f"Column {name!r} has no observed value{lags}, so there is nothing to fit. "
                    "Check how the data was read, or leave the column out."
                )
            if y[0] == y[-1] and (y == y[0]).all():
                value = block.categories[int(y[0])] if block.categories else float(y[0])
                raise NoAnswerError(
                    f"Column {name!r} is constant (every value is {value!r}), so it cannot tell "
                    "states apart. Check the column, or leave it out."
                )
            if block.family.support == "non-negative" and np.ptp(y[y > 0]) == 0:
                raise NoAnswerError(
                    f"Column {name!r} is constant apart from its zeros. Use Bernoulli() on "
                    "whether it is zero."
                )
    emission = sum(slot.n_free for block in structure.blocks for slot in block.slots.values())
    if n_values < emission + n_states * (n_states > 1):
        raise NoAnswerError(
            f"{n_values} observed values cannot support {n_states} states, whose emissions alone "
            f"have {emission} parameters. Use fewer states, or more data."
        )


def collapsed(problem: Problem, params: Params) -> np.ndarray:
    """(B, K) states that have shrunk onto a few values, where the likelihood has no real peak."""
    found = np.zeros((n_sets(params), problem.structure.n_states), dtype=bool)
    for block, where in zip(problem.structure.blocks, problem.data.where, strict=True):
        for parameter in block.family.parameters:
            slot = problem.slots[block.slot_name(parameter)]
            if parameter.role not in ("scale", "concentration") or slot.bounds is None:
                continue
            typical, (low, high) = block.typical(params), slot.bounds
            if parameter.name in block.designs:
                low, high = np.exp(low[0]), np.exp(high[0])
            free = slot.free.reshape(len(slot.free), -1).any(axis=1)
            if parameter.role == "concentration":
                found |= free & (typical[parameter.name] * _AT_BOUND >= high)
                continue
            spreads = _spreads(slot, typical[parameter.name], low)
            found |= free & (spreads <= _AT_BOUND).any(axis=2)
            # Spreads are comparable between states only where a location is fitted beside them.
            uneven = (spreads.min(axis=(1, 2)) < _NARROW * spreads.max(axis=(1, 2))).any()
            if uneven and block.family.support == "real":
                probs = problem.data.trellis(params).counts().weights[..., where]
                found |= free & _fits_chance(block, spreads, probs, typical.get("w"))
    return found


def _fits_chance(
    block: Block, spreads: np.ndarray, probs: np.ndarray, shares: np.ndarray | None
) -> np.ndarray:
    """(B, K) narrow states, or states with a narrow component, that the data hardly supports."""
    visits = probs.sum(axis=2, keepdims=True)
    sizes = visits if shares is None else visits * shares
    usual = (sizes * np.log(spreads)).sum(axis=(1, 2)) / sizes.sum(axis=(1, 2))
    narrow = spreads < _NARROW * np.exp(usual)[:, None, None]
    spare = sizes - len(block.columns) - block.family.n_lags
    # About what the log-likelihood would lose if the other states took over this one's steps.
    gain = -np.log(np.maximum(1 - probs, 1e-12)).sum(axis=2, keepdims=True) - visits
    few = spare < (_FEW if shares is None else _FEW_IN_A_COMPONENT)
    return (narrow & (few | (gain < _CHANCE_GAIN * np.log(probs.shape[2])))).any(axis=2)


def _spreads(slot: Slot, value: np.ndarray, floor: Any) -> np.ndarray:
    """(B, K, components) spreads in the narrowest direction, in units of their floor."""
    if "covariance" in slot.constraint.name:
        value = np.sqrt(np.abs(np.linalg.eigvalsh(value / np.multiply.outer(floor, floor))[..., 0]))
        return value.reshape(*value.shape[:2], -1)
    return (value / floor).reshape(*value.shape[:2], -1)


def tightest(problem: Problem, params: Params) -> Params:
    """By parameter, the logarithm of the least scale or greatest concentration of a sound state."""
    weights, found = problem.data.trellis(params).counts().weights[0], {}
    sound = ~collapsed(problem, params)[0]
    for block, where in zip(problem.structure.blocks, problem.data.where, strict=True):
        states = sound & (weights[:, where].sum(axis=1) > _ENOUGH_FOR_A_SCALE)
        for parameter in block.family.parameters if states.any() else ():
            if parameter.role not in ("scale", "concentration"):
                continue
            value = block.typical(params)[parameter.name][0, states]
            if "covariance" in parameter.constraint:
                value = np.sqrt(np.diagonal(value, 0, -2, -1)).reshape(-1, value.shape[-1])
            else:
                value = value.ravel()
            extreme = value.min(axis=0) if parameter.role == "scale" else value.max(axis=0)
            found[block.prefix + parameter.name] = np.log(extreme)
    return found


def on_boundary(problem: Problem, params: Params) -> Params:
    """Which entries of one parameter set lie at the edge of what is possible."""
    # An event is absent if it is expected less than once in a thousand series like this one.
    rare = 1e-3 / problem.data.rows.shape[1]
    edge = {}
    for name, slot in problem.slots.items():
        value = params[name][0]
        low, high = slot.bounds or slot.constraint.bounds
        if slot.constraint.name in ("simplex", "probability"):
            found = (value < rare) | (value > 1 - rare * value.shape[-1])
        elif "covariance" in slot.constraint.name:
            narrowest = _spreads(slot, params[name], low)[0].reshape(*value.shape[:-2], 1, 1)
            found = np.broadcast_to(narrowest <= _AT_BOUND, value.shape)
        elif slot.constraint.name == "non-negative":
            found = value < rare
        elif slot.constraint.name == "positive":
            found = (value <= low * _AT_BOUND) | (value * _AT_BOUND >= high)
        else:
            found = (value <= low) | (value >= high)
        edge[name] = found & slot.free & (slot.n_free > 0)
    return edge


def snap_to_boundary(problem: Problem, params: Params) -> Params:
    """Set to zero the chain's probabilities that EM has all but removed, if there are any."""
    negligible = 1e-7 / problem.data.rows.shape[1]
    snapped = {
        slot.name: normalise(value * (value > negligible))
        for slot in problem.structure.chain.slots
        if slot.constraint.name == "simplex" and (value := params[slot.name]).min() <= negligible
    }
    return {**params, **snapped} if snapped else params
