"""The model as plain, checked data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.data import Panel, read
from bayeshmm.data.formula import Formula
from bayeshmm.families import Family
from bayeshmm.limits import MAX_STATES


@dataclass(frozen=True, repr=False, eq=False)
class Spec:
    """What `HMM` is given, in a normal form. See there for the meaning of each field."""

    emission: Any
    n_states: Any
    initial: Any = field(default="free", kw_only=True)
    transition: Any = field(default=None, kw_only=True)
    sequence: str | None = field(default=None, kw_only=True)
    time: str | None = field(default=None, kw_only=True)
    step: Any = field(default=None, kw_only=True)
    known_states: str | None = field(default=None, kw_only=True)
    order_by: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "emission", _checked_emission(self.emission))
        object.__setattr__(self, "n_states", _checked_states(self.n_states))
        object.__setattr__(self, "initial", _checked_initial(self.initial, self.total_states))
        object.__setattr__(self, "transition", _checked_moves(self.transition, self.total_states))
        if self.nested and self.transition is not None:
            raise ValueError("Nested states set the transition structure: leave transition= out.")
        if self.initial == "stationary" and isinstance(self.transition, str):
            raise ValueError(
                "A chain whose transitions follow covariates has no one stationary distribution. "
                "Use initial='free' or a fixed vector."
            )
        if both := set(self.covariates) & set(self.columns or ()):
            raise ValueError(
                f"{both.pop()!r} is both modelled and a covariate. For its earlier values, use "
                "Normal(ar=...) or a lagged copy of the column."
            )
        keys = [
            prefix + parameter.name
            for prefix, (_, family) in zip(self.prefixes, self.parts, strict=True)
            for parameter in family.parameters
            if not parameter.dims
        ]
        if self.order_by is not None and self.order_by not in keys:
            raise ValueError(f"order_by={self.order_by!r} is not one of the parameters {keys}.")

    @property
    def nested(self) -> bool:
        """Whether states come in regimes."""
        return isinstance(self.n_states, tuple)

    @property
    def total_states(self) -> int:
        """The number of states, over all regimes."""
        return self.n_states[0] * self.n_states[1] if self.nested else self.n_states

    @cached_property
    def parts(self) -> tuple[tuple[tuple[str, ...] | None, Family], ...]:
        """Each family with its columns, or None for the data's only column."""
        if isinstance(self.emission, Family):
            return ((None, self.emission),)
        named = [(key if isinstance(key, tuple) else (key,), f) for key, f in self.emission.items()]
        return tuple((tuple(map(str, key)), f.for_columns(len(key))) for key, f in named)

    @cached_property
    def prefixes(self) -> tuple[str, ...]:
        """What each family's parameter names start with."""
        if len(self.parts) == 1:
            return ("",)
        return tuple("_".join(columns or ()) + "_" for columns, _ in self.parts)

    @cached_property
    def columns(self) -> tuple[str, ...] | None:
        """The modelled columns, if the model names them."""
        return tuple(name for columns, _ in self.parts for name in columns or ()) or None

    @cached_property
    def formulas(self) -> dict[str, Formula]:
        """The parsed formulas, by the name of what they predict."""
        texts = {"transition": self.transition}
        for prefix, (_, family) in zip(self.prefixes, self.parts, strict=True):
            texts.update({prefix + name: text for name, text in family.settings.items()})
        return {name: Formula(text) for name, text in texts.items() if isinstance(text, str)}

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """The columns that the model reads and does not model."""
        given = [name for _, family in self.parts for name in family.inputs().values()]
        used = [name for formula in self.formulas.values() for name in formula.columns]
        return tuple(dict.fromkeys(name for name in used + given if isinstance(name, str)))

    def read(self, data: Any, observed: tuple[str, ...] | None = None) -> Panel:
        """Put the user's data on a grid of steps."""
        extra = self.covariates + (() if self.known_states is None else (self.known_states,))
        observed = self.columns or observed or self._joint_columns(data, extra)
        return read(
            data, observed=observed, extra=extra,
            sequence=self.sequence, time=self.time, step=self.step,
        )  # fmt: skip

    def _joint_columns(self, data: Any, extra: tuple[str, ...]) -> tuple[str, ...] | None:
        """A lone family of several columns models all that have no other role."""
        if not self.emission.takes_columns:
            return None
        if isinstance(data, list | tuple) and len(data) and np.ndim(data[0]) == 2:
            data = data[0]
        names = getattr(data, "columns", data if isinstance(data, Mapping) else None)
        if names is not None:
            return tuple(str(n) for n in names if n not in (*extra, self.sequence, self.time))
        if len(data) and np.ndim(data[0]) == 1 and (self.emission.multivariate or _is_array(data)):
            return tuple(f"y{index}" for index in range(len(data[0])))
        return None

    def config(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        values = {entry.name: (getattr(self, entry.name), entry.default) for entry in fields(self)}
        return {name: value for name, (value, default) in values.items() if value != default}

    def __repr__(self) -> str:
        config = self.config()
        parts = [repr(config.pop("emission")), *(f"{k}={v!r}" for k, v in config.items())]
        return f"{type(self).__name__}({', '.join(parts)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and self.config() == other.config()

    def __hash__(self) -> int:
        return hash(repr(self))


def _is_array(data: Any) -> bool:
    return hasattr(data, "shape") and not isinstance(data, pd.Series) and data.shape[1] > 1


def _checked_emission(emission: Any) -> Any:
    families = list(emission.values()) if isinstance(emission, Mapping) else [emission]
    for family in families or [emission]:
        if isinstance(family, type) and issubclass(family, Family):
            raise TypeError(f"Give a family's instance: {family.__name__}(), with parentheses.")
        if not isinstance(family, Family):
            raise TypeError(
                "emission is a family, such as Poisson(), or a dict from columns to families, "
                f"not {family!r}."
            )
    if isinstance(emission, Family):
        return emission
    names = [name for key in emission for name in (key if isinstance(key, tuple) else (key,))]
    if len(set(names)) < len(names):
        raise ValueError(f"Each column can have one family only, but the model lists {names}.")
    return dict(emission)


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """Check an argument that counts something."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def _checked_states(n_states: Any) -> int | tuple[int, ...]:
    nested = isinstance(n_states, tuple | list)
    if nested and len(n_states) != 2:
        raise ValueError(f"Nested n_states is (regimes, states in each), not {n_states!r}.")
    sizes = tuple(whole_number("n_states", n) for n in (n_states if nested else [n_states]))
    if np.prod(sizes, dtype=float) > MAX_STATES:
        raise ValueError(f"n_states={n_states!r} is past the limit of {MAX_STATES} states.")
    return sizes if nested else sizes[0]


def _checked_initial(initial: Any, n_states: int) -> str | tuple[float, ...]:
    if isinstance(initial, str):
        if initial.lower() not in ("free", "stationary"):
            raise ValueError(f"initial is 'free', 'stationary' or a vector, not {initial!r}.")
        return initial.lower()
    vector = np.asarray(initial, dtype=float)
    if vector.shape != (n_states,) or not (vector >= 0).all() or abs(vector.sum() - 1) > 1e-6:
        raise ValueError(
            f"A fixed initial distribution has {n_states} probabilities that sum to 1, "
            f"not {initial!r}."
        )
    return tuple(vector.tolist())


def _checked_moves(transition: Any, n_states: int) -> Any:
    if transition is None or isinstance(transition, str):
        return transition
    allowed = np.asarray(transition)
    if allowed.ndim == 2 and len(allowed) == allowed.shape[1] != n_states:
        raise ValueError(
            f"transition= is a matrix for {len(allowed)} states, and so cannot serve {n_states}."
        )
    if allowed.shape != (n_states, n_states) or not np.isin(allowed, (0, 1)).all():
        raise ValueError(
            f"transition= is a formula, or a {n_states} x {n_states} boolean matrix of the moves "
            "that are allowed. To use given probabilities, pass them to evaluate() or start=."
        )
    if not allowed.any(axis=1).all():
        raise ValueError(f"transition= allows no move from state {allowed.any(axis=1).argmin()}.")
    return tuple(map(tuple, allowed.astype(bool).tolist()))
