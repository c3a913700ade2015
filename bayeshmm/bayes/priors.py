"""Priors as PyMC variables: the defaults, and the user's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable

from bayeshmm.bayes.given_priors import confining_transform
from bayeshmm.parameters import Params, Slot, n_sets

# The log-odds of staying are Normal around a stickiness that all states share and the data sets.
STICKINESS_CENTRE = 1.0
STICKINESS_WIDTH = 2.0
STAYING_WIDTH = 1.5
TRANSITION_SLOPE_WIDTH = 2.5
_LKJ_SHAPE = 2.0

_INVERSE_LINKS: dict[str, Callable[[Any], Any]] = {
    "real": lambda free: free,
    "angle": lambda free: free,
    "positive": pt.exp,
    "non-negative": pt.exp,
    "probability": pt.sigmoid,
}

type Locator = Callable[[Params, Params, Params], np.ndarray]
"""Finds a free variable's values from internal parameters, public ones, and the model's inputs."""


def inverse_link(constraint: str, free: Any) -> Any:
    """`Constraint.inverse` on a graph."""
    return _INVERSE_LINKS[constraint](free)


@dataclass
class Variables:
    """Adds the variable for each slot to the model in context, and notes how to start it.

    `constant(name)` is one of the model's inputs: the centre or the width of a default prior.
    """

    given: Mapping[str, TensorVariable]
    constant: Callable[[str], Any]
    locators: dict[str, Locator] = field(default_factory=dict)

    def add(self, slot: Slot) -> Any:
        """The slot's value, in its full shape."""
        if slot.n_free == 0:
            alone = slot.free / np.maximum(slot.free.sum(axis=-1, keepdims=True), 1)
            return pt.constant(
                np.where(slot.free, alone, 0.0 if slot.fixed is None else slot.fixed)
            )
        if slot.name in self.given:
            value = self._own(slot.name, slot.shape[slot.shared :], slot.dims[slot.shared :], slot)
            self.locators[slot.name] = lambda _, public, __: public[slot.name]
        elif slot.constraint.name == "simplex":
            moves = slot.dims[-1].startswith("to_")
            value = self._transitions(slot) if moves else self._flat_simplex(slot)
        elif "covariance" in slot.constraint.name:
            value = self._covariance(slot)
        elif slot.name.endswith("_effect_sd"):
            value = self._spread(slot)
        else:
            value = self._normal(slot)
        value = pt.broadcast_to(value, slot.shape)
        if slot.fixed is not None:
            value = pt.switch(slot.free, value, np.nan_to_num(slot.fixed))
            if slot.constraint.name == "simplex" and slot.name in self.given:
                value /= value.sum(axis=-1, keepdims=True)
        return value

    def effects(self, slot: Slot, spread: Any) -> Any:
        """Effects by group, drawn in units of their spread, which NUTS finds easier."""
        standard = self._standard(slot, lambda params, *_: 0 * params[slot.name])
        return pt.broadcast_to(spread[..., None] * standard * slot.free, slot.shape)

    def gaps(self, prefix: str) -> Any:
        """(1 + p, n) how far an autoregression's values and lags lie from their first guesses."""
        width = self.constant(f"{prefix}gap_width")
        standard = pm.Normal(f"{prefix}gap_standard", 0.0, width, shape=width.type.shape)
        self.locators[standard.name] = lambda params, *_: np.zeros(
            (n_sets(params), *width.type.shape)
        )
        shifts = pt.concatenate([self.constant(f"{prefix}gap_unit") * standard, [0.0]])
        return shifts[self.constant(f"{prefix}gap_of")]

    def _own(
        self, name: str, shape: tuple[int, ...], dims: tuple[str, ...], slot: Slot | None = None
    ) -> Any:
        prior = self.given[name]
        batch = shape[: len(shape) - prior.owner.op.ndim_supp]
        transform = None if slot is None else confining_transform(prior, slot)
        options = {} if transform is None else {"default_transform": transform}
        sized = change_dist_size(prior, batch)
        return pm.modelcontext(None).register_rv(sized, name, dims=dims, **options)

    def _standard(self, slot: Slot, locate: Locator) -> Any:
        """A standard Normal for each free entry, spread over the slot's shape."""
        ids = slot.coordinate_ids(np.ones(slot.shape), slot.free)
        first = np.unique(ids.ravel(), return_index=True)[1][int((ids < 0).any()) :]
        name = f"{slot.name}_standard"
        self.locators[name] = lambda *a: (x := locate(*a)).reshape(len(x), -1)[:, first]
        standard = pm.Normal(name, shape=len(first))
        return standard.reshape(slot.shape) if len(first) == ids.size else standard[ids]

    def _normal(self, slot: Slot) -> Any:
        centre, width = f"{slot.name}_centre", f"{slot.name}_width"

        def locate(params: Params, _: Params, inputs: Params) -> np.ndarray:
            shift = inputs[centre]
            if slot.name == "transition_coef":
                shift = shift - _intercepts(slot) * _typical_stickiness(params)[:, None, None, None]
            return np.clip(
                (slot.constraint.link(params[slot.name]) - shift) / inputs[width], -30, 30
            )

        free = self.constant(centre) + self.constant(width) * self._standard(slot, locate)
        if slot.name == "transition_coef":
            free -= _intercepts(slot) * self._stickiness("stickiness", _typical_stickiness)
        return inverse_link(slot.constraint.name, free)

    def _spread(self, slot: Slot) -> Any:
        standard = pm.HalfNormal(f"{slot.name}_standard", shape=slot.shape[slot.shared :])
        shape = slot.shape[slot.shared :]
        self.locators[standard.name] = lambda params, *_: np.full(
            (len(params[slot.name]), *shape), 0.3
        )
        return self.constant(f"{slot.name}_width") * standard

    def _flat_simplex(self, slot: Slot) -> Any:
        value = pm.Dirichlet(f"{slot.name}_free", np.ones(slot.shape[slot.shared :]))
        self.locators[value.name] = lambda params, *_: _once(slot, params[slot.name])
        return value

    def _stickiness(self, name: str, locate: Callable[[Params], np.ndarray]) -> Any:
        self.locators[name] = lambda params, *_: locate(params)
        if name in self.given:
            return self._own(name, (), ())
        return pm.Normal(name, STICKINESS_CENTRE, STICKINESS_WIDTH)

    def _transitions(self, slot: Slot) -> Any:
        """Each row: whether to stay, and then a flat Dirichlet over the ways to leave."""
        n = slot.shape[-1]
        allowed = slot.free.reshape(-1, n)
        own = np.arange(len(allowed)) % n
        diagonal = np.eye(n, dtype=bool)[own]
        exits = allowed & ~diagonal
        undecided = np.flatnonzero((allowed & diagonal).any(axis=1) & exits.any(axis=1))

        def rows(params: Params) -> np.ndarray:
            return params[slot.name].reshape(-1, *allowed.shape)

        def staying(params: Params) -> np.ndarray:
            stay = rows(params)[:, undecided, own[undecided]]
            return np.log(stay) - np.log1p(-stay)

        stay, leave = pt.constant(1.0 * ~exits.any(axis=1)), pt.constant(1.0 * exits.any(axis=1))
        if len(undecided):
            level = slot.name.removesuffix("transition")
            stickiness = self._stickiness(f"{level}stickiness", lambda p: staying(p).mean(axis=1))
            logit = pm.Normal(
                f"{level}staying_logit", stickiness, STAYING_WIDTH, shape=len(undecided)
            )
            self.locators[logit.name] = lambda params, *_: staying(params)
            stay, leave = (
                stay[undecided].set(pt.sigmoid(logit)),
                leave[undecided].set(pt.sigmoid(-logit)),
            )

        shares = pt.constant(1.0 * exits)
        for size in np.unique(exits.sum(axis=1)[exits.sum(axis=1) > 1]):
            row, column = (
                a.reshape(-1, size) for a in np.nonzero(exits & (exits.sum(1) == size)[:, None])
            )
            split = pm.Dirichlet(f"{slot.name}_exits_{size}", np.ones(row.shape))
            self.locators[split.name] = lambda params, *_, at=(row, column): (  # type: ignore[misc]
                (ways := rows(params)[:, *at]) / ways.sum(axis=2, keepdims=True)
            )
            shares = shares[row, column].set(split)
        return (stay[:, None] * diagonal + leave[:, None] * shares).reshape(slot.shape)

    def _covariance(self, slot: Slot) -> Any:
        """Log-Normal standard deviations, and LKJ correlations built from partial ones."""
        *batch, n, _ = slot.shape[slot.shared :]
        centre, width = f"{slot.name}_centre", f"{slot.name}_width"

        def sds(params: Params) -> np.ndarray:
            return np.sqrt(np.diagonal(_once(slot, params[slot.name]), axis1=-2, axis2=-1))

        standard = pm.Normal(f"{slot.name}_standard", shape=(*batch, n))
        self.locators[standard.name] = lambda p, _, i: (np.log(sds(p)) - i[centre]) / i[width]
        sd = pt.exp(self.constant(centre) + self.constant(width) * standard)
        if slot.constraint.name == "diagonal covariance" or n == 1:
            return sd[..., None] ** 2 * np.eye(n)

        row, column = np.tril_indices(n, -1)

        def partials(params: Params, *_: Params) -> np.ndarray:
            factor = np.linalg.cholesky(_once(slot, params[slot.name])) / sds(params)[..., None]
            left = 1 - np.cumsum(factor**2, axis=-1) + factor**2
            return (1 + 0.999 * factor[..., row, column] / np.sqrt(left[..., row, column])) / 2

        shape = _LKJ_SHAPE + (n - 2 - column) / 2
        unit = pm.Beta(f"{slot.name}_partial", shape, shape, shape=(*batch, len(row)))
        self.locators[unit.name] = partials
        partial = pt.zeros((*batch, n, n))[..., row, column].set(2 * unit - 1)
        log_left = pt.log1p(-(partial**2)) @ np.triu(np.ones((n, n)), 1)
        factor = sd[..., None] * (partial + np.eye(n)) * pt.exp(log_left / 2)
        return (factor[..., :, None, :] * factor[..., None, :, :]).sum(axis=-1)


def _once(slot: Slot, value: np.ndarray) -> np.ndarray:
    return value[:, 0] if slot.shared else value


def _intercepts(slot: Slot) -> np.ndarray:
    return 1.0 * (np.arange(slot.shape[-1]) == 0)


def _typical_stickiness(params: Params) -> np.ndarray:
    intercepts = params["transition_coef"][..., 0]
    n = intercepts.shape[1]
    return np.clip(-intercepts.sum(axis=(1, 2)) / (n * (n - 1)) - np.log(n - 1), -6, 6)
