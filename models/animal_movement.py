"""When do animals forage, when do they travel, and does the distance to water matter?

Each fix of a track has a step length (Gamma, with exact zeros) and a turning angle (von Mises).
Without a file the tracks are simulated. Your own CSV needs the columns ID, step, angle (radians)
and the covariate, with a row for each fix at regular times. Empty steps and angles are gaps.

    python models/animal_movement.py
    python models/animal_movement.py tracks.csv --covariate dist_water
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import bayeshmm as bh

EMISSION = {"step": bh.ZeroInflated(bh.Gamma()), "angle": bh.VonMises()}

# State 0 forages, in short steps that often turn back. State 1 travels, far and straight.
TRUTH = {
    "step_mu": [0.3, 2.5],
    "step_sigma": [0.25, 1.5],
    "step_psi": [0.9, 0.99],
    "angle_mu": [3.0, 0.0],
    "angle_kappa": [0.7, 3.0],
    "initial": [0.5, 0.5],
    # Log-odds of each move against staying: an intercept, and a slope for each km from water.
    "transition_coef": [[[0, 0], [-3.0, 0.8]], [[-0.5, -0.7], [0, 0]]],
}


def simulate_tracks(model, covariate, n_animals, n_fixes):
    """Tracks that wander to and from water, with one fix in ten lost."""
    rng = np.random.default_rng(1)
    phase = rng.normal(0, 0.3, (n_animals, n_fixes)).cumsum(axis=1).ravel()
    fixes = pd.DataFrame(
        {"ID": np.arange(n_animals).repeat(n_fixes), covariate: 1.5 + 1.5 * np.sin(phase)}
    )
    tracks = model.simulate(TRUTH, [n_fixes] * n_animals, covariates=fixes, random_seed=rng)
    tracks.loc[rng.random(len(tracks)) < 0.1, ["step", "angle"]] = np.nan
    return tracks


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("path", nargs="?", type=Path, help="a CSV of tracks (default: simulated)")
    parser.add_argument("--covariate", default="dist_water", help="the column that drives switches")
    parser.add_argument("--quick", action="store_true", help="shorter tracks, fewer replicates")
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for figures")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)

    constant = bh.HMM(EMISSION, n_states=2, sequence="ID")
    model = bh.HMM(EMISSION, n_states=2, sequence="ID", transition=f"~ `{args.covariate}`")
    if args.path:
        source, tracks = args.path.name, pd.read_csv(args.path)
    else:
        source = "Simulated tracks"
        tracks = simulate_tracks(model, args.covariate, 4, 120 if args.quick else 300)

    fit = model.fit(tracks, random_seed=1)
    print(f"{source}: {tracks['ID'].nunique()} animals, {len(tracks)} fixes.")
    without = constant.fit(tracks, random_seed=1)
    print(f"AIC is {fit.aic:.1f} with {args.covariate} and {without.aic:.1f} without.\n")

    boot = fit.bootstrap(50 if args.quick else 500, random_seed=1)
    post = model.sample(tracks, random_seed=1)
    both = bh.compare(bootstrap=boot, posterior=post)
    print("90% intervals", both.table.to_string(float_format="{:.3g}".format), sep="\n")
    for note in both.notes:
        print(note)

    print("\nEach animal's share of time in each state")
    print(post.state_probs().groupby(tracks["ID"]).mean().round(2))

    figures = {
        "states": post.plot_states(),
        "emissions": post.plot_emissions(),
        "transitions": post.plot_transitions(),
        "residuals": fit.plot_residuals(),
    }
    for name, figure in figures.items():
        figure.suptitle(source, parse_math=False)
        figure.savefig(args.output / f"movement-{name}.png")
    print(f"\nFigures are in {args.output}.")


if __name__ == "__main__":
    main()
