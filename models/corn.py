"""The four experiments of Liao (2021) on weekly corn prices, with exact methods beside them.

Each experiment hides some weeks, fits what is left, and compares that with the complete series.
The thesis does not say how prices became observations. Here each price is rounded down to a whole
number, which keeps all 248 weeks and gives six categories, 3 to 8.

    python models/corn.py corn2013-2017.txt
"""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

import bayeshmm as bh

WHERE = (
    "The prices do not ship with bayeshmm. Download corn2013-2017.txt from\n"
    "https://www.kaggle.com/nickwong64/corn2015-2017 and give its path."
)
SCATTERED = [("scattered", m) for m in (5, 10, 15, 25, 35, 50)]
CONSECUTIVE = [("consecutive", m) for m in (2, 3, 5, 10, 20, 25)]
N_STATES = range(2, 12)
# The thesis's stopping rule. It leaves the starts open, and both estimators get ten.
EM = {"tol": 0.01, "max_iter": 100, "n_starts": 10, "cores": 1, "progressbar": False}
NUTS = {"chains": 2, "tune": 200, "draws": 200, "cores": 1, "progressbar": False}
COLOURS = {
    "EM-Viterbi": "#D55E00",
    "EM-Viterbi, refitted": "#E69F00",
    "EM-Viterbi, fills scored": "#E69F00",
    "EM-Viterbi, d = 1": "#D55E00",
    "EM-Viterbi, d = 2": "#E69F00",
    "EM-Viterbi, d = 3": "#CC79A7",
    "Baum-Welch": "#0072B2",
    "posterior": "#009E73",
    "complete series": "black",
}


def read_levels(path):
    prices = pd.read_csv(path, names=["week", "price"], index_col="week", parse_dates=True)
    return np.floor(prices["price"].astype(float))


def hide(y, pattern, m, rng):
    """Hide m weeks other than the first and last: in one run, or no two of them adjacent."""
    starts = np.arange(1, len(y) - m)
    first = np.sort(rng.choice(starts, m if pattern == "scattered" else 1, replace=False))
    return y.mask(np.isin(np.arange(len(y)), first + np.arange(m)))


def trials(name, y, conditions, n_trials, rng):
    """Yield a condition's labels and a series with its gaps, n_trials times for each."""
    for pattern, m in tqdm(conditions * n_trials, desc=name, disable=None):
        yield {"pattern": pattern, "missing": m}, hide(y, pattern, m, rng)


def output_1(model, y, n_trials, rng):
    """How far do gaps move the transition matrix from that of the complete series?"""
    complete = model.fit(y, random_seed=rng)

    def distance(result):
        error = result.align(complete).params["transition"] - complete.params["transition"]
        return np.linalg.norm(error.mean(set(error.dims) & {"chain", "draw"}))

    rows, r_hats = [], []
    for condition, gappy in trials("Output-1", y, SCATTERED + CONSECUTIVE, n_trials, rng):
        filling = model.fit(gappy, method="em-viterbi", random_seed=rng, **EM)
        results = {
            "EM-Viterbi": filling,
            # Fresh starts on its filled series tell the harm of the fills from that of the search.
            "EM-Viterbi, refitted": model.fit(gappy.fillna(filling.filled), random_seed=rng, **EM),
            "Baum-Welch": model.fit(gappy, random_seed=rng, **EM),
            "posterior": model.sample(gappy, random_seed=rng, **NUTS),
        }
        rows.append(condition | {name: distance(result) for name, result in results.items()})
        r_hats.append(results["posterior"].summary()["r_hat"].filter(like="transition").max())

    groups = pd.DataFrame(rows).groupby(["pattern", "missing"], sort=False)
    show(
        "Output-1: distance from the complete series' transition matrix",
        groups.agg(["mean", "sem", "median"]),
    )
    prior_alone = distance(model.sample(y, random_seed=rng, progressbar=False))
    print(f"The posterior mean with nothing missing is {prior_alone:.3f} away.")
    unmixed = np.count_nonzero(np.array(r_hats) > 1.05)
    print(f"{unmixed} of {len(r_hats)} posteriors have a transition with R-hat above 1.05.")

    figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
    for ax, pattern in zip(axes, ["scattered", "consecutive"], strict=True):
        means, errors = groups.mean().loc[pattern], groups.sem().loc[pattern]
        means.plot.bar(yerr=errors, ax=ax, color=COLOURS, rot=0, width=0.8, legend=ax is axes[1])
        ax.set(xlabel=f"{pattern} missing weeks", ylabel="mean Frobenius distance ± s.e.")
    figure.suptitle("Output-1: error in the transition matrix")
    return figure


