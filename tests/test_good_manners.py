"""Light imports, silence, and quick refusals past the limits."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from truth import D, M

import bayeshmm as bh

CLASSICAL = """
import logging, sys
logging.basicConfig(level=logging.INFO)
import bayeshmm as bh

def assert_light():
    assert not {"pymc", "pytensor", "nutpie", "matplotlib", "arviz"} & set(sys.modules)

assert_light()
y = bh.datasets.earthquakes().astype(float)
y.iloc[[7, 50, 51]] = float("nan")
model = bh.HMM(bh.Poisson(), 2)
fit = bh.select(model, y, [1, 2], random_seed=1).best
boot = fit.bootstrap(200, random_seed=1)
bh.compare(bootstrap=boot, wald=fit.wald()).table
model.fit(y, method="em-viterbi", n_starts=2, random_seed=1)
boot.summary(), boot.impute(), boot.forecast(3), boot.residuals(), boot.one_step()
assert_light()
"""
BAYESIAN = """
import logging, arviz, pytensor  # Those two log their own imports.
logging.basicConfig(level=logging.INFO)
import bayeshmm as bh

post = bh.HMM(bh.Poisson(), 3).sample(bh.datasets.earthquakes(), random_seed=1)
post.summary(), post.idata, post.forecast(3), bh.compare(posterior=post).table
"""


@pytest.mark.parametrize(
    "script",
    [CLASSICAL, pytest.param(BAYESIAN, marks=pytest.mark.slow)],
    ids=["classical, without PyMC or matplotlib", "Bayesian"],
)
def test_a_normal_run_writes_nothing_to_a_log(script):
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


MODEL = bh.HMM(bh.Normal(), 2)
FIT = MODEL.evaluate([*D, np.nan], M)
ALTERNATE_GAPS = np.resize([0.0, np.nan, 3.0, np.nan, 1.0], 100_000)
HUGE = 10**12
PAST_A_LIMIT = {
    "states": lambda: bh.HMM(bh.Normal(), 10_000),
    "nested states": lambda: bh.HMM(bh.Normal(), (100, 100)),
    "states to select": lambda: bh.select(MODEL, D, range(1, HUGE)),
    "inserted steps": lambda: bh.HMM(bh.Normal(), 2, step="1ms").fit(
        pd.Series(D, pd.date_range("2024-01-01", periods=40))
    ),
    "forecast": lambda: FIT.forecast(HUGE),
    "forecast until": lambda: FIT.forecast(until=HUGE),
    "paths": lambda: FIT.sample_states(HUGE),
    "imputations": lambda: FIT.sample_missing(HUGE),
    "futures": lambda: FIT.sample_forecast(1_000, 10**8),
    "new series": lambda: FIT.simulate(HUGE),
    "simulated steps": lambda: MODEL.simulate(M, HUGE),
    "replicates": lambda: FIT.bootstrap(HUGE),
    "em-viterbi": lambda: MODEL.fit(ALTERNATE_GAPS, method="em-viterbi"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_work_past_a_limit_is_refused_before_it_takes_memory(name):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"limit (of|is) [\d,]+"):
            PAST_A_LIMIT[name]()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6
