"""From a new process to an answer, imports and compilation included."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from numba.core import event

import bayeshmm as bh
from benchmarks import peers, report
from benchmarks.measure import best, cpu_time, once
from benchmarks.workloads import Shape, make

# Each script prints one number, on which it must agree with its peer.
OUR_FIT = """
import bayeshmm as bh
print(bh.HMM(bh.Poisson(), 3).fit(bh.datasets.earthquakes(), random_seed=1, cores=1).loglik)
"""
HMMLEARN_FIT = """
import numpy as np
from hmmlearn.hmm import PoissonHMM
y = np.array({y})[:, None]
options = dict(n_iter=10_000, tol=1e-6, implementation="scaling")
print(max(PoissonHMM(3, random_state=seed, **options).fit(y).score(y) for seed in range(10)))
"""
OUR_POSTERIOR = """
import bayeshmm as bh
y = bh.datasets.earthquakes()
posterior = bh.HMM(bh.Poisson(), 3).sample(y, draws={draws}, random_seed=1, cores=1)
print(float(posterior.params["mu"][..., 0].median()))
"""
SCAN_POSTERIOR = """
import numpy as np
import pymc as pm
from benchmarks.peers.scan_peer import build
priors = dict(mu=(3.0, 0.7), transition=np.ones((3, 3)) + 4 * np.eye(3))
model, start = build(np.array({y}), priors, dict(mu=[13.0, 20.0, 30.0]))
tree = pm.sample({draws}, tune=500, chains=4, cores=1, initvals=start, random_seed=1,
                 progressbar=False, model=model)
print(float(tree.posterior["mu"][..., 0].median()))
"""


def startup(quick):
    for folder in (Path(bh.__file__).parent, Path(__file__).parent):
        compileall.compile_dir(folder, quiet=1)  # As an installer does, and did for the peers.
    values = {"y": bh.datasets.earthquakes().tolist(), "draws": 200 if quick else 1_000}
    cases = [
        ("`fit`", OUR_FIT, "hmmlearn", HMMLEARN_FIT, 0.01, {"cold": None, "warm": 1}),
        ("`sample`", OUR_POSTERIOR, "PyMC scan", SCAN_POSTERIOR, 1.0, {"cold": 1, "warm": 1.5}),
    ]
    for call, own_script, name, script, tolerance, targets in cases:
        ours = _cold_and_warm(own_script.format(**values))
        theirs = _cold_and_warm(script.format(**values)) if peers.load(name) else {}
        for caches, target in targets.items():
            own, other = ours[caches], theirs.get(caches)
            judged = report.against(other and other.seconds / own.seconds, target or 0)
            yield {
                "Work": f"Import to earthquake {call}, {caches} caches",
                "bayeshmm": report.duration(own.seconds),
                "Peer": f"{name}: {report.duration(other.seconds) if other else 'skipped'}",
                **(judged if target else {**judged, "Target": "none"}),
                "Agree": report.agreement(abs(own.answer - other.answer) < tolerance)
                if other
                else "",
            }
    yield _sample_again(values["draws"])


def _cold_and_warm(script):
    """Run a script with empty Numba and PyTensor caches, and then with what it left in them."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}

        def run():
            return float(
                subprocess.check_output(
                    [sys.executable, "-W", "ignore", "-c", script],
                    env={**os.environ, **caches},
                    cwd=Path(__file__).parents[1],
                )
            )

        return {"cold": once(run, cpu_time), "warm": best(run, budget=4, clock=cpu_time)}


def _sample_again(draws):
    model, other = bh.HMM(bh.Poisson(), 3), make(Shape("Poisson", 3, 150)).data
    model.sample(bh.datasets.earthquakes(), draws=50, tune=50, random_seed=1)
    with event.install_recorder("numba:compile") as recorder:
        seconds = once(lambda: model.sample(other, draws=draws, random_seed=1, cores=1)).seconds
    n_compiled = sum(happening.is_start for _, happening in recorder.buffer)
    return {
        "Work": "`sample` again in one process, on 150 other steps",
        "bayeshmm": f"{report.duration(seconds)}, {n_compiled} compilations",
        "Peer": "",
        "Ratio": "",
        "Target": f"no compilation: {report.verdict(not n_compiled)}",
        "Agree": "",
    }
