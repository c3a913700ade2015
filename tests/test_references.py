"""Default fits against the best values that other packages found on real data."""

import numpy as np
import pandas as pd
import pytest
from truth import needs_references, reference_cases, reference_data

import bayeshmm as bh

pytestmark = needs_references
CASES = reference_cases()
FAMILIES = {
    "poisson": bh.Poisson(),
    "gaussian": bh.Normal(),
    "categorical": bh.Categorical(),
    "zero_inflated_gamma(mean, sd)": bh.ZeroInflated(bh.Gamma()),
    "von_mises": bh.VonMises(),
}
AUTOREGRESSIONS = {
    "gnp_intercept_ar1": bh.Normal(ar=1, shared="sigma"),
    "gnp_intercept_ar4_shared": bh.Normal(ar=4, shared=["ar", "sigma"]),
}


def model_and_data(name):
    about = CASES[name]["model"]
    data = reference_data(CASES[name]["data"])
    if "logreturn" in name:
        data = np.log(data[["price"]]).diff().iloc[1:]
    if "risefall" in name:
        data = (data[["price"]].diff().iloc[1:] > 0).astype(int)
    data.loc[about.get("removed_rows_0based", []), about["columns"]] = np.nan
    lengths = about["sequence_lengths"]
    data = data.assign(run=np.repeat(range(len(lengths)), lengths))
    transition = None
    if "pacc" in name:
        data["earlier_pacc"], transition = data.groupby("run")["Pacc"].shift(), "~ earlier_pacc"
    if "dist_water" in name:
        transition = "~ dist_water"
    families = [AUTOREGRESSIONS.get(name) or FAMILIES[family] for family in about["family"]]
    model = bh.HMM(
        dict(zip(about["columns"], families, strict=True)),
        about["n_states"],
        initial=about["initial"],
        transition=transition,
        sequence="run",
    )
    return model, data


@pytest.mark.filterwarnings("ignore::bayeshmm.FitWarning")
@pytest.mark.parametrize("name", CASES)
def test_default_fit_reaches_the_best_known_likelihood(name):
    model, data = model_and_data(name)
    # With six states the best known maximum is very rare, so the published one is the bar.
    target = -324.575 if name == "earthquakes_poisson_m6" else CASES[name]["loglik"] - 1e-3
    fits = [model.fit(data, random_seed=seed) for seed in range(10)]
    assert sum(fit.loglik > target and not fit.collapsed for fit in fits) >= 9
    assert fits[0].n_params == CASES[name]["n_params"]
    assert fits[0].n_obs == CASES[name].get("n_rows_observed", fits[0].n_obs)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "viterbi" in case])
def test_decoding_and_imputation_match(name):
    model, data = model_and_data(name)
    case, fit = CASES[name], model.fit(data, random_seed=0)
    assert fit.bic == pytest.approx(case["bic"], abs=1e-3)
    assert fit.viterbi().tolist() == case["viterbi"]
    np.testing.assert_allclose(fit.state_probs(), case["smoothed_state_probs"], atol=1e-3)
    if "posterior_mean_of_removed" in case:
        np.testing.assert_allclose(
            fit.impute()["mean"], case["posterior_mean_of_removed"], atol=2e-3
        )


def test_a_diagonal_mvnormal_is_independent_normals():
    case = CASES["airquality_diag_m2"]
    model = bh.HMM({tuple(case["model"]["columns"]): bh.MvNormal("diag")}, 2)
    fit = model.fit(reference_data(case["data"]), random_seed=0)
    assert (fit.loglik, fit.n_params) == (pytest.approx(case["loglik"], abs=1e-3), case["n_params"])


@pytest.mark.parametrize("seed", range(5))
def test_three_states_on_corn_returns_do_not_collapse(seed):
    returns = np.log(reference_data("corn.csv")["price"]).diff().dropna()
    fit = bh.HMM(bh.Normal(), 3).fit(returns, random_seed=seed)
    assert not fit.collapsed
    assert fit.params["sigma"].min() > 0.1 * returns.std()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["elk_m2", "elk_dist_water_m2", "speed_rt_corr_pacc_m2"])
def test_default_posterior_mixes(name):
    model, data = model_and_data(name)
    post = model.sample(data, random_seed=1)
    assert post.summary()["r_hat"].max() <= 1.01
    assert isinstance(post.impute(), pd.DataFrame)
