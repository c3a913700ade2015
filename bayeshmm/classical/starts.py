"""Starting points. Each is the M-step after a rough guess at which state is active when."""

import numpy as np

from bayeshmm.binding.block import Block
from bayeshmm.binding.cells import Cells, Observations
from bayeshmm.classical.problem import Problem
from bayeshmm.families.statistics import Weights
from bayeshmm.parameters import CONSTRAINTS, Params, join, n_sets, normalise, take


class Starts:
    """Draws varied starting points, as many for each of the problem's series as for any other."""

    def __init__(
        self, problem: Problem, observations: Observations, rng: np.random.Generator
    ) -> None:
        self.problem, self.rng = problem, rng
        self.n_states = problem.structure.n_states
        self.features, self.appeal = _features(problem, observations, rng)
        self.n_series = self.features.shape[1]

    @np.errstate(all="ignore")
    def fresh(self, n: int) -> Params:
        """`n` starts for each series in turn. The first splits its values at equal quantiles."""
        series, number = np.divmod(np.arange(self.n_series * n), n)
        batches = self.problem.data.batches(len(series))
        return join([self._draw(series[sets], number[sets]) for sets in batches])

    def _draw(self, series: np.ndarray, number: np.ndarray) -> Params:
        rng, n, k, data = self.rng, len(series), self.n_states, self.problem.data.series(series)
        feature = rng.choice(len(self.features), size=n, p=self.appeal)
        cuts = rng.dirichlet(np.full(k, 1.5), size=n).cumsum(axis=1)
        names = rng.permuted(np.tile(np.arange(k), (n, 1)), axis=1)
        # Constraints that tell states apart mostly number them in order of size or of time.
        names[number % 2 == 0] = np.arange(k)
        blur = 10 ** rng.uniform(-3.0, -0.5, size=(n, 1, 1))
        first = number == 0
        feature[first], cuts[first], blur[first] = 0, np.arange(1, k + 1) / k, 0.01
        values = self.features[feature, series]
        band = sum((values > cut[:, None] for cut in cuts.T[:-1]), np.zeros(values.shape, int))
        labels = np.take_along_axis(names, band, axis=1)
        if data.known is not None:
            known = np.take_along_axis(data.known, data.rows, axis=1)
            labels = np.where(known >= 0, known, labels)

        slot = np.arange(n)[:, None] * k + labels
        cell = (slot * data.n_rows + data.rows).ravel()
        visits = np.bincount(cell, minlength=n * k * data.n_rows).reshape(n, k, data.n_rows)
        weights = visits + blur / k * visits.sum(axis=1, keepdims=True)
        moves = np.bincount((slot[:, :-1] * k + labels[:, 1:]).ravel(), minlength=n * k * k)

        params = data.structure.chain.from_matrix(
            np.full((n, k), 1 / k), self._transitions(moves.reshape(n, k, k), number)
        )
        for block, cells, where in zip(data.structure.blocks, data.cells, data.where, strict=True):
            params.update(_emission_start(block, cells, Weights(weights[..., where]), rng))
        return self.problem.repair(params)

    def _transitions(self, moves: np.ndarray, number: np.ndarray) -> np.ndarray:
        """In turn: the moves of the guess itself, a sticky chain, and any chain at all."""
        n, k = moves.shape[:2]
        anything = self.rng.dirichlet(np.full(k, 0.7), size=(n, k)) + 1e-3
        stay = self.rng.uniform(0.5, 0.97, size=(n, k, 1))
        kinds = np.stack([moves + 0.5, stay * np.eye(k) + (1 - stay) * anything, anything])
        return normalise(kinds[number % 3, np.arange(n)])

    def near(self, leaders: Params, n: int) -> Params:
        """`n` variations on each series' leaders: a state replaced, split or swapped, or none.

        The chain is always shaken, and least of all in the first variation on each leader.
        """
        rng, k, slots = self.rng, self.n_states, self.problem.slots
        sets, n_leaders = np.arange(self.n_series * n), n_sets(leaders) // self.n_series
        series, number = np.divmod(sets, n)
        params, fresh = take(leaders, series * n_leaders + number % n_leaders), self.fresh(n)
        move = np.where(number < n_leaders, 3, rng.integers(4, size=len(sets)))
        shake = np.where(number < n_leaders, 0.01, rng.uniform(0.02, 0.7, size=len(sets)))
        target, source = rng.permuted(np.tile(np.arange(k), (len(sets), 1)), axis=1)[:, [0, -1]].T
        chain_names = {slot.name for slot in self.problem.structure.chain.slots}
        for name, value in params.items():
            shape = (-1,) + (1,) * (value.ndim - 1)
            if name in chain_names:
                share = 1.0 if name == "initial" else shake.reshape(shape)
                params[name] = (1 - share) * value + share * fresh[name]
            elif not slots[name].shared:
                own, other, new = (
                    value[sets, target],
                    value[sets, source],
                    fresh[name][sets, source],
                )
                options = np.stack([new, 0.8 * other + 0.2 * new, other, own])
                value[sets, target] = options[move, sets]
                value[sets[move == 2], source[move == 2]] = own[move == 2]
        return self.problem.repair(params)


