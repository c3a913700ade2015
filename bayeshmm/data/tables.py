"""See any container of one series as a table of named columns."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from bayeshmm.data.columns import Column, as_column, library

UNNAMED = "y"


class Table(NamedTuple):
    """Columns that are converted only when asked for, so unused ones cost nothing."""

    names: list[str]
    fetch: Callable[[int], Column]
    n_rows: int
    row_labels: pd.Index | None = None
    named: bool = True  # False when the names are ours, and columns count by position
    coords: tuple[str, ...] = ()  # columns that describe the rows, and are never guessed as data

    def has(self, name: str) -> bool:
        """Tell whether a column or an index level has this name."""
        return name in self.names or name in self.levels()

    def levels(self) -> list[str | None]:
        """Name the levels of the index."""
        names = [] if self.row_labels is None else self.row_labels.names
        return [None if name is None else str(name) for name in names]

    def get(self, name: str) -> Column:
        """Give the column, or else the index level, of this name."""
        if self.names.count(name) > 1:
            raise ValueError(f"Several columns are named {name!r}. Rename or drop all but one.")
        if name in self.names:
            return self.fetch(self.names.index(name))
        assert self.row_labels is not None
        return as_column(self.row_labels.get_level_values(self.levels().index(name)))


def is_single(value: object) -> bool:
    """Tell one value from a collection of them."""
    return not pd.api.types.is_list_like(value) or getattr(value, "ndim", 1) == 0


def split_sequences(data: Any, n_observed: int) -> list | None:
    """Give the members of a list of sequences, or None for any other input."""
    ragged = isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 1
    if not (ragged or isinstance(data, list | tuple)) or not len(data) or is_single(data[0]):
        return None
    if any(is_single(part) for part in data):
        raise ValueError(
            "The list mixes single values and sequences. Give a flat list for one series, "
            "or a list of lists for several."
        )
    return None if all(_is_row(part, n_observed) for part in data) else list(data)


def _is_row(part: Any, n_observed: int) -> bool:
    if isinstance(part, Mapping):
        return all(is_single(value) for value in part.values())
    plain = isinstance(part, list | tuple | np.ndarray)
    return plain and len(part) == n_observed and is_single(part[0])


def as_table(data: Any, sequence: str | None = None, time: str | None = None) -> Table:
    """Wrap the data. `sequence` and `time` tell the dimensions of an xarray object apart."""
    if isinstance(data, np.ndarray):
        return _from_array(data)
    if isinstance(data, pd.Series):
        return _one_column(data, data.name, data.index)
    if isinstance(data, pd.DataFrame):
        names = [str(label) for label in data.columns.tolist()]
        return Table(names, partial(_frame_column, data), len(data), data.index)
    if isinstance(data, pd.Index | ExtensionArray):
        return _one_column(data, getattr(data, "name", None))
    if library(data) == "xarray":
        return _from_xarray(data, sequence, time)
    if library(data) == "polars":
        return _from_polars(data)
    if library(data) == "pyarrow":
        return as_table(data.to_pandas())
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, str | bytes | os.PathLike):
        raise TypeError("Pass the data itself, not a file name: read it first with `pd.read_csv`.")
    if hasattr(data, "__array__"):
        return _from_array(np.asarray(data))
    if not isinstance(data, Iterable) or isinstance(data, set | frozenset):
        raise TypeError(
            f"Cannot read a series from {type(data).__name__}. "
            "Pass a list, an array, a Series or a DataFrame."
        )
    items = list(data)
    if items and isinstance(items[0], Mapping):
        return as_table(pd.DataFrame(items))._replace(row_labels=None)
    if items and not is_single(items[0]):
        if any(is_single(item) or len(item) != len(items[0]) for item in items):
            raise ValueError("The rows differ in length. Mark missing cells with None or NaN.")
        return _by_position(list(zip(*items, strict=True)), len(items))
    return _one_column(items, None)


def _frame_column(frame: pd.DataFrame, position: int) -> Column:
    label = frame.columns[position]
    quick = isinstance(label, str) and frame.columns.is_unique  # iloc takes twice as long.
    return as_column(frame[label] if quick else frame.iloc[:, position])


def _one_column(values: Any, name: Any, index: pd.Index | None = None) -> Table:
    names = [UNNAMED if name is None else str(name)]
    return Table(names, lambda _: as_column(values), len(values), index, name is not None)


def _by_position(columns: Any, n_rows: int) -> Table:
    names = [UNNAMED] if len(columns) == 1 else [str(i) for i in range(len(columns))]
    return Table(names, lambda i: as_column(columns[i]), n_rows, named=False)


def _from_array(array: np.ndarray) -> Table:
    if array.dtype.names:
        return _from_mapping({name: array[name] for name in array.dtype.names})
    if array.ndim == 1:
        if array.dtype == object and len(array) and not is_single(array[0]):
            return as_table(list(array))
        return _one_column(array, None)
    if array.ndim == 2:
        return _by_position((array.A if isinstance(array, np.matrix) else array).T, len(array))
    raise ValueError(
        f"The data has shape {array.shape}, but an array must be (steps,) or (steps, columns). "
        "For several sequences pass a list of arrays: `list(array)`."
    )


def _from_mapping(data: Mapping) -> Table:
    if any(isinstance(values, pd.Series) for values in data.values()):
        return as_table(pd.DataFrame(dict(data)))
    lengths = {str(name): len(values) for name, values in data.items() if not is_single(values)}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"The columns differ in length: {lengths}. Mark missing cells with None or NaN; "
            "for several sequences, pass a list of them."
        )
    n_rows = next(iter(lengths.values()), 1 if data else 0)
    columns = [[values] * n_rows if is_single(values) else values for values in data.values()]
    return Table([str(name) for name in data], lambda i: as_column(columns[i]), n_rows)


def _from_polars(data: Any) -> Table:
    if hasattr(data, "collect"):
        raise TypeError("Pass a Polars DataFrame, not a LazyFrame: call `.collect()` first.")
    if hasattr(data, "columns"):
        return Table(list(data.columns), lambda i: as_column(data.to_series(i)), len(data))
    return _one_column(data, data.name or None)


def _from_xarray(data: Any, sequence: str | None, time: str | None) -> Table:
    if not data.dims:
        raise ValueError("The data is a single value, not a series.")
    if hasattr(data, "data_vars"):
        frame, named = data.to_dataframe(), True
    elif data.ndim == 2 and sequence is None:
        data = data.T if data.dims[1] == (time or "time") else data
        if data.dims[1] in data.coords:
            return as_table(data.to_pandas())
        return _by_position(data.to_numpy().T, len(data))._replace(
            row_labels=data.to_pandas().index
        )
    else:
        named = data.name is not None
        frame = data.to_dataframe(name=data.name if named else UNNAMED)
    coords = tuple(str(name) for name in data.coords if name in frame.columns)
    return as_table(frame)._replace(named=named, coords=coords)
