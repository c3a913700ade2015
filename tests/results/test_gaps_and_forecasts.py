"""Imputation, forecasts, one-step predictions and residuals against sums over every path."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, stats
from truth import (
    M,
    assert_frequencies,
    distribution,
    exact_loglik,
    exact_path_probs,
    exact_probs,
    ingredients,
    with_gaps,
)

import bayeshmm as bh

nan = np.nan
THREE = {
    "initial": [0.2, 0.5, 0.3],
    "transition": [[0.7, 0.3, 0.0], [0.1, 0.6, 0.3], [0.35, 0.05, 0.6]],
}
EXAMPLES = {
    "Normal": (
        bh.HMM(bh.Normal(), 3),
        {**THREE, "mu": [-2.0, 1.0, 7.0], "sigma": [0.4, 2.0, 1.0]},
        np.array([nan, -1.8, 0.5, nan, nan, 6.1, nan]),
    ),
    "Poisson": (
        bh.HMM(bh.Poisson(), 3),
        {**THREE, "mu": [0.4, 5.0, 19.0]},
        np.array([nan, 0, 3, nan, nan, 14, nan]),
    ),
}
examples = pytest.mark.parametrize("name", EXAMPLES)
LETTERS = bh.HMM(bh.Categorical(categories=["a", "b", "c"]), 2)
P = np.array([[0.7, 0.25, 0.05], [0.1, 0.2, 0.7]])
LETTER_PARAMS = {"initial": M["initial"], "transition": M["transition"], "p": P}
SUMMARY = ["mean", "sd", "lower", "upper"]


def mixture_summary(weights, params, prob):
    """Mean, sd and equal-tailed interval of the states' mixture."""
    states = distribution(params)
    mean = weights @ states.mean()
    sd = np.sqrt(weights @ (states.var() + states.mean() ** 2) - mean**2)

    def quantile(level):
        if "sigma" in params:
            return optimize.brentq(lambda x: weights @ states.cdf(x) - level, -99, 99, xtol=1e-12)
        return np.argmax(states.cdf(np.arange(200)[:, None]) @ weights >= level)

    return [mean, sd, quantile((1 - prob) / 2), quantile((1 + prob) / 2)]


def probs_from_the_past(y, params):
    """(T, K) state probabilities given earlier rows alone."""
    return np.array(
        [exact_probs(*ingredients([*y[:t], nan], params))[-1] for t in range(len(y))]
    )  # fmt: skip


@examples
@pytest.mark.parametrize("prob", [0.5, 0.9, 0.999])
def test_a_gap_is_the_mixture_given_both_sides(name, prob):
    model, params, y = EXAMPLES[name]
    table, probs = model.evaluate(y, params).impute(prob), exact_probs(*ingredients(y, params))
    assert table.index.tolist() == [0, 3, 4, 6]
    expected = [mixture_summary(probs[t], params, prob) for t in table.index]
    assert_allclose(table[SUMMARY], expected, atol=1e-7)


@examples
def test_a_forecast_is_the_whole_mixture_with_its_state_probabilities(name):
    model, params, y = EXAMPLES[name]
    table = model.evaluate(y, params).forecast(2, prob=0.8)
    probs = exact_probs(*ingredients([*y, nan, nan], params))[-2:]
    assert table.index.tolist() == [7, 8]
    assert_allclose(table[["state_0", "state_1", "state_2"]], probs, atol=1e-10)
    assert_allclose(table[SUMMARY], [mixture_summary(p, params, 0.8) for p in probs], atol=1e-7)


def test_a_distant_forecast_is_the_stationary_mixture():
    last = bh.HMM(bh.Normal(), 2).evaluate([3.0, 3.5], M).forecast(300).iloc[-1]
    assert_allclose(last[SUMMARY], mixture_summary(np.array([2, 1]) / 3, M, 0.9), atol=1e-7)


@examples
def test_each_sequence_is_imputed_and_forecast_on_its_own(name):
    model, params, y = EXAMPLES[name]
    parts = [y, y[1:3], np.array([nan, nan]), y[::-1]]
    fit, alone = model.evaluate(parts, params), [model.evaluate(part, params) for part in parts]
    for question in (lambda f: f.impute(), lambda f: f.forecast(2), lambda f: f.one_step()):
        expected = pd.concat([question(one) for one in alone], keys=range(4))
        assert question(fit).index.tolist() == expected.index.tolist()
        assert_allclose(question(fit), expected, atol=1e-7)


