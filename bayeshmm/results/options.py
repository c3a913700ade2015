"""The estimators' settings, checked before any work starts."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from bayeshmm.classical.em_viterbi import EmViterbi
from bayeshmm.classical.search import Search
from bayeshmm.parallel import Workers
from bayeshmm.results.base import one_of
from bayeshmm.spec import whole_number

if TYPE_CHECKING:
    from bayeshmm.bayes.sampling import Sampler

_NUTS_OPTIONS = ("maxdepth", "mindepth", "adaptation", "max_energy_error", "initial_step")


def fit_options(
    workers: Workers,
    method: str = "baum-welch",
    n_starts: int | None = None,
    tol: float | None = None,
    max_iter: int = 10_000,
    step_size: int = 1,
    inner_iter: int = 10,
    **unknown: Any,
) -> tuple[Search, EmViterbi | None]:
    """The arguments of `HMM.fit` as settings."""
    _refuse_unknown(unknown, ("method", "n_starts", "tol", "max_iter", "step_size", "inner_iter"))
    if tol is not None and not tol >= 0:
        raise ValueError(f"tol must be zero or more, not {tol!r}.")
    n_starts = None if n_starts is None else whole_number("n_starts", n_starts)
    max_iter = whole_number("max_iter", max_iter)
    if one_of("method", method, ("baum-welch", "em-viterbi")) == "baum-welch":
        return Search(n_starts, Search.tol if tol is None else tol, max_iter, workers), None
    em_viterbi = EmViterbi(
        whole_number("step_size", step_size),
        whole_number("inner_iter", inner_iter),
        EmViterbi.tol if tol is None else tol,
        max_iter,
    )
    return Search(n_starts, Search.tol, max_iter, workers), em_viterbi


def sampler_options(
    workers: Workers,
    draws: int | None = None,
    tune: int = 500,
    chains: int = 4,
    target_accept: float | None = None,
    **nuts: Any,
) -> "Sampler":
    """The arguments of `HMM.sample` as settings."""
    own = ("draws", "tune", "chains", "target_accept", "random_seed", "progressbar", "priors")
    _refuse_unknown(nuts, (*own, *_NUTS_OPTIONS))
    left_to_us = draws is None, target_accept is None
    target_accept = 0.85 if target_accept is None else target_accept
    counts = (
        whole_number("draws", 1_000 if draws is None else draws),
        whole_number("tune", tune),
        whole_number("chains", chains),
    )
    if not 0 < target_accept < 1:
        raise ValueError(f"target_accept lies between 0 and 1, not {target_accept!r}.")

    from bayeshmm.bayes.sampling import Sampler

    return Sampler(*counts, target_accept, workers.n_cores, workers.progressbar, nuts, *left_to_us)


def _refuse_unknown(given: Iterable[str], known: tuple[str, ...]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
            hint = f"Did you mean {close[0]}=?" if close else f"There are {', '.join(known)}."
            raise TypeError(f"There is no option {name}=. {hint}")
