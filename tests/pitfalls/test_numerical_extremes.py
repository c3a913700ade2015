"""Outliers, structural zeros, long series, and data on any scale."""

import numpy as np
import pytest
from estimators import ESTIMATORS, NORMAL, both_methods, estimate, estimates, every_estimator
from numpy.testing import assert_allclose
from truth import D, M, exact_probs, ingredients, with_gaps

import bayeshmm as bh

ABSORBING = {**M, "initial": [1.0, 0.0], "transition": [[0.9, 0.1], [0.0, 1.0]]}


def assert_answers_are_finite(result):
    answers = [
        *(result.state_probs(kind) for kind in ("smoothed", "filtered", "predicted")),
        *(result.residuals(kind) for kind in ("forecast", "ordinary")),
        result.one_step(),
        result.forecast(2),
        result.sample_forecast(2, 5, random_seed=0),
    ]
    assert all(np.isfinite(answer.to_numpy()).all() for answer in answers)


@pytest.mark.parametrize(
    ("y", "params", "loglik", "path"),
    [
        ([0, 100, 0], M, -4711.5786280103, [0, 1, 0]),
        ([0, 400, -500], ABSORBING, -205002.9675366, [0, 0, 0]),
    ],
    ids=["outlier", "state behind a zero"],
)
def test_densities_that_underflow_give_exact_answers(y, params, loglik, path):
    fit = NORMAL.evaluate(y, params)
    assert fit.loglik == pytest.approx(loglik, abs=1e-7)
    assert fit.one_step()["log_score"].sum() == pytest.approx(loglik, abs=1e-7)
    assert fit.viterbi().tolist() == path
    assert_allclose(fit.state_probs(), exact_probs(*ingredients(y, params)), atol=1e-8)
    assert_allclose(fit.sample_states(2_000, random_seed=0).mean(), fit.state_probs()[1], atol=0.02)
    assert_answers_are_finite(fit)


@both_methods
@pytest.mark.filterwarnings("ignore::bayeshmm.FitWarning")
def test_em_climbs_from_a_start_at_which_scaling_loses_a_state(method):
    model = bh.HMM(bh.Normal(), 2, initial=[1, 0], transition=[[1, 1], [0, 1]])
    y = [0, 400, -500, 1, 0, -1, 0.5, 3, 4, 2, 3.5, np.nan, 2.5]
    fit = model.fit(y, method=method, start=ABSORBING)
    assert -100 < fit.loglik < 0
    assert fit.params["transition"][1, 0] == 0


@every_estimator
def test_every_result_copes_with_an_outlier_in_new_data(estimator):
    result = estimate(estimator, NORMAL, D)[0].with_data([0, 1e4, -1e4, 0])
    assert_answers_are_finite(result)
    assert_allclose(result.state_probs().sum(axis=1), 1)


@pytest.mark.parametrize(("scale", "loglik"), [(1, -2603.7812881), (0.01, 2001.3888979)])
def test_a_long_series_neither_underflows_nor_overflows(scale, loglik):
    params = {**M, "mu": [0, 3 * scale], "sigma": [scale, scale]}
    fit = NORMAL.evaluate(scale * np.array([0, 3] * 500), params)
    assert fit.loglik == pytest.approx(loglik, abs=1e-7)
    assert_answers_are_finite(fit)


@every_estimator
def test_every_estimator_copes_with_a_long_series_of_small_numbers(estimator):
    y = 0.01 * (np.array([0, 3] * 500) + np.random.default_rng(0).normal(0, 0.3, 1_000))
    result, _ = estimate(estimator, NORMAL, y)
    assert_allclose(estimates(result, "mu"), [y[::2].mean(), y[1::2].mean()], atol=1e-4)


@both_methods
@pytest.mark.parametrize(("scale", "loglik"), [(1, -60.727846), (0.001, 215.582365)])
def test_no_floor_or_prior_bends_the_fit(scale, loglik, method):
    fit = NORMAL.fit(scale * D, method=method, random_seed=0)
    assert fit.loglik == pytest.approx(loglik, abs=1e-6)
    assert_allclose(fit.params["mu"] / scale, [0, 10], atol=1e-8)
    assert_allclose(fit.params["sigma"] / scale, [1, 1], atol=1e-8)


