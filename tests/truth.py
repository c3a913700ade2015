"""Independent answers for tests: sums over every state path, and the shared example model."""

import json
import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

M = {
    "initial": [0.6, 0.4],
    "transition": [[0.9, 0.1], [0.2, 0.8]],
    "mu": [0.0, 3.0],
    "sigma": [1.0, 1.0],
}
D = np.array([-1.0, 1.0] * 10 + [9.0, 11.0] * 10)


def enumerate_paths(log_density, initial, transition):
    """Every path of one sequence, and its joint log-probability with the data.

    `log_density` is (T, K) with NaN at gaps. `transition` is (K, K), or (T, K, K) for the move
    into each step.
    """
    n_steps, n_states = np.shape(log_density)
    paths = np.array(list(product(range(n_states), repeat=n_steps)))
    steps = np.arange(n_steps)
    with np.errstate(divide="ignore"):
        log_moves = np.log(np.broadcast_to(transition, (n_steps, n_states, n_states)))
        joint = np.log(initial)[paths[:, 0]]
    joint = joint + log_moves[steps[1:], paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, joint + np.where(np.isnan(log_density), 0, log_density)[steps, paths].sum(axis=1)


def exact_loglik(log_density, initial, transition):
    return logsumexp(enumerate_paths(log_density, initial, transition)[1])


def exact_probs(log_density, initial, transition):
    """(T, K) smoothed state probabilities."""
    paths, joint = enumerate_paths(log_density, initial, transition)
    weights = np.exp(joint - logsumexp(joint))
    return np.einsum("p,ptk->tk", weights, np.eye(np.shape(log_density)[1])[paths])


def exact_path_probs(log_density, initial, transition):
    """Every path of one sequence, and its probability given the data."""
    paths, joint = enumerate_paths(log_density, initial, transition)
    return paths, np.exp(joint - logsumexp(joint))


def log_messages(log_density, initial, transition):
    """(T, K) log forward and backward probabilities, for series too long to enumerate."""
    table = np.where(np.isnan(log_density), 0, log_density)
    n_steps, n_states = table.shape
    alpha, beta = np.zeros(table.shape), np.zeros(table.shape)
    with np.errstate(divide="ignore"):
        moves = np.log(np.broadcast_to(transition, (n_steps, n_states, n_states)))
        alpha[0] = np.log(initial) + table[0]
    for t in range(1, n_steps):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1][:, None] + moves[t], axis=0) + table[t]
    for t in range(n_steps - 1, 0, -1):
        beta[t - 1] = np.logaddexp.reduce(moves[t] + table[t] + beta[t], axis=1)
    return alpha, beta


def forward_loglik(log_density, initial, transition):
    """The log-likelihood by the textbook's scaled recursion."""
    ahead, total = np.asarray(initial), 0.0
    for density in np.exp(np.where(np.isnan(log_density), 0, log_density)):
        joint = ahead * density
        scale = joint.sum()
        ahead, total = joint @ transition / scale, total + np.log(scale)
    return total


def stationary(transition):
    values, vectors = np.linalg.eig(np.transpose(transition))
    vector = vectors[:, np.argmax(values.real)].real
    return vector / vector.sum()


def distribution(params):
    """SciPy's distribution of each state: Normal if there is a `sigma`, or else Poisson."""
    mu = np.asarray(params["mu"])
    return stats.norm(mu, np.asarray(params["sigma"])) if "sigma" in params else stats.poisson(mu)


def ingredients(y, params):
    """The arguments of the functions above, for a Normal or a Poisson model on `y`."""
    states, column = distribution(params), np.asarray(y, dtype=float)[:, None]
    table = states.logpdf(column) if "sigma" in params else states.logpmf(column)
    return table, np.asarray(params["initial"]), np.asarray(params["transition"])


def assert_frequencies(drawn, outcomes, probs):
    """The rows of `drawn` occur as often as the rows of `outcomes` should, by a chi-square test."""
    position = {tuple(outcome): index for index, outcome in enumerate(outcomes.tolist())}
    which = [position[tuple(row)] for row in np.asarray(drawn).tolist()]
    counts, expected = np.bincount(which, minlength=len(probs)), len(which) * probs
    assert not counts[probs == 0].any()
    common = expected >= 5
    found = np.append(counts[common], counts[~common].sum())
    wanted = np.append(expected[common], expected[~common].sum())
    statistic = np.sum((found - wanted) ** 2 / np.maximum(wanted, 5))
    assert stats.chi2.sf(statistic, max(common.sum(), 1)) > 1e-4


def with_gaps(y, *where):
    """A float copy of a series with NaN at the given positions or slices."""
    gappy = y.astype(float) if isinstance(y, pd.Series) else np.array(y, dtype=float)
    for part in where:
        (gappy.iloc if isinstance(gappy, pd.Series) else gappy)[part] = np.nan
    return gappy


def reference_folder():
    folder = os.environ.get("BAYESHMM_REFERENCE_DATA")
    return Path(folder) if folder else None


needs_references = pytest.mark.skipif(
    reference_folder() is None, reason="BAYESHMM_REFERENCE_DATA names no folder"
)


def reference_cases():
    folder = reference_folder()
    cases = json.loads((folder / "references.json").read_text()) if folder else []
    return {case["id"]: case for case in cases}


def reference_data(name):
    return pd.read_csv(reference_folder() / name)
