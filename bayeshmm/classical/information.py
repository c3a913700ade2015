"""The observed information, by differences of the log-likelihood."""

import numpy as np

from bayeshmm.classical.health import NoAnswerError, on_boundary
from bayeshmm.classical.problem import Problem
from bayeshmm.parameters import Chart, Params, take

_FIRST_STEP = 1e-3
_STEP_IN_STANDARD_ERRORS = 0.01


@np.errstate(all="ignore")
def inverse_information(problem: Problem, params: Params) -> tuple[Chart, np.ndarray]:
    """A chart around one parameter set, and the covariance of the estimate in it.

    Entries on the boundary have no curvature to measure, and are held still.
    """
    at = {name: value[0] for name, value in params.items()}
    chart = Chart(problem.slots.values(), at, on_boundary(problem, params))

    def loglik(steps: np.ndarray) -> np.ndarray:
        parts = [
            problem.data.trellis(
                chart.move(take(params, [0] * len(steps[sets])), steps[sets])
            ).loglik()
            for sets in problem.data.batches(len(steps))
        ]
        return np.concatenate(parts)

    def bend(steps: np.ndarray) -> np.ndarray:
        return 2 * peak - loglik(steps) - loglik(-steps)

    identity = np.eye(chart.size)
    peak = loglik(identity[:1] * 0)
    curvature = np.abs(bend(_FIRST_STEP * identity)) / _FIRST_STEP**2
    sizes = np.minimum(_STEP_IN_STANDARD_ERRORS / np.sqrt(curvature + 1e-12), 0.02)
    rows, columns = np.triu_indices(chart.size)
    steps = sizes * identity
    both = np.zeros((chart.size, chart.size))
    both[rows, columns] = both[columns, rows] = bend(steps[rows] + steps[columns])
    alone = np.diagonal(both) / 4
    scaled = (both - alone[:, None] - alone) / 2

    values, vectors = np.linalg.eigh(scaled)
    if not values.min() > 1e-9 * values.max():
        raise NoAnswerError(
            "The log-likelihood does not curve downwards in every direction here, so there are no "
            "Wald intervals: this is no maximum, or the data leaves a parameter undetermined. "
            "Use bootstrap() or sample(), or fewer states."
        )
    return chart, (vectors / values) @ vectors.T * np.outer(sizes, sizes)
