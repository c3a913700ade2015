"""One seed gives one result, wherever the work runs and whatever happens to the workers."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from truth import with_gaps

import bayeshmm as bh

Y = with_gaps(bh.datasets.earthquakes(), [3, 40, 41, 106])
MODEL = bh.HMM(bh.Poisson(), 2)
pytestmark = pytest.mark.filterwarnings("ignore:.*replicates.*never visit:bayeshmm.FitWarning")


@cache
def fitted(n_states):
    return bh.HMM(bh.Poisson(), n_states).fit(Y, random_seed=0)


def study(methods, **options):
    sizes = {"n_datasets": 4, "n_replicates": 20, "draws": 30, "tune": 50}
    return bh.coverage(fitted(3), methods=methods, **sizes, **options).intervals


WORK = {
    "fit": lambda **options: MODEL.fit(Y, n_starts=800, **options).summary()["estimate"],
    "bootstrap": lambda **options: fitted(2).bootstrap(60, **options).params["transition"],
    "select": lambda **options: bh.select(MODEL, Y, [1, 2, 3], **options).table["loglik"],
    "coverage": lambda **options: study(["bootstrap", "wald"], **options),
    "test": lambda **options: (
        bh.likelihood_ratio_test(fitted(1), fitted(2), n_replicates=9, **options).replicates
    ),
    "posterior coverage": lambda **options: study("posterior", **options),
}
CLASSICAL = [name for name in WORK if "posterior" not in name]


@cache
def serial(name):
    return WORK[name](random_seed=1, cores=1)


@pytest.mark.parametrize("name", WORK)
def test_two_cores_and_an_executor_give_the_serial_result(name):
    before = np.random.get_state()  # noqa: NPY002
    assert_array_equal(WORK[name](random_seed=1, cores=2), serial(name))
    with ThreadPoolExecutor(3) as executor:
        assert_array_equal(WORK[name](random_seed=1, executor=executor), serial(name))
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@pytest.mark.parametrize("name", ["bootstrap", "coverage", "test"])
def test_another_seed_gives_another_result(name):
    assert not np.array_equal(WORK[name](random_seed=2), serial(name), equal_nan=True)


def die_once(marker, parent, function, *args, **kwargs):
    """Do a task, and kill the first worker process to finish one before it can answer."""
    result = function(*args, **kwargs)
    if os.getpid() != parent and not marker.exists():
        marker.touch()
        os._exit(1)
    return result


@contextmanager
def killing_a_worker(executor, marker):
    """Make one of the executor's workers die during its first task."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executor, "submit", partial(executor.submit, die_once, marker, os.getpid()))
        yield
    assert marker.exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSICAL)
def test_a_process_pool_gives_the_serial_result_even_if_it_breaks(name, tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(WORK[name](random_seed=1, executor=pool), serial(name))
        with (
            killing_a_worker(pool, tmp_path / "died"),
            pytest.warns(RuntimeWarning, match="locally"),
        ):
            assert_array_equal(WORK[name](random_seed=1, executor=pool), serial(name))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("name", WORK)
def test_dask_gives_the_serial_result_even_if_a_worker_dies(name, client, tmp_path):
    expected = serial(name)
    assert_array_equal(WORK[name](random_seed=1, executor=client), expected)
    with killing_a_worker(client, tmp_path / "died"):
        assert_array_equal(WORK[name](random_seed=1, executor=client), expected)
