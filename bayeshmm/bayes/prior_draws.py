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


def prior_draws(
    structure: Structure,
    observations: Observations,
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
    graphs = build(structure, model_inputs(structure, observations), priors, dynamic=False).params
    draw = pm.compile(
        [], list(graphs.values()), random_seed=int(rng.integers(2**63)), mode=BY_NUMPY
    )
    sets = []
    with np.errstate(all="ignore"):
        for _ in range(n):
            values = (np.array(value, dtype=float)[None] for value in draw())
            params = dict(zip(graphs, values, strict=True))
            sets.append(in_order(structure, params, observations, symmetry))
    return join(sets)
