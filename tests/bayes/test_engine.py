"""The engine against PyMC's own density and a posterior known in closed form."""

import _thread
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numba.core import event
from pytensor.compile.mode import Mode

from bayeshmm import parallel
from bayeshmm.bayes.engine import Engine
from bayeshmm.bayes.likelihood import hmm_loglik

SHORT = {"draws": 50, "tune": 100, "seed": 1, "progressbar": False}
ENDLESS = {"draws": 10**6, "tune": 100, "seed": 1, "progressbar": None}


def series(n_steps, level=10.0, seed=0):
    """Alternating blocks so far apart that the states are as good as observed."""
    states = np.arange(n_steps) // 10 % 2
    y = np.random.default_rng(seed).normal(np.where(states, level, -level))
    return {"y": y, "rows": np.arange(n_steps), "ends": [n_steps]}


def build():
    y = pytensor.shared(np.zeros(1), name="y")
    rows = pytensor.shared(np.zeros(1, "int32"), name="rows")
    ends = pytensor.shared(np.ones(1, "int64"), name="ends")
    scale = pytensor.shared(np.array(20.0), name="scale")
    with pm.Model(coords={"state": [0, 1]}, check_bounds=False) as model:
        mu = pm.Normal("mu", 0, scale, dims="state")
        stay = pm.Uniform("stay")
        log_transition = pt.log(pt.where(np.eye(2, dtype=bool), stay, 1 - stay))
        table = -0.5 * (y - mu[:, None]) ** 2
        loglik = hmm_loglik(table, rows, np.log([0.5, 0.5]), log_transition[None], [], ends)
        pm.Potential("loglik", loglik)
    outputs = {
        "mu": mu,
        "stay": stay,
        "share": pt.special.softmax(mu / scale),
        "scale": scale,
    }
    return model, outputs


@pytest.fixture(scope="module")
def engine():
    return Engine(*build())


@pytest.fixture(scope="module")
def starts(engine):
    return engine.unconstrain({"mu": [[-9, 9], [-11, 11], [-10, 9]], "stay": [0.5, 0.8, 0.9]})


def test_unconstrain(starts):
    np.testing.assert_allclose(starts, [[-9, 9, 0], [-11, 11, np.log(4)], [-10, 9, np.log(9)]])


def test_logp_is_the_models(engine, starts):
    model, _ = build()
    data = series(30) | {"scale": 5.0}
    logp = model.logp()
    for x in pytensor.graph.graph_inputs([logp]):
        if x.name in data:
            x.set_value(np.array(data[x.name], dtype=x.dtype))
    with pytensor.config.change_flags(cxx=""):
        function = pytensor.function(model.value_vars, logp, mode=Mode("py", None))
        expected = [function(x[:2], x[2]) for x in starts]
    np.testing.assert_allclose(engine.logp(starts, data), expected)
    assert engine.logp([[np.nan, 0, 0]], data) == -np.inf


def test_draws_follow_the_exact_posterior(engine, starts):
    data = series(40)
    values, stats = engine.sample(starts, data, draws=1500, tune=300, seed=2, progressbar=False)

    low, precision = data["y"] < 0, 20 + 1 / 20**2
    means = [data["y"][low].sum() / precision, data["y"][~low].sum() / precision]
    np.testing.assert_allclose(values["mu"].mean((0, 1)), means, atol=0.02)
    np.testing.assert_allclose(values["mu"].std((0, 1)), precision**-0.5, rtol=0.06)
    assert values["stay"].mean() == pytest.approx(37 / 41, abs=0.005)
    odds = values["share"][..., 1] / values["share"][..., 0]
    np.testing.assert_allclose(np.log(odds), np.diff(values["mu"])[..., 0] / 20)
    np.testing.assert_array_equal(values["scale"], np.full((3, 1500), 20.0))

    assert {"energy", "tree_depth", "n_steps", "step_size", "acceptance_rate"} < set(stats)
    assert {x.shape for x in stats.values()} == {(3, 1500)}
    assert stats["diverging"].dtype == bool
    last = engine.unconstrain({name: values[name][:, -1] for name in ("mu", "stay")})
    np.testing.assert_allclose(stats["lp"][:, -1], engine.logp(last, data))


