"""Whether a sampler's chains can be trusted. nutpie itself warns of nothing."""

import numpy as np
import pandas as pd

from bayeshmm.results.estimates import Columns
from bayeshmm.results.notes import listing

_LARGEST_R_HAT = 1.01
_LEAST_ESS_PER_CHAIN = 100
_FEWEST_DRAWS = 8


def mixing(columns: Columns, shape: tuple[int, ...], *, tails: bool = False) -> pd.DataFrame:
    """R-hat and effective sample sizes, for `shape` chains and draws. A constant gets NaN."""
    from arviz_stats.base import array_stats

    names, values = columns
    draws = values.T.reshape(len(names), *shape)
    varying = draws.max(axis=(1, 2)) > draws.min(axis=(1, 2))
    table = pd.DataFrame(np.nan, pd.Index(names, name="parameter"), ["r_hat", "ess_bulk"])
    draws, (n_chains, n_draws) = draws[varying], shape
    if n_draws < _FEWEST_DRAWS:
        return table
    # A lone chain is checked against itself, half against half.
    half = n_draws // 2
    parts = draws if n_chains > 1 else draws[:, 0, : 2 * half].reshape(len(draws), 2, half)
    table.loc[varying, "r_hat"] = array_stats.rhat(parts)
    table.loc[varying, "ess_bulk"] = array_stats.ess(draws, method="bulk")
    if tails:
        table.loc[varying, "ess_tail"] = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    return table


def sampling_problems(table: pd.DataFrame, diverging: np.ndarray) -> list[str]:
    """What is wrong, in words, given the `mixing` table and (chains, draws) divergences."""
    problems = []
    if (unmixed := table.r_hat > _LARGEST_R_HAT).any():
        problems.append(
            f"The chains have not mixed: R-hat is up to {table.r_hat.max():.3f}, for "
            f"{listing(list(table.index[unmixed]), 4)}. Use more draws, or fewer states."
        )
    if (scarce := table.ess_bulk < _LEAST_ESS_PER_CHAIN * len(diverging)).any():
        problems.append(
            f"The effective sample size is as low as {table.ess_bulk.min():.0f}, for "
            f"{listing(list(table.index[scarce]), 4)}. Use more draws."
        )
    if diverging.any():
        problems.append(
            f"There were {diverging.sum()} divergences in {diverging.size} draws, so part of the "
            "posterior may be missed. Raise target_accept, or use fewer states."
        )
    return problems
