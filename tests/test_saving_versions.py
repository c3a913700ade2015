"""Files in format version 1, written by tests/saved/make.py, must open in every release."""

import json
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeshmm as bh

V1 = Path(__file__).parent / "saved" / "v1"
KINDS = {
    "fit": "Fit",
    "em-viterbi": "Fit",
    "bootstrap": "Bootstrap",
    "posterior": "Posterior",
    "wald": "Wald",
}
QUAKES = bh.datasets.earthquakes()


@pytest.mark.parametrize("name", KINDS)
def test_the_summary_is_the_one_written_beside_the_file(name):
    result = bh.load(V1 / f"{name}.nc")
    assert type(result).__name__ == KINDS[name]
    wanted = pd.read_csv(V1 / f"{name}.csv", index_col=0).filter(["estimate", "lower", "upper"])
    found = result.summary().loc[wanted.index, wanted.columns]
    np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-12)
    assert {"posterior", "observed_data"} <= set(az.from_netcdf(V1 / f"{name}.nc").children)


def keys(data, path=""):
    if isinstance(data, dict):
        return {path}.union(*(keys(value, f"{path}/{key}") for key, value in data.items()))
    return {path}.union(*(keys(item, path) for item in data)) if isinstance(data, list) else {path}


@pytest.mark.parametrize("name", KINDS)
def test_todays_files_have_version_ones_keys(name, tmp_path):
    """If this fails, the format has changed: see "Versions" in docs/file-format.md."""
    bh.load(V1 / f"{name}.nc").save(tmp_path / "again.nc")
    old, new = (
        keys(json.loads(az.from_netcdf(path)["bayeshmm"].attrs["description"]))
        for path in (V1 / f"{name}.nc", tmp_path / "again.nc")
    )
    assert old <= new


def test_fit():
    fit = bh.load(V1 / "fit.nc")
    assert fit.model.emission["distance"] == bh.Normal(mu="~ bs(heat, df=4)", shared="sigma")
    assert (fit.n_obs, fit.converged, fit.method) == (79, True, "baum-welch")
    assert fit.params["call_category"].values.tolist() == ["loud", "soft"]
    assert fit.viterbi().tolist() == np.delete(np.tile(np.repeat([0, 1, 0, 1], 10), 2), 13).tolist()
    steps = fit.viterbi(include_absent=True).index
    assert len(steps) == 80
    assert steps[-1] == ("Åsa", pd.Timestamp("2024-04-18", tz="Europe/Oslo"))
    # Scored afresh, from the saved data and the rebuilt spline.
    assert fit.loglik == pytest.approx(fit._on(fit._panel).loglik, abs=1e-6)


def test_em_viterbi():
    fit = bh.load(V1 / "em-viterbi.nc")
    assert fit.filled.index.tolist() == [1950, 1951, 1990]
    completed = QUAKES.astype(float)
    completed.update(fit.filled)
    assert fit.completed().loglik == pytest.approx(fit.model.evaluate(completed, fit.params).loglik)


def test_bootstrap():
    boot = bh.load(V1 / "bootstrap.nc")
    assert boot.n_replicates == 50
    # The two-state fit to the earthquakes.
    rates = boot.summary()["estimate"][["mu[0]", "mu[1]"]]
    np.testing.assert_allclose(rates, [15.42, 26.02], atol=0.01)
    assert boot.forecast(1).index.tolist() == [2007]


def test_posterior():
    post = bh.load(V1 / "posterior.nc")
    gamma = {"distribution": "Gamma", "parameters": {"alpha": 2.0, "beta": 0.1}}
    assert post.priors == {"mu": gamma}
    assert post.idata.sample_stats["diverging"].shape == (2, 50)
    assert post.idata.observed_data["count"].values.tolist() == QUAKES.tolist()
    assert "effective sample size" in " ".join(post.notes)


def test_wald():
    row = bh.load(V1 / "wald.nc").summary(0.9).loc["mu[0]"]
    margin = stats.norm.ppf(0.95) / np.sqrt(QUAKES.sum())
    wanted = QUAKES.mean() * np.exp([0, -margin, margin])
    np.testing.assert_allclose(row[["estimate", "lower", "upper"]].astype(float), wanted, rtol=1e-5)
