"""A model together with what it learned from the form of its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.binding.block import Block
from bayeshmm.binding.cells import Cells, Observations, first_steps
from bayeshmm.chain import Chain, CovariateChain, NestedChain
from bayeshmm.data import Panel
from bayeshmm.data.design import Design
from bayeshmm.families import Family
from bayeshmm.families.statistics import Summary
from bayeshmm.families.support import SUPPORTS
from bayeshmm.limits import MAX_CATEGORIES, check_cells
from bayeshmm.parameters import Slot
from bayeshmm.spec import Spec


@dataclass(frozen=True, eq=False)
class Structure:
    """A `Spec` with its column names, categories, designs and lag centres frozen.

    `categories` and `lag_centres` have an entry for each family, and `designs` one for each of
    `spec.formulas`.
    """

    spec: Spec
    observed: tuple[str, ...]
    categories: tuple[tuple[Any, ...] | None, ...]
    designs: Mapping[str, Design]
    lag_centres: tuple[float, ...]

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """One block for each family."""
        blocks = []
        for index, (columns, family) in enumerate(_parts(self.spec, self.observed)):
            prefix = self.spec.prefixes[index]
            designs = {name: self.designs[prefix + name] for name in _regressed(family)}
            learned = self.categories[index], designs, self.lag_centres[index]
            blocks.append(Block(family, columns, prefix, self.n_states, *learned))
        return tuple(blocks)

    @cached_property
    def chain(self) -> Chain:
        spec = self.spec
        if spec.nested:
            return NestedChain(spec.n_states[0], spec.n_states[1], spec.initial)
        if design := self.designs.get("transition"):
            group = design.formula.group
            return CovariateChain(spec.n_states, spec.initial, design.terms, group, design.groups)
        allowed = None if spec.transition is None else np.array(spec.transition)
        return Chain(spec.n_states, spec.initial, allowed)

    @property
    def n_states(self) -> int:
        return self.spec.total_states

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """Every array of a parameter set, by name."""
        emission = {name: slot for block in self.blocks for name, slot in block.slots.items()}
        return {**emission, **{slot.name: slot for slot in self.chain.slots}}

    @cached_property
    def coords(self) -> dict[str, Sequence[Any]]:
        """Labels of every axis."""
        coords = dict(self.chain.coords)
        for block in self.blocks:
            coords.update(block.coords)
        return coords

    @cached_property
    def n_params(self) -> int:
        """The number of free parameters."""
        return sum(slot.n_free for slot in self.slots.values())

    @property
    def pooled(self) -> bool:
        """Whether some formula has effects by group."""
        return any(design.formula.group is not None for design in self.designs.values())

    @classmethod
    def learn(
        cls,
        spec: Spec,
        panel: Panel,
        categories: Mapping[str, tuple[Any, ...]] | None = None,
        *,
        everywhere: bool = False,
    ) -> tuple["Structure", Observations]:
        """Bind a model to data.

        `categories`, by prefix, serve families that declare none. With `everywhere`, designs
        learn from every step, as they must when there is nothing observed to go by.
        """
        found, designs, centres, values = [], {}, [], []
        for prefix, (columns, family) in zip(
            spec.prefixes, _parts(spec, panel.observed), strict=True
        ):
            declared = family.categories or (categories or {}).get(prefix)
            y, labels = _read_values(panel, columns, family, declared)
            for name in _regressed(family):
                needed = ~np.isnan(y[0, 0]) | everywhere
                designs[prefix + name] = _learn_design(spec, prefix + name, panel, needed)
            found.append(labels)
            centres.append(_lag_centre(family, y))
            values.append(y)
        if "transition" in spec.formulas:
            designs["transition"] = _learn_design(spec, "transition", panel, _entered(panel))
        structure = cls(spec, panel.observed, tuple(found), designs, tuple(centres))
        predict = np.arange(panel.n_steps) if everywhere else None
        return structure, structure._assemble(panel, values, predict)

    def observe(self, panel: Panel, *, predict: np.ndarray | None = None) -> Observations:
        """Check data and put it in arrays.

        Covariates are read where the likelihood needs them. With `predict`, they are also read at
        every gap that has them, and are required at the steps that it lists.
        """
        values = [
            _read_values(panel, columns, block.family, block.categories)[0]
            for block, (columns, _) in zip(
                self.blocks, _parts(self.spec, panel.observed), strict=True
            )
        ]
        return self._assemble(panel, values, predict)

    def with_values(self, observations: Observations, values: Sequence[np.ndarray]) -> Observations:
        """The same steps and covariates with other values for each block."""
        cells = [
            block.with_values(cells, y, observations.ends)
            for block, cells, y in zip(self.blocks, observations.cells, values, strict=True)
        ]
        return replace(observations, cells=tuple(cells))

    def observe_gaps_too(self, panel: Panel) -> Observations:
        """Like `observe`, ready to predict at every gap whose covariates are known."""
        return self.observe(panel, predict=np.zeros(0, dtype=int))

    def summarise(self, observations: Observations) -> list[Summary]:
        """Each block's summary of its observed values."""
        return [
            block.summarise(
                cells if (seen := cells.seen()).all() else cells.at(np.flatnonzero(seen))
            )
            for block, cells in zip(self.blocks, observations.cells, strict=True)
        ]

    def _assemble(
        self, panel: Panel, values: list[np.ndarray], predict: np.ndarray | None
    ) -> Observations:
        n_matrix_rows = self.n_states if "transition" in self.designs else 1
        check_cells(
            panel.n_steps * self.n_states * n_matrix_rows,
            f"A pass over {panel.n_steps:,} steps with {self.n_states} states",
            "Use fewer states, or part of the data.",
        )
        ends = panel.ends
        cells = tuple(
            block.with_values(cells, y, ends) if block.family.n_lags else cells
            for block, y in zip(self.blocks, values, strict=True)
            for cells in [_cells(block, panel, y, predict)]
        )
        rows = None
        if design := self.designs.get("transition"):
            columns = panel.covariates(design.formula.columns)
            rows = design.rows(columns, _entered(panel), panel.locate)
        return Observations(cells, ends, rows, self._known_states(panel))

    def _known_states(self, panel: Panel) -> np.ndarray | None:
        name = self.spec.known_states
        if name is None:
            return None
        states = panel.numbers(
            name,
            f"Known states are numbers from 0 to {self.n_states - 1}: use `.map({{...}})`.",
        )
        wrong = (states < 0) | (states >= self.n_states) | (np.floor(states) < states)
        if wrong.any():
            step = int(wrong.argmax())
            raise ValueError(
                f"Column {name!r} has {states[step]:g} at {panel.locate(step)}, but known states "
                f"are whole numbers from 0 to {self.n_states - 1}. Use NaN where it is unknown."
            )
        return np.where(np.isnan(states), -1, states).astype(np.int64)[None]


