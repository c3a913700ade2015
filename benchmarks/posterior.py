"""Effective draws per CPU second, with the same priors on every side."""

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats

import bayeshmm as bh
from benchmarks import peers, report
from benchmarks.measure import once, same_distribution
from benchmarks.workloads import Shape, make

_MOVES = np.ones((3, 3)) + 4 * np.eye(3)
COUNT_PRIORS = {"mu": (3.0, 0.7), "transition": _MOVES}
NORMAL_PRIORS = {"mu": (2.0, 3.0), "sigma": (0.0, 0.7), "transition": _MOVES}


def posterior(quick):
    quakes = bh.datasets.earthquakes().to_numpy()
    normal = make(Shape("Normal", 3, 200 if quick else 2_000))
    cases = [
        ("Earthquakes", bh.HMM(bh.Poisson(), 3), quakes, COUNT_PRIORS, 4, 5),
        (str(normal.shape), normal.model, normal.data, NORMAL_PRIORS, 2, 10),
    ]
    for label, model, y, priors, chains, stan_target in cases:
        effort = {"draws": 300 if quick else 1_000, "tune": 500, "chains": chains}
        seconds, ours = _sample(model, y, priors, effort)
        fitted = model.fit(y, random_seed=1).params
        start = {name: fitted[name].values for name in ours}
        start.update(initial=np.full(3, 1 / 3), transition=_MOVES / _MOVES.sum(axis=1))
        own_size = _least_ess(ours)
        for name, target in (("Stan", stan_target), ("PyMC scan", 10)):
            row = {"Work": label, "bayeshmm": _rate(own_size, seconds)}
            if not (peer := peers.load(name)):
                yield {
                    **row,
                    "Peer": f"{name}: skipped",
                    **report.against(None, target),
                    "Agree": "",
                }
                continue
            peer_seconds, theirs = peer.sample(y, priors, start, **effort)
            size = _least_ess(theirs)
            columns = (
                _columns(draws).reshape(chains * effort["draws"], -1) for draws in (ours, theirs)
            )
            yield {
                **row,
                "Peer": f"{name}: {_rate(size, peer_seconds)}",
                **report.against(own_size / seconds / (size / peer_seconds), target),
                "Agree": report.agreement(same_distribution(*columns, own_size, size)),
            }


def _sample(model, y, priors, effort):
    """CPU seconds of a whole call to `sample`, and its draws with the means in order."""
    given = {
        "initial": pm.Dirichlet.dist(np.ones(3)),
        "transition": pm.Dirichlet.dist(priors["transition"]),
        "mu": (pm.Normal if "sigma" in priors else pm.LogNormal).dist(*priors["mu"]),
    }
    if "sigma" in priors:
        given["sigma"] = pm.LogNormal.dist(*priors["sigma"])
    options = {"priors": given, "cores": 1, "random_seed": 1, "progressbar": False}
    model.sample(y, draws=50, tune=50, chains=2, **options)
    seconds, result = once(lambda: model.sample(y, **effort, **options))
    draws = {name: result.params[name].values for name in given}
    order = np.argsort(draws["mu"])
    moves = np.take_along_axis(draws.pop("transition"), order[..., None], axis=-2)
    draws = {name: np.take_along_axis(value, order, axis=-1) for name, value in draws.items()}
    return seconds, {**draws, "transition": np.take_along_axis(moves, order[..., None, :], -1)}


def _columns(draws):
    """(chain, draw, parameter)"""
    return np.concatenate([draws[n].reshape(*draws[n].shape[:2], -1) for n in sorted(draws)], 2)


def _least_ess(draws):
    return array_stats.ess(_columns(draws), chain_axis=0, draw_axis=1, method="bulk").min()


def _rate(size, seconds):
    return f"{report.number(size / seconds)} ({size:,.0f} in {report.duration(seconds)})"
