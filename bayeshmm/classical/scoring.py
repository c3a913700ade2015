"""An ascent step that needs no M-step, for an autoregression with gaps among its lags."""

import numpy as np

from bayeshmm.binding.encoded import Encoded
from bayeshmm.parameters import Chart, Params, Slot, n_sets
from bayeshmm.parameters.chart import newton_step

_NUDGE = 1e-7


def scoring_step(
    data: Encoded, slots: dict[str, Slot], params: Params, frozen: np.ndarray | None
) -> tuple[np.ndarray, Params]:
    """The log-likelihoods, and the parameter sets after a step that does not lower them.

    The rows' gradients come by differences, and their outer product stands in for the curvature
    (Berndt, Hall, Hall and Hausman).
    """
    chart = Chart(slot for slot in slots.values() if not slot.pooled)
    n = n_sets(params)

    def scores(step: np.ndarray) -> np.ndarray:
        return data.scores(chart.move(params, step))

    here = scores(np.zeros((n, chart.size)))
    slopes = np.stack([scores(np.tile(axis, (n, 1))) for axis in _NUDGE * np.eye(chart.size)], 1)
    slopes = (slopes - here[:, None]) / _NUDGE
    if frozen is not None:
        emission = [slot for block in data.structure.blocks for slot in block.slots.values()]
        for ids in (chart.ids[slot.name] for slot in emission if not slot.shared):
            sets, *entry = np.nonzero(frozen.reshape(n, -1, *[1] * (ids.ndim - 1)) & (ids >= 0))
            slopes[sets, ids[*entry]] = 0.0
    gradient, loglik = slopes.sum(axis=2), here.sum(axis=1)
    # The damping keeps a probability that is on its way to zero from taking up the whole step.
    damping = (np.abs(gradient) + 1e-6)[:, None] * np.eye(chart.size)
    curvature = slopes @ slopes.mT + damping
    step = newton_step(gradient, -curvature, loglik, lambda step: scores(step).sum(axis=1))
    return loglik, chart.move(params, step)
