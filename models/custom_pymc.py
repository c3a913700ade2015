"""A hand-written PyMC model around `bh.HiddenMarkov`: outbreaks in simulated weekly case counts.

Cases follow a yearly cycle, and an outbreak multiplies them by an unknown factor. The chain says
when outbreaks happen, and everything else is ordinary PyMC. Weeks without a report stay NaN.

    python models/custom_pymc.py
"""

import argparse
import logging
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import bayeshmm as bh

TRUTH = {"baseline": 12.0, "season": 0.5, "factor": 3.0, "alpha": 20.0, "onset": 0.04, "end": 0.15}


def outbreak_model(weeks, cases=None):
    with pm.Model(coords={"week": weeks}) as model:
        baseline = pm.LogNormal("baseline", np.log(10), 1)
        season = pm.Normal("season", 0, 1)
        # A factor above 1 makes state 1 the outbreak in every draw, so labels cannot switch.
        factor = pm.Pareto("factor", alpha=1, m=1)
        alpha = pm.LogNormal("alpha", np.log(10), 1)
        onset, end = pm.Beta("onset", 1, 9), pm.Beta("end", 1, 4)

        usual = baseline * pm.math.exp(season * np.cos(2 * np.pi * weeks / 52))
        bh.HiddenMarkov(
            "cases",
            emission=[
                pm.NegativeBinomial.dist(mu=usual, alpha=alpha),
                pm.NegativeBinomial.dist(mu=usual * factor, alpha=alpha),
            ],
            transition=pm.math.stack([[1 - onset, onset], [end, 1 - end]]),
            initial="stationary",
            observed=cases,
            dims="week",
        )
    return model


def plot_check(cases, replicas):
    """The data against series drawn from the posterior, each with outbreaks of its own."""
    figure, (series, memory) = plt.subplots(
        1, 2, figsize=(11, 3.5), width_ratios=[3, 1], layout="constrained"
    )
    low, high = np.quantile(replicas, [0.05, 0.95], axis=0)
    series.fill_between(range(len(cases)), low, high, color="0.85", label="90% of replicas")
    series.plot(replicas[0], color="#0072B2", linewidth=0.8, label="one replica")
    series.plot(cases, ".-", color="black", linewidth=0.8, label="data")
    series.set(xlabel="week", ylabel="cases")
    series.legend(ncols=3)

    # Replicas have no gaps, so both statistics use the weeks that the data has.
    def weekly_change(y):
        return np.nanmean(np.abs(np.diff(np.where(np.isnan(cases), np.nan, y))), axis=-1)

    memory.hist(weekly_change(replicas), bins=30, color="0.7", label="replicas")
    memory.axvline(weekly_change(cases), color="black", label="data")
    memory.set(xlabel="mean absolute weekly change", ylabel="replicas")
    memory.legend()
    figure.suptitle("Posterior predictive check on simulated case counts")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true", help="fewer draws")
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for figures")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    logging.getLogger("pymc").setLevel(logging.WARNING)

    # The model simulates its own data, once its parameters are fixed.
    rng, weeks = np.random.default_rng(1), np.arange(6 * 52)
    cases = pm.draw(pm.do(outbreak_model(weeks), TRUTH)["cases"], random_seed=rng).astype(float)
    cases[rng.random(len(weeks)) < 0.1] = np.nan
    cases[150:165] = np.nan
    print(f"Simulated case counts: {len(weeks)} weeks, {np.isnan(cases).sum()} of them missing.\n")

    with outbreak_model(weeks, cases):
        idata = pm.sample(300 if args.quick else 1000, chains=4, random_seed=1, quiet=True)
        thinned = idata.sel(draw=slice(None, None, 4))
        predictive = pm.sample_posterior_predictive(thinned, random_seed=1, progressbar=False)

    summary = az.summary(idata, var_names=list(TRUTH), ci_prob=0.9, round_to=3)
    summary.insert(0, "truth", TRUTH)
    print(summary[["truth", "mean", "eti90_lb", "eti90_ub", "ess_bulk", "r_hat"]].to_string())
    print(f"Divergences: {int(idata.sample_stats['diverging'].sum())}")

    replicas = predictive.posterior_predictive["cases"].to_numpy().reshape(-1, len(weeks))
    plot_check(cases, replicas).savefig(args.output / "outbreaks-check.png")
    print(f"\nFigures are in {args.output}.")


if __name__ == "__main__":
    main()
