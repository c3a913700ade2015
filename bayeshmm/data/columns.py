"""One column of values: a NumPy array, or a pandas array where NumPy has no such type."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

type Column = Any


def library(value: object) -> str:
    """Name the package that defines a value's type, without importing it."""
    return type(value).__module__.partition(".")[0]


def as_column(values: Any) -> Column:
    """Turn one-dimensional values into a column, which may share their memory."""
    if isinstance(values, pd.Series | pd.Index | ExtensionArray):
        return _from_pandas(values)
    if isinstance(values, np.ma.MaskedArray):
        filled = values.data.astype(float if values.dtype.kind in "iuf" else object)
        filled[np.ma.getmaskarray(values)] = np.nan
        return filled
    if library(values) == "polars":
        return _from_polars(values)
    if library(values) == "pyarrow":
        return _from_pandas(values.to_pandas())
    try:
        array = np.asarray(values)
    except ValueError:
        array = None
    if array is None or array.ndim != 1:
        raise ValueError("A column must be one-dimensional, with one value in each row.")
    if array.dtype.kind in "UST":
        # NumPy would turn the NaN in ["a", nan] into the text "nan".
        return np.array(values, dtype=object)
    if array.dtype.kind in "mM":
        return pd.Series(array).array
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _from_pandas(values: Any) -> Column:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind not in "mM":
        return values.to_numpy()
    array = values if isinstance(values, ExtensionArray) else values.array
    if isinstance(dtype, pd.CategoricalDtype | pd.StringDtype | pd.PeriodDtype):
        return array
    if dtype.kind in "mM" and not isinstance(dtype, pd.ArrowDtype):
        return array
    if dtype.kind in "iufb" and not array.isna().any():
        return np.asarray(array, dtype=getattr(dtype, "numpy_dtype", None))
    if dtype.kind in "iuf":
        return array.to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(array.astype(object))


def _from_polars(series: Any) -> Column:
    array = series.to_numpy()
    if type(series.dtype).__name__ == "Enum":
        return pd.Categorical(array, categories=series.dtype.categories.to_list())
    if zone := getattr(series.dtype, "time_zone", None):
        return pd.DatetimeIndex(array, tz="UTC").tz_convert(zone).array
    return as_column(array)


def take(column: Column, positions: np.ndarray) -> Column:
    """Copy the values at `positions`, where -1 gives a missing value."""
    if isinstance(column, np.ndarray) and positions.min(initial=0) >= 0:
        return column[positions]
    return pd.api.extensions.take(column, positions, allow_fill=True)


def join(columns: Sequence[Column]) -> Column:
    """Put columns end to end, keeping any declared categories."""
    if all(isinstance(column, np.ndarray) for column in columns):
        kinds = {column.dtype.kind for column in columns}
        return np.concatenate(columns, dtype=None if kinds <= set("iuf") or kinds == {"b"} else "O")
    parts = [pd.Series(column) for column in columns]
    if isinstance(columns[0], pd.Categorical):
        declared = dict.fromkeys(columns[0].categories)
        for part in parts[1:]:
            declared.update(dict.fromkeys(pd.Categorical(part).categories))
        dtype = pd.CategoricalDtype(list(declared), ordered=columns[0].ordered)
        parts = [part.astype(object).astype(dtype) for part in parts]
    return as_column(pd.concat(parts, ignore_index=True))


def distinct(column: Column) -> tuple[np.ndarray, list]:
    """Give a code for each row, and the distinct values; missing and blank rows get -1."""
    codes, uniques = pd.factorize(column)
    values = uniques.tolist()
    kept = [not is_blank(value) for value in values]
    if all(kept):
        return codes, values
    renumbered = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
    return renumbered[codes], [value for value in values if not is_blank(value)]


def is_blank(value: object) -> bool:
    """Tell whether a value is text with nothing in it."""
    return isinstance(value, str) and not value.strip()


def is_missing(column: Column) -> np.ndarray:
    """Mark the rows that hold nothing, or only blank text."""
    if column.dtype.kind in "iufbmM":
        return np.asarray(pd.isna(column))
    return distinct(column)[0] < 0


def show(value: Any) -> str:
    """Write a value for a message, as the user would."""
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    return repr(str(value)) if isinstance(value, str) else str(value)
