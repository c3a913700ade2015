"""The model that users describe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeshmm.binding.public import from_public, implied_categories, numbered_categories
from bayeshmm.binding.simulate import simulate
from bayeshmm.binding.structure import Structure
from bayeshmm.classical.health import check_fittable
from bayeshmm.display import Card
from bayeshmm.limits import check_cells
from bayeshmm.parallel import Workers
from bayeshmm.results import estimation, sampling
from bayeshmm.results.fit import Fit
from bayeshmm.results.frames import series_frame
from bayeshmm.results.notes import warn
from bayeshmm.results.options import fit_options, sampler_options
from bayeshmm.results.posterior import Posterior
from bayeshmm.seeds import Seed, seed_sequence
from bayeshmm.spec import Spec, whole_number

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False, eq=False)
class HMM(Spec):
    """A hidden Markov model: an immutable description, which holds no data.

    Parameters
    ----------
    emission : Family or dict
        A family, such as ``Poisson()``, or a dict from a column (or a tuple of columns) to one.
        Families are independent given the state.
    n_states : int or (int, int)
        A pair nests states: so many regimes, each with an inner chain of so many states, which
        restarts when the regime changes.
    initial : {"free", "stationary"} or array
        The distribution of each sequence's first state.
    transition : formula or boolean matrix, optional
        A formula such as ``"~ x"`` makes the log-odds of each move against staying depend on
        covariates: those of row t drive the move into row t. A matrix marks the allowed moves.
    sequence, time : str, optional
        The columns that label independent sequences, and times.
    step : str or number, optional
        The time between steps, such as ``"D"`` or ``1``, which makes absent times missing
        observations; or ``"row"`` to take rows as consecutive. Evenly spaced times need neither.
    known_states : str, optional
        A column that holds the state where it is known, and NaN elsewhere.
    order_by : str, optional
        The parameter that numbers the states, such as "sigma". The default is the first family's
        own key: the mean, for most.

    Examples
    --------
    >>> import bayeshmm as bh
    >>> fit = bh.HMM(bh.Poisson(), n_states=3).fit(bh.datasets.earthquakes(), random_seed=1)
    >>> round(fit.loglik, 3)
    -328.527
    """

    def fit(
        self,
        data: Any,
        *,
        method: str = "baum-welch",
        n_starts: int | None = None,
        start: Any = None,
        tol: float | None = None,
        max_iter: int = 10_000,
        step_size: int = 1,
        inner_iter: int = 10,
        random_seed: Seed = None,
        cores: int | None = None,
        executor: object = None,
        progressbar: bool | None = None,
    ) -> Fit:
        """Estimate the parameters by maximum likelihood.

        Parameters
        ----------
        data
            A list, array, Series or frame, or a list of these. NaN marks a missing value.
        method : {"baum-welch", "em-viterbi"}
            Baum-Welch skips gaps exactly. EM-Viterbi (Liao, 2021) fills them in as it goes.
        n_starts : int, optional
            The number of starting points. The default follows the size of the model and the data.
        start : dict, Dataset or Fit, optional
            Parameters to start from: the only start, unless `n_starts` asks for more.
        tol : float, optional
            Baum-Welch stops when a step gains less log-likelihood than this (default 1e-8), and
            EM-Viterbi when the parameters change by less in Frobenius norm (default 1e-7).
        max_iter : int
            The most EM steps in one run.
        step_size, inner_iter : int
            For EM-Viterbi: how many values are filled between refits, and the EM steps in each.
        random_seed : int or Generator, optional
        cores, executor, progressbar
            Threads to use (all cores by default), or a `concurrent.futures` executor or Dask
            `Client`. Neither changes the result.

        Warns
        -----
        FitWarning
            If EM did not converge, or a state collapsed, is nearly empty or mimics another.
        """
        search, em_viterbi = fit_options(
            Workers(cores, executor, progressbar),
            method,
            n_starts,
            tol,
            max_iter,
            step_size,
            inner_iter,
        )
        start = start.params if isinstance(start, Fit) else start
        seed = seed_sequence(random_seed)
        result = estimation.fit(self, self.read(data), search, seed, start, em_viterbi)
        warn(result._problems)
        return result

    def evaluate(self, data: Any, params: Any) -> Fit:
        """Apply given parameters to data, with the states in the order given.

        Parameters
        ----------
        data
            As in `fit`.
        params : dict or Dataset
            Arrays by name, like `Fit.params`. Derived ones, such as `stationary`, are ignored.
        """
        return estimation.evaluate(self, self.read(data), params)

    def simulate(
        self,
        params: Any,
        n_steps: int | Sequence[int] | None = None,
        *,
        covariates: Any = None,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """Draw a series from given parameters.

        Parameters
        ----------
        params : dict or Dataset
            As in `evaluate`.
        n_steps : int or sequence of int
            The length, or the length of each sequence. The default is that of `covariates`.
        covariates : DataFrame or dict, optional
            A row for each step, with every column that the model's formulas read.
        random_seed : int or Generator, optional

        Returns
        -------
        DataFrame
            The observations (called "y" if the model names no column) and the true `state`.
        """
        model, frame = self._blank_series(params, n_steps, covariates)
        panel = model.read(frame, model.columns or _unnamed_columns(self, params))
        categories = {**numbered_categories(self, params), **implied_categories(self, params)}
        structure, like = Structure.learn(model, panel, categories, everywhere=True)
        rng = np.random.default_rng(seed_sequence(random_seed))
        series = simulate(structure, from_public(structure, params), like, 1, rng, keep_gaps=False)
        return series_frame(structure, panel, [series]).droplevel("draw")

    def sample(
        self,
        data: Any,
        *,
        priors: Mapping[str, Any] | None = None,
        draws: int | None = None,
        tune: int = 500,
        chains: int = 4,
        target_accept: float | None = None,
        random_seed: Seed = None,
        cores: int | None = None,
        progressbar: bool | None = None,
        **nuts: Any,
    ) -> Posterior:
        """Sample the posterior with NUTS, the states summed out.

        The model is compiled once, and then serves any data of the same form. A quick run that
        narrowly fails its checks is repeated once: with smaller steps, unless `target_accept` is
        given, and if it mixed poorly four times as long and thinned, unless `draws` is given.

        Parameters
        ----------
        data
            As in `fit`.
        priors : dict, optional
            PyMC distributions by parameter, as in ``{"mu": pm.Gamma.dist(2, 0.1)}``. The defaults
            follow the data's scale and learn how sticky the chain is.
        draws, tune, chains : int
            Draws to keep from each chain (1,000), steps before them, and the number of chains.
        target_accept : float
            Higher values than the default 0.85 take smaller steps, which avoids divergences.
        random_seed : int or Generator, optional
        cores, progressbar
            How many chains run at once (all cores by default), which never changes the result.
        **nuts
            Settings for ``nutpie.sample``: `maxdepth`, `mindepth`, `adaptation`, `initial_step`
            and `max_energy_error`.

        Warns
        -----
        FitWarning
            If R-hat, the effective sample size or divergences cast doubt on the draws, or two
            states cannot be told apart.
        """
        panel, workers = self.read(data), Workers(cores, None, progressbar)
        sampler = sampler_options(workers, draws, tune, chains, target_accept, **nuts)
        result = sampling.sample(self, panel, sampler, priors, seed_sequence(random_seed))
        warn(result._problems)
        return result

    def to_pymc(self, data: Any, priors: Mapping[str, Any] | None = None) -> "pm.Model":
        """The PyMC model that `sample` uses, for any sampler or back end.

        Its states have no order: chains from ``pm.sample`` may number them differently.

        Parameters
        ----------
        data, priors
            As in `sample`.
        """
        panel = self.read(data)
        structure, observations = Structure.learn(self, panel)
        check_fittable(structure, observations)

        from bayeshmm.bayes import build, given_priors, inputs

        priors = given_priors.check(structure, priors)
        scales = sampling.prior_scales(structure, panel, observations)
        arrays = inputs.model_inputs(structure, observations, scales)
        return build.build(structure, arrays, priors, dynamic=False).model

    def _repr_html_(self) -> str:
        return Card("HMM", {name: repr(value) for name, value in self.config().items()}).html()

    def _blank_series(
        self, params: Any, n_steps: Any, covariates: Any
    ) -> tuple[Spec, pd.DataFrame]:
        """A frame of gaps with the wanted lengths, and the model that reads it."""
        frame = pd.DataFrame(covariates)
        if n_steps is None and covariates is None:
            raise ValueError("Give n_steps, or covariates with a row for each step.")
        wanted = len(frame) if n_steps is None else n_steps
        lengths = [whole_number("n_steps", n) for n in np.atleast_1d(wanted).tolist()]
        check_cells(sum(lengths) * self.total_states, "The simulation", "Ask for fewer steps.")
        if covariates is None:
            frame = pd.DataFrame(index=pd.RangeIndex(sum(lengths)))
        if len(frame) != sum(lengths):
            raise ValueError(
                f"covariates has {len(frame)} rows, but n_steps asks for {sum(lengths)}."
            )
        present = (*frame, *frame.index.names)
        sequence = self.sequence or ("sequence" if np.ndim(wanted) else None)
        if sequence is not None and sequence not in present:
            frame[sequence] = np.repeat(np.arange(len(lengths)), lengths)
        if self.time is not None and self.time not in present:
            frame[self.time] = np.concatenate([np.arange(n) for n in lengths])
        columns = self.columns or _unnamed_columns(self, params)
        frame[list(columns)] = np.nan
        step = self.step if self.time in present else None
        return Spec(
            **{**self.config(), "sequence": sequence, "step": step, "known_states": None}
        ), frame


def _unnamed_columns(model: Spec, params: Any) -> tuple[str, ...]:
    if "cov" not in params and "cov" not in model.emission.settings:
        return ("y",)
    if "column" in getattr(params, "coords", ()):
        return tuple(params["column"].values.tolist())
    width = np.shape(params["cov"] if "cov" in params else model.emission.settings["cov"])[-1]
    return tuple(f"y{index}" for index in range(width))
