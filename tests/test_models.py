"""The case studies in models/ run as a user runs them, and print and draw the right things."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from truth import needs_references, reference_cases, reference_folder

MODELS = Path(__file__).parent.parent / "models"
FIGURES = {
    "animal_movement": [
        f"movement-{n}" for n in ("states", "emissions", "transitions", "residuals")
    ],
    "corn": [f"corn-{n}" for n in ("output-1", "output-2", "bic-1", "bic-2")],
    "custom_pymc": ["outbreaks-check"],
    "earthquakes": [f"earthquakes{g}-{n}" for g in ("", "-gaps") for n in ("forest", "states")],
    "market_regimes": ["market-regimes", "market-forecast"],
}


def launch(name, folder, *arguments):
    command = [sys.executable, MODELS / f"{name}.py", *arguments]
    environment = {**os.environ, "MPLBACKEND": "Agg"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def run(name, folder, *arguments, output=None):
    """A quick run's printout, after checking that it warned of nothing and drew its figures."""
    done = launch(name, folder, "--quick", *arguments, *(["--output", output] if output else []))
    assert (done.returncode, done.stderr) == (0, "")
    drawn = sorted(folder.rglob("*.png"))
    assert drawn == sorted(folder / (output or "figures") / f"{n}.png" for n in FIGURES[name])
    assert all(matplotlib.image.imread(path)[..., :3].std() > 0.05 for path in drawn)
    return done.stdout


def rows(text, label):
    """The numbers on each printed line that starts with `label`."""
    lines = re.findall(rf"^{re.escape(label)} +([-\d].*)$", text, re.MULTILINE)
    assert lines, f"No row is labelled {label}."
    return [np.array(line.split(), dtype=float) for line in lines]


def test_every_script_is_tested():
    assert sorted(path.stem for path in MODELS.glob("*.py")) == sorted(FIGURES)


@pytest.mark.slow
def test_earthquakes(tmp_path):
    text = run("earthquakes", tmp_path)
    assert text.count("AIC picks 3 states") == 2
    # The log-likelihood and the rates of Inaba and Miyaoka (2015).
    assert rows(text, "3")[0][0] == pytest.approx(-328.527, abs=1e-3)
    for state, rate in enumerate([13.134, 19.713, 29.710]):
        complete, gappy = rows(text, f"mu[{state}]")
        assert complete[0] == pytest.approx(rate, abs=2e-3)
        assert gappy[0] != complete[0]
        for _, lower, upper, _ in np.reshape([complete, gappy], (4, 4)):
            assert lower < rate < upper
    assert len(re.findall(r"^(19|20)\d\d ", text, re.MULTILINE)) == 15


@pytest.mark.slow
def test_animal_movement_recovers_simulated_tracks(tmp_path):
    text = run("animal_movement", tmp_path, output="new/folder")
    assert text.startswith("Simulated tracks")
    truth = {"step_mu[0]": 0.3, "step_mu[1]": 2.5, "transition_coef[0, 1, dist_water]": 0.8}
    for label, value in truth.items():
        for estimate, _, _, se in rows(text, label)[0].reshape(2, 4):
            assert abs(estimate - value) < 3.5 * se


@pytest.mark.slow
@needs_references
def test_animal_movement_reads_a_users_tracks(tmp_path):
    text = run("animal_movement", tmp_path, reference_folder() / "elk.csv")
    assert text.startswith("elk.csv: 4 animals, 735 fixes")
    cases = [reference_cases()[name] for name in ("elk_dist_water_m2", "elk_m2")]
    aics = [2 * case["n_params"] - 2 * case["loglik"] for case in cases]
    assert "AIC is {:.1f} with dist_water and {:.1f} without".format(*aics) in text


@pytest.mark.slow
def test_market_regimes(tmp_path):
    text = run("market_regimes", tmp_path)
    assert text.startswith("Simulated returns")
    assert rows(text, "(2, 2)")[0][2] < min(rows(text, str(n))[0][2] for n in range(1, 5))
    for state in range(4):
        truth, estimate, _, _, se = rows(text, f"sigma[{state}]")[0]
        assert abs(estimate - truth) < 3.5 * se
    assert int(re.search(r"with hindsight: (\d+)%", text)[1]) >= 85


@pytest.mark.slow
def test_custom_pymc(tmp_path):
    text = run("custom_pymc", tmp_path)
    assert text.startswith("Simulated case counts")
    assert "Divergences: 0" in text
    for name in ("baseline", "season", "factor", "alpha", "onset", "end"):
        truth, mean, lower, upper, _, r_hat = rows(text, name)[0]
        assert abs(mean - truth) < upper - lower
        assert r_hat < 1.05


@pytest.mark.slow
@needs_references
def test_corn(tmp_path):
    text = run("corn", tmp_path, reference_folder() / "corn2013-2017.txt")
    assert text.startswith("248 weekly prices, each rounded down")
    assert "NaN" not in text
    sections = [part for part in text.split("\n\n") if re.match(r"(Output|BIC)-\d", part)]
    names = [part.partition(":")[0] for part in sections]
    assert names == ["Output-1", "Output-2", "Output-2", "BIC-1", "BIC-1", "BIC-2"]
    assert all("EM-Viterbi" in part and "Baum-Welch" in part for part in sections)
    assert all("posterior" in part for part in sections[:2])
    shares = np.array([line.split()[-10:] for line in sections[-1].splitlines()[2:]], dtype=float)
    np.testing.assert_allclose(shares.sum(axis=1), np.ones(7 * 3))


@pytest.mark.parametrize("arguments", [[], ["absent.txt"]])
def test_corn_without_its_file_says_where_to_get_it(tmp_path, arguments):
    done = launch("corn", tmp_path, *arguments)
    assert done.returncode == 2
    assert "kaggle.com/nickwong64/corn2015-2017" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_corn_hides_weeks_as_the_thesis_does():
    hide, rng = runpy.run_path(str(MODELS / "corn.py"))["hide"], np.random.default_rng(0)
    y = pd.Series(np.ones(12))
    for _ in range(50):
        scattered = np.flatnonzero(hide(y, "scattered", 4, rng).isna())
        consecutive = np.flatnonzero(hide(y, "consecutive", 4, rng).isna())
        assert len(scattered) == 4
        assert np.diff(scattered).min() > 1
        assert np.diff(consecutive).tolist() == [1, 1, 1]
        assert {0, 11}.isdisjoint([*scattered, *consecutive])
