"""Parameter sets drawn from the priors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from bayeshmm.bayes.build import build
from bayeshmm.bayes.given_priors import BY_NUMPY
from bayeshmm.bayes.inputs import model_inputs
from bayeshmm.binding.cells import Observations
from bayeshmm.binding.structure import Structure
from bayeshmm.labels import Symmetry, in_order
from bayeshmm.limits import check_cells
from bayeshmm.parameters import Params, join

_MOST_TRIES = 100


def prior_draws(
    structure: Structure,
    observations: Observations,
    tightest: Params,
    priors: Mapping[str, Any],
    symmetry: Symmetry,
    n: int,
    rng: np.random.Generator,
) -> Params:
    """Draw `n` sets from the model that is sampled, with states numbered as a fit's are."""
    size = sum(int(np.prod(slot.shape)) for slot in structure.slots.values())
    check_cells(n * size, f"{n:,} prior draws", "Ask for fewer.")
    for name, prior in priors.items():
        if isinstance(prior.owner.op, pm.Flat.rv_type | pm.HalfFlat.rv_type):
            raise ValueError(
                f"The prior for {name!r} is improper, so it has no draws. Use "
                "predictive='posterior', or a proper prior."
            )
    inputs = model_inputs(structure, observations, tightest)
    graphs = build(structure, inputs, priors, dynamic=False).params
    draw = pm.compile(
        [], list(graphs.values()), random_seed=int(rng.integers(2**63)), mode=BY_NUMPY
    )
    sets, given = [], [structure.slots[name] for name in priors if name in structure.slots]
    with np.errstate(all="ignore"):
        for _ in range(_MOST_TRIES * n):
            values = (np.array(value, dtype=float)[None] for value in draw())
            params = dict(zip(graphs, values, strict=True))
            # A user's prior is cut off where its parameter cannot go.
            if all(slot.constraint.holds(params[slot.name]) for slot in given):
                sets.append(in_order(structure, params, observations, symmetry))
            if len(sets) == n:
                return join(sets)
    raise ValueError(f"The priors for {list(priors)} lie almost wholly on impossible values.")
