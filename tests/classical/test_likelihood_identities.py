"""The other likelihoods and criteria of Liao (2021)."""

from itertools import pairwise

import algorithm_one
import numpy as np
import pytest
from scipy.special import logsumexp
from truth import M, exact_loglik, forward_loglik, ingredients, log_messages, with_gaps

import bayeshmm as bh

MARKET = {
    "initial": np.array([0.35, 0.1, 0.55]),
    "transition": np.array([[0.3, 0.1, 0.6], [0.4, 0.1, 0.5], [0.1, 0.2, 0.7]]),
    "p": np.array([[0.5, 0.5], [0.25, 0.75], [0.8, 0.2]]),
}
COUNTS = {"initial": [0.3, 0.7], "transition": [[0.6, 0.4], [0.3, 0.7]], "mu": [1.4, 6.3]}
NORMAL = bh.HMM(bh.Normal(), 2)


def test_the_market_example_decodes_as_bull_bull_bear():
    model = bh.HMM(bh.Categorical(categories=["rise", "fall"]), 3)
    fit = model.evaluate(["rise", "rise", "fall"], MARKET)
    assert fit.viterbi().tolist() == [2, 2, 1]
    assert fit.icl == pytest.approx(-2 * np.log(0.03696) + fit.n_params * np.log(3))


@pytest.mark.parametrize("missing", [[4], [0, 1], [3, 4, 5, 6, 9], [10, 11], [1, 3, 5, 7]])
@pytest.mark.parametrize(
    ("family", "params"),
    [(bh.Normal(), {**M, "sigma": [1.5, 0.9]}), (bh.Poisson(), COUNTS)],
    ids=["Normal", "Poisson"],
)
def test_pseudo_likelihood_fills_each_gap_from_the_forward_probabilities(family, params, missing):
    sequences = [with_gaps([0, 5, 1, 4, 3, 0, 2, 7, 1, 2, 6, 0], missing), [np.nan, 8, np.nan]]
    expected = 0.0
    for y in map(np.array, sequences):
        for t in np.flatnonzero(np.isnan(y)):
            y[t] = algorithm_one.next_value(params, y[:t], np.sum)
        expected += exact_loglik(*ingredients(y, params))
    fit = bh.HMM(family, 2).evaluate(sequences, params)
    assert fit.pseudo_loglik == pytest.approx(expected, abs=1e-6)


def test_pseudo_likelihood_without_gaps_is_the_likelihood():
    fit = NORMAL.evaluate([0.0, 1.5, 3.0], M)
    assert fit.pseudo_loglik == pytest.approx(fit.loglik)


def test_criteria_by_states_count_states_and_observed_steps():
    y = with_gaps(bh.datasets.earthquakes(), slice(40, 47))
    selection = bh.select(bh.HMM(bh.Poisson(), 1), y, [1, 2, 3], random_seed=0)
    for n, fit in selection.fits.items():
        deviance = -2 * forward_loglik(*ingredients(y, fit.params))
        expected = [deviance + 2 * n, deviance + 2 * n * np.log(100)]
        assert [fit.aic_states, fit.bic_states] == pytest.approx(expected)
        assert selection.table.loc[n, ["aic_states", "bic_states"]].tolist() == pytest.approx(
            expected
        )


@pytest.mark.parametrize("missing", [[], [3], [2, 3, 4, 5, 8]])
def test_complete_likelihood_less_the_paths_probability_is_the_likelihood(missing):
    """Algorithm 2, along any possible path, with matrix powers across the gaps."""
    y = with_gaps([0.3, 2.5, 3.1, -0.2, 1.4, 0.1, 2.2, 3.9, 1.0, -0.7], missing)
    fit, (table, initial, transition) = NORMAL.evaluate(y, M), ingredients(y, M)
    _, beta = log_messages(table, initial, transition)
    seen = np.flatnonzero(~np.isnan(y))
    for path in [fit.viterbi().to_numpy(), *fit.sample_states(3, random_seed=0).to_numpy()]:
        complete = np.log(initial[path[0]]) + table[0, path[0]]
        given_data = np.log(fit.state_probs().iloc[0, path[0]])
        for s, t in pairwise(seen):
            onward = np.log(np.linalg.matrix_power(transition, t - s)[path[s]]) + table[t]
            complete += onward[path[t]]
            given_data += (onward + beta[t])[path[t]] - logsumexp(onward + beta[t])
        assert complete - given_data == pytest.approx(fit.loglik, abs=1e-10)
        assert -2 * (complete - given_data) + 4 * np.log(len(seen)) == pytest.approx(fit.bic_states)


@pytest.mark.parametrize("missing", [[], [2, 3, 4, 5], [0, 5, 6, 7, 8, 11]])
def test_the_chain_of_pairs_has_the_same_likelihood(missing):
    """Section 2.3.2: a state is two successive states, and an observation two values."""
    y = with_gaps([0, 0, 1, 0, 1, 1, 1, 0, 0, 1, 0, 0], missing)
    a, (earlier, later) = MARKET["transition"], np.divmod(np.arange(9), 3)
    pairs = {
        "initial": MARKET["initial"][earlier] * a[earlier, later],
        "transition": a[later[:, None], earlier] * a[earlier, later],
        "odd_p": MARKET["p"][earlier],
        "even_p": MARKET["p"][later],
    }
    family = bh.Categorical(categories=[0, 1])
    paired = bh.HMM({"odd": family, "even": family}, 9).evaluate(y.reshape(-1, 2), pairs)
    plain = bh.HMM(family, 3).evaluate(y, MARKET)
    assert paired.loglik == pytest.approx(plain.loglik, abs=1e-10)
    by_pair = paired.state_probs().to_numpy().reshape(-1, 3, 3)
    np.testing.assert_allclose(by_pair.sum(axis=2), plain.state_probs()[::2], atol=1e-10)
