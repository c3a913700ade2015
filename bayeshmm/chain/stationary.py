"""Long-run properties of transition matrices, for any leading axes."""

import numpy as np

from bayeshmm.parameters import normalise


def stationary_distribution(transition: np.ndarray) -> np.ndarray:
    """The long-run share of time in each state.

    By state reduction (Grassmann, Taksar and Heyman), which never subtracts and so stays accurate
    for very sticky chains. Closed classes that do not communicate share the mass by their size.
    """
    n = transition.shape[-1]
    reduced = transition + 1e-200
    for last in range(n - 1, 0, -1):
        leaving = reduced[..., last, :last].sum(axis=-1)[..., None]
        reduced[..., :last, last] /= leaving
        reduced[..., :last, :last] += (
            reduced[..., :last, last, None] * reduced[..., None, last, :last]
        )
    share = np.zeros(transition.shape[:-1])
    share[..., 0] = 1.0
    for state in range(1, n):
        share[..., state] = np.vecdot(share[..., :state], reduced[..., :state, state])
        share = normalise(share)
    return np.where(share < 1e-150, 0.0, share)


def stationary_pull(transition: np.ndarray, share: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The gradient of sum(first * log(share)) by log `transition`, up to each row's constraint."""
    system = (1 + 1e-14) * np.eye(share.shape[-1]) - transition + share[..., None, :]
    value = np.linalg.solve(system, (first / (share + 1e-300))[..., None])[..., 0]
    return share[..., :, None] * transition * value[..., None, :]


def dwell_time(transition: np.ndarray) -> np.ndarray:
    """The mean number of steps in a visit to each state: infinite for one that is never left."""
    leaving = (transition * (1 - np.eye(transition.shape[-1]))).sum(axis=-1)
    with np.errstate(divide="ignore"):
        return 1 / leaving
