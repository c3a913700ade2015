"""The plots of comparisons, selections, coverage studies and tests."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from drawn import marked, points, quakes, words
from matplotlib.colors import to_hex
from table import fitted, simulated
from truth import D

import bayeshmm as bh
from bayeshmm.plots.style import method_style


@cache
def results():
    """With 1 x 120, 4 x 1,000 and 1 x 4,000 draws, which ArviZ alone would pad with NaN."""
    y, fit, boot = quakes()
    post = bh.HMM(bh.Poisson(), 3).sample(y, random_seed=1)
    return {"bootstrap": boot, "posterior": post, "wald": fit.wald(), "fit": fit}


def forest(figure, method):
    """By row: the estimate, lower and upper drawn in a method's colour, and the axes."""
    colour, found = method_style(method)["color"], {}
    for ax in figure.axes:
        names = [label.get_text() for label in ax.get_yticklabels()]
        found |= {name: [np.nan, np.nan, np.nan, ax] for name in names}
        for line in ax.lines:
            if to_hex(line.get_color()) == colour and line.get_linestyle() == "-":
                found[names[round(line.get_ydata()[0])]][1:3] = line.get_xdata()
        for dot in ax.collections:
            (x, y), *_ = np.ma.filled(dot.get_offsets(), np.nan)
            if not np.isnan(x) and to_hex(dot.get_facecolor()[0]) == colour:
                found[names[round(y)]][0] = x
    return found


def assert_shows_the_table(comparison):
    figure = comparison.plot()
    for i, method in enumerate(comparison.results):
        found = forest(figure, i)
        assert sorted(found) == sorted(comparison.table.index)
        for name, row in comparison.table[method].iterrows():
            *drawn, ax = found[name]
            expected = row[["estimate", "lower", "upper"]].to_numpy()
            finite = ~np.isinf(expected)
            np.testing.assert_allclose(np.array(drawn)[finite], expected[finite], err_msg=name)
            left, right = ax.get_xlim()
            assert not ((expected[finite] < left) | (expected[finite] > right)).any()
    return figure


@pytest.mark.parametrize("kind", ["eti", "hdi"])
def test_the_forest_shows_the_table(kind):
    derived = {"gap": lambda p: p["mu"].sel(state=2) - p["mu"].sel(state=0)}
    comparison = bh.compare(**results(), prob=0.8, kind=kind, derived=derived)
    assert comparison.table["posterior"].notna().all(axis=None)
    caption = assert_shows_the_table(comparison).get_supxlabel()
    assert {"eti": "80% equal-tailed", "hdi": "80% highest-density"}[kind] in caption


@pytest.mark.parametrize("name", ["columns", "nested", "emission-covariates", "shared-cov"])
def test_the_forest_shows_the_table_of_other_models(name):
    fit = fitted(name)
    assert_shows_the_table(bh.compare(wald=fit.wald(), truth=simulated(name)[3]))


def test_rows_on_different_scales_are_each_readable():
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.normal(0, 0.01, 60), rng.normal(5_000, 100, 60)] * 2)
    wald = bh.HMM(bh.Normal(), 2).fit(y, random_seed=1).wald()
    found = forest(bh.compare(wald=wald, var_names=["mu", "sigma"]).plot(), 0)
    assert len(found) == 4
    for _, lower, upper, ax in found.values():
        assert (upper - lower) / np.ptp(ax.get_xlim()) > 0.02


def test_an_endless_dwell_time_is_an_arrow():
    with pytest.warns(bh.FitWarning, match="never visit"):
        boot = bh.HMM(bh.Normal(), 2).fit(D, random_seed=1).bootstrap(100, random_seed=1)
    comparison = bh.compare(bootstrap=boot)
    assert np.isinf(comparison.table.loc["dwell_time[1]", ("bootstrap", "upper")])
    figure = assert_shows_the_table(comparison)
    ax = forest(figure, 0)["dwell_time[1]"][3]
    (arrow,) = [line for line in ax.lines if line.get_marker() == ">"]
    assert [ax.get_xlim()[1], 1] in arrow.get_xydata().tolist()
    assert "dwell_time[1]" in words(comparison.plot("density"))


