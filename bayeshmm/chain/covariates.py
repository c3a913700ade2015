"""Transitions that depend on covariates, by a multinomial logit with staying as the reference."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeshmm.chain.plain import SIMPLEX, Chain, proportions
from bayeshmm.core.trellis import Counts
from bayeshmm.parameters import CONSTRAINTS, Params, Slot, normalise
from bayeshmm.parameters.chart import newton_step

# Odds are held within e^-60 to e^60, where the scaled pass is exact.
_LARGEST_LOGIT = 60.0


class CovariateChain(Chain):
    """log(P[i, j] / P[i, i]) is linear in the covariates of the step that is being entered.

    `rows` arguments have a standardised `matrix` (T, terms), an `offset` and a `group`.
    """

    def __init__(
        self, n_states: int, initial: Any, terms: Sequence[str], group: str | None, groups: Sequence
    ) -> None:
        super().__init__(n_states, initial)
        self.terms, self.group, self.groups = terms, group, groups

    def _transition_slots(self) -> list[Slot]:
        def slot(name: str, constraint: str, pooled: bool, **extra: int) -> Slot:
            shape = (self.n_states, self.n_states, *extra.values())
            fixed = np.full(shape, np.nan)
            fixed[np.diag_indices(self.n_states)] = 0.0
            dims = ("state", "to_state", *extra)
            return Slot(name, dims, shape, CONSTRAINTS[constraint], fixed, pooled=pooled)

        slots = [slot("transition_coef", "real", False, transition_term=len(self.terms))]
        if self.group is not None:
            slots.append(slot("transition_effect", "real", True, transition_group=len(self.groups)))
            slots.append(slot("transition_effect_sd", "non-negative", True))
        return slots

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        groups = {} if self.group is None else {"transition_group": self.groups}
        return {**super().coords, "transition_term": self.terms, **groups}

    def typical_transition(self, params: Params) -> np.ndarray:
        return SIMPLEX.inverse(params["transition_coef"][..., 0])

    def transitions(self, params: Params, rows: Any) -> np.ndarray:
        odds = np.exp(self._logits(params, rows))
        odds /= odds.sum(axis=2, keepdims=True)
        return np.ascontiguousarray(odds.transpose(0, 3, 1, 2))

    def _logits(self, params: Params, rows: Any) -> np.ndarray:
        """(B, K, K, T), with steps last so that NumPy's inner loops are long."""
        coef = params["transition_coef"]
        logits = (coef.reshape(-1, coef.shape[-1]) @ rows.matrix.T).reshape(*coef.shape[:3], -1)
        if rows.offset is not None:
            logits += (1 - np.eye(self.n_states))[..., None] * rows.offset
        if rows.group is not None:
            effects = params["transition_effect"]
            logits += np.pad(effects, [(0, 0)] * 3 + [(0, 1)])[..., rows.group]
        return np.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT, out=logits)

    def from_matrix(self, initial: np.ndarray, transition: np.ndarray) -> Params:
        params = {slot.name: np.zeros((len(initial), *slot.shape)) for slot in self.slots}
        staying = np.diagonal(transition, axis1=1, axis2=2)[..., None]
        params["transition_coef"][..., 0] = np.log(transition / staying)
        return {**params, **({"initial": normalise(initial)} if "initial" in params else {})}

    def update(self, params: Params, counts: Counts, rows: Any) -> Params:
        """One Newton step for each row's multinomial regression."""
        updated = {slot.name: params[slot.name] for slot in self.slots}
        if self.initial == "free":
            updated["initial"] = proportions(self.slots[0], counts.first, params)
        n, coef = self.n_states, params["transition_coef"]
        if n == 1:
            return updated
        moves = np.ascontiguousarray(counts.moves.transpose(0, 2, 3, 1))
        leaving = moves.sum(axis=2)
        off_diagonal = ~np.eye(n, dtype=bool)
        n_rows, size = len(coef) * n, (n - 1) * coef.shape[-1]

        def moved(step: np.ndarray) -> Params:
            trial = coef.copy()
            trial[:, off_diagonal] += step.reshape(len(coef), n * (n - 1), -1)
            return {**updated, "transition_coef": trial}

        def evaluate(trial: Params) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            logits = self._logits(trial, rows)
            odds = np.exp(logits)
            total = odds.sum(axis=2)
            value = np.vecdot(moves, logits).sum(axis=2) - np.vecdot(leaving, np.log(total))
            return value.ravel(), odds, total

        value, odds, total = evaluate(params)
        p = (odds / total[:, :, None])[:, off_diagonal].reshape(n_rows, n - 1, -1)
        expected = leaving.reshape(n_rows, 1, -1) * p
        gradient = (moves[:, off_diagonal].reshape(p.shape) - expected) @ rows.matrix
        hessian = _hessian(p, expected, rows.matrix).reshape(n_rows, size, size)
        step = newton_step(
            gradient.reshape(n_rows, size), hessian, value, lambda s: evaluate(moved(s))[0]
        )
        return moved(step)


def _hessian(p: np.ndarray, expected: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Second derivatives (rows, destination, term, destination, term) of a multinomial logit."""
    n_rows, n_free, n_steps = p.shape
    n_terms = matrix.shape[1]
    columns = np.ascontiguousarray(matrix.T)
    left = (expected[:, :, None] * columns).reshape(n_rows, -1, n_steps)
    right = (p[:, :, None] * columns).reshape(n_rows, -1, n_steps)
    hessian = (left @ right.mT).reshape(n_rows, n_free, n_terms, n_free, n_terms)
    own = (left @ matrix).reshape(n_rows, n_free, n_terms, n_terms)
    for destination in range(n_free):
        hessian[:, destination, :, destination] -= own[:, destination]
    return hessian
