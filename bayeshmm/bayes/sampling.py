"""Posterior draws for a structure and its data, from a model that is compiled once."""

import json
import threading
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice, permutations
from typing import Any, NamedTuple

import numpy as np

from bayeshmm.bayes import given_priors
from bayeshmm.bayes.build import Built, build
from bayeshmm.bayes.engine import Engine
from bayeshmm.bayes.inputs import model_inputs
from bayeshmm.binding.cells import Observations
from bayeshmm.binding.public import to_public
from bayeshmm.binding.structure import Structure
from bayeshmm.labels import Symmetry, permute
from bayeshmm.limits import check_cells
from bayeshmm.parameters import Params, take

_KEPT_MODELS = 32
_MOST_ORDERS = 720
_JITTER = 0.3
_MOST_FOR_LOW_RANK = 120

_compiled: OrderedDict[Any, tuple[Built, Engine]] = OrderedDict()
_lock = threading.Lock()


class Draws(NamedTuple):
    params: Params
    """Chain after chain, with states as the sampler left them."""
    stats: Params
    """(chains, draws) sampler statistics."""
    start: Params
    """The given start, with its states numbered as the priors prefer."""
    symmetry: Symmetry
    priors: dict[str, Any]
    """A record of the user's priors."""


@dataclass(frozen=True)
class Sampler:
    """NUTS settings. `options` go to nutpie."""

    draws: int
    tune: int
    chains: int
    target_accept: float
    cores: int = 1
    progressbar: bool | None = False
    options: Mapping[str, Any] = field(default_factory=dict)
    may_lengthen: bool = False
    may_slow: bool = False
    """Whether the user left the length of the run, and the size of its steps, to us."""
    thin: int = 1

    def second_try(self, *, diverged: bool, unmixed: bool) -> "Sampler | None":
        """Settings that may cure what was wrong: smaller steps, and draws further apart."""
        longer = unmixed and self.may_lengthen
        if not (longer or (diverged and self.may_slow)):
            return None
        target_accept = 0.97 if self.may_slow else self.target_accept
        return replace(
            self, tune=2 * self.tune, target_accept=target_accept, thin=4 if longer else 1
        )

    def run(
        self,
        structure: Structure,
        observations: Observations,
        start: Params,
        tightest: Params,
        priors: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Draws:
        """Sample from around `start`, one parameter set away from every boundary."""
        inputs = model_inputs(structure, observations, tightest)
        described = {name: given_priors.describe(prior) for name, prior in priors.items()}
        built, engine = _compile(structure, inputs, priors, described)
        n_stored = self.chains * (self.tune + self.draws * self.thin) * engine.size
        check_cells(n_stored, f"Draws of {engine.size:,} unknowns", "Ask for fewer draws.")
        symmetry = Symmetry.of(structure, observations, given_priors.marks(structure, described))

        # Priors that tell states apart have their own view of which state is which.
        orders = np.arange(structure.n_states)[None]
        if described and symmetry.kinds.any():
            orders = _orders(Symmetry.of(structure, observations), rng)
        candidates = permute(structure, take(start, [0] * len(orders)), orders)
        public = {name: value for name, (_, value) in to_public(structure, candidates).items()}
        with np.errstate(all="ignore"):
            points = {name: at(candidates, public, inputs) for name, at in built.locators.items()}
            # A value outside its prior's support starts in the middle of it.
            positions = np.nan_to_num(engine.unconstrain(points, inputs), posinf=0.0, neginf=0.0)
        logp = engine.logp(positions, inputs)
        best = int(np.argmax(logp))

        # Learning the strongest correlations is worth its cost for a moderate number of unknowns.
        adaptation = "low_rank" if engine.size <= _MOST_FOR_LOW_RANK else "diag"
        values, stats = engine.sample(
            self._scatter(engine, inputs, positions[best], logp[best], rng), inputs,
            draws=self.draws * self.thin, tune=self.tune, seed=int(rng.integers(2**63)),
            cores=self.cores, target_accept=self.target_accept, progressbar=self.progressbar,
            **{"adaptation": adaptation, **self.options},
        )  # fmt: skip
        params = {
            name: values[name][:, :: self.thin].reshape(-1, *slot.shape)
            for name, slot in structure.slots.items()
        }
        # A divergence among the draws that are thinned out still counts.
        diverging = stats["diverging"].reshape(self.chains, self.draws, -1).any(axis=2)
        stats = {name: value[:, :: self.thin] for name, value in stats.items()}
        stats["diverging"] = diverging
        return Draws(params, stats, take(candidates, [best]), symmetry, described)

    def _scatter(
        self, engine: Engine, inputs: Params, centre: np.ndarray, peak: float, rng: Any
    ) -> np.ndarray:
        """Starts as far apart as they can be without leaving the mode."""
        jitter = _JITTER * rng.standard_normal((self.chains, len(centre)))
        for _ in range(40):
            lost = ~(engine.logp(centre + jitter, inputs) > peak - 5 - len(centre))
            if not lost.any():
                break
            jitter[lost] /= 2
        return centre + jitter


def _orders(symmetry: Symmetry, rng: np.random.Generator) -> np.ndarray:
    """The allowed orders: all of them for few states, or the first and a random choice."""
    n = len(symmetry.kinds)
    orders = np.array(list(islice(permutations(range(n)), _MOST_ORDERS)))
    if len(orders) == _MOST_ORDERS and n > 6:
        orders[1:] = rng.permuted(orders[1:], axis=1)
        orders[1] = orders[0, ::-1]
    return np.unique(symmetry.cheapest(1.0 * (orders[:, :, None] != np.arange(n))), axis=0)


def _compile(
    structure: Structure, inputs: Params, priors: Mapping[str, Any], described: Mapping[str, Any]
) -> tuple[Built, Engine]:
    spec = structure.spec
    # A prior in the user's units puts this data's scaling into the graph itself.
    scaling = [d.from_raw.tobytes() for n, d in structure.designs.items() if f"{n}_coef" in priors]
    key = (
        tuple((block.prefix, block.family) for block in structure.blocks),
        (spec.n_states, spec.initial, spec.transition, spec.known_states is None),
        tuple(slot.shape for slot in structure.slots.values()),
        tuple((name, value.shape) for name, value in inputs.items() if name.endswith("gap_width")),
        (json.dumps(described, sort_keys=True), *scaling, structure.lag_centres if priors else ()),
    )
    with _lock:
        if key not in _compiled:
            built = build(structure, inputs, priors, dynamic=True)
            _compiled[key] = built, Engine(built.model, built.params)
            if len(_compiled) > _KEPT_MODELS:
                _compiled.popitem(last=False)
        _compiled.move_to_end(key)
        return _compiled[key]
