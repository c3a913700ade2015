"""Clocks, peak memory, and checks that two answers agree."""

import gc
import os
import time
import tracemalloc
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

CPUS = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None


class Timed(NamedTuple):
    seconds: float
    answer: Any


def once(call, clock=time.process_time):
    before = clock()
    answer = call()
    return Timed(clock() - before, answer)


def best(call, *, budget=0.15, at_least=1, clock=time.process_time):
    """The shortest of as many calls as fit in `budget` seconds."""
    deadline = clock() + budget
    seconds, answer = once(call, clock)
    while (at_least := at_least - 1) > 0 or clock() < deadline:
        seconds = min(seconds, once(call, clock).seconds)
    return Timed(seconds, answer)


def warmed(call):
    """`best` after one call, which may compile."""
    call()
    return best(call)


def cpu_time():
    """CPU seconds of this process's threads and of its finished children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def peak_bytes(call):
    """The most bytes that a call holds at once."""
    gc.collect()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@contextmanager
def on_cpus(n):
    """Confine this thread, and the threads and processes that it starts, to `n` CPUs."""
    if CPUS is None:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(CPUS)[-n:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def same_answer(operation, ours, theirs):
    """Whether two answers to an operation agree."""
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    if ours.shape != theirs.shape:
        return False
    if operation == "viterbi":  # Rounding can break a tie either way.
        return np.mean(ours != theirs) <= 1e-3
    rtol, atol = {"loglik": (1e-9, 0), "state_probs": (0, 1e-6), "fit": (1e-9, 0.01)}[operation]
    return np.allclose(ours, theirs, rtol=rtol, atol=atol)


def same_distribution(ours, theirs, n_ours, n_theirs):
    """Kolmogorov-Smirnov tests at about the 0.0001 level, by column, for these effective sizes."""
    from scipy.stats import ks_2samp

    distance = ks_2samp(ours, theirs, method="asymp").statistic.max()
    return distance < 2.2 * np.sqrt(1 / n_ours + 1 / n_theirs)
