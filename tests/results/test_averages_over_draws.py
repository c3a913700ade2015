"""A result with draws answers with the average of its draws' answers."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logsumexp
from truth import D, M, distribution, exact_path_probs, exact_probs, ingredients, with_gaps

import bayeshmm as bh

nan = np.nan
MODEL = bh.HMM(bh.Normal(), 2)
NEW = np.array([0.4, nan, 2.6, 1.5, nan, 3.3])

# A few draws keep the references quick.
pytestmark = pytest.mark.filterwarnings("ignore:The (effective|chains):bayeshmm.FitWarning")


@pytest.fixture(scope="module", params=["bootstrap", "posterior"])
def result(request):
    y = MODEL.simulate(M, 70, random_seed=5)["y"]
    if request.param == "posterior":
        return MODEL.sample(y, draws=10, chains=2, random_seed=1).with_data(NEW)
    return MODEL.evaluate(y, M).bootstrap(20, random_seed=1).with_data(NEW)


@pytest.fixture(scope="module")
def draws(result):
    stacked = result.idata["posterior"].to_dataset().stack(sample=["chain", "draw"])
    return [
        {name: stacked[name].values[..., i] for name in M} for i in range(stacked.sizes["sample"])
    ]


def pooled_summary(draws, weights):
    """Mean, sd and 90% interval of the mixture over draws and states."""
    everything = distribution({n: np.concatenate([d[n] for d in draws]) for n in ("mu", "sigma")})
    weights = np.ravel(weights) / len(draws)
    mean = weights @ everything.mean()
    ends = [
        optimize.brentq(lambda x, level=level: weights @ everything.cdf(x) - level, -99, 99)
        for level in (0.05, 0.95)
    ]
    return [mean, np.sqrt(weights @ (everything.var() + everything.mean() ** 2) - mean**2), *ends]


def each_draws_probs(draws, y):
    return np.array([exact_probs(*ingredients(y, draw)) for draw in draws])


def test_state_probabilities_are_averaged(result, draws):
    assert_allclose(result.state_probs(), each_draws_probs(draws, NEW).mean(axis=0), atol=1e-10)
    filtered = each_draws_probs(draws, NEW[:4]).mean(axis=0)[3]
    assert_allclose(result.state_probs("filtered").iloc[3], filtered, atol=1e-10)


def test_intervals_are_quantiles_of_the_mixture_over_draws_and_states(result, draws):
    probs = each_draws_probs(draws, [*NEW, nan, nan])
    table = pd.concat([result.impute(), result.forecast(2)])
    expected = [pooled_summary(draws, probs[:, t]) for t in (1, 4, 6, 7)]
    assert_allclose(table[["mean", "sd", "lower", "upper"]], expected, atol=1e-6)
    assert_allclose(table[["state_0", "state_1"]][2:], probs[:, 6:].mean(axis=0), atol=1e-10)


def test_scores_and_residuals_average_densities_and_distribution_functions(result, draws):
    weights = each_draws_probs(draws, [*NEW[:3], nan])[:, 3]
    states = [distribution(draw) for draw in draws]
    score = logsumexp([s.logpdf(NEW[3]) for s in states], b=weights) - np.log(len(draws))
    place = np.sum(weights * [s.cdf(NEW[3]) for s in states]) / len(draws)
    assert result.one_step()["log_score"][3] == pytest.approx(score, abs=1e-10)
    assert result.residuals()[3] == pytest.approx(stats.norm.ppf(place), abs=1e-8)


def test_each_drawn_path_has_its_own_parameters(result, draws):
    each = [exact_path_probs(*ingredients(NEW, draw)) for draw in draws]
    paths, probs = each[0][0], np.mean([own for _, own in each], axis=0)
    drawn = result.sample_states(20_000, random_seed=2).to_numpy()
    found = (drawn[:, None] == paths).all(axis=2).mean(axis=0)
    assert (np.abs(found - probs) <= 4 * np.sqrt(probs / 20_000) + 1e-4).all()


def test_joint_draws_agree_with_the_intervals(result):
    drawn = pd.concat(
        [
            result.sample_missing(20_000, random_seed=3),
            result.sample_forecast(2, 20_000, random_seed=4),
        ],
        axis=1,
    )
    table = pd.concat([result.impute(), result.forecast(2)])
    assert_allclose((drawn < table["lower"]).mean(), 0.05, atol=0.006)
    assert_allclose((drawn > table["upper"]).mean(), 0.05, atol=0.006)


def test_viterbi_says_that_it_decodes_at_the_centre(result):
    path = result.with_data(D * 0.3).viterbi()
    assert path.tolist() == [0] * 20 + [1] * 20
    assert "centre" in path.attrs["decoded_at"]


HONEST = {
    "Normal": (MODEL, {**M, "sigma": [1.0, 1.4]}),
    "Poisson": (
        bh.HMM(bh.Poisson(), 3),
        {
            "initial": [0.4, 0.4, 0.2],
            "transition": [[0.9, 0.07, 0.03], [0.05, 0.88, 0.07], [0.05, 0.15, 0.8]],
            "mu": [4.0, 14.0, 30.0],
        },
    ),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeshmm.FitWarning")
@pytest.mark.parametrize("pattern", ["scattered", "blocks"])
@pytest.mark.parametrize("name", HONEST)
def test_posterior_intervals_hold_nine_in_ten_hidden_values(name, pattern):
    (model, params), rng = HONEST[name], np.random.default_rng(11)
    gaps_held, future_held = [], []
    for _ in range(120):
        whole = model.simulate(params, 215, random_seed=rng)["y"]
        missing = rng.choice(200, 40, replace=False)
        if pattern == "blocks":
            missing = (10 * rng.choice(20, (4, 1), replace=False) + np.arange(10)).ravel()
        y = with_gaps(whole[:200], missing)
        post = model.sample(y, draws=150, tune=200, chains=1, random_seed=rng)
        for held, table in ((gaps_held, post.impute()), (future_held, post.forecast(15))):
            held.append(whole[table.index].between(table["lower"], table["upper"]).mean())
    # An interval for a count includes both its ends, so it holds more than it says.
    most = 0.93 if name == "Normal" else 0.97
    assert 0.87 <= np.mean(gaps_held) <= most
    assert 0.87 <= np.mean(future_held) <= most


LONG_POSTERIOR = """
import warnings
import numpy as np
import bayeshmm as bh

warnings.simplefilter("ignore", bh.FitWarning)
chain = {"initial": [0.6, 0.4], "transition": [[0.9, 0.1], [0.2, 0.8]]}
params = {**chain, "mu": [0, 3], "sigma": [1, 1]}
model = bh.HMM(bh.Normal(), 2)
y = model.simulate(params, 100_000, random_seed=1)["y"]
post = model.sample(y[:300], draws=1_000, chains=4, random_seed=1).with_data(y)
probs = post.state_probs()
assert probs.shape == (100_000, 2) and np.allclose(probs.sum(axis=1), 1)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_averaging_4000_draws_of_100000_steps_takes_under_a_gigabyte():
    MODEL.sample(D, random_seed=1)  # Compiling takes memory too, so it is done here.
    run = subprocess.run([sys.executable, "-c", LONG_POSTERIOR], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert int(run.stdout) * 1024 < 1e9
