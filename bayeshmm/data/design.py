"""Design matrices, with knots, levels and scaling frozen at fitting."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cached_property, reduce
from hashlib import sha256
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .formula import Factor, Formula, evaluate

Locate = Callable[[int], str]
type Columns = Mapping[str, Any] | pd.DataFrame

_NUMBER = re.compile(r"\s*[<>$€£]?\s*[-+\N{MINUS SIGN}]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s*%?\s*")
_DATE = re.compile(r"\s*(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d)([ T]\d.*)?")
_NOT_A_VALUE = {"", "-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "null", "missing"}
_DATE_KINDS = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta", "time")
_NUMBER_KINDS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")
_COLLINEAR = 1e-7  # a column is redundant if the earlier ones leave less of its spread than this
_ROUNDING = 1e-13  # spread below this share of a column's size is rounding error


class Rows(NamedTuple):
    """A design's rows for one data set, one a step."""

    matrix: np.ndarray  # (T, n), standardised; the first column is ones
    offset: np.ndarray | None  # (T,)
    group: np.ndarray | None  # (T,) positions in Design.groups; len(groups) for a new group


class Design:
    """A formula with everything that it learned from the data. Build one with `learn`.

    Over the learned rows the standardised columns have mean 0 and variance 1, and are
    uncorrelated. So a covariate's units and origin do not matter, and ``[1, 0, 0, ...]`` is the
    average row.

    Beyond the learned range, ``bs`` holds its value at the nearest end, ``cr`` and ``cs``
    continue as straight lines, ``cc`` repeats, and ``poly`` remains the same polynomial.
    A factor's reference is its first level: in ``levels=``, in its categories, or when sorted.

    Attributes
    ----------
    formula : Formula
    terms : tuple of str
        One name a coefficient, "Intercept" first.
    groups : tuple
        The levels of the group column.
    to_raw, from_raw : ndarray of shape (n, n)
        ``standard_coef @ to_raw`` gives coefficients in the user's units; `from_raw` undoes it.
    typical_offset : float
        The mean offset over the learned rows.
    """

    def __init__(self, formula: Formula, columns: Columns, n_rows: int, locate: Locate) -> None:
        self.formula = formula
        self._columns, self._n_rows = columns, n_rows
        self._learned: dict[str, dict] = {}  # knots and means, by expression
        self._levels: dict[str, tuple] = {}  # by factor
        self._factors = {factor.name: factor for term in formula.terms for factor in term}
        self._numeric = formula.numeric.union(
            factor.column
            for factor in self._factors.values()
            if factor.column and not factor.categorical and not _is_factor(columns[factor.column])
        )
        data = self._read(columns, locate)
        self.groups = () if formula.group is None else _levels(columns[formula.group])
        for factor in self._factors.values():
            if factor.categorical or (factor.column and factor.column not in self._numeric):
                self._levels[factor.name] = self._learn_levels(factor, data, locate)
        self.terms, raw = self._raw(data, n_rows, locate)
        self._learn_scaling(raw)
        offset = self._offset(data, n_rows, locate)
        self.typical_offset = float(offset.mean()) if formula.offsets else 0.0

    @cached_property
    def training(self) -> pd.DataFrame:
        """The learned rows of the formula's columns. Learning from them rebuilds this design."""
        return pd.DataFrame(self._columns, index=pd.RangeIndex(self._n_rows))

    @cached_property
    def basis(self) -> str:
        """A short name for the knots and means that the terms learned, or "" if there are none."""
        numbers = [x for state in self._learned.values() for x in _numbers_in(state)]
        text = " ".join(f"{number:.8g}" for number in numbers)
        return sha256(text.encode()).hexdigest()[:12] if numbers else ""

    @classmethod
    def learn(cls, formula: Formula, frame: Columns, needed: np.ndarray, locate: Locate) -> Design:
        """Learn knots, levels and scaling from the rows where the predictor is used.

        Parameters
        ----------
        formula : Formula
        frame : DataFrame or dict of arrays
            One row a step.
        needed : ndarray of bool
            Where the predictor is used. The other rows may hold anything.
        locate : callable
            Describes a row of `frame`, given its position, for error messages.
        """
        at = np.flatnonzero(needed)
        if formula.columns and not at.size:
            raise ValueError(f"No row of the data informs the formula {formula.text!r}.")
        return cls(formula, _select(formula, frame, at), at.size, lambda i: locate(int(at[i])))

    def rows(self, frame: Columns, needed: np.ndarray, locate: Locate) -> Rows:
        """Build the standardised matrix, offset and group codes; the arguments are as in `learn`.

        A row that is not needed is the average row, with offset 0 and group 0.
        """
        formula, at = self.formula, np.flatnonzero(needed)
        matrix = np.zeros((len(needed), len(self.terms)))
        matrix[:, 0] = 1.0
        offset = np.zeros(len(needed)) if formula.offsets else None
        group = None if formula.group is None else np.zeros(len(needed), dtype=np.int64)

        def where(i: int) -> str:
            return locate(int(at[i]))

        if at.size:
            data = self._read(_select(formula, frame, at), where)
            _, raw = self._raw(data, at.size, where)
            raw -= self._mean
            matrix[slice(None) if at.size == len(needed) else at, 1:] = raw @ self._whiten
            if offset is not None:
                offset[at] = self._offset(data, at.size, where)
            if group is not None:
                group[at] = _codes(data[str(formula.group)], self.groups)
        return Rows(matrix, offset, group)

    def along(
        self, column: str, values: np.ndarray | None = None, at: dict | None = None
    ) -> pd.DataFrame:
        """Make a frame in which one covariate varies, for plots.

        Parameters
        ----------
        column : str
            The covariate to vary.
        values : array, optional
            By default, 100 points across its learned range, or its levels.
        at : dict, optional
            Values for other columns. By default each is at its mean or commonest level, and the
            group is a new one, which stands for the typical sequence.
        """
        formula, at = self.formula, at or {}
        for name in (column, *at):
            if name not in formula.columns:
                raise ValueError(f"{name!r} is not a column of the formula {formula.text!r}.")
        continuous = self._numeric - {self._factors[name].column for name in self._levels}
        varied: Any = values
        if values is None and column in continuous:
            known = self.training[column].astype(float)
            varied = np.linspace(known.min(), known.max(), 100)
        elif values is None:
            varied = list(_levels(self.training[column]))
        frame: dict[str, Any] = {}
        for name in formula.columns:
            if name == column or name in at:
                frame[name] = pd.Series(varied).to_numpy() if name == column else at[name]
            elif name == formula.group:
                frame[name] = "(typical sequence)"
            elif name in continuous:
                frame[name] = self.training[name].astype(float).mean()
            else:
                frame[name] = self.training[name].value_counts().index[0]
        return pd.DataFrame(frame)

    def _read(self, columns: Columns, locate: Locate) -> dict[str, np.ndarray]:
        """Each column as an array of floats or of labels, with nothing missing."""
        data = {}
        for name in self.formula.columns:
            if (missing := np.asarray(pd.isna(column := columns[name]))).any():
                raise ValueError(
                    f"Covariate {name!r} is missing at {locate(int(missing.argmax()))}, where the "
                    "model needs it. Fill it in (by interpolation, say); for a forecast, pass "
                    "its future values in covariates=."
                )
            numeric = name in self._numeric
            data[name] = _numbers(name, column, locate) if numeric else np.asarray(column, object)
        return data

    def _compute(self, factor: Factor, data: dict, locate: Locate) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                values = evaluate(factor.node, data, self._learned)
        except (ValueError, TypeError, ArithmeticError) as error:
            raise ValueError(f"Cannot compute the term {factor.name}: {error}") from None
        if values.dtype != object and not np.isfinite(values).all():
            row = np.nonzero(~np.isfinite(np.atleast_1d(values)))[0][0]
            raise ValueError(
                f"The term {factor.name} is not finite at {locate(row)}. Correct the value, or "
                "change the term (log1p allows zeros; a constant cannot be scaled)."
            )
        return values

    def _learn_levels(self, factor: Factor, data: dict, locate: Locate) -> tuple:
        values = self._compute(factor, data, locate)
        levels = _levels(self._columns[factor.column] if factor.column else values)
        if factor.levels is not None:
            levels = tuple(dict.fromkeys(level for level in factor.levels if level in levels))
            _factor_codes(factor, values, levels, locate)
        if len(levels) < 2:
            raise ValueError(f"The term {factor.name} is constant where it is used; remove it.")
        return levels

    def _raw(self, data: dict, n_rows: int, locate: Locate) -> tuple[tuple[str, ...], np.ndarray]:
        """The coefficients' names, and the columns but the intercept in the user's units."""
        values = {name: self._compute(f, data, locate) for name, f in self._factors.items()}
        present = {frozenset(f.name for f in term) for term in ((), *self.formula.terms)}
        names, columns = ["Intercept"], []
        for term in self.formula.terms:
            members = frozenset(factor.name for factor in term)
            discrete = members.intersection(self._levels)
            # As in R, a factor omits its first level if the term without it is in the model.
            reduced = {name for name in discrete if members - {name} in present}
            blocks = [self._block(f, values[f.name], f.name in reduced, locate) for f in term]
            cells = list(product(*blocks))
            if discrete and not reduced and members - discrete in present:
                # The cells add up to a term that is already there, so the first one goes.
                first = {b[0][0] for f, b in zip(term, blocks, strict=True) if f.name in discrete}
                cells = [cell for cell in cells if not first <= {name for name, _ in cell}]
            for cell in cells:
                names.append(":".join(name for name, _ in cell))
                columns.append(reduce(np.multiply, (column for _, column in cell)))
        return tuple(names), np.array(columns, dtype=float).reshape(len(columns), n_rows).T

    def _block(
        self, factor: Factor, values: np.ndarray, reduced: bool, locate: Locate
    ) -> list[tuple[str, np.ndarray]]:
        """A factor's named columns."""
        if factor.name in self._levels:
            levels = self._levels[factor.name]
            codes = _factor_codes(factor, values, levels, locate)
            return [
                (f"{factor.name}[{'T.' if reduced else ''}{levels[i]}]", codes == i)
                for i in range(reduced, len(levels))
            ]
        if values.ndim == 2:
            return [(f"{factor.name}[{i}]", column) for i, column in enumerate(values.T, 1)]
        return [(factor.name, values.astype(float, copy=False))]

    def _offset(self, data: dict, n_rows: int, locate: Locate) -> np.ndarray:
        return sum((self._compute(f, data, locate) for f in self.formula.offsets), np.zeros(n_rows))

    def _learn_scaling(self, raw: np.ndarray) -> None:
        """Centre the columns, then whiten them by a QR decomposition."""
        n_rows, n = raw.shape
        if n and n_rows <= n:
            raise ValueError(
                f"The formula {self.formula.text!r} has {n + 1} coefficients but only {n_rows} "
                "rows to learn them from; use fewer terms or levels."
            )
        self.to_raw, self.from_raw = np.eye(n + 1), np.eye(n + 1)
        self._mean, self._whiten = np.zeros(0), np.zeros((0, 0))
        if n == 0:
            return
        self._mean = raw.mean(axis=0)
        raw -= self._mean
        spread = np.sqrt(np.mean(raw**2, axis=0))
        rounding = _ROUNDING * np.abs(self._mean)
        if (constant := spread <= rounding).any():
            name = self.terms[1 + constant.argmax()]
            raise ValueError(f"The term {name} is constant where it is used; remove it.")
        r = np.linalg.qr(raw / spread, mode="r") / np.sqrt(n_rows)
        tolerance = np.maximum(_COLLINEAR, np.maximum.accumulate(rounding / spread))
        if (redundant := np.abs(r.diagonal()) < tolerance).any():
            raise ValueError(
                f"The term {self.terms[1 + redundant.argmax()]} is collinear with the terms before "
                f"it in {self.formula.text!r}. Remove it or, for powers of a covariate far from "
                "zero, use poly()."
            )
        r *= np.sign(r.diagonal())[:, None]
        self._whiten = np.linalg.inv(r) / spread[:, None]
        self.to_raw[1:, 0], self.to_raw[1:, 1:] = -self._mean @ self._whiten, self._whiten.T
        self.from_raw[1:, 0], self.from_raw[1:, 1:] = self._mean, (r * spread).T


