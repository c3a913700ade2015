"""States that collapse, rest on one value, switch labels or never occur, and unseen symbols."""

import re
import warnings

import numpy as np
import pytest
from estimators import (
    ESTIMATORS,
    NORMAL,
    both_methods,
    estimate,
    estimates,
    every_estimator,
    every_estimator_compiling,
)
from numpy.testing import assert_allclose
from truth import D, M

import bayeshmm as bh

LONE_VALUE = [0, 0.1, -0.1, 0.2, -0.2, 0, 0.1, 50]
REPEATS = [0] * 10 + [1.3, -2.1, 0.7, 3.2, -1.6, 2.4]
SPREADS = [-0.1, 0.1] * 15 + [-5, 5] * 15
from_data = pytest.mark.parametrize("estimator", [e for e in ESTIMATORS if e != "bootstrap"])


def names_state(text, state):
    return re.search(rf"\b[Ss]tates? (\d, )*(\d and )?{state}\b", text) is not None


@from_data
def test_a_state_that_is_never_left_still_has_a_row_of_probabilities(estimator):
    result, said = estimate(estimator, NORMAL, LONE_VALUE)
    assert_allclose(result.params["transition"].sum("to_state"), 1)
    assert_allclose(result.forecast(3).filter(like="state_").sum(axis=1), 1)
    assert result.viterbi().tolist() == [0] * 7 + [1]
    assert names_state(said, 1), said
    assert re.search("one (observation|or a few)", said), said


@pytest.mark.parametrize("family", [bh.Poisson(), bh.Normal(shared="sigma")], ids=repr)
@both_methods
def test_a_state_on_one_observation_is_named_where_nothing_can_collapse(family, method):
    with pytest.warns(bh.FitWarning, match="State 1.*one observation"):
        fit = bh.HMM(family, 2).fit([0, 1, 0, 2, 1, 0, 1, 50], method=method, random_seed=0)
    assert_allclose(fit.params["transition"].sum("to_state"), 1)


def test_replicates_of_a_state_on_one_observation_hold_no_broken_rows():
    boot, said = estimate("bootstrap", NORMAL, LONE_VALUE)
    sums = boot.params["transition"].sum("to_state", skipna=False).values
    assert_allclose(sums[~np.isnan(sums)], 1)
    assert names_state(said, 1), said


@from_data
def test_a_collapsed_state_is_finite_and_named(estimator):
    result, said = estimate(estimator, NORMAL, REPEATS)
    sigma = estimates(result, "sigma")
    assert np.isfinite(sigma).all()
    assert np.isfinite(result.one_step()["log_score"]).all()
    # A sound fit needs no warning, and any other must name its narrow state.
    assert sigma.min() > 0.1 or (sigma.min() > 0 and names_state(said, sigma.argmin())), said


@both_methods
def test_em_that_collapses_from_a_given_start_says_so(method):
    start = {**M, "mu": [0.0, 0.5], "sigma": [0.1, 2.0]}
    with pytest.warns(bh.FitWarning, match="State 0 .*collapsed"):
        fit = NORMAL.fit(REPEATS, method=method, start=start)
    assert fit.collapsed == (0,)
    assert np.isfinite(fit.loglik)


@pytest.mark.parametrize("criterion", ["aic", "bic", "icl", "aic_states", "bic_states"])
@pytest.mark.filterwarnings("ignore::bayeshmm.FitWarning")
def test_a_collapsed_fit_never_wins_a_selection(criterion):
    selection = bh.select(NORMAL, REPEATS, [1, 2], criterion=criterion, random_seed=0)
    assert not selection.best.collapsed
    assert selection.best.params["sigma"].min() > 0.1


@both_methods
def test_a_collapsed_start_never_beats_a_sound_one(method):
    y = np.r_[NORMAL.simulate(M, 100, random_seed=0)["y"], [1.5] * 6, np.nan, 0.2]
    start = {**M, "mu": [1.5, 1.0], "sigma": [0.001, 2.0]}
    with pytest.warns(bh.FitWarning, match="collapsed"):
        spike = NORMAL.fit(y, method=method, start=start)
    fit = NORMAL.fit(y, method=method, start=start, n_starts=8, random_seed=0)
    assert not fit.collapsed
    assert_allclose(fit.params["mu"], [0, 3], atol=0.6)
    assert spike.params["sigma"].min() < 0.01


@every_estimator
def test_a_constant_series_is_refused(estimator):
    with pytest.raises(ValueError, match="constant"):
        ESTIMATORS[estimator](NORMAL, [5] * 12)


@every_estimator
def test_more_states_than_the_data_can_support_are_refused(estimator):
    with pytest.raises(ValueError, match="fewer states"):
        ESTIMATORS[estimator](bh.HMM(bh.Normal(), 5), [0.3, 1.2, 5.0, 2.2, np.nan, 4.1])


@pytest.mark.parametrize("estimator", ["baum-welch", "em-viterbi", "select"])
def test_states_that_differ_only_in_spread_are_found(estimator):
    fit, said = estimate(estimator, NORMAL, SPREADS)
    assert_allclose(np.sort(fit.params["sigma"]), [0.1, 5], rtol=0.03)
    assert said == ""


