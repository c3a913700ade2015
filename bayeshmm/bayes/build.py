"""The PyMC model: priors, a table of log-densities, and the states summed out."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayeshmm.bayes.likelihood import hmm_loglik, safe_log, stationary_distribution
from bayeshmm.bayes.priors import Locator, Variables, inverse_link
from bayeshmm.binding.block import Block
from bayeshmm.binding.public import to_internal, to_raw
from bayeshmm.binding.structure import Structure
from bayeshmm.parameters import Params

type Tensors = dict[str, Any]


class Built(NamedTuple):
    model: pm.Model
    params: Tensors
    """The graph of each slot."""
    locators: dict[str, Locator]
    """How to find each free variable's value, to start a chain."""


def build(
    structure: Structure, inputs: Params, priors: Mapping[str, Any], *, dynamic: bool
) -> Built:
    """Write the model. If `dynamic`, its inputs are shared variables, open to other data."""

    @cache
    def tensor(name: str) -> Any:
        value = np.ascontiguousarray(inputs[name]).reshape(np.shape(inputs[name]))
        if not dynamic:
            return pt.constant(value, name=name)
        is_constant = name.endswith(("_centre", "_width"))
        return pytensor.shared(value, name=name, shape=value.shape if is_constant else None)

    coords = {dim: list(labels) for dim, labels in structure.coords.items()}
    with pm.Model(coords=coords, check_bounds=not dynamic) as model:
        variables, values = Variables(priors, tensor), {}
        for name, slot in structure.slots.items():
            if not name.endswith("_effect"):
                values[name] = variables.add(slot)
        for name, slot in structure.slots.items():
            if name.endswith("_effect"):
                values[name] = variables.effects(slot, values[f"{name}_sd"])
        batched = to_internal(structure, {name: v[None] for name, v in values.items()}, priors)
        params = {name: value[0] for name, value in batched.items()}

        gaps = {b.prefix: variables.gaps(b.prefix) for b in _with_latent_lags(structure, inputs)}
        initial, log_transition = _chain(structure, params, tensor)
        table = _table(structure, params, tensor, gaps)
        rows, moves, ends = tensor("rows"), tensor("moves"), tensor("ends")
        pm.Potential(
            "loglik", hmm_loglik(table, rows, safe_log(initial), log_transition, moves, ends)
        )
        if not dynamic:
            for name, value in to_raw(structure, batched).items():
                slot = structure.slots[name]
                if name not in model.named_vars:
                    pm.Deterministic(
                        name,
                        value[0][0] if slot.shared else value[0],
                        dims=slot.dims[slot.shared :],
                    )
    return Built(model, params, variables.locators)


def _with_latent_lags(structure: Structure, inputs: Params) -> list[Block]:
    return [block for block in structure.blocks if f"{block.prefix}gap_of" in inputs]


def _linear(name: str, params: Tensors, tensor: Callable[[str], Any], formula: Any) -> Any:
    """A predictor on the link scale, with steps on the last axis."""
    coef, matrix = params[f"{name}_coef"], tensor(f"{name}_matrix")
    linear = (coef[..., None] * matrix).sum(axis=-2)
    if formula.offsets:
        leaving = 1 - np.eye(coef.type.shape[0])[..., None] if name == "transition" else 1.0
        linear += leaving * tensor(f"{name}_offset")
    if formula.group is not None:
        linear += params[f"{name}_effect"][..., tensor(f"{name}_codes")]
    return linear


def _chain(structure: Structure, params: Tensors, tensor: Callable[[str], Any]) -> tuple[Any, Any]:
    """The initial distribution, and (G, K, K) log transition matrices."""
    chain, batched = structure.chain, {name: value[None] for name, value in params.items()}
    if design := structure.designs.get("transition"):
        logits = _linear("transition", params, tensor, design.formula).transpose(2, 0, 1)
        log_transition = pt.special.log_softmax(logits, axis=2)
    else:
        transition = pt.as_tensor(chain.typical_transition(batched))[0]
        log_transition = safe_log(transition)[None]
    if chain.initial == "stationary":
        initial = stationary_distribution(transition)
    elif chain.fixed_initial is not None:
        initial = pt.constant(chain.fixed_initial)
    else:
        initial = chain.free_initial(batched)[0]
    return pt.specify_shape(initial, structure.n_states), log_transition


def _table(
    structure: Structure, params: Tensors, tensor: Callable[[str], Any], gaps: Tensors
) -> Any:
    """(K, rows) log-densities. A missing cell adds nothing."""
    densities = [_log_density(block, params, tensor, gaps) for block in structure.blocks]
    if len(densities) == 1 and structure.spec.known_states is None:
        return pt.concatenate([densities[0], pt.zeros((structure.n_states, 1))], axis=1)
    table = tensor("barred")
    for block, density in zip(structure.blocks, densities, strict=True):
        table = table[:, tensor(f"{block.prefix}where")].inc(density)
    return table


def _log_density(block: Block, params: Tensors, tensor: Callable[[str], Any], gaps: Tensors) -> Any:
    prefix, family, y = block.prefix, block.family, tensor(f"{block.prefix}observed")
    values = {name: tensor(f"{prefix}given_{name}") for name in family.inputs()}
    for parameter in family.parameters:
        name = parameter.name
        if design := block.designs.get(name):
            linear = _linear(prefix + name, params, tensor, design.formula)
            values[name] = inverse_link(parameter.constraint, linear)
        else:
            values[name] = params[prefix + name][:, None]
    if family.n_lags:
        lags = tensor(f"{prefix}lags")
        if prefix in gaps:
            y, lags = y + gaps[prefix][0], lags + gaps[prefix][1:]
        values["mu"] += (params[f"{prefix}ar"][..., None] * lags).sum(axis=1)
    if family.multivariate:
        values.update({name: tensor(prefix + name) for name in ("patterns", "pattern")})
    return family.pymc_logp(y[None], **values)
