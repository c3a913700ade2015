"""What every result is: parameter sets for a structure, and data to apply them to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from bayeshmm.binding.cells import Observations
from bayeshmm.binding.encoded import Encoded, encode
from bayeshmm.binding.public import centre
from bayeshmm.binding.structure import Structure
from bayeshmm.core.trellis import ImpossibleDataError, Trellis
from bayeshmm.data import Panel
from bayeshmm.labels import Symmetry, key_ranks, matching_cost, permute
from bayeshmm.parallel import checkpoint
from bayeshmm.parameters import Params, n_sets, take

_NO_COUNTERPART = 2.0
"""Log-density lost per observation: for Normal states, two standard deviations apart."""


@dataclass(frozen=True, eq=False, repr=False)
class Base:
    """Parameter sets on data."""

    _structure: Structure
    _panel: Panel
    _values: Params
    """Every parameter set, in the internal form."""
    _known_observations: Observations | None = field(default=None, kw_only=True)
    """The panel as the structure sees it, if that is already at hand."""

    @property
    def model(self) -> Any:
        """The `HMM` that this is a result of."""
        return self._structure.spec

    @property
    def n_states(self) -> int:
        """The number of states, over all regimes."""
        return self._structure.n_states

    @cached_property
    def n_obs(self) -> int:
        """The number of steps with an observation that counts in the likelihood."""
        return int(np.count_nonzero(self._observations.counted()))

    def with_data(self, data: Any) -> Self:
        """The same parameters on other data.

        Parameters
        ----------
        data
            New series in any form that `HMM.fit` takes. A column of known states may be left out.
        """
        data, names = self._with_known_states(data), self._structure.observed
        by_name = len(names) > 1 or names[0] in getattr(data, "columns", ())
        return self._on(self.model.read(data, names if by_name else None))

    def append(self, data: Any) -> Self:
        """The same parameters on the same series, continued: the chain does not restart.

        Parameters
        ----------
        data
            Later rows. Each joins its own sequence.
        """
        return self._on(self._panel.append(self._with_known_states(data)))

    def align(self, reference: "Base") -> Self:
        """The same result, with its states numbered like those of `reference`.

        Each state takes the number of the reference state whose data it explains best. If the
        data differs so much that some state finds no counterpart, the lowest goes with the lowest,
        and so on. States that a constraint or a prior tells apart keep their numbers.
        """
        if reference.n_states != self.n_states:
            raise ValueError(
                f"Results with {self.n_states} and {reference.n_states} states cannot be matched."
            )
        try:
            observations = self._structure.observe(reference._panel)
        except KeyError:  # The reference did not read this model's covariates.
            if reference._panel.n_steps != self._panel.n_steps:
                raise ValueError("Only results for the same columns can be matched.") from None
            observations = self._observations
        probs = reference._trellis(reference._centre).smoothed()[0]
        cost = matching_cost(self._structure, self._centre, observations, probs)
        order = self._symmetry.cheapest(cost)
        if not self._observations.same_values(observations):
            own = matching_cost(
                reference._structure, reference._centre, reference._observations, probs
            )
            if (np.diagonal(cost[0][:, order[0]]) - np.diagonal(own[0]) > _NO_COUNTERPART).any():
                theirs, ours = (
                    key_ranks(r._structure, r._centre, r._observations) for r in (reference, self)
                )
                order = self._symmetry.by_rank(theirs, ours)
        return self if (order == np.arange(self.n_states)).all() else self._renumbered(order)

    def _with_known_states(self, data: Any) -> Any:
        """New data need not have the column: its states are then unknown."""
        known = self.model.known_states
        if known is None or not isinstance(data, pd.Series | pd.DataFrame):
            return data
        frame = pd.DataFrame(data)
        return frame if known in frame else frame.assign(**{known: np.nan})

    def _renumbered(self, order: np.ndarray) -> Self:
        return replace(self, _values=permute(self._structure, self._values, order))

    def _on(self, panel: Panel) -> Self:
        return replace(self, _panel=panel, _known_observations=self._structure.observe(panel))

    @property
    def _draws(self) -> Params:
        """The parameter sets that answers average over."""
        return self._values

    @cached_property
    def _centre(self) -> Params:
        return centre(self._structure, self._draws)

    @cached_property
    def _symmetry(self) -> Symmetry:
        return Symmetry.of(self._structure, self._observations)

    @cached_property
    def _observations(self) -> Observations:
        return self._known_observations or self._structure.observe(self._panel)

    @cached_property
    def _predictable(self) -> Observations:
        """The observations with covariates at the gaps too."""
        if all(block.plain for block in self._structure.blocks):
            return self._observations
        return self._structure.observe_gaps_too(self._panel)

    @cached_property
    def _encoded(self) -> Encoded:
        return encode(self._structure, self._observations)

    def _trellis(self, params: Params) -> Trellis:
        with np.errstate(all="ignore"):
            return self._encoded.trellis(params)

    def _batches(self, data: Encoded | None = None) -> Iterator[tuple[Params, Trellis]]:
        """The draws a few at a time, so that memory does not grow with their number."""
        data = data or self._encoded
        for sets in data.batches(n_sets(self._draws)):
            checkpoint()
            params = take(self._draws, sets)
            with np.errstate(all="ignore"):
                trellis = data.trellis(params)
            yield params, trellis

    def _impossible(self, error: ImpossibleDataError) -> ValueError:
        step = min(error.step, self._panel.n_steps - 1)
        return ValueError(
            f"The data has probability zero under these parameters, from {self._panel.locate(step)}"
            ": no state that the chain can be in there could have produced it. Refit with that "
            "row included, or set it to NaN."
        )


def explains_impossible_data[Method: Callable[..., Any]](method: Method) -> Method:
    """Make a result's method point at the row where the data becomes impossible."""

    @wraps(method)
    def wrapper(self: Base, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except ImpossibleDataError as error:
            raise self._impossible(error) from None

    return cast("Method", wrapper)


def one_of(name: str, value: Any, options: tuple[str, ...]) -> str:
    """Check an argument that chooses among words, in any letter case."""
    chosen = str(value).lower().replace("_", "-")
    for option in options:
        if chosen == option.replace("_", "-"):
            return option
    raise ValueError(f"{name}= is one of {', '.join(map(repr, options))}, not {value!r}.")
