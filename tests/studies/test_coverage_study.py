"""The coverage study, where theory says what it should find."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from truth import M, with_gaps

import bayeshmm as bh


def test_it_finds_the_known_shortfall_of_wald_intervals_on_few_observations():
    # With five values and an estimated spread, the pivot for the mean is Student's t.
    y = with_gaps(np.arange(12.0), slice(2, 9))
    truth = bh.HMM(bh.Normal(), 1).evaluate(y, {"mu": [3.0], "sigma": [2.0]})
    study = bh.coverage(truth, methods="wald", n_datasets=600, var_names="mu", random_seed=1)
    found, z = study.table.loc["mu[0]", "wald"], stats.norm.ppf(0.95)
    exact = 2 * stats.t.cdf(z * np.sqrt(4 / 5), 4) - 1
    assert abs(found["coverage"] - exact) < 3 * found["mc_error"] < 0.9 - exact
    assert found["width"] == pytest.approx(2 * z * 2.0 * stats.chi.mean(4) / 5, rel=0.08)


@pytest.fixture(scope="module")
def study():
    # The truth's states are not in order of their means, so every result must be matched to it.
    truth = bh.HMM(bh.Normal(), 2).evaluate(np.arange(150.0), {**M, "mu": [4.0, 0.0]})
    return bh.coverage(
        truth, n_datasets=12, n_replicates=60, draws=150, tune=150, chains=1, random_seed=2
    )


@pytest.mark.parametrize("method", ["bootstrap", "posterior"])
def test_the_table_counts_the_intervals_that_hold_the_truth(study, method):
    lower, upper = (study.intervals[method][end].unstack() for end in ("lower", "upper"))
    table = study.table[method].loc[lower.columns]
    held = (lower.le(study.truth[lower.columns]) & upper.ge(study.truth[lower.columns])).mean()
    assert study.truth[["mu[0]", "transition[1, 0]"]].tolist() == [4.0, 0.2]
    assert_allclose(table["coverage"], held)
    assert_allclose(table["mc_error"], np.sqrt(held * (1 - held) / 12))
    assert_allclose(table["width"], (upper - lower).mean())
    assert lower["mu[0]"].nunique() == 12
    assert held.mean() > 0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [({"methods": "jackknife"}, "'wald'"), ({"methods": []}, "empty"), ({"prob": 1}, "prob=")],
)
def test_bad_studies_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bh.coverage(bh.HMM(bh.Normal(), 2).evaluate(np.arange(50.0), M), **options)
