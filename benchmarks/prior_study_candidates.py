"""Priors that could have been the defaults, and a way to put one in their place."""

from collections import OrderedDict
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pymc as pm

import bayeshmm as bh
from bayeshmm.bayes import priors, sampling


class Candidate(NamedTuple):
    mean_width: float = 1.5
    """In standard deviations of the data; for counts, of its logarithm."""
    scale_centre: float = 0.6
    """As a share of the data's standard deviation."""
    scale_width: float = 0.8
    staying_width: float | None = 1.0
    """None gives flat Dirichlet rows instead."""

    @contextmanager
    def as_default(self, n_states):
        """Yield the `priors=` that complete this candidate."""
        with ExitStack() as stack:
            for owner, name, value in [
                (bh.Poisson, "priors", self._poisson),
                (bh.Normal, "priors", self._normal),
                (priors, "STAYING_WIDTH", self.staying_width),
                (sampling, "_compiled", _models(self.staying_width)),
            ]:
                stack.enter_context(patch.object(owner, name, value))
            yield None if self.staying_width else {"transition": _flat(n_states)}

    def _poisson(self, summary):
        spread = np.sqrt(np.log1p((summary.sd / summary.mean) ** 2))
        return {"mu": bh.Prior(np.log(summary.mean), self.mean_width * spread)}

    def _normal(self, summary):
        return {
            "mu": bh.Prior(summary.mean, self.mean_width * summary.sd),
            "sigma": bh.Prior(np.log(self.scale_centre * summary.sd), self.scale_width),
        }


CANDIDATES = {
    "base": Candidate(),
    "flat rows": Candidate(staying_width=None),
    "wider means": Candidate(mean_width=2.5),
    "wider staying": Candidate(staying_width=1.5),
    "smaller scales": Candidate(scale_centre=0.45),
    "all three": Candidate(mean_width=2.5, staying_width=1.5, scale_centre=0.45),
}


@cache
def _models(staying_width):
    """This width is a constant of the compiled model, so each needs a store of its own."""
    return OrderedDict()


@cache
def _flat(n_states):
    return pm.Dirichlet.dist(np.ones(n_states))
