"""A fit is a true maximum, and its standard errors are those of the likelihood's curvature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from truth import D, M, forward_loglik, ingredients, stationary, with_gaps

import bayeshmm as bh

SERIES = bh.HMM(bh.Normal(), 2).simulate(M, 150, random_seed=3)["y"].to_numpy()
# In short sequences the first states weigh enough for a wrong treatment of them to show.
SEQUENCES = np.split(with_gaps(SERIES, [0, 13, 14, 15, 59, 90]), range(10, 150, 10))


def unpack(x, initial):
    """Two Normal states from unconstrained numbers."""
    leave = special.expit(x[4:6])
    transition = np.array([[1 - leave[0], leave[0]], [leave[1], 1 - leave[1]]])
    if initial == "free":
        initial = special.expit([-x[6], x[6]])
    elif initial == "stationary":
        initial = stationary(transition)
    return {"mu": x[:2], "sigma": np.exp(x[2:4]), "transition": transition, "initial": initial}


def pack(params, initial):
    leave = [params["transition"].values[0, 1], params["transition"].values[1, 0]]
    first = params["initial"].values[1:] if initial == "free" else []
    return np.r_[params["mu"], np.log(params["sigma"]), special.logit([*leave, *first])]


def loglik(x, initial):
    table, *chain = ingredients(np.concatenate(SEQUENCES), unpack(x, initial))
    return sum(forward_loglik(part, *chain) for part in np.split(table, len(SEQUENCES)))


every_start = pytest.mark.parametrize("initial", ["free", "stationary", (0.15, 0.85)], ids=str)


@every_start
def test_an_optimiser_cannot_improve_the_fit(initial):
    fit = bh.HMM(bh.Normal(), 2, initial=initial).fit(SEQUENCES, random_seed=0)
    x = pack(fit.params, initial)
    assert fit.loglik == pytest.approx(loglik(x, initial), abs=1e-8)
    best = optimize.minimize(lambda x: -loglik(x, initial), x + 0.1, method="BFGS")
    assert -best.fun == pytest.approx(fit.loglik, abs=1e-6)
    assert_allclose(fit.params["initial"], unpack(x, initial)["initial"], atol=1e-9)


def test_a_stationary_start_is_a_maximum_with_three_states_too():
    y = bh.datasets.earthquakes()
    fit = bh.HMM(bh.Poisson(), 3, initial="stationary").fit(y, random_seed=0)

    def objective(x):
        transition = x[3:].reshape(3, 3) / x[3:].reshape(3, 3).sum(axis=1, keepdims=True)
        params = {"mu": x[:3], "transition": transition, "initial": stationary(transition)}
        return -forward_loglik(*ingredients(y, params))

    x = np.r_[fit.params["mu"], fit.params["transition"].values.ravel()]
    best = optimize.minimize(objective, x + 0.01, bounds=[(0, None)] * 12, tol=1e-12)
    assert -best.fun == pytest.approx(fit.loglik, abs=1e-4)
    assert -objective(x) == pytest.approx(fit.loglik, abs=1e-8)


def hessian(function, x, h=1e-3):
    steps = h * np.eye(len(x))
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    rows = [
        [sum(a * b * function(x + a * u + b * v) for a, b in corners) for v in steps] for u in steps
    ]
    return np.array(rows) / (4 * h * h)


@every_start
def test_wald_intervals_follow_the_curvature_on_the_unconstrained_scale(initial):
    fit = bh.HMM(bh.Normal(), 2, initial=initial).fit(SEQUENCES, random_seed=0)
    x = pack(fit.params, initial)
    covariance = np.linalg.inv(-hessian(lambda x: loglik(x, initial), x))
    se = np.sqrt(np.diag(covariance))
    ends = x[:, None] + stats.norm.ppf(0.9) * np.outer(se, [-1, 1])
    wald = fit.wald()
    table = wald.summary(prob=0.8)[["lower", "upper"]]
    assert_allclose(table.loc[["mu[0]", "mu[1]"]], ends[:2], atol=1e-4)
    assert_allclose(table.loc[["sigma[0]", "sigma[1]"]], np.exp(ends[2:4]), atol=1e-4)
    moves = ["transition[0, 1]", "transition[1, 0]", "initial[1]"][: len(x) - 4]
    assert_allclose(table.loc[moves], special.expit(ends[4:]), atol=1e-4)
    assert_allclose(table.loc["dwell_time[0]"], 1 / special.expit(ends[4, ::-1]), rtol=1e-3)

    gap = wald.interval(lambda p: p["mu"].sel(state=1) - p["mu"].sel(state=0))
    assert gap["se"].item() == pytest.approx(np.sqrt([-1, 1] @ covariance[:2, :2] @ [-1, 1]), 1e-3)


def test_wald_gives_no_interval_on_the_boundary():
    table = bh.HMM(bh.Normal(), 2).fit(D, random_seed=0).wald().summary()
    assert table.loc["transition[1, 0]", ["lower", "upper", "se"]].isna().all()
    assert_allclose(table.loc[["mu[0]", "mu[1]"], "se"], 20**-0.5, rtol=1e-3)


def test_one_state_gives_the_sample_moments():
    y = np.concatenate(SEQUENCES)
    fit, seen = bh.HMM(bh.Normal(), 1).fit(y), y[~np.isnan(y)]
    assert_allclose([fit.params["mu"], fit.params["sigma"]], [[seen.mean()], [seen.std()]])
    assert fit.loglik == pytest.approx(stats.norm.logpdf(seen, seen.mean(), seen.std()).sum())
    assert fit.n_params == 2


def test_derived_quantities_follow_their_formulas():
    params = bh.HMM(bh.Normal(), 2).evaluate(SERIES, M).params
    assert_allclose(params["stationary"], [2 / 3, 1 / 3])
    assert_allclose(params["dwell_time"], [10, 5])
