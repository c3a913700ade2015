"""R's depmixS4, timed inside R: starting R and passing the data are not counted."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import Timed
from benchmarks.workloads import TOLERANCE

SCRIPT = Path(__file__).with_name("depmix.R")


def available():
    return bool(shutil.which("Rscript") and version())


def version():
    command = ["Rscript", "-e", "cat(format(packageVersion('depmixS4')))"]
    return subprocess.run(command, capture_output=True, text=True).stdout


def measure(work, operations):
    shape = work.shape
    sequence = np.arange(shape.n_steps) * shape.n_sequences // shape.n_steps
    data = {"y": work.y[:, 0], "x": work.x, "next_x": np.roll(work.x, -1), "id": sequence}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pd.DataFrame(data).to_csv(folder / "data.csv", index=False)
        np.savetxt(folder / "params.txt", _vector(work.params))
        np.savetxt(folder / "start.txt", _vector(work.start))
        arguments = map(str, (SCRIPT, folder, TOLERANCE, shape.n_states, *operations))
        subprocess.run(["Rscript", *arguments], check=True, stdout=subprocess.DEVNULL)
        written = {operation: np.fromfile(folder / operation) for operation in operations}
    return {operation: Timed(values[0], values[1:]) for operation, values in written.items()}


def _vector(params):
    """Its log-odds are against moving to the first state, and not against staying."""
    coef = params["transition_coef"] - params["transition_coef"][:, :1]
    emission = np.column_stack([params["mu_coef"], params["sigma"]])
    return np.concatenate([params["initial"], coef.mT.ravel(), emission.ravel()])
