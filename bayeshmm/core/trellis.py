"""The kernels' Python face: one batch of parameter sets on data, and all that can be asked."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayeshmm.core import paths
from bayeshmm.core.logspace import log_pass
from bayeshmm.core.passes import scaled_batch, state_token

NO_MOVES = np.zeros(0, dtype=np.int32)

# Compiling for one more number of states takes seconds, once: worth it on long series only.
_ALWAYS_SPECIALISED = (2, 3)
_SPECIALISE_FROM_STEPS = 5_000
_MOST_SPECIALISED_STATES = 16

# Scaled messages are exact in their logarithms too when no move is rarer than this.
_SMALLEST_SAFE_MOVE = 1e-35

_NO_VECTORS, _NO_MATRICES, _NO_STACKS = (
    np.zeros((1, 0)),
    np.zeros((1, 0, 0)),
    np.zeros((1, 0, 0, 0)),
)

# glibc hands freed arrays back to the system, and each EM step then pays for fresh pages, until it
# has seen one this large freed. These pages are never touched.
np.empty(30 << 20, dtype=np.uint8)


class Counts(NamedTuple):
    """The E-step's result, which is also the log-likelihood's gradient."""

    loglik: np.ndarray
    weights: np.ndarray
    """(B, K, U) expected visits of each state to each distinct row of data."""
    first: np.ndarray
    """(B, K) expected starts."""
    moves: np.ndarray
    """(B, G, K, K) expected moves under each transition matrix."""


class ImpossibleDataError(ValueError):
    """No state path could have produced the data, from `step` on."""

    def __init__(self, step: int) -> None:
        super().__init__(step)
        self.step = step


class Scratch:
    """Memory that one thread uses again at every step of a run: fresh pages are slow."""

    def __init__(self) -> None:
        self._buffers: dict[str, np.ndarray] = {}

    def array(self, name: str, *shape: int) -> np.ndarray:
        """An uninitialised array, which takes the place of the last one of this name."""
        size, buffer = math.prod(shape), self._buffers.get(name)
        if buffer is None or len(buffer) < size:
            # NumPy's allocator asks for huge pages, and Numba's does not.
            buffer = self._buffers[name] = np.empty(size)
        return buffer[:size].reshape(shape)


def log(values: np.ndarray) -> np.ndarray:
    """The logarithm, with -inf for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def log_sum_exp(values: np.ndarray) -> np.ndarray:
    """log(sum(exp(values))) over the last axis, which is short: SciPy's is many times slower."""
    columns = np.moveaxis(values, -1, 0)
    largest = np.full(values.shape[:-1], -1e300)
    for column in columns:
        np.maximum(largest, column, out=largest)
    total = np.zeros(largest.shape)
    for column in columns:
        total += np.exp(column - largest)
    return largest + log(total)


