"""Every way of holding a series gives the same panel as a clean float array."""

import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from bayeshmm.data import read
from bayeshmm.datasets import earthquakes

nan = np.nan
GAPPY = [1, None, 0, 1]
CLEAN = np.array([1, nan, 0, 1])
FORMS = {
    "list": GAPPY,
    "tuple": (1, pd.NA, 0, 1),
    "booleans": [True, None, False, True],
    "decimals": [Decimal(1), Decimal("NaN"), Decimal(0), Decimal("1.0")],
    "text": [" 1", " ", "0 ", "1.0"],
    "text and nan": ["1", nan, "0", "1"],
    "float32": CLEAN.astype("float32"),
    "big-endian": CLEAN.astype(">f8"),
    "strided": np.repeat(CLEAN, 2)[::2],
    "column": CLEAN[:, None],
    "nested column": [[1], [None], [0], [1]],
    "masked": np.ma.masked_equal([1, -9, 0, 1], -9),
    "masked column": np.ma.masked_invalid([[1], [np.inf], [0], [1]]),
    "frame": pd.DataFrame({"a": CLEAN}),
    "frame labelled 0": pd.DataFrame(CLEAN),
    "dict": {"a": GAPPY},
    "records": [{"a": value} for value in GAPPY],
    "DataArray": xr.DataArray(CLEAN),
    "DataArray column": xr.DataArray(CLEAN[:, None]),
    "DataArray with coords": xr.DataArray(CLEAN, dims="t", coords={"t": range(4), "site": "a"}),
    "Dataset": xr.Dataset({"a": ("t", CLEAN)}),
    "Polars frame": pl.DataFrame({"a": GAPPY}),
    "Polars series": pl.Series(GAPPY),
    "Polars booleans": pl.Series([True, None, False, True]),
    "Arrow table": pa.table({"a": GAPPY}),
    "string": pd.Series(["1", None, "0", "1"], dtype="string"),
    "bool[pyarrow]": pd.Series([True, None, False, True], dtype="bool[pyarrow]"),
    **{
        dtype: pd.Series(GAPPY, dtype=dtype)
        for dtype in ("Int64", "UInt8", "Float32", "boolean", "int64[pyarrow]", "category", "O")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_clean_numbers(form):
    panel = read(FORMS[form], observed=None)
    numbers = panel.numbers(*panel.observed)
    assert_array_equal(numbers, CLEAN)
    assert numbers.dtype == np.float64
    assert numbers.flags.c_contiguous
    assert panel.ends.tolist() == [4]
    assert not panel.has_sequences


@pytest.mark.parametrize("dtype", ["int8", "uint64", "bool", "Int64", "boolean", "int32[pyarrow]"])
def test_dtypes_without_gaps(dtype):
    panel = read(pd.Series([1, 0, 1], dtype=dtype), observed=None)
    assert_array_equal(panel.numbers("y"), [1, 0, 1])
    assert_array_equal(panel.labels("y")[0], [1, 0, 1])


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.DataFrame, pl.Series])
def test_list_of_sequences(kind):
    panel = read([kind([1, 2, 3]), kind([4, 5])], observed=None)
    values, index = panel.per_row(panel.numbers(*panel.observed))
    assert values.tolist() == [1, 2, 3, 4, 5]
    assert panel.ends.tolist() == [3, 5]
    assert index.tolist() == [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1)]
    assert index.names == ["sequence", "time"]
    assert panel.locate(4) == "row 1 (sequence 1)"


def test_list_of_dated_series_keeps_the_dates():
    days = pd.date_range("2024-01-01", periods=4, name="day")
    panel = read(
        [pd.Series([1, 2], days[:2], name="a"), pd.Series([3, 4], days[2:])], observed=None
    )
    assert panel.step_index().tolist() == list(zip([0, 0, 1, 1], days, strict=True))
    assert panel.observed == ("y",)
    assert panel.time_name == "day"


@pytest.mark.parametrize("kind", [list, np.array, xr.DataArray])
def test_unnamed_columns_are_taken_in_order(kind):
    panel = read(kind([[1, 2], [3, 4], [5, 6]]), observed=("a", "b"))
    assert panel.numbers("b").tolist() == [2, 4, 6]


def test_names():
    assert read([1, 2], observed=("rain",)).numbers("rain").tolist() == [1, 2]
    assert read(pd.DataFrame([[1, 2], [3, 4]]), observed=(1,)).numbers("1").tolist() == [2, 4]
    frame = pd.DataFrame({"id": 1, "t": [1, 2], "x": 0, "v": [5, 6], "Unnamed: 4": nan})
    assert read(frame, observed=None, extra=("x",), sequence="id", time="t").observed == ("v",)


LONG = pd.DataFrame({"id": list("aaabb"), "t": [1, 2, 3, 7, 8], "v": [1.0, 2, 3, 4, 5]})


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [3, 0, 2, 4, 1]])
@pytest.mark.parametrize("form", ["columns", "levels", "one level", "categorical", "Polars"])
def test_long_frame_in_any_order(order, form):
    frame = LONG.iloc[order]
    data = {
        "columns": frame,
        "levels": frame.set_index(["id", "t"]),
        "one level": frame.set_index("id"),
        "categorical": frame.astype({"id": "category", "t": "category"}),
        "Polars": pl.DataFrame(frame.to_dict("list")),
    }[form]
    panel = read(data, observed=None, sequence="id", time="t")
    assert panel.numbers("v").tolist() == [1, 2, 3, 4, 5]
    assert panel.ends.tolist() == [3, 5]
    assert panel.step_index().tolist() == list(zip(LONG["id"], LONG["t"], strict=True))
    values, index = panel.per_row(panel.numbers("v"))
    assert values.tolist() == frame["v"].tolist()
    assert index.equals(pd.RangeIndex(5) if form == "Polars" else data.index)


