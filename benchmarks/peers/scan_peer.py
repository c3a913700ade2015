"""The model as one would write it by hand in PyMC: a forward algorithm in log space, by `scan`."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def version():
    return f"on PyTensor {pytensor.__version__}"


def build(y, priors, start):
    """The model, with ordered means, and its initial values."""
    n, is_normal = len(start["mu"]), "sigma" in priors
    with pm.Model() as model:
        initial = pm.Dirichlet("initial", np.ones(n))
        transition = pm.Dirichlet("transition", priors["transition"])
        ordered = pm.distributions.transforms.ordered
        location = pm.Normal("location", *priors["mu"], shape=n, transform=ordered)
        mu = pm.Deterministic("mu", location if is_normal else pt.exp(location))
        if is_normal:
            emission = pm.Normal.dist(mu, pm.LogNormal("sigma", *priors["sigma"], shape=n))
        else:
            emission = pm.Poisson.dist(mu)
        table = pm.logp(emission, y[:, None])
        log_alpha = pytensor.scan(
            lambda row, last, moves: pt.logsumexp(last[:, None] + moves, axis=0) + row,
            sequences=table[1:],
            outputs_info=pt.log(initial) + table[0],
            non_sequences=pt.log(transition),
            return_updates=False,
        )
        pm.Potential("loglik", pt.logsumexp(log_alpha[-1]))
    return model, {"location": start["mu"] if is_normal else np.log(start["mu"])}


def sample(y, priors, start, *, draws, tune, chains):
    """CPU seconds without compilation, and (chain, draw, ...) arrays by name."""
    import nutpie

    from benchmarks.measure import once

    model, initial_points = build(y, priors, start)
    compiled = nutpie.compile_pymc_model(model, initial_points=initial_points)
    options = {"draws": draws, "tune": tune, "chains": chains, "cores": 1, "progress_bar": False}
    seconds, tree = once(lambda: nutpie.sample(compiled, seed=1, **options))
    return seconds, {name: tree.posterior[name].values for name in ("initial", *priors)}
