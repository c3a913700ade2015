"""What families learn from data: plain summaries, and averages weighted by state."""

from typing import Any, NamedTuple

import numpy as np

from bayeshmm.parameters.constraints import row_sums

_RESOLUTION_SAMPLE = 2_000


class Summary(NamedTuple):
    """The observed values' location and scale, with an entry per column where there are several."""

    mean: Any
    sd: Any
    floor: Any
    """A spread this small can only describe a single value."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Summary":
        """Summarise (n,) values, or (n, D) values that may hold NaN."""
        if values.ndim == 2:
            columns = [cls.of(column[~np.isnan(column)]) for column in values.T]
            mean, sd, floor = np.array(columns).T
            return cls(mean, sd, np.maximum(floor, 1e-6 * sd))
        mean = values.sum() / len(values)
        centred = values - mean
        sd = np.sqrt(centred @ centred / len(values)) or 1.0
        ordered = np.sort(values[:: 1 + len(values) // _RESOLUTION_SAMPLE])
        gaps = ordered[1:] - ordered[:-1]
        gaps = np.sort(gaps[gaps > 0])
        resolution = gaps[len(gaps) // 20] if len(gaps) else sd
        return cls(mean, sd, max(1e-3 * resolution, 1e-12 * sd, 1e-14 * abs(mean)))


class Weights:
    """How much each observation belongs to each state.

    Attributes
    ----------
    array : (B, K, n) array
    total : (B, K, 1) array
    """

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.total = row_sums(array) + 1e-300

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each state's weighted mean (B, K, 1) of values that broadcast to (B, K, n)."""
        return np.vecdot(self.array, values)[..., None] / self.total

    def variance(self, values: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Each state's weighted mean square about `mean`."""
        squares = np.zeros(mean.shape[:2])
        for part in cache_sized(self.array.shape):
            deviation = values[..., part] - mean
            deviation *= deviation
            squares += np.vecdot(self.array[..., part], deviation)
        return squares[..., None] / self.total

    def times(self, share: np.ndarray) -> "Weights":
        """The weights that fall to one part of each state."""
        return Weights(self.array * share)


def cache_sized(shape: tuple[int, ...]) -> list[slice]:
    """Cut the last axis of a (B, K, n) computation so that its temporaries stay in cache."""
    length = max(2_048, 32_768 // (shape[0] * shape[1]))
    return [slice(start, min(start + length, shape[2])) for start in range(0, shape[2], length)]
