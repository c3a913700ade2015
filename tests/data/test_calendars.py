"""Times: even spacing, absent rows, forecasts and appended rows, checked against pandas."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal

from bayeshmm.data import Panel, read

nan = np.nan
N = 14


def dates(start, freq, tz=None):
    return pd.date_range(start, periods=N, freq=freq, tz=tz), freq


CALENDARS = {
    **{
        freq: dates("2023-12-20", freq)
        for freq in [
            "D",
            "2D",
            "W-MON",
            "4W",
            "ME",
            "MS",
            "QS",
            "QE-NOV",
            "YS",
            "YE",
            "B",
            "BME",
            "BQS",
            "SME",
            "15min",
            "500ms",
            "bh",
        ]
    },
    "third Fridays": dates("2024-01-01", "WOM-3FRI"),
    "mid-month": dates("2024-01-15 09:30", pd.DateOffset(months=1)),
    "spring days": dates("2024-03-26", "D", "Europe/Paris"),
    "autumn days": dates("2024-10-15", "D", "Europe/Paris"),
    "autumn hours": dates("2024-10-26 22:00", "h", "Europe/Paris"),
    "zoned months": dates("2024-01-01", "MS", "America/New_York"),
    "fixed offset": dates("2024-01-01", "D", dt.timezone(dt.timedelta(hours=2))),
    "UTC days": (dates("2024-03-26", "D", "UTC")[0].tz_convert("Europe/Paris"), "24h"),
    "quarters": (pd.period_range("1951Q2", periods=N, freq="Q"), "Q"),
    "monthly periods": (pd.period_range("2020-01", periods=N, freq="M"), 1),
    "durations": (pd.timedelta_range(0, periods=N, freq="D"), pd.Timedelta(days=1)),
    "years": (pd.Index(np.arange(N) * 5 + 1900), 5),
    "unsigned": (pd.Index(np.arange(N, dtype="uint8")), 1),
    "tenths": (pd.Index(np.arange(N) / 10), 0.1),
}


def series(times, rows):
    """Pick rows by a list, which drops the frequency that the index declares."""
    return pd.Series(np.arange(len(times)), times.rename("t"), name="v").iloc[rows]


def assert_same(one, other):
    assert_index_equal(one.step_index(), other.step_index(), exact=False)
    assert_frame_equal(one.frame(one.observed), other.frame(other.observed))
    (rows, index), (other_rows, other_index) = (
        panel.per_row(np.arange(panel.n_steps)) for panel in (one, other)
    )
    assert_array_equal(rows, other_rows)
    assert_index_equal(index, other_index, exact=False)


def reloaded(panel):
    arrays, meta = panel.to_arrays()
    assert all(
        a.ndim == 1 and (a.dtype.kind == "U" or a.dtype in ["f8", "i8"]) for a in arrays.values()
    )
    return Panel.from_arrays(arrays, json.loads(json.dumps(meta, allow_nan=False)))


@pytest.mark.parametrize("name", CALENDARS)
@pytest.mark.parametrize("rows", [slice(11), list(np.roll(range(11), 4)), slice(10, None, -1)])
def test_even_times_carry_on(name, rows):
    times = CALENDARS[name][0]
    panel = reloaded(read(series(times, rows), observed=None))
    assert panel.numbers("v").tolist() == list(range(11))
    for longer, future in (panel.extend(3), panel.extend(until=times[-1])):
        assert future.tolist() == [11, 12, 13]
        assert longer.step_index().tolist() == times.tolist()
    assert panel.append([11, 12, 13]).step_index().tolist() == times.tolist()


@pytest.mark.parametrize("name", CALENDARS)
def test_absent_times_become_gaps(name):
    times, step = CALENDARS[name]
    data = series(times, [0, 1, 2, 4, 5, 6, 7, 8, 9, 12, 13])
    with pytest.raises(ValueError, match="not evenly spaced"):
        read(data, observed=None)
    panel = read(data, observed=None, step=step)
    assert panel.step_index().tolist() == times.tolist()
    assert np.flatnonzero(np.isnan(panel.numbers("v"))).tolist() == [3, 10, 11]
    assert panel.locate(3).startswith("an absent row (t ")
    assert read(data, observed=None, step="row").n_steps == 11
    assert_same(
        reloaded(read(data.iloc[:9], observed=None, step=step)).append(data.iloc[9:]), panel
    )
    assert_same(reloaded(panel), panel)


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (["2024-02-28", " 2024-02-29"], "2024-03-01 00:00:00"),
        (["2024/2/28", "2024/2/29"], "2024-03-01 00:00:00"),
        (["28 Feb 2024", "Feb 29, 2024"], "2024-03-01 00:00:00"),
        ([dt.date(2024, 2, 28), dt.date(2024, 2, 29)], "2024-03-01 00:00:00"),
        (np.array(["2024-02-28", "2024-02-29"], dtype="M8[D]"), "2024-03-01 00:00:00"),
        (pd.array([dt.date(2024, 2, 28), dt.date(2024, 2, 29)], "date32[pyarrow]"), "2024-03-01"),
        (["2023-01-30", "2023-02-28"], "2023-03-30 00:00:00"),
        (["2024-01-01T10:00Z", "2024-01-01T11:00Z"], "2024-01-01 12:00:00+00:00"),
        (["2024-03-31 00:00+01:00", "2024-04-01 00:00+02:00"], "2024-04-02 00:00:00"),
        (["1951Q3", "1951-Q4"], "1952Q1"),
        (["1900", "1901"], "1902"),
    ],
)
def test_times_as_text_and_objects(times, following):
    for data, time in (({"t": times, "v": [1, 2]}, "t"), (series(pd.Index(times), [0, 1]), None)):
        longer, future = read(data, observed=None, time=time).extend(1)
        assert str(longer.step_index(future)[0]).startswith(following)


@pytest.mark.parametrize(
    "times", [np.arange(999, dtype="f4") / 10, (1990 + np.arange(30) / 12).round(3)]
)
def test_rounded_float_times_are_even(times):
    assert read({"t": times, "v": 0}, observed=None, time="t").n_steps == len(times)


@pytest.mark.parametrize("index", [[7, 2, 30], ["c", "a", "b"]])
def test_an_index_of_row_names_means_rows_in_order(index):
    assert read(pd.Series([1, 2, 3], index), observed=None).numbers("y").tolist() == [1, 2, 3]


def test_step_makes_an_unnamed_integer_index_count():
    panel = read(pd.Series([1, 2], [3, 5]), observed=None, step=1)
    assert_array_equal(panel.append(pd.Series([3], [7])).numbers("y"), [1, nan, 2, nan, 3])


def test_a_calendar_with_holidays_survives():
    times = pd.bdate_range("2024-12-20", periods=8, freq="C", holidays=["2024-12-25", "2025-01-01"])
    panel = reloaded(read(series(times, slice(5)), observed=None))
    assert panel.append([0]).extend(2)[0].step_index().tolist() == times.tolist()


def test_rows_without_a_calendar_forecast_steps_ahead():
    panel = read(series(CALENDARS["D"][0], [0, 1, 5]), observed=None, step="row")
    longer, future = panel.extend(2)
    assert_index_equal(longer.step_index(future), pd.Index([1, 2], name="steps_ahead"))
    assert longer.step_index()[2:].tolist() == [pd.Timestamp("2023-12-25"), "+1", "+2"]
    with pytest.raises(ValueError, match="needs a calendar"):
        panel.extend(until="2024-01-01")
    with pytest.raises(ValueError, match="needs its times"):
        panel.append([1])


LONG = pd.DataFrame({"id": list("aabb"), "t": [1, 2, 1, 3], "v": [1, 2, 3, 4], "x": [5, 6, 7, 8]})
OPTIONS = {"observed": ("v",), "extra": ("x",), "sequence": "id", "time": "t", "step": 1}


def test_until_gives_all_sequences_one_end():
    longer, future = read(LONG, **OPTIONS).extend(until=4)
    assert longer.step_index(future).tolist() == [("a", 3), ("a", 4), ("b", 4)]
    assert_array_equal(longer.numbers("x"), [5, 6, nan, nan, 7, nan, 8, nan])
    assert longer.frame(["t"])["t"].tolist() == [1, 2, 3, 4] * 2
    assert longer.per_row(longer.numbers("v"))[0].tolist() == [1, 2, 3, 4]
    assert longer.locate(3) == "forecast step 2 (id 'a', t 4)"


@pytest.mark.parametrize(("name", "until", "count"), [("ME", "2024-03", 2), ("D", "2023-12-24", 3)])
def test_until_as_text(name, until, count):
    panel = read(series(CALENDARS[name][0], [0, 1]), observed=None)
    assert len(panel.extend(until=until)[1]) == count


@pytest.mark.parametrize(
    ("covariates", "expected"),
    [
        ({"x": 9}, [9, 9, 9, 9]),
        ({"x": [1, 2]}, [1, 2, 1, 2]),
        ({"id": ["b", "a"], "x": [1, 2]}, [2, 2, 1, 1]),
        ({"id": list("baba"), "x": [1, 2, 3, 4]}, [2, 4, 1, 3]),
        ({"t": [5, 4, 3, 2], "x": [5, 4, 3, 2]}, [3, 4, 4, 5]),
        (pd.DataFrame({"id": list("bbaa"), "t": [5, 4, 4, 3], "x": [1, 2, 3, 4]}), [4, 3, 2, 1]),
    ],
)
def test_future_covariates(covariates, expected):
    longer, future = read(LONG, **OPTIONS).extend(2, covariates=covariates)
    assert longer.numbers("x")[future].tolist() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either"),
        ({"steps": 1.5}, "whole number"),
        ({"steps": 10**30}, "limit"),
        ({"until": 10**12}, "limit"),
        ({"until": 2}, "nothing to forecast"),
        ({"until": "2024-01-01"}, "same form"),
        ({"steps": 2, "covariates": {"x": [1, 2, 3]}}, "3 row"),
        ({"steps": 2, "covariates": {"z": 1}}, "'z' is not among"),
        ({"steps": 2, "covariates": {"t": [3, 4], "x": [1, 2]}}, "no row for .*'b', t 5"),
    ],
)
def test_bad_forecasts(options, message):
    with pytest.raises(ValueError, match=message):
        read(LONG, **OPTIONS).extend(**options)


@pytest.mark.parametrize("levels", [False, True])
def test_append_equals_reading_the_joined_frame(levels):
    new = pd.DataFrame({"id": list("cab"), "t": [1, 5, 4], "v": [5, 6, 7], "x": 0})
    frames = [LONG, new, pd.concat([LONG, new], ignore_index=True)]
    old, new, joined = (frame.set_index(["id", "t"]) if levels else frame for frame in frames)
    assert_same(read(old, **OPTIONS).append(new), read(joined, **OPTIONS))


@pytest.mark.parametrize(
    ("old", "new", "joined"),
    [
        ([1, 2], [None], [1, 2, None]),
        (pd.Series([1, 2]), pd.Series([3], name="v"), [1, 2, 3]),
        (["a", "b"], ["c"], ["a", "b", "c"]),
    ],
)
def test_plain_data_simply_continues(old, new, joined):
    assert_same(read(old, observed=None).append(new), read(joined, observed=None))


def test_append_to_a_list_of_sequences():
    panel = read([[1, 2], [3, 4]], observed=None).append([[5], [6, 7], [8]])
    assert panel.numbers("y").tolist() == [1, 2, 5, 3, 4, 6, 7, 8]
    assert panel.ends.tolist() == [3, 7, 8]


def test_append_keeps_declared_categories():
    panel = read(pd.Categorical(["b"], categories=["z", "b"]), observed=None).append(["z"])
    assert panel.labels("y")[1] == ("z", "b")


def test_bad_appends():
    panel = read(LONG, **OPTIONS)
    with pytest.raises(ValueError, match=r"overlaps.*row 0 has t 2.*runs to 3"):
        panel.append({"id": "b", "t": 2, "v": 0, "x": 0})
    with pytest.raises(ValueError, match="which sequence"):
        panel.append({"v": 0, "x": 0})


def test_round_trip_through_netcdf(tmp_path):
    days = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris")
    frame = pd.DataFrame(
        {
            "a/b": [1, "é", None],
            0: [True, False, True],
            "cut": pd.cut([1, 5, 9], [0, 3, 10]),
            "text": pd.array(["", None, "x"], dtype="string"),
            "day": [dt.date(2024, 1, 1), None, dt.date(2024, 1, 2)],
        },
        index=pd.MultiIndex.from_arrays(
            [pd.Categorical(["s", "s", "r"]), days], names=["id", None]
        ),
    )
    panel = read(frame, observed=tuple(frame.columns), sequence="id")
    arrays, meta = panel.to_arrays()
    xr.Dataset({key: (f"{key}_n", a) for key, a in arrays.items()}).to_netcdf(tmp_path / "p.nc")
    stored = xr.load_dataset(tmp_path / "p.nc")
    back = Panel.from_arrays({k: stored[k].values for k in stored}, json.loads(json.dumps(meta)))
    assert_same(back, panel)
    assert_index_equal(back.per_row(np.zeros(3))[1], frame.index, exact=True)
    assert [repr(back.labels(n)) for n in back.observed] == [
        repr(panel.labels(n)) for n in panel.observed
    ]
