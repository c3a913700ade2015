"""More cores, and more steps."""

import time
from functools import partial

import numpy as np

import bayeshmm as bh
from benchmarks import peers, report
from benchmarks.classical import RECURSIONS, own_calls
from benchmarks.measure import CPUS, best, on_cpus, peak_bytes
from benchmarks.workloads import Shape, make

_EM_STEPS = 4


def cores(quick):
    """The one section that reads the wall clock."""
    size = 10 if quick else 1
    model, y = bh.HMM(bh.Poisson(), 3), bh.datasets.earthquakes()
    fitted, work = model.fit(y, random_seed=1), make(Shape("Normal", 4, 4_000))
    calls = {
        f"Earthquake bootstrap, {n:,} replicates": partial(fitted.bootstrap, n)
        for n in (2_000 // size, 20_000 // size)
    }
    calls[f"`fit` from {160 // size} starts: {work.shape}"] = partial(
        work.model.fit, work.data, n_starts=160 // size
    )
    calls["Earthquake posterior, 4 chains"] = partial(model.sample, y, draws=1_000 // size)
    for label, call in calls.items():
        if CPUS is not None and len(CPUS) < 2:
            yield {"Work": label, "One core": "", "Two cores": "", **report.against(None, 1.7)}
            continue
        one, two = (_on_cores(call, n) for n in (1, 2))
        yield {
            "Work": label,
            "One core": report.duration(one.seconds),
            "Two cores": report.duration(two.seconds),
            **report.against(one.seconds / two.seconds, 1.7),
            "Agree": report.agreement(one.answer.params.equals(two.answer.params)),
        }


def _on_cores(call, n):
    with on_cpus(n):
        call = partial(call, cores=n, random_seed=1, progressbar=False)
        return best(call, budget=1, at_least=2, clock=time.perf_counter)


def length(quick):
    n_steps = 100_000 if quick else 1_000_000
    works = [make(Shape("Normal", 3, n)) for n in (n_steps, 10 * n_steps)]
    calls = [{**own_calls(work), "fit": partial(_few_steps, work)} for work in works]
    growth = f"{n_steps:,} against {10 * n_steps:,} steps"
    for name in (*RECURSIONS, "fit"):
        seconds = [best(own[name], at_least=4).seconds for own in calls]
        yield _row(f"Time of `{name}`, {growth}", seconds, report.duration, 12)
        peaks = [peak_bytes(own[name]) for own in calls]
        yield _row(f"Peak memory of `{name}`, {growth}", peaks, _megabytes, 12)

    peer = peers.load("hmmlearn")
    for work in (works[0], make(Shape("Poisson", 8, n_steps))):
        label = f"Peak memory of `fit`, hmmlearn against bayeshmm: {work.shape}"
        _few_steps(work)
        ours = peak_bytes(partial(_few_steps, work))
        if not peer:
            yield {"Work": label, "First": "skipped", "Second": _megabytes(ours)} | report.against(
                None, 1, at_most=True
            )
            continue
        model = peer.build(work.shape.family, work.start, max_iter=2)
        y = work.y.astype(np.int64) if work.shape.family == "Poisson" else work.y
        yield _row(label, [peak_bytes(partial(model.fit, y)), ours], _megabytes, 1)


def _few_steps(work):
    return work.model.fit(work.data, start=work.start, max_iter=_EM_STEPS, cores=1)


def _megabytes(n_bytes):
    return f"{report.number(n_bytes / 1e6)} MB"


def _row(label, pair, show, target):
    judged = report.against(pair[1] / pair[0], target, at_most=True)
    return {"Work": label, "First": show(pair[0]), "Second": show(pair[1]), **judged}
