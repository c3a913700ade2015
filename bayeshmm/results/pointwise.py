"""The terms of a `log_likelihood` group, for cross-validation."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import xarray as xr

from bayeshmm.binding.cells import first_steps, positions
from bayeshmm.core.trellis import log_sum_exp
from bayeshmm.limits import check_cells
from bayeshmm.parameters import n_sets
from bayeshmm.results import inference_data
from bayeshmm.results.result import Result


def log_likelihood(result: Result, by: str) -> xr.Dataset:
    """Terms by "step" given all others, by step given the past ("forecast"), or by "sequence"."""
    panel = result._panel
    if by == "sequence":
        starts = first_steps(panel.ends)
        # A sequence of gaps alone has nothing to leave out.
        kept = np.logical_or.reduceat(_informative(result), starts)
        dim = inference_data.label_name(panel.sequence_name)
        coords = {dim: inference_data.plain_labels(panel.sequence_labels)[kept]}
        terms = (np.add.reduceat(batch, starts, axis=1)[:, kept] for batch in _given_past(result))
    else:
        if by == "step":
            steps = np.flatnonzero(result._observations.counted())
            batches = result._pointwise(left_out=True)
        else:
            steps, batches = forecast_steps(result), _given_past(result)
        dim, coords = inference_data.step_coords(panel, steps)
        terms = (batch[:, steps] for batch in batches)

    values = _gathered(terms, n_sets(result._draws), len(coords[dim]))
    lone = len(panel.observed) == 1
    name = inference_data.variable_name(panel, panel.observed[0] if lone else "joint")
    shape = result._sample_shape
    variable = (*inference_data.SAMPLE_DIMS, dim), values.reshape(*shape, values.shape[1])
    return xr.Dataset({name: variable}, {**inference_data.sample_coords(shape), **coords})


def forecast_steps(result: Result) -> np.ndarray:
    """The steps that add to the likelihood, in order of time."""
    order = time_order(result)
    return order[_informative(result)[order]]


def time_order(result: Result) -> np.ndarray:
    """All steps, with several sequences merged by time."""
    panel = result._panel
    if len(panel.ends) == 1:
        return np.arange(panel.n_steps)
    rank = pd.factorize(panel.step_index().get_level_values(-1), sort=True)[0]
    position = positions(panel.ends)
    # Each step must come after its own past, whatever its label says.
    rising = (np.diff(rank) >= 0)[position[1:] > 0].all()
    return np.argsort(rank if rising else position, kind="stable")


def _informative(result: Result) -> np.ndarray:
    counted, known = result._observations.counted(), result._observations.known
    return counted if known is None else counted | (known[0] >= 0)


def _given_past(result: Result) -> Iterator[np.ndarray]:
    """Batches (B, T) of terms that add up to the log-likelihood, that of known states included."""
    for _, trellis in result._batches():
        yield log_sum_exp(trellis.log_predicted() + trellis.step_table())


def _gathered(batches: Iterable[np.ndarray], n_draws: int, n_terms: int) -> np.ndarray:
    check_cells(
        n_draws * n_terms,
        "The log_likelihood group",
        "Use fewer draws, or leave out sequences and not steps.",
    )
    values, start = np.empty((n_draws, n_terms)), 0
    for batch in batches:
        values[start : start + len(batch)] = batch
        start += len(batch)
    return values
