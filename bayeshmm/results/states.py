"""The questions about hidden states."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayeshmm.limits import BATCH_CELLS, check_cells
from bayeshmm.parallel import checkpoint
from bayeshmm.parameters import Params, n_sets, take
from bayeshmm.results.base import Base, explains_impossible_data, one_of
from bayeshmm.seeds import Seed, seed_sequence
from bayeshmm.spec import whole_number


class States(Base):
    """The questions about hidden states."""

    @explains_impossible_data
    def state_probs(
        self, kind: str = "smoothed", *, level: str = "state", include_absent: bool = False
    ) -> pd.DataFrame:
        """The probability of each state at each row, averaged over any draws.

        Parameters
        ----------
        kind : {"smoothed", "filtered", "predicted"}
            Given all the data, the data up to and including the row, or earlier rows alone.
        level : {"state", "regime", "substate"}
            For nested states, where ``state = regime * n_states[1] + substate``.
        include_absent : bool
            Give every step, indexed by sequence and time, in place of every input row.

        Returns
        -------
        DataFrame
            A column for each state, on the input's index.
        """
        kind = one_of("kind", kind, ("smoothed", "filtered", "predicted"))
        level, labels = self._level(level)
        probs = self._mean_probs(kind)
        if level != "state":
            probs = probs @ (labels[:, None] == np.arange(labels.max() + 1))
        values, index = self._by_row(probs, include_absent)
        return pd.DataFrame(values, index, pd.RangeIndex(probs.shape[1], name=level), copy=False)

    @explains_impossible_data
    def viterbi(self, *, level: str = "state", include_absent: bool = False) -> pd.Series:
        """The likeliest path of states.

        Paths cannot be averaged, so a result with draws decodes at their centre, and says so in
        ``attrs["decoded_at"]``. `sample_states` shows the uncertainty.

        Parameters
        ----------
        level, include_absent
            As in `state_probs`.

        Returns
        -------
        Series
            On the input's index.
        """
        level, labels = self._level(level)
        path = self._likeliest_path()[0]
        path = path if level == "state" else labels[path]
        series = pd.Series(*self._by_row(path, include_absent), name=level, copy=False)
        if n_sets(self._draws) > 1:
            series.attrs["decoded_at"] = f"the centre of {n_sets(self._draws):,} draws"
        return series

    @explains_impossible_data
    def sample_states(
        self,
        n: int,
        *,
        level: str = "state",
        include_absent: bool = False,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """Whole state paths, drawn given the data. With draws, each has its own parameters.

        Parameters
        ----------
        n : int
        level, include_absent
            As in `state_probs`.
        random_seed : int or Generator, optional

        Returns
        -------
        DataFrame
            A row for each path, and a column for each input row.
        """
        labels = self._level(level)[1]
        rng = np.random.default_rng(seed_sequence(random_seed))
        paths = np.vstack([
            labels[self._trellis(params).sample_paths(count, rng)]
            for params, count in self._sampled_sets(n, self._panel.n_steps, rng)
        ])  # fmt: skip
        values, index = self._by_row(paths.T, include_absent)
        return pd.DataFrame(values.T, pd.RangeIndex(n, name="draw"), index, copy=False)

    def _mean_probs(self, kind: str) -> np.ndarray:
        total = None
        for _, trellis in self._batches():
            if kind == "smoothed":
                probs = trellis.smoothed()
            else:
                probs = np.exp(
                    trellis.log_filtered() if kind == "filtered" else trellis.log_predicted()
                )
            part = probs[0] if len(probs) == 1 else probs.sum(axis=0)
            total = part if total is None else np.add(total, part, out=total)
        n = n_sets(self._draws)
        return np.asarray(total) if n == 1 else np.asarray(total) / n

    def _likeliest_path(self) -> tuple[np.ndarray, np.ndarray]:
        """The path, and (T, K) log probabilities of the best path to each state."""
        trellis = self._trellis(self._centre)
        path, scores = trellis.viterbi()
        if not np.isfinite(scores[0, trellis.ends - 1, path[0, trellis.ends - 1]]).all():
            trellis.require_possible()
        return path[0], scores[0]

    def _sampled_sets(
        self, n: int, n_kept: int, rng: np.random.Generator
    ) -> Iterator[tuple[Params, int]]:
        """Parameter sets for `n` joint draws of `n_kept` values, and how many each batch makes."""
        n = whole_number("n", n)
        check_cells(n * n_kept, f"{n:,} draws of {n_kept:,} values", "Ask for fewer at a time.")
        available = n_sets(self._draws)
        chosen = np.resize(rng.permutation(available), n)
        for sets in self._encoded.batches(n, BATCH_CELLS * (4 if available == 1 else 1)):
            checkpoint()
            params = self._draws if available == 1 else take(self._draws, chosen[sets])
            yield params, sets.stop - sets.start

    def _level(self, level: str) -> tuple[str, np.ndarray]:
        """The level's name, and each state's label at it."""
        level, states = (
            one_of("level", level, ("state", "regime", "substate")),
            np.arange(self.n_states),
        )
        if level == "state":
            return level, states
        if not self.model.nested:
            raise ValueError(f"level={level!r} needs nested states, as in n_states=(2, 3).")
        return level, np.divmod(states, self.model.n_states[1])[level == "substate"]

    def _by_row(self, values: np.ndarray, include_absent: bool) -> tuple[np.ndarray, pd.Index]:
        return (values, self._panel.step_index()) if include_absent else self._panel.per_row(values)
