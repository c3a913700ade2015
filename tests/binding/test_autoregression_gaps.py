"""Gaps in a switching autoregression, against sums over paths of SciPy's joint Normal."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayeshmm as bh

NAN = np.nan
CHAIN = {"initial": np.array([0.6, 0.4]), "transition": np.array([[0.93, 0.07], [0.1, 0.9]])}
# The level tells these states apart far better than one step does, so every value matters.
OVERLAPPING = {**CHAIN, "mu": [0.0, 1.0], "sigma": [0.5, 0.5], "ar": [[0.7], [0.5]]}


def path_sum(y, params):
    """The log-density of the observed values after the first p, given those."""
    y, mu, sigma, ar = (np.array(x) for x in (y, params["mu"], params["sigma"], params["ar"]))
    p, terms = ar.shape[1], []
    for path in map(list, product(range(len(mu)), repeat=len(y))):
        system = np.eye(len(y))
        for t in range(p, len(y)):
            system[t, t - p : t] = -ar[path[t], ::-1]
        inverse = np.linalg.inv(system)
        mean, factor = inverse @ np.r_[y[:p], mu[path[p:]]], inverse[:, p:] * sigma[path[p:]]
        seen = np.flatnonzero(~np.isnan(y))[p:]
        joint = stats.multivariate_normal(mean[seen], factor[seen] @ factor[seen].T)
        chance = params["initial"][path[0]] * params["transition"][path[:-1], path[1:]].prod()
        terms.append(np.log(chance) + joint.logpdf(y[seen]))
    return special.logsumexp(terms)


def evaluate(y, params):
    return bh.HMM(bh.Normal(ar=len(params["ar"][0])), len(params["mu"])).evaluate(y, params)


def gappy(n_steps, seed, params=OVERLAPPING):
    y = bh.HMM(bh.Normal(ar=1), 2).simulate(params, n_steps, random_seed=seed)["y"]
    return y.where(np.random.default_rng(seed).random(n_steps) > 0.2)


def test_one_lag_and_lone_gaps_are_exact():
    y = [0.3, 1.1, NAN, 2.4, NAN, 0.2, -0.5, NAN]
    fit = evaluate(y, OVERLAPPING)
    assert fit.loglik == pytest.approx(path_sum(y, OVERLAPPING), abs=1e-10)
    assert fit.n_obs == 4
    assert fit.one_step()["log_score"].sum() == pytest.approx(fit.loglik)


def test_one_state_is_exact_for_any_lags_and_gaps():
    params = {"initial": np.ones(1), "transition": np.ones((1, 1))}
    params |= {"mu": [0.4], "sigma": [0.8], "ar": [[0.6, -0.3, 0.2]]}
    y = [0.3, 1.1, 0.7, NAN, 2.4, NAN, NAN, 0.2, -0.5, NAN, NAN, NAN, NAN, 1.0, 0.1]
    assert evaluate(y, params).loglik == pytest.approx(path_sum(y, params), abs=1e-10)


@pytest.mark.parametrize("ar", [[[0.7], [0.5]], [[0.5, 0.2], [0.1, 0.4]]])
def test_longer_gaps_are_nearly_exact(ar):
    y, params = [0.3, 1.1, NAN, NAN, 2.4, NAN, 1.2, 0.4], {**OVERLAPPING, "ar": ar}
    assert evaluate(y, params).loglik == pytest.approx(path_sum(y, params), abs=0.02)


def test_a_prediction_after_a_gap_is_the_ratio_of_likelihoods():
    y = [0.3, 1.1, NAN]
    row = evaluate([*y, 0.0], OVERLAPPING).one_step().iloc[-1]
    grid = np.linspace(-4, row["upper"], 201)
    density = np.exp([path_sum([*y, x], OVERLAPPING) - path_sum(y, OVERLAPPING) for x in grid])
    assert np.trapezoid(density, grid) == pytest.approx(0.95, abs=1e-4)


def test_leading_gaps_and_other_sequences_are_no_lags():
    params = {**OVERLAPPING, "initial": np.array([10, 7]) / 17}  # Stationary.
    first, second = [0.3, 1.1, NAN, 2.4, NAN], [2.0, NAN, 0.2]
    together = evaluate([first, [NAN, NAN, *second]], params).loglik
    assert together == pytest.approx(path_sum(first, params) + path_sum(second, params))


def test_imputation_uses_both_neighbours():
    row = evaluate([0.3, 1.1, NAN, 2.4], OVERLAPPING).impute().iloc[0]
    grid = np.linspace(-2, 5, 71)
    weights = special.softmax([path_sum([0.3, 1.1, x, 2.4], OVERLAPPING) for x in grid])
    mean = weights @ grid
    assert row["mean"] == pytest.approx(mean, abs=0.04)
    assert row["sd"] == pytest.approx(np.sqrt(weights @ (grid - mean) ** 2), abs=0.03)


def test_the_default_fit_is_a_maximum():
    y, model = gappy(400, 3), bh.HMM(bh.Normal(ar=1), 2, initial=CHAIN["initial"])
    fit = model.fit(y, random_seed=1)

    def loss(x):
        stay = special.expit(x[6:])
        moves = [[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]]
        params = {"mu": x[:2], "ar": x[2:4, None], "sigma": np.exp(x[4:6]), "transition": moves}
        return -model.evaluate(y, params).loglik

    best = optimize.minimize(loss, np.array([0, 1, 0.7, 0.5, -0.7, -0.7, 2.5, 2.2]))
    assert fit.converged
    assert fit.loglik > -best.fun - 1e-5


def test_scattered_gaps_leave_no_bias():
    fit = bh.HMM(bh.Normal(ar=1), 2).fit(gappy(30_000, 1), start=OVERLAPPING, tol=1e-3)
    np.testing.assert_allclose(fit.params["ar"], OVERLAPPING["ar"], atol=0.03)
    np.testing.assert_allclose(fit.params["transition"], CHAIN["transition"], atol=0.015)


@pytest.mark.slow
def test_the_posterior_agrees_with_the_fit():
    y, model = gappy(3_000, 2), bh.HMM(bh.Normal(ar=1), 2)
    y[1_000:1_200] = NAN
    post = model.sample(y, random_seed=1)
    table = bh.compare(wald=model.fit(y, random_seed=1).wald(), posterior=post).table
    wald, posterior = table["wald"], table["posterior"]
    assert ((wald["estimate"] - posterior["estimate"]).abs() < 0.6 * wald["se"]).all(), table
    assert (posterior["se"] / wald["se"]).between(0.75, 1.33).all(), table


def test_draws_from_windows_of_a_long_series_equal_those_from_all_of_it(monkeypatch):
    chain = {"initial": [1.0, 0.0], "transition": [[0.9, 0.1], [0.2, 0.8]]}
    params = {**chain, "mu": [0.0, 1.5], "sigma": [1.0, 0.5], "ar": [[0.7, -0.2], [0.3, 0.2]]}
    model = bh.HMM(bh.Normal(ar=2), 2)
    y = model.simulate(params, 400, random_seed=3)["y"].to_numpy(copy=True)
    y[[90, 91, 93, 250, 398]] = np.nan
    fit = model.evaluate([y[:200], y[200:]], params)

    def summaries():
        draws = np.hstack(
            [fit.sample_missing(6_000, random_seed=1), fit.sample_forecast(3, 6_000, random_seed=2)]
        )
        return draws.mean(axis=0), draws.std(axis=0)

    windowed = summaries()
    monkeypatch.setattr("bayeshmm.binding.simulate._MARGIN", 1_000)
    assert_allclose(windowed, summaries(), atol=0.07)
