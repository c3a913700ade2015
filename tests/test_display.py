"""Reprs as text and as HTML, and what a notebook shows."""

import json
import re
from functools import cache
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from table import CASES, simulated
from truth import D, M

import bayeshmm as bh
from bayeshmm.display import with_intervals

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


class Page(HTMLParser):
    """The tags and the visible text of an object's HTML."""

    def __init__(self, thing):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(thing._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += f" {data}"


def assert_says(thing, *phrases):
    for shown in (repr(thing), Page(thing).text):
        for phrase in phrases:
            assert phrase in " ".join(shown.split())


@cache
def quakes():
    return bh.HMM(bh.Poisson(), 3).fit(bh.datasets.earthquakes(), random_seed=1)


def test_a_fit():
    fit = quakes()
    assert_says(
        fit, "HMM(Poisson(), n_states=3)", "107 steps, none missing", "baum-welch, converged",
        "log-likelihood -328.527, 11 parameters", "mu 13.13 19.71 29.71", *fit.notes,
    )  # fmt: skip
    assert fit.notes
    assert len(repr(fit).splitlines()) < 15


def test_results_with_draws_show_their_intervals():
    fit = quakes()
    boot, post = (
        fit.bootstrap(50, random_seed=1),
        fit.model.sample(bh.datasets.earthquakes(), random_seed=1),
    )
    for result in (boot, post, fit.wald()):
        estimate, lower, upper = result.summary().loc["mu[2]", ["estimate", "lower", "upper"]]
        cell = f"{estimate:.3g} [{lower:.3g}, {upper:.3g}]"
        assert_says(result, type(result).__name__, cell, "90% intervals", *result.notes)
    assert_says(boot, f"50: {boot.n_complete} complete")
    assert_says(post, "4 chains of 1,000", "Medians")


def test_studies():
    fit, y = quakes(), bh.datasets.earthquakes()
    selection = bh.select(fit.model, y, [1, 2], criterion="aic", random_seed=1)
    assert_says(selection, "best HMM(Poisson(), n_states=2)", "by AIC", "-341.88 5 693.76")
    comparison = bh.compare(first=fit.wald(), second=fit, prob=0.8, kind="hdi")
    assert_says(
        comparison, "80% highest-density", "mu[0] 13.1 [", f"(first, second) {fit.notes[0]}"
    )
    study = bh.coverage(fit, methods="wald", n_datasets=3, random_seed=1)
    held = study.table.loc["mu[0]", ("wald", "coverage")]
    assert_says(study, f"mu[0] {held:.2f} ±", "count as misses", "0 or 1 for transition[2, 0]")
    test = bh.likelihood_ratio_test(
        selection.fits[1], selection.best, n_replicates=9, random_seed=1
    )
    assert_says(test, "1 against 2", f"{test.statistic:.3f}", "0.1000, the least")


@pytest.mark.parametrize("name", CASES)
def test_every_model(name):
    model, *_, truth = simulated(name)
    staying = " ".join(f"{p:.3f}".rstrip("0") for p in np.diag(truth.params["transition"]))
    assert_says(truth, "1,200 steps in 3 sequences", f"{truth.loglik:.3f}", f"P(stay) {staying}")
    assert_says(model, repr(model.emission), "'ID'")
    assert "Not everything" not in repr(truth)


def test_users_text_is_escaped():
    name, labels = "<b>y</b>", ["<i>a</i>", "b & c"]
    model = bh.HMM({name: bh.Categorical(labels)}, 1)
    fit = model.fit(pd.DataFrame({name: labels * 5}))
    comparison, selection = bh.compare(**{name: fit}), bh.select(model, {name: labels * 5}, [1])
    for thing in (model, fit, comparison, selection):
        assert_says(thing, name, *labels)
        assert not {"b", "i"} & Page(thing).tags


def test_warnings_are_repeated():
    with pytest.warns(bh.FitWarning) as caught:
        fit = bh.HMM(bh.Normal(), 2).fit(D, start=M, max_iter=1)
    assert_says(fit, "not converged", str(caught[0].message))


def test_odd_results_still_print(monkeypatch):
    stuck = {"mu": [0, 0], "initial": [1, 0], "transition": np.eye(2)}
    assert_says(bh.HMM(bh.Poisson(), 2).evaluate([0, 3], stuck), "log-likelihood -inf")
    empty = bh.HMM(bh.Normal(), 2).evaluate([np.nan] * 3, M)
    assert_says(empty, "3 values missing")
    monkeypatch.setattr(bh.Fit, "aic", property(lambda _: 1 / 0))
    assert_says(empty, "3 values missing", "division by zero")


def test_large_results_print_briefly_without_a_pass_over_the_data():
    n = 40
    params = {
        "mu": np.arange(n) + 1.0,
        "initial": np.eye(n)[0],
        "transition": np.full((n, n), 1 / n),
    }
    fit = bh.HMM(bh.Poisson(), n).evaluate(np.ones(60_000), params)
    assert_says(fit, "60,000 steps", "first 8 states")
    assert not {"loglik", "_encoded"} & set(vars(fit))
    comparison = bh.compare(fit=fit)
    assert_says(comparison, "The first 24 of 1,720 rows")
    assert len(repr(comparison).splitlines()) < 35


def test_a_narrow_interval_far_from_zero_keeps_its_digits():
    table = pd.DataFrame({"estimate": 1e6 + 0.5, "lower": 1e6 + 0.25, "upper": 1e6 + 0.75}, ["mu"])
    shown = [float(x) for x in re.findall(r"[\d.]+", with_intervals(table)["mu"])]
    np.testing.assert_allclose(shown, table.loc["mu"], rtol=0, atol=0.06)


@pytest.mark.slow
def test_in_a_notebook_each_figure_shows_once_and_bars_are_not_errors(monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    images = {
        "import bayeshmm as bh; fit = bh.HMM(bh.Poisson(), 2).fit(bh.datasets.earthquakes())": 0,
        "fit.plot_states()": 1,
        "figure = fit.plot_emissions()": 1,
        "figure": 1,
        "fit.plot_forecast(); fit.plot_residuals()": 2,
        "bh.compare(wald=fit.wald()).plot()": 1,
        "import matplotlib.pyplot as plt; fit.plot_states(ax=plt.subplots()[1])": 1,
        "fit.bootstrap(50, random_seed=1, progressbar=True)": 0,
    }
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, images)))
    outputs = [cell.outputs for cell in nbclient.execute(notebook).cells]
    found = [sum("image/png" in output.get("data", ()) for output in own) for own in outputs]
    assert found == list(images.values())
    assert not [output for own in outputs for output in own if output.get("name") == "stderr"]
    assert "50/50" in "".join(output.get("text", "") for output in outputs[-1])
    assert "text/html" in outputs[-1][-1]["data"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_are_stored_with_clean_outputs(path):
    cells = [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    for output in outputs:
        assert output["output_type"] != "error"
        assert output.get("name") != "stderr"
        text = "".join(output.get("text") or output["data"]["text/plain"])
        assert not re.search(r"\r|Warning|site-packages|/tmp/", text)