def test_a_series_without_gaps_has_nothing_to_impute():
    fit = bh.HMM(bh.Normal(), 2).evaluate([0.0, 3.0], M)
    assert fit.impute().shape == (0, 4)
    assert fit.sample_missing(3).shape == (3, 0)


def letter_table(y):
    return np.array([[nan, nan] if v is None else np.log(P[:, "abc".index(v)]) for v in y])


def test_labels_get_a_probability_for_each_category():
    y = ["a", None, None, "c"]
    fit = LETTERS.evaluate(y, LETTER_PARAMS)
    probs = exact_probs(letter_table([*y, None]), M["initial"], M["transition"]) @ P
    assert_allclose(fit.impute(), probs[1:3], atol=1e-10)
    assert_allclose(fit.forecast(1).iloc[:, :3], probs[4:], atol=1e-10)
    assert all(letter in str(c) for letter, c in zip("abc", fit.impute(), strict=True))


def joint_letters(y):
    """Every way to fill the gaps of `y`, and its probability."""
    gaps = [t for t, value in enumerate(y) if value is None]
    ways = np.array(list("abc"))[list(map(list, np.ndindex(*[3] * len(gaps))))]
    joint = []
    for way in ways:
        whole = np.array(y, dtype=object)
        whole[gaps] = way
        joint.append(np.exp(exact_loglik(letter_table(whole), M["initial"], M["transition"])))
    return ways, np.array(joint) / sum(joint)


def test_gaps_are_drawn_jointly():
    y = [None, "a", None, None, "c", None]
    drawn = LETTERS.evaluate(y, LETTER_PARAMS).sample_missing(20_000, random_seed=1)
    assert drawn.columns.tolist() == [0, 2, 3, 5]
    assert_frequencies(drawn, *joint_letters(y))


def test_the_future_is_drawn_jointly():
    y = ["a", "c", "c"]
    drawn = LETTERS.evaluate(y, LETTER_PARAMS).sample_forecast(3, 20_000, random_seed=2)
    assert drawn.columns.tolist() == [3, 4, 5]
    assert_frequencies(drawn, *joint_letters([*y, None, None, None]))


@examples
def test_paths_are_drawn_jointly(name):
    model, params, y = EXAMPLES[name]
    drawn = model.evaluate(y, params).sample_states(20_000, random_seed=3)
    assert_frequencies(drawn, *exact_path_probs(*ingredients(y, params)))


def test_the_total_of_a_gap_has_the_distribution_of_a_sum_over_paths():
    model, params, y = EXAMPLES["Normal"]
    paths, probs = exact_path_probs(*ingredients(y, params))
    at_gaps = paths[probs > 0][:, np.isnan(y)]
    mu, variance = np.array(params["mu"])[at_gaps], np.square(params["sigma"])[at_gaps]
    totals = stats.norm(mu.sum(axis=1), np.sqrt(variance.sum(axis=1)))
    drawn = model.evaluate(y, params).sample_missing(3_000, random_seed=4).sum(axis=1)
    assert stats.kstest(drawn, lambda x: totals.cdf(x[:, None]) @ probs[probs > 0]).pvalue > 1e-3


@examples
def test_one_step_predicts_from_earlier_rows_and_scores_the_row(name):
    model, params, y = EXAMPLES[name]
    fit, probs = model.evaluate(y, params), probs_from_the_past(y, params)
    table = fit.one_step(prob=0.7)
    assert_allclose(fit.state_probs("predicted"), probs, atol=1e-10)
    assert_allclose(table[SUMMARY], [mixture_summary(p, params, 0.7) for p in probs], atol=1e-7)
    densities = np.exp(ingredients(y, params)[0])
    assert_allclose(table["log_score"], np.log((probs * densities).sum(axis=1)), atol=1e-10)


@pytest.fixture(scope="module", params=["fit", "bootstrap", "posterior"])
def result(request):
    """Each kind of result for the first 80 years of earthquakes, some of them missing."""
    model, y = bh.HMM(bh.Poisson(), 3), with_gaps(bh.datasets.earthquakes(), [9, 50, 51, 79])[:80]
    if request.param == "posterior":
        return model.sample(y, random_seed=1)
    fit = model.evaluate(y, {**THREE, "mu": [12.0, 20.0, 30.0]})
    return fit if request.param == "fit" else fit.bootstrap(30, random_seed=1)


