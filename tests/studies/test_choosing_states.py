"""Information criteria, and the bootstrap likelihood-ratio test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from truth import M, enumerate_paths, ingredients

import bayeshmm as bh

ONE, TWO, THREE = (bh.HMM(bh.Poisson(), n) for n in (1, 2, 3))
QUAKES = bh.datasets.earthquakes()


@pytest.fixture(scope="module")
def selection():
    return bh.select(ONE, QUAKES, range(1, 5), criterion="aic", random_seed=1)


def test_aic_picks_three_states_for_the_earthquakes(selection):
    table = selection.table
    assert selection.best is selection.fits[3]
    assert table.index.tolist() == [1, 2, 3, 4]
    assert table["n_params"].tolist() == [1, 5, 11, 19]
    # Inaba and Miyaoka (2015), Table 1, whose value for four states is a local maximum.
    assert_allclose(table["aic"].loc[:3], [785.838, 693.757, 679.055], atol=1e-3)
    assert table.loc[4, "aic"] < 692.717
    assert_allclose(table["bic"], table["n_params"] * np.log(107) - 2 * table["loglik"])


def test_the_default_criterion_is_bic():
    assert bh.select(ONE, QUAKES, [3, 2, 1], random_seed=1).best.n_states == 2


def test_each_fit_is_what_the_same_seed_gives_alone(selection):
    assert selection.fits[3].params.equals(THREE.fit(QUAKES, random_seed=1).params)


def test_selection_keeps_the_models_other_settings():
    model = bh.HMM(bh.Poisson(), 5, initial="stationary")
    assert bh.select(model, QUAKES, [1, 2], random_seed=0).table["n_params"].tolist() == [1, 4]


def test_icl_scores_the_likeliest_path_of_each_sequence():
    sequences = [[0.3, 2.0, np.nan, 1.4, 3.3], [1.5, -0.4]]
    fit = bh.HMM(bh.Normal(), 2).evaluate(sequences, M)
    joint = sum(enumerate_paths(*ingredients(y, M))[1].max() for y in sequences)
    assert fit.icl == pytest.approx(7 * np.log(6) - 2 * joint)


def test_icl_prefers_fewer_states_than_bic_where_they_overlap():
    params = {**M, "transition": [[0.75, 0.25], [0.25, 0.75]], "mu": [5.0, 8.0]}
    del params["sigma"]
    y = TWO.simulate(params, 1_500, random_seed=2)["y"]
    selection = bh.select(ONE, y, [1, 2], criterion="icl", n_starts=3, random_seed=0)
    assert (selection.best.n_states, selection.table["bic"].idxmin()) == (1, 2)


@pytest.mark.parametrize(
    ("n_states", "options", "message"),
    [([], {}, "empty"), ([0, 1], {}, "whole number"), ([1], {"criterion": "waic"}, "'bic'")],
)
def test_bad_selections_are_refused(n_states, options, message):
    with pytest.raises(ValueError, match=message):
        bh.select(ONE, QUAKES, n_states, **options)


def test_one_state_is_rejected_for_the_earthquakes(selection):
    test = bh.likelihood_ratio_test(
        selection.fits[1], selection.fits[2], n_replicates=99, random_seed=1
    )
    assert test.statistic == pytest.approx(2 * (391.919 - 341.879), abs=0.01)
    assert test.p_value == pytest.approx(1 / 100)
    assert test.replicates.shape == (99,)
    assert 0 <= test.replicates.min() <= test.replicates.max() < 30


def test_the_p_value_counts_the_data_among_the_replicates():
    y = np.random.default_rng(5).poisson(8, 80)
    alternative = TWO.evaluate(y, {"initial": [1, 0], "transition": M["transition"], "mu": [7, 9]})
    test = bh.likelihood_ratio_test(ONE.fit(y), alternative, n_replicates=39, random_seed=2)
    exceedances = np.count_nonzero(test.replicates >= test.statistic)
    assert 0 < exceedances < 39
    assert test.p_value == pytest.approx((1 + exceedances) / 40)


def test_the_test_needs_the_smaller_model_first_and_the_same_data(selection):
    with pytest.raises(ValueError, match="smaller model first"):
        bh.likelihood_ratio_test(selection.fits[2], selection.fits[1])
    with pytest.raises(ValueError, match="same observations"):
        bh.likelihood_ratio_test(ONE.fit(QUAKES.to_numpy()[::-1]), selection.fits[2])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeshmm.FitWarning")
@pytest.mark.parametrize(
    ("null", "alternative", "params"),
    [
        (ONE, TWO, {"mu": [10.0]}),
        (TWO, THREE, {"initial": M["initial"], "transition": M["transition"], "mu": [5.0, 14.0]}),
    ],
    ids=["one state", "two states"],
)
def test_the_test_keeps_its_level(null, alternative, params):
    rng, n_series, p_values = np.random.default_rng(6), 200, []
    for _ in range(n_series):
        y = null.simulate(params, 80, random_seed=rng)["y"]
        fits = null.fit(y, n_starts=3, random_seed=rng), alternative.fit(y, n_starts=1, max_iter=1)
        test = bh.likelihood_ratio_test(*fits, n_replicates=19, n_starts=3, random_seed=rng)
        p_values.append(test.p_value)
    for level in (0.05, 0.25, 0.5):
        rejections = np.count_nonzero(np.array(p_values) <= level + 1e-9)
        assert stats.binomtest(rejections, n_series, level).pvalue > 0.005, (level, rejections)
