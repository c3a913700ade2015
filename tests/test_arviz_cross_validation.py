"""The `log_likelihood` group, and leaving out a step, a sequence or the future."""

from functools import cache

import arviz as az
import numpy as np
import pytest
from scipy import special, stats
from stand_ins import posterior_like
from table import CASES, fitted, simulated
from truth import exact_loglik

import bayeshmm as bh

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:Estimated shape parameter")
QUAKES = bh.datasets.earthquakes().astype(float).mask(lambda y: y.index.isin([1930, 1931, 2004]))
MODEL = bh.HMM(bh.Poisson(), 3)
LAGGED = [name for name in CASES if "autoregression" in name]
QUICK = ("columns", "known-states", "transition-covariate", "MvNormal", "autoregression")


def cases(names):
    marked = [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in names]
    return pytest.mark.parametrize("name", marked)


@cache
def posterior():
    return MODEL.sample(QUAKES, random_seed=1)


def terms_of(post, by):
    (terms,) = post.to_idata(log_likelihood=by).log_likelihood.data_vars.values()
    return terms


def short(name):
    """A posterior on three short sequences, their data, and the scorer of its last draw."""
    model, data, *_ = simulated(name)
    post = posterior_like(fitted(name), 2)
    last = model.evaluate(data, post.params.isel(chain=-1, draw=-1))
    data = data.groupby("ID").head(8).reset_index(drop=True)
    if model.known_states:
        data.loc[[2, 11], "label"] = 1
    return post.with_data(data), data, lambda rows: last.with_data(rows).loglik


@cases([name for name in CASES if name not in LAGGED])
def test_a_step_term_is_the_loglik_with_minus_without_that_step(name):
    post, data, loglik = short(name)
    observed = [c for c in data if c not in ("ID", "label", *post.model.covariates)]
    terms = terms_of(post, "step")[-1, -1]
    assert terms["observation"].values.tolist() == list(data[observed].dropna(how="all").index)
    for row, term in terms.to_series().items():
        masked = data.assign(**{c: data[c].mask(data.index == row) for c in observed})
        assert term == pytest.approx(loglik(data) - loglik(masked), abs=1e-9)


def test_step_terms_against_enumeration_with_an_outlier():
    y = np.array([14, np.nan, 30, 900, 12, 21])
    post = posterior().with_data(y)
    draw = post.params.isel(chain=2, draw=17)
    table = stats.poisson.logpmf(y[:, None], draw["mu"])

    def without(step):
        kept = np.where(np.arange(6)[:, None] == step, np.nan, table)
        return exact_loglik(kept, draw["initial"].values, draw["transition"].values)

    wanted = [without(-1) - without(step) for step in (0, 2, 3, 4, 5)]
    np.testing.assert_allclose(terms_of(post, "step")[2, 17], wanted, rtol=0, atol=1e-8)


@cases(CASES)
def test_sequence_and_forecast_terms(name):
    post, data, loglik = short(name)
    wanted = {label: loglik(rows) for label, rows in data.groupby("ID")}
    assert terms_of(post, "sequence")[-1, -1].to_series().to_dict() == pytest.approx(wanted)

    terms = terms_of(post, "forecast")[-1, -1]
    assert (np.diff(terms["time"]) >= 0).all()
    for n in (5, 8):
        past = terms.where(terms["time"] < n).sum().item()
        assert past == pytest.approx(loglik(data.groupby("ID").head(n)))


def test_steps_are_not_left_out_under_autoregression():
    post = posterior_like(fitted("autoregression"), 25)
    assert "log_likelihood" not in post.idata.children
    for ask in (post.loo, lambda: post.to_idata(log_likelihood="step")):
        with pytest.raises(ValueError, match=r"autoregression.*lfo_cv"):
            ask()
    assert post.loo("sequence").n_data_points == 3


def test_a_lone_sequence_cannot_be_left_out():
    with pytest.raises(ValueError, match="needs several"):
        posterior().loo("sequence")


def test_loo_agrees_with_refits_without_each_step():
    found = az.loo(posterior().idata, pointwise=True)
    assert found.n_data_points == 104
    assert found.elpd == posterior().loo().elpd
    for year in (1929, 1950):
        refit = MODEL.sample(QUAKES.mask(QUAKES.index == year), random_seed=2).with_data(QUAKES)
        terms = terms_of(refit, "step").sel(year=year)
        exact = special.logsumexp(terms, b=1 / terms.size)
        assert found.elpd_i.sel(year=year).item() == pytest.approx(exact, abs=0.08)


