"""Simulation-based calibration of `HMM.sample`, under priors that do not follow the data.

    python -m benchmarks.calibration [N_SERIES]

Parameters are drawn from the prior, and a series from them. If the sampler is right, the truth's
rank among the posterior draws is uniform. The prior draws, the series and the log-likelihood are
written here with NumPy and SciPy, so that a fault in the package cannot cancel itself.
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import bayeshmm as bh
from bayeshmm.bayes.priors import STAYING_WIDTH, STICKINESS_CENTRE, STICKINESS_WIDTH

N_STEPS = 60
MISSING_SHARE = 0.2
N_RANKS = 50
N_BINS = 10
THINNING = 10


class Case(NamedTuple):
    model: bh.HMM
    priors: dict[str, Any]
    draw: Callable
    """Draws parameters from those priors."""
    emission: Callable
    """Makes a SciPy distribution of the emission parameters."""


def _draw_counts(rng):
    return {"mu": rng.gamma(2, 1 / 0.2, 3), "transition": rng.dirichlet(np.ones(3), 3)}


def _draw_measurements(rng):
    """The chain's default prior does not follow the data, so it can be checked as it is."""
    stickiness = rng.normal(STICKINESS_CENTRE, STICKINESS_WIDTH)
    stay = special.expit(rng.normal(stickiness, STAYING_WIDTH, 2))
    return {
        "mu": rng.normal(0, 2, 2),
        "sigma": rng.lognormal(0, 0.4, 2),
        "transition": np.where(np.eye(2), stay[:, None], 1 - stay[:, None]),
    }


CASES = {
    "Poisson": Case(
        bh.HMM(bh.Poisson(), 3),
        {"mu": pm.Gamma.dist(2, 0.2), "transition": pm.Dirichlet.dist(np.ones(3))},
        _draw_counts,
        lambda p: stats.poisson(p["mu"]),
    ),
    "Normal": Case(
        bh.HMM(bh.Normal(), 2),
        {"mu": pm.Normal.dist(0, 2), "sigma": pm.LogNormal.dist(0, 0.4)},
        _draw_measurements,
        lambda p: stats.norm(p["mu"], p["sigma"]),
    ),
}


def simulate(case, params, rng):
    n = len(params["mu"])
    states = [rng.choice(n, p=params["initial"])]
    for _ in range(N_STEPS - 1):
        states.append(rng.choice(n, p=params["transition"][states[-1]]))
    values = case.emission(params).rvs((N_STEPS, n), rng)[np.arange(N_STEPS), states]
    return np.where(rng.random(N_STEPS) < MISSING_SHARE, np.nan, values)


def loglik(case, params, series):
    """The forward algorithm, for parameter sets along the first axis."""
    distribution = case.emission(params)
    density = getattr(distribution, "pmf", None) or distribution.pdf
    table = np.nan_to_num(density(series[:, None, None]), nan=1.0)
    predicted, total = params["initial"], 0.0
    for row in table:
        joint = predicted * row
        total += np.log(joint.sum(axis=1))
        predicted = np.vecmat(joint / joint.sum(axis=1, keepdims=True), params["transition"])
    return total


def quantities(case, params, series):
    """Values by parameter set that stay the same however the states are numbered."""
    by_state = {name: params[name] for name in ("mu", "sigma", "initial") if name in params}
    by_state["staying"] = np.diagonal(params["transition"], axis1=1, axis2=2)
    order, found = np.argsort(params["mu"], axis=1), {}
    for name, values in by_state.items():
        ordered = np.take_along_axis(values, order, axis=1)
        found[f"{name}, lowest state"], found[f"{name}, highest state"] = ordered.T[[0, -1]]
    return {**found, "log-likelihood": loglik(case, params, series)}


def rank_of_truth(case, rng):
    truth = {**case.draw(rng), "initial": rng.dirichlet(np.ones(case.model.n_states))}
    series = simulate(case, truth, rng)
    with warnings.catch_warnings():
        # The prior often puts states close together, and those series count too.
        warnings.simplefilter("ignore", bh.FitWarning)
        posterior = case.model.sample(
            series, priors=case.priors, draws=THINNING * (N_RANKS - 1), tune=300, chains=1,
            random_seed=rng, cores=1, progressbar=False,
        )  # fmt: skip
    together = {
        name: np.concatenate([value[None], posterior.params[name].values[0, ::THINNING]])
        for name, value in truth.items()
    }
    return {name: (v[1:] < v[0]).sum() for name, v in quantities(case, together, series).items()}


def calibrate(case, n_series, seed):
    """For each quantity, a chi-squared test of uniform ranks, and the share in the middle 80%."""
    rngs = np.random.default_rng(seed).spawn(n_series)
    bins = pd.DataFrame([rank_of_truth(case, rng) for rng in rngs]) * N_BINS // N_RANKS
    counts = bins.apply(np.bincount, minlength=N_BINS)
    return pd.DataFrame(
        {"p_value": stats.chisquare(counts).pvalue, "middle_80": counts[1:-1].sum() / n_series}
    )


if __name__ == "__main__":
    for name, case in CASES.items():
        table = calibrate(case, int(sys.argv[1]) if sys.argv[1:] else 1_000, seed=1)
        print(f"\n{name}\n{table.round(3)}", flush=True)
