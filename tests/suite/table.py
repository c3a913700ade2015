"""The table of families and features. A row here is all that a new family needs to be tested."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from laplace import Laplace
from scipy import stats

import bayeshmm as bh

CHAIN = {"initial": [0.5, 0.5], "transition": [[0.93, 0.07], [0.1, 0.9]]}
LENGTHS = [400, 500, 300]


class Hurdle:
    """SciPy's answers for a zero-inflated family."""

    def __init__(self, inner, psi):
        self.inner, self.psi = inner, psi

    def logpdf(self, y):
        if hasattr(self.inner, "pmf"):
            return np.log(self.psi * self.inner.pmf(y) + (1 - self.psi) * (y == 0))
        return np.log(np.where(y == 0, 1 - self.psi, self.psi * self.inner.pdf(y)))

    def cdf(self, y):
        return 1 - self.psi + self.psi * self.inner.cdf(y)

    def mean(self):
        return self.psi * self.inner.mean()

    def var(self):
        return self.psi * self.inner.moment(2) - self.mean() ** 2


class JointMixture:
    def __init__(self, w, mu, cov):
        self.w, self.parts = w, [stats.multivariate_normal(*p) for p in zip(mu, cov, strict=True)]

    def logpdf(self, y):
        return np.log(np.dot(self.w, [part.pdf(y) for part in self.parts]))


class Mixture:
    def __init__(self, w, mu, sigma):
        parts = [stats.Normal(mu=m, sigma=s) for m, s in zip(mu, sigma, strict=True)]
        whole = stats.Mixture(parts, weights=w)
        self.logpdf, self.cdf, self.mean, self.var = (
            whole.logpdf,
            whole.cdf,
            whole.mean,
            whole.variance,
        )


def gamma(mu, sigma):
    return stats.gamma((mu / sigma) ** 2, scale=sigma**2 / mu)


def nbinom(mu, alpha):
    return stats.nbinom(alpha, alpha / (alpha + mu))


COV = [[[1.0, 0.6], [0.6, 1.0]], [[1.5, -0.4], [-0.4, 0.6]]]

