"""A family defined outside the package, which passes the same suite as the built-in ones."""

import numpy as np

import bayeshmm as bh


class Laplace(bh.Family):
    """Measurements with location `mu` and scale `b`."""

    parameters = (
        bh.Parameter("mu", role="location"),
        bh.Parameter("b", "positive", role="scale"),
    )
    support = "real"
    pymc_name = "Laplace"

    def log_density(self, y, mu, b):
        return -np.abs(y - mu) / b - np.log(2 * b)

    def cdf(self, y, mu, b):
        tail = 0.5 * np.exp(-np.abs(y - mu) / b)
        return np.where(y < mu, tail, 1 - tail)

    def moments(self, mu, b):
        return mu, 2 * b**2

    def draw(self, rng, mu, b):
        return rng.laplace(mu, b)

    def guess(self, mean, sd):
        return {"mu": mean, "b": sd / np.sqrt(2)}
