"""What holds for any model, any pattern of gaps and any scale."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from truth import enumerate_paths, exact_loglik, exact_probs, ingredients

import bayeshmm as bh

# Small random data often leaves a state thin, which is not what these tests are about.
pytestmark = pytest.mark.filterwarnings("ignore::bayeshmm.FitWarning")


def examples(n):
    return settings(max_examples=n, derandomize=True, deadline=None, database=None)


class Problem(NamedTuple):
    model: bh.HMM
    params: dict
    sequences: list


@st.composite
def problems(draw, lengths, families=("Normal", "Poisson"), initials=("free",), most_states=4):
    """A model with some zeros among its probabilities, and series from it with gaps."""
    family, n = draw(st.sampled_from(families)), draw(st.integers(1, most_states))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kept = rng.random((n + 1, n)) >= draw(st.sampled_from([0, 0.4]))
    chain = rng.dirichlet(np.ones(n), n + 1) * (kept | np.eye(n + 1, n, dtype=bool))
    chain[-1, 0] += 0.01
    chain /= chain.sum(axis=1, keepdims=True)
    params = {"transition": chain[:-1], "initial": chain[-1]}
    if family == "Normal":
        scale, apart = 10.0 ** draw(st.integers(-8, 8)), draw(st.sampled_from([0.5, 3, 300]))
        params["mu"] = scale * apart * rng.normal(size=n)
        params["sigma"] = scale * rng.lognormal(0, 0.5, n)
    elif family == "Poisson":
        params["mu"] = 10.0 ** draw(st.integers(0, 4)) * rng.lognormal(size=n)
    else:
        params["p"] = rng.dirichlet(np.ones(3), n)
    model, missing = bh.HMM(getattr(bh, family)(), n), draw(st.sampled_from([0, 0.2, 0.6]))
    sequences = [
        model.simulate(params, size, random_seed=rng)["y"].where(rng.random(size) >= missing)
        for size in draw(st.lists(lengths, min_size=1, max_size=3))
    ]
    model = bh.HMM(model.emission, n, initial=draw(st.sampled_from(initials)))
    return Problem(model, params, sequences)


def fittable(problem):
    values = pd.concat(problem.sequences).dropna()
    return len(values) >= 5 * problem.model.n_states and values.nunique() >= 3


SHORT, LONGER = st.integers(1, 6), st.integers(30, 70)
ALL = ("Normal", "Poisson", "Categorical")


@examples(120)
@given(problems(SHORT), st.booleans())
def test_answers_equal_enumeration(problem, reverse):
    model, params, sequences = problem
    # Read backwards, a series can be far from anything that its model would produce.
    sequences = [pd.Series(y.to_numpy()[:: -1 if reverse else 1]) for y in sequences]
    fit, each = model.evaluate(sequences, params), [ingredients(y, params) for y in sequences]
    assert fit.loglik == pytest.approx(sum(exact_loglik(*e) for e in each), rel=1e-10, abs=1e-8)
    assert_allclose(fit.state_probs(), np.vstack([exact_probs(*e) for e in each]), atol=1e-8)
    for index, own in enumerate(each):
        paths, joint = enumerate_paths(*own)
        (found,) = joint[(paths == fit.viterbi().loc[index].to_numpy()).all(axis=1)]
        assert found == pytest.approx(joint.max(), rel=1e-10, abs=1e-8)


@examples(40)
@given(problems(LONGER, ALL, ("free", "stationary")))
def test_em_never_falls(problem):
    assume(fittable(problem))
    model, _, sequences = problem
    start = model.fit(sequences, n_starts=1, max_iter=1, random_seed=0)
    path = [
        model.fit(sequences, start=start, max_iter=n, tol=0).loglik for n in (1, 2, 3, 4, 7, 20)
    ]
    assert (np.diff([start.loglik, *path]) > -1e-7).all()


@examples(25)
@given(problems(LONGER, ["Normal"], most_states=3), st.integers(-9, 9), st.floats(-1e4, 1e4))
def test_units_change_nothing_else(problem, exponent, shift):
    assume(fittable(problem))
    (model, params, sequences), scale = problem, 10.0**exponent
    origin = shift * params["sigma"][0]
    fit = model.fit(sequences, n_starts=3, random_seed=0)
    other = model.fit([scale * (y + origin) for y in sequences], n_starts=3, random_seed=0)
    assert other.loglik + fit.n_obs * np.log(scale) == pytest.approx(fit.loglik, abs=1e-3)
    assert other.collapsed == fit.collapsed
    assert_allclose(other.state_probs(), fit.state_probs(), atol=0.01)
    assert_allclose(other.params["sigma"] / scale, fit.params["sigma"], rtol=0.01)


@examples(25)
@given(problems(LONGER, ["Categorical"], most_states=3), st.permutations(["b", "c", "a"]))
def test_category_names_change_nothing_else(problem, names):
    assume(fittable(problem))
    model, _, sequences = problem
    fit = model.fit(sequences, n_starts=3, random_seed=0)
    renamed = [y.map(dict(enumerate(names))) for y in sequences]
    other = model.fit(renamed, n_starts=3, random_seed=0)
    assert other.loglik == pytest.approx(fit.loglik, abs=1e-4)
    assert_allclose(other.params["p"].sel(category=list(names)), fit.params["p"], atol=0.01)
    assert_allclose(other.state_probs(), fit.state_probs(), atol=0.01)


@examples(40)
@given(
    problems(st.integers(1, 50), ALL, ("free", "stationary")),
    st.sampled_from(["baum-welch", "em-viterbi"]),
)
def test_nan_appears_only_where_a_value_does_not_exist(problem, method):
    assume(fittable(problem))
    model, _, sequences = problem
    options = {"n_starts": 2, "max_iter": 200, "step_size": 5, "inner_iter": 1}
    fit = model.fit(sequences, method=method, random_seed=0, **options)
    boot, gaps = fit.bootstrap(4, random_seed=0), pd.concat(sequences).isna().to_numpy()
    assert np.isfinite([fit.loglik, fit.aic, fit.bic, fit.icl]).all()
    assert fit.summary().notna().all(axis=None)
    if boot.n_complete:
        assert not any(v.isnull().any() for v in boot.idata["posterior"].data_vars.values())
    for result in [fit, boot][: 1 + bool(boot.n_complete)]:
        predicted = result.one_step()
        assert (predicted.pop("log_score").isna() == gaps).all()
        assert (result.residuals().isna() == gaps).all()
        answers = [result.state_probs(), result.impute(), result.forecast(2), predicted]
        answers += [result.sample_missing(2), result.sample_states(2), result.viterbi()]
        assert not any(answer.isna().to_numpy().any() for answer in answers)