RISING = {"initial": [1, 0, 0], "transition": [[1, 1, 0], [0, 1, 1], [0, 0, 1]]}
BANDED = {"initial": [1, 0, 0], "transition": [[1, 1, 0], [1, 1, 1], [0, 1, 1]]}


@pytest.mark.parametrize("sampled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_loo_and_compare_with_constant_parameters_and_gaps(sampled):
    rng = np.random.default_rng(0)
    data = rng.poisson(np.repeat([2, 9, 25], 20), (6, 60)).astype(float)
    data = list(np.where(rng.random(data.shape) < 0.2, np.nan, data))
    models = {
        "one": bh.HMM(bh.Poisson(), 1),
        "rising": bh.HMM(bh.Poisson(), 3, **RISING),
        "banded": bh.HMM(bh.Poisson(), 3, **BANDED),
    }
    posts = {
        name: m.sample(data, random_seed=1) if sampled else posterior_like(m.fit(data), 50)
        for name, m in models.items()
    }
    trees = {name: post.idata for name, post in posts.items()}
    assert set(trees["one"].posterior.data_vars) == {"mu"}
    assert set(trees["rising"].posterior.data_vars) == {"mu", "transition"}
    assert "initial" not in trees["banded"].posterior
    assert az.summary(trees["one"]).notna().all(axis=None)
    assert np.isfinite(az.loo(trees["rising"]).elpd)
    table = az.compare(trees)
    assert table.index[-1] == "one"
    assert np.isfinite(table["elpd"]).all()


def test_leave_future_out_agrees_with_fits_to_the_past():
    exact = posterior().lfo_cv(101, method="exact", random_seed=1)
    assert exact.elpd_i["year"].values.tolist() == [2003, 2005, 2006]
    for year, found in exact.elpd_i.to_series().items():
        past = MODEL.sample(QUAKES.loc[: year - 1], random_seed=2)
        direct = past.append(QUAKES.loc[[year]]).one_step()["log_score"].iloc[-1]
        assert found == pytest.approx(direct, abs=0.02)

    approx = posterior().lfo_cv(101, random_seed=1)
    np.testing.assert_allclose(approx.elpd_i, exact.elpd_i, atol=0.02)
    assert len(az.compare({"exact": exact, "approx": approx})) == 2


def test_a_refit_does_not_see_the_future():
    changed = posterior().with_data(QUAKES.mask(QUAKES.index > 2003, 45))
    first = [p.lfo_cv(101, random_seed=1).elpd_i[0].item() for p in (posterior(), changed)]
    assert first[0] == first[1]


def test_a_horizon_of_two_is_the_joint_prediction():
    both = posterior().lfo_cv(102, 2, random_seed=1)
    # By the chain rule, it is the sum of two predictions, with the posterior updated between.
    assert both.elpd == pytest.approx(posterior().lfo_cv(102, random_seed=1).elpd, abs=0.01)


def test_refits_that_fail_or_do_not_mix_say_so():
    with pytest.raises(ValueError, match="raise min_observations"):
        posterior().lfo_cv(1)
    with pytest.warns(bh.FitWarning, match="not mixed in 1 of 1 refits"):
        posterior().lfo_cv(103, draws=8, tune=20, random_seed=1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeshmm.FitWarning")
@pytest.mark.parametrize("name", ["autoregression", "columns", "known-states"])
def test_leave_future_out_of_several_sequences(name):
    model, data, *_ = simulated(name)
    data = data.groupby("ID").head(120)
    post = model.sample(data, draws=500, chains=2, random_seed=1)
    times = terms_of(post, "forecast")["time"].values
    found = post.lfo_cv(int((times < 115).sum()), random_seed=1)

    past = model.sample(data.groupby("ID").head(115), draws=500, chains=2, random_seed=2)
    terms = terms_of(past.with_data(data), "forecast")
    future = terms.where(terms["time"] >= 115).sum("observation")
    assert found.elpd == pytest.approx(special.logsumexp(future, b=1 / future.size), abs=0.3)
