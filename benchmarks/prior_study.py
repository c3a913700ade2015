"""Choose the default priors by the coverage of their intervals, and confirm them.

    python -m benchmarks.prior_study STAGE ROUNDS OUT.csv

A round simulates one series for each scenario, from parameter values of its own. Each round is
appended to OUT.csv, so a run can be stopped and continued; then the stage's tables are printed.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import bayeshmm as bh
from benchmarks import prior_study_tables as tables
from benchmarks.prior_study_candidates import CANDIDATES
from benchmarks.prior_study_scenarios import CHAINS, SEPARATION, scenarios

METHODS = ("posterior", "bootstrap", "wald")
SHORT = {"chains": 1, "draws": 400, "tune": 300}
FULL = {"chains": 4, "draws": 1_000, "tune": 500}
N_REPLICATES = 200


def intervals(scenario, seed, methods, separation=SEPARATION, **options):
    """A row for each method and parameter, on the one series that `seed` gives."""
    rng = np.random.default_rng(seed)
    truth = scenario.draw_truth(rng, separation)
    names = [name for name in ("mu", "sigma", "transition") if name in truth.params]
    study = bh.coverage(
        truth, methods=methods, var_names=names, n_datasets=1, random_seed=rng, cores=1,
        progressbar=False, **options,
    )  # fmt: skip
    bounds = study.intervals.loc[0]
    rows = pd.concat({m: bounds[m].assign(truth=study.truth) for m in methods}, names=["method"])
    return rows.reset_index().assign(diverged=study.n_divergent, **scenario._asdict())


def choose(scenario, seed):
    """Every candidate sees the same series."""
    rows = []
    for name, candidate in CANDIDATES.items():
        with candidate.as_default(scenario.n_states) as priors:
            own = intervals(scenario, seed, ["posterior"], priors=priors, **SHORT)
        rows.append(own.assign(method=name))
    return pd.concat(rows)


def confirm(scenario, seed):
    return intervals(scenario, seed, METHODS, n_replicates=N_REPLICATES, **SHORT)


def far_apart(scenario, seed):
    """States that are narrow beside the series as a whole: 3 to 1,000 standard deviations apart."""
    apart = np.exp(np.random.default_rng([*seed, 1]).uniform(np.log(3), np.log(1_000)))
    return intervals(scenario, seed, METHODS, (apart, apart), n_replicates=N_REPLICATES, **SHORT)


def at_full_length(scenario, seed):
    """A run as long as the user's has ten times the short one's chances to diverge."""
    return intervals(scenario, seed, ["posterior"], **FULL)


# Each stage has its own stream of seeds: (stream, scenarios, work on one series, report).
STAGES = {
    "choose": (
        2, scenarios([3], (*CHAINS, "mixed"), [100], ["scattered"]), choose, tables.choosing
    ),
    "confirm": (3, scenarios(), confirm, tables.confirming),
    "mixed": (4, scenarios(chains=["mixed"], gaps=["none"]), confirm, tables.confirming),
    "apart": (5, scenarios(n_steps=[100], gaps=["scattered"]), far_apart, tables.confirming),
    "full": (6, scenarios(), at_full_length, tables.confirming),
}  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("rounds", type=int)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    (stream, chosen, work, report), out = STAGES[arguments.stage], arguments.out
    done = pd.read_csv(out)["round"].nunique() if out.exists() else 0
    for number in range(done, arguments.rounds):
        rows = pd.concat(work(s, [stream, number, index]) for index, s in enumerate(chosen))
        rows.assign(round=number).to_csv(out, mode="a", header=not number, index=False)
    report(pd.read_csv(out))


if __name__ == "__main__":
    main()
