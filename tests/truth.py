"""Independent answers for tests: sums over every state path, and the shared example model."""

import json
import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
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
