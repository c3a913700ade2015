"""The plots of a result."""

from bayeshmm.results.checks import Checks
from bayeshmm.results.estimates import Estimates
from bayeshmm.results.predictions import Predictions


class Figures(Estimates, Predictions, Checks):
    """The plots of a result."""