def test_each_chain_stays_in_the_mode_it_starts_in(engine):
    mu = np.array([[-10, 10], [10, -10], [10, -10], [-10, 10], [10, -10]])
    starts = engine.unconstrain({"mu": mu, "stay": [0.9] * 5})
    values, _ = engine.sample(starts, series(200), cores=2, **SHORT)
    np.testing.assert_allclose(values["mu"].mean(1), mu, atol=0.5)


def test_start_with_a_zero_gradient(engine):
    data = {"y": [-10.0, 10.0], "rows": [0, 1], "ends": [1, 2]}
    values, _ = engine.sample([[-9, 9, 0]], data, **SHORT)
    assert values["stay"].std() > 0.1


def test_the_seed_alone_fixes_the_draws(engine, starts):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    one, _ = engine.sample(starts[[0, 0]], series(40), cores=1, **SHORT)
    two, _ = engine.sample(starts[[0, 0]], series(40), cores=2, **SHORT)
    other, _ = engine.sample(starts[[0, 0]], series(40), **SHORT | {"seed": 2})
    np.testing.assert_array_equal(one["mu"], two["mu"])
    assert not np.array_equal(one["mu"], other["mu"])
    assert not np.array_equal(*one["mu"])
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_other_data_needs_no_compilation(engine, starts):
    engine.sample(starts, series(40), **SHORT)
    with event.install_recorder("numba:compiler_lock") as recorder:
        values, _ = engine.sample(starts, series(333, level=8) | {"scale": 30}, **SHORT)
    assert recorder.buffer == []
    np.testing.assert_allclose(values["mu"].mean((0, 1)), [-8, 8], atol=0.3)
    assert (values["scale"] == 30).all()


def test_the_same_model_again_is_loaded_from_disk(engine, starts):
    with event.install_recorder("numba:compile") as recorder:
        again = Engine(*build())
    assert recorder.buffer == []
    np.testing.assert_array_equal(again.logp(starts, series(20)), engine.logp(starts, series(20)))


def test_threads_keep_their_own_data(engine, starts):
    def run(level):
        data = series(10 * level, level) | {"scale": 3 * level}
        return engine.sample(starts, data, **SHORT)[0]["share"]

    levels = range(7, 15)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, levels))
    np.testing.assert_array_equal(together, [run(level) for level in levels])


def test_ctrl_c_is_raised_and_stops_the_chains(engine, starts, monkeypatch):
    before = set(threading.enumerate())
    monkeypatch.setattr(parallel, "checkpoint", _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        engine.sample(starts, series(5000), cores=2, **ENDLESS)
    assert set(threading.enumerate()) <= before


def test_progress_bar(engine, starts, capsys):
    engine.sample(starts, series(40), **SHORT | {"progressbar": True})
    assert "Sampling" in capsys.readouterr().err


def test_options_reach_nutpie(engine, starts):
    _, stats = engine.sample(starts, series(40), maxdepth=1, **SHORT)
    assert stats["tree_depth"].max() == 1


def test_bad_input(engine, starts):
    with pytest.raises(ValueError, match="Chain 1 cannot start"):
        engine.sample([[0, 1, 0], [np.inf, 0, 0]], series(20), **SHORT)
    with pytest.raises(ValueError, match=r"shape \(any, 3\)"):
        engine.logp(starts[0], series(20))
    with pytest.raises(ValueError, match="'y' must have 1 axes"):
        engine.logp(starts, {"y": np.zeros((2, 2))})
    with pytest.raises(ValueError, match="at least 1"):
        engine.sample(starts, series(20), cores=0, **SHORT)
    with pytest.raises(ValueError, match="stay"):
        engine.unconstrain({"mu": [[0, 1]]})
    with pm.Model() as model, pytest.raises(ValueError, match="discrete"):
        Engine(model, {"n": pm.Poisson("n", 1)})
