"""Bootstrap and posterior intervals for yearly counts of major earthquakes, 1900 to 2006.

The analysis follows Inaba and Miyaoka (2015). It runs twice: on all 107 years, and with 15 of them
set to NaN, which needs no change to the code. The counts are the US Geological Survey's.

    python models/earthquakes.py
"""

import argparse
from pathlib import Path

import bayeshmm as bh

# Ten scattered years, and five in a row.
HIDDEN_YEARS = [1904, 1913, 1927, 1936, 1946, 1958, 1969, 1986, 1993, 2001, *range(1976, 1981)]


def analyse(y, name, args):
    model = bh.HMM(bh.Poisson(), n_states=3)

    candidates = range(1, 5 if args.quick else 7)
    selection = bh.select(model, y, candidates, criterion="aic", random_seed=1)
    print(selection.table[["loglik", "n_params", "aic", "bic", "icl"]].round(3).to_string())
    print(f"\nAIC picks {selection.best.n_states} states. 90% intervals for {model.n_states}:\n")

    fit = model.fit(y, random_seed=1)
    boot = fit.bootstrap(200 if args.quick else 2000, random_seed=1)
    post = model.sample(y, random_seed=1)

    both = bh.compare(bootstrap=boot, posterior=post, prob=0.9, var_names=["mu", "transition"])
    print(both.table.round(3).to_string(), "", *both.notes, sep="\n")

    both.plot().savefig(args.output / f"{name}-forest.png")
    post.plot_states().savefig(args.output / f"{name}-states.png")
    return post


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true", help="fewer states and replicates")
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for figures")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)

    y = bh.datasets.earthquakes()
    print(f"All {len(y)} years\n")
    analyse(y, "earthquakes", args)

    print(f"\n\nWith {len(HIDDEN_YEARS)} years missing\n")
    post = analyse(y.mask(y.index.isin(HIDDEN_YEARS)), "earthquakes-gaps", args)
    print("\nThe missing years, imputed from the posterior:\n")
    print(post.impute(prob=0.9).assign(actual=y).round(1).to_string())

    print(f"\nFigures are in {args.output}.")


if __name__ == "__main__":
    main()