@dataclass(slots=True)
class Trellis:
    """B parameter sets on data. The arrays are those of `bayeshmm.core` with a batch axis.

    `rows` is (1, T) when all sets see the same data, and (B, T) when each has its own.
    """

    table: np.ndarray
    rows: np.ndarray
    initial: np.ndarray
    transition: np.ndarray
    moves: np.ndarray
    ends: np.ndarray

    @property
    def shape(self) -> tuple[int, int, int]:
        """Parameter sets, steps and states."""
        return len(self.table), self.rows.shape[1], self.table.shape[1]

    def loglik(self) -> np.ndarray:
        """(B,) log-likelihoods."""
        loglik, doubtful = self._scaled(_NO_MATRICES, smooth=False)
        for b in doubtful:
            loglik[b] = self._exact(b)[0].loglik
        return loglik

    def counts(self, scratch: Scratch | None = None) -> Counts:
        """Expected counts. With `scratch` they overwrite the table, which ends this trellis."""
        weights = np.empty(self.table.shape) if scratch is None else self.table
        outputs = weights, np.zeros(self.initial.shape), np.zeros(self.transition.shape)
        scratch = scratch or Scratch()
        alpha = scratch.array("alpha", 1, *self.shape[1:])
        loglik, doubtful = self._scaled(alpha, outputs=outputs, scratch=scratch)
        counts = Counts(loglik, *outputs)
        for b in doubtful:
            for batched, exact in zip(counts, self._exact(b)[0], strict=True):
                batched[b] = exact
        return counts

    def smoothed(self) -> np.ndarray:
        """(B, T, K) state probabilities given all the data."""
        probs = np.empty(self.shape)
        for b in self._scaled(probs)[1]:
            log_ahead, log_beta = self._exact_messages(b)
            probs[b] = np.exp(log_ahead + self.step_table(slice(b, b + 1))[0] + log_beta)
        return probs

    def log_predicted(self) -> np.ndarray:
        """(B, T, K) log state probabilities given earlier steps alone."""
        alpha = np.empty(self.shape)
        doubtful = self._scaled(alpha, smooth=False)[1]
        alpha[doubtful] = 1.0
        ahead = np.empty(self.shape)
        if self.transition.shape[1] == 1:
            ahead[:, 1:] = alpha[:, :-1] @ self.transition[:, 0]
        else:
            matrices = self.transition[:, self.moves[1:]]
            ahead[:, 1:] = np.einsum("bti,btij->btj", alpha[:, :-1], matrices)
        ahead[:, np.r_[0, self.ends[:-1]]] = self.initial[:, None]
        log_ahead = log(ahead / (ahead @ np.ones((self.shape[2], 1))))
        for b in doubtful:
            log_ahead[b] = self._exact_messages(b)[0]
        return log_ahead

    def log_filtered(self) -> np.ndarray:
        """(B, T, K) log state probabilities given the steps so far."""
        joint = self.log_predicted() + self.step_table()
        return joint - log_sum_exp(joint)[..., None]

    def log_left_out(self) -> np.ndarray:
        """(B, T, K) log state probabilities given every other step, up to a constant per step."""
        betas = np.ones(self.shape)
        doubtful = self._scaled(np.empty((1, *self.shape[1:])), betas=betas)[1]
        result = self.log_predicted() + log(betas)
        rare_moves = np.flatnonzero(self.transition.min(axis=(1, 2, 3)) < _SMALLEST_SAFE_MOVE)
        for b in {*doubtful, *rare_moves}:
            result[b] = sum(self._exact_messages(b))
        return result

    def step_table(self, sets: slice = slice(None)) -> np.ndarray:
        """(B, T, K) log-densities, a row for every step."""
        by_row = self.table[sets].transpose(0, 2, 1)
        if len(self.rows) == 1:
            return by_row[:, self.rows[0]]
        return by_row[np.arange(len(by_row))[:, None], self.rows[sets]]

    def viterbi(self) -> tuple[np.ndarray, np.ndarray]:
        """(B, T) likeliest paths, and (B, T, K) log probabilities of each state's best path."""
        scores, path = np.empty(self.shape), np.empty(self.shape[:2], dtype=np.int64)
        paths.viterbi(
            self._token(), self.table, self.rows, log(self.initial), log(self.transition),
            self.moves, self.ends, scores, path,
        )  # fmt: skip
        return path, scores

    def sample_paths(
        self, n: int, rng: np.random.Generator, steps: np.ndarray | None = None
    ) -> np.ndarray:
        """(n, steps) states drawn jointly given the data; path i uses parameter set i % B."""
        log_filtered, moves, ends = self.log_filtered(), self.moves, self.ends
        if steps is not None:
            # Sampling runs backwards, so it can stop at the first wanted step of each sequence.
            sequence = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
            first_wanted = ends.copy()
            np.minimum.at(first_wanted, sequence[steps], steps)
            kept = np.flatnonzero(np.arange(ends[-1]) >= first_wanted[sequence])
            log_filtered, moves = log_filtered[:, kept], moves[kept] if len(moves) else moves
            ends, steps = np.searchsorted(kept, ends), np.searchsorted(kept, steps)
        path = np.empty((n, ends[-1]), dtype=np.int64)
        paths.sample_backward(
            np.ascontiguousarray(log_filtered), log(self.transition), moves, ends,
            rng.random(path.shape), path,
        )  # fmt: skip
        return path if steps is None else path[:, steps]

    def require_possible(self) -> None:
        """Raise `ImpossibleDataError` unless some path could have produced the data."""
        dead = ~np.isfinite(self.viterbi()[1]).any(axis=2)
        if dead.any():
            raise ImpossibleDataError(int(dead.any(axis=0).argmax()))

    def _token(self) -> Any:
        _, n_steps, n_states = self.shape
        worthwhile = n_steps >= _SPECIALISE_FROM_STEPS and 1 < n_states <= _MOST_SPECIALISED_STATES
        return state_token(n_states, specialise=worthwhile or n_states in _ALWAYS_SPECIALISED)

    def _scaled(
        self,
        alpha: np.ndarray,
        *,
        smooth: bool = True,
        betas: np.ndarray = _NO_MATRICES,
        outputs: tuple[np.ndarray, ...] = (_NO_MATRICES, _NO_VECTORS, _NO_STACKS),
        scratch: Scratch | None = None,
    ) -> tuple[np.ndarray, list[int]]:
        """Run the fast route; return the log-likelihoods and the sets that need log space."""
        n_sets, n_states, n_rows = self.table.shape
        work = (scratch or Scratch()).array("work", (n_states + 1) * n_rows + alpha.shape[1])
        loglik = np.empty(n_sets)
        trusted = scaled_batch(
            self._token(), self.table, self.rows, self.initial, self.transition, self.moves,
            self.ends, smooth, work, alpha, betas, *outputs, loglik,
        )  # fmt: skip
        return loglik, [] if trusted else np.flatnonzero(np.isnan(loglik)).tolist()

    def _exact(self, b: int) -> tuple[Counts, np.ndarray, np.ndarray]:
        log_ahead, log_beta = np.empty(self.shape[1:]), np.empty(self.shape[1:])
        outputs = [
            np.zeros(array.shape[1:]) for array in (self.table, self.initial, self.transition)
        ]
        loglik = log_pass(
            self.table[b], self.rows[b % len(self.rows)], self.initial[b], self.transition[b],
            self.moves, self.ends, log_ahead, log_beta, *outputs,
        )  # fmt: skip
        return Counts(loglik, *outputs), log_ahead, log_beta

    def _exact_messages(self, b: int) -> tuple[np.ndarray, np.ndarray]:
        counts, log_ahead, log_beta = self._exact(b)
        if not np.isfinite(counts.loglik):
            self.require_possible()
        return log_ahead, log_beta


def run_chain(
    initial: np.ndarray,
    transition: np.ndarray,
    moves: np.ndarray,
    ends: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(n, T) runs of the chain with no data; run i uses parameter set i % B."""
    path = np.empty((n, ends[-1]), dtype=np.int64)
    paths.sample_forward(initial, transition, moves, ends, rng.random(path.shape), path)
    return path
