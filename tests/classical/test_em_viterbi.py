"""EM-Viterbi against a plain transcription of Liao's Algorithm 1."""

import algorithm_one
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from truth import forward_loglik, ingredients, with_gaps

import bayeshmm as bh

CHAIN = {"initial": [0.5, 0.5], "transition": [[0.8, 0.2], [0.25, 0.75]]}
FAMILIES = {
    "Poisson": (bh.Poisson(), {**CHAIN, "mu": [2.5, 9.5]}),
    "Normal": (bh.Normal(), {**CHAIN, "mu": [0.0, 3.0], "sigma": [1.0, 0.8]}),
    "Categorical": (
        bh.Categorical(categories=[0, 1, 2]),
        {**CHAIN, "p": [[0.85, 0.1, 0.05], [0.05, 0.25, 0.7]]},
    ),
}
POISSON, START = bh.HMM(bh.Poisson(), 2), FAMILIES["Poisson"][1]


def series(name, n_steps=90, seed=2):
    family, params = FAMILIES[name]
    return bh.HMM(family, 2).simulate(params, n_steps, random_seed=seed)["y"].to_numpy(float)


def assert_same_params(fit, expected, atol):
    for name, value in expected.items():
        assert_allclose(fit.params[name], value, atol=atol, rtol=0, err_msg=name)


@pytest.mark.parametrize("name", FAMILIES)
def test_without_gaps_it_is_baum_welch(name):
    (family, start), y = FAMILIES[name], series(name, 200)
    model = bh.HMM(family, 2)
    exact = model.fit(y, start=start, tol=1e-12)
    fit = model.fit(y, method="em-viterbi", start=start, tol=1e-10)
    assert fit.converged
    assert fit.loglik == pytest.approx(exact.loglik, abs=1e-6)
    assert_same_params(fit, {key: exact.params[key] for key in start}, 1e-4)
    assert fit.filled.empty


@pytest.mark.parametrize("method", ["baum-welch", "em-viterbi"])
@pytest.mark.parametrize("name", FAMILIES)
def test_one_iteration_is_the_textbook_update(name, method):
    family, start = FAMILIES[name]
    sequences = np.split(series(name), [50, 51])
    with pytest.warns(bh.FitWarning, match="max_iter"):
        fit = bh.HMM(family, 2).fit(sequences, method=method, start=start, max_iter=1)
    assert_same_params(fit, algorithm_one.baum_welch(start, sequences, 1), 1e-10)


GAPS = {
    "scattered": ([40, 47, 48, 60, 77], []),
    "block": (np.r_[45:56], []),
    "trailing": (np.r_[50, 85:90], []),
    "sequences": (np.r_[42, 53:58, 70, 71], [55, 70]),
}


@pytest.mark.parametrize("step_size", [1, 3])
@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize("name", FAMILIES)
def test_with_gaps_it_follows_the_published_algorithm(name, gaps, step_size):
    (family, start), (missing, cuts) = FAMILIES[name], GAPS[gaps]
    sequences = np.split(with_gaps(series(name), missing), cuts)
    # Few iterations leave the estimates far from any maximum, so that every step shows in them.
    with pytest.warns(bh.FitWarning, match="max_iter"):
        fit = bh.HMM(family, 2).fit(
            sequences if cuts else sequences[0],
            method="em-viterbi", start=start, step_size=step_size, inner_iter=2, max_iter=2, tol=0,
        )  # fmt: skip
    params, filled = algorithm_one.em_viterbi(
        start, sequences, d=step_size, n_inside=2, n_iter=2, tol=0
    )
    assert_allclose(fit.filled.to_numpy(float), filled[missing], atol=1e-6)
    assert_same_params(fit, params, 1e-6)


def test_it_stops_when_the_frobenius_norm_of_the_change_is_small():
    (family, start), y = FAMILIES["Categorical"], with_gaps(series("Categorical"), [50, 51, 70])
    fit = bh.HMM(family, 2).fit(y, method="em-viterbi", start=start, inner_iter=1, tol=0.01)
    params, _ = algorithm_one.em_viterbi(start, [y], d=1, n_inside=1, n_iter=100, tol=0.01)
    assert fit.converged
    assert_same_params(fit, params, 1e-9)


def test_a_leading_gap_is_filled_from_the_starting_parameters():
    start, y = {**START, "initial": [0.1, 0.9]}, with_gaps(series("Poisson"), slice(0, 3))
    expected = []
    for _ in range(3):
        expected.append(algorithm_one.next_value(start, expected, np.max))
    assert POISSON.fit(y, method="em-viterbi", start=start).filled.tolist() == expected


