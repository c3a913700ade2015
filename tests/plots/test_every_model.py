"""The four plots of a result, across the table of families and features."""

import numpy as np
import pandas as pd
import pytest
from drawn import band, boxes, marked, points, stacked
from matplotlib.colors import to_hex
from scipy import stats
from table import CASES, FAMILIES, future_covariates, simulated

from bayeshmm.plots.style import state_colour

every_case = pytest.mark.parametrize("name", CASES)


def columns_of(name):
    model, data, _, truth = simulated(name)
    observed = list(pd.DataFrame(truth.residuals(random_seed=0)))
    return model, data, truth, observed


def rows_for(table, sequence, column):
    """The rows of `impute` or `forecast` for one column of one sequence."""
    table = table.loc[sequence]
    table = table.xs(column, level="column") if table.index.nlevels > 1 else table
    return table.dropna(axis=1, how="all")


@every_case
def test_states_show_the_path_the_probabilities_and_the_gaps(name):
    _, data, truth, observed = columns_of(name)
    *panels, strip = truth.plot_states(0.8, sequences=1).axes
    own = data["ID"] == 1
    path, gaps = truth.viterbi()[own].to_numpy(), truth.impute(0.8)
    np.testing.assert_allclose(stacked(strip), truth.state_probs()[own], atol=1e-12)
    assert strip.get_xlabel() == "time"
    for ax, column in zip(panels, observed, strict=True):
        y, expected = data.loc[own, column], rows_for(gaps, 1, column)
        assert ax.get_ylabel() == column
        for state in np.unique(path):
            steps = np.flatnonzero(y.notna() & (path == state))
            x, values = points(ax, f"state {state}")
            np.testing.assert_array_equal(x, steps)
            if "mean" not in expected:
                values = expected.columns[values.astype(int)]
            np.testing.assert_array_equal(values, y.iloc[steps])
            assert to_hex(marked(ax, f"state {state}")[0].get_color()) == state_colour(state)
        x, low, high = boxes(ax)
        if "mean" in expected:
            n = len(expected)
            np.testing.assert_array_equal(x[:n], expected.index)
            # An autoregression's gaps are simulated, here for one sequence and there for all.
            atol = 0.5 if "autoregression" in name else 1e-5
            np.testing.assert_allclose(low[:n], expected["lower"], atol=atol)
            np.testing.assert_allclose(high[:n], expected["upper"], atol=atol)
        else:
            np.testing.assert_allclose((high - low) / 0.8, expected.to_numpy().ravel())


@every_case
def test_the_fan_is_the_forecast(name):
    model, _, truth, observed = columns_of(name)
    given = future_covariates(model)
    *panels, strip = truth.plot_forecast(4, 0.8, covariates=given, sequences=2, history=3).axes
    forecast = truth.forecast(4, 0.8, covariates=given)
    for ax, column in zip(panels, observed, strict=True):
        expected = rows_for(forecast, 2, column)
        states = expected.filter(like="state_")
        np.testing.assert_allclose(stacked(strip)[3:], states, atol=1e-12)
        if "mean" not in expected:
            np.testing.assert_allclose(stacked(ax)[3:], expected.drop(columns=states.columns))
            continue
        atol = 0.5 if "autoregression" in name else 1e-5
        x, mean = points(ax, "forecast mean")
        np.testing.assert_array_equal(x, expected.index)
        np.testing.assert_allclose(mean, expected["mean"], atol=atol)
        fan, ends = band(marked(ax, "fan 80%")[0]), expected[["lower", "upper"]].to_numpy()
        kept = slice(None) if len(fan) == len(ends) else [0, -1]  # Angles are drawn in steps.
        np.testing.assert_allclose(fan[kept], ends[kept], atol=atol)


@every_case
def test_residuals_are_sorted_against_normal_quantiles(name):
    *_, truth, observed = columns_of(name)
    residuals = pd.DataFrame(truth.residuals(random_seed=3))
    for ax, column in zip(truth.plot_residuals(random_seed=3).axes[::2], observed, strict=True):
        x, y = points(ax, "quantiles")
        np.testing.assert_allclose(y, np.sort(residuals[column].dropna()))
        np.testing.assert_allclose(stats.norm.cdf(x), (np.arange(len(x)) + 0.5) / len(x))


@every_case
def test_the_true_model_follows_the_histogram(name):
    *_, truth, observed = columns_of(name)
    for ax, column in zip(truth.plot_emissions().axes, observed, strict=True):
        assert ax.get_xlabel() == column
        bars = ax.containers[0]
        heights = np.array([bar.get_height() for bar in bars])
        if not marked(ax, "model"):
            by_state = [[bar.get_height() for bar in own] for own in ax.containers[1:]]
            assert np.sum(by_state) == pytest.approx(1)
            np.testing.assert_allclose(np.sum(by_state, axis=0), heights, atol=0.04)
            continue
        x, density = points(ax, "model")
        parts = [points(ax, f"state {state}")[1] for state in range(truth.n_states)]
        np.testing.assert_allclose(np.sum(parts, axis=0), density)
        edges = np.array([*(bar.get_x() for bar in bars), bars[-1].get_x() + bars[-1].get_width()])
        zeros = sum(bar.get_height() * bar.get_width() for bar in marked(ax, "zeros"))
        seen = np.cumsum(heights * np.diff(edges))
        assert seen[-1] + zeros == pytest.approx(1, abs=0.01)
        step = x[1] - x[0]
        expected = np.interp(edges[1:], x + step / 2, np.cumsum(density) * step)
        assert np.abs(seen - expected).max() < 0.05


@pytest.mark.parametrize("name", ["Poisson", "Gamma", "VonMises", "ZeroInflated-Gamma", "MvNormal"])
def test_each_curve_is_scipys_density_times_the_states_share(name):
    _, data, truth, observed = columns_of(name)
    _, params, distribution = FAMILIES[name]
    ax = truth.plot_emissions(columns=observed[-1]).axes[0]
    for state, share in enumerate(truth.state_probs()[data[observed[-1]].notna()].mean()):
        own = distribution(**{key: value[state] for key, value in params.items()})
        own = stats.norm(own.mean[1], own.cov[1, 1] ** 0.5) if name == "MvNormal" else own
        x, y = points(ax, f"state {state}")
        log_density = own.logpmf(x) if name == "Poisson" else own.logpdf(x)
        np.testing.assert_allclose(y, share * np.exp(log_density), atol=1e-10)


def test_nested_states_are_drawn_at_either_level():
    _, data, truth, _ = columns_of("nested")
    own = (data["ID"] == 0).to_numpy()
    ax, strip = truth.plot_states(level="regime", sequences=0).axes
    np.testing.assert_allclose(stacked(strip), truth.state_probs(level="regime")[own], atol=1e-12)
    in_second = (truth.viterbi(level="regime") == 1) & data["y"].notna()
    np.testing.assert_array_equal(points(ax, "state 1")[0], np.flatnonzero(in_second[own]))
    flat, merged = (truth.plot_emissions(level=level).axes[0] for level in ("state", "regime"))
    both = points(flat, "state 2")[1] + points(flat, "state 3")[1]
    np.testing.assert_allclose(points(merged, "state 1")[1], both)
