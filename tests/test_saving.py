"""A loaded result gives every answer that the saved one gave."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from laplace import Laplace
from stand_ins import posterior_like
from table import CASES, fitted, future_covariates, simulated
from truth import D, M

import bayeshmm as bh

FACTS = (
    *("model", "notes", "n_obs", "loglik", "n_params", "bic", "icl", "method", "converged"),
    *("n_iter", "collapsed", "n_replicates", "n_failed", "n_complete", "n_divergences", "priors"),
)


def assert_equal(found, wanted):
    if isinstance(wanted, pd.Series):
        found, wanted = found.to_frame(), wanted.to_frame()
    pd.testing.assert_frame_equal(
        found, wanted, check_exact=True, check_index_type=True, check_column_type=True
    )


def answers(result, covariates):
    yield result.summary()
    yield result.state_probs()
    yield result.state_probs("filtered", include_absent=True)
    yield result.viterbi()
    yield result.impute()
    yield result.forecast(2, covariates=covariates)
    yield result.residuals(random_seed=0)
    yield result.sample_missing(2, random_seed=0)
    yield result.simulate(random_seed=0)


def assert_same(found, wanted, covariates=None):
    assert type(found) is type(wanted)
    for name in FACTS:
        assert getattr(found, name, None) == getattr(wanted, name, None), name
    xr.testing.assert_identical(found.params, wanted.params)
    for pair in zip(answers(found, covariates), answers(wanted, covariates), strict=True):
        assert_equal(*pair)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.nc"


@pytest.fixture
def reload(path):
    def reload(result):
        result.save(path)
        return bh.load(path, families=[Laplace])

    return reload


@pytest.mark.parametrize("name", CASES)
def test_a_fit_of_any_model(name, reload):
    _, data, _, truth = simulated(name)
    fit = truth.with_data(data.groupby("ID").head(12))
    assert_same(reload(fit), fit, future_covariates(fit.model))


@pytest.mark.parametrize("kind", ["bootstrap", "posterior", "wald"])
@pytest.mark.parametrize(
    "name", [n if n == "Categorical" else pytest.param(n, marks=pytest.mark.slow) for n in CASES]
)
def test_draws_of_any_model(name, kind, reload):
    fit = fitted(name)
    if kind == "wald":
        if name == "Laplace":
            pytest.skip("its density has no second derivative")
        result = fit.wald()
    else:
        result = fit.bootstrap(6, random_seed=1) if kind == "bootstrap" else posterior_like(fit, 3)
    result = result.with_data(simulated(name)[1].groupby("ID").head(8))
    loaded = reload(result)
    assert_same(loaded, result, future_covariates(fit.model))
    xr.testing.assert_identical(loaded.idata, result.idata)
    assert_same(pickle.loads(pickle.dumps(result)), result, future_covariates(fit.model))


Y = np.array([0.1, np.nan, 3.2, 2.9, -0.4, 3.5, np.nan, 0.3])
BERLIN = pd.date_range("2021-10-31", periods=8, freq="h", tz="Europe/Berlin", name="when")
HOLIDAYS = pd.offsets.CustomBusinessDay(holidays=["2020-01-06", "2020-01-14"])
SIX_DAYS = pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu Fri")
DAYS = pd.date_range("2020-01-01", periods=8)
TWO = np.repeat([1, 0], 4)


def long_frame(labels):
    return pd.DataFrame({"id": labels, "day": DAYS, "y": Y}).iloc[[5, 2, 7, 0, 3, 6, 1, 4]]


LONG = {"sequence": "id", "time": "day"}
FORMS = {
    "array": (Y, {}),
    "list of sequences": ([Y[:3], Y[3:]], {}),
    "years": (pd.Series(Y, pd.RangeIndex(1990, 1998, name="year"), name="rain"), {}),
    "fractional years": (pd.Series(Y, pd.Index(1990 + np.arange(8) / 4, name="year")), {}),
    "a repeated hour": (pd.Series(Y, BERLIN), {}),
    "a fixed offset": (pd.Series(Y, BERLIN.tz_convert("+05:30")), {}),
    "dateutil zone": (pd.Series(Y, BERLIN.tz_convert("dateutil/Europe/Berlin")), {}),
    "UTC": (pd.Series(Y, BERLIN.tz_convert("UTC")), {}),
    "month ends": (pd.Series(Y, pd.date_range("2020-01-31", periods=8, freq="ME")), {}),
    "holidays": (pd.Series(Y, pd.date_range("2020-01-01", periods=8, freq=HOLIDAYS)), {}),
    "six-day week": (pd.Series(Y, pd.date_range("2020-01-01", periods=8, freq=SIX_DAYS)), {}),
    "periods": (pd.Series(Y, pd.period_range("2020Q1", periods=8, freq="Q")), {}),
    "durations": (pd.Series(Y, pd.timedelta_range(0, periods=8, freq="15min")), {}),
    "absent days": (pd.Series(Y, DAYS).dropna(), {"step": "D"}),
    "absent steps": (pd.Series(Y, DAYS).dropna(), {"step": pd.Timedelta("12h")}),
    "trading days": (pd.Series(Y, DAYS).dropna(), {"step": "row"}),
    "text rows": (pd.Series(Y, list("abcdefgh")), {}),
    "nullable": (pd.Series(Y, dtype="Float64"), {}),
    "arrow": (pd.Series(Y, dtype="float64[pyarrow]"), {}),
    "text sequences": (long_frame(np.array(["Åsa/1", "<b>\n"])[TWO]), LONG),
    "categorical sequences": (long_frame(pd.Categorical.from_codes(TWO, ["z", "a", "m"])), LONG),
    "dated sequences": (long_frame(DAYS[TWO].date), LONG),
    "huge labels": (long_frame(np.array([2**63 + 5, 7], dtype="uint64")[TWO]), LONG),
    "two levels": (long_frame(TWO).set_index(["id", "day"]), LONG),
    "awkward name": (pd.Series(Y, name="m/s.\u00b2"), {}),
    "dots for a name": (pd.Series(Y, name=".."), {}),
    "ArviZ's names": (
        long_frame(TWO).set_axis(["chain", "draw", "state"], axis=1),
        {"sequence": "chain", "time": "draw"},
    ),
    "only gaps": (np.full(3, np.nan), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_dates_zones_and_labels(form, reload, path):
    data, options = FORMS[form]
    fit = bh.HMM(bh.Normal(), 2, **options).evaluate(data, M)
    if form == "dateutil zone":  # It comes back as the standard library's zone of that name.
        found = reload(fit).forecast(2).index
        assert found.equals(fit.forecast(2).index.tz_convert("Europe/Berlin"))
    else:
        assert_same(reload(fit), fit)
    assert az.from_netcdf(path).posterior["mu"].values.tolist() == [[M["mu"]]]


@pytest.mark.parametrize(
    "labels",
    [["up", "down"], [True, False], [10, -3], [0.5, 1.5], ["1", 1], [("a", 1), ("b", 2)], DAYS[:2]],
    ids=str,
)
def test_categories_keep_their_type_and_order(labels, reload):
    data = pd.Series([labels[0], None, labels[1], labels[1], labels[0]], dtype=object)
    params = {"initial": M["initial"], "transition": M["transition"], "p": [[0.7, 0.3], [0.1, 0.9]]}
    fit = bh.HMM(bh.Categorical(list(labels)), 2).evaluate(data, params)
    assert_same(reload(fit), fit)


def test_a_working_calendar_that_was_given_whole(reload):
    days = pd.offsets.CustomBusinessDay(calendar=np.busdaycalendar("1111001", ["2020-01-15"]))
    index = pd.date_range("2020-01-01", periods=14, freq=days)
    fit = bh.HMM(bh.Normal(), 2).evaluate(pd.Series(Y, index[:8]), M)
    assert reload(fit).forecast(6).index.equals(index[8:])


def test_knots_and_levels_stay_those_of_the_first_data(reload):
    data = simulated("Normal")[1].assign(x=np.linspace(0, 9, 1200), site=["n", "s", "e"] * 400)
    model = bh.HMM(bh.Normal(mu="~ bs(x, df=4) + site"), 2, transition="~ scale(x)", sequence="ID")
    other = data.query("site != 'e'").iloc[100:160]
    moved = model.fit(data, n_starts=1, random_seed=0).with_data(other)
    loaded = reload(moved)
    assert_same(loaded, moved, {"x": 20.0, "site": "e"})
    assert loaded.with_data(data).loglik == moved.with_data(data).loglik


def test_em_viterbi_keeps_its_fills_and_settings(reload):
    y = bh.datasets.earthquakes().astype(float).mask(lambda y: y.index % 9 == 4)
    fit = bh.HMM(bh.Poisson(), 2).fit(y, method="em-viterbi", inner_iter=2, tol=1e-3, random_seed=0)
    loaded = reload(fit)
    assert_same(loaded, fit)
    assert_equal(loaded.filled, fit.filled)
    assert loaded.completed().loglik == fit.completed().loglik
    assert_same(loaded.bootstrap(3, random_seed=1), fit.bootstrap(3, random_seed=1))


def test_warnings_and_unusable_replicates(reload, path):
    fit = bh.HMM(bh.Normal(), 2).fit(D, random_seed=0)
    with pytest.warns(bh.FitWarning, match="never visit"):
        boot = fit.bootstrap(60, random_seed=1)
    loaded = reload(boot)
    assert_same(loaded, boot)
    assert "never visit" in loaded.notes[0]
    assert az.from_netcdf(path).posterior.sizes["draw"] == boot.n_complete < 60


def test_a_bootstrap_with_no_complete_replicate(reload):
    fit = bh.HMM(bh.Poisson(), 3).fit(bh.datasets.earthquakes(), random_seed=0)
    with pytest.warns(bh.FitWarning, match="did not converge"):
        boot = fit.bootstrap(4, max_iter=1, random_seed=1)
    assert reload(boot).n_failed == 4


@pytest.mark.parametrize(
    "priors", [None, pytest.param({"mu": ([10, 20, 30], 1.0)}, marks=pytest.mark.slow)]
)
def test_a_sampled_posterior(priors, reload, path):
    priors = priors and {"mu": pm.Gamma.dist(*priors["mu"])}
    y = bh.datasets.earthquakes()
    post = bh.HMM(bh.Poisson(), 3).sample(y, priors=priors, random_seed=1)
    loaded = reload(post)
    assert_same(loaded, post)
    every_group = {"predictive": True, "prior_draws": 20, "random_seed": 1}
    xr.testing.assert_identical(loaded.to_idata(**every_group), post.to_idata(**every_group))
    opened = az.from_netcdf(path)
    for group in ("posterior", "sample_stats", "observed_data"):
        xr.testing.assert_equal(opened[group].to_dataset(), post.idata[group].to_dataset())
    if priors:
        record = {"distribution": "Gamma", "parameters": {"alpha": [10, 20, 30], "beta": 1.0}}
        assert loaded.priors == {"mu": record}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeshmm.FitWarning")
def test_a_posterior_with_pooled_effects_and_an_unusual_prior(reload):
    data = simulated("Normal")[1].groupby("ID").head(60)
    model = bh.HMM(bh.Normal(mu="~ 1 + (1 | ID)"), 2, sequence="ID")
    priors = {"sigma": pm.Wald.dist(1.0, 2.0)}
    post = model.sample(data, priors=priors, draws=50, chains=2, random_seed=1)
    loaded = reload(post)
    assert_same(loaded, post)
    stranger = data.head(20).assign(ID=99)
    assert_equal(loaded.with_data(stranger).state_probs(), post.with_data(stranger).state_probs())

    with pytest.raises(ValueError, match="Pass it again"):
        loaded.to_idata(predictive="prior")
    tree = loaded.to_idata(predictive=True, priors=priors, prior_draws=10, random_seed=1)
    assert set(tree.prior.data_vars) == set(tree.posterior.data_vars)
    assert np.isfinite(tree.prior_predictive["y"]).all()


def test_a_loaded_result_can_be_continued_and_saved_again(reload):
    data = pd.Series(Y, BERLIN)
    model = bh.HMM(bh.Normal(), 2)
    continued = reload(reload(model.evaluate(data[:5], M)).append(data[5:]))
    assert continued.loglik == pytest.approx(model.evaluate(data, M).loglik, abs=1e-12)
    assert continued.viterbi().index.equals(BERLIN)


@pytest.mark.parametrize("name", CASES)
def test_models_pickle(name):
    assert pickle.loads(pickle.dumps(CASES[name].model)) == CASES[name].model


def test_cached_answers_are_not_pickled():
    post = posterior_like(fitted("Normal"))
    size = len(pickle.dumps(post))
    assert post.idata.log_likelihood.to_dataset().nbytes > size / 2
    assert len(pickle.dumps(post)) < 1.2 * size
