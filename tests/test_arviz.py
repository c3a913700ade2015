"""Results as ArviZ data: the groups, and ArviZ's own functions on them."""

import json
from functools import cache

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from stand_ins import posterior_like
from table import CASES, fitted, simulated

import bayeshmm as bh
from bayeshmm import limits
from bayeshmm.bayes import given_priors

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning",
    "error::RuntimeWarning",
    "error::FutureWarning",
    # ArviZ's own use of xarray, whatever the data.
    "ignore:(Dataset.to_array|DataTree.ds) is deprecated:FutureWarning",
    "ignore:This plot always uses the `observed_data`",  # Its advice on any prior PIT plot.
)
QUAKES = bh.datasets.earthquakes().astype(float).mask(lambda y: y.index.isin(range(1920, 1935)))
MODEL = bh.HMM(bh.Poisson(), 3)
QUICK = ("columns", "nested", "shared-autoregression")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@cache
def posterior():
    return MODEL.sample(QUAKES, random_seed=1)


@cache
def with_predictive():
    return posterior().to_idata(predictive=True, random_seed=1)


@cache
def bootstrap():
    return MODEL.fit(QUAKES, random_seed=1).bootstrap(200, random_seed=1)


def layout(tree):
    return tree.posterior.to_dataset().isel(chain=0, draw=0, drop=True).map(xr.zeros_like)


def test_the_groups():
    tree = posterior().idata
    assert set(tree.children) == {"posterior", "sample_stats", "observed_data", "log_likelihood"}
    xr.testing.assert_identical(tree.posterior.to_dataset(), posterior().params)
    xr.testing.assert_identical(layout(tree), layout(bootstrap().idata))
    assert {"diverging", "energy", "lp", "tree_depth"} <= set(tree.sample_stats.data_vars)
    for observed in (tree.observed_data, bootstrap().idata.observed_data):
        assert observed["count"].to_series().to_dict() == QUAKES.dropna().to_dict()


@pytest.mark.parametrize("result", [posterior, bootstrap])
def test_summary_and_plots(result):
    result = result()
    table = az.summary(result.idata, ci_prob=0.9, round_to="none")
    own = result.summary(0.9)
    assert set(table.index) == set(own.index)
    # The bootstrap's own summary also uses the few replicates that lack a state.
    np.testing.assert_allclose(table["eti90_lb"]["mu[0]"], own["lower"]["mu[0]"], rtol=0.01)
    for plot in (az.plot_forest, az.plot_dist, az.plot_trace):
        assert plot(result.idata, var_names=["mu", "transition"]).viz["figure"].item().axes


def test_sampler_plots():
    for plot in (az.plot_energy, az.plot_rank, az.plot_prior_posterior):
        options = {} if plot is az.plot_energy else {"var_names": "mu"}
        assert plot(with_predictive(), **options).viz["figure"].item().axes


@pytest.mark.parametrize("group", ["posterior_predictive", "prior_predictive"])
@pytest.mark.parametrize("plot", ["rootogram", "interval", "pit", "tstat", "dist_pit"])
def test_predictive_plots_with_gaps(plot, group):
    tree = with_predictive()
    with np.errstate(invalid="ignore"):  # ArviZ's Pareto fit divides by zero where counts tie.
        drawn = getattr(az, f"plot_ppc_{plot}")(tree, group=group)
    axes = drawn.viz["figure"].item().axes[0]
    assert axes.has_data()
    assert np.isfinite(axes.dataLim.bounds).all()


@pytest.mark.parametrize(
    ("name", "plot", "options"),
    [
        ("columns", "dist", {"var_names": ["step", "angle"]}),
        ("Bernoulli", "pava", {}),
        ("Categorical", "pava", {"data_type": "categorical"}),
    ],
)
def test_predictive_plots_of_other_families(name, plot, options):
    post = posterior_like(fitted(name), 25).with_data(simulated(name)[1].groupby("ID").head(40))
    tree = post.to_idata(predictive="posterior", random_seed=1)
    drawn = getattr(az, f"plot_ppc_{plot}")(tree, **options)
    assert drawn.viz["figure"].item().axes[0].has_data()


def test_predictive_series_have_the_mean_that_their_parameters_imply():
    tree = with_predictive()
    for params, series in (("posterior", "posterior_predictive"), ("prior", "prior_predictive")):
        initial, moves, mu = (tree[params][n].values for n in ("initial", "transition", "mu"))
        for year in (1900, 1935):  # The chain runs on through the gap before 1935.
            ahead = np.linalg.matrix_power(moves, year - 1900)
            mean = np.einsum("cdi,cdij,cdj->cd", initial, ahead, mu)
            error = (tree[series]["count"].sel(year=year).values - mean).ravel()
            assert stats.ttest_1samp(error, 0).pvalue > 1e-3


def test_predictive_groups_follow_the_seed_alone():
    only = posterior().to_idata(predictive="prior", log_likelihood=None, random_seed=1)
    assert "posterior_predictive" not in only.children
    xr.testing.assert_identical(only.prior_predictive, with_predictive().prior_predictive)
    assert (only.prior["mu"].diff("state") > 0).all()