# Name: the family, two states' parameters, and the same distribution in SciPy.
FAMILIES = {
    "Poisson": (bh.Poisson(), {"mu": [2.0, 9.0]}, lambda mu: stats.poisson(mu)),
    "Normal": (
        bh.Normal(),
        {"mu": [0.0, 3.0], "sigma": [1.0, 0.6]},
        lambda mu, sigma: stats.norm(mu, sigma),
    ),
    "Categorical": (
        bh.Categorical(categories=[0, 1, 2]),
        {"p": [[0.8, 0.15, 0.05], [0.05, 0.2, 0.75]]},
        lambda p: stats.rv_discrete(values=([0, 1, 2], p)),
    ),
    "Bernoulli": (bh.Bernoulli(), {"p": [0.08, 0.9]}, lambda p: stats.bernoulli(p)),
    "Binomial": (bh.Binomial(n=12), {"p": [0.2, 0.65]}, lambda p: stats.binom(12, p)),
    "NegativeBinomial": (bh.NegativeBinomial(), {"mu": [3.0, 25.0], "alpha": [3.0, 6.0]}, nbinom),
    "Gamma": (bh.Gamma(), {"mu": [1.0, 6.0], "sigma": [0.6, 2.0]}, gamma),
    "LogNormal": (
        bh.LogNormal(),
        {"mu": [0.0, 2.0], "sigma": [0.6, 0.4]},
        lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    ),
    "Exponential": (bh.Exponential(), {"lam": [4.0, 0.25]}, lambda lam: stats.expon(0, 1 / lam)),
    "Beta": (
        bh.Beta(),
        {"alpha": [2.0, 9.0], "beta": [7.0, 3.0]},
        lambda alpha, beta: stats.beta(alpha, beta),
    ),
    "StudentT": (
        bh.StudentT(),
        {"mu": [0.0, 5.0], "sigma": [1.0, 0.7], "nu": [4.5, 5.0]},
        lambda mu, sigma, nu: stats.t(nu, mu, sigma),
    ),
    "VonMises": (
        bh.VonMises(),
        {"mu": [-3.1, 0.3], "kappa": [3.0, 5.0]},
        lambda mu, kappa: stats.vonmises(kappa, mu),
    ),
    "MvNormal": (
        bh.MvNormal(),
        {"mu": [[0.0, 0.0], [3.0, -2.0]], "cov": COV},
        lambda mu, cov: stats.multivariate_normal(mu, cov),
    ),
    "MvNormal-diag": (
        bh.MvNormal("diag"),
        {"mu": [[0.0, 0.0], [3.0, -2.0]], "cov": np.eye(2) * COV},
        lambda mu, cov: stats.multivariate_normal(mu, cov),
    ),
    "NormalMixture": (
        bh.NormalMixture(2),
        {"w": [[0.4, 0.6]] * 2, "mu": [[0.0, 4.0], [9.0, 14.0]], "sigma": [[0.8, 0.7], [0.9, 1.0]]},
        Mixture,
    ),
    "NormalMixture-joint": (
        bh.NormalMixture(2),
        {"w": [[0.4, 0.6]] * 2, "mu": [[[0, 0], [5, 5]], [[10, -4], [16, 2]]], "cov": [COV, COV]},
        JointMixture,
    ),
    "ZeroInflated-Poisson": (
        bh.ZeroInflated(bh.Poisson()),
        {"mu": [3.0, 14.0], "psi": [0.6, 0.85]},
        lambda mu, psi: Hurdle(stats.poisson(mu), psi),
    ),
    "ZeroInflated-Gamma": (
        bh.ZeroInflated(bh.Gamma()),
        {"mu": [1.0, 6.0], "sigma": [0.6, 2.0], "psi": [0.7, 0.9]},
        lambda mu, sigma, psi: Hurdle(gamma(mu, sigma), psi),
    ),
    "ZeroInflated-NegativeBinomial": (
        bh.ZeroInflated(bh.NegativeBinomial(shared="alpha")),
        {"mu": [5.0, 30.0], "alpha": [8.0, 8.0], "psi": [0.6, 0.85]},
        lambda mu, alpha, psi: Hurdle(nbinom(mu, alpha), psi),
    ),
    "Laplace": (Laplace(), {"mu": [0.0, 5.0], "b": [1.0, 0.6]}, lambda mu, b: stats.laplace(mu, b)),
}


@dataclass(frozen=True)
class Case:
    emission: object
    params: dict
    n_states: object = 2
    options: dict = field(default_factory=dict)

    @property
    def model(self):
        return bh.HMM(self.emission, self.n_states, sequence="ID", **self.options)


