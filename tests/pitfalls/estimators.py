"""Every way to get a result from a model and data, under one signature."""

import warnings

import pytest

import bayeshmm as bh

NORMAL = bh.HMM(bh.Normal(), 2)
ESTIMATORS = {
    "baum-welch": lambda model, y: model.fit(y, random_seed=1),
    "em-viterbi": lambda model, y: model.fit(y, method="em-viterbi", random_seed=1),
    "select": lambda model, y: bh.select(model, y, [model.n_states], random_seed=1).best,
    "bootstrap": lambda model, y: model.fit(y, random_seed=1).bootstrap(60, random_seed=1),
    "posterior": lambda model, y: model.sample(y, draws=300, chains=2, random_seed=1),
}
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)
every_estimator_compiling = pytest.mark.parametrize(
    "estimator",
    [pytest.param(n, marks=pytest.mark.slow) if n == "posterior" else n for n in ESTIMATORS],
)
both_methods = pytest.mark.parametrize("method", ["baum-welch", "em-viterbi"])


def estimate(estimator, model, y):
    """The result, and the text of the `FitWarning`s that came with it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", bh.FitWarning)
        result = ESTIMATORS[estimator](model, y)
    return result, " ".join(str(w.message) for w in caught if w.category is bh.FitWarning)


def estimates(result, name):
    """A parameter's point estimates, or its posterior medians."""
    table = result.summary()
    return table.loc[table.index.str.startswith(f"{name}["), "estimate"].to_numpy()
