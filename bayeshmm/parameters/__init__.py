"""Parameters as data: their constraints, their declarations and the arrays that hold them."""

from bayeshmm.parameters.chart import Chart
from bayeshmm.parameters.constraints import CONSTRAINTS, RAREST, Constraint, normalise
from bayeshmm.parameters.declare import Parameter, Prior
from bayeshmm.parameters.slot import Params, Slot, join, n_sets, take

__all__ = [
    "CONSTRAINTS",
    "RAREST",
    "Chart",
    "Constraint",
    "Parameter",
    "Params",
    "Prior",
    "Slot",
    "join",
    "n_sets",
    "normalise",
    "take",
]
