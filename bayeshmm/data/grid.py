"""The steps of a panel: which sequence, time and input row each one stands for."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeshmm.data.calendars import Calendar
from bayeshmm.data.columns import show


class Grid(NamedTuple):
    """Sequences end to end, each in time order. None always stands for the plain case."""

    ends: np.ndarray
    labels: pd.Index | None  # of the sequences
    times: pd.Index | None  # of the steps
    calendar: Calendar | None
    row_steps: np.ndarray | None  # the step of each input row; -1 for an ignored row
    row_labels: pd.Index | None  # the input's own index
    sequence_name: str
    time_name: str
    listed: bool  # the sequences came as the members of a list
    ahead: np.ndarray | None = None  # how far each step lies in the future; 0 for the past

    @property
    def n_steps(self) -> int:
        """The number of steps in all sequences."""
        return int(self.ends[-1])

    @property
    def lengths(self) -> np.ndarray:
        """The number of steps in each sequence."""
        return np.diff(self.ends, prepend=0)

    @property
    def starts(self) -> np.ndarray:
        """The first step of each sequence."""
        return self.ends - self.lengths

    def steps_of_rows(self) -> np.ndarray:
        """Give the step of each input row, and -1 for an ignored row."""
        return np.arange(self.n_steps) if self.row_steps is None else self.row_steps

    def sequence_of(self, steps: np.ndarray) -> np.ndarray:
        """Give the number of the sequence that holds each step."""
        return np.searchsorted(self.ends, steps, side="right")

    def undated(self) -> np.ndarray | None:
        """Give `ahead` if future steps have no time, because there is no calendar to carry on."""
        return self.ahead if self.times is not None and self.calendar is None else None

    def step_index(self, steps: np.ndarray | None = None) -> pd.Index:
        """Label steps by time, and by sequence if there are sequences."""
        if steps is None and self.labels is None and self.undated() is None:
            times = pd.RangeIndex(self.n_steps) if self.times is None else self.times
            return times.rename(self.time_name)
        steps = np.arange(self.n_steps) if steps is None else np.asarray(steps)
        steps = np.flatnonzero(steps) if steps.dtype == bool else steps.astype(np.int64)
        sequence = self.sequence_of(steps)
        if self.times is None:
            times = pd.Index(steps - self.starts[sequence], name=self.time_name)
        else:
            times = self.times.take(steps).rename(self.time_name)
        ahead = self.undated()
        if ahead is not None and (ahead := ahead[steps]).any():
            if ahead.all():
                times = pd.Index(ahead, name="steps_ahead")
            else:
                mixed = times.to_numpy(dtype=object, copy=True)
                mixed[ahead > 0] = [f"+{count}" for count in ahead[ahead > 0]]
                times = pd.Index(mixed, name=self.time_name)
        if self.labels is None:
            return times
        codes, level = times.factorize(sort=times.dtype != object)
        names = [self.sequence_name, times.name]
        return pd.MultiIndex([self.labels, level], [sequence, codes], names=names)

    def row_index(self) -> pd.Index:
        """Label the input's rows as the input did."""
        if self.row_labels is not None:
            return self.row_labels.view()
        steps = self.steps_of_rows()
        if not self.listed:
            return pd.RangeIndex(len(steps))
        index = self.step_index(np.maximum(steps, 0))
        codes = [np.where(steps < 0, -1, level) for level in index.codes]
        return index.set_codes(codes)

    def locate(self, step: int) -> str:
        """Point at a step in the user's terms."""
        step = range(self.n_steps)[step]
        sequence = int(self.sequence_of(np.asarray(step)))
        details = []
        if self.labels is not None:
            details.append(f"{self.sequence_name} {show(self.labels[sequence])}")
        ahead = 0 if self.ahead is None else self.ahead[step]
        if self.times is not None and not (ahead and self.calendar is None):
            details.append(f"{self.time_name} {show(self.times[step])}")
        steps = self.steps_of_rows()
        if self.listed:  # rows count from the start of their own member of the list
            steps = steps[(steps >= self.starts[sequence]) & (steps < self.ends[sequence])]
        rows = np.flatnonzero(steps == step)
        if len(rows):
            place = f"row {rows[0]}"
            if self.times is None and self.row_labels is not None and not self.listed:
                label = show(self.row_labels[rows[0]])
                details += [] if label == str(rows[0]) else [f"index {label}"]
        else:
            place = f"forecast step {ahead}" if ahead else "an absent row"
        return f"{place} ({', '.join(details)})" if details else place

    def find(self, bad: np.ndarray) -> tuple[int, str]:
        """Give the marked step that comes first in the input, and where it is."""
        steps = self.steps_of_rows()
        marked = steps[(steps >= 0) & bad[steps]]
        step = int(marked[0] if len(marked) else bad.argmax())
        return step, self.locate(step)


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Join the ranges that have these starts and lengths."""
    offsets = np.cumsum(lengths) - lengths
    return np.arange(lengths.sum()) + np.repeat(starts - offsets, lengths)
