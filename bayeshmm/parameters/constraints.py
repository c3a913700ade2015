"""The sets that parameters live in, each with a map to the real line that keeps the shape."""

from typing import Any

import numpy as np

RAREST = 1e-30
"""EM holds probabilities above this, so that they can recover and the scaled pass stays exact."""


def row_sums(values: np.ndarray) -> np.ndarray:
    """Sums over the last axis, which is kept. NumPy's own sum is slow over many short rows."""
    if values.size < 500:
        return np.add.reduce(values, axis=-1, keepdims=True)
    return np.einsum("...i->...", values)[..., None]


def normalise(weights: np.ndarray) -> np.ndarray:
    """Divide by the sum over the last axis."""
    return weights / row_sums(weights)


class Constraint:
    """The real line, and the base of every other constraint."""

    name = "real"
    description = "finite"
    bounds = (-np.inf, np.inf)

    def link(self, value: np.ndarray) -> np.ndarray:
        """Map to unconstrained numbers."""
        return value

    def inverse(self, free: np.ndarray) -> np.ndarray:
        """Undo `link`."""
        return free

    def slope(self, value: np.ndarray) -> Any:
        """The derivative of `inverse`, for constraints that act entry by entry."""
        return 1.0

    def flatten(self, value: np.ndarray) -> np.ndarray:
        """Map to coordinates in which EM's path is nearly straight."""
        return self.link(value)

    def unflatten(self, flat: np.ndarray) -> np.ndarray:
        """Undo `flatten`, up to `repair`."""
        return self.inverse(flat)

    def repair(self, value: np.ndarray, low: Any, high: Any) -> np.ndarray:
        """Bring a value that may have strayed back within bounds."""
        return np.minimum(np.maximum(value, low), high)

    def holds(self, value: np.ndarray) -> bool:
        """Whether finite `value` is in the set."""
        return True

    def coordinates(self, value: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Which entries of `link(value)` vary independently, out of the `free` ones."""
        return free


class Angle(Constraint):
    name = "angle"

    def repair(self, value: np.ndarray, low: Any, high: Any) -> np.ndarray:
        return (value + np.pi) % (2 * np.pi) - np.pi


class Positive(Constraint):
    name = "positive"
    description = "positive"
    bounds = (1e-100, 1e100)

    def link(self, value: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(value, 1e-300))

    def inverse(self, free: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(free, 300.0))

    def slope(self, value: np.ndarray) -> Any:
        return value

    def holds(self, value: np.ndarray) -> bool:
        return bool(value.min() > 0)


class NonNegative(Positive):
    name = "non-negative"
    description = "zero or more"
    bounds = (RAREST, 1e100)

    def holds(self, value: np.ndarray) -> bool:
        return bool(value.min() >= 0)


class Probability(Positive):
    name = "probability"
    description = "between 0 and 1"
    bounds = (RAREST, 1.0 - 1e-15)

    def link(self, value: np.ndarray) -> np.ndarray:
        inside = self.repair(value, *self.bounds)
        return np.log(inside) - np.log1p(-inside)

    def inverse(self, free: np.ndarray) -> np.ndarray:
        return np.minimum(1.0 / (1.0 + np.exp(-np.maximum(free, -300.0))), self.bounds[1])

    def slope(self, value: np.ndarray) -> Any:
        return value * (1.0 - value)

    def flatten(self, value: np.ndarray) -> np.ndarray:
        return np.arcsin(np.sqrt(value))

    def unflatten(self, flat: np.ndarray) -> np.ndarray:
        return np.sin(flat) ** 2

    def holds(self, value: np.ndarray) -> bool:
        return bool(value.min() >= 0 and value.max() <= 1)


class Simplex(Constraint):
    name = "simplex"
    description = "probabilities that sum to 1 along the last axis"
    bounds = (RAREST, 1.0)

    def link(self, value: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(value, 1e-300))

    def inverse(self, free: np.ndarray) -> np.ndarray:
        return normalise(np.exp(free - free.max(axis=-1, keepdims=True)))

    def flatten(self, value: np.ndarray) -> np.ndarray:
        # Roots, unlike logarithms, converge as a probability goes to zero.
        return np.sqrt(value)

    def unflatten(self, flat: np.ndarray) -> np.ndarray:
        return normalise(flat * flat)

    def repair(self, value: np.ndarray, low: Any, high: Any) -> np.ndarray:
        return np.maximum(value, low)

    def holds(self, value: np.ndarray) -> bool:
        return bool(value.min() >= 0 and np.abs(value.sum(axis=-1) - 1).max() < 1e-6)

    def coordinates(self, value: np.ndarray, free: np.ndarray) -> np.ndarray:
        largest = np.where(free, value, -1.0).argmax(axis=-1)[..., None]
        return free & (np.arange(value.shape[-1]) != largest)


class Covariance(Constraint):
    """Linked by the Cholesky factor: logs on its diagonal, and rows divided by it below."""

    name = "covariance"
    description = "symmetric and positive definite"

    def link(self, value: np.ndarray) -> np.ndarray:
        factor = np.linalg.cholesky(value)
        diagonal = np.diagonal(factor, axis1=-2, axis2=-1)[..., None]
        return np.tril(factor / diagonal, -1) + np.eye(value.shape[-1]) * np.log(diagonal)

    def inverse(self, free: np.ndarray) -> np.ndarray:
        diagonal = np.exp(np.minimum(np.diagonal(free, axis1=-2, axis2=-1), 150.0))[..., None]
        factor = diagonal * (np.tril(free, -1) + np.eye(free.shape[-1]))
        return factor @ factor.mT

    def repair(self, value: np.ndarray, low: Any, high: Any) -> np.ndarray:
        """Hold the spread in every direction above `low`, a standard deviation per column."""
        unit = np.multiply.outer(low, low)
        spreads, directions = np.linalg.eigh(value / unit)
        # The second floor keeps the matrix well enough conditioned to factorise.
        floor = np.maximum(1.0, 1e-13 * spreads[..., -1:])
        if (spreads >= floor).all():
            return value
        return (directions * np.maximum(spreads, floor)[..., None, :]) @ directions.mT * unit

    def holds(self, value: np.ndarray) -> bool:
        variances = np.diagonal(value, axis1=-2, axis2=-1)
        if variances.min() <= 0:
            return False
        correlation = value / np.sqrt(variances[..., None] * variances[..., None, :])
        symmetric = np.abs(correlation - correlation.mT).max() < 1e-8
        return bool(symmetric and np.linalg.eigvalsh(correlation).min() > 0)

    def coordinates(self, value: np.ndarray, free: np.ndarray) -> np.ndarray:
        return np.tril(free)


class DiagonalCovariance(Covariance):
    name = "diagonal covariance"
    description = "diagonal, with positive variances"

    def repair(self, value: np.ndarray, low: Any, high: Any) -> np.ndarray:
        return np.maximum(value, np.square(low)) * np.eye(value.shape[-1])

    def holds(self, value: np.ndarray) -> bool:
        return super().holds(value) and not (value * (1 - np.eye(value.shape[-1]))).any()

    def coordinates(self, value: np.ndarray, free: np.ndarray) -> np.ndarray:
        return free & np.eye(value.shape[-1], dtype=bool)


CONSTRAINTS: dict[str, Constraint] = {
    kind.name: kind()
    for kind in (
        Constraint,
        Angle,
        Positive,
        NonNegative,
        Probability,
        Simplex,
        Covariance,
        DiagonalCovariance,
    )
}
