"""The bootstrap against Inaba and Miyaoka (2015), and against sampling theory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from truth import M, with_gaps

import bayeshmm as bh

RATES = ["mu[0]", "mu[1]", "mu[2]"]
# Their Table 2: estimates, and 90% intervals from 2,000 replicates.
PUBLISHED = {
    "mu[0]": (13.133, 11.807, 14.584),
    "mu[1]": (19.713, 17.779, 21.417),
    "mu[2]": (29.709, 25.079, 33.651),
    "transition[0, 0]": (0.939, 0.727, 0.981),
    "transition[1, 1]": (0.906, 0.699, 0.97),
    "transition[2, 2]": (0.809, 0.221, 0.932),
}

# The rarest state is absent from some series as short as the earthquakes.
pytestmark = pytest.mark.filterwarnings("ignore:.*replicates.*never visit:bayeshmm.FitWarning")


@pytest.fixture(scope="module")
def fit():
    return bh.HMM(bh.Poisson(), 3).fit(bh.datasets.earthquakes(), random_seed=1)


@pytest.fixture(scope="module")
def boot(fit):
    return fit.bootstrap(2_000, random_seed=1)


def test_estimates_equal_the_published_ones(boot):
    published = [row[0] for row in PUBLISHED.values()]
    assert_allclose(boot.summary().loc[list(PUBLISHED), "estimate"], published, atol=1.1e-3)


@pytest.mark.parametrize("state", range(3))
def test_intervals_for_the_rates_equal_the_published_ones_within_monte_carlo_error(boot, state):
    replicates = boot.params["mu"].sel(state=state).dropna("draw").values.ravel()
    # The share of replicates below a published end has the error of two runs of 2,000.
    error = np.sqrt(2 * 0.05 * 0.95 / 2_000)
    shares = [(replicates < end).mean() for end in PUBLISHED[f"mu[{state}]"][1:]]
    assert_allclose(shares, [0.05, 0.95], atol=3 * error)


def test_a_refit_from_inside_can_leave_a_zero_and_one_from_the_estimate_cannot(fit, boot):
    at_estimate = fit.bootstrap(500, start="estimate", random_seed=1)
    assert at_estimate.summary().loc["transition[2, 0]", "upper"] <= 0.04
    assert 0.1 < boot.summary().loc["transition[2, 0]", "upper"] < 0.2


def test_the_summary_and_the_covariance_are_those_of_the_replicates(boot):
    rates = boot.params["mu"].isel(chain=0).to_pandas()
    table = boot.summary(prob=0.8).loc[RATES]
    assert_allclose(table[["lower", "upper"]].T, rates.quantile([0.1, 0.9]))
    assert_allclose(table["se"], rates.std())
    assert_allclose(table["n_usable"], rates.count())
    assert_allclose(boot.cov().loc[RATES, RATES], rates.cov())


def test_replicates_have_the_datas_lengths_and_gaps():
    # A Poisson mean times the number of observations is a whole number with known variance.
    counts = np.random.default_rng(0).poisson(40, 61)
    sequences = np.split(with_gaps(counts, slice(10, 34)), [20, 21, 50])
    fit = bh.HMM(bh.Poisson(), 1).fit(sequences)
    totals = 37 * fit.bootstrap(2_000, random_seed=2).params["mu"].values.ravel()
    assert_allclose(totals, totals.round(), atol=1e-8)
    assert totals.var() == pytest.approx(37 * fit.params["mu"].item(), rel=0.1)


def test_each_sequence_of_a_replicate_starts_afresh():
    model, params = bh.HMM(bh.Normal(), 2), {**M, "mu": [0.0, 30.0]}
    boot = model.evaluate(list(np.resize([0.0, 1, 30, 31, 2], (50, 4))), params).bootstrap(
        1_000, random_seed=3
    )
    starts = 50 * boot.params["initial"].sel(state=1).values.ravel()
    assert_allclose(starts, starts.round(), atol=1e-6)
    assert [starts.mean(), starts.var()] == pytest.approx(stats.binom(50, 0.4).stats(), rel=0.12)


def test_standard_errors_on_a_long_series_approach_walds():
    model = bh.HMM(bh.Normal(), 2, initial="stationary")
    y = with_gaps(bh.HMM(bh.Normal(), 2).simulate(M, 2_000, random_seed=4)["y"], slice(0, None, 5))
    fit = model.fit(y, random_seed=0)
    se = bh.compare(bootstrap=fit.bootstrap(500, random_seed=5), wald=fit.wald()).table
    assert_allclose(se["bootstrap", "se"], se["wald", "se"], rtol=0.15)


def test_more_starts_keep_the_states_matched(fit):
    table = fit.bootstrap(100, n_starts=4, random_seed=6).summary(prob=0.5).loc[RATES]
    assert table["estimate"].between(table["lower"], table["upper"]).all()
    assert (table["upper"].values[:-1] < table["lower"].values[1:]).all()


def test_refits_that_do_not_converge_are_counted_and_give_no_value(fit):
    with pytest.warns(bh.FitWarning, match="did not converge"):
        boot = fit.bootstrap(100, max_iter=20, random_seed=7)
    failed = boot.params["initial"].isnull().all("state")
    assert 0 < boot.n_failed == failed.sum() < 100
    assert boot.summary()["n_usable"].max() == 100 - boot.n_failed
    assert boot.idata["posterior"].sizes["draw"] == boot.n_complete
