"""One family on its columns: its parameter arrays, and their values at each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeshmm.binding.autoregression import carried_lags
from bayeshmm.binding.cells import Cells
from bayeshmm.data.design import Design
from bayeshmm.families import Family
from bayeshmm.families.statistics import Summary
from bayeshmm.families.support import SUPPORTS
from bayeshmm.parameters import CONSTRAINTS, Parameter, Params, Slot

_REAL = CONSTRAINTS["real"]


@dataclass(frozen=True, eq=False)
class Block:
    """A family, with what it learned from the form of its columns.

    A parameter with a formula is held as coefficients of the standardised design, and an
    autoregression as coefficients of centred lags. `binding.public` converts both.
    """

    family: Family
    columns: tuple[str, ...]
    prefix: str
    n_states: int
    categories: tuple[Any, ...] | None
    designs: Mapping[str, Design]
    """By the family's name for the parameter."""
    lag_centre: float = 0.0

    @property
    def discrete(self) -> bool:
        return SUPPORTS[self.family.support].discrete

    @cached_property
    def plain(self) -> bool:
        """Whether a state's distribution is the same at every step."""
        by_column = any(isinstance(given, str) for given in self.family.inputs().values())
        return not (self.designs or self.family.n_lags or by_column)

    @cached_property
    def closed_form(self) -> bool:
        """Whether the family's own M-step still maximises under this block's constraints."""
        family = self.family
        constrained = {*family.shared, *family.settings}
        pooling = all(p.pool is not None for p in family.parameters if p.name in constrained)
        return family.estimate is not None and pooling and not (self.designs or family.n_lags)

    @cached_property
    def coords(self) -> dict[str, Sequence[Any]]:
        """Labels of the axes of this block's slots."""
        coords = dict(self.family.coords(self.columns, self.categories))
        for name, design in self.designs.items():
            coords[f"{name}_term"] = design.terms
            if design.formula.group is not None:
                coords[f"{name}_group"] = design.groups
        if self.family.n_lags:
            coords["lag"] = range(1, self.family.n_lags + 1)
        return {self.prefix + dim: labels for dim, labels in coords.items()}

    def slot_name(self, parameter: Parameter) -> str:
        """The slot that holds a parameter, or its coefficients."""
        return self.prefix + parameter.name + ("_coef" if parameter.name in self.designs else "")

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """This block's arrays, by name."""
        slots = [slot for parameter in self.family.parameters for slot in self._slots(parameter)]
        if self.family.n_lags:
            slots.append(self._slot("ar", ("lag",), _REAL, shared="ar" in self.family.shared))
        return {slot.name: slot for slot in slots}

    def _slot(self, name: str, dims: tuple[str, ...], constraint: Any, **options: Any) -> Slot:
        dims = tuple(self.prefix + dim for dim in dims)
        shape = (self.n_states, *(len(self.coords[dim]) for dim in dims))
        return Slot(self.prefix + name, ("state", *dims), shape, constraint, **options)

    def _slots(self, parameter: Parameter) -> list[Slot]:
        name, shared = parameter.name, parameter.name in self.family.shared
        if name not in self.designs:
            slot = self._slot(
                name, parameter.dims, CONSTRAINTS[parameter.constraint], shared=shared
            )
            fixed = self.family.settings.get(name)
            return [slot if fixed is None else replace(slot, fixed=_fixed_values(slot, fixed))]
        slots = [self._slot(f"{name}_coef", (f"{name}_term",), _REAL, shared=shared)]
        if self.designs[name].formula.group is not None:
            spread, options = CONSTRAINTS["non-negative"], {"shared": shared, "pooled": True}
            slots.append(self._slot(f"{name}_effect", (f"{name}_group",), _REAL, **options))
            slots.append(self._slot(f"{name}_effect_sd", (), spread, **options))
        return slots

    def summarise(self, cells: Cells) -> Summary:
        """Summarise the first series in `cells`, which holds observed steps only."""
        inputs = {name: value[0, 0] for name, value in cells.inputs.items()}
        return self.family.summarise(cells.y[0, 0], **inputs)

    def scaled_slots(self, summary: Summary) -> dict[str, Slot]:
        """The slots with units and bounds that follow the data's scale."""
        slots = dict(self.slots)
        for parameter in self.family.parameters:
            name, bounds = self.slot_name(parameter), self.family.bounds(parameter, summary)
            unit = size = summary.sd if parameter.role == "location" else 1.0
            if parameter.name in self.designs:
                constraint = CONSTRAINTS[parameter.constraint]
                ends = constraint.link(np.array(bounds or constraint.bounds, dtype=float))
                intercept = np.arange(slots[name].shape[1]) == 0
                bounds = np.where(intercept, ends[0], -np.inf), np.where(intercept, ends[1], np.inf)
            elif "covariance" in parameter.constraint:
                size = np.multiply.outer(summary.sd, summary.sd)
            elif parameter.role == "scale":
                size = summary.sd
            slots[name] = replace(slots[name], unit=unit, size=size, bounds=bounds)
        return slots

    def with_values(self, cells: Cells, y: np.ndarray, ends: np.ndarray) -> Cells:
        """The cells of whole sequences, with other values and the lags that follow from them."""
        if not self.family.n_lags:
            return replace(cells, y=y)
        lags, guessed = carried_lags(y[:, 0] - self.lag_centre, ends, self.family.n_lags)
        return replace(cells, y=y, lags=lags, guessed=guessed if guessed.any() else None)

    def predictor(self, parameter: Parameter, params: Params, cells: Cells) -> np.ndarray:
        """(B, K, n) values on the link scale, of a parameter that has a formula."""
        coef, rows = params[self.slot_name(parameter)], cells.rows[parameter.name]
        linear = (coef.reshape(-1, coef.shape[2]) @ rows.matrix.T).reshape(*coef.shape[:2], -1)
        if rows.offset is not None:
            linear += rows.offset
        if rows.group is not None:
            # A group that the fit has not seen is a typical one: it gets the added zero.
            effects = params[f"{self.prefix}{parameter.name}_effect"]
            linear += np.pad(effects, [(0, 0), (0, 0), (0, 1)])[..., rows.group]
        return linear

    def resolve(self, params: Params, cells: Cells) -> Params:
        """The family's arguments at these cells, each (B, K, n or 1, ...)."""
        values = dict(cells.inputs)
        for parameter in self.family.parameters:
            if parameter.name in self.designs:
                linear = self.predictor(parameter, params, cells)
                values[parameter.name] = CONSTRAINTS[parameter.constraint].inverse(linear)
            else:
                values[parameter.name] = params[self.prefix + parameter.name][:, :, None]
        if cells.lags is not None:
            values["mu"] = values["mu"] + params[self.prefix + "ar"] @ cells.lags.mT
        return values

    def typical(self, params: Params) -> Params:
        """The family's parameters (B, K, ...) at average covariates and lags, and no offset."""
        values = {}
        for parameter in self.family.parameters:
            value = params[self.slot_name(parameter)]
            if parameter.name in self.designs:
                value = CONSTRAINTS[parameter.constraint].inverse(value[..., 0])
            values[parameter.name] = value
        return values

    def log_density(self, params: Params, cells: Cells) -> np.ndarray:
        """(B, K, n) log-densities of cells that all count."""
        return self.family.log_density(cells.y, **self.resolve(params, cells))


def _fixed_values(slot: Slot, setting: Any) -> np.ndarray:
    try:
        fixed = np.broadcast_to(np.array(setting), slot.shape).copy()
    except ValueError:
        raise ValueError(
            f"The fixed {slot.name!r} has shape {np.shape(setting)}, which does not fit "
            f"{dict(zip(slot.dims, slot.shape, strict=True))}."
        ) from None
    whole_states = fixed[~np.isnan(fixed).reshape(len(fixed), -1).any(axis=1)]
    if whole_states.size and not slot.constraint.holds(whole_states):
        raise ValueError(f"The fixed {slot.name!r} must be {slot.constraint.description}.")
    if slot.shared and not np.array_equal(fixed, fixed[:1].repeat(len(fixed), 0), equal_nan=True):
        raise ValueError(f"{slot.name!r} is shared, so it cannot be fixed at values by state.")
    return fixed
