"""How a family declares its parameters and their default priors."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from bayeshmm.parameters.constraints import CONSTRAINTS

_ROLES = (None, "location", "scale", "concentration")


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family.

    Parameters
    ----------
    name : str
        PyMC's name for it.
    constraint : str
        "real", "positive", "non-negative", "probability", "angle", "simplex", "covariance" or
        "diagonal covariance". It also sets the link for covariates: identity, log or logit.
    role : {"location", "scale", "concentration"}, optional
        A location is in the data's units. A state has collapsed when its scale falls to a floor
        that follows the data's resolution, or its concentration rises to its upper bound.
    dims : tuple of str
        Axes besides the state, whose labels come from `Family.coords`.
    bounds : (float, float), optional
        Limits for the classical fit, where the likelihood can rise without end.
    pool : int, optional
        Give p if the estimate shared by all states is the weighted mean of the states' own
        estimates raised to p, and no other estimate depends on it. `Family.estimate` then still
        serves when the parameter is shared or fixed.
    """

    name: str
    constraint: str = "real"
    role: str | None = None
    dims: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    pool: int | None = None

    def __post_init__(self) -> None:
        if self.constraint not in CONSTRAINTS:
            raise ValueError(f"constraint={self.constraint!r} is not one of {list(CONSTRAINTS)}.")
        if self.role not in _ROLES:
            raise ValueError(f"role={self.role!r} is not one of {_ROLES}.")


class Prior(NamedTuple):
    """A default prior: Normal on the parameter's link scale.

    For a covariance it describes the log standard deviations, beside an LKJ(2) correlation. A
    simplex gets a flat Dirichlet, whatever is given here.

    Parameters
    ----------
    centre, width : float or array
        Mean and standard deviation, after the identity, log or logit link.
    """

    centre: Any
    width: Any
