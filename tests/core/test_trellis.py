"""The recursions against sums over every path, and against plain log-space loops."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from truth import (
    assert_frequencies,
    enumerate_paths,
    exact_loglik,
    exact_path_probs,
    exact_probs,
    log_messages,
)

from bayeshmm.core.trellis import NO_MOVES, ImpossibleDataError, Trellis, run_chain


@dataclass
class Example:
    """A trellis, and the same sequences as the references take them."""

    trellis: Trellis

    def sequences(self, b):
        """Each sequence's steps, and its (log-densities, initial, transition) under set `b`."""
        t = self.trellis
        rows = t.rows[b % len(t.rows)]
        moves = t.moves if len(t.moves) else np.zeros(len(rows), dtype=int)
        for steps in np.split(np.arange(len(rows)), t.ends[:-1]):
            yield steps, (t.table[b].T[rows[steps]], t.initial[b], t.transition[b, moves[steps]])

    def stacked(self, answer):
        """(B, T, ...) a per-step answer for every set and sequence."""
        sets = range(len(self.trellis.table))
        return np.array([np.concatenate([answer(*s) for _, s in self.sequences(b)]) for b in sets])


def random_example(n_states, lengths, features, seed=0, n_sets=3):
    rng, n_steps = np.random.default_rng([seed, n_states]), sum(lengths)
    # Fewer distinct rows than steps, so that some repeat. The last is the gap's.
    n_rows = n_steps // 2 + 2
    table = rng.normal(size=(n_sets, n_states, n_rows)) * (900 if "underflow" in features else 2)
    table[..., -1] = 0
    rows = rng.integers(n_rows - 1, size=(n_sets if "own-data" in features else 1, n_steps))
    rows[rng.random(rows.shape) < 0.3] = n_rows - 1
    n_matrices = 3 if "varying" in features else 1
    initial = rng.dirichlet(np.ones(n_states), n_sets)
    transition = rng.dirichlet(np.ones(n_states), (n_sets, n_matrices, n_states))
    if "zeros" in features:
        initial[:, 1:] *= rng.random((n_sets, n_states - 1)) < 0.4
        transition *= np.eye(n_states, dtype=bool) | (rng.random(transition.shape) < 0.5)
    if "rare-moves" in features:
        transition *= 10.0 ** -rng.choice([0, 40, 150, 290], transition.shape)
    moves = rng.integers(n_matrices, size=n_steps, dtype=np.int32) if n_matrices > 1 else NO_MOVES
    initial, transition = (p / p.sum(axis=-1, keepdims=True) for p in (initial, transition))
    ends = np.cumsum(lengths)
    return Example(Trellis(table, rows.astype(np.int32), initial, transition, moves, ends))


SHAPES = {1: [3, 1], 2: [9, 1, 4], 3: [2, 6, 1], 5: [4, 1, 3], 17: [3, 2], 70: [1, 2, 2]}
FEATURES = [
    "plain",
    "varying own-data",
    "zeros",
    "underflow",
    "rare-moves",
    "zeros underflow varying",
    "rare-moves underflow own-data",
]


@pytest.fixture(params=[(n, f) for n in SHAPES for f in FEATURES], ids=lambda p: f"{p[0]}-{p[1]}")
def example(request):
    n_states, features = request.param
    return random_example(n_states, SHAPES[n_states], features)


def test_loglik_and_expected_counts_equal_enumeration(example):
    trellis = example.trellis
    counts = trellis.counts()
    for b in range(len(trellis.table)):
        loglik, weights, first, moves = 0.0, *(np.zeros(part.shape[1:]) for part in counts[1:])
        for steps, sequence in example.sequences(b):
            paths, probs = exact_path_probs(*sequence)
            matrix = trellis.moves[steps] if len(trellis.moves) else 0 * steps
            loglik += exact_loglik(*sequence)
            np.add.at(first, paths[:, 0], probs)
            np.add.at(weights, (paths, trellis.rows[b % len(trellis.rows), steps]), probs[:, None])
            np.add.at(moves, (matrix[1:], paths[:, :-1], paths[:, 1:]), probs[:, None])
        assert trellis.loglik()[b] == pytest.approx(loglik, abs=1e-9)
        for found, expected in zip(counts, (loglik, weights, first, moves), strict=True):
            assert_allclose(found[b], expected, rtol=0, atol=1e-9)