def test_the_prior_group_is_drawn_from_the_given_prior():
    priors = {"mu": pm.Gamma.dist(8, 0.4)}
    tree = posterior().to_idata(predictive="prior", priors=priors, random_seed=1)
    assert stats.kstest(tree.prior["mu"].values.ravel(), "gamma", (8, 0, 2.5)).pvalue > 1e-3
    with pytest.raises(ValueError, match="improper"):
        posterior().to_idata(predictive="prior", priors={"mu": pm.HalfFlat.dist()})


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in CASES]
)
def test_every_group_of_any_model(name, tmp_path):
    fit, data = fitted(name), simulated(name)[1]
    tree = posterior_like(fit).to_idata(predictive=True, prior_draws=5, random_seed=1)
    xr.testing.assert_identical(layout(tree), layout(fit.bootstrap(2, random_seed=1).idata))
    assert set(tree.prior.data_vars) == set(tree.posterior.data_vars)
    for column, observed in tree.observed_data.data_vars.items():
        assert observed.size == data[column].count()
        for group in (tree.prior_predictive, tree.posterior_predictive):
            assert group[column].dims[2:] == observed.dims
            assert group[column].notnull().all()
    tree.to_netcdf(tmp_path / "tree.nc", engine="h5netcdf")
    xr.testing.assert_equal(az.from_netcdf(tmp_path / "tree.nc"), tree)


def test_categories_are_codes_with_their_labels_beside_them():
    calls = posterior_like(fitted("columns")).idata.observed_data["call"]
    labels = np.array(json.loads(calls.attrs["categories"]))
    assert labels[calls.values].tolist() == simulated("columns")[1]["call"].dropna().tolist()


def test_columns_named_like_arviz_dimensions():
    data = pd.DataFrame({"chain": ["a", "b"] * 3, "draw": [1, 1, 2, 2, 3, 3], "sample": 1.0})
    model = bh.HMM(bh.Normal(), 2, sequence="chain", time="draw")
    rows = simulated("Normal")[1]
    long = pd.DataFrame({"chain": rows["ID"], "draw": range(len(rows)), "sample": rows["y"]})
    post = posterior_like(model.evaluate(long, fitted("Normal").params)).with_data(data)
    terms = post.to_idata(predictive="posterior").log_likelihood["sample_value"]
    assert terms.sizes == {"chain": 2, "draw": 6, "observation": 6}
    assert terms["draw_label"].values.tolist() == [1, 2, 3] * 2
    by_sequence = post.to_idata(log_likelihood="sequence").log_likelihood
    assert by_sequence["chain_label"].values.tolist() == ["a", "b"]


def test_large_groups_wait_to_be_asked_for_and_have_a_limit(monkeypatch):
    long = posterior().with_data(np.tile(QUAKES, 12))
    assert "log_likelihood" not in long.idata.children
    assert long.to_idata(log_likelihood="step").log_likelihood.sizes["time"] == 12 * 92
    monkeypatch.setattr(limits, "MAX_CELLS", 1_000_000)
    with pytest.raises(ValueError, match=r"log_likelihood group would hold 4,416,000"):
        long.loo()
    with pytest.raises(ValueError, match=r"predictive draws would hold 4,416,000"):
        long.to_idata(predictive="posterior")


def test_sampling_builds_no_group(monkeypatch):
    from bayeshmm.results import inference_data

    monkeypatch.delattr(inference_data, "tree_of")
    assert "idata" not in vars(MODEL.sample(QUAKES, random_seed=1))


RECORDS = {
    "Beta": {"alpha": 2.0, "beta": 3.0},
    "Cauchy": {"alpha": 2.0, "beta": 3.0},
    "Dirichlet": {"a": [1.0, 2.0, 3.0]},
    "Exponential": {"lam": 0.3},
    "Flat": {},
    "Gamma": {"alpha": 2.0, "beta": 0.3},
    "Gumbel": {"mu": 2.0, "beta": 3.0},
    "HalfCauchy": {"beta": 3.0},
    "HalfFlat": {},
    "HalfNormal": {"sigma": 3.0},
    "HalfStudentT": {"nu": 4.0, "sigma": 3.0},
    "InverseGamma": {"alpha": 2.0, "beta": 3.0},
    "Kumaraswamy": {"a": 2.0, "b": 3.0},
    "Laplace": {"mu": 2.0, "b": 3.0},
    "Logistic": {"mu": 2.0, "s": 3.0},
    "LogitNormal": {"mu": 2.0, "sigma": 3.0},
    "LogNormal": {"mu": 2.0, "sigma": 3.0},
    "MvNormal": {"mu": [0.0, 1.0], "cov": [[2.0, 0.5], [0.5, 1.0]]},
    "Normal": {"mu": [1.0, 2.0], "sigma": [3.0, 4.0]},
    "Pareto": {"alpha": 2.0, "m": 3.0},
    "StudentT": {"nu": 4.0, "mu": 2.0, "sigma": 3.0},
    "Triangular": {"lower": 0.0, "c": 1.0, "upper": 3.0},
    "TruncatedNormal": {"mu": 2.0, "sigma": 3.0, "lower": 0.0},
    "Uniform": {"lower": 2.0, "upper": 3.0},
    "VonMises": {"mu": 2.0, "kappa": 3.0},
    "Weibull": {"alpha": 2.0, "beta": 3.0},
}


@pytest.mark.parametrize("name", RECORDS)
def test_a_prior_is_recorded_by_its_own_arguments_and_rebuilt(name):
    arguments = {key: np.array(value) for key, value in RECORDS[name].items()}
    record = given_priors.describe(getattr(pm, name).dist(**arguments))
    assert record == {"distribution": name, "parameters": RECORDS[name]}
    assert given_priors.describe(given_priors.rebuild("mu", record)) == record


@pytest.mark.parametrize(
    "record",
    [
        {"distribution": "sample", "parameters": {}},
        {"distribution": "Normal", "parameters": {"mu": "print(1)"}},
        {"distribution": "Normal", "parameters": {"size": 1e12}},
        given_priors.describe(pm.Wald.dist(1.0, 2.0)),
        given_priors.describe(pm.Normal.dist(pm.Normal.dist())),
    ],
)
def test_other_records_are_not_rebuilt(record):
    with pytest.raises(ValueError, match="Pass it again"):
        given_priors.rebuild("mu", record)
