"""hmmlearn with scaled probabilities, no priors, and a small subclass for gaps."""

import logging
from importlib import metadata

import numpy as np
from hmmlearn import hmm

from benchmarks.measure import best
from benchmarks.workloads import MAX_ITER, TOLERANCE

logging.getLogger("hmmlearn").setLevel(logging.ERROR)
_NO_PRIOR = {"covars_prior": 0.0, "covars_weight": 0.0}


def version():
    return metadata.version("hmmlearn")


class SkipsGaps:
    """A gap, which hmmlearn has no notion of, is marked in an extra last column."""

    def _check_and_set_n_features(self, X):
        super()._check_and_set_n_features(X[:, :-1])

    def _compute_log_likelihood(self, X):
        return super()._compute_log_likelihood(X[:, :-1]) * X[:, -1:]

    def _accumulate_sufficient_statistics(self, stats, X, lattice, posteriors, *messages):
        seen = posteriors * X[:, -1:]
        super()._accumulate_sufficient_statistics(stats, X[:, :-1], lattice, seen, *messages)


class CategoricalSkipsGaps(SkipsGaps, hmm.CategoricalHMM):
    def _compute_likelihood(self, X):
        return np.where(X[:, 1:], self.emissionprob_.T[X[:, 0]], 1.0)

    def _compute_log_likelihood(self, X):
        return np.where(X[:, 1:], np.log(self.emissionprob_).T[X[:, 0]], 0.0)


class GaussianSkipsGaps(SkipsGaps, hmm.GaussianHMM):
    pass


class PoissonSkipsGaps(SkipsGaps, hmm.PoissonHMM):
    def _compute_likelihood(self, X):
        return np.exp(self._compute_log_likelihood(X))


def build(family, params, *, gaps=False, max_iter=MAX_ITER):
    options = {"implementation": "scaling", "init_params": "", "n_iter": max_iter, "tol": TOLERANCE}
    options["n_components"] = len(params["initial"])
    if family == "Poisson":
        model = (PoissonSkipsGaps if gaps else hmm.PoissonHMM)(**options)
        model.lambdas_ = params["mu"][:, None]
    elif family == "Categorical":
        kind = CategoricalSkipsGaps if gaps else hmm.CategoricalHMM
        model = kind(n_features=params["p"].shape[1], **options)
        model.emissionprob_ = params["p"]
    else:
        kind, full = GaussianSkipsGaps if gaps else hmm.GaussianHMM, family == "MvNormal"
        model = kind(covariance_type="full" if full else "diag", **_NO_PRIOR, **options)
        model.means_ = params["mu"] if full else params["mu"][:, None]
        model.covars_ = params["cov"] if full else params["sigma"][:, None] ** 2
    model.startprob_, model.transmat_ = params["initial"], params["transition"]
    return model


def measure(work, operations):
    shape, y = work.shape, np.nan_to_num(work.y)
    y = np.column_stack([y, ~np.isnan(work.y[:, 0])]) if shape.gaps else y
    y = y.astype(int) if shape.family in ("Poisson", "Categorical") else y
    data = y, [shape.n_steps // shape.n_sequences] * shape.n_sequences
    model = build(shape.family, work.params, gaps=shape.gaps)
    calls = {
        "loglik": lambda: model.score(*data),
        "state_probs": lambda: model.predict_proba(*data),
        "viterbi": lambda: model.predict(*data),
        "fit": lambda: (
            build(shape.family, work.start, gaps=shape.gaps).fit(*data).monitor_.history[-1]
        ),
    }
    return {operation: best(calls[operation]) for operation in operations}


def bootstrap(estimate, start, n_steps, n_replicates):
    """(replicates, states) sorted Poisson means, refitted to simulated series."""
    source, rng = build("Poisson", estimate), np.random.RandomState(1)
    means = []
    for _ in range(n_replicates):
        y = source.sample(n_steps, random_state=rng)[0]
        means.append(np.sort(build("Poisson", start).fit(y).lambdas_[:, 0]))
    return np.array(means)
