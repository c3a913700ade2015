"""Two checks of the defaults besides coverage.

    python -m benchmarks.prior_study_checks earthquakes [CANDIDATE ...]
    python -m benchmarks.prior_study_checks warnings ROUNDS

The first samples the earthquakes with ten seeds. The second counts how often a result says that
its states are too close to tell apart, by how far apart they really are.
"""

import sys
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd

import bayeshmm as bh
from benchmarks.prior_study_candidates import CANDIDATES
from benchmarks.prior_study_scenarios import scenarios
from benchmarks.prior_study_tables import show

QUIET = {"cores": 1, "progressbar": False}
SEPARATIONS = (0.0, 0.5, 1.0, 2.0, 3.0)


def sample_earthquakes(seed, priors=None):
    model, data = bh.HMM(bh.Poisson(), 3), bh.datasets.earthquakes()
    before = time.process_time()
    posterior = model.sample(data, priors=priors, random_seed=seed, **QUIET)
    seconds, summary = time.process_time() - before, posterior.summary()
    return {
        "sound": summary.r_hat.max() <= 1.01 and not posterior.n_divergences,
        "least ESS": summary.ess_bulk.min(),
        "least ESS per CPU second": summary.ess_bulk.min() / seconds,
    }


def earthquakes(*names):
    runs = {}
    for seed, name in product(range(11), ["default", *names]):
        if name == "default":
            runs[name, seed] = sample_earthquakes(seed)
        else:
            with CANDIDATES[name].as_default(3) as priors:
                runs[name, seed] = sample_earthquakes(seed, priors)
    table = pd.DataFrame.from_dict(runs, orient="index").drop(0, level=1)  # Seed 0 compiles.
    show("Over ten seeds", table.groupby(level=0).agg(["mean", "sem"]))


def said_of(scenario, separation, rng):
    series = scenario.draw_truth(rng, (separation, separation)).simulate(random_seed=rng)["y"]
    series = series.to_numpy()
    fit = scenario.model.fit(series, random_seed=rng, **QUIET)
    results = {
        "fit": fit,
        "bootstrap": fit.bootstrap(100, random_seed=rng, **QUIET),
        "posterior": scenario.model.sample(
            series, chains=1, draws=400, tune=300, random_seed=rng, **QUIET
        ),
    }
    return {name: "too close" in " ".join(result.notes) for name, result in results.items()}


def count_warnings(rounds):
    rng, rows = np.random.default_rng(5), []
    for _, scenario, apart in product(range(int(rounds)), scenarios(gaps=["none"]), SEPARATIONS):
        rows.append({**scenario._asdict(), "apart": apart, **said_of(scenario, apart, rng)})
    table, results = pd.DataFrame(rows), ["fit", "bootstrap", "posterior"]
    for by in (["apart"], ["n_steps", "apart"], ["chain", "apart"]):
        show("Share that say so", table.groupby(by)[results].mean())


if __name__ == "__main__":
    warnings.simplefilter("ignore", bh.FitWarning)
    {"earthquakes": earthquakes, "warnings": count_warnings}[sys.argv[1]](*sys.argv[2:])
