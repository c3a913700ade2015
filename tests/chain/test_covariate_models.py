"""Covariates on transitions and emissions, against enumeration and generalised linear models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, special, stats
from truth import M, assert_frequencies, exact_loglik, exact_path_probs, exact_probs, ingredients

import bayeshmm as bh

nan = np.nan
LOGITS = np.array([[[0, 0], [-1.5, 1.2]], [[-1.0, -0.8], [0, 0]]])
DRIVEN = {"initial": M["initial"], "transition_coef": LOGITS, "mu": M["mu"], "sigma": M["sigma"]}
MOVES = bh.HMM({"y": bh.Normal()}, 2, transition="~ x")
RATES = bh.HMM({"y": bh.Poisson(mu="~ x + offset(log(exposure))")}, 2)
COEF = np.array([[0.2, 0.5], [2.0, -0.3]])
COUNTED = {"initial": M["initial"], "transition": M["transition"], "mu_coef": COEF}
SHORT = pd.DataFrame({
    "y": [0, 3, nan, 1, 4, 2],
    "x": [0.5, -1.0, 2.0, 0.0, 1.5, -2.0],
    "exposure": [1.0, 2.0, 0.5, 3.0, 1.0, 1.5],
})  # fmt: skip


def driven(frame):
    """Log-densities, the start, and the matrix that each row's covariate gives."""
    logits = LOGITS[..., 0] + LOGITS[..., 1] * frame["x"].to_numpy()[:, None, None]
    return ingredients(frame["y"], M)[0], M["initial"], special.softmax(logits, axis=2)


def rates(frame):
    return frame[["exposure"]].to_numpy() * np.exp(
        COEF[:, 0] + frame[["x"]].to_numpy() * COEF[:, 1]
    )


def counted(frame):
    return stats.poisson.logpmf(frame[["y"]], rates(frame)), M["initial"], M["transition"]


def long_series(model, params, n=400):
    rng = np.random.default_rng(3)
    given = pd.DataFrame({"x": rng.normal(size=n), "exposure": rng.uniform(1, 3, n)})
    frame = model.simulate(params, covariates=given, random_seed=rng)
    return given.assign(y=frame["y"].where(rng.random(n) > 0.1))


both = pytest.mark.parametrize(
    ("model", "params", "reference"),
    [(MOVES, DRIVEN, driven), (RATES, COUNTED, counted)],
    ids=["transition", "emission"],
)


@both
def test_row_t_drives_step_t(model, params, reference):
    fit = model.evaluate(SHORT, params)
    assert fit.loglik == pytest.approx(exact_loglik(*reference(SHORT)), abs=1e-10)
    assert_allclose(fit.state_probs(), exact_probs(*reference(SHORT)), atol=1e-10)
    drawn = fit.sample_states(10_000, random_seed=0)
    assert_frequencies(drawn, *exact_path_probs(*reference(SHORT)))


def test_row_t_drives_the_simulated_move_into_t():
    drawn = MOVES.evaluate(SHORT, DRIVEN).simulate(10_000, random_seed=1)["state"].unstack()
    assert_frequencies(drawn, *exact_path_probs(*driven(SHORT.assign(y=nan))))


@both
def test_forecasts_and_imputations_use_their_own_rows_covariates(model, params, reference):
    future = pd.DataFrame({"x": [2.5, -1.5], "exposure": [4.0, 0.5]})
    whole, fit = pd.concat([SHORT, future], ignore_index=True), model.evaluate(SHORT, params)
    probs = exact_probs(*reference(whole))
    means = (probs * (rates(whole) if model is RATES else M["mu"])).sum(axis=1)
    table = fit.forecast(2, covariates=future)
    assert_allclose(table[["state_0", "state_1"]], probs[6:], atol=1e-10)
    assert_allclose(table["mean"], means[6:])
    assert_allclose(fit.impute()["mean"], means[[2]])
    drawn = fit.sample_forecast(2, 20_000, covariates=future, random_seed=2)
    assert (np.abs(drawn.mean() - means[6:]) < 4 * table["sd"] / np.sqrt(20_000)).all()
    with pytest.raises(ValueError, match="covariates="):
        fit.forecast(2)


