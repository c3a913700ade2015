"""The numbers behind `plot_states` and `plot_forecast`: parts of sequences, ready to draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.binding.cells import first_steps
from bayeshmm.data import Panel
from bayeshmm.plots.timeline import Stretch, Track
from bayeshmm.results.notes import listing
from bayeshmm.results.predictions import Predictions

_DEFAULT_SEQUENCES = 4
_MOST_SEQUENCES = 12
_MOST_GAPS = 2_000
"""In one sequence. More would share pixels."""
_MOST_LAGGED_STEPS = 10_000
"""An autoregression's gaps are simulated, which is not worth the wait for bands this thin."""


def choose_sequences(panel: Panel, sequences: Any) -> tuple[np.ndarray, str]:
    """The positions of the sequences to draw, and a caption if some were left out unasked."""
    labels = panel.sequence_labels
    if sequences is None:
        n = min(len(labels), _DEFAULT_SEQUENCES)
        caption = f"The first {n} of {len(labels):,} sequences: choose others with sequences=."
        return np.arange(n), caption * (n < len(labels))
    wanted = list(sequences) if pd.api.types.is_list_like(sequences) else [sequences]
    if not 0 < len(wanted) <= _MOST_SEQUENCES:
        raise ValueError(f"One figure holds 1 to {_MOST_SEQUENCES} sequences, not {len(wanted):,}.")
    found = labels.get_indexer(wanted)
    if (found < 0).any():
        raise ValueError(
            f"There is no sequence {wanted[found.argmin()]!r}; there are {listing(list(labels))}."
        )
    return found, ""


def steps_between(panel: Panel, sequences: np.ndarray, start: Any, end: Any) -> list[np.ndarray]:
    """Each sequence's steps from one time to another, both included."""
    firsts, ends = first_steps(panel.ends), panel.ends
    spans = [np.arange(firsts[i], ends[i]) for i in sequences]
    if start is not None or end is not None:
        spans = [steps[_times(panel, steps).slice_indexer(start, end)] for steps in spans]
    if not any(len(steps) for steps in spans):
        raise ValueError(f"No step lies between start={start!r} and end={end!r}.")
    return [steps for steps in spans if len(steps)]


def stretches(
    result: Predictions,
    spans: Sequence[np.ndarray],
    names: Sequence[str],
    probs: Sequence[float],
    path: np.ndarray,
    state_probs: np.ndarray,
    future: np.ndarray,
) -> list[Stretch]:
    """Everything to draw at each span of steps. `future` marks the steps that are forecasts."""
    panel, columns = result._panel, [y[0] for y in result._observations.columns()]
    gaps, wanted = np.isnan(columns), np.zeros(panel.n_steps, dtype=bool)
    lagged = any(block.family.n_lags for block in result._structure.blocks)
    for steps in spans:
        unseen = steps[gaps[:, steps].any(axis=0)]
        skipped = lagged and len(steps) > _MOST_LAGGED_STEPS
        for part in (unseen[~future[unseen] & (not skipped)], unseen[future[unseen]]):
            wanted[part[:: 1 + len(part) // _MOST_GAPS]] = True
    # `impute` sorts its rows by step, and then by column.
    cell_steps, cell_columns = np.nonzero((gaps & wanted).T)
    tables = {
        prob: result._describe_gaps(wanted, prob)[0].set_axis(cell_steps)
        if wanted.any()
        else pd.DataFrame(index=cell_steps)
        for prob in probs
    }
    blocks = [block for block in result._structure.blocks for _ in block.columns]

    def track(name: str, steps: np.ndarray) -> Track:
        column = panel.observed.index(name)
        block = blocks[column]
        rows = (cell_columns == column) & (cell_steps >= steps[0]) & (cell_steps <= steps[-1])
        kept = list(block.categories or ("mean", "lower", "upper"))
        unseen = {
            prob: table[rows].reindex(columns=kept).set_axis(cell_steps[rows] - steps[0])
            for prob, table in tables.items()
        }
        circular = block.family.support == "angle"
        return Track(name, columns[column][steps], unseen, block.categories, circular)

    def stretch(steps: np.ndarray) -> Stretch:
        label = panel.sequence_labels[np.searchsorted(panel.ends, steps[0], side="right")]
        title = f"{panel.sequence_name} {label}" if panel.has_sequences else None
        n_future = int(future[steps].sum())
        if n_future and _times(panel, steps[-1:]).name == "steps_ahead":
            times = pd.RangeIndex(n_future + 1 - len(steps), n_future + 1, name="steps ahead")
        else:
            times = _times(panel, steps)
        tracks = [track(name, steps) for name in names]
        return Stretch(title, times, tracks, path[steps], state_probs[steps], n_future)

    return [stretch(steps) for steps in spans]


def _times(panel: Panel, steps: np.ndarray) -> pd.Index:
    index = panel.step_index(steps)
    return index.get_level_values(index.nlevels - 1)