NORMAL = {"mu": [0.0, 3.0], "sigma": [1.0, 0.6]}
LOGITS = [[[0, 0], [-2.5, 0.9]], [[-2.0, -0.7], [0, 0]]]
FEATURES = {
    "stationary": Case(bh.Normal(), {**NORMAL, **CHAIN}, options={"initial": "stationary"}),
    "shared-sigma": Case(bh.Normal(shared="sigma"), {**CHAIN, "mu": [0, 3], "sigma": 0.8}),
    "shared-mu": Case(bh.Normal(shared="mu"), {**CHAIN, "mu": 1.0, "sigma": [0.4, 3.0]}),
    "fixed": Case(bh.StudentT(nu=4, mu=[0.0, None]), {**CHAIN, "mu": [0, 5], "sigma": [1, 1]}),
    "shared-cov": Case(
        {("a", "b"): bh.MvNormal(shared="cov")}, {**CHAIN, "mu": [[0, 0], [3, -2]], "cov": COV[0]}
    ),
    "shared-joint-mu": Case(
        {("a", "b"): bh.MvNormal(shared="mu")},
        {**CHAIN, "mu": [1, 2], "cov": [0.1 * np.array(COV[0]), 5 * np.array(COV[1])]},
    ),
    "columns": Case(
        {
            "step": bh.ZeroInflated(bh.Gamma()),
            "angle": bh.VonMises(),
            "call": bh.Categorical(["a", "b"]),
        },
        {
            **CHAIN,
            **{"step_mu": [1, 6], "step_sigma": [0.6, 2], "step_psi": [0.8, 0.9]},
            **{
                "angle_mu": [3.1, 0.0],
                "angle_kappa": [1.0, 3.0],
                "call_p": [[0.7, 0.3], [0.2, 0.8]],
            },
        },
    ),
    "count-columns": Case(
        {"a": bh.Poisson(), "b": bh.Bernoulli()}, {**CHAIN, "a_mu": [1, 6], "b_p": [0.7, 0.2]}
    ),
    "transition-covariate": Case(
        bh.Normal(),
        {**NORMAL, "initial": [0.5, 0.5], "transition_coef": LOGITS},
        options={"transition": "~ x"},
    ),
    "emission-covariates": Case(
        bh.Poisson(mu="~ x + site + offset(log(exposure))"),
        {**CHAIN, "mu_coef": [[0.3, 0.3, 0.2], [2.2, -0.2, -0.3]]},
    ),
    "trials-column": Case(
        bh.Binomial(n="trials", p="~ x"), {**CHAIN, "p_coef": [[-1.5, 0.5], [1, 0]]}
    ),
    "autoregression": Case(
        bh.Normal(ar=1), {**CHAIN, "mu": [0.0, 4.0], "sigma": [0.7, 0.5], "ar": [[0.5], [0.1]]}
    ),
    "shared-autoregression": Case(
        bh.Normal(ar=2, mu="~ x", shared=["ar", "sigma"]),
        {**CHAIN, "mu_coef": [[0.0, 0.3], [3.0, -0.3]], "sigma": 0.6, "ar": [0.4, -0.2]},
    ),
    "forbidden": Case(
        bh.Poisson(),
        {
            "mu": [1.0, 8.0, 22.0],
            "initial": [0.4, 0.3, 0.3],
            "transition": [[0.9, 0.1, 0.0], [0.06, 0.86, 0.08], [0.0, 0.12, 0.88]],
        },
        3,
        {"transition": [[1, 1, 0], [1, 1, 1], [0, 1, 1]]},
    ),
    "known-states": Case(bh.Normal(), {**NORMAL, **CHAIN}, options={"known_states": "label"}),
    "nested": Case(
        bh.Normal(shared="sigma"),
        {
            **{"mu": [0.0, 6.0, 3.0, 10.0], "sigma": 0.6, "regime_initial": [0.5, 0.5]},
            "regime_transition": [[0.95, 0.05], [0.06, 0.94]],
            "inner_initial": [[0.7, 0.3], [0.4, 0.6]],
            "inner_transition": [[[0.6, 0.4], [0.3, 0.7]], [[0.3, 0.7], [0.5, 0.5]]],
        },
        (2, 2),
    ),
}
CASES = {name: Case(row[0], {**CHAIN, **row[1]}) for name, row in FAMILIES.items()} | FEATURES
FUTURE = {"x": 0.5, "site": "north", "exposure": 2.0, "trials": 10}


def covariates(n, rng):
    return pd.DataFrame({
        "x": rng.normal(size=n),
        "site": rng.choice(["north", "south"], n),
        "exposure": rng.uniform(1, 3, n),
        "trials": rng.integers(8, 15, n),
    })  # fmt: skip


def with_gaps(frame, columns, rng, share=0.2):
    """Each cell of the columns goes missing on its own."""
    return frame.assign(**{c: frame[c].where(rng.random(len(frame)) > share) for c in columns})


@cache
def simulated(name):
    """The model, data with 20% missing, the complete frame, and the truth as a `Fit`."""
    case, rng = CASES[name], np.random.default_rng(7)
    model, given = case.model, covariates(sum(LENGTHS), rng)
    whole = model.simulate(case.params, LENGTHS, covariates=given, random_seed=rng)
    observed = [c for c in whole if c not in (*given, "ID", "state")]
    data = with_gaps(whole, observed, rng).drop(columns="state")
    if model.known_states:
        data["label"] = whole["state"].where(rng.random(len(data)) < 0.05)
    return model, data, whole, model.evaluate(data, case.params)


@cache
def fitted(name):
    model, data, *_ = simulated(name)
    return model.fit(data, random_seed=1)


def future_covariates(model):
    return {name: FUTURE[name] for name in model.covariates} or None
