"""`HMM.sample` and `HMM.to_pymc`: mixing, reuse of the compiled model, and the user's priors."""

import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numba.core import event
from numpy.testing import assert_allclose
from scipy import optimize, stats
from truth import M, forward_loglik, ingredients, with_gaps

import bayeshmm as bh
from bayeshmm.bayes.engine import Engine

QUAKES, POISSON = bh.datasets.earthquakes(), bh.HMM(bh.Poisson(), 3)
short_runs = pytest.mark.filterwarnings("ignore::bayeshmm.FitWarning")


@pytest.mark.slow
def test_the_earthquake_posterior_mixes_for_nine_seeds_in_ten():
    sound = 0
    for seed in range(10):
        with warnings.catch_warnings(action="ignore", category=bh.FitWarning):
            tree = POISSON.sample(QUAKES, random_seed=seed).idata
        r_hat = az.rhat(tree["posterior"].to_dataset()[["mu", "transition", "initial"]])
        mixed = all(value.max() <= 1.01 for value in r_hat.values())
        sound += mixed and not tree["sample_stats"]["diverging"].any()
    assert sound >= 9


@short_runs
def test_other_data_of_any_length_compiles_nothing(monkeypatch):
    POISSON.sample(QUAKES, draws=20, tune=50, random_seed=0)
    params = {"transition": 0.85 * np.eye(3) + 0.05, "initial": np.ones(3) / 3, "mu": [50, 90, 150]}
    y = with_gaps(POISSON.simulate(params, 700, random_seed=0)["y"], slice(100, 130)).to_numpy()
    monkeypatch.setattr(Engine, "__init__", lambda *_: pytest.fail("The model was built again."))
    for data in (y, [y[:333], y[333:600]]):
        with event.install_recorder("numba:compile") as recorder:
            post = POISSON.sample(data, draws=50, tune=100, chains=2, random_seed=0)
        assert recorder.buffer == []
        assert_allclose(post.params["mu"].median(["chain", "draw"]), params["mu"], rtol=0.05)


@pytest.mark.slow
def test_a_conjugate_prior_gives_the_known_posterior():
    y = [3, 5, np.nan, 2, 7]
    post = bh.HMM(bh.Poisson(), 1).sample(y, priors={"mu": pm.Gamma.dist(20, 2)}, random_seed=1)
    draws, exact = post.params["mu"].values.ravel(), stats.gamma(20 + 17, scale=1 / (2 + 4))
    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    assert_allclose(exact.cdf(np.quantile(draws, levels)), levels, atol=0.035)


@pytest.mark.slow
@short_runs
def test_a_prior_that_tells_states_apart_stops_their_relabelling():
    model = bh.HMM(bh.Normal(), 2)
    y = model.simulate(M, 200, random_seed=1)["y"]
    post = model.sample(y, priors={"mu": pm.Normal.dist([3.0, 0.0], 1.0)}, random_seed=1)
    assert (post.params["mu"].diff("state") < -2).all()
    assert post.align(model.fit(y, random_seed=0)).params.equals(post.params)


@pytest.mark.slow
@short_runs
def test_the_posterior_of_a_change_point_keeps_its_states_in_order_of_time():
    model = bh.HMM(bh.Normal(), 2, initial=[1, 0], transition=[[1, 1], [0, 1]])
    y = np.random.default_rng(0).normal(np.repeat([9.0, 0.0], 30))
    post = model.sample(y, draws=300, chains=2, random_seed=1)
    assert (post.params["mu"].diff("state") < -7).all()
    assert (post.params["transition"].sel(state=1) == [0, 1]).all()


@pytest.mark.parametrize(
    ("priors", "error", "message"),
    [
        ({"mus": pm.Gamma.dist(2, 1)}, ValueError, "Did you mean 'mu'"),
        ({"mu": 3.0}, TypeError, r"\.dist\(\)"),
        ({"mu": pm.Gamma.dist([1, 2], 1)}, ValueError, "shape"),
        ({"transition": pm.Beta.dist(1, 1)}, ValueError, "shape"),
    ],
)
def test_priors_that_do_not_fit_the_model_are_refused(priors, error, message):
    with pytest.raises(error, match=message):
        POISSON.sample(QUAKES, priors=priors)


@pytest.mark.slow
@short_runs
def test_to_pymc_has_the_log_density_that_sample_uses(monkeypatch):
    calls, sample = [], Engine.sample

    def spy(engine, starts, data, **options):
        calls.append((engine, starts, data))
        return sample(engine, starts, data, **options)

    monkeypatch.setattr(Engine, "sample", spy)
    y = [with_gaps(QUAKES.to_numpy()[:60], [0, 30, 31]), QUAKES.to_numpy()[60:]]
    POISSON.sample(y, draws=10, tune=10, random_seed=0)
    ((engine, starts, data),), model = calls, POISSON.to_pymc(y)
    shapes = {name: value.shape for name, value in model.initial_point().items()}
    cuts = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])[:-1]
    reported = model.replace_rvs_by_values([model[n] for n in ("mu", "initial", "transition")])
    evaluate = model.compile_fn([model.logp(), model.varlogp, *reported], inputs=model.value_vars)

    positions = starts + np.random.default_rng(0).normal(size=starts.shape)
    for position, expected in zip(positions, engine.logp(positions, data), strict=True):
        parts = zip(shapes.items(), np.split(position, cuts), strict=True)
        logp, prior, *values = evaluate({name: x.reshape(shape) for (name, shape), x in parts})
        params = dict(zip(("mu", "initial", "transition"), values, strict=True))
        assert logp == pytest.approx(expected, abs=1e-8)
        assert logp - prior == pytest.approx(
            sum(forward_loglik(*ingredients(s, params)) for s in y)
        )


@pytest.mark.slow
def test_partly_missing_rows_give_the_gradient_of_finite_differences():
    y = np.random.default_rng(0).normal(np.repeat([[0, 0], [3, 3]], 10, axis=0))
    y[[1, 12], 0], y[[2, 15], 1], y[7] = np.nan, np.nan, np.nan
    model = bh.HMM(bh.MvNormal(), 2).to_pymc(y)
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    size = sum(value.size for value in model.initial_point().values())
    x = np.random.default_rng(1).normal(0, 0.5, size)
    differences = optimize.approx_fprime(x, lambda x: float(function(x)[0]), 1e-7)
    assert np.isfinite(differences).all()
    assert_allclose(function(x)[1], differences, rtol=1e-3, atol=1e-3)


@short_runs
def test_a_default_run_that_fails_its_checks_is_repeated_with_smaller_steps(monkeypatch):
    monkeypatch.setattr("bayeshmm.results.convergence._LEAST_ESS_PER_CHAIN", 10_000)
    chosen = POISSON.sample(QUAKES, draws=1_000, chains=2, random_seed=1)
    repeated = POISSON.sample(QUAKES, chains=2, random_seed=1)
    assert repeated.params.sizes == chosen.params.sizes
    assert_allclose(repeated.summary()["estimate"][:3], chosen.summary()["estimate"][:3], rtol=0.02)
    steps = [float(post.idata["sample_stats"]["step_size"].mean()) for post in (repeated, chosen)]
    assert steps[0] < 0.8 * steps[1]
