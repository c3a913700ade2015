"""What a result says about itself when it is printed."""

from typing import Any

import numpy as np
import pandas as pd

from bayeshmm.display import Card, counted, with_intervals
from bayeshmm.parameters import take

_QUICK_CELLS = 2_000_000
"""Steps times states, past which a repr makes no pass over the data."""
_QUICK_VALUES = 2_000_000
_QUICK_PARAMS = 2_000
_MOST_STATES = 8
_PROB = 0.9


def result_card(result: Any) -> Card:
    """The model, the data, the main estimates by state, and the notes."""
    title = type(result).__name__
    facts = {"model": repr(result.model), "data": _data(result)}
    quick = result._panel.n_steps * result.n_states <= _QUICK_CELLS
    small = result._structure.n_params <= _QUICK_PARAMS
    small &= sum(value.size for value in result._values.values()) <= _QUICK_VALUES
    table, caption, notes = None, "See summary() and .notes.", (*result._problems, *result._remarks)
    try:
        facts |= _FACTS.get(title, _wald)(result, quick)
        # Wald intervals need to know which estimates are on the boundary, which takes a pass.
        if small and (quick or title != "Wald"):
            table, caption = _by_state(result), _caption(result)
        if small and quick:
            notes = result.notes
        elif table is not None:
            caption += " Estimates on the boundary are listed in .notes."
    except Exception as error:  # Printing an object is how its faults get looked into.
        notes = (*notes, f"Not everything could be computed. {error}")
    return Card(title, facts, table, caption, notes)


def _data(result: Any) -> str:
    panel, columns = result._panel, result._observations.columns()
    n_missing = sum(int(np.isnan(y).sum()) for y in columns)
    words = counted(panel.n_steps, "step")
    if panel.has_sequences:
        words += f" in {counted(len(panel.ends), 'sequence')}"
    return f"{words}, {counted(n_missing, 'value') if n_missing else 'none'} missing"


def _fit(fit: Any, quick: bool) -> dict[str, str]:
    outcome = "converged" if fit.converged else "not converged"
    method = "parameters as given" if fit.method == "given" else f"{fit.method}, {outcome}"
    score = counted(fit.n_params, "parameter")
    if quick or fit._known_loglik is not None:
        score = f"log-likelihood {fit.loglik:.3f}, {score}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}"
    return {"method": method, "fit": score}


def _bootstrap(boot: Any, _: bool) -> dict[str, str]:
    counts = boot.n_replicates, boot.n_complete, boot.n_failed
    return {"replicates": "{:,}: {:,} complete, {:,} failed".format(*counts)}


def _posterior(post: Any, _: bool) -> dict[str, str]:
    chains, draws = post._sample_shape
    divergences = counted(post.n_divergences, "divergence")
    return {"draws": f"{counted(chains, 'chain')} of {draws:,}, {divergences}"}


def _wald(*_: Any) -> dict[str, str]:
    return {"method": "Normal approximation, from the observed information"}


_FACTS = {"Fit": _fit, "Bootstrap": _bootstrap, "Posterior": _posterior}


def _caption(result: Any) -> str:
    what = "Estimates" if result._point is not None else "Medians"
    what += f" and {_PROB:.0%} intervals" * bool(result._sample_shape)
    what += f" for the first {_MOST_STATES} states" * (result.n_states > _MOST_STATES)
    what += ", at average covariates" * bool(result._structure.designs)
    return f"{what}. summary() has all the parameters."


def _by_state(result: Any) -> pd.DataFrame:
    """A column for each state: its emission parameters, and the probability of staying in it."""
    cells = with_intervals(result._table(_PROB, "eti"))
    states, rows = range(min(result.n_states, _MOST_STATES)), dict[str, dict[int, str]]()
    chain = {slot.name for slot in result._structure.chain.slots}
    chain |= set(result._structure.chain.derived(take(result._values, [0])))
    for name, cell in cells.items():
        variable, _, labels = str(name).partition("[")
        if variable in chain or variable.endswith("_effect"):
            continue
        if result._labelled[variable][0][:1] != ("state",):  # All states share it.
            rows[str(name)] = dict.fromkeys(states, cell)
        else:
            state, _, rest = labels[:-1].partition(", ")
            rows.setdefault(f"{variable}[{rest}]" if rest else variable, {})[int(state)] = cell
    rows["P(stay)"] = {state: cells.get(f"transition[{state}, {state}]", "0") for state in states}
    table = [[row.get(state, "fixed") for state in states] for row in rows.values()]
    return pd.DataFrame(table, list(rows), [f"state {state}" for state in states])
