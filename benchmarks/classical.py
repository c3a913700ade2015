"""Likelihoods, state probabilities, paths, fits and the bootstrap, beside other packages."""

import numpy as np

import bayeshmm as bh
from benchmarks import peers, report
from benchmarks.measure import once, same_answer, same_distribution, warmed
from benchmarks.workloads import TOLERANCE, Shape, make

SHAPES = [
    Shape("Poisson", 3, 100),
    Shape("Normal", 2, 100, gaps=0.2),
    Shape("MvNormal", 2, 100),
    Shape("Poisson", 32, 100),
    Shape("Normal", 2, 10_000),
    Shape("Categorical", 3, 10_000),
    Shape("Poisson", 8, 10_000, gaps=0.2),
    Shape("MvNormal", 8, 10_000, gaps=0.2),
    Shape("Normal", 32, 10_000),
    Shape("Normal", 3, 20_000, n_sequences=1_000),
    Shape("Normal", 3, 1_000_000),
    Shape("Categorical", 2, 1_000_000, gaps=0.2),
]
TOO_LONG_TO_FIT = [Shape("MvNormal", 3, 1_000_000), Shape("Poisson", 32, 1_000_000)]
FRESH = [
    Shape("Categorical", 4, 700),
    Shape("Poisson", 5, 60_000, n_sequences=40, gaps=0.05),
    Shape("Normal", 12, 30_000, gaps=0.1),
]
"""Never used for tuning, so that they show whether the gains are general."""
WITH_COVARIATES = [
    ("statsmodels", Shape("regression", 2, 100)),
    ("statsmodels", Shape("regression", 3, 10_000)),
    ("depmixS4", Shape("covariates", 2, 100)),
    ("depmixS4", Shape("covariates", 3, 10_000)),
    ("depmixS4", Shape("covariates", 2, 20_000, n_sequences=1_000, gaps=0.2)),
]
RECURSIONS = ("loglik", "state_probs", "viterbi")
_LONG = 10_000


def recursions(quick):
    for shape in _chosen([*SHAPES, *TOO_LONG_TO_FIT, *FRESH], quick):
        yield from _rows(shape, RECURSIONS, ("hmmlearn", "dynamax"))


def fit(quick):
    for shape in _chosen([*SHAPES, *FRESH], quick):
        yield from _rows(shape, ("fit",), ("hmmlearn", "dynamax"))


def covariates(quick):
    for peer, shape in WITH_COVARIATES:
        if shape.n_steps <= _LONG or not quick:
            for row in _rows(shape, (*RECURSIONS, "fit"), (peer,)):
                yield {("Peer" if key == peer else key): _named(key, row, peer) for key in row}


def bootstrap(quick):
    n, y = 100 if quick else 2_000, bh.datasets.earthquakes()
    fitted = bh.HMM(bh.Poisson(), 3).fit(y, random_seed=1)
    ours = warmed(lambda: fitted.bootstrap(n, tol=TOLERANCE, random_seed=1, cores=1))
    row = {"Work": f"Earthquakes, {n:,} replicates", "bayeshmm": report.duration(ours.seconds)}
    if not (peer := peers.load("hmmlearn")):
        yield {**row, "hmmlearn": "skipped", **report.against(None, 150), "Agree": ""}
        return
    estimate = {name: fitted.params[name].values for name in ("initial", "transition", "mu")}
    # The same start as ours: probabilities 2% of the way to uniform.
    inside = {name: 0.98 * estimate[name] + 0.02 / 3 for name in ("initial", "transition")}
    theirs = once(lambda: peer.bootstrap(estimate, {**estimate, **inside}, len(y), n))
    means = np.sort(ours.answer.params["mu"].values[0])
    means = means[np.isfinite(means).all(axis=1)]
    yield {
        **row,
        "hmmlearn": report.duration(theirs.seconds),
        **report.against(theirs.seconds / ours.seconds, 150),
        "Agree": report.agreement(same_distribution(means, theirs.answer, len(means), n)),
    }


def own_calls(work):
    """Each call starts from the user's data, so reading and checking it are timed too."""
    model, data, params = work.model, work.data, work.params
    return {
        "loglik": lambda: model.evaluate(data, params).loglik,
        "state_probs": lambda: model.evaluate(data, params).state_probs(),
        "viterbi": lambda: model.evaluate(data, params).viterbi(),
        "fit": lambda: model.fit(data, start=work.start, tol=TOLERANCE, cores=1).loglik,
    }


def _chosen(shapes, quick):
    return [s for s in shapes if not quick or (s.n_steps <= 2 * _LONG and s not in FRESH)]


def _named(key, row, peer):
    return f"{peer}: {row[key]}" if key == peer else row[key]


def _rows(shape, operations, names):
    work = make(shape)
    calls, present = own_calls(work), {name: peer for name in names if (peer := peers.load(name))}
    measured = {name: peer.measure(work, operations) for name, peer in present.items()}
    for operation in operations:
        ours = warmed(calls[operation])
        theirs = {name: own[operation] for name, own in measured.items() if operation in own}
        cells = {name: "not offered" if name in present else "skipped" for name in names}
        cells.update({name: report.duration(timed.seconds) for name, timed in theirs.items()})
        answered = [t.seconds for t in theirs.values() if np.isfinite(t.answer).all()]
        ratio = min(answered) / ours.seconds if answered else None
        judged = report.against(ratio, {"fit": 20 if "depmixS4" in names else 4}.get(operation, 2))
        if operation != "fit" and shape.n_steps < _LONG:
            judged["Target"] = f"under 1 ms: {report.verdict(ours.seconds < 1e-3)}"
        yield {
            "Work": f"{shape}{' (fresh)' * (shape in FRESH)}",
            "Call": f"`{operation}`",
            "bayeshmm": report.duration(ours.seconds),
            **cells,
            **judged,
            "Agree": _agreement(operation, ours, theirs),
        }


def _agreement(operation, ours, theirs):
    notes = []
    for name, timed in theirs.items():
        if same_answer(operation, ours.answer, timed.answer):
            continue
        if operation == "fit":  # From one start, two methods can climb to different maxima.
            difference = np.ravel(timed.answer)[0] - ours.answer
            notes.append(
                f"{name} " + ("fails" if np.isnan(difference) else f"ends at {difference:+.2f}")
            )
        else:
            notes.append(f"{report.DISAGREE}: {name}")
    return "; ".join(notes) or ("yes" if theirs else "")