@pytest.mark.parametrize(
    "missing",
    [np.r_[:25], np.r_[1:30], np.r_[270:300], np.r_[60:240], np.r_[0:300:2]],
    ids=["leading", "after one value", "trailing", "very long", "every other"],
)
@pytest.mark.filterwarnings("ignore:.*multiple of 2 steps:bayeshmm.FitWarning")
def test_awkward_gaps_are_all_filled_and_only_real_observations_are_scored(missing):
    y = with_gaps(series("Poisson", 300), missing)
    fit = POISSON.fit(y, method="em-viterbi", n_starts=2, inner_iter=2, random_seed=0)
    assert fit.converged
    assert_array_equal(fit.filled.index, missing)
    assert (fit.filled == fit.filled.round()).all()

    loglik, n_obs = forward_loglik(*ingredients(y, fit.params)), 300 - len(missing)
    assert (fit.method, fit.n_obs, fit.n_params) == ("em-viterbi", n_obs, 5)
    assert [fit.loglik, fit.aic, fit.bic] == pytest.approx(
        [loglik, 10 - 2 * loglik, 5 * np.log(n_obs) - 2 * loglik]
    )
    assert fit.loglik <= POISSON.fit(y, random_seed=0).loglik + 1e-6

    y[missing] = fit.filled
    assert fit.completed().loglik == pytest.approx(forward_loglik(*ingredients(y, fit.params)))
    assert fit.completed().n_obs == 300


def test_filled_values_keep_their_labels_and_dates():
    days = pd.date_range("2024-01-01", periods=90, name="day")
    words = pd.Series(series("Categorical"), days).map({0: "fall", 1: "flat", 2: "rise"})
    model, start = bh.HMM(bh.Categorical(), 2, step="D"), FAMILIES["Categorical"][1]
    fit = model.fit(words.drop(days[[40, 41, 70]]), method="em-viterbi", start=start)
    codes = model.fit(
        with_gaps(pd.Series(series("Categorical"), days), [40, 41, 70]),
        method="em-viterbi",
        start=start,
    )
    assert fit.filled.index.equals(days[[40, 41, 70]])
    assert fit.filled.tolist() == [("fall", "flat", "rise")[int(code)] for code in codes.filled]


def test_a_sequence_with_no_observation_is_filled_too():
    first, second = np.split(series("Poisson"), 2)
    fit = POISSON.fit([first, np.full(4, np.nan), second], method="em-viterbi", start=START)
    assert fit.filled.index.tolist() == [(1, t) for t in range(4)]
    expected = sum(forward_loglik(*ingredients(y, fit.params)) for y in (first, second))
    assert fit.loglik == pytest.approx(expected)


def test_selection_fits_each_size_by_the_same_method():
    y = with_gaps(bh.datasets.earthquakes(), [30, 31, 60, 85])
    options = {"method": "em-viterbi", "n_starts": 3, "inner_iter": 3, "random_seed": 4}
    selection = bh.select(POISSON, y, [1, 2, 3], criterion="bic_states", **options)
    for n, fit in selection.fits.items():
        assert fit.loglik == bh.HMM(bh.Poisson(), n).fit(y, **options).loglik
        assert fit.filled.index.tolist() == [1930, 1931, 1960, 1985]
    assert selection.best.n_states == selection.table["bic_states"].idxmin()


@pytest.mark.filterwarnings("ignore:.*replicates.*collapse:bayeshmm.FitWarning")
def test_replicates_are_refitted_by_the_same_method():
    # Filling a long gap with modes makes states look narrower and more lasting than they are.
    y, model = with_gaps(series("Normal", 200), slice(130, 170)), bh.HMM(bh.Normal(), 2)
    fit = model.fit(y, method="em-viterbi", start=FAMILIES["Normal"][1], step_size=20, tol=1e-4)
    shrinkage = {}
    for name, own in {"filling": fit, "exact": model.evaluate(y, fit.params)}.items():
        boot = own.bootstrap(40, random_seed=1)
        shrinkage[name] = float((boot.params["sigma"] / fit.params["sigma"]).min("state").median())
    assert shrinkage["filling"] < 0.85 < 0.9 < shrinkage["exact"]


def test_only_its_own_data_has_filled_values():
    y = with_gaps(series("Poisson"), [50])
    fit = POISSON.fit(y, method="em-viterbi", start=START)
    for other in (POISSON.fit(y, start=START), fit.with_data(y[::-1])):
        with pytest.raises(ValueError, match=r"impute\(\)"):
            _ = other.filled
