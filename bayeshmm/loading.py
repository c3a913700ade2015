"""Reading a saved result. docs/file-format.md defines what is read."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm import families as built_in
from bayeshmm.binding.structure import Structure
from bayeshmm.classical.em_viterbi import EmViterbi
from bayeshmm.data import Panel
from bayeshmm.data.design import Design
from bayeshmm.data.storage import decode, unpack
from bayeshmm.families import Family
from bayeshmm.model import HMM
from bayeshmm.parameters import Params, n_sets
from bayeshmm.results import netcdf
from bayeshmm.results.bootstrap import Bootstrap
from bayeshmm.results.fit import Fit
from bayeshmm.results.netcdf import Arrays
from bayeshmm.results.posterior import Posterior
from bayeshmm.results.result import Result
from bayeshmm.results.saving import to_json
from bayeshmm.results.wald import Wald

type OwnFamily = type[Family] | Family


class _FamilyError(ValueError):
    """The file is sound, but a family in it cannot be built."""


def load(
    path: str | os.PathLike[str],
    families: OwnFamily | Iterable[OwnFamily] | Mapping[str, OwnFamily] = (),
) -> Any:
    """Read what a result's `save` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or Path
    families : Family class or instance, or a list or dict of them
        Your own families, if the model has any. They are matched by class name, or by the keys
        of a dict if a class has been renamed. Give an instance if its `config` does not hold all
        the arguments that it needs.

    Returns
    -------
    Fit, Bootstrap, Posterior or Wald
        With its model and data.

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved result, has a newer format, or needs a family
        that was not given.
    """
    path, own = Path(path).expanduser(), _by_name(families)
    description, stores = netcdf.read(path)
    try:
        return _Reader(description, stores, own).result()
    except _FamilyError as error:
        raise ValueError(f"Cannot load {path}. {error}") from error.__cause__
    except KeyError as error:
        raise netcdf.damaged(path, f"it lacks {error}") from error
    except (
        ValueError,
        TypeError,
        IndexError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise netcdf.damaged(path, str(error)) from error


def _by_name(families: Any) -> list[tuple[str, OwnFamily]]:
    if isinstance(families, Mapping):
        named = list(families.items())
    else:
        many = isinstance(families, Iterable) and not isinstance(families, str)
        named = [(_class_of(f).__name__, f) for f in (families if many else [families])]
    for _, family in named:
        if not issubclass(_class_of(family), Family):
            raise TypeError(f"families= takes subclasses or instances of Family, not {family!r}.")
    return named


def _class_of(family: Any) -> Any:
    return family if isinstance(family, type) else type(family)


@dataclass
class _Reader:
    """Builds a result, and checks every shape, since the compiled recursions do not."""

    description: dict[str, Any]
    stores: dict[str, Arrays]
    families: list[tuple[str, OwnFamily]]

    def result(self) -> Result:
        structure, about = self.structure(), self.description["result"]
        panel = self.panel("data")
        values = self.parameters(structure, self.description["parameters"])
        n, n_states = n_sets(values), structure.n_states
        _require(n > 0, "it has no parameter set")
        first = structure, panel, values
        common: dict[str, Any] = {
            "_known_observations": structure.observe(panel),
            "_problems": tuple(self.description["warnings"]),
            "_remarks": tuple(self.description["remarks"]),
        }
        match about["kind"]:
            case "fit":
                _require(n == 1, f"a fit has one parameter set, not {n}")
                filled = self.panel("filled") if "filled" in self.description else None
                return Fit(
                    *first, about["method"], about["converged"], about["n_iter"],
                    tuple(about["collapsed"]), _known_loglik=self.value(about["loglik"]),
                    _em_viterbi=self.em_viterbi(about["em_viterbi"]), _filled=filled, **common,
                )  # fmt: skip
            case "bootstrap":
                return Bootstrap(
                    *first,
                    self.parameters(structure, about["estimate"], 1),
                    self.array("converged", about, (n,), bool),
                    self.array("unvisited", about, (n, n_states), bool),
                    self.array("collapsed", about, (n, n_states), bool),
                    **common,
                )
            case "posterior":
                stats = about["sample_stats"]
                chains = len(self.array("diverging", stats, (None, None)))
                _require(n % chains == 0, f"{n} draws do not make {chains} chains")
                return Posterior(
                    *first,
                    {name: self.array(name, stats, (chains, n // chains)) for name in stats},
                    self.array("state_kinds", about, (n_states,), int),
                    self.value(about["priors"]),
                    **common,
                )
            case "wald":
                nudged = self.parameters(structure, about["nudged"])
                _require(n_sets(nudged) % 2 == 0, "its nudged parameters do not come in pairs")
                estimate = self.parameters(structure, about["estimate"], 1)
                return Wald(*first, estimate, nudged, **common)
        raise ValueError(f"it holds an unknown kind of result, {about['kind']!r}")

    def panel(self, name: str) -> Panel:
        panel = Panel.from_arrays(self.stores[name], self.description[name])
        _require(
            panel.ends.dtype == np.int64 and panel.ends.ndim == 1, "its sequences have no ends"
        )
        panel.per_row(np.zeros(panel.n_steps, dtype=bool))  # Every row must point at a step.
        return panel

    def model(self) -> HMM:
        about = self.description["model"]
        parts = {decode(p["columns"]): self.value(p["family"]) for p in about["emission"]}
        return HMM(
            parts.get(None, parts),
            about["n_states"],
            initial=about["initial"],
            transition=about["transition"],
            sequence=decode(about["sequence"]),
            time=decode(about["time"]),
            step=decode(about["step"]),
            known_states=decode(about["known_states"]),
            order_by=about["order_by"],
        )

    def structure(self) -> Structure:
        model, learned = self.model(), self.description["learned"]
        designs = {}
        for name, formula in model.formulas.items():
            about = learned["designs"][name]
            columns = {key: unpack(c, self.stores["arrays"]) for key, c in about["columns"].items()}
            training = pd.DataFrame(
                {key: pd.Series(column, dtype=column.dtype) for key, column in columns.items()},
                index=pd.RangeIndex(about["n_rows"]),
            )
            designs[name] = Design(formula, training, len(training), "saved row {}".format)
            _require(
                list(designs[name].terms) == about["terms"],
                f"the formula {formula.text!r} does not give the terms {about['terms']}",
            )
        categories = tuple(map(decode, learned["categories"]))
        centres = tuple(map(float, learned["lag_centres"]))
        return Structure(model, tuple(learned["columns"]), categories, designs, centres)

    def parameters(self, structure: Structure, about: Any, n: int | None = None) -> Params:
        """`n` parameter sets, or as many as there are."""
        values = {}
        for name, slot in structure.slots.items():
            values[name] = self.array(name, about, (n, *slot.shape), float)
            n = len(values[name])
        # The file says how its coefficients were standardised, which need not be today's way.
        for name, design in structure.designs.items():
            stored = self.description["learned"]["designs"][name]
            to_raw = self.array("to_user_units", stored, design.to_raw.shape, float)
            if not np.array_equal(to_raw, design.to_raw):
                values[f"{name}_coef"] = values[f"{name}_coef"] @ to_raw @ design.from_raw
        return {name: values[name] for name in about}

    def array(
        self, name: str, about: Any, shape: tuple[int | None, ...], dtype: Any = None
    ) -> np.ndarray:
        """The array that `about[name]` describes. None in `shape` allows any length."""
        array = np.ascontiguousarray(unpack(about[name], self.stores["arrays"]), dtype=dtype)
        if not array.size:
            array = array.reshape([size or 0 for size in shape])
        fits = array.ndim == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
        )
        needed = ", ".join("any" if size is None else str(size) for size in shape)
        _require(fits, f"{name!r} has shape {array.shape}, where the model needs ({needed})")
        return array

    def em_viterbi(self, about: Any) -> EmViterbi | None:
        if about is None:
            return None
        tol = self.value(about["tol"])
        return EmViterbi(about["step_size"], about["inner_iter"], tol, about["max_iter"])

    def value(self, data: Any) -> Any:
        """Undo `to_json`."""
        match data:
            case {"$family": name, "built_in": ours, "options": options}:
                return self.family(name, ours, options)
            case {"$array": items}:
                return np.array(self.value(items))
            case {"$label": label}:
                return decode(label)
            case dict():
                return {key: self.value(item) for key, item in data.items()}
            case list():
                return [self.value(item) for item in data]
        return data

    def family(self, name: str, ours: bool, options: dict[str, Any]) -> Family:
        if ours:
            if name not in built_in.__all__:
                raise _FamilyError(f"This release has no family {name!r}: upgrade bayeshmm.")
            return getattr(built_in, name)(**self.value(options))
        given = [family for key, family in self.families if key == name]
        if not given:
            raise _FamilyError(
                f"Its model has the family {name!r}, which is not part of bayeshmm. Import that "
                f"class, and pass it: bh.load(path, families=[{name}])."
            )
        for family in given:
            if isinstance(family, Family) and to_json(family.config()) == options:
                return family
        arguments = self.value(options)
        try:
            return _class_of(given[0])(**arguments)
        except (TypeError, ValueError) as error:
            raise _FamilyError(
                f"The family {name!r} cannot be built from its saved options {arguments}: {error}. "
                "Pass an instance of it in families=."
            ) from error


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
