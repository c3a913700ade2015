"""Parameters as users see them: in the data's units, with shared ones given once."""

import difflib
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from bayeshmm.binding.block import Block
from bayeshmm.binding.structure import Structure
from bayeshmm.parameters import Params, Slot, n_sets
from bayeshmm.spec import Spec

type Labelled = dict[str, tuple[tuple[str, ...], np.ndarray]]
"""Dims and values by name. The values have a leading batch axis, which the dims leave out."""

_ALWAYS_DERIVED = ("initial", "transition", "stationary", "dwell_time")


def to_public(structure: Structure, params: Params) -> Labelled:
    """Every parameter, and what is derived from them."""
    raw = to_raw(structure, params)
    public: Labelled = {}
    for block in structure.blocks:
        typical = block.typical(params)
        for name in block.designs:
            public[block.prefix + name] = _once(
                ("state",), typical[name], name in block.family.shared
            )
        for name, slot in block.slots.items():
            public[name] = _once(slot.dims, raw[name], slot.shared)
    public.update({slot.name: (slot.dims, raw[slot.name]) for slot in structure.chain.slots})
    return {**public, **structure.chain.derived(params)}


def from_public(structure: Structure, given: Any, *, starting: bool = False) -> Params:
    """Check one parameter set that a user gave, and return it as a batch of one.

    A `starting` point needs no initial distribution, and yields to the model's fixed values.
    """
    if not isinstance(given, Mapping):
        raise TypeError(
            f"Parameters are a dict of arrays or a Dataset, not {type(given).__name__}."
        )
    _check_names(structure, given)
    params = {}
    for name, slot in structure.slots.items():
        if name in given:
            params[name] = _checked(structure, slot, given[name], starting)[None]
        elif not slot.free.any():
            params[name] = np.array(slot.fixed)[None]
        elif name in ("initial", "regime_initial", "transition") and (
            slot.n_free == 0 or (starting and name != "transition")
        ):
            params[name] = (slot.free / slot.free.sum(axis=-1, keepdims=True))[None]
        else:
            raise ValueError(f"The parameters lack {name!r}, of shape {_describe(slot)}.")
    return to_internal(structure, params, params)


def to_raw(structure: Structure, params: Params) -> Params:
    """Put coefficients in the data's units. Works on PyTensor graphs too."""
    raw = dict(params)
    for name, design in structure.designs.items():
        raw[f"{name}_coef"] = params[f"{name}_coef"] @ design.to_raw
    for block in structure.blocks:
        if block.family.n_lags:
            raw.update(_shift_intercept(block, raw, -block.lag_centre))
    return raw


def to_internal(structure: Structure, raw: Params, names: Container[str]) -> Params:
    """Undo `to_raw` for the named slots."""
    params = dict(raw)
    for block in structure.blocks:
        if block.family.n_lags and block.slot_name(block.family.parameters[0]) in names:
            params.update(_shift_intercept(block, params, block.lag_centre))
    for name, design in structure.designs.items():
        if f"{name}_coef" in names:
            params[f"{name}_coef"] = params[f"{name}_coef"] @ design.from_raw
    return params


def implied_categories(spec: Spec, given: Any) -> dict[str, tuple[Any, ...]]:
    """The categories that a Dataset of parameters is labelled with, by prefix."""
    coords = getattr(given, "coords", {})
    return {
        prefix: tuple(coords[f"{prefix}category"].values.tolist())
        for prefix in spec.prefixes
        if f"{prefix}category" in coords
    }


def numbered_categories(spec: Spec, given: Any) -> dict[str, tuple[int, ...]]:
    """Categories 0, 1, ... for each table of probabilities among the parameters, by prefix."""
    return {
        prefix: tuple(range(np.shape(given[f"{prefix}p"])[-1]))
        for prefix, (_, family) in zip(spec.prefixes, spec.parts, strict=True)
        if family.support == "label" and f"{prefix}p" in given
    }


def centre(structure: Structure, params: Params) -> Params:
    """One parameter set in the middle of many: medians, or means where those keep a constraint."""
    if n_sets(params) == 1:
        return params
    by_mean = ("simplex", "covariance")
    return {
        name: (np.mean if slot.constraint.name in by_mean else np.median)(params[name], axis=0)[
            None
        ]
        for name, slot in structure.slots.items()
    }