@every_estimator
@pytest.mark.parametrize(("scale", "origin"), [(1e-3, 0), (1e-12, 0), (1e12, 0), (1, 1e9)])
def test_results_follow_the_datas_units(estimator, scale, origin):
    y = with_gaps(np.tile(D, 2), [50, 65])
    plain = estimate(estimator, NORMAL, y)[0].summary()
    moved = estimate(estimator, NORMAL, origin + scale * y)[0].summary()
    columns = plain.columns.intersection(["estimate", "lower", "upper"])
    # Rounding sends NUTS along other trajectories, so its draws agree only in distribution.
    atol = 0.08 if estimator == "posterior" else 1e-4
    for name, back in {"mu": lambda v: (v - origin) / scale, "sigma": lambda v: v / scale}.items():
        rows = [f"{name}[0]", f"{name}[1]"]
        assert_allclose(back(moved.loc[rows, columns]), plain.loc[rows, columns], atol=atol)
    rows = ["transition[0, 0]", "transition[1, 1]"]
    assert_allclose(moved.loc[rows, columns], plain.loc[rows, columns], atol=atol)


@both_methods
@pytest.mark.parametrize("start", [M, None], ids=["given start", "own starts"])
def test_stopping_at_the_iteration_limit_is_not_convergence(method, start):
    y = D if start else D + np.random.default_rng(0).normal(0, 4, 40)
    with pytest.warns(bh.FitWarning, match="max_iter"):
        fit = NORMAL.fit(y, method=method, start=start, max_iter=1, random_seed=0)
    assert fit.converged is False
    assert any("max_iter" in note for note in fit.notes)


def test_selection_and_sampling_say_when_they_stopped_too_soon():
    y = bh.datasets.earthquakes()
    with pytest.warns(bh.FitWarning, match="max_iter"):
        table = bh.select(bh.HMM(bh.Poisson(), 3), y, [2, 3], max_iter=1, random_seed=0).table
    assert not table["converged"].any()
    with pytest.warns(bh.FitWarning) as caught:
        bh.HMM(bh.Poisson(), 3).sample(y, draws=15, tune=15, random_seed=0)
    assert any("effective sample size" in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore::bayeshmm.FitWarning")
@pytest.mark.parametrize(
    "run",
    [
        lambda **options: NORMAL.fit(D, **options),
        lambda **options: NORMAL.fit(with_gaps(D, [30]), method="em-viterbi", **options),
        lambda **options: NORMAL.fit(D, **options).bootstrap(100, **options),
        lambda **options: NORMAL.sample(D, draws=50, tune=50, **options),
    ],
    ids=["baum-welch", "em-viterbi", "bootstrap", "posterior"],
)
def test_a_seed_fixes_the_result_and_the_global_generator_is_left_alone(run):
    before = np.random.get_state()  # noqa: NPY002
    first, *others = (run(random_seed=7, cores=cores) for cores in (1, 2, 1))
    assert all(other.params.identical(first.params) for other in others)
    unseeded = run()
    for result in (first, unseeded):
        result.sample_states(2), result.sample_forecast(2, 2), result.simulate(), result.residuals()
    assert first.simulate(random_seed=1).equals(others[0].simulate(random_seed=1))
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@every_estimator
@pytest.mark.parametrize(
    ("family", "values", "row", "remedy"),
    [
        (bh.Gamma(), [0, 0.4, 1.2], 0, "ZeroInflated"),
        (bh.Poisson(), [1, 2.5, -1], 1, "Normal|Gamma|[Rr]ound"),
        (bh.Poisson(), [1, np.nan, -1], 2, "NaN"),
        (bh.LogNormal(), [1, 2, -3], 2, "NaN|Normal"),
        (bh.Exponential(), [1, -2, 3], 1, "NaN|Normal"),
        (bh.Beta(), [0.2, 1.0, 0.5], 1, "Clip|clip|[Ss]hrink|[Ss]queeze|NaN|inside"),
        (bh.Bernoulli(), [0, 1, 2], 2, "Categorical|Binomial"),
        (bh.Binomial(n=4), [0, 5, 2], 1, "trials|n="),
        (bh.VonMises(), [0.1, 90, 180], 1, "radians"),
        (bh.Normal(), [0.1, np.inf, 1], 1, "missing"),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, bh.Family) else "",
)
def test_a_value_outside_the_support_is_named_with_a_remedy(estimator, family, values, row, remedy):
    with pytest.raises(ValueError, match=rf"'size'.*row {row}\b.*({remedy})"):
        ESTIMATORS[estimator](bh.HMM(family, 2), {"size": values})


def test_new_data_is_held_to_the_support_too():
    fit = bh.HMM(bh.Poisson(), 1).fit([1, 2, 3])
    with pytest.raises(ValueError, match="row 1"):
        fit.with_data([1, 2.5, -1])
    with pytest.raises(ValueError, match=r"2\.5"):
        fit.append([1, 2.5, -1])