def correct_guesses(model, y, gappy, rng, posterior):
    """Whether each method's likeliest value is the true one, for each week of one gap."""
    options = {"random_seed": rng.integers(2**32), **EM}  # The same starts for every d.
    guesses = {
        f"EM-Viterbi, d = {d}": model.fit(gappy, method="em-viterbi", step_size=d, **options).filled
        for d in (1, 2, 3)
    }
    guesses["Baum-Welch"] = model.fit(gappy, **options).impute().idxmax(axis=1)
    if posterior:
        guesses["posterior"] = model.sample(gappy, random_seed=rng, **NUTS).impute().idxmax(axis=1)
    correct = pd.DataFrame(guesses).eq(y[gappy.isna()], axis=0)
    return correct.set_axis(range(1, len(correct) + 1))


def output_2(model, y, n_trials, stride, rng):
    """How often is each week of a ten-week gap imputed correctly?"""
    drawn = [
        correct_guesses(model, y, gappy, rng, posterior=True)
        for _, gappy in trials("Output-2", y, [("consecutive", 10)], n_trials, rng)
    ]
    # Fifty gaps leave much to chance, so the quick methods also slide the gap along the series.
    slid = [
        correct_guesses(model, y, y.mask(y.index.isin(y.index[at : at + 10])), rng, posterior=False)
        for at in tqdm(range(1, len(y) - 10, stride), desc="Output-2, sliding", disable=None)
    ]

    figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
    for ax, hits, kind in zip(axes, [drawn, slid], ["random", "sliding"], strict=True):
        title, accuracy = f"{len(hits)} {kind} gaps", pd.concat(hits).groupby(level=0).mean()
        overall = pd.DataFrame([trial.mean() for trial in hits]).agg(["mean", "sem"])
        show(f"Output-2: share imputed correctly in {title}", pd.concat([accuracy, overall]))
        styles = dict(zip(accuracy, ["o-", "s--", "^:", "o-", "s--"], strict=False))
        accuracy.plot(ax=ax, color=COLOURS, style=styles, ylim=(0, 1), legend=ax is axes[0])
        ax.set(xlabel="week of the gap", ylabel="share imputed correctly", title=title)
    figure.suptitle("Output-2: accuracy along a ten-week gap")
    return figure


def criteria(model, gappy, rng):
    """The thesis's BIC for each number of states, with EM-Viterbi's fills skipped and scored."""
    filling = bh.select(model, gappy, N_STATES, method="em-viterbi", random_seed=rng, **EM)
    exact = bh.select(model, gappy, N_STATES, random_seed=rng, **EM)
    scored = [fit.completed().bic_states for fit in filling.fits.values()]
    return pd.DataFrame(
        {
            "EM-Viterbi": filling.table["bic_states"],
            "EM-Viterbi, fills scored": scored,
            "Baum-Welch": exact.table["bic_states"],
        }
    )


