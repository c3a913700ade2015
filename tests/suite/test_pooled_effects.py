"""Partially pooled effects, on sequences simulated with NumPy alone and 20% missing."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayeshmm as bh

MODEL = bh.HMM({"n": bh.Poisson(mu="~ (1 | ID)")}, 2, sequence="ID", transition="~ (1 | ID)")
N_SEQUENCES, N_STEPS = 16, 200
LOG_MU, MU_SD = np.log([3.0, 20.0]), 0.25
LOG_ODDS_OF_LEAVING, LEAVING_SD = np.array([-2.0, -1.5]), 0.7


@pytest.fixture(scope="module")
def simulated():
    rng = np.random.default_rng(1)
    effects = rng.normal(size=(2, 2, N_SEQUENCES))
    effects = (effects - effects.mean(axis=2, keepdims=True)) / effects.std(axis=2, keepdims=True)
    mu_effect, leaving_effect = MU_SD * effects[0], LEAVING_SD * effects[1]
    leaving = expit(LOG_ODDS_OF_LEAVING[:, None] + leaving_effect)
    ids, states = np.arange(N_SEQUENCES), [rng.integers(2, size=N_SEQUENCES)]
    for _ in range(N_STEPS - 1):
        states.append(states[-1] ^ (rng.random(N_SEQUENCES) < leaving[states[-1], ids]))
    frame = pd.DataFrame({"ID": ids.repeat(N_STEPS), "state": np.transpose(states).ravel()})
    frame["whole"] = rng.poisson(np.exp(LOG_MU[frame.state] + mu_effect[frame.state, frame.ID]))
    frame["n"] = frame["whole"].mask(rng.random(len(frame)) < 0.2)
    return frame, mu_effect, leaving_effect


def test_fit_says_that_they_are_bayesian_only(simulated):
    with pytest.raises(ValueError, match=r"Bayesian only.*sample"):
        MODEL.fit(simulated[0])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The (effective|chains):bayeshmm.FitWarning")
def test_the_posterior_recovers_them_and_answers_everything(simulated):
    frame, mu_effect, leaving_effect = simulated
    post = MODEL.sample(frame, draws=300, tune=400, chains=2, random_seed=1)
    assert post.summary()["r_hat"].max() < 1.1
    draws = {name: np.concatenate(value.values) for name, value in post.params.items()}
    leaving = np.s_[:, [0, 1], [1, 0]]
    for found, truth in [
        (draws["mu_coef"][..., 0], LOG_MU),
        (draws["mu_effect_sd"], MU_SD),
        (draws["mu_effect"], mu_effect),
        (draws["transition_coef"][leaving][..., 0], LOG_ODDS_OF_LEAVING),
        (draws["transition_effect_sd"][leaving], LEAVING_SD),
        (draws["transition_effect"][leaving], leaving_effect),
    ]:
        assert (np.abs(found.mean(axis=0) - truth) < 4 * found.std(axis=0)).all()
        assert (found.std(axis=0) < 0.6).all()
    assert np.corrcoef(draws["mu_effect"].mean(axis=0).ravel(), mu_effect.ravel())[0, 1] > 0.9

    assert (post.viterbi() == frame["state"]).mean() > 0.9
    imputed, hidden = post.impute(), frame["whole"][frame["n"].isna()].to_numpy()
    assert ((imputed["lower"] <= hidden) & (hidden <= imputed["upper"])).mean() > 0.87
    assert len(post.forecast(3).dropna()) == 3 * N_SEQUENCES
    assert post.residuals(random_seed=1).std() == pytest.approx(1, abs=0.05)
