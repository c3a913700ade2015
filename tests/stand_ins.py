"""Results of every kind for any model, without the wait for PyMC to compile it."""

import numpy as np

import bayeshmm as bh


def posterior_like(fit, n_draws=6):
    """A `Posterior` whose two chains are bootstrap replicates of `fit`."""
    boot = fit.bootstrap(2 * n_draws, max_iter=100_000, tol=1e-3, random_seed=1, cores=1)
    stats = {"diverging": np.zeros((2, n_draws), dtype=bool)}
    kinds = np.zeros(fit.n_states, dtype=int)
    return bh.Posterior(fit._structure, fit._panel, boot._values, stats, kinds, {})