def bic_1(model, y, complete, rng):
    """How do 15 missing weeks change the BIC curve?"""
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
    for ax, pattern in zip(axes, ["scattered", "consecutive"], strict=True):
        curves = criteria(model, hide(y, pattern, 15, rng), rng)
        curves["complete series"] = complete
        show(f"BIC-1: bic_states with 15 {pattern} missing weeks", curves, decimals=1)
        styles = ["o-", "s--", "o-", ":"]
        curves.plot(ax=ax, color=COLOURS, style=styles, xticks=N_STATES, legend=ax is axes[0])
        ax.set(xlabel="states", ylabel="bic_states", title=f"15 {pattern} missing weeks")
    figure.suptitle("BIC-1: the thesis's criterion by number of states")
    return figure


def bic_2(model, y, complete, n_trials, rng):
    """How often does that BIC pick each number of states?"""
    conditions = [*CONSECUTIVE, ("scattered", 25)]
    picks = pd.DataFrame(
        condition | criteria(model, gappy, rng).idxmin().to_dict()
        for condition, gappy in trials("BIC-2", y, conditions, n_trials, rng)
    )
    shares = {
        f"{m} {pattern}": pd.DataFrame(
            {method: group[method].value_counts(normalize=True) for method in picks.columns[2:]},
            index=N_STATES,
        ).fillna(0)
        for (pattern, m), group in picks.groupby(["pattern", "missing"], sort=False)
    }
    table = pd.concat(shares, axis=1).T
    show("BIC-2: share of trials that pick each number of states", table, decimals=2)

    figure, axes = plt.subplots(2, 4, figsize=(12, 5.5), sharey=True, layout="constrained")
    for ax, (title, share) in zip(axes.flat, shares.items(), strict=False):
        share.plot.bar(ax=ax, color=COLOURS, rot=0, width=0.85, legend=False)
        ax.set(title=f"{title} missing weeks", xlabel="states picked", ylabel="share of trials")
    key, best = axes.flat[-1], complete.index[complete < complete.min() + 2].tolist()
    note = f"Within 2 of the lowest on the\ncomplete series: {', '.join(map(str, best))} states"
    key.legend(*ax.get_legend_handles_labels(), title=note, loc="center")
    key.set_axis_off()
    figure.suptitle("BIC-2: the number of states that the thesis's criterion picks")
    return figure


def show(title, table, decimals=3):
    print(f"\n{title}\n{table.round(decimals).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("path", nargs="?", type=Path, help="the file corn2013-2017.txt")
    parser.add_argument("--quick", action="store_true", help="2 and 4 trials, not 50 and 100")
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for figures")
    args = parser.parse_args()
    if args.path is None:
        parser.exit(2, f"{WHERE}\n")
    try:
        y = read_levels(args.path)
    except (OSError, ValueError) as error:
        parser.exit(2, f"Cannot read rows of date,price from {args.path}: {error}\n{WHERE}\n")
    args.output.mkdir(parents=True, exist_ok=True)

    # Cutting EM short and fitting too many states are part of the design, and would warn in most
    # trials. Output-1 counts the posteriors that have not mixed.
    warnings.simplefilter("ignore", bh.FitWarning)
    levels = np.unique(y).astype(int)
    print(f"{len(y)} weekly prices, each rounded down to one of the categories {levels.tolist()}.")
    model = bh.HMM(bh.Categorical(levels), n_states=3)
    complete = bh.select(model, y, N_STATES, random_seed=1).table
    show("The complete series", complete[["loglik", "n_params", "bic", "bic_states"]], decimals=2)

    n_trials, rngs = 2 if args.quick else 50, np.random.default_rng(1).spawn(4)
    figures = {
        "output-1": output_1(model, y, n_trials, rngs[0]),
        "output-2": output_2(model, y, n_trials, 20 if args.quick else 1, rngs[1]),
        "bic-1": bic_1(model, y, complete["bic_states"], rngs[2]),
        "bic-2": bic_2(model, y, complete["bic_states"], 2 * n_trials, rngs[3]),
    }
    for name, figure in figures.items():
        figure.savefig(args.output / f"corn-{name}.png", dpi=100)
    print(f"\nFigures are in {args.output}.")


if __name__ == "__main__":
    main()
