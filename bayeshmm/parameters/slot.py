"""The named arrays that make up a parameter set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeshmm.parameters.constraints import Constraint

type Params = dict[str, np.ndarray]
"""Parameter sets by slot name. Every array has a leading batch axis."""


@dataclass(frozen=True, eq=False, slots=True)
class Slot:
    """One array of a parameter set.

    A shared parameter is stored once per state, so that every array is indexed alike.
    """

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    constraint: Constraint
    fixed: np.ndarray | None = None
    """The values that the model sets, with NaN where it leaves them free."""
    shared: bool = False
    pooled: bool = False
    """An effect per group or the spread of those effects, which EM leaves alone."""
    unit: Any = 1.0
    """The size of a notable change on the link scale."""
    size: Any = 1.0
    """The same on the parameter's own scale."""
    bounds: tuple[Any, Any] | None = None

    @property
    def free(self) -> np.ndarray:
        """Which entries are estimated."""
        return np.ones(self.shape, dtype=bool) if self.fixed is None else np.isnan(self.fixed)

    @property
    def n_free(self) -> int:
        """The number of free parameters."""
        return int(self.coordinate_ids(np.ones(self.shape), self.free).max()) + 1

    def coordinate_ids(self, value: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Number the independent coordinates among `free` from 0; the other entries get -1."""
        varying = self.constraint.coordinates(value, free)
        if self.shared:
            varying = varying[:1]
        ids = np.where(varying, np.cumsum(varying).reshape(varying.shape) - 1, -1)
        return np.broadcast_to(ids, self.shape)

    def repair(self, value: np.ndarray) -> np.ndarray:
        """Apply the bounds and the fixed values."""
        value = self.constraint.repair(value, *(self.bounds or self.constraint.bounds))
        return value if self.fixed is None else np.where(np.isnan(self.fixed), value, self.fixed)


def n_sets(params: Params) -> int:
    """The length of the batch axis."""
    return len(next(iter(params.values())))


def take(params: Params, sets: Any) -> Params:
    """Some of the parameter sets."""
    return {name: value[sets] for name, value in params.items()}


def join(batches: Sequence[Params]) -> Params:
    """Several batches as one."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
