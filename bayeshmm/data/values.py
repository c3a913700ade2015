"""Read a column as numbers, as labels or as a covariate, or say which row prevents it."""

import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.data.columns import Column, distinct, is_missing, show, take

# Given a mask of bad entries, finds the first in the user's order and says where it is.
type Finder = Callable[[np.ndarray], tuple[int, str]]

_GAP_CODE = 256
PLAIN_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*")
_WRITTEN_NUMBER = re.compile(r"\W*\d[\d.,'\s]*\W*")


def to_numbers(column: Column, name: str, find: Finder, remedy: str = "") -> np.ndarray:
    """Give float64 values with NaN at gaps; a float64 column is not copied.

    `remedy` replaces the usual advice on a value that is not a number.
    """
    if isinstance(column, np.ndarray) and column.dtype.kind in "iub":
        return column.astype(np.float64)
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        numbers = column.astype(np.float64, copy=False)
    else:
        codes, values = distinct(column)
        parsed = [_number(value) for value in values]
        if None in parsed:
            at, where = find(np.array([number is None for number in parsed] + [False])[codes])
            value = values[codes[at]]
            raise ValueError(
                f"Column {name!r} has {show(value)} at {where}, which is not a real number. "
                + (remedy or _remedy(value))
            )
        numbers = np.array([*parsed, np.nan])[codes]
    infinite = np.isinf(numbers)
    if infinite.any():
        at, where = find(infinite)
        raise ValueError(
            f"Column {name!r} has an infinite value ({numbers[at]}) at {where}. Correct it (is it "
            "the logarithm of 0?), or mark it as missing: `.replace([np.inf, -np.inf], np.nan)`."
        )
    return numbers


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        return float(value) if PLAIN_NUMBER.fullmatch(value) else None
    if isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64):
        return float(value)
    return None


def _remedy(value: Any) -> str:
    if isinstance(value, complex):
        return "It is complex: use the real part or the modulus."
    if isinstance(value, pd.Timedelta):
        return "Give durations in a unit of your choice, as with `.dt.total_seconds()`."
    if isinstance(value, pd.Period) or hasattr(value, "year"):
        return "Dates are not observations: name a column of dates with `time=`."
    if not isinstance(value, str):
        return "Give one number in each row, or NaN for a gap."
    if _WRITTEN_NUMBER.fullmatch(value):
        return (
            "It is a number left as text: say how it is written, as with "
            '`pd.read_csv(..., decimal=",")` or `thousands=","`, and remove any units.'
        )
    return (
        f"If this text marks a gap, make it NaN: `pd.read_csv(..., na_values=[{value!r}])`. "
        "If the column holds labels, use the `Categorical` family."
    )


def to_labels(
    column: Column, name: str, find: Finder, categories: Iterable | None
) -> tuple[np.ndarray, tuple]:
    """Give float64 codes with NaN at gaps, and the categories that they count."""
    codes, values = _symbols(column)
    present = [value for value in values if value is not None]

    def first(symbols: Iterable) -> tuple[Any, str]:
        wanted = set(symbols)
        at, where = find(np.array([value in wanted for value in values] + [False])[codes])
        return values[codes[at]], where

    if categories is None and isinstance(column, pd.Categorical):
        categories = distinct(column.categories)[1]
    if categories is None:
        if math.inf in present or -math.inf in present:
            raise ValueError(
                f"Column {name!r} has an infinite value at {first([math.inf, -math.inf])[1]}. "
                "Correct it, or mark it as missing with NaN."
            )
        if pair := lookalikes(present):
            raise ValueError(
                describe_lookalikes(name, pair, first(pair[1:])[1])
                + " If they do differ, declare both: `Categorical(categories=[...])`."
            )
        categories = sorted(present, key=sort_key)
    categories = tuple(plain(category) for category in categories)
    position = {category: float(code) for code, category in enumerate(categories)}
    if unseen := [value for value in present if value not in position]:
        symbol, where = first(unseen)
        raise ValueError(
            f"Column {name!r} has the symbol {show(symbol)} at {where}, which is not among the "
            f"categories {list(categories)}. Correct it, or declare every symbol before fitting: "
            "`Categorical(categories=[...])`."
        )
    lookup = np.array([position.get(value, np.nan) for value in values] + [np.nan])
    return lookup.take(codes), categories


def _symbols(column: Column) -> tuple[np.ndarray, list]:
    """Give codes into a list of symbols, in which None stands for an unused code."""
    if (codes := _small_integers(column)) is not None:
        # Small integers are their own codes, and counting them is faster than hashing.
        counts = np.bincount(codes).tolist()
        return codes, [code if n and code < _GAP_CODE else None for code, n in enumerate(counts)]
    codes, values = distinct(column)
    return codes, [plain(value) for value in values]


def _small_integers(column: Column) -> np.ndarray | None:
    """Give the values, with `_GAP_CODE` for NaN, if all are whole numbers from 0 to below it."""
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "iuf":
        return None
    if not (np.fmin.reduce(column) >= 0 and np.fmax.reduce(column) < _GAP_CODE):
        return None
    if column.dtype.kind != "f":
        return column.astype(np.intp, copy=False)
    filled = np.fmin(column, _GAP_CODE)
    codes = filled.astype(np.intp)
    return codes if (codes == filled).all() else None


def plain(value: Any) -> Any:
    """Give a label as a Python value, with 1.0 as 1."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def sort_key(value: Any) -> tuple[str, Any]:
    """Order labels of mixed types: numbers first, then the rest type by type."""
    if isinstance(value, Real | Decimal):
        return "", value
    comparable = value.__lt__(value) is not NotImplemented
    return type(value).__name__, value if comparable else str(value)


def lookalikes(values: list) -> tuple[Any, Any] | None:
    """Find two labels that differ only by letter case, surrounding blanks or type."""
    seen: dict[str, Any] = {}
    for value in values:
        other = seen.setdefault(str(value).strip().casefold(), value)
        if other is not value:
            return other, value
    return None


def describe_lookalikes(name: str, pair: tuple[Any, Any], where: str) -> str:
    """Say that two labels may be one."""
    return (
        f"Column {name!r} is ambiguous: {show(pair[1])} at {where} differs from {show(pair[0])} "
        "only by letter case, surrounding blanks or type. If they are one label, spell them "
        "alike, as with `.str.strip().str.lower()`."
    )


def to_covariate(column: Column, name: str, find: Finder) -> Column:
    """Give numbers as float64, and leave text, categories and dates as they are."""
    if column.dtype.kind in "iufbc":
        return to_numbers(column, name, find)
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    if isinstance(column, pd.Categorical):
        return column.remove_categories([c for c in column.categories if not str(c).strip()])
    codes, values = distinct(column)
    text = [value for value in values if isinstance(value, str)]
    if not text and all(_number(value) is not None for value in values):
        return to_numbers(column, name, find)
    as_labels = ' If they are distinct labels, say so with `.astype("category")`.'
    # One stray "n/a" must not turn a measurement into a factor with a level for each value.
    numeric = sum(bool(_WRITTEN_NUMBER.fullmatch(str(value))) for value in values)
    if 2 * numeric > len(values):
        try:
            numbers = to_numbers(column, name, find)
        except ValueError as error:
            raise ValueError(f"{error}{as_labels}") from None
        if len(text) < len(values):
            return numbers
    if pair := lookalikes(values):
        where = find(codes == values.index(pair[1]))[1]
        raise ValueError(describe_lookalikes(name, pair, where) + as_labels)
    return take(column, np.where(is_missing(column), -1, np.arange(len(column))))
