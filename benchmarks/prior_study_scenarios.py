"""The kinds of simulated series on which the default priors are judged."""

from itertools import product
from typing import NamedTuple

import numpy as np

import bayeshmm as bh

FAMILIES = {"Poisson": bh.Poisson(), "Normal": bh.Normal()}
CHAINS = ("persistent", "alternating", "independent")
GAPS = ("none", "scattered", "block")
STAYING = {"persistent": (0.8, 0.95), "alternating": (0.05, 0.2)}
SEPARATION = (2.0, 3.0)
MISSING_SHARE = 0.2


class Scenario(NamedTuple):
    family: str
    n_states: int
    chain: str
    n_steps: int
    gaps: str

    @property
    def model(self):
        return bh.HMM(FAMILIES[self.family], self.n_states)

    def draw_truth(self, rng, separation=SEPARATION):
        """A `Fit` at new parameter values, on one series simulated from them."""
        distances = rng.uniform(*separation, self.n_states - 1)
        emission = (_poisson if self.family == "Poisson" else _normal)(distances, rng)
        transition = _transition(self.chain, self.n_states, rng)
        stationary = np.linalg.matrix_power(transition, 1_000)[0]
        params = {**emission, "transition": transition, "initial": stationary}
        series = self.model.simulate(params, self.n_steps, random_seed=rng)["y"]
        return self.model.evaluate(series.mask(self._missing(rng)), params)

    def _missing(self, rng):
        missing, size = np.zeros(self.n_steps, dtype=bool), round(MISSING_SHARE * self.n_steps)
        if self.gaps == "scattered":
            missing[rng.choice(self.n_steps, size, replace=False)] = True
        elif self.gaps == "block":
            missing[rng.integers(1, self.n_steps - size) + np.arange(size)] = True
        return missing


def scenarios(n_states=(2, 3), chains=CHAINS, n_steps=(100, 500), gaps=GAPS):
    return [Scenario(*values) for values in product(FAMILIES, n_states, chains, n_steps, gaps)]


def _poisson(distances, rng):
    """Neighbours lie `distances` apart, in units of the mean of their standard deviations."""
    lowest = np.exp(rng.uniform(np.log(1), np.log(20)))
    return {"mu": (np.sqrt(lowest) + np.cumsum([0, *distances]) / 2) ** 2}


def _normal(distances, rng):
    sigma = np.exp(rng.uniform(np.log(0.7), np.log(1.4), len(distances) + 1))
    return {"mu": np.cumsum([0, *distances * (sigma[:-1] + sigma[1:]) / 2]), "sigma": sigma}


def _transition(chain, n, rng):
    if chain == "independent":
        rows = rng.uniform(1, 2, n) * rng.uniform(0.85, 1.15, (n, n))
        return rows / rows.sum(axis=1, keepdims=True)
    if chain == "mixed":  # One fleeting state among lasting ones, which a shared stickiness denies.
        stay = rng.uniform(*STAYING["persistent"], n)
        stay[rng.integers(n)] = rng.uniform(0.1, 0.4)
    else:
        stay = rng.uniform(*STAYING[chain], n)
    exits = rng.uniform(1, 4, (n, n)) * (1 - np.eye(n))
    return np.diag(stay) + (1 - stay)[:, None] * exits / exits.sum(axis=1, keepdims=True)
