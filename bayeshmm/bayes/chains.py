"""Running nutpie's NUTS on a compiled log-density, each chain from its own start."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import nutpie
from arro3.core import list_flatten
from numpy.typing import NDArray
from nutpie.compile_pymc import CompiledPyMCModel

from bayeshmm import parallel
from bayeshmm.bayes.density import PackedData, copy_position, evaluate

# ArviZ's name for each of nutpie's statistics.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}
_POLL_SECONDS = 0.1


def run_chains(
    density: Any,
    data: PackedData,
    starts: NDArray[np.float64],
    *,
    draws: int,
    tune: int,
    seed: int,
    cores: int,
    progressbar: bool | None,
    **options: Any,
) -> tuple[NDArray[np.float64], dict[str, NDArray[Any]]]:
    """Run one chain per start, and return the positions and statistics after tuning.

    Each chain is a nutpie run of its own, since nutpie does not say which chain is asking for a
    start. Its seed depends on `seed` and its number alone, so `cores` cannot change the draws.
    """
    starts = _usable_starts(density, data, starts)
    seeds = np.random.SeedSequence(seed).generate_state(len(starts), np.uint64).tolist()
    finished = [0] * len(starts)
    stop = threading.Event()

    def run(chain: int) -> Any:
        def report(progress: list[Any]) -> None:
            finished[chain] = max(finished[chain], progress[0].finished_draws)

        sampler = nutpie.sample(
            _nutpie_model(density, data, lambda _: starts[chain].copy(), starts.shape[1]),
            draws=draws,
            tune=tune,
            chains=1,
            cores=1,
            seed=seeds[chain],
            progress_bar=False,
            progress_callback=None if progressbar is False else report,
            return_raw_trace=True,
            blocking=False,
            **options,
        )
        while not stop.is_set():
            try:
                trace = sampler.wait(timeout=_POLL_SECONDS)
            except TimeoutError:
                continue
            finished[chain] = tune + draws
            return trace.get_arrow_trace()
        return sampler.cancel()

    pool = ThreadPoolExecutor(min(cores, len(starts)))
    try:
        with parallel.progress(len(starts) * (tune + draws), "Sampling", progressbar) as bar:
            futures = [pool.submit(run, chain) for chain in range(len(starts))]
            pending, shown = set(futures), 0
            while pending:
                parallel.checkpoint()
                done, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                total = sum(finished)
                bar.update(total - shown)
                shown = total
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)

    traces = [future.result() for future in futures]
    positions = _stack([values for [values], _ in traces], "position", tune)
    batches = [stats for _, [stats] in traces]
    stats = {ours: _stack(batches, theirs, tune)[..., 0] for ours, theirs in _STATS.items()}
    return positions, stats


def _usable_starts(
    density: Any, data: PackedData, starts: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Check the starts, and move them off any gradient of exactly zero, which nutpie refuses."""
    logp, gradients = evaluate(density, starts, data)
    if np.isinf(logp).any():
        raise ValueError(
            f"Chain {np.isinf(logp).argmax()} cannot start: "
            "the log-density or its gradient is not finite there."
        )
    # Unequal steps, or two coordinates that balance each other would go on doing so.
    return starts + (gradients == 0) * np.linspace(0.01, 0.001, starts.shape[1])


def _nutpie_model(
    density: Any,
    data: PackedData,
    start: Callable[[int], NDArray[np.float64]],
    size: int,
) -> CompiledPyMCModel:
    """Describe the density to nutpie as a model with one vector, ``position``."""
    return CompiledPyMCModel(
        {},  # dims
        density,
        copy_position,
        start,
        dict(enumerate(data.arrays)),  # type: ignore[arg-type]  # only kept alive
        {},  # keys of shared variables
        data.addresses,
        size,  # values stored per draw
        (["position"], [slice(0, size)], [(size,)]),
        None,  # the PyTensor function of the density
        None,  # and that of derived values
        size,  # free parameters
        {"position": (size,)},
        {},  # coords
    )


def _stack(batches: list[Any], name: str, tune: int) -> NDArray[Any]:
    """Join one Arrow column of every chain, without its tuning steps."""
    # Not through pyarrow: each of its calls gives up the GIL, and waits for it beside busy threads.
    columns = [batch.column(name) for batch in batches]
    if name == "position":
        columns = [list_flatten(column) for column in columns]
    stacked = np.array([column.to_numpy() for column in columns])
    stacked = stacked.reshape(len(batches), batches[0].num_rows, -1)[:, tune:]
    return stacked.astype(np.int64) if stacked.dtype.kind == "u" else stacked
