"""Intervals side by side, and the numbering of states that makes them comparable."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from truth import M

import bayeshmm as bh

MODEL = bh.HMM(bh.Normal(), 2)
# The state with the higher mean has the smaller spread.
PARAMS = {**M, "mu": [0.0, 5.0], "sigma": [1.8, 0.6]}
Y = MODEL.simulate(PARAMS, 150, random_seed=1)["y"]
MEANS = ["mu[0]", "mu[1]"]


def renumbered(params, order):
    order = list(order)
    moved = {name: np.asarray(value)[order] for name, value in params.items()}
    return {**moved, "transition": moved["transition"][:, order]}


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(Y, random_seed=0)


@pytest.fixture(scope="module")
def boot(fit):
    return fit.bootstrap(333, random_seed=1)


@pytest.fixture(scope="module")
def post():
    return MODEL.sample(Y, draws=700, chains=3, random_seed=1)


def draws_of(result, name):
    values = result.params[name].values
    return values.reshape(-1, *values.shape[2:])


def test_any_number_of_results_of_any_size_each_keep_their_own_intervals(fit, boot, post):
    table = bh.compare(prob=0.8, boot=boot, post=post, wald=fit.wald(), fit=fit).table
    assert table.columns.tolist() == [
        (name, statistic)
        for name in ("boot", "post", "wald", "fit")
        for statistic in ("estimate", "lower", "upper", "se")
    ]
    assert table[["boot", "post", "wald"]].notna().all(axis=None)
    for name, result in {"boot": boot, "post": post}.items():
        own, draws = table[name], draws_of(result, "mu")
        assert_allclose(
            own.loc[MEANS, ["lower", "upper"]].T, np.nanquantile(draws, [0.1, 0.9], axis=0)
        )
        assert_allclose(own.loc[MEANS, "se"], np.nanstd(draws, axis=0, ddof=1))
        leaving = draws_of(result, "transition")[:, 0, 1]
        assert own.loc["transition[0, 1]", "upper"] == pytest.approx(np.nanquantile(leaving, 0.9))
    assert_allclose(table.loc[MEANS, ("boot", "estimate")], fit.params["mu"])
    assert_allclose(table.loc[MEANS, ("post", "estimate")], np.median(draws_of(post, "mu"), axis=0))


def test_the_highest_density_interval_is_the_shortest(boot, post):
    table = bh.compare(kind="hdi", boot=boot, post=post).table
    for name, result in {"boot": boot, "post": post}.items():
        ordered = np.sort(draws_of(result, "dwell_time")[:, 0])
        ordered = ordered[~np.isnan(ordered)]
        span = int(0.9 * len(ordered))
        first = np.argmin(ordered[span:] - ordered[:-span])
        found = table[name].loc["dwell_time[0]", ["lower", "upper"]]
        assert_allclose(found, ordered[[first, first + span]])


def test_functions_of_the_parameters_get_intervals_from_every_kind_of_draws(boot, post):
    derived = {
        "ratio": lambda p: p["sigma"].sel(state=0) / p["sigma"].sel(state=1),
        "variance": lambda p: p["sigma"] ** 2,
    }
    table = bh.compare(boot=boot, post=post, var_names="mu", derived=derived).table
    assert table.index.tolist() == [*MEANS, "ratio", "variance[0]", "variance[1]"]
    for name, result in {"boot": boot, "post": post}.items():
        sigma = draws_of(result, "sigma")
        ends = np.nanquantile(np.c_[sigma[:, 0] / sigma[:, 1], sigma**2], [0.05, 0.95], axis=0)
        assert_allclose(table[name][["lower", "upper"]][2:].T, ends)
        assert_allclose(result.interval(derived)[["lower", "upper"]].T, ends)


def test_states_are_matched_to_the_first_results(fit, boot, post):
    swapped = MODEL.evaluate(Y, renumbered({name: fit.params[name] for name in M}, [1, 0]))
    straight = bh.compare(fit=fit, boot=boot, post=post, wald=fit.wald()).table
    crossed = bh.compare(fit=swapped, boot=boot, post=post, wald=fit.wald()).table
    crossed.index = crossed.index.str.translate(str.maketrans("01", "10"))
    assert_frame_equal(crossed.loc[straight.index], straight)
    assert boot.params["mu"].mean(["chain", "draw"]).diff("state") > 0


def test_a_free_start_is_shown_for_several_sequences_or_on_request(fit):
    several = fit.with_data([Y[:70], Y[70:]])
    assert "initial[0]" not in bh.compare(fit=fit).table.index
    assert "initial[0]" in bh.compare(fit=several).table.index
    assert bh.compare(fit=fit, var_names="initial").table.index.tolist() == [
        "initial[0]",
        "initial[1]",
    ]


def test_what_cannot_be_compared_is_refused(fit):
    with pytest.raises(ValueError, match="cannot be matched"):
        bh.compare(two=fit, one=bh.HMM(bh.Normal(), 1).fit(Y))
    with pytest.raises(ValueError, match="between 0 and 1"):
        bh.compare(fit=fit, prob=90)
    with pytest.raises(ValueError, match="'sigmas'"):
        bh.compare(fit=fit, var_names=["mu", "sigmas"])
    with pytest.raises(TypeError, match="bayeshmm result"):
        bh.compare(fit=fit.params)


@pytest.mark.parametrize(
    ("mu", "sigma"),
    [([0, 4, 8], [1, 1, 1]), ([0, 0, 0], [0.2, 1.5, 9]), (np.arange(7) * 3, np.ones(7))],
    ids=["means", "spreads alone", "seven states"],
)
def test_align_undoes_any_renumbering(mu, sigma):
    n, rng = len(mu), np.random.default_rng(2)
    params = {
        "initial": rng.dirichlet(np.ones(n)),
        "transition": 0.8 * np.eye(n) + 0.2 * rng.dirichlet(np.ones(n), n),
        "mu": mu,
        "sigma": sigma,
    }
    model = bh.HMM(bh.Normal(), n)
    y = model.simulate(params, 600, random_seed=rng)["y"]
    reference = model.evaluate(y, params)
    for order in permutations(range(3)) if n == 3 else [rng.permutation(n) for _ in range(4)]:
        aligned = model.evaluate(y, renumbered(params, order)).align(reference)
        for name, value in params.items():
            assert_allclose(aligned.params[name], value, err_msg=name)


def test_results_of_different_families_can_be_aligned(fit):
    params = renumbered({**PARAMS, "nu": [9.0, 9.0]}, [1, 0])
    aligned = bh.HMM(bh.StudentT(), 2).evaluate(Y, params).align(fit)
    assert aligned.params["mu"].values.tolist() == [0, 5]


def test_states_are_numbered_by_mean_unless_order_by_says_otherwise(fit):
    model = bh.HMM(bh.Normal(), 2, order_by="sigma")
    by_spread, post = model.fit(Y, random_seed=0), model.sample(Y, random_seed=1)
    assert fit.params["mu"][0] < fit.params["mu"][1]
    assert_allclose(by_spread.params["sigma"], fit.params["sigma"][::-1], rtol=1e-4)
    assert (by_spread.viterbi() == 1 - fit.viterbi()).all()
    for result in (post, by_spread.bootstrap(50, random_seed=1)):
        assert (np.diff(draws_of(result, "sigma")) > 0).all()
    with pytest.raises(ValueError, match="order_by='scale'"):
        bh.HMM(bh.Normal(), 2, order_by="scale")
