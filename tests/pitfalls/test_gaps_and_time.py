"""Gaps are neither refused nor deleted, and time runs in one direction."""

import numpy as np
import pandas as pd
import pytest
from estimators import ESTIMATORS, NORMAL, both_methods, estimate, estimates, every_estimator
from numpy.testing import assert_allclose
from scipy import optimize
from truth import D, M, with_gaps

import bayeshmm as bh

nan = np.nan
COV = [[1.0, 0.8], [0.8, 1.0]]
JOINT = bh.HMM(bh.MvNormal(), 2)
JOINT_PARAMS = {
    "initial": M["initial"],
    "transition": M["transition"],
    "mu": [[0.0, 0.0], [3.0, 3.0]],
    "cov": [COV, COV],
}


def test_a_gap_is_a_step_of_the_chain():
    fit = NORMAL.evaluate([0, nan, 3], M)
    assert fit.loglik == pytest.approx(-4.0407811900, abs=1e-8)
    assert_allclose(fit.state_probs()[1], [0.0266972277, 0.4614795492, 0.9497739714], atol=1e-8)
    assert_allclose(fit.impute().loc[1, ["mean", "sd"]], [1.3844386476, 1.7990679737], atol=1e-8)


@every_estimator
def test_no_estimator_deletes_a_gap(estimator):
    # The chain alternates strictly, and closing up single gaps would make it seem to stay.
    whole = np.tile([0.0, 10.0], 60) + np.random.default_rng(0).normal(size=120)
    result, _ = estimate(estimator, NORMAL, with_gaps(whole, slice(30, None, 3)))
    assert estimates(result, "transition")[[0, 3]].max() < 0.05
    assert result.viterbi().tolist() == [0, 1] * 60
    assert result.n_obs == 90


def test_only_gaps_score_zero_and_leave_the_chain_to_itself():
    fit = NORMAL.evaluate([nan, nan], M)
    assert fit.loglik == 0
    assert_allclose(fit.state_probs(), [[0.6, 0.4], [0.62, 0.38]])


@every_estimator
def test_only_gaps_cannot_be_fitted(estimator):
    with pytest.raises(ValueError, match="no observed value"):
        ESTIMATORS[estimator](NORMAL, [nan] * 20)


def test_a_partly_missing_row_counts_through_its_marginal():
    fit = JOINT.evaluate(np.array([[0, 0], [nan, 2], [3, nan]]), JOINT_PARAMS)
    assert fit.loglik == pytest.approx(-6.4274885645, abs=1e-8)
    assert fit.impute()["mean"].iloc[0] == pytest.approx(2.0739083437, abs=1e-8)


def partly_missing(first=0):
    rng = np.random.default_rng(1)
    y = JOINT.simulate(JOINT_PARAMS, 80, random_seed=rng)[["y0", "y1"]].to_numpy(copy=True)
    y[first:][rng.random(y[first:].shape) < 0.25] = nan
    return y


def test_a_fit_to_partly_missing_rows_maximises_their_exact_likelihood():
    y = partly_missing()
    fit = JOINT.fit(y, start=JOINT_PARAMS)

    def objective(x):
        factors = np.zeros((2, 2, 2))
        factors[:, *np.tril_indices(2)] = x[4:].reshape(2, 3)
        params = {**fit.params, "mu": x[:4].reshape(2, 2), "cov": factors @ factors.mT}
        return -JOINT.evaluate(y, params).loglik

    factors = np.linalg.cholesky(fit.params["cov"].values)[:, *np.tril_indices(2)]
    x = np.r_[fit.params["mu"].values.ravel(), factors.ravel()]
    assert -optimize.minimize(objective, x + 0.05).fun == pytest.approx(fit.loglik, abs=1e-5)
    assert np.isfinite(fit.wald().summary().filter(regex="mu|cov", axis=0)["se"]).all()


def test_em_viterbi_fills_only_the_missing_cells_of_a_row():
    y = partly_missing(first=50)
    fit = JOINT.fit(y, method="em-viterbi", start=JOINT_PARAMS, inner_iter=1)
    assert len(fit.filled) == np.isnan(y).sum()
    y[np.isnan(y)] = fit.filled
    assert fit.completed().loglik == pytest.approx(JOINT.evaluate(y, fit.params).loglik)


def test_filtered_probabilities_do_not_look_ahead():
    for y in ([0, 1.5], [0, 1.5, 3], [0, 1.5, 1e6]):
        filtered = NORMAL.evaluate(y, M).state_probs("filtered")
        assert filtered.loc[1, 1] == pytest.approx(0.1051460865, abs=1e-8)


@pytest.mark.parametrize(("x", "loglik"), [([0, 1], -4.7672009169), ([1, 0], -4.9069184006)])
def test_time_varying_transitions_are_not_off_by_one(x, loglik):
    at_zero, at_one = (
        np.log(p / np.diag(p)[:, None])
        for p in np.array([M["transition"], [[0.3, 0.7], [0.5, 0.5]]])
    )
    params = {**M, "transition_coef": np.stack([at_zero, at_one - at_zero], axis=2)}
    data = pd.DataFrame({"y": [0, 1.5, 3], "x": [nan, *x]})
    fit = bh.HMM(bh.Normal(), 2, transition="~ x").evaluate(data, params)
    assert fit.loglik == pytest.approx(loglik, abs=1e-8)


@pytest.mark.parametrize(
    "estimator",
    ["baum-welch", "em-viterbi", "bootstrap", pytest.param("posterior", marks=pytest.mark.slow)],
)
def test_every_estimator_finds_a_covariate_that_acts_on_its_own_row(estimator):
    rng = np.random.default_rng(2)
    x = rng.integers(2, size=200)
    switched = rng.random(200) < np.where(x, 0.85, 0.15)
    y = with_gaps(8.0 * (np.cumsum(switched) % 2) + rng.normal(size=200), [150, 170])
    model = bh.HMM(bh.Normal(), 2, transition="~ x", sequence="ID")
    result, _ = estimate(estimator, model, pd.DataFrame({"y": y, "x": x, "ID": 0}))
    assert_allclose(estimates(result, "transition_coef")[[1, 3]], 2 * np.log(0.85 / 0.15), atol=1.2)


@pytest.mark.parametrize(
    ("options", "n_params"),
    [
        ({}, 7),
        ({"initial": "stationary"}, 6),
        ({"initial": [1, 0], "transition": [[1, 1], [0, 1]]}, 5),
    ],
)
@both_methods
def test_only_free_parameters_and_observed_steps_count(options, n_params, method):
    fit = bh.HMM(bh.Normal(), 2, **options).fit(D, method=method, random_seed=0)
    assert fit.n_params == n_params
    assert fit.bic == pytest.approx(n_params * np.log(40) - 2 * fit.loglik)
    padded = fit.with_data([*D, *[nan] * 25])
    assert [padded.aic, padded.bic, padded.icl] == pytest.approx([fit.aic, fit.bic, fit.icl])


def test_trailing_gaps_leave_the_fit_unchanged():
    plain, padded = (NORMAL.fit(y, random_seed=0) for y in (D, [*D, *[nan] * 25]))
    assert [padded.loglik, padded.bic] == pytest.approx([plain.loglik, plain.bic], abs=1e-6)
