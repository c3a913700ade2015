"""The interface of an emission family."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeshmm.families.statistics import Summary, Weights
from bayeshmm.families.support import SUPPORTS
from bayeshmm.parameters import CONSTRAINTS, Parameter, Params, Prior

ANGLE_PRIOR = Prior(0.0, np.pi)
"""Uniform on the circle to within 1.5%. An exactly flat one lets NUTS wander from turn to turn."""


class Family:
    """What a state's observations look like. Subclass it to add a family.

    A subclass sets `parameters`, `support` and `pymc_name`, and defines `log_density`, `cdf`,
    `moments`, `draw` and `guess`. `estimate`, `score` and `priors` are optional. Methods take the
    parameters by name, as arrays that broadcast with `y` over (parameter set, state, observation).

    Parameters
    ----------
    shared : str or sequence of str
        Parameters that all states have in common.
    **settings
        By parameter name: a number or an array by state fixes it (None or NaN leaves a state's
        entry free), and a formula such as ``"~ year"`` makes it depend on covariates.

    Attributes
    ----------
    parameters : tuple of Parameter
    support : str
        "real", "positive", "non-negative", "unit", "count", "binary", "angle" or "label".
    pymc_name : str
        The PyMC distribution with the same density and parameter names.
    """

    parameters: tuple[Parameter, ...] = ()
    support: str = "real"
    pymc_name: str = ""

    multivariate = False
    """Whether observations have a last axis of columns."""
    takes_columns = False
    """Whether several columns can be modelled together."""
    n_lags = 0
    categories: tuple[Any, ...] | None = None
    estimate: Any = None
    """Optional ``estimate(y, weights, **current)``: the closed-form M-step, as a dict."""
    score: Any = None
    """Optional ``score(y, **params)``: the log-density's derivative by each parameter."""

    def __init__(self, *, shared: str | Sequence[str] = (), **settings: Any) -> None:
        self.shared = (shared,) if isinstance(shared, str) else tuple(shared)
        self.settings = {
            name: value if isinstance(value, str) else np.array(value, dtype=float).tolist()
            for name, value in settings.items()
            if value is not None
        }
        for name in (*self.shared, *self.settings):
            self._check_name(name)
        for parameter in self.parameters:
            if parameter.dims and isinstance(self.settings.get(parameter.name), str):
                raise ValueError(
                    f"{type(self).__name__}'s {parameter.name!r} has several entries per state, "
                    "and only a single number can follow a formula."
                )

    def log_density(self, y: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        """The log-density, or log-probability, of `y`."""
        raise NotImplementedError

    def cdf(self, y: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        """P(Y <= y), for `y` within the support's range."""
        raise NotImplementedError

    def moments(self, *args: Any, **params: Any) -> tuple[Any, Any]:
        """Mean and variance."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, *args: Any, **params: Any) -> np.ndarray:
        """One value for each entry of the parameters, which all have the same shape."""
        raise NotImplementedError

    def guess(self, mean: Any, sd: Any) -> dict[str, Any]:
        """Rough parameters for values with this mean and standard deviation."""
        raise NotImplementedError

    def priors(self, summary: Summary) -> dict[str, Prior]:
        """Default priors for data with this summary: wide, and centred on `guess`."""
        typical = self.guess(summary.mean, summary.sd)
        priors = {}
        for parameter in self.parameters:
            centre = CONSTRAINTS[parameter.constraint].link(np.asarray(typical[parameter.name]))
            if parameter.role == "location":
                priors[parameter.name] = location_prior(centre, summary)
            elif parameter.role == "scale":
                priors[parameter.name] = scale_prior(np.exp(centre))
            elif parameter.constraint == "angle":
                priors[parameter.name] = ANGLE_PRIOR
            else:
                priors[parameter.name] = Prior(centre, 1.5)
        return priors

    # The rest has defaults that suit a family of one number per observation.

    def start(
        self, y: np.ndarray, weights: Weights, rng: np.random.Generator, **inputs: Any
    ) -> dict[str, Any]:
        """Starting parameters, given a rough assignment of observations to states."""
        line = self.to_line(y)
        mean = weights.mean(line)
        return self.guess(mean, np.sqrt(weights.variance(line, mean)) + 1e-100)

    def to_line(self, y: np.ndarray) -> np.ndarray:
        """Put observations on the scale that `guess` and `priors` speak of."""
        return y

    def summarise(self, y: np.ndarray, **inputs: Any) -> Summary:
        """Summarise the observed values."""
        return Summary.of(self.to_line(y))

    def bounds(self, parameter: Parameter, summary: Summary) -> tuple[Any, Any] | None:
        """Limits for a parameter in the classical fit."""
        return (summary.floor, 1e100) if parameter.role == "scale" else parameter.bounds

    def sort_keys(self, y: np.ndarray, **params: Any) -> list[Any]:
        """What numbers the states, most important first, given the observed values."""
        mean, variance = self.moments(**params)
        return [mean, np.sqrt(variance)]

    def impossible(self, y: np.ndarray, **inputs: Any) -> np.ndarray | None:
        """Mark the values outside the support."""
        excludes = SUPPORTS[self.support].excludes
        return None if excludes is None else excludes(y)

    def for_columns(self, n_columns: int) -> "Family":
        """The family that models this many columns together."""
        if n_columns > 1 and not self.takes_columns:
            raise ValueError(
                f"{type(self).__name__} models one column. Give each column its own family, or "
                "use MvNormal() or NormalMixture() for a tuple of columns."
            )
        return self

    def coords(self, columns: tuple[str, ...], categories: Any) -> Mapping[str, Sequence[Any]]:
        """Labels for the `dims` of the parameters."""
        return {}

    def inputs(self) -> Mapping[str, str | float]:
        """Arguments that are given and not estimated: a number, or the name of a column."""
        return {}

    def marginal(self, column: int, y: np.ndarray, **params: Any) -> tuple["Family", Params]:
        """One column's distribution, given the other cells of `y` that are not NaN."""
        return self, params

    def tidy(self, params: Params) -> Params:
        """Resolve any labelling within a state, for (B, K, ...) arrays."""
        return params

    def pymc_logp(self, y: Any, **params: Any) -> Any:
        """The log-density as a PyTensor graph."""
        import pymc as pm
        import pytensor.tensor as pt

        make = getattr(pm, self.pymc_name).dist
        distribution = make(**params)
        # PyMC derives the density of these from a graph whose size is the parameters'.
        if isinstance(distribution.owner.op, pm.distributions.SymbolicRandomVariable):
            y, *values = pt.broadcast_arrays(y, *params.values())
            distribution = make(**dict(zip(params, values, strict=True)))
        return pm.logp(distribution, y)

    def config(self) -> dict[str, Any]:
        """The keyword arguments that rebuild this family."""
        return {**self.settings, **({"shared": list(self.shared)} if self.shared else {})}

    def _check_name(self, name: str) -> None:
        names = [parameter.name for parameter in self.parameters] + ["ar"] * (self.n_lags > 0)
        if name not in names:
            close = difflib.get_close_matches(name, names, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"{type(self).__name__} has no {name!r}; it has {names}.{hint}")

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.config().items())
        return f"{type(self).__name__}({options})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))


def location_prior(centre: Any, summary: Summary) -> Prior:
    """The default prior for a state's location."""
    return Prior(centre, 2.5 * summary.sd)


def scale_prior(sd: Any) -> Prior:
    """The default prior for a state's scale, which is mostly below that of all the data."""
    return Prior(np.log(0.45 * sd), 0.8)


def mean_prior(summary: Summary) -> Prior:
    """The default prior for a positive mean, as wide in logarithms as the data is."""
    mean = max(summary.mean, 1e-100)
    return Prior(np.log(mean), 2.5 * np.sqrt(np.log1p((summary.sd / mean) ** 2)))