def _once(dims: tuple[str, ...], value: np.ndarray, shared: bool) -> tuple[tuple[str, ...], Any]:
    return (dims[1:], value[:, 0]) if shared else (dims, value)


def _shift_intercept(block: Block, params: Params, lag_centre: float) -> Params:
    """Move `lag_centre` times the autoregressive coefficients into the intercept."""
    name, shift = (
        block.slot_name(block.family.parameters[0]),
        params[block.prefix + "ar"].sum(axis=2),
    )
    if "mu" in block.designs:
        shift = shift[:, :, None] * (np.arange(block.slots[name].shape[1]) == 0)
    return {name: params[name] + lag_centre * shift}


def _check_names(structure: Structure, given: Mapping[str, Any]) -> None:
    derived = (*_ALWAYS_DERIVED, *structure.designs, "regime_stationary", "regime_dwell_time")
    for name in given:
        if name not in structure.slots and name not in derived:
            close = difflib.get_close_matches(str(name), list(structure.slots), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(
                f"The model has no parameter {name!r}; it has {list(structure.slots)}.{hint}"
            )


def _checked(structure: Structure, slot: Slot, given: Any, starting: bool) -> np.ndarray:
    if hasattr(given, "dims"):
        if not starting:
            _check_same_terms(structure, slot, given)
        given = _by_label(structure, slot, given)
    value = np.array(given, dtype=float, order="C")
    if value.shape == slot.shape[1:] and (slot.shared or slot.shape[0] == 1 or value.ndim == 0):
        value = np.broadcast_to(value, slot.shape).copy()
    if value.shape != slot.shape:
        hint = " Declare every label with Categorical(categories=[...])."
        raise ValueError(
            f"{slot.name!r} has shape {value.shape}, but the model needs {_describe(slot)}."
            + hint * slot.dims[-1].endswith("category")
        )
    if slot.fixed is not None:
        if not starting and not np.allclose(value[~slot.free], slot.fixed[~slot.free], 1e-9, 1e-12):
            raise ValueError(
                f"{slot.name!r} differs from what the model fixes or forbids: "
                f"{slot.fixed.tolist()}."
            )
        value = np.where(slot.free, value, slot.fixed)
        if starting and slot.constraint.name == "simplex":
            value /= value.sum(axis=-1, keepdims=True)
    if not (np.isfinite(value).all() and slot.constraint.holds(value)):
        raise ValueError(f"{slot.name!r} must be {slot.constraint.description}: {value.tolist()}.")
    if slot.shared and (value != value[:1]).any():
        raise ValueError(f"{slot.name!r} is shared, so it cannot differ between states.")
    return value


def _check_same_terms(structure: Structure, slot: Slot, array: Any) -> None:
    """Refuse a result's coefficients on data that gives their terms another meaning."""
    design = structure.designs.get(slot.name.removesuffix("_coef"))
    if design is None:
        return
    terms = array.coords.get(slot.dims[-1])
    if terms is not None and set(terms.values.tolist()) != set(design.terms):
        cause = f"the terms {terms.values.tolist()}, but this data gives {list(design.terms)}"
    elif array.attrs.get("basis", design.basis) != design.basis:
        cause = "knots or centres that were learned from other data"
    else:
        return
    raise ValueError(
        f"{slot.name!r} is for {cause}. Use the result's with_data(), which keeps the fitted "
        "terms; its simulate() then draws new series."
    )


def _by_label(structure: Structure, slot: Slot, array: Any) -> Any:
    """An xarray's values with its axes and labels in the model's order, as far as it names them."""
    if "draw" in array.dims:
        raise ValueError(f"{slot.name!r} has draws. Choose one with .isel(chain=0, draw=0).")
    if not set(array.dims) <= set(slot.dims):
        return array
    array = array.transpose(*(dim for dim in slot.dims if dim in array.dims))
    for dim in set(array.coords) & set(array.dims) - {"state", "to_state"}:
        if set(array[dim].values.tolist()) == set(labels := list(structure.coords[dim])):
            array = array.sel({dim: labels})
    return array


def _describe(slot: Slot) -> str:
    sizes = list(zip(slot.dims, slot.shape, strict=True))[slot.shared :]
    return "(" + ", ".join(f"{dim}: {size}" for dim, size in sizes) + ")"
