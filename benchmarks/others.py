"""Calls that no peer offers."""

from functools import partial

import numpy as np

import bayeshmm as bh
from benchmarks import report
from benchmarks.measure import warmed
from benchmarks.workloads import Shape, make

FAMILIES = [
    (bh.Bernoulli(), {"p": [0.1, 0.8]}),
    (bh.Beta(), {"alpha": [2, 7], "beta": [8, 3]}),
    (bh.Binomial(n=10), {"p": [0.2, 0.6]}),
    (bh.Categorical(), {"p": [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]]}),
    (bh.Exponential(), {"lam": [0.2, 2]}),
    (bh.Gamma(), {"mu": [1, 5], "sigma": [0.7, 2]}),
    (bh.LogNormal(), {"mu": [0, 1.5], "sigma": [0.5, 0.5]}),
    (bh.MvNormal(), {"mu": [[0, 0], [2, 1]], "cov": [np.eye(2)] * 2}),
    (bh.NegativeBinomial(), {"mu": [2, 12], "alpha": [4, 4]}),
    (bh.Normal(), {"mu": [0, 3], "sigma": [1, 1]}),
    (bh.Normal(ar=1), {"mu": [0, 2], "sigma": [1, 1], "ar": [[0.5], [0.3]]}),
    (bh.NormalMixture(2), {"w": [[0.5, 0.5]] * 2, "mu": [[0, 4], [8, 12]], "sigma": [[1, 1]] * 2}),
    (bh.Poisson(), {"mu": [4, 10]}),
    (bh.StudentT(), {"mu": [0, 4], "sigma": [1, 1], "nu": [4, 4]}),
    (bh.VonMises(), {"mu": [0, 2], "kappa": [4, 4]}),
    (bh.ZeroInflated(bh.Poisson()), {"psi": [0.7, 0.9], "mu": [3, 10]}),
]
CHAIN = {"initial": [0.5, 0.5], "transition": [[0.9, 0.1], [0.1, 0.9]]}


def others(quick):
    size = 10 if quick else 1
    for group in (_default_fits, _point_questions, _posterior_questions, _bootstraps):
        for label, work, call in group(size):
            yield {"Call": label, "Work": work, "Time": report.duration(warmed(call).seconds)}


def _default_fits(size):
    model, y = bh.HMM(bh.Poisson(), 3), bh.datasets.earthquakes()
    options = {"random_seed": 1, "cores": 1}
    yield "`fit`, default starts", "Earthquakes", partial(model.fit, y, **options)
    yield (
        "`select`, 1 to 6 states",
        "Earthquakes",
        partial(bh.select, model, y, range(1, 7), **options),
    )
    for shape in (Shape("Normal", 3, 1_000_000 // size), Shape("Poisson", 8, 100_000 // size)):
        work = make(shape)
        yield "`fit`, default starts", str(shape), partial(work.model.fit, work.data, **options)
    work = make(Shape("Categorical", 3, 1_000 // size, gaps=0.2))
    call = partial(work.model.fit, work.data, method="em-viterbi", **options)
    yield "`fit` by EM-Viterbi", str(work.shape), call


def _point_questions(size):
    work = make(Shape("Normal", 3, 100_000 // size, gaps=0.2))
    yield from _questions(work.model.evaluate(work.data, work.params), str(work.shape))


def _posterior_questions(size):
    work, n = make(Shape("Poisson", 3, 300, gaps=0.2)), 4_000 // size
    posterior = work.model.sample(work.data, draws=n // 4, random_seed=1)
    fitted = work.model.fit(work.data, random_seed=1)
    replicates, label = fitted.bootstrap(n, random_seed=1), f"{n:,} draws: {work.shape}"
    yield from _questions(posterior, label)
    yield "`state_probs`", label, posterior.state_probs
    yield "Leave-one-out terms", label, partial(posterior.to_idata, log_likelihood="step")
    reversed_states = fitted.params.isel(state=[2, 1, 0], to_state=[2, 1, 0])
    reference = work.model.evaluate(work.data, {n: v.values for n, v in reversed_states.items()})
    yield "Label matching by `align`", label, partial(posterior.align, reference)
    yield "`compare`", label, lambda: bh.compare(bootstrap=replicates, posterior=posterior).table


def _questions(result, label):
    yield "`impute`", label, result.impute
    yield "`forecast(50)`", label, partial(result.forecast, 50)
    yield "`residuals`", label, partial(result.residuals, random_seed=1)
    yield "`one_step`", label, result.one_step
    yield "`sample_states(100)`", label, partial(result.sample_states, 100, random_seed=1)


def _bootstraps(size):
    n, cases = 200 // size, []
    for family, emission in FAMILIES:
        model, params = bh.HMM(family, 2), {**CHAIN, **emission}
        data = model.simulate(params, 500, random_seed=1).drop(columns="state")
        cases.append((f"`{family!r}`, 2 states, 500 steps", model, data, params))
    for work in (make(Shape("regression", 2, 500)), make(Shape("covariates", 2, 500))):
        cases.append((str(work.shape), work.model, work.data, work.params))
    for label, model, data, params in cases:
        fitted = model.fit(data, start=params)
        yield f"`bootstrap({n})`", label, partial(fitted.bootstrap, n, random_seed=1, cores=1)
