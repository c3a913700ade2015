"""Forbidden moves, known states and nested states, and the numbering that they pin down."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp
from truth import D, M, enumerate_paths, exact_loglik, exact_probs, ingredients, with_gaps

import bayeshmm as bh

nan = np.nan
ONWARD = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 1]], dtype=bool)
NOISE = np.random.default_rng(0).normal(size=120)
# The levels fall, so numbering the states by their means would reverse them.
FALLING = NOISE + np.repeat([12.0, 6.0, 0.0], 40)

short_stays = pytest.mark.filterwarnings("ignore:.*replicates:bayeshmm.FitWarning")


def test_forbidden_moves_equal_enumeration():
    params = {
        "initial": [0.7, 0.3, 0.0],
        "transition": [[0.6, 0.4, 0], [0, 0.8, 0.2], [0, 0, 1]],
        "mu": [3.0, 0.0, 1.0],
        "sigma": [1.0, 1.0, 2.0],
    }
    y = [0.2, 2.9, nan, 0.1, 3.5, nan, 1.0]
    fit = bh.HMM(bh.Normal(), 3, transition=ONWARD).evaluate(y, params)
    paths, joint = enumerate_paths(*ingredients(y, params))
    assert fit.loglik == pytest.approx(logsumexp(joint), abs=1e-10)
    assert_allclose(fit.state_probs(), exact_probs(*ingredients(y, params)), atol=1e-10)
    assert fit.viterbi().tolist() == paths[joint.argmax()].tolist()
    assert set(np.diff(fit.sample_states(500, random_seed=0)).ravel()) == {0, 1}


def test_parameters_that_make_a_forbidden_move_are_refused():
    with pytest.raises(ValueError, match="forbids"):
        bh.HMM(bh.Normal(), 2, transition=[[1, 1], [0, 1]]).evaluate(D, M)


@short_stays
@pytest.mark.parametrize("method", ["baum-welch", "em-viterbi"])
def test_a_change_point_model_keeps_its_states_in_order_of_time(method):
    model = bh.HMM(bh.Normal(), 3, transition=ONWARD, initial=[1, 0, 0])
    fit = model.fit(with_gaps(FALLING, [100]), method=method, random_seed=0)
    assert fit.viterbi().tolist() == np.repeat([0, 1, 2], 40).tolist()
    assert_allclose(fit.params["transition"].values.diagonal(), [39 / 40, 39 / 40, 1], atol=1e-3)
    assert fit.n_params == 8
    assert "transition[0, 2]" not in fit.summary().index

    draws = fit.bootstrap(60, random_seed=1).idata["posterior"]
    assert (draws["transition"].values[..., ~ONWARD] == 0).all()
    assert (draws["mu"].diff("state") < 0).all()


def labelled(y):
    """The first value is known to be in state 0, and the last in state 1."""
    return pd.DataFrame({"y": y, "label": pd.Series({0: 0, len(y) - 1: 1})}, index=range(len(y)))


SWITCHING = NOISE + np.repeat([8.0, 0.0] * 4, 15)
TOLD_APART = {
    "fixed start": (bh.HMM(bh.Normal(), 2, initial=[0.99, 0.01]), SWITCHING),
    "fixed value": (bh.HMM(bh.Normal(mu=[8.0, None]), 2), SWITCHING),
    "forbidden move": (
        bh.HMM(bh.Normal(), 2, transition=[[1, 1], [0, 1]]),
        np.sort(D)[::-1] + NOISE[:40],
    ),
    "known states": (bh.HMM(bh.Normal(), 2, known_states="label"), labelled(SWITCHING)),
}


@short_stays
@pytest.mark.parametrize("name", TOLD_APART)
def test_states_that_a_constraint_tells_apart_are_never_swapped(name):
    model, data = TOLD_APART[name]
    fit, free = model.fit(data, random_seed=0), bh.HMM(bh.Normal(), 2).fit(SWITCHING, random_seed=0)
    boot = fit.bootstrap(50, random_seed=1)
    assert fit.params["mu"][0] > fit.params["mu"][1] + 5
    assert (boot.idata["posterior"]["mu"].diff("state") < 0).all()
    assert fit.align(free).params.equals(fit.params)
    assert boot.align(free).params.equals(boot.params)
    assert free.align(fit).params["mu"][0] > 5


def test_states_that_a_constraint_treats_alike_are_still_ordered_by_mean():
    ladder = [[1, 1, 0], [1, 1, 1], [0, 1, 1]]
    y = NOISE + np.repeat([12.0, 6, 0, 6, 12, 6], 20)
    for seed in range(4):
        fit = bh.HMM(bh.Normal(), 3, transition=ladder).fit(y, random_seed=seed)
        assert_allclose(fit.params["mu"], [0, 6, 12], atol=0.5)


def test_known_states_rule_out_the_other_paths():
    y, known = [0.2, 2.9, nan, 0.1, 3.5, 1.5], [nan, 0, 1, nan, nan, 0]
    table, *chain = ingredients(y, M)
    table[2] = 0.0
    table[[1, 2, 5], [1, 0, 1]] = -np.inf
    data = pd.DataFrame({"y": y, "label": known})
    fit = bh.HMM(bh.Normal(), 2, known_states="label").evaluate(data, M)
    paths, joint = enumerate_paths(table, *chain)
    assert fit.loglik == pytest.approx(exact_loglik(table, *chain), abs=1e-10)
    assert_allclose(fit.state_probs(), exact_probs(table, *chain), atol=1e-10)
    assert fit.viterbi().tolist() == paths[joint.argmax()].tolist()
    assert (fit.sample_states(200, random_seed=0)[[1, 2, 5]] == [0, 1, 0]).all(axis=None)
    assert_allclose(fit.impute()[["mean", "sd"]], [[3, 1]])
    assert fit.with_data(data["y"]).loglik == pytest.approx(exact_loglik(*ingredients(y, M)))


def test_with_every_state_known_the_fit_is_counting():
    series = bh.HMM(bh.Normal(), 2).simulate({**M, "mu": [1.0, 0.0]}, 200, random_seed=1)
    fit = bh.HMM(bh.Normal(), 2, known_states="state").fit(series, random_seed=0)
    by_state, states = series.groupby("state")["y"], series["state"].to_numpy()
    assert_allclose(fit.params["mu"], by_state.mean())
    assert_allclose(fit.params["sigma"], by_state.std(ddof=0))
    assert_allclose(
        fit.params["transition"], pd.crosstab(states[:-1], states[1:], normalize="index")
    )


@pytest.mark.parametrize("label", [2, -1, 0.5])
def test_a_known_state_that_does_not_exist_is_refused(label):
    data = pd.DataFrame({"y": D, "label": [nan] * 7 + [label] + [nan] * 32})
    with pytest.raises(ValueError, match=r"'label'.*row 7"):
        bh.HMM(bh.Normal(), 2, known_states="label").fit(data)


def test_known_states_that_need_a_forbidden_move_are_refused():
    model = bh.HMM(bh.Normal(), 2, transition=[[1, 1], [0, 1]], known_states="label")
    with pytest.raises(ValueError, match="row 39"):
        model.fit(labelled(D).assign(label=lambda frame: 1 - frame["label"]), random_seed=0)


NESTED = {
    "regime_initial": np.array([0.3, 0.7]),
    "regime_transition": np.array([[0.8, 0.2], [0.35, 0.65]]),
    "inner_initial": np.array([[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]]),
    "inner_transition": np.random.default_rng(1).dirichlet(np.ones(3), (2, 3)),
    "mu": np.array([0.0, 2.0, 4.0, 1.0, 3.0, 6.0]),
    "sigma": np.array([1.0, 1.5, 1.0, 0.7, 1.0, 2.0]),
}


def nested_paths(y):
    """(paths, T, 2) regimes and substates, and each path's joint probability with the data."""
    paths = np.array(list(product(product(range(2), range(3)), repeat=len(y))))
    regime, inner = paths[..., 0], paths[..., 1]
    joint = (
        NESTED["regime_initial"][regime[:, 0]] * NESTED["inner_initial"][regime[:, 0], inner[:, 0]]
    )
    for t in range(1, len(y)):
        joint *= NESTED["regime_transition"][regime[:, t - 1], regime[:, t]]
        joint *= np.where(
            regime[:, t] == regime[:, t - 1],
            NESTED["inner_transition"][regime[:, t], inner[:, t - 1], inner[:, t]],
            NESTED["inner_initial"][regime[:, t], inner[:, t]],
        )
    state = 3 * regime + inner
    densities = stats.norm.pdf(y, NESTED["mu"][state], NESTED["sigma"][state])
    return paths, joint * np.nanprod(densities, axis=1)


