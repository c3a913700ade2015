"""Under autoregression, the gaps that later observations depend on are sampled as unknowns."""

from dataclasses import replace

import numpy as np

from bayeshmm.binding.autoregression import lag_steps
from bayeshmm.binding.block import Block
from bayeshmm.binding.cells import Cells
from bayeshmm.parameters import Params

_REACH = 10
"""Of a long gap only the end matters: this many steps, and their lags."""
_FLAT = 100.0


def with_latent_lags(block: Block, cells: Cells, ends: np.ndarray) -> tuple[Cells, Params]:
    """The cells with a first guess in those gaps, and the inputs that let NUTS move the guesses.

    `gap_of` (1 + p, n) numbers the unknown, if any, behind each counted step and its lags.
    """
    y, seen, n_lags = cells.y[0, 0], cells.seen(), block.family.n_lags
    steps, observed = np.arange(len(y)), np.flatnonzero(seen)
    following = np.append(observed, len(y))[np.searchsorted(observed, steps)]
    horizon = np.minimum(steps + _REACH + n_lags, np.repeat(ends, np.diff(ends, prepend=0)) - 1)
    latent = ~seen & (following <= horizon) & (lag_steps(seen, ends, 1)[0] >= 0)

    guess = np.where(latent, np.interp(steps, observed, y[observed]), y)
    filled = block.with_values(cells, guess[None, None], ends)
    if filled.guessed is not None and filled.lags is not None:
        lags = np.where(filled.guessed[:, None], np.nan, filled.lags)
        filled = replace(filled, lags=lags, guessed=None)
    counted = filled.counted()
    number = np.where(latent, np.cumsum(latent) - 1, -1)

    # Rounding the count up lets one compiled model serve other data too.
    width = np.ones(2 ** int(np.log2(latent.sum()) + 1))
    width[number[latent & counted]] = _FLAT  # Their own equations are all the prior they need.
    gap_of = number[np.flatnonzero(counted) - np.arange(n_lags + 1)[:, None]]
    return filled, {"gap_of": gap_of, "gap_width": width, "gap_unit": np.array(y[observed].std())}