def _select(formula: Formula, frame: Columns, at: np.ndarray) -> dict[str, Any]:
    """The formula's columns at the given rows: floats as arrays, which is quicker, or Series."""
    for name in formula.columns:
        if name not in frame:
            close = get_close_matches(name, [str(column) for column in frame], n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "Forecasts take it in covariates=."
            raise ValueError(
                f"The formula {formula.text!r} needs a column {name!r}, which is absent. {hint}"
            )
    columns = {name: frame[name].take(at) for name in formula.columns}
    return {
        name: column if _is_floats(column) else pd.Series(column).reset_index(drop=True)
        for name, column in columns.items()
    }


def _numbers_in(state: Any) -> list[float]:
    if isinstance(state, dict):
        return [number for value in state.values() for number in _numbers_in(value)]
    values = np.ravel(state)
    return (np.round(values, 10) + 0.0).tolist() if values.dtype.kind == "f" else []


def _is_floats(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == np.float64


def _is_factor(column: Any) -> bool:
    """Whether a column holds labels, as opposed to numbers or dates, even ones left as text."""
    if _is_floats(column):
        return False
    if isinstance(column.dtype, pd.CategoricalDtype):
        if infer_dtype(column.cat.categories) != "string":
            return True
    elif infer_dtype(column) in _NUMBER_KINDS + _DATE_KINDS:
        return False
    labels = [str(label) for label in column.dropna().unique()]
    labels = [label for label in labels if label.strip().lower() not in _NOT_A_VALUE]
    n_numbers = sum(bool(_NUMBER.fullmatch(label) or _DATE.fullmatch(label)) for label in labels)
    return n_numbers == 0 or 2 * n_numbers < len(labels)


def _numbers(name: str, column: Any, locate: Locate) -> np.ndarray:
    if _is_floats(column):
        return column
    kind = infer_dtype(column.cat.categories if column.dtype == "category" else column)
    if kind in _NUMBER_KINDS:
        return column.to_numpy(float)
    if kind in _DATE_KINDS or _DATE.fullmatch(str(column.iloc[0])):
        raise ValueError(
            f"Covariate {name!r} holds dates or times. Convert it to a number, such as the days "
            "since a fixed date or the day of the year."
        )
    row = int(pd.to_numeric(column.astype(str), errors="coerce").isna().argmax())
    raise ValueError(
        f"Covariate {name!r} holds text where numbers are expected: {column.iloc[row]!r} at "
        f"{locate(row)}. Convert it (see decimal= and na_values= in pd.read_csv, or "
        f"pd.to_numeric), or write C({name}) if its values are categories."
    )


def _levels(column: Any) -> tuple:
    """The values that occur, sorted or in the order of the categories; 2.0 is written 2."""
    levels = pd.Categorical(column).remove_unused_categories().categories.tolist()
    return tuple(int(x) if isinstance(x, float) and x.is_integer() else x for x in levels)


def _codes(values: np.ndarray, levels: tuple) -> np.ndarray:
    """Each value's position among the levels, or their number if it is not one of them."""
    position = {level: i for i, level in enumerate(levels)}
    codes, distinct = pd.factorize(values)
    return np.array([position.get(value, len(levels)) for value in distinct], np.int64)[codes]


def _factor_codes(factor: Factor, values: np.ndarray, levels: tuple, locate: Locate) -> np.ndarray:
    codes = _codes(values, levels)
    if (unseen := codes == len(levels)).any():
        row = int(unseen.argmax())
        raise ValueError(
            f"The term {factor.name} has the unknown level {values.item(row)!r} at {locate(row)}; "
            f"its levels are {list(levels)}."
        )
    return codes