@both
@pytest.mark.parametrize(("scale", "origin"), [(1e-6, 0.0), (-3e5, 0.0), (1.0, 1e7)])
def test_a_covariates_units_change_only_its_coefficient(model, params, reference, scale, origin):
    data = long_series(model, params)
    fit = model.fit(data, n_starts=3, random_seed=0)
    other = model.fit(data.assign(x=origin + scale * data["x"]), n_starts=3, random_seed=0)
    name = "mu_coef" if model is RATES else "transition_coef"
    assert other.loglik == pytest.approx(fit.loglik, abs=1e-5)
    assert_allclose(other.state_probs(), fit.state_probs(), atol=1e-4)
    assert_allclose(scale * other.params[name][..., 1], fit.params[name][..., 1], atol=1e-4)


def test_an_optimiser_cannot_improve_the_transition_coefficients():
    data = long_series(MOVES, DRIVEN, 200)
    fit, leaving = MOVES.fit(data, start=DRIVEN), ~np.eye(2, dtype=bool)

    def objective(x):
        coef = np.zeros((2, 2, 2))
        coef[leaving] = x.reshape(2, 2)
        return -MOVES.evaluate(data, {**fit.params, "transition_coef": coef}).loglik

    start = fit.params["transition_coef"].values[leaving].ravel() + 0.2
    assert -optimize.minimize(objective, start).fun == pytest.approx(fit.loglik, abs=1e-5)


def test_one_state_with_an_offset_is_a_poisson_regression():
    sm = pytest.importorskip("statsmodels.api")
    data = long_series(RATES, COUNTED)
    seen = data.dropna()
    glm = sm.GLM(
        seen["y"], sm.add_constant(seen["x"]), sm.families.Poisson(), exposure=seen["exposure"]
    ).fit()
    fit = bh.HMM(RATES.emission, 1).fit(data)
    assert fit.loglik == pytest.approx(glm.llf, abs=1e-6)
    assert_allclose(fit.params["mu_coef"][0], glm.params, atol=1e-5)
    assert_allclose(fit.wald().summary().filter(like="mu_coef", axis=0)["se"], glm.bse, rtol=1e-3)


def without(frame, rows):
    return frame.assign(x=frame["x"].mask(frame.index.isin(rows)))


def test_no_move_leads_into_a_first_row_so_its_covariate_may_be_missing():
    model = bh.HMM(MOVES.emission, 2, transition="~ x", sequence="id")
    data = SHORT.assign(id=list("aaabbb"))
    expected = exact_loglik(*driven(SHORT[:3])) + exact_loglik(*driven(SHORT[3:]))
    assert model.evaluate(without(data, [0, 3]), DRIVEN).loglik == pytest.approx(expected)


def test_a_gap_needs_no_covariate_for_its_emission():
    fit = RATES.evaluate(without(SHORT, [2]), COUNTED)
    assert fit.loglik == pytest.approx(exact_loglik(*counted(SHORT)))
    assert fit.impute().isna().all(axis=None)


@pytest.mark.parametrize(
    ("model", "params", "row"), [(MOVES, DRIVEN, 2), (MOVES, DRIVEN, 4), (RATES, COUNTED, 0)]
)
def test_a_covariate_that_is_needed_must_be_there(model, params, row):
    data = without(pd.concat([SHORT] * 5, ignore_index=True), [row])
    for call in (model.fit, model.sample, lambda data: model.evaluate(data, params)):
        with pytest.raises(ValueError, match=rf"'x'.*row {row}\b"):
            call(data)


@pytest.mark.parametrize(
    "model",
    [
        bh.HMM({"y": bh.Normal()}, 2, transition="~ bs(x, df=4)"),
        bh.HMM({"y": bh.Normal(mu="~ bs(x, df=5) + scale(exposure)")}, 2),
    ],
    ids=["transition", "emission"],
)
def test_knots_and_scaling_stay_as_they_were_fitted(model):
    data = long_series(MOVES, DRIVEN)
    fit = model.fit(data, n_starts=2, tol=1e-3, random_seed=0)
    expected = fit.one_step()
    assert_frame_equal(fit.with_data(data[:30]).one_step(), expected[:30], atol=1e-8)
    later = data[:60].assign(x=lambda frame: frame["x"].abs().clip(upper=2), exposure=2.9)
    longer = fit.append(later.set_axis(range(400, 460)))
    assert_frame_equal(longer.one_step()[:400], expected, atol=1e-8)


@both
def test_parameters_of_a_fit_give_its_likelihood_on_other_data(model, params, reference):
    data = long_series(model, params)
    fit, part = model.fit(data, start=params), data[data["x"] > 0][:50]
    assert model.evaluate(part, fit.params).loglik == pytest.approx(fit.with_data(part).loglik)
