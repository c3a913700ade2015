"""A result in the terms of the file format, which docs/file-format.md defines.

Every key here is part of a promise: later releases must go on reading it.
"""

import math
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayeshmm import families
from bayeshmm.binding.structure import Structure
from bayeshmm.data import Panel
from bayeshmm.data.design import Design
from bayeshmm.data.storage import encode, pack
from bayeshmm.families import Family
from bayeshmm.parameters import Params
from bayeshmm.results import netcdf
from bayeshmm.results.bootstrap import Bootstrap
from bayeshmm.results.fit import Fit
from bayeshmm.results.netcdf import Arrays
from bayeshmm.results.posterior import Posterior
from bayeshmm.results.result import Result
from bayeshmm.results.wald import Wald
from bayeshmm.spec import Spec


def save(result: Result, path: Path) -> None:
    """Write a result with its model and data."""
    from bayeshmm.results.inference_data import saved_tree

    arrays: Arrays = {}
    stores = {"arrays": arrays}

    def panel(name: str, data: Panel) -> dict[str, Any]:
        stores[name], about = data.to_arrays()
        return about

    description = {
        "written_by": f"bayeshmm {metadata.version('bayeshmm')}",
        "model": _model(result.model),
        "learned": _learned(result._structure, arrays),
        "data": panel("data", result._panel),
        "parameters": _packed(result._values, arrays),
        "warnings": list(result._problems),
        "remarks": list(result._remarks),
        "result": _particulars(result, arrays),
    }
    if isinstance(result, Fit) and result._filled is not None:
        description["filled"] = panel("filled", result._filled)
    netcdf.write(path, saved_tree(result), description, stores)


def to_json(value: Any) -> Any:
    """Write a setting as JSON data, with a tag on whatever JSON has no type for."""
    if isinstance(value, Family):
        name = type(value).__name__
        return {
            "$family": name,
            "built_in": getattr(families, name, None) is type(value),
            "options": to_json(value.config()),
        }
    if isinstance(value, Mapping) and all(isinstance(k, str) and k[:1] != "$" for k in value):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return {"$array": to_json(value.tolist())}
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    return {"$label": encode(value)}


def _model(spec: Spec) -> dict[str, Any]:
    named = not isinstance(spec.emission, Family)
    parts = spec.emission.items() if named else [(None, spec.emission)]
    return {
        "emission": [{"columns": encode(key), "family": to_json(family)} for key, family in parts],
        "n_states": spec.n_states,
        "initial": spec.initial,
        "transition": spec.transition,
        "sequence": encode(spec.sequence),
        "time": encode(spec.time),
        "step": encode(spec.step),
        "known_states": encode(spec.known_states),
        "order_by": spec.order_by,
    }


def _learned(structure: Structure, arrays: Arrays) -> dict[str, Any]:
    return {
        "columns": structure.observed,
        "categories": [encode(labels) for labels in structure.categories],
        "lag_centres": structure.lag_centres,
        "designs": {name: _design(design, arrays) for name, design in structure.designs.items()},
    }


def _design(design: Design, arrays: Arrays) -> dict[str, Any]:
    columns = {
        name: pack(pd.Index(column, dtype=column.dtype, tupleize_cols=False), arrays)
        for name, column in design.training.items()
    }
    return {
        "terms": design.terms,
        "to_user_units": pack(design.to_raw, arrays),
        "n_rows": len(design.training),
        "columns": columns,
    }


def _packed(values: Params, arrays: Arrays) -> dict[str, Any]:
    return {name: pack(value, arrays) for name, value in values.items()}


def _particulars(result: Result, arrays: Arrays) -> dict[str, Any]:
    """What only this kind of result has."""
    match result:
        case Fit():
            settings = result._em_viterbi
            return {
                "kind": "fit",
                "method": result.method,
                "converged": result.converged,
                "n_iter": result.n_iter,
                "collapsed": result.collapsed,
                "loglik": to_json(result._known_loglik),
                "em_viterbi": settings
                and {
                    "step_size": settings.step_size,
                    "inner_iter": settings.inner_iter,
                    "tol": to_json(settings.tol),
                    "max_iter": settings.max_iter,
                },
            }
        case Bootstrap():
            return {
                "kind": "bootstrap",
                "estimate": _packed(result._estimate, arrays),
                "converged": pack(result._converged, arrays),
                "unvisited": pack(result._unvisited, arrays),
                "collapsed": pack(result._collapsed, arrays),
            }
        case Posterior():
            return {
                "kind": "posterior",
                "sample_stats": _packed(result._stats, arrays),
                "state_kinds": pack(result._kinds, arrays),
                "priors": to_json(result.priors),
            }
        case Wald():
            return {
                "kind": "wald",
                "estimate": _packed(result._estimate, arrays),
                "nudged": _packed(result._nudged, arrays),
            }
    raise TypeError(f"The file format has no place for a {type(result).__name__}.")
