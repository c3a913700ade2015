"""Algorithm 1 of Liao (2021) with its Baum-Welch, step by step and with no thought for speed."""

import numpy as np
from scipy import optimize, stats

SYMBOLS = np.arange(200)


def emission(params, x):
    """(len(x), N) the probabilities or densities b_i(x)."""
    x = np.asarray(x, dtype=float)
    if "p" in params:
        return params["p"][:, x.astype(int)].T
    if "sigma" in params:
        return stats.norm.pdf(x[:, None], params["mu"], params["sigma"])
    return stats.poisson.pmf(x[:, None], params["mu"])


def em_step(params, sequences):
    """One Baum-Welch update on sequences without gaps."""
    a, starts, moves, visits = params["transition"], 0.0, 0.0, []
    for x in sequences:
        b = emission(params, x)
        alpha, beta = np.empty(b.shape), np.ones(b.shape)
        for t in range(len(x)):
            alpha[t] = (alpha[t - 1] @ a if t else params["initial"]) * b[t]
            alpha[t] /= alpha[t].sum()
        for t in reversed(range(len(x) - 1)):
            pair = alpha[t][:, None] * a * b[t + 1] * beta[t + 1]
            moves = moves + pair / pair.sum()
            beta[t] = a @ (b[t + 1] * beta[t + 1])
            beta[t] /= beta[t].sum()
        visits.append(alpha * beta / (alpha * beta).sum(axis=1, keepdims=True))
        starts = starts + visits[-1][0]

    x, weights = np.concatenate(sequences), np.vstack(visits)
    weights = weights / weights.sum(axis=0)
    new = {"initial": starts / starts.sum(), "transition": moves / moves.sum(axis=1)[:, None]}
    if "p" in params:
        return {**new, "p": weights.T @ np.eye(params["p"].shape[1])[x.astype(int)]}
    new["mu"] = x @ weights
    if "sigma" in params:
        new["sigma"] = np.sqrt((weights * (x[:, None] - new["mu"]) ** 2).sum(axis=0))
    return new


def baum_welch(params, sequences, n_iter, tol=0.0):
    """Stop after `n_iter` updates, or at one whose Frobenius norm is below `tol`."""
    params = {name: np.array(value, dtype=float) for name, value in params.items()}
    for _ in range(n_iter):
        old, params = params, em_step(params, sequences)
        if np.sqrt(sum(((params[name] - old[name]) ** 2).sum() for name in params)) < tol:
            break
    return params


def likeliest_value(params, weights):
    """The x that maximises the sum over states of weights[i] b_i(x)."""
    if "sigma" not in params:
        symbols = SYMBOLS[: params["p"].shape[1]] if "p" in params else SYMBOLS
        return float(np.argmax(emission(params, symbols) @ weights))
    mu, sigma = np.asarray(params["mu"]), np.asarray(params["sigma"])
    grid = np.linspace(mu.min() - 1, mu.max() + 1, 2_001)
    peak = np.argmax(emission(params, grid) @ weights)

    def slope(x):
        return (emission(params, [x])[0] * (mu - x) / sigma**2) @ weights

    return optimize.brentq(slope, grid[peak - 1], grid[peak + 1], xtol=1e-13)


def next_value(params, x, combine):
    """The value after `x`: equation 30 if `combine` is max, and equation 11 if it is sum."""
    ahead = np.asarray(params["initial"])
    for b in emission(params, x):
        ahead = combine((ahead * b)[:, None] * params["transition"], axis=0)
        ahead /= ahead.sum()
    return likeliest_value(params, ahead)


def em_viterbi(params, sequences, *, d, n_inside, n_iter, tol):
    """The estimates, and the filled sequences. The sequences are read one after another."""
    x, cuts = np.concatenate(sequences), np.cumsum([len(s) for s in sequences])[:-1]
    missing = list(np.flatnonzero(np.isnan(x)))
    known = missing[0] if missing else len(x)
    while known < len(x):
        params = baum_welch(params, np.split(x[:known], cuts[cuts < known]), n_inside)
        if known not in missing:
            known = missing[0] if missing else len(x)
            continue
        for _ in range(d):
            if known in missing:
                x[known] = next_value(params, x[max([0, *cuts[cuts <= known]]) : known], np.max)
                missing.remove(known)
                known += 1
    return baum_welch(params, np.split(x, cuts), n_iter, tol), x
