"""The distribution of a cell: a mixture over parameter sets and states."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeshmm.core.trellis import log
from bayeshmm.families import Family
from bayeshmm.families.support import SUPPORTS
from bayeshmm.parameters import Params, join

_TOLERANCE = 1e-10
_ZOOM = np.linspace(0.0, 1.0, 49)


@dataclass(frozen=True)
class Mixture:
    """n mixtures of a one-column family.

    `weights` (B, K, n) sum to 1 over states, and `values` broadcast to them. Parameter sets count
    equally.
    """

    family: Family
    values: Params
    weights: np.ndarray

    def average(self, quantity: np.ndarray) -> np.ndarray:
        """(n,) means of something given by set, state and cell."""
        n_sets, n_states, n_cells = self.weights.shape
        if quantity.shape[2] == 1 and np.isfinite(quantity).all():
            flat = np.broadcast_to(quantity, (n_sets, n_states, 1)).ravel()
            return np.einsum("c,cn->n", flat, self.weights.reshape(-1, n_cells)) / n_sets
        terms = np.where(self.weights > 0, quantity, 0.0)
        return np.einsum("bkn,bkn->n", terms, self.weights) / n_sets

    def at(self, cells: np.ndarray | slice) -> "Mixture":
        """Some of the mixtures."""
        values = {name: v if v.shape[2] == 1 else v[:, :, cells] for name, v in self.values.items()}
        return Mixture(self.family, values, self.weights[:, :, cells])

    def sets(self, which: slice) -> "Mixture":
        """The mixtures over some of the parameter sets."""
        n = len(self.weights)
        values = {
            k: np.broadcast_to(v, (n, *v.shape[1:]))[which].copy() for k, v in self.values.items()
        }
        return Mixture(self.family, values, self.weights[which].copy())

    @classmethod
    def join(cls, parts: list["Mixture"]) -> "Mixture":
        """The mixtures over the parameter sets of all the parts."""
        weights = np.concatenate([part.weights for part in parts])
        return cls(parts[0].family, join([part.values for part in parts]), weights)

    @property
    def circular(self) -> bool:
        return self.family.support == "angle"

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.family.moments(**self.values)

    def mean_and_variance(self) -> tuple[np.ndarray, np.ndarray]:
        """For angles, the mean is the complex mean resultant, and the variance is unused."""
        means, variances = self._moments
        if self.circular:
            resultant = self.average((1 - variances) * np.exp(1j * means))
            return resultant, np.zeros(len(resultant))
        # Squares are taken about a nearby point, so that a large offset cannot cancel.
        origin = means[:1, :1]
        shift = self.average(means - origin)
        squares = self.average((means - origin) ** 2 + variances)
        return origin[0, 0] + shift, np.maximum(squares - shift**2, 0.0)

    def cdf(self, x: np.ndarray) -> np.ndarray:
        """(n,) P(Y <= x). For angles it is counted from an arbitrary direction."""
        support = SUPPORTS[self.family.support]
        inside = np.clip(x, support.low, support.high)
        if support.discrete and all(value.shape[2] == 1 for value in self.values.values()):
            distinct, which = np.unique(inside, return_inverse=True)
            cdf = self.family.cdf(distinct[None, None], **self.values).take(which, axis=2)
        else:
            cdf = self.family.cdf(inside[None, None], **self.values)
        return np.where(x < support.low, 0.0, self.average(cdf))

    def quantile(self, level: float) -> np.ndarray:
        """(n,) smallest values whose distribution function reaches `level`."""
        mean, variance = self.mean_and_variance()
        support = SUPPORTS[self.family.support]
        if self.circular:
            low, high = np.angle(mean) - np.pi, np.angle(mean) + np.pi
            return self._solve(level + self.cdf(low), low, high, np.angle(mean))
        levels = np.full(len(mean), level)
        sd = np.sqrt(variance)
        # Cantelli's inequality brackets the quantile wherever the variance is finite.
        reach = np.where(np.isfinite(sd), sd, 1.0 + np.abs(mean)) * 1.001
        low = mean - reach * np.sqrt((1 - level) / level)
        high = mean + reach * np.sqrt(level / (1 - level))
        while (
            not np.isfinite(sd).all()
            and (
                (short := (self.cdf(low) > level) | (self.cdf(high) < level)) & ~np.isfinite(sd)
            ).any()
        ):
            low, high = low - short * (high - low), high + short * (high - low)
        low, high = np.maximum(low, support.low), np.minimum(high, support.high)
        if support.discrete:
            return self._search_integers(levels, np.floor(low) - 1, np.ceil(high))
        from scipy.special import ndtri

        guess = np.clip(mean + reach * ndtri(level), low + 0.05 * (high - low), high)
        found = self._solve(levels, low, high, guess)
        if support.low > -np.inf:  # A family with extra zeros has an atom there.
            found[self.cdf(np.full(len(mean), support.low)) >= level] = support.low
        return found

    def _search_integers(self, levels: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        while ((middle := np.floor((low + high) / 2)) > low).any():
            reached = self.cdf(middle) >= levels - 1e-12
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return high

    def _solve(
        self, levels: np.ndarray, low: np.ndarray, high: np.ndarray, x: np.ndarray
    ) -> np.ndarray:
        """Newton's method, which falls back on bisection when it leaves the bracket."""
        found, cells, mixture = x.copy(), np.arange(len(x)), self
        for _ in range(200):
            excess = mixture.cdf(x) - levels
            low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
            with np.errstate(all="ignore"):
                density = np.exp(self.family.log_density(x[None, None], **mixture.values))
                newton = x - excess / mixture.average(density)
            inside = (newton >= low) & (newton <= high)
            # Newton's error is about the square of the last one, so its step can be the last.
            going = np.abs(excess) > np.where(inside, 1e-7, _TOLERANCE)
            following = np.where(inside, newton, np.where(going, (low + high) / 2, x))
            going &= following != x
            found[cells] = x = following
            if not going.any():
                break
            if not going.all():
                mixture = mixture.at(np.flatnonzero(going))
                cells, levels, low, high, x = (a[going] for a in (cells, levels, low, high, x))
        return found