def test_later_rows_never_change_an_earlier_prediction(result):
    y = with_gaps(bh.datasets.earthquakes(), [5, 20])[:30]
    changed = y.copy()
    changed.iloc[18:] = [300, nan, 0] * 4
    first, *others = (result.with_data(data) for data in (y, changed, y[:19]))
    before = first.one_step()
    for other in others:
        after = other.one_step()
        assert_frame_equal(after.iloc[:18], before.iloc[:18], atol=1e-9)
        assert_allclose(after[SUMMARY].iloc[18], before[SUMMARY].iloc[18], atol=1e-9)
        assert_allclose(other.state_probs("filtered")[:18], first.state_probs("filtered")[:18])
    assert others[0].one_step()["mean"].iloc[19] != before["mean"].iloc[19]


def test_append_equals_with_data_on_the_joined_series(result):
    y = with_gaps(bh.datasets.earthquakes(), [9, 50, 51, 79, 80, 95])[:100]
    appended, joined = result.append(y[80:90]).append(y[90:]), result.with_data(y)
    for question in ("state_probs", "impute", "one_step"):
        assert_frame_equal(getattr(appended, question)(), getattr(joined, question)())
    assert_frame_equal(appended.forecast(2), joined.forecast(2))
    assert appended.params.equals(result.params)
    assert len(result.state_probs()) == 80


def test_a_forecast_is_the_one_step_prediction_of_the_next_row(result):
    following = result.append(bh.datasets.earthquakes()[80:81]).one_step()
    assert_allclose(result.forecast(1)[SUMMARY], following[SUMMARY].tail(1), atol=1e-8)


def residual_weights(kind, y, params):
    if kind == "forecast":
        return probs_from_the_past(y, params)
    return np.array([exact_probs(*ingredients(with_gaps(y, t), params))[t] for t in range(len(y))])


@pytest.mark.parametrize("kind", ["forecast", "ordinary"])
def test_residuals_place_each_value_in_its_distribution(kind):
    model, params, y = EXAMPLES["Normal"]
    places = (residual_weights(kind, y, params) * distribution(params).cdf(y[:, None])).sum(axis=1)
    assert_allclose(model.evaluate(y, params).residuals(kind), stats.norm.ppf(places), atol=1e-8)


@pytest.mark.parametrize("kind", ["forecast", "ordinary"])
def test_residuals_of_counts_are_uniform_within_their_step(kind):
    model, params, y = EXAMPLES["Poisson"]
    weights, seen = residual_weights(kind, y, params), ~np.isnan(y)
    below, upto = ((weights * distribution(params).cdf(v[:, None])).sum(1) for v in (y - 1, y))
    residuals = model.evaluate([y] * 300, params).residuals(kind, random_seed=0).unstack()
    within = ((stats.norm.cdf(residuals) - below) / (upto - below))[:, seen]
    assert residuals.loc[:, ~seen].isna().all(axis=None)
    assert within.min() > -1e-9
    assert within.max() < 1 + 1e-9
    assert stats.kstest(within.ravel(), "uniform").pvalue > 1e-3


def test_residuals_stay_accurate_far_into_both_tails():
    values = [-7.0, -5.0, 8.0, 10.0]
    residuals = [bh.HMM(bh.Normal(), 2).evaluate([v], M).residuals().item() for v in values]
    states, y = distribution(M), np.array(values)[:, None]
    low, high = states.cdf(y[:2]) @ M["initial"], states.sf(y[2:]) @ M["initial"]
    assert_allclose(residuals, [*stats.norm.ppf(low), *stats.norm.isf(high)], atol=1e-3)


def test_simulated_series_follow_the_model_and_keep_the_gaps():
    fit = LETTERS.evaluate(["a", None, "c", "c"], LETTER_PARAMS)
    frame = fit.simulate(10_000, keep_gaps=False, random_seed=5)
    assert_frequencies(frame["y"].unstack(), *joint_letters([None] * 4))
    assert fit.simulate(random_seed=5)["y"].isna().tolist() == [False, True, False, False]