def test_states_that_differ_only_in_spread_stay_apart_in_every_chain():
    post = NORMAL.sample(SPREADS, random_seed=1)
    narrow, wide = np.moveaxis(post.params["sigma"].values, 2, 0)[
        estimates(post, "sigma").argsort()
    ]
    assert narrow.max() < 0.3 < 2 < wide.min()
    assert_allclose(np.median([narrow, wide], axis=2).T, [[0.1, 5]] * 4, rtol=0.15)


@pytest.mark.filterwarnings("ignore:.*replicates:bayeshmm.FitWarning")
@pytest.mark.parametrize("n_starts", [1, 4])
def test_states_that_differ_only_in_spread_stay_apart_in_every_replicate(n_starts):
    fit = NORMAL.fit(SPREADS, random_seed=1)
    boot = fit.bootstrap(500, n_starts=n_starts, random_seed=1)
    sigma = boot.idata["posterior"]["sigma"].values[0][:, fit.params["sigma"].values.argsort()]
    assert len(sigma) > 350
    assert (sigma[:, 0] < sigma[:, 1]).all()
    assert_allclose(np.median(sigma, axis=0), [0.1, 5], rtol=0.1)


@every_estimator_compiling
def test_an_unseen_symbol_is_named_with_the_way_to_declare_it(estimator):
    result, _ = estimate(estimator, bh.HMM(bh.Categorical(), 2), [0, 1, 0, 1, 1, 0])
    for apply in (result.with_data, result.append):
        with pytest.raises(ValueError, match=r"symbol 2 .*categories="):
            apply([0, 2])


def test_a_declared_symbol_is_accepted():
    model = bh.HMM(bh.Categorical(categories=[0, 1, 2]), 2)
    fit, _ = estimate("baum-welch", model, [0, 1, 0, 1, 1, 0])
    assert fit.params["category"].values.tolist() == [0, 1, 2]
    # Maximum likelihood gives it next to no probability, and the series can still be decoded.
    assert fit.params["p"].sel(category=2).max() < 1e-12
    assert_allclose(fit.with_data([0, 2]).state_probs().sum(axis=1), 1)


def test_impossible_data_scores_minus_infinity_and_its_row_is_named():
    params = {"initial": [1, 0], "transition": [[0, 1], [1, 0]], "p": [[1, 0], [0, 1]]}
    fit = bh.HMM(bh.Categorical(), 2).evaluate([0, 1, 0, 0, 1], params)
    assert fit.loglik == -np.inf
    for question in (fit.viterbi, fit.state_probs, fit.one_step, lambda: fit.forecast(1)):
        with pytest.raises(ValueError, match=r"probability zero.*row 3"):
            question()


@both_methods
def test_a_move_that_never_happens_is_marked_as_on_the_boundary(method):
    fit = NORMAL.fit(D, method=method, random_seed=0)
    table = fit.summary()
    assert table.loc[["transition[1, 0]", "dwell_time[1]"], "estimate"].tolist() == [0, np.inf]
    assert table.loc["transition[1, 0]", "boundary"]
    assert not table.loc[["transition[0, 1]", "mu[0]", "sigma[1]"], "boundary"].any()
    assert any("transition[1, 0]" in note for note in fit.notes)


@both_methods
def test_replicates_that_never_visit_a_state_give_no_value_for_it(method):
    with pytest.warns(bh.FitWarning, match="never visit state 1"):
        boot = NORMAL.fit(D, method=method, random_seed=0).bootstrap(2_000, random_seed=1)
    table = boot.summary()
    # A state must be seen twice to show a spread or a move, which adds 1.4% to the 13.5%.
    lost = 1 - table.loc[["mu[1]", "sigma[1]", "transition[1, 0]"], "n_usable"] / 2_000
    assert_allclose(lost, 0.95**39, atol=0.03)
    assert table.loc["mu[0]", "n_usable"] > table.loc["mu[1]", "n_usable"]

    means = boot.params["mu"].sel(state=1).dropna("draw")
    assert means.size == table.loc["mu[1]", "n_usable"]
    assert 6 < means.min() < means.max() < 14
    assert len(np.unique(means)) == means.size
    assert table.loc["transition[1, 0]", "boundary"]
    assert table.loc["dwell_time[1]", ["estimate", "upper"]].tolist() == [np.inf, np.inf]
    assert any("transition[1, 0]" in note for note in bh.compare(boot=boot).notes)


def test_the_posterior_does_not_take_a_move_never_seen_for_impossible():
    lower, upper = NORMAL.sample(D, random_seed=1).summary().loc["transition[1, 0]"].iloc[1:3]
    assert 0 < lower < 0.02 < 0.05 < upper < 0.3


@pytest.mark.parametrize("family", [bh.Normal(), bh.Poisson()], ids=repr)
def test_a_fit_says_when_its_states_are_a_pattern_in_noise(family):
    rng, model = np.random.default_rng(3), bh.HMM(family, 2)
    said = {0: 0, 12: 0}
    for shift in said:
        for _ in range(10):
            y = rng.poisson(20 + shift * (np.arange(300) // 30 % 2)) + 0.0
            y += rng.uniform(-0.5, 0.5, len(y)) * (family.support == "real")
            with warnings.catch_warnings(action="ignore"):
                said[shift] += "too close" in " ".join(model.fit(y, random_seed=rng).notes)
    assert said[0] >= 6
    assert said[12] == 0
