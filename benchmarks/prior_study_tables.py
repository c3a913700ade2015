"""What the prior study's intervals add up to."""

import numpy as np

from benchmarks.prior_study_scenarios import Scenario

SCENARIO = list(Scenario._fields)
# The least acceptable coverage of 90% intervals, by the length of the series.
FLOOR = {100: 0.80, 500: 0.85}


def scored(rows):
    """The emission and staying parameters. A series that gives no interval is a miss."""
    group = rows.parameter.str.replace(r"transition\[(\d), \1\]", "staying", regex=True)
    rows = rows.assign(
        group=group.str.partition("[")[0],
        held=(rows.lower <= rows.truth) & (rows.truth <= rows.upper),
        width=rows.upper - rows.lower,
    )
    return rows[rows.group != "transition"]


def show(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def choosing(rows):
    rows = scored(rows)
    for values in ("held", "width"):
        show(values, rows.pivot_table(values, ["group", "family", "chain"], "method", sort=True))
    show("held", rows.pivot_table("held", "group", "method"))
    show("runs that diverged", rows[rows.parameter == "mu[0]"].groupby("method").diverged.mean())


def confirming(rows):
    rows = scored(rows)
    posterior = rows[rows.method == "posterior"]
    runs = posterior[posterior.parameter == "mu[0]"]
    print(f"{runs.diverged.sum()} of {len(runs)} posterior runs diverged.")
    show("Coverage", _coverage(rows, ["method"]))
    show("Coverage", _coverage(rows, ["n_steps", "group", "method"]))
    for by in ("gaps", ["n_states", "chain", "n_steps"]):
        show("Coverage", rows.pivot_table("held", by, "method"))
    by_family = ["n_steps", "family", "group"]
    show("Median width", rows.pivot_table("width", by_family, "method", "median"))
    show("No interval", rows.width.isna().groupby(rows.method).mean())

    rows = rows.assign(kind=np.where(rows.group == "staying", "staying", "emission"))
    for unit in ([], ["kind"], ["parameter"]):
        cells = _coverage(rows, ["method", *SCENARIO, *unit])
        floor = cells.index.get_level_values("n_steps").map(FLOOR).to_numpy()
        cells["below"] = cells.coverage < floor
        cells["clearly_below"] = cells.coverage + 2 * cells.mc_error < floor
        summary = cells.groupby(["method", "n_steps"]).agg(
            cells=("coverage", "size"), least=("coverage", "min"), most=("coverage", "max"),
            mc_error=("mc_error", "mean"), below=("below", "sum"),
            clearly_below=("clearly_below", "sum"),
        )  # fmt: skip
        show(f"By {' and '.join(['scenario', *unit])}, against {FLOOR}", summary)
        show("The posterior's lowest", cells.loc["posterior"].nsmallest(6, "coverage"))


def _coverage(rows, by):
    """One series' intervals are not independent, so the error is taken over whole series."""
    series = rows.groupby(list(dict.fromkeys([*by, *SCENARIO, "round"]))).held.mean()
    return series.groupby(by).agg(coverage="mean", mc_error="sem")
