"""Every family against SciPy, PyMC and finite differences."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from scipy import stats
from table import FAMILIES, simulated

import bayeshmm as bh

BY_NUMPY = Mode(linker="py", optimizer="fast_compile")
ONE_COLUMN = [name for name, (_, params, _) in FAMILIES.items() if "cov" not in params]


def prepared(name):
    """The family, some values, its arguments as it takes them, and SciPy's law for each state."""
    family, params, law = FAMILIES[name]
    y = simulated(name)[2].drop(columns=["ID", "state"]).to_numpy(float)[::20]
    family = family.for_columns(y.shape[1])
    arguments = {key: np.array(value, float)[None, :, None] for key, value in params.items()}
    arguments |= {key: np.full((1, 1, 1), float(n)) for key, n in family.inputs().items()}
    laws = [law(**{key: value[k] for key, value in params.items()}) for k in range(2)]
    return family, y if family.multivariate else y[:, 0], arguments, laws


def scipy_log_density(laws, y):
    return np.array([(law.logpmf if hasattr(law, "logpmf") else law.logpdf)(y) for law in laws])


@pytest.mark.parametrize("name", FAMILIES)
def test_density_agrees_with_scipy(name):
    family, y, arguments, laws = prepared(name)
    ours = family.log_density(y[None, None], **arguments)[0]
    np.testing.assert_allclose(ours, scipy_log_density(laws, y), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("name", FAMILIES)
def test_density_agrees_with_pymc(name):
    family, y, arguments, _ = prepared(name)
    tensors = {key: pt.as_tensor(value[0]) for key, value in arguments.items()}
    if family.multivariate:
        y[::3, 0], y[1::3, 1] = np.nan, np.nan
        patterns, pattern = np.unique(~np.isnan(y), axis=0, return_inverse=True)
        tensors |= {"patterns": pt.as_tensor(patterns), "pattern": pt.as_tensor(pattern)}
    theirs = family.pymc_logp(pt.as_tensor(np.nan_to_num(y)[None]), **tensors).eval(mode=BY_NUMPY)
    np.testing.assert_allclose(family.log_density(y[None, None], **arguments)[0], theirs, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("ZeroInflated-Poisson", pm.ZeroInflatedPoisson),
        ("ZeroInflated-NegativeBinomial", pm.ZeroInflatedNegativeBinomial),
        ("ZeroInflated-Gamma", pm.HurdleGamma),
    ],
)
def test_zero_inflation_means_what_it_does_in_pymc(name, distribution):
    family, y, arguments, _ = prepared(name)
    law = distribution.dist(**{key: value[0, 1, 0] for key, value in arguments.items()})
    ours = family.log_density(y[None, None], **arguments)[0, 1]
    np.testing.assert_allclose(ours, pm.logp(law, y).eval(mode=BY_NUMPY), atol=1e-7)


@pytest.mark.parametrize("name", ONE_COLUMN)
def test_distribution_function_moments_and_draws_agree_with_scipy(name):
    family, y, arguments, laws = prepared(name)
    cdf = family.cdf(y[None, None], **arguments)[0]
    np.testing.assert_allclose(cdf, [law.cdf(y) for law in laws], atol=1e-9)
    if name == "VonMises":  # Its moments are circular.
        return
    mean, variance = (np.ravel(moment) for moment in family.moments(**arguments))
    np.testing.assert_allclose(mean, [law.mean() for law in laws], atol=1e-9)
    np.testing.assert_allclose(variance, [law.var() for law in laws], rtol=1e-9)
    whole = simulated(name)[2]
    for state in range(2):
        drawn = whole.loc[whole["state"] == state, "y"]
        assert abs(drawn.mean() - mean[state]) < 4 * np.sqrt(variance[state] / len(drawn))


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name][0].score])
def test_score_agrees_with_finite_differences(name):
    family, y, arguments, _ = prepared(name)
    for key, score in family.score(y[None, None], **arguments).items():
        up, down = (
            family.log_density(y[None, None], **{**arguments, key: arguments[key] + step})
            for step in (1e-6, -1e-6)
        )
        np.testing.assert_allclose(score, (up - down) / 2e-6, rtol=1e-5, atol=1e-6)


def test_a_partly_missing_row_uses_the_exact_marginal():
    _, y, arguments, laws = prepared("MvNormal")
    y[:, 0] = np.nan
    ours = bh.MvNormal().log_density(y[None, None], **arguments)[0]
    theirs = [stats.norm(law.mean[1], np.sqrt(law.cov[1, 1])).logpdf(y[:, 1]) for law in laws]
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)
