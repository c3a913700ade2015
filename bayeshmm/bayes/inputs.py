"""Every number in the PyMC model that follows the data: the data itself, and prior constants."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeshmm.bayes.latent_lags import with_latent_lags
from bayeshmm.bayes.priors import STAYING_WIDTH, TRANSITION_SLOPE_WIDTH
from bayeshmm.binding.autoregression import lacks_lags
from bayeshmm.binding.block import Block
from bayeshmm.binding.cells import Cells, Observations
from bayeshmm.binding.encoded import encode
from bayeshmm.binding.structure import Structure
from bayeshmm.data.design import Rows
from bayeshmm.families.statistics import Summary
from bayeshmm.parameters import Params, Prior

_LAG_WIDTH = 0.5
_SLOPE_SHARE = 0.7
_EFFECT_SHARE = 0.4


def model_inputs(structure: Structure, observations: Observations, tightest: Params) -> Params:
    """Arrays by name. Their lengths vary with the data, and their numbers of axes do not.

    The default priors are stretched to reach the `tightest` states of a point fit.
    """
    summaries, inputs, whole = structure.summarise(observations), {}, list(observations.cells)
    for index, block in enumerate(structure.blocks):
        if lacks_lags(whole[index]):
            whole[index], own = with_latent_lags(block, whole[index], observations.ends)
            inputs.update({block.prefix + name: value for name, value in own.items()})
    data = encode(structure, replace(observations, cells=tuple(whole)))
    # PyMC's densities cost more than ours, so values that never occur are dropped.
    used = np.union1d(data.rows[0], [data.n_rows - 1])
    inputs |= {
        "rows": np.searchsorted(used, data.rows[0]).astype(np.int32),
        "ends": data.ends,
        "moves": data.moves,
        "barred": np.zeros((structure.n_states, len(used))),
    }
    if data.known is not None:
        known = data.known[0, used]
        inputs["barred"][(known >= 0) & (known != np.arange(structure.n_states)[:, None])] = -np.inf
    for block, cells, where, summary in zip(
        structure.blocks, data.cells, data.where, summaries, strict=True
    ):
        columns = np.arange(data.n_rows)[where]
        kept = np.flatnonzero(np.isin(columns, used))
        own = {**_cell_inputs(cells.at(kept)), "where": np.searchsorted(used, columns[kept])}
        own.update(_prior_constants(block, summary, tightest))
        inputs.update({block.prefix + name: value for name, value in own.items()})
    if data.chain_rows is not None:
        inputs.update(_design_inputs("transition", data.chain_rows))
        intercept = np.arange(data.chain_rows.matrix.shape[1]) == 0
        offset = structure.designs["transition"].typical_offset
        inputs["transition_coef_centre"] = (
            -(np.log(max(structure.n_states - 1, 1)) + offset) * intercept
        )
        inputs["transition_coef_width"] = np.where(intercept, STAYING_WIDTH, TRANSITION_SLOPE_WIDTH)
        inputs["transition_effect_sd_width"] = np.array(1.0)
    return inputs


def _design_inputs(name: str, rows: Rows) -> Params:
    parts = {"matrix": rows.matrix.T, "offset": rows.offset, "codes": rows.group}
    return {f"{name}_{part}": value for part, value in parts.items() if value is not None}


def _cell_inputs(cells: Cells) -> Params:
    inputs = {"observed": cells.y[0, 0]}
    for name, value in cells.inputs.items():
        inputs[f"given_{name}"] = np.broadcast_to(value[0, 0], len(cells))
    for name, rows in cells.rows.items():
        inputs.update(_design_inputs(name, rows))
    if cells.lags is not None:
        inputs["lags"] = cells.lags[0].T
    if cells.y.ndim == 4:
        patterns, pattern = np.unique(~np.isnan(cells.y[0, 0]), axis=0, return_inverse=True)
        inputs.update(observed=np.nan_to_num(cells.y[0, 0]), patterns=patterns, pattern=pattern)
    return inputs


def _stretched(prior: Prior, extreme: Any, side: int) -> Prior:
    """Move one end of the prior's central 95% out to `extreme`, if that lies beyond it.

    States can be far narrower than the whole series, and a Normal tail would pull them wider.
    """
    # Rounding keeps the prior the same from one point fit to the next.
    beyond = np.maximum(np.ceil(2 * side * (extreme - prior.centre) / prior.width) / 2 - 2, 0)
    return Prior(prior.centre + side * prior.width * beyond / 2, prior.width * (1 + beyond / 4))


def _prior_constants(block: Block, summary: Summary, tightest: Params) -> Params:
    constants = {"ar_centre": 0.0, "ar_width": _LAG_WIDTH}
    priors = dict(block.family.priors(summary))
    for parameter in block.family.parameters:
        if side := {"scale": -1, "concentration": 1}.get(parameter.role or ""):
            prior = Prior(*priors[parameter.name])
            extreme = tightest.get(block.prefix + parameter.name, prior.centre)
            priors[parameter.name] = _stretched(prior, extreme, side)
    for name, (centre, width) in priors.items():
        if design := block.designs.get(name):
            intercept = np.arange(len(design.terms)) == 0
            constants[f"{name}_effect_sd_width"] = _EFFECT_SHARE * width
            name, centre = f"{name}_coef", (centre - design.typical_offset) * intercept
            width = width * np.where(intercept, 1.0, _SLOPE_SHARE)
        constants.update({f"{name}_centre": centre, f"{name}_width": width})
    if block.family.n_lags and not block.lag_centre:
        # Uncentred lags leave the intercept to make up the difference, which can be large.
        name = block.slot_name(block.family.parameters[0]).removeprefix(block.prefix)
        constants[f"{name}_width"] = np.hypot(constants[f"{name}_width"], summary.mean)
    return {name: np.asarray(value, dtype=float) for name, value in constants.items()}