def test_smoothed_probabilities_equal_enumeration(example):
    assert_allclose(example.trellis.smoothed(), example.stacked(exact_probs), rtol=0, atol=1e-9)


def probs_hiding(hidden):
    """Each step's state probabilities when the steps `hidden(t)` are taken as missing."""

    def answer(table, initial, transition):
        probs = np.empty(table.shape)
        for t in range(len(table)):
            masked = table.copy()
            masked[hidden(t)] = np.nan
            probs[t] = exact_probs(masked, initial, transition)[t]
        return probs

    return answer


def test_filtered_predicted_and_left_out_probabilities_equal_enumeration(example):
    trellis = example.trellis
    for found, hidden in [
        (np.exp(trellis.log_filtered()), lambda t: slice(t + 1, None)),
        (np.exp(trellis.log_predicted()), lambda t: slice(t, None)),
        (softmax(trellis.log_left_out(), axis=2), lambda t: t),
    ]:
        assert_allclose(found, example.stacked(probs_hiding(hidden)), rtol=0, atol=1e-9)


def test_viterbi_finds_a_likeliest_path_and_its_probability(example):
    path, scores = example.trellis.viterbi()
    for b in range(len(path)):
        for steps, sequence in example.sequences(b):
            paths, joint = enumerate_paths(*sequence)
            (own,) = joint[(paths == path[b, steps]).all(axis=1)]
            assert own == pytest.approx(joint.max(), abs=1e-9)
            assert scores[b, steps[-1]].max() == pytest.approx(joint.max(), abs=1e-9)


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize(("n_states", "lengths"), [(2, [5, 1, 3]), (5, [2, 3])])
def test_whole_paths_are_drawn_as_often_as_they_are_likely(n_states, lengths, features):
    example = random_example(n_states, lengths, features, n_sets=2)
    drawn = example.trellis.sample_paths(8_000, np.random.default_rng(1))
    for b in range(2):
        for steps, sequence in example.sequences(b):
            assert_frequencies(drawn[b::2, steps], *exact_path_probs(*sequence))


def test_drawing_some_steps_alone_gives_their_joint_distribution():
    example = random_example(2, [4, 2, 4], "varying", n_sets=1)
    drawn = example.trellis.sample_paths(8_000, np.random.default_rng(2), np.array([1, 3, 8, 9]))
    first, _, last = (sequence for _, sequence in example.sequences(0))
    joint = np.ones(1)
    for sequence, (early, late) in ((first, (1, 3)), (last, (2, 3))):
        paths, probs = exact_path_probs(*sequence)
        joint = np.kron(joint, np.bincount(2 * paths[:, early] + paths[:, late], probs))
    assert_frequencies(drawn, np.array(list(np.ndindex(2, 2, 2, 2))), joint)


@pytest.mark.parametrize("features", ["plain", "varying zeros"])
def test_the_chain_alone_restarts_in_each_sequence(features):
    example = random_example(3, [3, 2], features, n_sets=2)
    t = example.trellis
    drawn = run_chain(t.initial, t.transition, t.moves, t.ends, 8_000, np.random.default_rng(3))
    for b in range(2):
        for steps, (table, *chain) in example.sequences(b):
            assert_frequencies(drawn[b::2, steps], *exact_path_probs(0 * table, *chain))


