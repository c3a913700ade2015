"""Stan's `hmm_marginal`, through CmdStanPy."""

import hashlib
import logging
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import cmdstanpy
import numpy as np

from benchmarks.measure import cpu_time

SOURCE = Path(__file__).with_name("hmm.stan")
OPTIONS = {"stanc_options": {"O1": True}, "cpp_options": {"STAN_NO_RANGE_CHECKS": True}}


def available():
    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        return False
    return True


def version():
    return ".".join(map(str, cmdstanpy.cmdstan_version()))


@cache
def compiled():
    """The program, built outside the checkout and kept between runs."""
    cmdstanpy.utils.get_logger().setLevel(logging.ERROR)
    key = hashlib.sha256(f"{SOURCE.read_text()}{OPTIONS}{cmdstanpy.cmdstan_path()}".encode())
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    folder = home / "bayeshmm-benchmarks" / key.hexdigest()[:16]
    if not (folder / SOURCE.name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(SOURCE, folder)
    return cmdstanpy.CmdStanModel(stan_file=folder / SOURCE.name, **OPTIONS)


def sample(y, priors, start, *, draws, tune, chains):
    """CPU seconds, and (chain, draw, ...) arrays by name."""
    program, is_normal = compiled(), "sigma" in priors
    data = {
        "T": len(y),
        "K": len(start["mu"]),
        "is_normal": int(is_normal),
        "y": y,
        "mu_prior": list(priors["mu"]),
        "sigma_prior": list(priors.get("sigma", (0, 1))),
        "transition_prior": priors["transition"],
    }
    inits = {
        "initial": start["initial"],
        "transition": start["transition"],
        "location": start["mu"] if is_normal else np.log(start["mu"]),
        "log_sigma": np.log(start.get("sigma", [])),
    }
    with tempfile.TemporaryDirectory() as folder:
        before = cpu_time()
        run = program.sample(
            data, chains=chains, parallel_chains=1, iter_warmup=tune, iter_sampling=draws,
            inits=inits, seed=1, show_progress=False, output_dir=folder,
        )  # fmt: skip
        seconds = cpu_time() - before
        found = {n: v.reshape(chains, draws, *v.shape[1:]) for n, v in run.stan_variables().items()}
    location = found.pop("location")
    found["mu"] = location if is_normal else np.exp(location)
    if is_normal:
        found["sigma"] = np.exp(found["log_sigma"])
    found.pop("log_sigma", None)
    return seconds, found
