"""Bear and bull markets with calm and turbulent spells inside them, on simulated weekly returns.

The states are nested: a slow chain picks the regime, and each regime has a faster chain of its own,
which restarts when the regime changes. The returns are simulated, so the regimes found can be held
against the true ones. No real market is described.

    python models/market_regimes.py
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import bayeshmm as bh

# Weekly returns in per cent. States 0 and 1 make up the bear regime, and 2 and 3 the bull.
TRUTH = {
    "mu": [-3.0, -0.8, 0.5, 1.8],
    "sigma": [4.0, 1.2, 0.5, 1.5],
    "regime_transition": [[0.96, 0.04], [0.02, 0.98]],
    "inner_initial": [[0.8, 0.2], [0.3, 0.7]],
    "inner_transition": [[[0.75, 0.25], [0.2, 0.8]], [[0.88, 0.12], [0.2, 0.8]]],
}
HELD_OUT = 200


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true", help="a shorter series")
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for figures")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)

    model = bh.HMM(bh.Normal(), n_states=(2, 2), initial="stationary")
    market = model.simulate(TRUTH, 52 * (20 if args.quick else 30), random_seed=1)
    market = market.set_axis(pd.RangeIndex(len(market), name="week"))
    returns = market["y"].rename("return (%)").mask(market.index % 52 == 51)
    past, future = returns.iloc[:-HELD_OUT], returns.iloc[-HELD_OUT:]
    print(f"Simulated returns: {len(returns)} weeks, with the last of each year missing.\n")

    selection = bh.select(model, past, [1, 2, 3, 4, (2, 2)], random_seed=1)
    table = selection.table[["loglik", "n_params", "bic"]].copy()
    table["held-out log score"] = [
        fit.append(future).one_step()["log_score"].iloc[-HELD_OUT:].mean()
        for fit in selection.fits.values()
    ]
    print(f"Flat chains against the nested one\n{table.round(3).to_string()}")

    post = model.sample(past, random_seed=1).append(future)
    names = ["mu", "sigma", "regime_transition", "regime_dwell_time"]
    both = bh.compare(truth=model.evaluate(past, TRUTH), posterior=post, var_names=names)
    print(f"\n90% intervals\n{both.table.dropna(axis=1, how='all').round(2).to_string()}\n")

    true_regime = market["state"].iloc[-HELD_OUT:] // 2
    for kind, known in [("filtered", "at the time"), ("smoothed", "with hindsight")]:
        called = post.state_probs(kind, level="regime").iloc[-HELD_OUT:].idxmax(axis=1)
        right = called.eq(true_regime).mean()
        print(f"Held-out weeks whose regime is called right {known}: {right:.0%}")

    # A quarter's return depends on its weeks jointly, so it needs joint draws.
    weeks = post.sample_forecast(13, n=4000, random_seed=1)
    quarter = 100 * ((1 + weeks / 100).prod(axis=1) - 1)
    low, high = np.quantile(quarter, [0.05, 0.95])
    print(f"Next quarter's return: {low:+.1f}% to {high:+.1f}% (90% interval)")

    figures = {
        "regimes": post.plot_states(level="regime", start=len(returns) - 2 * HELD_OUT),
        "forecast": post.plot_forecast(13, level="regime"),
    }
    for name, figure in figures.items():
        figure.suptitle("Simulated weekly returns")
        figure.savefig(args.output / f"market-{name}.png")
    print(f"\nFigures are in {args.output}.")


if __name__ == "__main__":
    main()
