"""Hidden Markov models for series with gaps: classical and Bayesian fits, side by side."""

from typing import TYPE_CHECKING, Any

from bayeshmm import datasets
from bayeshmm.families import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Exponential,
    Family,
    Gamma,
    LogNormal,
    MvNormal,
    NegativeBinomial,
    Normal,
    NormalMixture,
    Poisson,
    StudentT,
    VonMises,
    ZeroInflated,
)
from bayeshmm.loading import load
from bayeshmm.model import HMM
from bayeshmm.parameters import Parameter, Prior
from bayeshmm.results.bootstrap import Bootstrap
from bayeshmm.results.fit import Fit
from bayeshmm.results.notes import FitWarning
from bayeshmm.results.posterior import Posterior
from bayeshmm.results.result import Result
from bayeshmm.results.wald import Wald
from bayeshmm.studies.compare import Comparison, compare
from bayeshmm.studies.coverage import Coverage, coverage
from bayeshmm.studies.likelihood_ratio import LikelihoodRatioTest, likelihood_ratio_test
from bayeshmm.studies.select import Selection, select

if TYPE_CHECKING:
    from bayeshmm.bayes.distribution import HiddenMarkov

__version__ = "0.1.0"

__all__ = [
    "HMM",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Bootstrap",
    "Categorical",
    "Comparison",
    "Coverage",
    "Exponential",
    "Family",
    "Fit",
    "FitWarning",
    "Gamma",
    "HiddenMarkov",
    "LikelihoodRatioTest",
    "LogNormal",
    "MvNormal",
    "NegativeBinomial",
    "Normal",
    "NormalMixture",
    "Parameter",
    "Poisson",
    "Posterior",
    "Prior",
    "Result",
    "Selection",
    "StudentT",
    "VonMises",
    "Wald",
    "ZeroInflated",
    "compare",
    "coverage",
    "datasets",
    "likelihood_ratio_test",
    "load",
    "select",
]


def __getattr__(name: str) -> Any:
    # PyMC takes seconds to import, and a classical fit does not need it.
    if name == "HiddenMarkov":
        from bayeshmm.bayes.distribution import HiddenMarkov

        return HiddenMarkov
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