def move_inside(problem: Problem, params: Params, share: float) -> Params:
    """Mix each vector of probabilities with a uniform one, since EM can hardly leave a zero."""
    inside = dict(params)
    for name, slot in problem.slots.items():
        if slot.constraint.name == "simplex" and slot.free.any():
            inside[name] = (1 - share) * params[name] + share * normalise(slot.free + 1e-300)
        elif slot.constraint.name == "probability":
            inside[name] = (1 - share) * params[name] + share / 2
        elif slot.constraint.name == "non-negative":
            inside[name] = np.maximum(params[name], 1e-3 * share * params[name].max())
    return problem.repair(inside)


def _emission_start(
    block: Block, cells: Cells, weights: Weights, rng: np.random.Generator
) -> Params:
    n = len(weights.array)
    params = {name: np.zeros((n, *slot.shape)) for name, slot in block.slots.items()}
    guess = block.family.start(cells.y, weights, rng, **block.resolve(params, cells))
    for parameter in block.family.parameters:
        name, constraint = block.slot_name(parameter), CONSTRAINTS[parameter.constraint]
        design = block.designs.get(parameter.name)
        shape = n, block.n_states, 1, *params[name].shape[2 + (design is not None) :]
        value = np.broadcast_to(guess[parameter.name], shape)[:, :, 0]
        if parameter.name in block.family.shared:
            value = np.repeat(value.mean(axis=1, keepdims=True), block.n_states, axis=1)
        if design is None:
            params[name] = value.copy()
        else:
            params[name][..., 0] = constraint.link(value) - design.typical_offset
    return params


def _features(
    problem: Problem, observations: Observations, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """(F, B, T) quantities in [0, 1] whose bands may be states, and how often to try each."""
    n_steps = observations.n_steps
    short, long = 2, max(4, min(n_steps // 20, 25))
    features, appeal = [], []
    for block, cells in zip(problem.structure.blocks, observations.cells, strict=True):
        for column in range(len(block.columns)):
            y = cells.column(column)[:, 0]
            seen = ~np.isnan(y[0])
            lines = [block.family.to_line(y[:, seen])]
            if block.family.support == "label":
                codes = lines[0].astype(int)
                lines += [rng.random(codes.max() + 1)[codes] for _ in range(3)]
            elif cells.lags is not None:  # Under autoregression, states show in the changes.
                lines.append(np.diff(lines[0], prepend=lines[0][:, :1]))
            for line in lines:
                value = np.zeros(y.shape)
                value[:, seen] = line - np.median(line, axis=1, keepdims=True)
                # Rounding keeps ties tied whatever the data's units are.
                value = np.round(value / (np.ptp(value, axis=1, keepdims=True) + 1e-300), 9)
                means = [_local_mean(value, seen, reach) for reach in (short, long)]
                spreads = [_local_mean(np.abs(value), seen, reach) for reach in (0, short, long)]
                scaled = value - value.min(axis=1, keepdims=True)
                features += [_ranks(value), scaled, *map(_ranks, means + spreads)]
                appeal += [share / len(lines) for share in (3.0, 2.0, 2.0, 1.0, 0.7, 0.7, 0.5)]
    features.append(np.broadcast_to(np.arange(n_steps) / n_steps, features[0].shape))
    appeal.append(sum(appeal) * (0.06 if problem.structure.chain.allowed is None else 0.6))
    return np.array(features), normalise(np.array(appeal))


def _local_mean(value: np.ndarray, seen: np.ndarray, reach: int) -> np.ndarray:
    steps = np.arange(len(seen))
    after, before = np.minimum(steps + reach + 1, len(seen)), np.maximum(steps - reach, 0)
    sums = np.cumulative_sum(value, axis=1, include_initial=True)
    counts = np.cumulative_sum(seen, include_initial=True)
    means = (sums[:, after] - sums[:, before]) / np.maximum(counts[after] - counts[before], 1)
    return np.round(means, 7)


def _ranks(value: np.ndarray) -> np.ndarray:
    ranks, n = np.empty(value.shape), value.shape[1]
    np.put_along_axis(ranks, np.argsort(value, kind="stable"), (np.arange(n) + 0.5) / n, axis=1)
    return ranks
