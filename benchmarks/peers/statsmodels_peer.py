"""statsmodels' switching regression, which starts from the stationary distribution."""

import warnings
from importlib import metadata

import numpy as np
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from benchmarks.measure import best
from benchmarks.workloads import MAX_ITER


def version():
    return metadata.version("statsmodels")


def measure(work, operations):
    """It has no Viterbi path."""
    model = MarkovRegression(work.y, work.shape.n_states, exog=work.x, switching_variance=True)
    params, start = _vector(work.params), _vector(work.start)
    calls = {
        "loglik": lambda: model.loglike(params),
        "state_probs": lambda: (
            model.smooth(params, return_raw=True).smoothed_marginal_probabilities.T
        ),
        "fit": lambda: model.loglike(model.fit(start, maxiter=MAX_ITER, return_params=True)),
    }
    with warnings.catch_warnings(action="ignore"):
        return {name: best(calls[name]) for name in operations if name in calls}


def _vector(params):
    moves, coef = params["transition"].T[:-1], params["mu_coef"].T
    return np.concatenate([moves.ravel(), coef.ravel(), params["sigma"] ** 2])
