"""Simulated series of many shapes, each with its true parameters and a start for fitting."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import bayeshmm as bh

TOLERANCE = 1e-6
"""Every EM stops when a step gains less log-likelihood than this."""
MAX_ITER = 10_000
_N_COLUMNS = 3


class Shape(NamedTuple):
    """`family` is a family's name, "regression" (x moves the mean) or "covariates" (and moves)."""

    family: str
    n_states: int
    n_steps: int
    n_sequences: int = 1
    gaps: float = 0.0

    def __str__(self):
        names = {"regression": "Normal, x in the mean", "covariates": "Normal, x in mean and moves"}
        length = f"{self.n_steps // self.n_sequences:,} steps"
        length = length if self.n_sequences == 1 else f"{self.n_sequences:,} sequences of {length}"
        gaps = f", {self.gaps:.0%} gaps" if self.gaps else ""
        return f"{names.get(self.family, self.family)}, {self.n_states} states, {length}{gaps}"


@dataclass(frozen=True)
class Work:
    shape: Shape
    model: bh.HMM
    data: Any
    """As bayeshmm reads it: an array where that will do, or else a frame."""
    y: np.ndarray
    """(steps, columns)"""
    x: np.ndarray
    params: dict
    start: dict


def make(shape, seed=0):
    rng = np.random.default_rng(seed)
    model, params = _model(shape), _parameters(shape, offset=0.0, staying=0.9)
    x, length = rng.normal(size=shape.n_steps), shape.n_steps // shape.n_sequences
    covariates = {"x": x} if shape.family in ("regression", "covariates") else {}
    lengths = length if shape.n_sequences == 1 else [length] * shape.n_sequences
    drawn = model.simulate(params, lengths, covariates=covariates or None, random_seed=seed)
    columns = [name for name in drawn if name.startswith("y")]
    y = drawn[columns].to_numpy(float, copy=True)
    # First steps stay observed, which keeps the peers' handling of gaps short.
    y[(rng.random(len(y)) < shape.gaps) & (np.arange(len(y)) % length > 0)] = np.nan

    data = pd.DataFrame(y, columns=columns).assign(**covariates)
    if shape.family in ("Poisson", "Categorical") and not shape.gaps:
        data = data.astype(int)
    if shape.n_sequences > 1:
        data["id"] = np.arange(len(y)) // length
    elif data.shape[1] == 1:
        data = data["y"].to_numpy()
    return Work(shape, model, data, y, x, params, _parameters(shape, offset=0.25, staying=0.7))


def _model(shape):
    options = {"sequence": "id"} if shape.n_sequences > 1 else {}
    if shape.family == "regression":
        return bh.HMM({"y": bh.Normal(mu="~ x")}, shape.n_states, initial="stationary", **options)
    if shape.family == "covariates":
        return bh.HMM({"y": bh.Normal(mu="~ x")}, shape.n_states, transition="~ x", **options)
    return bh.HMM(getattr(bh, shape.family)(), shape.n_states, **options)


def _parameters(shape, offset, staying):
    """States about two standard deviations apart, moved by `offset` of that distance."""
    n = shape.n_states
    place, stays = np.arange(n) + offset, np.eye(n, dtype=bool)
    # Unequal rows leave no two paths through a gap exactly as likely.
    staying = staying + 0.03 * np.cos(np.arange(n))[:, None]
    transition = np.where(stays, staying, (1 - staying) / (n - 1))
    chain = {"initial": np.full(n, 1 / n), "transition": transition}
    sigma = np.linspace(0.9, 1.1, n) + offset
    if shape.family == "Poisson":
        return {**chain, "mu": (place + 2) ** 2}
    if shape.family == "Normal":
        return {**chain, "mu": 2 * place, "sigma": sigma}
    if shape.family == "Categorical":
        p = np.exp(-0.5 * (np.arange(2 * n + 2) - 2 * place[:, None] - 1.5) ** 2) + 0.2 / n
        return {**chain, "p": p / p.sum(axis=1, keepdims=True)}
    if shape.family == "MvNormal":
        cov = sigma[:, None, None] ** 2 * (0.7 * np.eye(_N_COLUMNS) + 0.3)
        return {**chain, "mu": np.outer(place, np.linspace(2, 0, _N_COLUMNS)), "cov": cov}
    emission = {"mu_coef": np.column_stack([2 * place, np.linspace(-1, 1, n)]), "sigma": sigma}
    if shape.family == "regression":
        return {"transition": transition, **emission}
    coef = np.stack([np.log(transition / staying), (0.5 - offset) * ~stays], axis=-1)
    return {"initial": chain["initial"], "transition_coef": coef, **emission}