@pytest.mark.parametrize(
    ("n_states", "lengths", "features"),
    [
        (2, [4_000, 1, 1_100], "plain"),
        (3, [4_000, 1, 1_100], "zeros underflow"),
        (3, [700, 300], "zeros varying"),
        (8, [700, 300], "rare-moves"),
        (70, [150, 40], "zeros"),
        # From 5,000 steps on, a kernel is compiled for the number of states.
        pytest.param(9, [4_000, 1, 1_100], "varying", marks=pytest.mark.slow),
    ],
)
def test_long_sequences_equal_log_space_loops(n_states, lengths, features):
    example = random_example(n_states, lengths, features, n_sets=1)
    trellis = example.trellis
    counts, smoothed, (path, scores) = trellis.counts(), trellis.smoothed(), trellis.viterbi()
    loglik = 0.0
    for steps, (table, initial, transition) in example.sequences(0):
        alpha, beta = log_messages(table, initial, transition)
        loglik += logsumexp(alpha[-1])
        assert_allclose(smoothed[0, steps], softmax(alpha + beta, axis=1), atol=1e-7)
        with np.errstate(divide="ignore"):
            best, moves = np.log(initial) + table[0], np.log(transition)
            own = path[0, steps]
            joint = np.log(initial[own[0]]) + table[np.arange(len(own)), own].sum()
        for t in range(1, len(steps)):
            best = (best[:, None] + moves[t]).max(axis=0) + table[t]
            joint += moves[t, own[t - 1], own[t]]
        assert [joint, scores[0, steps[-1]].max()] == pytest.approx([best.max()] * 2, rel=1e-11)
    assert [trellis.loglik()[0], counts.loglik[0]] == pytest.approx([loglik] * 2, rel=1e-11)
    assert counts.moves.sum() == pytest.approx(sum(lengths) - len(lengths))


def test_a_state_that_fades_slowly_can_still_come_back():
    # State 0 loses 5 nats a step, far past the smallest double, and then explains the end.
    table = np.array([[[-5.0, 0.0], [0.0, -5.0]]])
    rows = np.repeat([[0, 1]], [400, 800], axis=1).astype(np.int32)
    transition = np.array([[[[0.99, 0.01], [0.0, 1.0]]]])
    trellis = Trellis(table, rows, np.array([[1.0, 0.0]]), transition, NO_MOVES, np.array([1_200]))
    alpha, beta = log_messages(table[0].T[rows[0]], [1.0, 0.0], transition[0, 0])
    assert trellis.loglik()[0] == pytest.approx(logsumexp(alpha[-1]), abs=1e-8)
    assert_allclose(trellis.smoothed()[0], softmax(alpha + beta, axis=1), atol=1e-8)
    assert_array_equal(trellis.viterbi()[0], 0)


def test_impossible_data_spoils_only_its_own_parameter_set():
    example = random_example(2, [5], "plain")
    trellis = example.trellis
    trellis.rows[0] = [0, 0, 0, 1, 0]
    trellis.table[1, :, 1] = -np.inf
    expected = [exact_loglik(*next(example.sequences(b))[1]) for b in range(3)]
    assert expected[1] == -np.inf
    assert_allclose(trellis.loglik(), expected)
    with pytest.raises(ImpossibleDataError) as caught:
        trellis.smoothed()
    assert caught.value.step == 3


def test_viterbi_scores_of_the_market_example():
    """Liao (2021), section 2.4: random walk, bear and bull, on rise, rise, fall."""
    trellis = Trellis(
        np.log([[[0.5, 0.5], [0.25, 0.75], [0.8, 0.2]]]),
        np.array([[0, 0, 1]], dtype=np.int32),
        np.array([[0.35, 0.1, 0.55]]),
        np.array([[[[0.3, 0.1, 0.6], [0.4, 0.1, 0.5], [0.1, 0.2, 0.7]]]]),
        NO_MOVES,
        np.array([3]),
    )
    path, scores = trellis.viterbi()
    deltas = [[0.175, 0.025, 0.44], [0.02625, 0.022, 0.2464], [0.01232, 0.03696, 0.034496]]
    assert_allclose(np.exp(scores[0]), deltas)
    assert path.tolist() == [[2, 2, 1]]
