"""dynamax's recursions in float64, each call compiled whole and ahead of the timing.

Its `fit_em` adds priors, has no stopping rule and compiles on every call. So EM here is a compiled
loop around its smoother, which is faster and maximises the same likelihood as the others.
"""

from functools import partial
from importlib import metadata

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother
from jax.scipy import special, stats

from benchmarks.measure import best
from benchmarks.workloads import MAX_ITER, TOLERANCE

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)


def version():
    return f"{metadata.version('dynamax')} on JAX {jax.__version__}"


def measure(work, operations):
    family, y = work.shape.family, work.y.reshape(work.shape.n_sequences, -1, work.y.shape[1])
    data = jnp.asarray(np.nan_to_num(y)), jnp.asarray(~np.isnan(y[..., :1]))
    calls = {
        "loglik": lambda *args: _run(hmm_filter, family, *args).marginal_loglik.sum(),
        "state_probs": lambda *args: _run(hmm_smoother, family, *args).smoothed_probs,
        "viterbi": partial(_run, hmm_posterior_mode, family),
        "fit": partial(_fit, family),
    }
    timed = {}
    for operation in operations:
        args = jax.device_put((work.start if operation == "fit" else work.params, *data))
        compiled = jax.jit(calls[operation]).lower(*args).compile()
        timed[operation] = best(lambda call=compiled, args=args: np.asarray(call(*args)))
    return timed


def _run(recursion, family, params, y, seen):
    one = partial(recursion, params["initial"], params["transition"])
    table = jnp.where(seen, _log_density(family, params, y), 0.0)
    if len(table) == 1:  # A batch of one can be slower than no batch.
        return jax.tree.map(lambda value: value[None], one(table[0]))
    return jax.vmap(one)(table)


def _log_density(family, params, y):
    if family == "Poisson":
        return y * jnp.log(params["mu"]) - params["mu"] - special.gammaln(y + 1)
    if family == "Normal":
        return stats.norm.logpdf(y, params["mu"], params["sigma"])
    if family == "Categorical":
        return jnp.log(params["p"]).T[y[..., 0].astype(int)]
    by_state = jax.vmap(partial(stats.multivariate_normal.logpdf, y), out_axes=-1)
    return by_state(params["mu"], params["cov"])


def _fit(family, start, y, seen):
    def step(carry):
        params, loglik, _, n_iter = carry
        posterior = _run(hmm_smoother, family, params, y, seen)
        moves, weights = posterior.trans_probs.sum(axis=0), posterior.smoothed_probs * seen
        updated = {
            "initial": posterior.initial_probs.mean(axis=0),
            "transition": moves / moves.sum(axis=1, keepdims=True),
            **_estimate(family, params, _by_step(y), _by_step(weights)),
        }
        return updated, posterior.marginal_loglik.sum(), loglik, n_iter + 1

    def gaining(carry):
        _, loglik, previous, n_iter = carry
        return (n_iter == 0) | ((loglik - previous >= TOLERANCE) & (n_iter < MAX_ITER))

    return jax.lax.while_loop(gaining, step, (start, -jnp.inf, -jnp.inf, 0))[1]


def _estimate(family, params, y, weights):
    total = weights.sum(axis=0)[:, None]
    if family == "Categorical":
        counts = jax.ops.segment_sum(weights, y[:, 0].astype(int), params["p"].shape[1])
        return {"p": counts.T / total}
    mu = weights.T @ y / total
    if family == "Poisson":
        return {"mu": mu[:, 0]}
    if family == "Normal":
        return {"mu": mu[:, 0], "sigma": jnp.sqrt(weights.T @ y**2 / total - mu**2)[:, 0]}
    squares = jnp.einsum("tk,ti,tj->kij", weights, y, y) / total[..., None]
    return {"mu": mu, "cov": squares - mu[:, :, None] * mu[:, None, :]}


def _by_step(values):
    return values.reshape(-1, values.shape[-1])