def mode(
    family: Family, values: Params, weights: np.ndarray, low: float, high: float
) -> np.ndarray:
    """(B,) likeliest values between `low` and `high` of B mixtures with weights (B, K, 1)."""
    discrete = SUPPORTS[family.support].discrete
    log_weights = log(weights)
    if family.support == "non-negative" and low == 0:
        # An atom at zero cannot be weighed against a density: it wins if it is the likelier side.
        atom = (weights * family.cdf(np.zeros((1, 1, 1)), **values)).sum(axis=(1, 2))
        return np.where(atom > 0.5, 0.0, mode(family, values, weights, 1e-9 * high, high))

    def best(candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        joint = family.log_density(candidates[:, None], **values) + log_weights
        density = np.exp(joint - joint.max(axis=(1, 2), keepdims=True)).sum(axis=1)
        return np.arange(len(density)), density.argmax(axis=1)

    if discrete and high - low < 500:
        candidates = np.tile(np.arange(low, high + 1), (len(weights), 1))
        return candidates[best(candidates)]

    # A grid over every component finds the highest hill, and finer grids climb it.
    mean, variance = family.moments(**values)
    around = mean + np.minimum(np.sqrt(variance), high - low) * np.linspace(-3, 3, 49)
    overall = np.tile(np.linspace(low, high, 65), (len(weights), 1))
    candidates = np.sort(np.hstack([around.reshape(len(weights), -1), overall]), axis=1)
    candidates = np.clip(np.round(candidates) if discrete else candidates, low, high)
    for _ in range(5):
        top = candidates[best(candidates)][:, None]
        below = np.where(candidates < top, candidates, low).max(axis=1)
        above = np.where(candidates > top, candidates, high).min(axis=1)
        candidates = np.hstack([below[:, None] + np.outer(above - below, _ZOOM), top])
        candidates = np.round(candidates) if discrete else candidates
    return candidates[best(candidates)]
