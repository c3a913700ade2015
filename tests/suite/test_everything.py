"""Every family and feature, with 20% missing, in every estimator and every method."""

import pickle

import numpy as np
import pytest
from scipy import stats
from table import CASES, fitted, future_covariates, simulated

import bayeshmm as bh

every_case = pytest.mark.parametrize("name", CASES)
# Each new PyMC model takes a while to compile, so these stand for the rest in a quick run.
QUICK = ("Normal", "transition-covariate", "columns")


def assert_recovers(truth, result):
    """Each true value lies within a few standard errors of its estimate."""
    table = bh.compare(truth=truth, found=result).table
    table = table[~table.index.str.contains("initial|dwell_time|nu\\[")]
    error = (table["found", "estimate"] - table["truth", "estimate"]).abs()
    assert (error <= 4 * table["found", "se"] + 1e-9).all(), table
    assert (table["found", "se"] < 0.35 * (1 + table["truth", "estimate"].abs())).all(), table


def assert_answers_everything(name, result):
    model, data, whole, _ = simulated(name)
    observed = [c for c in data if c not in ("ID", "label", *model.covariates)]
    n_gaps, covariates = data[observed].isna().sum().sum(), future_covariates(model)
    np.testing.assert_allclose(result.state_probs().sum(axis=1), 1)
    assert (result.viterbi() == whole["state"]).mean() > 0.8
    assert (result.sample_states(2, random_seed=0) == whole["state"]).mean(axis=None) > 0.75

    imputed, drawn = result.impute(), result.sample_missing(3, random_seed=0)
    assert imputed.index.equals(drawn.columns)
    assert len(imputed) == n_gaps
    assert imputed.notna().any(axis=1).all()
    assert drawn.notna().all(axis=None)
    if "lower" in imputed and len(observed) == 1 and "Mises" not in name:
        hidden = whole.loc[data[observed[0]].isna(), observed[0]].to_numpy()
        assert ((imputed["lower"] <= hidden) & (hidden <= imputed["upper"])).mean() > 0.83

    forecast = result.forecast(3, covariates=covariates)
    future = result.sample_forecast(3, 2, covariates=covariates, random_seed=0)
    assert forecast.index.equals(future.columns)
    assert len(forecast) == 3 * 3 * len(observed)
    assert future.notna().all(axis=None)
    np.testing.assert_allclose(forecast.filter(like="state_").sum(axis=1), 1)

    residuals = np.reshape(result.residuals(random_seed=0), (len(data), -1))
    for column in np.transpose(np.asarray(residuals)):
        assert stats.kstest(column[~np.isnan(column)], "norm").pvalue > 1e-3
    assert result.simulate(random_seed=0)[observed].isna().equals(data[observed].isna())


@every_case
def test_fit_is_a_maximum_at_least_as_likely_as_the_truth(name):
    model, data, _, truth = simulated(name)
    fit = fitted(name)
    assert fit.converged
    assert 0 <= fit.loglik - truth.loglik < fit.n_params + 10
    assert model.evaluate(data, fit.params).loglik == pytest.approx(fit.loglik, abs=1e-8)
    assert model.fit(data, start=truth).loglik == pytest.approx(fit.loglik, abs=0.05)


@every_case
def test_em_never_falls(name):
    model, data, _, truth = simulated(name)
    with pytest.warns(bh.FitWarning, match="max_iter"):
        path = [model.fit(data, start=truth, tol=0, max_iter=n).loglik for n in range(1, 8)]
    assert (np.diff([truth.loglik, *path]) > -1e-9).all()


@every_case
def test_bootstrap_recovers_the_truth_and_answers_everything(name):
    truth, boot = simulated(name)[3], fitted(name).bootstrap(40, random_seed=1)
    assert boot.n_complete == 40
    assert_recovers(truth, boot)
    assert_answers_everything(name, boot.align(truth))


@every_case
def test_fit_answers_everything(name):
    fit = pickle.loads(pickle.dumps(fitted(name))).align(simulated(name)[3])
    assert_answers_everything(name, fit)
    if name != "known-states":  # Its likelihood also counts the labels.
        assert fit.one_step()["log_score"].sum() == pytest.approx(fit.loglik)


@pytest.mark.parametrize("name", [name for name in CASES if name != "Laplace"])
def test_wald_errors_are_near_the_truths_distance(name):
    assert_recovers(simulated(name)[3], fitted(name).wald())


@every_case
def test_em_viterbi_fills_the_gaps_and_scores_real_observations(name):
    model, data, _, truth = simulated(name)
    head = data.iloc[:400].copy()
    head.iloc[:360] = simulated(name)[2].reindex(columns=data.columns).iloc[:360]
    fit = model.fit(head, method="em-viterbi", start=truth.params, inner_iter=2, tol=1e-4)
    assert fit.filled.notna().all()
    assert fit.filled.index.equals(fit.impute().index)
    assert fit.loglik == pytest.approx(model.evaluate(head, fit.params).loglik)
    assert abs(fit.loglik - model.fit(head, start=truth.params).loglik) < 5


@pytest.mark.parametrize(
    "name", [n for n in CASES if n not in ("forbidden", "fixed", "known-states", "nested")]
)
def test_selection_prefers_the_true_number_of_states_to_one(name):
    model, data, *_ = simulated(name)
    assert bh.select(model, data, [1, 2], n_starts=3, random_seed=0).best.n_states == 2


@pytest.mark.filterwarnings("ignore:The (effective|chains):bayeshmm.FitWarning")
@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in CASES]
)
def test_posterior_recovers_the_truth_and_answers_everything(name):
    model, data, _, truth = simulated(name)
    post = model.sample(data, draws=150, tune=300, chains=2, random_seed=1)
    assert post.summary()["r_hat"].max() < 1.1
    assert_recovers(truth, post)
    assert_answers_everything(name, post.align(truth))
