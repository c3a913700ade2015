"""Emission families: what a state's observations look like."""

from bayeshmm.families.base import Family
from bayeshmm.families.bernoulli import Bernoulli
from bayeshmm.families.beta import Beta
from bayeshmm.families.binomial import Binomial
from bayeshmm.families.categorical import Categorical
from bayeshmm.families.exponential import Exponential
from bayeshmm.families.gamma import Gamma
from bayeshmm.families.lognormal import LogNormal
from bayeshmm.families.mvnormal import MvNormal
from bayeshmm.families.negative_binomial import NegativeBinomial
from bayeshmm.families.normal import Normal
from bayeshmm.families.normal_mixture import NormalMixture
from bayeshmm.families.poisson import Poisson
from bayeshmm.families.student_t import StudentT
from bayeshmm.families.von_mises import VonMises
from bayeshmm.families.zero_inflated import ZeroInflated

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Exponential",
    "Family",
    "Gamma",
    "LogNormal",
    "MvNormal",
    "NegativeBinomial",
    "Normal",
    "NormalMixture",
    "Poisson",
    "StudentT",
    "VonMises",
    "ZeroInflated",
]
