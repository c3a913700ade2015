"""A chain with one transition matrix, some of whose moves may be forbidden."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayeshmm.chain.stationary import dwell_time, stationary_distribution, stationary_pull
from bayeshmm.core.trellis import Counts, log
from bayeshmm.parameters import CONSTRAINTS, Params, Slot, n_sets, normalise
from bayeshmm.parameters.chart import backtrack
from bayeshmm.parameters.constraints import row_sums

SIMPLEX = CONSTRAINTS["simplex"]
_NO_COUNT = 1e-12


class Chain:
    """One transition matrix for all steps.

    Parameters
    ----------
    n_states : int
    initial : "free", "stationary" or a vector
    allowed : (K, K) boolean array, optional
    """

    def __init__(self, n_states: int, initial: Any, allowed: np.ndarray | None = None) -> None:
        self.n_states, self.allowed = n_states, allowed
        self.initial = initial if isinstance(initial, str) else "fixed"
        self.fixed_initial = None if isinstance(initial, str) else np.array(initial, dtype=float)

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """The chain's estimated arrays."""
        n = self.n_states
        start = [Slot("initial", ("state",), (n,), SIMPLEX)] if self.initial == "free" else []
        return (*start, *self._transition_slots())

    def _transition_slots(self) -> list[Slot]:
        fixed = None if self.allowed is None else np.where(self.allowed, np.nan, 0.0)
        return [Slot("transition", ("state", "to_state"), (self.n_states,) * 2, SIMPLEX, fixed)]

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        """Labels of the chain's axes."""
        return {"state": range(self.n_states), "to_state": range(self.n_states)}

    def typical_transition(self, params: Params) -> np.ndarray:
        """(B, K, K) transition matrices, at average covariates where there are any."""
        return params["transition"]

    def transitions(self, params: Params, rows: Any) -> np.ndarray:
        """(B, G, K, K) transition matrices, given the covariates of each step."""
        return np.ascontiguousarray(self.typical_transition(params))[:, None]

    def initial_probs(self, params: Params) -> np.ndarray:
        """(B, K) distributions of a sequence's first state."""
        if self.initial == "stationary":
            return stationary_distribution(self.typical_transition(params))
        if self.fixed_initial is not None:
            return np.tile(self.fixed_initial, (n_sets(params), 1))
        return np.ascontiguousarray(self.free_initial(params))

    def free_initial(self, params: Params) -> np.ndarray:
        """(B, K) the estimated initial distribution."""
        return params["initial"]

    def derived(self, params: Params) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """Dims and values of what every chain reports."""
        transition = self.typical_transition(params)
        return {
            "initial": (("state",), self.initial_probs(params)),
            "transition": (("state", "to_state"), transition),
            "stationary": (("state",), stationary_distribution(transition)),
            "dwell_time": (("state",), dwell_time(transition)),
        }

    def collect(self, first: np.ndarray, moves: np.ndarray) -> Params:
        """Turn expected starts (B, K) and moves (B, K, K) into counts for each simplex slot."""
        return {"initial": first, "transition": moves}

    def from_matrix(self, initial: np.ndarray, transition: np.ndarray) -> Params:
        """The nearest parameters to a plain chain's, which must have no zeros."""
        counts = self.collect(initial, transition)
        return {slot.name: normalise(slot.repair(counts[slot.name])) for slot in self.slots}

    def update(self, params: Params, counts: Counts, rows: Any) -> Params:
        """The M-step."""
        first, moves = counts.first, counts.moves[:, 0]
        if self.initial == "stationary":
            return self._update_stationary(params, first, moves)
        collected = self.collect(first if self.initial == "free" else 0 * first, moves)
        return {slot.name: proportions(slot, collected[slot.name], params) for slot in self.slots}

    def _update_stationary(self, params: Params, first: np.ndarray, moves: np.ndarray) -> Params:
        """A step whose fixed points are true maxima: the start's term pulls on every move."""

        def objective(trial: Params) -> np.ndarray:
            start = first * log(self.initial_probs(trial) + 1e-300)
            onward = moves * log(self.typical_transition(trial) + 1e-300)
            return start.sum(axis=1) + onward.sum(axis=(1, 2))

        pull = stationary_pull(self.typical_transition(params), self.initial_probs(params), first)
        pulls, collected = self.collect(0 * first, pull), self.collect(0 * first, moves)
        target = {}
        for slot in self.slots:
            now, count = params[slot.name], collected[slot.name]
            slope = pulls[slot.name] / (now + 1e-300) - pulls[slot.name].sum(-1, keepdims=True)
            total = count.sum(axis=-1, keepdims=True) + _NO_COUNT
            gains = count + now * (np.maximum(slope, 0) + _NO_COUNT)
            target[slot.name] = slot.repair(normalise(gains / (total + np.maximum(-slope, 0))))

        def towards(share: np.ndarray) -> Params:
            return {
                name: params[name] + share.reshape(-1, *[1] * (new.ndim - 1)) * (new - params[name])
                for name, new in target.items()
            }

        share = backtrack(np.ones(len(first)), objective(params), lambda s: objective(towards(s)))
        moved = towards(share)
        return {slot.name: slot.repair(moved[slot.name]) for slot in self.slots}


def proportions(slot: Slot, counts: np.ndarray, params: Params) -> np.ndarray:
    """Normalise expected counts. A row with none keeps its current value."""
    total = row_sums(counts)
    if total.min() > _NO_COUNT:
        return slot.repair(counts / total)
    return slot.repair(np.where(total > _NO_COUNT, counts / (total + 1e-300), params[slot.name]))
