"""Regimes that follow a Markov chain, each with an inner chain that restarts on entry."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayeshmm.chain.plain import SIMPLEX, Chain
from bayeshmm.chain.stationary import dwell_time
from bayeshmm.parameters import Params, Slot


class NestedChain(Chain):
    """State ``regime * n_inner + substate`` of a two-level chain.

    The formulas for the flat chain use operators alone, so they serve PyTensor graphs as well.
    """

    def __init__(self, n_regimes: int, n_inner: int, initial: Any) -> None:
        super().__init__(n_regimes * n_inner, initial)
        self.n_regimes, self.n_inner = n_regimes, n_inner

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        r, s = self.n_regimes, self.n_inner
        start = [Slot("regime_initial", ("regime",), (r,), SIMPLEX)]
        return (
            *(start if self.initial == "free" else []),
            Slot("regime_transition", ("regime", "to_regime"), (r, r), SIMPLEX),
            Slot("inner_initial", ("regime", "substate"), (r, s), SIMPLEX),
            Slot("inner_transition", ("regime", "substate", "to_substate"), (r, s, s), SIMPLEX),
        )

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        regimes, substates = range(self.n_regimes), range(self.n_inner)
        levels = {"regime": regimes, "to_regime": regimes}
        return {**super().coords, **levels, "substate": substates, "to_substate": substates}

    def typical_transition(self, params: Params) -> np.ndarray:
        same = np.eye(self.n_regimes)[:, None, :, None]
        stay = params["inner_transition"][:, :, :, None, :]
        restart = params["inner_initial"][:, None, None, :, :]
        flat = params["regime_transition"][:, :, None, :, None] * (
            same * stay + (1 - same) * restart
        )
        return flat.reshape((-1, self.n_states, self.n_states))

    def free_initial(self, params: Params) -> np.ndarray:
        flat = params["regime_initial"][:, :, None] * params["inner_initial"]
        return flat.reshape((-1, self.n_states))

    def derived(self, params: Params) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        flat = super().derived(params)
        share = flat["stationary"][1].reshape(-1, self.n_regimes, self.n_inner).sum(axis=2)
        return {
            **flat,
            "regime_stationary": (("regime",), share),
            "regime_dwell_time": (("regime",), dwell_time(params["regime_transition"])),
        }

    def collect(self, first: np.ndarray, moves: np.ndarray) -> Params:
        r, s = self.n_regimes, self.n_inner
        first, moves = first.reshape(-1, r, s), moves.reshape(-1, r, s, r, s)
        return {
            "regime_initial": first.sum(axis=2),
            "regime_transition": moves.sum(axis=(2, 4)),
            "inner_initial": first + np.einsum("brsqt,rq->bqt", moves, 1 - np.eye(r)),
            "inner_transition": np.einsum("brsrt->brst", moves),
        }
