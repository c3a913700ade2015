"""The values that a family can produce, and what to tell a user whose data has others."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Support(NamedTuple):
    excludes: Callable[[np.ndarray], np.ndarray] | None
    """Marks the impossible values, and never a NaN."""
    description: str = ""
    remedy: str = ""
    discrete: bool = False
    low: float = -np.inf
    high: float = np.inf


_OR_MISSING = "or set the value to NaN if it stands for a missing one"

SUPPORTS = {
    "real": Support(None),
    "label": Support(None, discrete=True, low=0.0),
    "count": Support(
        lambda y: (y < 0) | (np.floor(y) < y),
        "whole numbers from 0 up",
        f"Use Normal() or Gamma() for measurements, {_OR_MISSING}.",
        discrete=True,
        low=0.0,
    ),
    "binary": Support(
        lambda y: np.abs(y * (y - 1)) > 0,
        "0 or 1",
        f"Use Categorical() for other labels, {_OR_MISSING}.",
        discrete=True,
        low=0.0,
        high=1.0,
    ),
    "positive": Support(
        lambda y: y <= 0,
        "numbers above 0",
        f"Wrap the family in ZeroInflated(...) if zeros are real, {_OR_MISSING}.",
        low=0.0,
    ),
    "non-negative": Support(
        lambda y: y < 0,
        "numbers from 0 up",
        f"Use Normal() for values of either sign, {_OR_MISSING}.",
        low=0.0,
    ),
    "unit": Support(
        lambda y: (y <= 0) | (y >= 1),
        "numbers strictly between 0 and 1",
        "Divide percentages by 100, wrap the family in ZeroInflated(...) if zeros are real, "
        f"{_OR_MISSING}.",
        low=0.0,
        high=1.0,
    ),
    "angle": Support(
        lambda y: np.abs(y) > 2 * np.pi + 1e-2,
        "angles in radians",
        f"Convert degrees with np.deg2rad, {_OR_MISSING}.",
    ),
}
