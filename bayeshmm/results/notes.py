"""Saying plainly what the data could not settle."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from bayeshmm.binding.cells import Observations
from bayeshmm.binding.structure import Structure
from bayeshmm.classical.merging import state_overlap

_CONFUSED = 0.75
_REPEATED_SHARE = 0.5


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
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def states_named(mask: np.ndarray) -> str:
    """The words for some states, as in "States 0 and 2"."""
    states = np.flatnonzero(mask).tolist()
    return f"State{'s' * (len(states) > 1)} {listing(states)}"


def state_problems(
    structure: Structure,
    observations: Observations,
    probs: np.ndarray,
    shrunk: np.ndarray,
    collapse: str,
) -> list[str]:
    """What is doubtful about the states, given their (steps that count, K) probabilities.

    `collapse` is what to say of the `shrunk` ones.
    """
    problems = []
    if shrunk.any():
        problems.append(f"{states_named(shrunk)} {collapse}")
    elif structure.n_states > 1:
        problems += _repeated_values(structure, observations, probs)
    if (thin := ~shrunk & thin_states(structure, probs)).any():
        visits = _visits(probs)[thin].max()
        support = "one observation or none" if visits < 1.5 else f"about {visits:.0f} observations"
        problems.append(
            f"{states_named(thin)}: the estimates rest on {support}. Use fewer states, or check "
            "the data there."
        )
    return problems + _confused_states(probs)


def unlinked_steps(structure: Structure, observations: Observations) -> list[str]:
    """Say so if the observations are all a multiple of several steps apart."""
    counted = observations.counted()
    linked = counted[1:] & counted[:-1]
    linked[observations.ends[:-1] - 1] = False
    if structure.n_states == 1 or linked.any() or observations.known is not None:
        return []
    steps = np.flatnonzero(counted)
    within = np.diff(np.searchsorted(observations.ends, steps, side="right")) == 0
    if (period := int(np.gcd.reduce(np.diff(steps)[within]))) == 1:
        return []
    if period == 0:
        return ["No sequence has two observations, so the data says nothing about the moves."]
    return [
        f"The observations are all a multiple of {period} steps apart, so the data shows only "
        f"{period} moves at a time. Very different transition matrices can fit equally well, and "
        f"the intervals show one of them. Use a step {period} times as long."
    ]


def thin_states(structure: Structure, probs: np.ndarray) -> np.ndarray:
    """(K,) states with no more observations than a family has parameters."""
    return _visits(probs) < 0.5 + max(len(block.family.parameters) for block in structure.blocks)


def _visits(probs: np.ndarray) -> np.ndarray:
    return np.ones(len(probs)) @ probs  # Many times quicker than a sum down short rows.


def _confused_states(probs: np.ndarray) -> list[str]:
    """Name the pairs of states between which (T, K) probabilities hardly ever decide."""
    overlap = state_overlap(probs)[0]
    visits, close = _visits(probs), zip(*np.nonzero(overlap > _CONFUSED), strict=True)
    pairs = [(i, j) for i, j in close if i < j and min(visits[i], visits[j]) >= 1]
    reason = "so their separate estimates depend on how they are numbered"
    return [too_close(pairs, reason)] if pairs else []


def too_close(pairs: Sequence[tuple[int, int]], reason: str) -> str:
    """The words for pairs of states that the data does not separate."""
    names = "; ".join(f"{i} and {j}" for i, j in pairs[:6])
    return (
        f"States {names} are too close to tell apart in this data, {reason}. Consider fewer states."
    )


def _repeated_values(
    structure: Structure, observations: Observations, probs: np.ndarray
) -> list[str]:
    """Name the continuous columns that mostly hold one value, and the state that has it."""
    notes, counted = [], observations.counted()
    for block, cells in zip(structure.blocks, observations.cells, strict=True):
        if block.family.support not in ("real", "positive"):
            continue
        for index, name in enumerate(block.columns):
            y = cells.column(index)[0, 0][counted]
            seen = np.sort(y[~np.isnan(y)])
            # A value that fills more than half of the rows is the middle one.
            repeats = y == seen[len(seen) // 2] if len(seen) else np.zeros(0, dtype=bool)
            if repeats.sum() > _REPEATED_SHARE * len(seen) + 1:
                notes.append(
                    f"Column {name!r} is {y[repeats][0]:g} in {repeats.sum() / len(seen):.0%} of "
                    f"its rows, which no continuous family describes. State "
                    f"{probs[repeats].sum(axis=0).argmax()} holds them, so its spread means "
                    "little. Consider ZeroInflated, or a family of counts."
                )
    return notes
