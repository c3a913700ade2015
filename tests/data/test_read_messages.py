"""Input that cannot be read gets a message with the column, the first bad row and the remedy."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from bayeshmm.data import read

nan = np.nan
DAYS = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-07"])
LEVELS = pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["id", "t"])


def timed(times, **options):
    return {"t": times, "v": range(len(times))}, {"time": "t", **options}


CASES = {
    "decimal comma": ({"v": ["1", "1,5"]}, {}, ["'v'", "'1,5'", "row 1", "decimal="]),
    "thousands": ({"v": ["1,234"]}, {}, ["'1,234'", "row 0", "thousands="]),
    "n/a": ({"v": [1, 2, "n/a"]}, {}, ["'v'", "row 2", "na_values=['n/a']"]),
    "infinity": ({"v": [1, -np.inf]}, {}, ["'v'", "infinite", "row 1", "np.nan"]),
    "first row": ({"t": [2, 1], "v": [np.inf] * 2}, {"time": "t"}, ["row 0 (t 2)"]),
    "filtered": (pd.Series([1, np.inf], index=[3, 8]), {}, ["row 1 (index 8)"]),
    "dates": ({"v": DAYS}, {}, ["'v'", "2024-01-01", "row 0", "time="]),
    "complex": (np.array([1j]), {}, ["complex", "row 0"]),
    "misspelt": ({"count": [1]}, {"observed": ("cuont",)}, ["'cuont'", "Did you mean 'count'"]),
    "misspelt time": ({"Year ": [1], "v": [1]}, {"time": "year"}, ["time=", "mean 'Year '"]),
    "several": ({"a": [1], "b": [2]}, {}, ["'a', 'b'", 'HMM({"b": family}, ...)']),
    "same name": (pd.DataFrame([[1, 2]], columns=["a", "a"]), {"observed": ("a",)}, ["Several"]),
    "width": (np.ones((3, 3)), {"observed": ("a", "b")}, ["(steps, 2)"]),
    "cube": (np.ones((2, 2, 2)), {}, ["list(array)"]),
    "empty list": ([], {}, ["empty"]),
    "empty frame": (pd.DataFrame({"v": []}), {}, ["empty"]),
    "empty member": ([[1, 2], []], {}, ["sequence 1", "empty"]),
    "only empty rows": ({"t": [nan], "v": [nan]}, {"time": "t"}, ["empty"]),
    "ragged dict": ({"a": [1], "b": [1, 2]}, {}, ["differ in length"]),
    "semicolons": (pd.read_csv(io.StringIO("t;v\n1;2")), {}, ["sep=';'"]),
    "total without times": (
        {"year": ["1900", "1901", "Total"], "v": [1, 2, 3]},
        {"observed": ("v",)},
        ["'year'", "'Total' at row 2", "Drop"],
    ),
    "empty row without times": (
        {"year": [1899, nan, *range(1900, 1910)], "v": [1, nan, *[2] * 10]},
        {"observed": ("v",)},
        ["Row 1 is empty", 'time="year"'],
    ),
    "empty row among dates": (
        {"day": ["2024-01-01", None, "2024-01-02"], "v": [1, nan, 2]},
        {"observed": ("v",)},
        ["Row 1 is empty", 'time="day"'],
    ),
    "two levels": (pd.Series(range(4), LEVELS), {}, ['sequence="id", time="t"']),
    "no sequence": ({"id": ["a", ""], "v": [1, 2]}, {"sequence": "id"}, ["'id'", "row 1", "ffill"]),
    "sequence twins": ({"id": ["a", "a "], "v": [1, 2]}, {"sequence": "id"}, ["'a '", "row 1"]),
    "no time": (*timed([1, nan]), ["'t'", "row 1", "drop the row"]),
    "ambiguous": (*timed(["01/02/2024", "02/02/2024"]), ["'t'", "row 0", "ambiguous", "format="]),
    "ambiguous index": (pd.Series([1, 2], ["1.2.24", "2.2.24"]), {}, ["ambiguous", "row 0"]),
    "total": (*timed(["1900", "1901", "Total"]), ["'Total'", "row 2", "Drop the row"]),
    "no such day": (*timed(["2023-02-28", "2023-02-29"]), ["row 1", "not a valid date"]),
    "repeated": (*timed([1, 2, 1]), ["repeated", "'t'", "row 0 and row 2", "sequence="]),
    "repeated by row": (*timed([1, 1], step="row"), ["repeated"]),
    "uneven days": (*timed(DAYS), ["2024-01-03 (row 2) to 2024-01-07", 'step="D"', 'step="row"']),
    "uneven years": (*timed([1900, 1902, 1903, 1904]), ["1900 (row 0) to 1902", "step=1`"]),
    "uneven months": (*timed(["2024-01", "2024-02", "2024-04"]), ['step="MS"']),
    "uneven floats": (*timed([0.1, 0.2, 0.4]), ["step=0.1`"]),
    "irregular floats": (*timed([0.0, 1.0, 2.7]), ["1.0 (row 1) to 2.7", 'step="row"']),
    "holiday": (*timed(["2024-01-11", "2024-01-12", "2024-01-16"]), ['step="B"', 'step="D"']),
    "dates as numbers": (*timed([20240130, 20240131, 20240201]), ["pd.to_datetime"]),
    "two spacings": (
        {"id": list("aabb"), "t": [1, 2, 1, 3], "v": 0},
        {"sequence": "id", "time": "t"},
        ["1 (row 2) to 3 (row 3) in id 'b'"],
    ),
    "off the grid": (*timed(DAYS, step="2D"), ["2024-01-01 (row 0)", "whole number"]),
    "number for dates": (*timed(DAYS, step=1), ['step="D"']),
    "days for numbers": (*timed([1, 2], step="D"), ["step=1"]),
    "unknown step": (*timed(DAYS, step="daily"), ["'daily'", "frequency"]),
    "negative step": (*timed([1, 2], step=-1), ["positive"]),
    "step without times": ([1, 2], {"step": "D"}, ["time="]),
    "too many steps": (*timed([0, 10**12], step=1), ["limit of 50,000,000", "row 1"]),
}


@pytest.mark.parametrize("case", CASES)
def test_message(case):
    data, options, fragments = CASES[case]

    def read_numbers():
        panel = read(data, **{"observed": None, **options})
        panel.numbers(*panel.observed)

    with pytest.raises(ValueError, match=re.escape(fragments[0])) as caught:
        read_numbers()
    assert [part for part in fragments if part not in str(caught.value)] == [], caught.value


def test_a_file_name_is_not_data():
    with pytest.raises(TypeError, match=r"pd\.read_csv"):
        read("counts.csv", observed=None)


def test_unseen_symbol():
    categories = read([0, 1, 0, 1, 1, 0], observed=None).labels("y")[1]
    with pytest.raises(ValueError, match=r"symbol 2 at row 1.*Categorical\(categories=\[\.\.\.\]"):
        read([0, 2], observed=None).labels("y", categories)


@pytest.mark.parametrize("twin", ["Up", "up "])
def test_labels_that_look_alike(twin):
    panel = read({"v": ["up", "down", twin]}, observed=None)
    for call in (lambda: panel.labels("v"), lambda: panel.frame(["v"])):
        with pytest.raises(ValueError, match=f"'v' is ambiguous: '{twin}' at row 2"):
            call()


def test_a_covariate_with_stray_text_does_not_become_a_factor():
    panel = read({"v": 0, "x": ["1.5", "2.5", "n/a"]}, observed=None, extra=("x",))
    with pytest.raises(ValueError, match="'x' has 'n/a' at row 2"):
        panel.frame(["x"])


def test_an_empty_row_among_measurements_is_a_gap():
    data = {"other": [1, nan, *range(3, 20)], "v": [1, nan, *[2] * 17]}
    assert np.isnan(read(data, observed=("v",)).numbers("v")).sum() == 1
