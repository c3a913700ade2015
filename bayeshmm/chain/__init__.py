"""The hidden chain: its initial distribution and the structure of its transitions."""

from bayeshmm.chain.covariates import CovariateChain
from bayeshmm.chain.nested import NestedChain
from bayeshmm.chain.plain import Chain
from bayeshmm.chain.stationary import dwell_time, stationary_distribution

__all__ = ["Chain", "CovariateChain", "NestedChain", "dwell_time", "stationary_distribution"]
