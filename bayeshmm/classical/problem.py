"""One EM step, for a batch of parameter sets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeshmm.binding.autoregression import lacks_lags
from bayeshmm.binding.cells import Observations
from bayeshmm.binding.encoded import Encoded, encode
from bayeshmm.binding.structure import Structure
from bayeshmm.classical.mstep import update_block
from bayeshmm.classical.scoring import scoring_step
from bayeshmm.core.trellis import Scratch
from bayeshmm.families.statistics import Weights
from bayeshmm.parameters import Params, Slot


@dataclass(frozen=True, slots=True)
class Problem:
    """A likelihood to maximise: one series for all parameter sets, or one for each."""

    data: Encoded
    slots: dict[str, Slot]
    """The structure's slots, with units and bounds that follow the data's scale."""
    frozen: np.ndarray | None = None
    """(B, K) states whose emission parameters are left alone."""

    @classmethod
    def of(cls, structure: Structure, observations: Observations) -> "Problem":
        slots = dict(structure.slots)
        for block, summary in zip(structure.blocks, structure.summarise(observations), strict=True):
            slots.update(block.scaled_slots(summary))
        return cls(encode(structure, observations), slots)

    @property
    def structure(self) -> Structure:
        return self.data.structure

    @property
    def lacks_lags(self) -> bool:
        """Whether an autoregression has gaps that leave it without an M-step."""
        return any(map(lacks_lags, self.data.gappy.values()))

    def on(self, observations: Observations) -> "Problem":
        """The same model and bounds on other data."""
        return replace(self, data=encode(self.structure, observations))

    def sets(self, which: Any) -> "Problem":
        """The problem for some of the parameter sets."""
        frozen = None if self.frozen is None else self.frozen[which]
        return Problem(self.data.series(which), self.slots, frozen)

    def repair(self, params: Params) -> Params:
        """Bring parameters within their bounds."""
        return {name: slot.repair(params[name]) for name, slot in self.slots.items()}

    def step(self, params: Params, scratch: Scratch) -> tuple[np.ndarray, Params]:
        """The log-likelihoods of `params`, and the parameter sets after one EM step."""
        data = self.data
        if self.lacks_lags:
            return scoring_step(data, self.slots, params, self.frozen)
        counts = data.trellis(params, scratch).counts(scratch)
        updated = {**params, **data.structure.chain.update(params, counts, data.chain_rows)}
        for block, cells, where in zip(data.structure.blocks, data.cells, data.where, strict=True):
            if len(cells):
                weights = Weights(counts.weights[..., where])
                updated.update(update_block(block, self.slots, params, cells, weights, self.frozen))
        return counts.loglik, updated