@pytest.mark.parametrize(("level", "axis", "size"), [("regime", 0, 2), ("substate", 1, 3)])
def test_nested_states_read_at_either_level_equal_enumeration(level, axis, size):
    y = np.array([0.3, 5.5, nan, 2.2, 3.9])
    fit, (paths, joint) = bh.HMM(bh.Normal(), (2, 3)).evaluate(y, NESTED), nested_paths(y)
    probs = np.einsum("p,ptk->tk", joint / joint.sum(), np.eye(size)[paths[..., axis]])
    assert fit.loglik == pytest.approx(np.log(joint.sum()), abs=1e-10)
    assert fit.n_params == 1 + 2 + 4 + 12 + 12
    assert_allclose(fit.state_probs(level=level), probs, atol=1e-10)
    assert fit.viterbi(level=level).tolist() == paths[joint.argmax(), :, axis].tolist()
    drawn = fit.sample_states(10_000, level=level, random_seed=0)
    assert_allclose(np.eye(size)[drawn].mean(axis=0), probs, atol=0.02)
    assert_allclose(fit.params["regime_dwell_time"], [1 / 0.2, 1 / 0.35])
    assert_allclose(fit.params["regime_stationary"], [0.35 / 0.55, 0.2 / 0.55])


def test_aligning_nested_states_moves_whole_regimes():
    model, inner = bh.HMM(bh.Normal(), (2, 3)), [2, 0, 1]
    order = [5, 3, 4, 2, 0, 1]
    shuffled = {
        "regime_initial": NESTED["regime_initial"][::-1],
        "regime_transition": NESTED["regime_transition"][::-1, ::-1],
        "inner_initial": NESTED["inner_initial"][::-1][:, inner],
        "inner_transition": NESTED["inner_transition"][::-1][:, inner][:, :, inner],
        "mu": NESTED["mu"][order],
        "sigma": NESTED["sigma"][order],
    }
    y = model.simulate(NESTED, 3_000, random_seed=2)["y"]
    aligned = model.evaluate(y, shuffled).align(model.evaluate(y, NESTED))
    for name, value in NESTED.items():
        assert_allclose(aligned.params[name], value, err_msg=name)


def test_levels_need_nested_states():
    with pytest.raises(ValueError, match="nested"):
        bh.HMM(bh.Normal(), 2).evaluate(D, M).viterbi(level="regime")