def _parts(spec: Spec, observed: tuple[str, ...]) -> list[tuple[tuple[str, ...], Family]]:
    """Each family with its columns' names in this data."""
    return [
        (columns, family) if columns else (observed, family.for_columns(len(observed)))
        for columns, family in spec.parts
    ]


def _regressed(family: Family) -> list[str]:
    return [name for name, setting in family.settings.items() if isinstance(setting, str)]


def _entered(panel: Panel) -> np.ndarray:
    """The steps that the chain moves into: all but each sequence's first."""
    entered = np.ones(panel.n_steps, dtype=bool)
    entered[first_steps(panel.ends)] = False
    return entered


def _learn_design(spec: Spec, name: str, panel: Panel, needed: np.ndarray) -> Design:
    formula = spec.formulas[name]
    return Design.learn(formula, panel.covariates(formula.columns), needed, panel.locate)


def _lag_centre(family: Family, y: np.ndarray) -> float:
    """Centring the lags moves part of each state's intercept, which must be free to take it."""
    fixed = not isinstance(family.settings.get("mu", ""), str)
    tied = "mu" in family.shared and "ar" not in family.shared
    if not family.n_lags or fixed or tied or np.isnan(y).all():
        return 0.0
    return float(np.nanmean(y))


def _read_values(
    panel: Panel, columns: tuple[str, ...], family: Family, categories: tuple[Any, ...] | None
) -> tuple[np.ndarray, tuple[Any, ...] | None]:
    if family.support == "label":
        codes, categories = panel.labels(columns[0], categories)
        if len(categories) > MAX_CATEGORIES:
            raise ValueError(
                f"Column {columns[0]!r} has {len(categories):,} labels, past the limit of "
                f"{MAX_CATEGORIES:,}. Use a family of numbers if these are measurements."
            )
        return codes[None, None], categories
    if family.multivariate:
        return np.stack([panel.numbers(name) for name in columns]).T[None, None], None
    if family.support == "binary":
        remedy = "Map the two labels to 0 and 1, or use the `Categorical` family."
        return panel.numbers(columns[0], remedy)[None, None], None
    return panel.numbers(columns[0])[None, None], None


def _cells(block: Block, panel: Panel, y: np.ndarray, predict: np.ndarray | None) -> Cells:
    given = block.family.inputs()
    inputs = {
        name: panel.numbers(source) if isinstance(source, str) else np.array([source], dtype=float)
        for name, source in given.items()
    }
    cells = Cells(y, {}, {name: value[None, None] for name, value in inputs.items()})
    _check_support(block, panel, cells)
    by_column = [source for source in given.values() if isinstance(source, str)]
    names = [*(name for d in block.designs.values() for name in d.formula.columns), *by_column]
    if not names and not block.designs:
        return cells

    columns, ready = panel.covariates(dict.fromkeys(names)), cells.seen()
    if predict is not None or block.family.n_lags:  # Later rows depend on a gap through their lags.
        ready |= ~np.logical_or.reduce([pd.isna(column) for column in columns.values()])
    if predict is not None:
        ready[predict] = True
    for name in by_column:
        if (lacking := ready & pd.isna(columns[name])).any():
            raise ValueError(
                f"Column {name!r} is missing at {panel.locate(int(lacking.argmax()))}, where "
                f"{block.columns[0]!r} needs it. Fill it in (for a forecast, with covariates=), "
                "or set that observation to NaN."
            )
    rows = {
        name: design.rows(columns, ready, panel.locate) for name, design in block.designs.items()
    }
    return replace(cells, rows=rows, ready=ready)


def _check_support(block: Block, panel: Panel, cells: Cells) -> None:
    outside = block.family.impossible(cells.y, **cells.inputs)
    if outside is None or not outside.any():
        return
    step, support = int(np.argwhere(outside[0, 0])[0, 0]), SUPPORTS[block.family.support]
    limits = "".join(
        f", at most {name}={source!r}" for name, source in block.family.inputs().items()
    )
    raise ValueError(
        f"Column {block.columns[0]!r} has {cells.y[0, 0, step]:g} at {panel.locate(step)}, but "
        f"{block.family!r} takes {support.description}{limits}. {support.remedy}"
    )
