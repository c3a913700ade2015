"""Calls that could give a plausible but wrong answer, and must be right or say why not."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeshmm as bh

STATES = np.tile(np.repeat([0, 1], 10), 15)
NORMAL, POISSON = bh.HMM(bh.Normal(), 2), bh.HMM(bh.Poisson(), 2)
QUAKES = bh.datasets.earthquakes()
SHORT = {"draws": 400, "tune": 300, "chains": 2, "random_seed": 1}
short_runs = pytest.mark.filterwarnings("ignore:The (effective|chains):bayeshmm.FitWarning")


def two_states(mu, sigma, seed=0):
    return np.random.default_rng(seed).normal(np.take(mu, STATES), np.take(sigma, STATES))


@short_runs
def test_the_default_prior_does_not_widen_a_state_far_narrower_than_the_series():
    y = two_states([0.5, 20_000], [0.1, 50])[:40]
    narrow = y[STATES[:40] == 0]
    exact = narrow.std(ddof=1) * np.sqrt(19 / stats.chi2.ppf([0.95, 0.05], 19))
    found = NORMAL.sample(y, **SHORT).summary(0.9).loc["sigma[0]", ["lower", "upper"]]
    assert_allclose(found.astype(float), exact, rtol=0.08)


@pytest.mark.slow
@short_runs
def test_a_prior_is_cut_off_where_its_parameter_cannot_go():
    y = np.random.default_rng(0).poisson(np.take([0.02, 4], STATES[:100]))
    post = POISSON.sample(y, priors={"mu": pm.Normal.dist(1, 5)}, **SHORT)
    assert post.summary()["r_hat"].max() < 1.05
    assert post.to_idata(predictive="prior", prior_draws=50)["prior"]["mu"].min() >= 0


@pytest.mark.slow
@short_runs
def test_states_that_a_prior_numbers_are_still_paired_with_their_like():
    priors, fit = {"mu": pm.Gamma.dist([78, 45], 3)}, POISSON.fit(QUAKES, random_seed=1)
    table = bh.compare(fit=fit, post=POISSON.sample(QUAKES, priors=priors, **SHORT)).table
    assert_allclose(table["fit", "estimate"][:2], table["post", "estimate"][:2], rtol=0.05)
    study = bh.coverage(fit, methods="posterior", priors=priors, n_datasets=6, random_seed=1)
    assert study.table["posterior", "coverage"][["mu[0]", "mu[1]"]].min() >= 0.5


def test_a_free_fit_is_matched_to_one_whose_states_cannot_move():
    y = QUAKES.loc[1905:]
    fixed = bh.HMM(bh.Poisson(), 2, initial=[1, 0]).fit(y, random_seed=1)
    table = bh.compare(free=POISSON.fit(y, random_seed=1), fixed=fixed).table
    assert_allclose(table["free", "estimate"][:2], table["fixed", "estimate"][:2], rtol=0.02)


@pytest.mark.parametrize(("mu", "sigma"), [([5, 10], [1, 2]), ([20, 25], [1, 1.2])])
def test_fits_to_unlike_data_pair_low_with_low(mu, sigma):
    here = NORMAL.fit(two_states([0, 5], [1, 1]), random_seed=1)
    there = NORMAL.fit(two_states(mu, sigma, seed=1), random_seed=1)
    assert there.align(here).params.equals(there.params)
    assert here.align(there).params.equals(here.params)


def test_a_collapsed_fit_is_not_passed_over_or_tested_in_silence():
    with pytest.warns(bh.FitWarning, match="score better"):
        fits = bh.select(NORMAL, two_states([0, 10], [0, 1]), [1, 2], random_seed=0).fits
    with pytest.raises(ValueError, match="collapsed"):
        bh.likelihood_ratio_test(fits[1], fits[2])


def test_data_at_every_other_step_is_said_not_to_settle_the_moves():
    y = two_states([0, 5], [1, 1])
    y[::2] = np.nan
    with pytest.warns(bh.FitWarning, match="multiple of 2 steps"):
        NORMAL.fit(y, random_seed=1)


def test_the_earthquakes_with_a_block_missing_give_no_warning():
    for first in range(1900, 1993, 8):
        y = QUAKES.mask(QUAKES.index.isin(range(first, first + 15)))
        with warnings.catch_warnings(record=True, action="always") as caught:
            bh.HMM(bh.Poisson(), 3).fit(y, random_seed=1)
        assert not caught, first


def test_wald_errors_on_huge_counts():
    mu = np.array([1e9, 2e9])
    fit = POISSON.fit(np.random.default_rng(0).poisson(mu[STATES]), random_seed=0)
    assert_allclose(fit.wald().summary()["se"][:2], np.sqrt(mu / 150), rtol=0.01)


def test_one_column_is_one_series_for_the_distribution():
    def logp(observed):
        with pm.Model() as model:
            moves = [[0.9, 0.1], [0.2, 0.8]]
            bh.HiddenMarkov("y", pm.Poisson.dist([15.0, 26]), moves, observed=observed)
        return model.logp().eval(mode="FAST_COMPILE")

    assert logp(QUAKES.to_frame()) == logp(QUAKES)


@pytest.mark.parametrize("formula", ["~ bs(x, df=4)", "~ poly(x, 2)", "~ scale(x)", "~ g"])
def test_coefficients_are_not_applied_to_terms_learned_from_other_data(formula):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.uniform(0, 10, 90), "g": np.tile(["a", "b", "c"], 30)})
    data["y"] = data["x"] ** 2 + rng.normal(size=90)
    model = bh.HMM({"y": bh.Normal(mu=formula)}, 1)
    fit = model.fit(data)
    assert model.evaluate(data, fit.params).loglik == pytest.approx(fit.loglik)
    other = data[data["x"] < 5].astype({"g": pd.CategoricalDtype(["c", "b", "a"])})
    with pytest.raises(ValueError, match="with_data"):
        model.evaluate(other, fit.params)


def test_a_family_whose_density_pymc_derives_broadcasts_too():
    class Weibull(bh.Family):
        pymc_name = "Weibull"

    y, alpha = np.array([[0.5, 1.0, 3.0]]), np.array([[1.5], [4.0]])
    found = Weibull().pymc_logp(y, alpha=alpha, beta=2 * alpha).eval(mode="FAST_COMPILE")
    assert_allclose(found, stats.weibull_min.logpdf(y, alpha, scale=2 * alpha))


def test_appended_rows_need_no_known_states_and_may_be_one_for_each_sequence():
    y = two_states([0, 5], [1, 1])
    labelled = pd.DataFrame({"y": y, "state": np.where(y > 6, 1, np.nan)})
    fit = bh.HMM({"y": bh.Normal()}, 2, known_states="state").fit(labelled, random_seed=1)
    assert fit.append(pd.DataFrame({"y": [0.1, 0.2]})).n_obs == 302
    fit = NORMAL.fit([y[:150], y[150:]], random_seed=1)
    joined = fit.with_data([[*y[:150], 1.0], [*y[150:], 4.0]])
    assert fit.append([np.array([1.0]), np.array([4.0])]).loglik == joined.loglik


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: POISSON.sample(QUAKES, seed=1), "random_seed="),
        (lambda: POISSON.sample(QUAKES, priors=pm.Gamma.dist(2, 1)), "dict by parameter"),
        (lambda: bh.select(POISSON, QUAKES, [2], nstarts=3), "n_starts="),
        (lambda: bh.HMM(bh.Normal(mu="~ x - offset(n)"), 2), r"offset\(-x\)"),
        (lambda: bh.ZeroInflated(bh.Gamma), r"Gamma\(\)"),
        (lambda: bh.HMM(bh.Bernoulli(), 2).fit(["yes", "no"] * 9), "0 and 1"),
    ],
)
def test_a_slip_gets_the_advice_that_fits_it(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
