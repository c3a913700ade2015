import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bayeshmm import parallel
from bayeshmm.parallel import SERIAL, Stopped, Workers, checkpoint, progress

SEEDS = range(12)


def draw(seed):
    return np.random.default_rng(seed).normal()


def draw_or_die(marker, parent, seed):
    """Kill the worker process that first meets seed 5."""
    if seed == 5 and os.getpid() != parent and not marker.exists():
        marker.touch()
        os._exit(1)
    return draw(seed)


EXPECTED = [draw(seed) for seed in SEEDS]


@pytest.mark.parametrize("workers", [SERIAL, Workers(), Workers(cores=3)])
def test_results_are_in_task_order(workers):
    assert workers.map(draw, SEEDS, description="draws") == EXPECTED
    assert workers.map(draw, [], description="draws") == []


def test_order_holds_when_the_first_task_ends_last():
    last_done = threading.Event()

    def task(i):
        if i == 0:
            assert last_done.wait(30)
        elif i == 2:
            last_done.set()
        return i

    assert Workers(2).map(task, range(3), description="") == [0, 1, 2]


@pytest.mark.parametrize(("cores", "n_tasks"), [(1, 3), (4, 1)])
def test_one_core_or_one_task_stays_in_the_calling_thread(cores, n_tasks):
    used = Workers(cores).map(lambda _: threading.get_ident(), range(n_tasks), description="")
    assert set(used) == {threading.get_ident()}


@pytest.mark.parametrize("cores", [0, -1, 1.5, True, "2"])
def test_bad_cores(cores):
    with pytest.raises(ValueError, match="cores must be a positive integer"):
        Workers(cores)


def test_bad_executor_and_sizes():
    with pytest.raises(TypeError, match="Dask Client"):
        Workers(executor="dask")
    with pytest.raises(ValueError, match="1 sizes for 12 tasks"):
        SERIAL.map(draw, SEEDS, description="", sizes=[1])


def test_threads_inherit_numpy_error_state():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        Workers(2).map(np.log, [0.0, 0.0], description="")


def test_blas_has_one_thread_during_the_map_only():
    def blas_threads(_=None):
        return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        during = Workers(2).map(blas_threads, range(2), description="")
        assert all(threads <= {1} for threads in during)
        assert blas_threads() == before


@pytest.mark.parametrize("own_executor", [False, True])
@pytest.mark.parametrize("inner_cores", [1, 2])
def test_a_failure_stops_nested_work_and_cancels_the_rest(own_executor, inner_cores):
    spinning, stopped, started = threading.Event(), threading.Event(), []

    def spin(_):
        spinning.set()
        try:
            for _ in range(3000):
                checkpoint()
                time.sleep(0.01)
        except Stopped:
            stopped.set()
            raise

    def task(i):
        started.append(i)
        if i == 0:
            spinning.wait(30)
            raise KeyError("first task")
        Workers(inner_cores).map(spin, range(2), description="inner")

    with ThreadPoolExecutor(2) as executor:
        workers = Workers(2, executor if own_executor else None)
        with pytest.raises(KeyError, match="first task"):
            workers.map(task, range(50), description="outer")
        assert stopped.wait(30)
        assert len(started) < 50
        assert workers.map(draw, SEEDS, description="again") == EXPECTED


def test_a_broken_process_pool_is_finished_locally(tmp_path):
    function = partial(draw_or_die, tmp_path / "died", os.getpid())
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        workers = Workers(executor=executor)
        assert workers.map(draw, SEEDS, description="") == EXPECTED
        for _ in range(2):  # it breaks midway, and is then broken from the start
            with pytest.warns(RuntimeWarning, match="run locally"):
                assert workers.map(function, SEEDS, description="") == EXPECTED


def test_dask_survives_a_killed_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = tmp_path / "died"
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        workers = Workers(executor=client)
        function = partial(draw_or_die, marker, os.getpid())
        assert workers.map(function, SEEDS, description="") == EXPECTED
        assert marker.exists()
        with pytest.raises(ValueError, match="invalid literal"):
            workers.map(int, ["1", "x", "3"], description="")
        assert workers.map(len, [(abs, -1)], description="") == [2]


INTERRUPTED = """
import os, signal, sys, time

from bayeshmm.parallel import Workers, checkpoint

signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start with it ignored
workers = Workers(int(sys.argv[1]))

def spin(_):
    os.write(1, b"running\\n")
    while True:
        checkpoint()
        time.sleep(0.01)

workers.map(lambda _: workers.map(spin, range(4), description=""), range(100), description="")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_stops_within_two_seconds(cores):
    command = [sys.executable, "-c", INTERRUPTED, str(cores)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=2)
        finally:
            process.kill()
    assert b"KeyboardInterrupt" in errors
    assert b"Stopped" not in errors


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "progressbar", "delay", "shown"),
    [
        (Terminal, None, 0, True),
        (Notebook, None, 0, True),
        (Terminal, None, 1e6, False),
        (Terminal, False, 0, False),
        (io.StringIO, None, 0, False),
        (io.StringIO, True, 1e6, True),
    ],
)
@pytest.mark.parametrize("cores", [1, 2])
def test_when_the_bar_shows(monkeypatch, stream, progressbar, delay, shown, cores):
    output = stream()
    monkeypatch.setattr(sys, "stderr", output)
    monkeypatch.setattr(sys, "stdout", output)
    monkeypatch.setattr(parallel, "BAR_DELAY", delay)
    Workers(cores, progressbar=progressbar).map(draw, [1, 2], description="Refits", sizes=[3, 4])
    text = output.getvalue()
    assert ("Refits" in text and "7/7" in text) if shown else text == ""


def test_the_bar_alone(capsys):
    with progress(10, "Sampling", True) as bar:
        bar.update(4)
    assert "4/10" in capsys.readouterr().err
