"""The user's own priors: checking them, describing them, and what they tell apart."""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import rvs_in_graph
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from bayeshmm.binding.structure import Structure
from bayeshmm.parameters import Slot

_BY_NUMPY = Mode(linker="py", optimizer=None)


def check(structure: Structure, priors: Mapping[str, Any] | None) -> dict[str, TensorVariable]:
    """Refuse priors that name no parameter, or do not fit it."""
    slots = {n: s for n, s in structure.slots.items() if s.n_free and not n.endswith("_effect")}
    levels = ("regime_", "inner_") if structure.spec.nested else ("",)
    names = [*slots, *(f"{level}stickiness" for level in levels)]
    for name, prior in (priors or {}).items():
        if name not in names:
            close = difflib.get_close_matches(name, names, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"priors= names {name!r}, but the model estimates {names}.{hint}")
        op = getattr(getattr(prior, "owner", None), "op", None)
        if not isinstance(op, RandomVariable | SymbolicRandomVariable) or "int" in prior.dtype:
            raise TypeError(
                f"The prior for {name!r} must be a continuous PyMC distribution made with .dist(), "
                f"such as pm.Gamma.dist(2, 0.1), not {prior!r}."
            )
        slot = slots.get(name)
        shape = () if slot is None else slot.shape[slot.shared :]
        own = tuple(prior.shape.eval(mode=_BY_NUMPY).tolist())
        joint = {"simplex": 1, "covariance": 2}.get(slot.constraint.name, 0) if slot else 0
        fits = len(own) <= len(shape) and all(
            a in (1, b) for a, b in zip(own[::-1], shape[::-1], strict=False)
        )
        if not fits or op.ndim_supp < joint:
            needs = f" Its values are {slot.constraint.description}." if slot and joint else ""
            raise ValueError(
                f"The prior for {name!r} has shape {own}, which does not fit {shape}.{needs}"
            )
    return dict(priors or {})


def describe(prior: TensorVariable) -> dict[str, Any]:
    """A prior as a name and constants, in PyMC's internal parametrisation."""
    op, node = prior.owner.op, prior.owner
    inputs = node.inputs if op.signature is None else op.dist_params(node)  # type: ignore[union-attr]
    numeric = [value for value in inputs if isinstance(value, TensorVariable)]
    name = getattr(op, "_print_name", (op.name,))[0]
    return {"distribution": name, "op": type(op).__name__, "parameters": [*map(_constant, numeric)]}


def _constant(value: TensorVariable) -> Any:
    if value.owner is not None and isinstance(
        value.owner.op, RandomVariable | SymbolicRandomVariable
    ):
        return describe(value)
    if rvs_in_graph(value):
        return pytensor.dprint(value, file="str")
    return np.asarray(value.eval(mode=_BY_NUMPY)).tolist()


def rebuild(name: str, description: Mapping[str, Any]) -> TensorVariable:
    """The prior that `describe` described, where it is one of PyMC's own with constant values."""
    plain = all(isinstance(value, list | int | float) for value in description["parameters"])
    for kind in vars(pm.distributions).values() if plain else ():
        if getattr(getattr(kind, "rv_type", None), "__name__", None) == description["op"]:
            return kind.rv_op(*map(np.array, description["parameters"]))
    raise ValueError(f"The prior for {name!r} cannot be rebuilt from its record: pass priors=.")


def marks(structure: Structure, described: Mapping[str, Any]) -> list[np.ndarray]:
    """For each prior, a value by state that is equal where the prior treats states alike."""
    found = []
    for name, description in described.items():
        if name in structure.slots and not structure.slots[name].shared:
            found += _marks(structure, structure.slots[name], description)
    return found


def _marks(structure: Structure, slot: Slot, description: Any) -> list[np.ndarray]:
    n = structure.n_states
    if isinstance(description, dict):
        return [m for value in description["parameters"] for m in _marks(structure, slot, value)]
    if isinstance(description, str):
        return [np.arange(n)]
    value = np.array(description)
    if value.min() == value.max():
        return []
    try:
        value = np.broadcast_to(value, slot.shape)
    except ValueError:  # A covariance between the states' values, say.
        return [np.arange(n)]
    axes = [axis for axis, dim in enumerate(slot.dims) if dim.removeprefix("to_") == "state"]
    if not axes:  # A nested chain's prior is symmetric if it only sets staying apart from leaving.
        stays = np.eye(slot.shape[-1], dtype=bool) & slot.dims[-1].startswith("to_")
        square = slot.dims[-1].startswith("to_")
        alike = square and np.ptp(value[..., stays]) == 0 == np.ptp(value[..., ~stays])
        return [] if alike else [np.arange(n)]

    def interchangeable(i: int, j: int) -> bool:
        order, swapped = np.arange(n), value
        order[[i, j]] = j, i
        for axis in axes:
            swapped = swapped.take(order, axis=axis)
        return np.array_equal(swapped, value)

    return [np.array([next(j for j in range(n) if interchangeable(i, j)) for i in range(n)])]
