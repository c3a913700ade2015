"""The sampler's ranks are uniform when the truth comes from its prior, and only then."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.slow

N_SERIES = 150
LEVEL = 0.01


@pytest.fixture(scope="module")
def study():
    script = Path(__file__).parents[1] / "benchmarks" / "calibration.py"
    return SimpleNamespace(**runpy.run_path(str(script)))


@pytest.mark.parametrize("name", ["Poisson", "Normal"])
def test_ranks_are_uniform(study, name):
    table = study.calibrate(study.CASES[name], N_SERIES, seed=2)
    assert table.p_value.min() > LEVEL / len(table), table


def test_a_wrong_prior_is_noticed(study):
    case = study.CASES["Normal"]

    def with_larger_scales(rng):
        params = case.draw(rng)
        return {**params, "sigma": 3 * params["sigma"]}

    table = study.calibrate(case._replace(draw=with_larger_scales), N_SERIES // 2, seed=3)
    assert table.p_value.min() < LEVEL / len(table), table
