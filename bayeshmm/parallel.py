"""Run long work in a loop, on threads or on an executor, with progress and Ctrl-C."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import lru_cache, partial
from numbers import Integral
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Self

BAR_DELAY = 0.5  # seconds of work before an automatic bar appears
_POLL = 0.1  # seconds between looks at the bar and the stop flags while waiting
_GRACE = 1.0  # seconds that stopped threads get to reach a checkpoint

# One flag for each map that encloses the running task, outermost first.
_stop_flags: ContextVar[tuple[threading.Event, ...]] = ContextVar("stop_flags", default=())


class Stopped(BaseException):
    """Ends a task whose map has given up. ``except Exception`` does not swallow it."""


def checkpoint() -> None:
    """Raise `Stopped` in a worker thread whose map was interrupted or has failed.

    Only the main thread sees Ctrl-C, so long loops call this often. Elsewhere it does nothing.
    """
    for flag in _stop_flags.get():
        if flag.is_set():
            raise Stopped


class Progress:
    """A progress bar that imports and draws nothing until it is due; see `progress`."""

    def __init__(self, total: int, description: str, progressbar: bool | None) -> None:
        self._total = total
        self._description = description
        self._progressbar = progressbar
        self._count = 0
        self._bar: Any = None
        self._due: float | None = None

    def __enter__(self) -> Self:
        if self._progressbar:
            self._open()
        elif self._progressbar is None and not _stop_flags.get():  # a task draws no bar unasked
            self._due = monotonic() + BAR_DELAY
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, n: int = 1) -> None:
        """Count `n` more units as done. ``update(0)`` keeps the bar alive during a wait."""
        if self._bar is not None:
            self._bar.update(n)
        elif self._due is not None:
            self._count += n
            if monotonic() >= self._due:
                self._due = None
                if _in_jupyter() or (sys.stderr is not None and sys.stderr.isatty()):
                    self._open()

    def _open(self) -> None:
        from tqdm import tqdm  # the text bar, which needs no ipywidgets

        self._bar = tqdm(
            total=self._total,
            initial=self._count,
            desc=self._description,
            file=sys.stdout if _in_jupyter() else sys.stderr,  # Jupyter paints stderr red
            miniters=0,
        )


def progress(total: int, description: str, progressbar: bool | None = None) -> Progress:
    """Make a progress bar: a context manager with an ``update(n)`` method.

    Parameters
    ----------
    total : int
        Units of work in all.
    description : str
        The bar's label.
    progressbar : bool, optional
        True always shows the bar, and False never. By default it appears in a terminal or in
        Jupyter once the work has lasted half a second, and never in a log or a pipe.
    """
    return Progress(total, description, progressbar)


def _in_jupyter() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


@dataclass(frozen=True)
class Workers:
    """Where long work runs, and whether it shows progress.

    Parameters
    ----------
    cores : int, optional
        Number of threads. By default, every core that this process may use.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the tasks in place of those threads. It is never shut down.
    progressbar : bool, optional
        See `progress`.
    """

    cores: int | None = None
    executor: Any = None
    progressbar: bool | None = None

    def __post_init__(self) -> None:
        cores = self.cores
        if cores is not None and (
            isinstance(cores, bool) or not isinstance(cores, Integral) or cores < 1
        ):
            raise ValueError(
                f"cores must be a positive integer, or None for all cores; got {cores!r}."
            )
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise TypeError(
                "executor must be a concurrent.futures executor or a Dask Client; "
                f"got {type(self.executor).__name__}."
            )

    @property
    def n_cores(self) -> int:
        """The number of local threads: `cores`, or all that this process may use."""
        if self.cores is not None:
            return int(self.cores)
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1

    def map(
        self,
        function: Callable[[Any], Any],
        tasks: Sequence,
        *,
        description: str,
        sizes: Sequence[int] | None = None,
    ) -> list:
        """Call ``function(task)`` for each task.

        Ctrl-C or a task's exception cancels the waiting tasks, stops running threads at their
        next `checkpoint`, and propagates. If an executor breaks, its unfinished tasks run here.

        Parameters
        ----------
        function : callable
            Must be picklable if the executor uses other processes, as must the tasks.
        tasks : sequence
            One argument for each call.
        description : str
            The progress bar's label.
        sizes : sequence of int, optional
            Progress units in each task; one by default.

        Returns
        -------
        list
            The results, in the order of the tasks.
        """
        if sizes is None:
            sizes = [1] * len(tasks)
        if len(sizes) != len(tasks):
            raise ValueError(f"Got {len(sizes)} sizes for {len(tasks)} tasks.")
        # Bound to the function, a task is opaque to Dask, which would search it for keys.
        calls = {i: partial(function, task) for i, task in enumerate(tasks)}
        results = [None] * len(calls)

        with progress(sum(sizes), description, self.progressbar) as bar:

            def finish(i: int, result: Any) -> None:
                results[i] = result
                del calls[i]
                bar.update(sizes[i])

            if self.executor is not None:
                try:
                    _run(_as_executor(self.executor), calls, finish, bar)
                except BrokenExecutor:
                    message = f"The executor broke; its {len(calls)} unfinished tasks run locally."
                    warnings.warn(message, RuntimeWarning, stacklevel=2)

            if len(calls) > 1 and (n_threads := min(self.n_cores, len(calls))) > 1:
                with _threads(n_threads) as pool:
                    _run(pool, calls, finish, bar)
            else:
                for i in list(calls):
                    checkpoint()
                    finish(i, calls[i]())
        return results


SERIAL = Workers(cores=1, progressbar=False)


def _as_executor(executor: Any) -> Executor:
    if hasattr(executor, "get_executor"):  # a Dask Client
        return executor.get_executor(pure=False)
    return executor


def _run(
    executor: Executor,
    calls: dict[int, partial],
    finish: Callable[[int, Any], None],
    bar: Progress,
) -> None:
    """Submit the calls and pass each result to `finish` as it arrives."""
    stop = threading.Event()
    threaded = isinstance(executor, ThreadPoolExecutor)
    # Threads also inherit the caller's context, so np.errstate acts as in the plain loop.
    context = copy_context()
    context.run(_stop_flags.set, (*_stop_flags.get(), stop))
    pending: dict[Future, int] = {}
    done: SimpleQueue[Future] = SimpleQueue()
    try:
        for i, call in calls.items():
            future = executor.submit(partial(context.copy().run, call) if threaded else call)
            pending[future] = i
            future.add_done_callback(done.put)
        while pending:
            checkpoint()
            try:
                future = done.get(timeout=_POLL)
            except Empty:
                bar.update(0)
            else:
                finish(pending.pop(future), future.result())
    except BrokenExecutor:
        raise  # it fails its own futures, and cancelling them would race with that
    except BaseException:
        stop.set()
        running = [future for future in reversed(pending) if not future.cancel()]
        if threaded:
            wait(running, timeout=_GRACE)
        raise


@contextmanager
def _threads(n_threads: int) -> Iterator[Executor]:
    """A pool of threads that does not wait for stragglers when it closes."""
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="bayeshmm")
    with _ONE_BLAS_THREAD:
        try:
            yield pool
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


class _OneBlasThread:
    """Holds BLAS to one thread. The limit is global, so the last map to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit = _blas_libraries(len(sys.modules)).limit(limits=1)
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


_ONE_BLAS_THREAD = _OneBlasThread()


@lru_cache(maxsize=1)
def _blas_libraries(n_modules: int) -> Any:
    """Scanning takes milliseconds, so it is repeated only after new imports."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
