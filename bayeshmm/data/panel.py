"""The one checked form of the data, and the function that makes it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.data.appending import joined_rows
from bayeshmm.data.calendars import Calendar
from bayeshmm.data.columns import Column, as_column, join, take
from bayeshmm.data.future import future_values, horizon, lengthen
from bayeshmm.data.grid import Grid
from bayeshmm.data.layout import lay_out
from bayeshmm.data.leftovers import shifted_columns_hint
from bayeshmm.data.rows import Request, collect
from bayeshmm.data.storage import decode, encode, pack, unpack
from bayeshmm.data.values import to_covariate, to_labels, to_numbers

_GRID_ARRAYS = ("ends", "labels", "times", "row_steps", "row_labels", "ahead")


def read(
    data: Any,
    *,
    observed: tuple[str, ...] | None,
    extra: tuple[str, ...] = (),
    sequence: str | None = None,
    time: str | None = None,
    step: Any = None,
) -> "Panel":
    """Put data of any supported form on a grid of steps.

    Parameters
    ----------
    data
        A list, array, Series, frame, xarray object or dict of columns, or a list of these.
    observed
        The emission columns. None means the only column that has no other role.
    extra
        Columns of covariates and known states.
    sequence, time
        The columns or index levels that label sequences and times. Without `time`, an index
        of dates, periods or named numbers serves.
    step
        The time between steps (``"D"``, ``1``), which makes absent times missing observations,
        or ``"row"`` to take rows as consecutive. Evenly spaced times need neither.

    Returns
    -------
    Panel
        A copy of the data: later changes to `data` do not reach it.
    """
    request = Request(
        None if observed is None else tuple(map(str, observed)),
        tuple(map(str, extra)),
        None if sequence is None else str(sequence),
        None if time is None else str(time),
        step,
    )
    if sequence is not None and request.sequence == request.time:
        raise ValueError(f"sequence= and time= both name {sequence!r}. They need a column each.")
    try:
        rows = collect(data, request)
        return Panel(Request(rows.observed, *request[1:]), *lay_out(rows, request))
    except ValueError as error:
        if hint := shifted_columns_hint(data):
            raise ValueError(f"{error}{hint}") from None
        raise


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Data on a grid of steps: sequences end to end, each in time order. Made by `read`."""

    _request: Request
    _grid: Grid
    _columns: dict[str, Column]

    def __repr__(self) -> str:
        return f"Panel({self.observed}, steps={self.n_steps}, sequences={len(self._grid.ends)})"

    @property
    def observed(self) -> tuple[str, ...]:
        """The names of the emission columns."""
        return self._request.observed or ()

    @property
    def n_steps(self) -> int:
        """The number of steps in all sequences, inserted ones included."""
        return self._grid.n_steps

    @property
    def ends(self) -> np.ndarray:
        """The exclusive last step of each sequence."""
        return self._grid.ends.copy()

    @property
    def has_sequences(self) -> bool:
        """Whether `sequence=` or a list of sequences was given."""
        return self._grid.labels is not None

    @property
    def sequence_labels(self) -> pd.Index:
        """The sorted labels of the sequences; a lone series has the label 0."""
        labels = self._grid.labels
        return (pd.RangeIndex(1) if labels is None else labels).rename(self.sequence_name)

    @property
    def sequence_name(self) -> str:
        """The name of the sequence column, or "sequence"."""
        return self._grid.sequence_name

    @property
    def time_name(self) -> str:
        """The name of the time column, or "time"."""
        return self._grid.time_name

    def _column(self, name: str) -> Column:
        grid = self._grid
        if name in self._columns:
            return self._columns[name]
        if name == grid.sequence_name:
            return as_column(self.sequence_labels.repeat(grid.lengths))
        if name != grid.time_name:
            raise KeyError(f"No column {name!r} was read; there are {list(self._columns)}.")
        if grid.times is None:
            return np.arange(grid.n_steps) - np.repeat(grid.starts, grid.lengths)
        if (ahead := grid.undated()) is None:
            return as_column(grid.times)
        return take(as_column(grid.times), np.where(ahead > 0, -1, np.arange(grid.n_steps)))

    def numbers(self, name: str, remedy: str = "") -> np.ndarray:
        """Give a column as read-only float64 values, with NaN at gaps and inserted steps."""
        numbers = to_numbers(self._column(str(name)), str(name), self._grid.find, remedy)
        numbers = np.ascontiguousarray(numbers).view()
        numbers.flags.writeable = False
        return numbers

    def labels(self, name: str, categories: tuple | None = None) -> tuple[np.ndarray, tuple]:
        """Give a column as float64 codes, with NaN at gaps, and the categories that they count.

        Without `categories`, they are those of a categorical dtype, or else the sorted distinct
        values. With them, any other symbol is an error.
        """
        return to_labels(self._column(str(name)), str(name), self._grid.find, categories)

    def covariates(self, names: Iterable[str]) -> dict[str, Column]:
        """Give covariates, an entry for each step: numbers as float64, and labels as they came."""
        columns = {}
        for name in map(str, names):
            column = self._column(name)
            labelled = name == self.sequence_name and column.dtype.kind == "O"
            columns[name] = column if labelled else to_covariate(column, name, self._grid.find)
        return columns

    def frame(self, names: Iterable[str]) -> pd.DataFrame:
        """Give a copy of those covariates as a frame."""
        return pd.DataFrame(self.covariates(names), pd.RangeIndex(self.n_steps), copy=True)

    def locate(self, step: int) -> str:
        """Point at a step for a message, as in "row 12 (year 1912)". Rows count from 0."""
        return self._grid.locate(step)

    def step_index(self, steps: np.ndarray | None = None) -> pd.Index:
        """Label some steps, or all, by time, or by (sequence, time) if there are sequences.

        Future steps with no calendar are labelled 1, 2, ... under the name "steps_ahead", or
        "+1", "+2", ... when asked for together with past steps.
        """
        return self._grid.step_index(steps)

    def per_row(self, values: np.ndarray) -> tuple[np.ndarray, pd.Index]:
        """Put values for steps in the input's row order, and give the input's index too."""
        if len(values) != self.n_steps:
            raise ValueError(f"Expected values for {self.n_steps} steps, not {len(values)}.")
        steps = self._grid.row_steps
        return values if steps is None else take(values, steps), self._grid.row_index()

    def extend(
        self, steps: int | None = None, *, until: Any = None, covariates: Any = None
    ) -> tuple["Panel", np.ndarray]:
        """Add missing steps after each sequence, and give their positions too.

        Parameters
        ----------
        steps, until
            The number of steps to add, or the last time to include.
        covariates
            A frame or dict of future values for the extra columns: single values, one row
            for each step, or rows labelled by sequence and time.
        """
        grid, future, source = lengthen(self._grid, horizon(self._grid, steps, until))
        names = [name for name in self._columns if name not in self.observed]
        if grid.undated() is not None and self.time_name in self._request.extra:
            names.append(self.time_name)  # no calendar can supply it
        given = {} if covariates is None else future_values(grid, future, covariates, names)
        past = np.where(source < self.n_steps, source, -1)
        columns = {name: take(column, past) for name, column in self._columns.items()}
        for name, values in given.items():
            columns[name] = join([self._column(name), values])[source]
        return Panel(self._request, grid, columns), future

    def append(self, new: Any) -> "Panel":
        """Continue the series with later rows, as if the joined data had been read.

        Rows without times follow on the calendar. Member i of a list continues sequence i.
        """
        rows = joined_rows(self._grid, self._columns, self._request, new)
        request, calendar = self._request, self._grid.calendar
        if request.step is None and calendar is not None and calendar.kind == "offset":
            # A calendar with holidays cannot be inferred again from the joined times.
            try:
                grid, columns = lay_out(
                    rows, request._replace(step=calendar.offset * calendar.size)
                )
                if grid.n_steps <= rows.n_rows:
                    return Panel(request, grid, columns)
            except ValueError:
                pass  # the times have left that calendar: reading them afresh says how
        return Panel(request, *lay_out(rows, request))

    def with_numbers(self, values: Mapping[str, np.ndarray]) -> "Panel":
        """Replace columns by copies of arrays that have one value for each step."""
        columns = dict(self._columns)
        for name, array in values.items():
            if np.shape(array) != (self.n_steps,):
                raise ValueError(f"{name!r} has shape {np.shape(array)}, not ({self.n_steps},).")
            columns[str(name)] = as_column(array).copy()
        return Panel(self._request, self._grid, columns)

    def to_arrays(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Give flat arrays under safe netCDF names, and JSON data that describes them."""
        arrays: dict[str, np.ndarray] = {}
        grid = self._grid
        meta = {
            "request": {key: encode(value) for key, value in self._request._asdict().items()},
            "columns": [[name, pack(column, arrays)] for name, column in self._columns.items()],
            "grid": {key: pack(getattr(grid, key), arrays) for key in _GRID_ARRAYS},
            "calendar": encode(grid.calendar),
            "time_name": grid.time_name,
            "listed": grid.listed,
        }
        return arrays, meta

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any]) -> "Panel":
        """Rebuild the panel that `to_arrays` described."""
        request = Request(**{key: decode(value) for key, value in meta["request"].items()})
        grid = Grid(
            **{key: unpack(meta["grid"][key], arrays) for key in _GRID_ARRAYS},
            calendar=None if meta["calendar"] is None else Calendar(*decode(meta["calendar"])),
            sequence_name=request.sequence or "sequence",
            time_name=meta["time_name"],
            listed=meta["listed"],
        )
        columns = {name: unpack(about, arrays) for name, about in meta["columns"]}
        # The compiled recursions trust these, so a damaged file must stop here.
        if (grid.lengths < 1).any() or any(len(c) != grid.n_steps for c in columns.values()):
            raise ValueError("The saved data is damaged: its columns and sequences do not agree.")
        return cls(request, grid, columns)