def test_the_level_beside_the_sequence_is_the_time():
    panel = read(LONG[::-1].set_index(["id", "t"])["v"], observed=None, sequence="id")
    assert panel.time_name == "t"
    assert panel.numbers("v").tolist() == [1, 2, 3, 4, 5]


def test_interleaved_sequences_keep_their_row_order():
    panel = read({"id": [2, 1, 2, 1], "v": [9, 8, 7, 6]}, observed=None, sequence="id")
    assert panel.numbers("v").tolist() == [8, 6, 9, 7]
    assert panel.sequence_labels.tolist() == [1, 2]


def test_empty_rows_take_no_step():
    frame = pd.DataFrame({"id": [1, nan, 1, nan], "year": [1900, nan, 1901, nan]})
    frame["v"] = [3, None, 4, " "]
    for sequence in (None, "id"):
        panel = read(frame, observed=("v",), sequence=sequence, time="year")
        assert panel.numbers("v").tolist() == [3, 4]
        assert panel.step_index().get_level_values("year").dtype == np.int64
        assert_array_equal(panel.per_row(np.eye(2, dtype=int))[0][:, 0], [1, nan, 0, nan])


def test_the_panel_keeps_its_own_copy():
    values = np.array([1.0, 2.0])
    series = pd.Series(values, index=pd.Index([5, 6], name="t"), copy=False)
    panels = [read(values, observed=None), read(series, observed=None)]
    values[0], series.index.name = 9, "other"
    for panel in panels:
        assert pickle.loads(pickle.dumps(panel)).numbers("y").tolist() == [1, 2]
        with pytest.raises(ValueError, match="read-only"):
            panel.numbers("y")[0] = 0
    assert panels[1].per_row(values)[1].name == "t"
    assert panels[1].per_row(values)[0] is values


def test_polars_needs_no_pyarrow_and_nothing_heavy_is_imported():
    script = """
import sys, datetime as dt
sys.modules["pyarrow"] = None
from bayeshmm.data import read
assert "polars" not in sys.modules
import polars as pl
days = [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2)]
frame = pl.DataFrame({"t": days, "id": ["a", "a"]}).with_columns(
    pl.col("t").dt.replace_time_zone("Europe/Paris"),
    v=pl.Series(["up", None], dtype=pl.Enum(["up", "down"])),
)
panel = read(frame, observed=None, sequence="id", time="t")
print(panel.labels("v")[1], panel.step_index()[1][1])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "('up', 'down') 2024-01-02 00:00:00+01:00"


@pytest.mark.parametrize(
    ("data", "codes", "categories"),
    [
        ([3, 1, 3], [1, 0, 1], (1, 3)),
        ([-3, 10**6], [0, 1], (-3, 10**6)),
        ([2.0, nan, 1.0], [1, nan, 0], (1, 2)),
        (["b", " ", None, "a"], [1, nan, nan, 0], ("a", "b")),
        (["a", 2, 1.0, 1], [2, 1, 0, 0], (1, 2, "a")),
        ([True, None, False], [1, nan, 0], (False, True)),
        (pd.Categorical(["b", None], categories=["z", "b", "B"]), [1, nan], ("z", "b", "B")),
    ],
)
def test_labels(data, codes, categories):
    found = read(data, observed=None).labels("y")
    assert_array_equal(found[0], codes)
    assert repr(found[1]) == repr(categories)


def test_declared_categories_set_the_codes():
    assert read(["a", "A"], observed=None).labels("y", ("A", "b", "a"))[0].tolist() == [2, 0]


def test_frame_of_covariates():
    data = {"t": [1, 3], "id": "a", "v": 0, "n": [True, False], "s": ["u", " "], "o": [1, None]}
    data["c"] = pd.Categorical([2, 1])
    names = ("t", "id", "n", "s", "o", "c")
    frame = read(data, observed=None, extra=names, sequence="id", time="t", step=1).frame(names)
    assert frame["t"].tolist() == [1, 2, 3]
    assert frame["id"].tolist() == ["a"] * 3
    assert_array_equal(frame[["n", "o"]].to_numpy(), [[1, 1], [nan, nan], [0, nan]])
    assert frame["s"].isna().tolist() == [False, True, True]
    assert frame["c"].cat.codes.tolist() == [1, -1, 0]


def test_with_numbers_leaves_the_original():
    panel = read(earthquakes(), observed=None)
    other = panel.with_numbers({"count": np.zeros(107)})
    assert other.numbers("count").sum() == 0
    assert panel.numbers("count").sum() == 2072
    assert other.locate(12) == "row 12 (year 1912)"


def test_earthquakes_is_a_fresh_copy():
    first = earthquakes()
    first.iloc[0] = -1
    counts = earthquakes()
    assert (counts.name, counts.index.name, counts[1900], len(counts)) == ("count", "year", 13, 107)
