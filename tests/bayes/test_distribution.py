"""`HiddenMarkov` as a PyMC user meets it."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import applys_between
from scipy import stats

from bayeshmm.bayes.distribution import HiddenMarkov
from bayeshmm.bayes.likelihood import ForwardBackward

pytestmark = pytest.mark.filterwarnings("error")

# Interpreted graphs start at once; `test_sampling` and `test_jax` cover the compiled back ends.
NUMPY = Mode(linker="py", optimizer="fast_compile")
INITIAL = np.array([0.6, 0.4])
P = np.array([[0.9, 0.1], [0.2, 0.8]])
Q = np.array([[0.3, 0.7], [0.5, 0.5]])
NAN = np.nan


@pytest.fixture(autouse=True)
def strict_and_without_a_c_compiler():
    with pytensor.config.change_flags(cxx="", on_opt_error="raise"):
        yield


def normal():
    return pm.Normal.dist([0.0, 3.0], 1.0)


def logp(y, emission=None, transition=P, initial=INITIAL, **kwargs):
    with pm.Model() as model:
        emission = normal() if emission is None else emission
        HiddenMarkov("y", emission, transition, initial, observed=y, **kwargs)
    assert not model.free_RVs
    return model.logp(sum=False)[0].eval(mode=NUMPY)


def enumerated(densities, initial=INITIAL):
    densities = np.nan_to_num(densities, nan=1.0)
    steps = range(len(densities))
    paths = product(range(2), repeat=len(steps))
    return np.log(
        sum(initial[s[0]] * P[s[:-1], s[1:]].prod() * densities[steps, s].prod() for s in paths)
    )


def draw(dist, n=1):
    return pm.draw(dist, n, random_seed=1, mode=NUMPY)


@pytest.mark.parametrize(
    "y",
    [
        np.array([0, NAN, 3]),
        [0, None, 3],
        pd.Series([0, NAN, 3]),
        pd.Series([0, None, 3], dtype="Int64"),
        [0, pd.NA, 3],
        np.ma.array([0, 99, 3], mask=[False, True, False]),
        pytensor.shared(np.array([0, NAN, 3])),
    ],
    ids=["array", "list", "series", "nullable", "NA", "masked", "shared"],
)
def test_every_kind_of_gap_is_skipped(y):
    assert logp(y) == pytest.approx(-4.0407811900)


TIME = np.arange(1.0, 5.0)[:, None]
EMISSIONS = {
    "poisson": (pm.Poisson.dist, lambda y, a: stats.poisson.pmf(y, a), [NAN, 2, NAN, 0]),
    "gamma": (lambda a: pm.Gamma.dist(a, 1), stats.gamma.pdf, [NAN, 0.4, NAN, 2]),
    "beta": (lambda a: pm.Beta.dist(a, a), lambda y, a: stats.beta.pdf(y, a, a), [NAN] * 4),
    "categorical": (
        lambda a: pm.Categorical.dist(pt.stack([a, 0 * a, 1 - a], axis=-1)),
        lambda y, a: np.where(np.isnan(y), NAN, np.where(y == 0, a, 1 - a)),
        [2, NAN, 0, NAN],
    ),
    "binomial with varying trials": (
        lambda a: pm.Binomial.dist(TIME, a),
        lambda y, a: stats.binom.pmf(y, TIME, a),
        [NAN, NAN, 3, 4],
    ),
    "moving support": (
        lambda a: pm.Wald.dist(mu=a, lam=1, alpha=TIME),
        lambda y, a: stats.invgauss.pdf(y - TIME, a),
        [1.5, NAN, 3.2, NAN],
    ),
    "truncated": (
        lambda a: pm.Truncated.dist(pm.Exponential.dist(a), lower=2),
        lambda y, a: stats.expon.pdf(y, 2, 1 / a),
        [NAN, 2.5, 4, NAN],
    ),
    "list": (
        lambda a: [pm.Exponential.dist(a[0]), pm.Normal.dist(a[1] * TIME[:, 0], 1)],
        lambda y, a: np.hstack([stats.expon.pdf(y, 0, 1 / a[0]), stats.norm.pdf(y, a[1] * TIME)]),
        [-1, NAN, 0.5, 2],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", EMISSIONS)
def test_gaps_spoil_neither_value_nor_gradient(name):
    emission, density, y = EMISSIONS[name]
    a = pt.tensor(shape=(2,))
    value = pm.logp(HiddenMarkov.dist(emission(a), P, INITIAL, n_steps=4), y)
    function = pytensor.function([a], [value, pt.grad(value, a)], mode=NUMPY)

    def exact(a):
        return enumerated(density(np.array(y)[:, None], a))

    point = np.array([0.3, 0.8])
    with np.errstate(all="ignore"):
        value, gradient = function(point)
    assert value == pytest.approx(exact(point))
    slopes = [(exact(point + h) - exact(point - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(gradient, slopes, atol=1e-6)


@pytest.mark.parametrize("transition", [[P, Q], [Q, P, Q]], ids=["per move", "per step"])
def test_matrix_t_drives_the_move_into_step_t(transition):
    assert logp([0, 1.5, 3], transition=np.array(transition)) == pytest.approx(-4.7672009169)


def test_initial_is_stationary_by_default():
    expected = enumerated(stats.norm.pdf([[0], [2]], [0, 3]), [2 / 3, 1 / 3])
    value = pm.logp(HiddenMarkov.dist(normal(), P, n_steps=2), [0, 2])
    assert value.eval(mode=Mode("py", "fast_run")) == pytest.approx(expected)


def test_batches_and_lengths_are_independent_sequences():
    y = np.array([[0, NAN, 3], [1, 2, NAN]])
    each = [enumerated(stats.norm.pdf(row[:, None], [0, 3])) for row in y]
    np.testing.assert_allclose(logp(y), each)
    assert logp(y.ravel(), lengths=[3, 3]) == pytest.approx(sum(each))


def test_repeated_values_share_a_column():
    y = [2, NAN, 0, 2, NAN, 2]
    value = pm.logp(HiddenMarkov.dist(pm.Poisson.dist([1, 4]), P, INITIAL, n_steps=6), y)
    [node] = [n for n in applys_between([], [value]) if isinstance(n.op, ForwardBackward)]
    assert node.inputs[0].type.shape == (2, 3)
    densities = stats.poisson.pmf(np.array(y)[:, None], [1, 4])
    assert value.eval(mode=NUMPY) == pytest.approx(enumerated(densities))


def test_emission_whose_density_pymc_derives():
    emission = pm.Censored.dist(normal(), None, 2)
    densities = [stats.norm.pdf(1, [0, 3]), [NAN, NAN], stats.norm.sf(2, [0, 3])]
    assert logp([1, NAN, 2], emission) == pytest.approx(enumerated(np.array(densities)))


def test_one_step_and_one_state():
    assert logp([1.0], [pm.Normal.dist()], [[1.0]], [1.0]) == pytest.approx(stats.norm.logpdf(1))


def test_invalid_parameters_and_values_are_impossible():
    with pm.Model() as model:
        p = pm.Flat("p", shape=2)
        y = pm.Data("data", [1.0, 2.0])
        HiddenMarkov("y", pm.Poisson.dist([1, 2]), P, p, observed=y)
    function = model.compile_logp(mode=NUMPY)
    assert np.isfinite(function({"p": INITIAL}))
    assert function({"p": INITIAL * 2}) == -np.inf
    y.set_value([1.0, 2.5, 3.0])
    assert function({"p": INITIAL}) == -np.inf


def test_draws_follow_the_chain():
    states = pm.DiracDelta.dist(np.arange(2))
    x = draw(HiddenMarkov.dist(states, np.array([Q, P, Q, P]), INITIAL, lengths=[3, 1], size=20000))
    assert x.shape == (20000, 4)
    assert x[:, 0].mean() == pytest.approx(0.4, abs=0.015)
    for t, to_one in [(1, P[:, 1]), (2, Q[:, 1]), (3, [0.4, 0.4])]:
        np.testing.assert_allclose(
            [x[x[:, t - 1] == s, t].mean() for s in (0, 1)], to_one, atol=0.02
        )


def test_draws_emit_afresh_at_every_step():
    emission = [pm.Normal.dist(0, 1), pm.Normal.dist(100 + 10 * np.arange(4), 1)]
    x = draw(HiddenMarkov.dist(emission, [[0, 1], [1, 0]], [1, 0]), 300)
    np.testing.assert_allclose(x.mean(0), [0, 110, 0, 130], atol=0.25)
    np.testing.assert_allclose(np.cov(x.T), np.eye(4), atol=0.3)


def test_shapes():
    assert HiddenMarkov.dist(normal(), P, shape=(3, 5)).type.shape == (3, 5)
    assert draw(HiddenMarkov.dist(normal(), np.array([[P], [Q], [P]]), n_steps=5)).shape == (3, 5)
    dist = HiddenMarkov.dist(normal(), P, n_steps=5, size=3)
    assert draw(pm.distributions.shape_utils.change_dist_size(dist, 2, True)).shape == (
        2,
        3,
        5,
    )


def test_unobserved_series_follows_its_dims():
    with pm.Model(coords={"site": list("ab"), "time": range(4)}) as model:
        y = HiddenMarkov("y", pm.Poisson.dist([2, 9]), P, dims=("site", "time"))
    assert y.dtype == "int64"
    start = pm.distributions.distribution.support_point(y).eval(mode=NUMPY)
    np.testing.assert_array_equal(start, np.full((2, 4), 2))
    model.set_dim("time", 6, range(6))
    assert draw(y).shape == (2, 6)
    assert "HiddenMarkov" in model.str_repr()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"emission": pm.Normal.dist([0, 1, 2])}, "3 in `emission`, 2 in the rows"),
        ({"emission": pm.Normal.dist()}, "last axis must be the state"),
        (
            {"emission": pm.Normal.dist(np.zeros((5, 2)))},
            "3 in the data or shape, 5 in `emission`",
        ),
        ({"emission": pm.MvNormal.dist(np.zeros(2), np.eye(2))}, "univariate"),
        (
            {"emission": [pm.Normal.dist(), pm.Poisson.dist(1)]},
            "all discrete or all continuous",
        ),
        ({"emission": pm.Poisson.dist([1, 2]), "y": [1, 2.5]}, "holds 2.5"),
        ({"transition": INITIAL}, "must be a matrix"),
        ({"transition": P.T}, "sum to 1"),
        ({"transition": np.array([P] * 5)}, "5 matrices"),
        ({"initial": [0.2, 0.3, 0.5]}, "3 in `initial`"),
        ({"initial": "free"}, "'stationary'"),
        ({"lengths": [2, 2]}, "4 in `lengths`"),
        ({"lengths": [3, 0]}, "positive integers"),
        ({"y": 1.0}, "must be a series"),
        ({"y": []}, "at least one step"),
        ({"y": [0, np.inf]}, "infinite"),
    ],
)
def test_errors(change, message):
    with pytest.raises(ValueError, match=message):
        logp(**{"y": [0, 1, 2]} | change)


def test_errors_of_dist():
    with pytest.raises(ValueError, match="n_steps"):
        HiddenMarkov.dist(normal(), P)
    with pytest.raises(TypeError, match=r"\.dist\(\)"):
        HiddenMarkov.dist(np.zeros(2), P, n_steps=3)


def counts_model(y):
    with pm.Model(coords={"time": range(len(y))}) as model:
        mu = pm.LogNormal("mu", np.log([3, 30]), 0.5)
        HiddenMarkov("y", pm.Poisson.dist(mu), P, INITIAL, observed=y, dims="time")
    return model


def test_jax():
    model, point = counts_model([2, NAN, 28, 31]), {"mu_log__": np.log([3.0, 25.0])}
    for compile_ in (model.compile_logp, model.compile_dlogp):
        np.testing.assert_allclose(compile_(mode="JAX")(point), compile_(mode=NUMPY)(point))


def test_sampling():
    y = np.random.default_rng(0).poisson(np.repeat([4, 25, 4, 25], 20)).astype(float)
    y[::7] = NAN
    interpreted = {"compile_kwargs": {"mode": NUMPY}}
    with counts_model(y):
        idata = pm.sample(
            200,
            chains=2,
            nuts_sampler="nutpie",
            random_seed=1,
            progressbar=False,
            quiet=True,
        )
        few = idata.isel(draw=slice(5))
        prior = pm.sample_prior_predictive(5, random_seed=1, **interpreted)
        posterior = pm.sample_posterior_predictive(few, progressbar=False, **interpreted)
        pm.compute_log_likelihood(few, progressbar=False, **interpreted)

    means = np.nanmean(y.reshape(2, 2, 20), axis=(0, 2))
    np.testing.assert_allclose(idata.posterior["mu"].mean(("chain", "draw")), means, rtol=0.05)
    np.testing.assert_array_equal(idata.observed_data["y"], y)
    assert prior.prior_predictive["y"].shape == (1, 5, 80)
    assert posterior.posterior_predictive["y"].dims == ("chain", "draw", "time")
    assert np.isfinite(posterior.posterior_predictive["y"]).all()
    first = pm.Poisson.dist(few.posterior["mu"].values[0, 0])
    assert few.log_likelihood["y"].values[0, 0] == pytest.approx(logp(y, first))
