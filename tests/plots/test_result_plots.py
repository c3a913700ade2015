"""Axes, times, text, sizes and refusals."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn import band, boxes, marked, points, quakes, stacked, words
from matplotlib import dates
from matplotlib.figure import Figure
from scipy import special
from table import LOGITS, fitted, simulated
from truth import M

import bayeshmm as bh
from bayeshmm.plots.style import state_colour

MODEL = bh.HMM(bh.Normal(), 2)
Y = [0.1, np.nan, 3.2, 2.9, -0.4, 0.3]
PLOTS = ["plot_states", "plot_forecast", "plot_residuals", "plot_emissions"]


def test_importing_the_package_loads_no_plotting_library():
    code = "import sys, bayeshmm; assert not {'matplotlib', 'arviz_plots'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("plot", PLOTS)
def test_a_plot_is_one_figure_that_can_be_saved(plot, tmp_path):
    figure = getattr(quakes()[2], plot)()
    assert isinstance(figure, Figure)
    assert plt.get_fignums() == [figure.number]
    assert all(ax.get_ylabel() for ax in figure.axes)
    figure.savefig(tmp_path / "figure.png")
    assert plt.imread(tmp_path / "figure.png").std() > 0


@pytest.mark.parametrize(("plot", "n"), [*zip(PLOTS, [1, 2, 2, 1], strict=True)])
def test_given_axes_are_drawn_on_and_returned(plot, n):
    figure, ax = plt.subplots(n)
    assert getattr(quakes()[1], plot)(ax=ax) is ax
    assert plt.get_fignums() == [figure.number]
    assert all(own.lines and own.get_ylabel() for own in figure.axes)


def test_draws_reach_the_bands_and_the_probabilities():
    boot = quakes()[2]
    ax, strip = boot.plot_states(kind="filtered").axes
    np.testing.assert_allclose(stacked(strip), boot.state_probs("filtered"), atol=1e-12)
    expected = boot.impute().reset_index()[["year", "lower", "upper"]]
    np.testing.assert_allclose(np.transpose(boxes(ax)), expected)
    ax = boot.plot_forecast(until=2012).axes[0]
    for prob in (0.5, 0.9):
        (fan,) = marked(ax, f"fan {prob:.0%}")
        np.testing.assert_allclose(band(fan), boot.forecast(6, prob)[["lower", "upper"]])


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-31", periods=8, freq="ME"),
        pd.date_range("2021-03-28", periods=8, freq="h", tz="Europe/Berlin"),
        pd.period_range("2020Q1", periods=8, freq="Q"),
    ],
)
def test_dates_are_on_the_axis_and_carry_on(index):
    fit = MODEL.evaluate(pd.Series(Y, index[:6].rename("when")), M)
    ax, strip = fit.plot_forecast(2).axes
    times = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    expected = dates.date2num(times.to_pydatetime())
    np.testing.assert_allclose(points(ax, "state 1")[0], expected[2:4], rtol=1e-12)
    np.testing.assert_allclose(points(ax, "forecast mean")[0], expected[6:], rtol=1e-12)
    assert isinstance(strip.xaxis.get_major_formatter(), dates.ConciseDateFormatter)
    assert strip.get_xlabel() == "when"


def test_durations_get_a_unit():
    index = pd.timedelta_range("0min", periods=6, freq="10min", name="elapsed")
    ax, strip = MODEL.evaluate(pd.Series(Y, index), M).plot_states().axes
    assert strip.get_xlabel() == "elapsed (minutes)"
    np.testing.assert_allclose(points(ax, "state 1")[0], [20, 30])


def test_without_a_calendar_forecasts_count_steps_ahead():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta([0, 1, 5, 6, 9, 20], "D")
    fit = bh.HMM(bh.Normal(), 2, step="row").evaluate(pd.Series(Y, days), M)
    ax, strip = fit.plot_forecast(3).axes
    assert strip.get_xlabel() == "steps ahead"
    np.testing.assert_array_equal(points(ax, "forecast mean")[0], [1, 2, 3])


def test_a_window_keeps_what_the_rest_of_the_data_says():
    fit = quakes()[1]
    strip = fit.plot_states(start=1930, end=1940).axes[1]
    np.testing.assert_allclose(stacked(strip), fit.state_probs().loc[1930:1940], atol=1e-12)
    assert strip.get_xlim() == (1929.5, 1940.5)


@pytest.mark.parametrize("y", [[1.0], [np.nan, np.nan], [0.0, 3.0]])
def test_the_shortest_series_can_be_drawn(y):
    fit = MODEL.evaluate(y, M)
    np.testing.assert_allclose(stacked(fit.plot_states().axes[1]), fit.state_probs())
    assert "forecast mean" in words(fit.plot_forecast(1))
    assert len(points(fit.plot_residuals().axes[0], "quantiles")[0]) == fit.n_obs


def test_an_arc_past_pi_comes_back_at_the_other_edge():
    params = {**M, "mu": [3.0, 3.0], "kappa": [8.0, 8.0]}
    del params["sigma"]
    fit = bh.HMM(bh.VonMises(), 2).evaluate([3.0, np.nan, -3.1], params)
    ax = fit.plot_states().axes[0]
    _, low, high = boxes(ax)
    assert ax.get_ylim()[1] < 3.5
    assert ((low < -np.pi) & (high > -3.0)).sum() == ((low < 3.0) & (high > np.pi)).sum() == 1


def test_users_text_stays_text():
    column, labels, site = r"cost $\nope$", ["_low", r"$\bad{$"], "$a_b$"
    data = pd.DataFrame({column: [*labels, None, *labels], "$ID$": site, "$t$": range(5)})
    model = bh.HMM({column: bh.Categorical(labels)}, 2, sequence="$ID$", time="$t$")
    params = {"p": [[0.8, 0.2], [0.3, 0.7]], "initial": M["initial"], "transition": M["transition"]}
    fit = model.evaluate(data, params)
    assert {column, *labels, f"$ID$ {site}", "$t$"} <= set(words(fit.plot_states()))
    assert {f"P({column})", *labels} <= set(words(fit.plot_forecast()))
    assert {column, *labels} <= set(words(fit.plot_emissions()))
    assert f"residual of {column}" in words(fit.plot_residuals())


def test_every_state_has_a_colour_of_its_own():
    assert len({state_colour(state) for state in range(40)}) == 40


def test_autocorrelation_pairs_nothing_across_gaps_or_sequences():
    _, data, _, truth = simulated("Normal")
    residuals = truth.residuals()
    centred = residuals - residuals.mean()
    products = [centred * centred.groupby(data["ID"]).shift(lag) for lag in range(1, 6)]
    lags, found = points(truth.plot_residuals(max_lag=5).axes[1], "autocorrelation")
    np.testing.assert_array_equal(lags, range(1, 6))
    np.testing.assert_allclose(found, [p.mean() / residuals.var(ddof=0) for p in products])


def test_a_far_outlier_is_left_out_of_the_histogram_and_counted():
    y = np.append(np.random.default_rng(0).normal(size=300), 1e4)
    figure = MODEL.evaluate(y, M).plot_emissions()
    assert figure.axes[0].get_xlim()[1] < 10
    assert "1 of the values not shown" in words(figure)


def test_long_series_are_averaged_into_few_shapes():
    y = MODEL.simulate(M, 60_000, random_seed=1)["y"].mask(np.arange(60_000) % 5 == 0)
    fit = MODEL.evaluate(y, M)
    ax, strip = fit.plot_states().axes
    assert sum(len(points(ax, f"state {state}")[0]) for state in (0, 1)) == 48_000
    assert 1_000 <= len(boxes(ax)[0]) <= 2_000
    expected = fit.state_probs().groupby(np.arange(60_000) // 40).mean()
    np.testing.assert_allclose(stacked(strip), expected, atol=1e-12)
    shown = points(fit.plot_residuals().axes[0], "quantiles")[1]
    assert len(shown) < 3_000
    np.testing.assert_array_equal(shown[-100:], np.sort(fit.residuals().dropna())[-100:])


def test_thinned_draws_give_nearly_the_same_probabilities(monkeypatch):
    monkeypatch.setattr("bayeshmm.results.figures._MOST_CELLS", 60 * 107 * 3)
    boot = quakes()[2]
    error = np.abs(stacked(boot.plot_states().axes[1]) - boot.state_probs().to_numpy())
    assert 1e-6 < error.max() < 0.1


def test_many_sequences_show_the_first_few_and_say_so():
    fit = MODEL.evaluate([np.array(Y)] * 1_000, M)
    figure = fit.plot_states()
    assert [ax.get_title() for ax in figure.axes[:4]] == [f"sequence {i}" for i in range(4)]
    assert "first 4 of 1,000 sequences" in figure.get_supxlabel()
    assert fit.plot_forecast(sequences=[999, 7]).axes[0].get_title() == "sequence 999"


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("plot_states", {"sequences": "B"}, "no sequence 'B'"),
        ("plot_states", {"sequences": range(13)}, "1 to 12 sequences"),
        ("plot_states", {"columns": "cuont"}, r"among \['count'\]"),
        ("plot_states", {"start": 2050}, "No step lies between"),
        ("plot_states", {"level": "regime"}, "needs nested states"),
        ("plot_forecast", {"prob": 90}, "between 0 and 1"),
        ("plot_residuals", {"max_lag": 0}, "max_lag"),
        ("plot_transitions", {}, "depend on no covariate"),
    ],
)
def test_bad_arguments_are_refused_before_a_figure_opens(plot, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(quakes()[1], plot)(**options)
    assert not plt.get_fignums()


def test_the_wrong_number_of_axes_is_refused():
    with pytest.raises(ValueError, match="needs 2 Axes"):
        quakes()[1].plot_residuals(ax=plt.subplots()[1])


def test_curves_are_the_logits_of_the_coefficients():
    truth, x = simulated("transition-covariate")[3], np.array([-2.0, 0.0, 1.5])
    up, down = (special.expit(a + b * x) for a, b in (LOGITS[0][1], LOGITS[1][0]))
    moves, shares = truth.transition_curves(values=x), truth.stationary_curves("x", values=x)
    assert moves.index.names == ["state", "to_state", "x"]
    assert list(moves) == ["estimate"]
    np.testing.assert_allclose(moves["estimate"], np.ravel([1 - up, up, down, 1 - down]))
    np.testing.assert_allclose(shares.loc[1, "estimate"], up / (up + down))


def test_curves_have_the_intervals_of_the_draws_and_are_drawn_with_them():
    wald = fitted("transition-covariate").wald()
    table = wald.transition_curves(prob=0.8, values=[-1.0, 0.0, 1.0]).loc[(1, 0)]
    coef = wald.params["transition_coef"].sel(state=1, to_state=0, chain=0).to_numpy()
    draws = special.expit(coef @ [[1, 1, 1], [-1, 0, 1]])
    np.testing.assert_allclose(table[["lower", "upper"]], np.quantile(draws, [0.1, 0.9], axis=0).T)

    ax = wald.plot_transitions(prob=0.8, values=[-1.0, 0.0, 1.0]).axes[1]
    assert (ax.get_title(), ax.get_xlabel()) == ("from state 1", "x")
    np.testing.assert_allclose(points(ax, "state 0")[1], table["estimate"])
    np.testing.assert_allclose(band(ax.collections[0]), table[["lower", "upper"]])
    ax, table = wald.plot_stationary().axes[0], wald.stationary_curves().loc[1]
    np.testing.assert_allclose(points(ax, "state 1"), [table.index, table["estimate"]])
    np.testing.assert_allclose(band(ax.collections[1]), table[["lower", "upper"]])


def test_a_factor_is_drawn_at_its_levels_with_other_covariates_held():
    data = pd.DataFrame({"y": Y, "x": [0, 1, 5, 2, 4, 3], "site": ["$a$", "_b"] * 3})
    coef = [[[0, 0, 0], [-2.0, 0.5, 1.0]], [[-1.0, 0.0, 0.0], [0, 0, 0]]]
    params = {"mu": M["mu"], "sigma": M["sigma"], "initial": M["initial"], "transition_coef": coef}
    fit = bh.HMM({"y": bh.Normal()}, 2, transition="~ x + site").evaluate(data, params)
    figure = fit.plot_transitions("site", at={"x": 2.0})
    np.testing.assert_allclose(points(figure.axes[0], "state 1")[1], special.expit([-1.0, 0.0]))
    assert {"$a$", "_b"} <= set(words(figure))
    with pytest.raises(ValueError, match=r"one of \['x', 'site'\]"):
        fit.plot_stationary()


def test_a_long_autoregression_is_drawn_without_simulating_its_gaps():
    model, params = bh.HMM(bh.Normal(ar=1), 2), {**M, "ar": [[0.3], [0.1]]}
    y = model.simulate(params, 12_000, random_seed=1)["y"].mask(np.arange(12_000) % 5 == 4)
    ax = model.evaluate(y, params).plot_states().axes[0]
    assert sum(len(points(ax, f"state {state}")[0]) for state in (0, 1)) == y.count()
    assert not marked(ax, "gaps")
