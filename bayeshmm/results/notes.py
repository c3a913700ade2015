"""Saying plainly what the data could not settle."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np

_CONFUSED = 0.75


class FitWarning(UserWarning):
    """A result that should not be taken at face value. Its `notes` repeat the reason."""


def warn(problems: Iterable[str]) -> None:
    """Warn of each problem, on behalf of the caller's caller."""
    for problem in problems:
        warnings.warn(problem, FitWarning, stacklevel=3)


def listing(items: Sequence[object], most: int = 6) -> str:
    """Some items as running text."""
    words = [str(item) for item in items[:most]]
    words += [f"{len(items) - most} more"] * (len(items) > most)
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def states_named(mask: np.ndarray) -> str:
    """The words for some states, as in "States 0 and 2"."""
    states = np.flatnonzero(mask).tolist()
    return f"State{'s' * (len(states) > 1)} {listing(states)}"


def confused_states(probs: np.ndarray) -> list[str]:
    """Name the pairs of states between which (T, K) probabilities hardly ever decide."""
    together = probs.T @ probs
    # This is 0 if no step is in doubt between the two, and 1 if every step is equally so.
    size = np.sqrt(np.diagonal(together)) + 1e-300
    overlap = together / np.outer(size, size)
    present = probs.sum(axis=0) >= 1
    pairs = np.argwhere(np.triu(overlap > _CONFUSED, 1) & np.outer(present, present))
    if not len(pairs):
        return []
    names = "; ".join(f"{i} and {j}" for i, j in pairs[:6])
    return [
        f"States {names} are too close to tell apart in this data, so their separate estimates "
        "depend on how they are numbered. Consider fewer states."
    ]