def test_densities_follow_the_draws_above_the_tables_intervals():
    comparison = bh.compare(**results())
    figure = comparison.plot("density", var_names=["mu[1]", "transition[2, 0]"])
    assert [ax.get_xlabel() for ax in figure.axes] == ["mu[1]", "transition[2, 0]"]
    rate, rare = figure.axes
    for curve, name in zip(
        marked(rate, "density"), ["bootstrap", "posterior", "wald"], strict=True
    ):
        x, density = curve.get_xydata().T
        draws = comparison.results[name].params["mu"].sel(state=1)
        assert np.trapezoid(density, x) == pytest.approx(1, abs=0.04)
        assert np.average(x, weights=density) == pytest.approx(float(draws.mean()), abs=0.2)
    for line, name in zip(marked(rate, "interval"), comparison.results, strict=True):
        expected = comparison.table[name].loc["mu[1]", ["lower", "upper"]]
        np.testing.assert_allclose(line.get_xdata(), expected)
    # Wald has nothing to say on the boundary, and no density leaves the support.
    assert len(marked(rare, "density")) == 2
    assert all(curve.get_xdata().min() >= 0 for curve in marked(rare, "density"))


@pytest.mark.parametrize("kind", ["forest", "density"])
def test_names_of_results_stay_text(kind):
    _, fit, boot = quakes()
    named = {"_private": boot, r"$\oops$": fit.wald()}
    assert set(named) <= set(words(bh.compare(**named).plot(kind, var_names="mu")))


def test_a_forest_on_given_axes_and_unknown_names():
    comparison, (figure, ax) = bh.compare(bootstrap=quakes()[2]), plt.subplots()
    assert comparison.plot(var_names="mu", ax=ax) is ax
    assert list(forest(figure, 0)) == ["mu[0]", "mu[1]", "mu[2]"]
    with pytest.raises(ValueError, match=r"var_names lists \['nu'\]"):
        comparison.plot(var_names="nu")


def test_selection_draws_the_criteria_and_rings_the_choice():
    y = bh.datasets.earthquakes()
    selection = bh.select(bh.HMM(bh.Poisson(), 2), y, [3, 1, 2], criterion="aic", random_seed=1)
    ax, table = selection.plot().axes[0], selection.table.sort_index()
    for criterion in ("aic", "bic", "icl"):
        np.testing.assert_allclose(points(ax, criterion.upper()), [table.index, table[criterion]])
    np.testing.assert_allclose(points(ax, "chosen").ravel(), [3, table.aic[3]])


def test_selection_names_nested_sizes():
    y = bh.datasets.earthquakes()
    selection = bh.select(bh.HMM(bh.Poisson(), 2), y, [(1, 2), (2, 1)], random_seed=1)
    assert {"(1, 2)", "(2, 1)"} <= set(words(selection.plot()))


def test_coverage_draws_its_table():
    methods = ["bootstrap", "wald"]
    study = bh.coverage(quakes()[1], methods=methods, n_datasets=4, n_replicates=20, random_seed=1)
    held, widths = study.plot(var_names="mu").axes
    table = study.table.iloc[:3]
    assert [label.get_text() for label in held.get_yticklabels()] == list(table.index)
    for method in methods:
        np.testing.assert_allclose(points(held, f"coverage {method}")[0], table[method]["coverage"])
    ratio = table["wald"]["width"] / table["bootstrap"]["width"]
    np.testing.assert_allclose(points(widths, "width wald")[0], ratio)
    assert "nominal 90%" in words(study.plot())


def test_the_test_draws_its_statistic_over_the_replicates():
    y, fit, _ = quakes()
    null = bh.HMM(bh.Poisson(), 1).fit(y)
    test = bh.likelihood_ratio_test(null, fit, n_replicates=9, n_starts=2, random_seed=1)
    ax = test.plot().axes[0]
    assert sum(bar.get_height() for bar in ax.patches) == 9
    assert ax.lines[0].get_xdata()[0] == test.statistic
