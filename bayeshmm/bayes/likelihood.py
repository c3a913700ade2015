"""The likelihood as a PyTensor operation: the Numba kernel on Numba, the scan elsewhere."""

from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import optdb
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, FunctionGraph, Op, graph_replace
from pytensor.graph.rewriting.basic import dfs_rewriter, get_active_mode, node_rewriter
from pytensor.link.numba.dispatch.basic import (
    numba_njit,
    register_funcify_and_cache_key,
)
from pytensor.link.numba.linker import NumbaLinker
from pytensor.tensor import TensorLike, TensorVariable
from pytensor.tensor.blockwise import Blockwise

from bayeshmm.bayes.scan import safe_log, scan_loglik
from bayeshmm.core import passes
from bayeshmm.core.passes import expected_counts, state_token

__all__ = ["ForwardBackward", "hmm_loglik", "safe_log", "stationary_distribution"]

# Positions of table, log_initial and log_transition among the inputs.
_DIFFERENTIABLE = (0, 2, 3)


def hmm_loglik(
    table: TensorLike,
    rows: TensorLike,
    log_initial: TensorLike,
    log_transition: TensorLike,
    moves: TensorLike,
    ends: TensorLike,
) -> TensorVariable:
    """Build the log-likelihood of a hidden Markov model, with the states summed out.

    `bayeshmm.bayes.scan.scan_loglik` defines the result. On the Numba back end one call of the
    forward-backward kernel gives the same value and its gradient. Extra leading axes on any
    argument are batch axes.

    Parameters
    ----------
    table : tensor_like, shape (K, U)
        Each state's log-density at each distinct row of data. May hold ``-inf``.
    rows : tensor_like of int, shape (T,)
        Each step's column of `table`. A missing step points at a column of zeros.
    log_initial : tensor_like, shape (K,)
        Log-probabilities of a sequence's first state; see `safe_log`.
    log_transition : tensor_like, shape (G, K, K)
        Log-probabilities of moving from the row's state to the column's.
    moves : tensor_like of int, shape (T,)
        Which matrix drives the move into each step. Ignored at a sequence's first step, and may
        be empty when there is one matrix.
    ends : tensor_like of int, shape (S,)
        The exclusive end of each sequence; the last is T.

    Returns
    -------
    TensorVariable
        The log-likelihood of all sequences: ``-inf``, with a zero gradient, for impossible data.
    """
    inputs = [
        pt.as_tensor(x).astype(dtype)
        for x, dtype in zip(
            (table, rows, log_initial, log_transition, moves, ends),
            ("float64", "int32", "float64", "float64", "int32", "int64"),
            strict=True,
        )
    ]
    extra = [x.ndim - ndim for x, ndim in zip(inputs, (2, 1, 1, 3, 1, 1), strict=True)]
    if min(extra) < 0:
        raise ValueError(
            "Expected table (K, U), rows (T,), log_initial (K,), log_transition (G, K, K), "
            f"moves (T,) and ends (S,), but got shapes {[x.type.shape for x in inputs]}."
        )
    op = Blockwise(ForwardBackward()) if any(extra) else ForwardBackward()
    loglik: Any = op.make_node(*inputs).outputs[0]
    return loglik


def stationary_distribution(transition: TensorLike) -> TensorVariable:
    """Build the distribution that a transition matrix leaves unchanged.

    Parameters
    ----------
    transition : tensor_like, shape (..., K, K)
        Rows of probabilities, for a chain with a single stationary distribution.

    Returns
    -------
    TensorVariable, shape (..., K)
    """
    matrix = pt.as_tensor(transition).astype("float64")
    n_states = matrix.type.shape[-1] or matrix.shape[-1]
    # Not `solve`: PyTensor takes a constant 2 x 2 system for tridiagonal, and then fails on it.
    solution = pt.sum(pt.linalg.inv(pt.eye(n_states) - matrix + 1), axis=-2)
    # Rounding can leave a transient state just below zero.
    return pt.maximum(solution, 0.0)


class ForwardBackward(Op):
    """The log-likelihood and its gradients in the table, log initial and log transition.

    The gradients are outputs, so a value and its gradient share one pass. The scan is built only
    when a back end or a second derivative needs it, which keeps it out of Numba's start-up time.
    """

    __props__ = ()
    gufunc_signature = "(k,u),(t),(k),(g,k,k),(m),(s)->(),(k,u),(k),(g,k,k)"

    def make_node(self, *inputs: Any) -> Apply:
        gradients = [inputs[i].type() for i in _DIFFERENTIABLE]
        return Apply(self, inputs, [pt.dscalar(), *gradients])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(), *(shapes[i] for i in _DIFFERENTIABLE)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i in _DIFFERENTIABLE] * len(node.outputs) for i in range(len(node.inputs))]

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        # Reached when PyTensor folds constants, or runs a graph without rewriting it.
        for cell, result in zip(output_storage, _kernel(None)(*inputs), strict=True):
            cell[0] = result

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        used = [i for i, c in enumerate(cotangents) if not isinstance(c.type, DisconnectedType)]
        if used == [0]:
            gradients: Any = [cotangents[0] * gradient for gradient in outputs[1:]]
        else:
            copies = [x.copy() for x in inputs]
            scanned = _scan_outputs(copies)
            gradients = pt.grad(
                None,
                [copies[i] for i in _DIFFERENTIABLE],
                known_grads={scanned[i]: cotangents[i] for i in used},
                consider_constant=copies,
            )
        by_input = dict(zip(_DIFFERENTIABLE, gradients, strict=True))
        return [by_input.get(i, disconnected_type()) for i in range(len(inputs))]


def _scan_outputs(inputs: Sequence[TensorVariable]) -> list[Any]:
    """Build the outputs of `ForwardBackward` from the scan, on inputs unrelated to each other."""
    loglik = scan_loglik(*inputs)
    wrt = [inputs[i] for i in _DIFFERENTIABLE]
    gradients: Any = pt.grad(loglik, wrt)
    return [loglik, *gradients]


@node_rewriter([ForwardBackward, Blockwise])
def _expand_to_scan(fgraph: FunctionGraph, node: Any) -> Any:
    """Put the scan in the operation's place on every back end but Numba."""
    op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
    if not isinstance(op, ForwardBackward):
        return None
    if isinstance(get_active_mode(fgraph).linker, NumbaLinker):
        return None
    n_batch = node.outputs[0].ndim
    core: list[Any] = [pt.tensor(dtype=x.dtype, shape=x.type.shape[n_batch:]) for x in node.inputs]
    scanned = _scan_outputs(core)
    if op is node.op:
        return graph_replace(scanned, dict(zip(core, node.inputs, strict=True)))
    # One batched operation round the whole graph: JAX cannot batch a bare scan's gradient.
    return Blockwise(OpFromGraph(core, scanned), node.op.signature)(*node.inputs)


# Just after the first merge, so that a value and its gradient share one scan as well.
optdb.register(
    "bayeshmm_expand_to_scan",
    dfs_rewriter(_expand_to_scan),
    "minimum_compile",
    position=0.05,
)


@cache
def _kernel(n_states: int | None) -> Callable[..., Any]:
    """Wrap the kernel for a number of states known at compile time, or for any."""
    fixed = n_states is not None
    token = state_token(n_states or 1)

    def forward_backward(
        table: Any,
        rows: Any,
        log_initial: Any,
        log_transition: Any,
        moves: Any,
        ends: Any,
    ) -> Any:
        states = token if fixed else np.empty(len(log_initial))
        k = len(states)
        # The kernel does not check its indices.
        if len(table) != k or len(log_initial) != k or log_transition.shape[1:] != (k, k):
            raise ValueError("The emission, initial and transition differ in number of states.")
        if len(ends) == 0 or ends[-1] != len(rows):
            raise ValueError("The sequences' lengths do not add up to the number of steps.")
        if len(log_transition) != 1 and len(moves) != len(rows):
            raise ValueError("With several transition matrices, every step must name one.")
        loglik, weights, first, counts = expected_counts(
            states,
            np.ascontiguousarray(table),
            np.ascontiguousarray(rows),
            np.exp(np.ascontiguousarray(log_initial)),
            np.exp(np.ascontiguousarray(log_transition)),
            np.ascontiguousarray(moves),
            np.ascontiguousarray(ends),
        )
        return np.array(loglik), weights, first, counts

    return forward_backward


@cache
def _source_hash() -> str:
    """Hash the sources that end up in compiled graphs: PyTensor's cache cannot see them change."""
    files = [*sorted(Path(passes.__file__).parent.glob("*.py")), Path(__file__)]
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@register_funcify_and_cache_key(ForwardBackward)
def _numba_forward_backward(op: Op, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], str]:
    table, _, log_initial, log_transition, _, _ = (x.type.shape for x in node.inputs)
    n_states = table[0] or log_initial[0] or log_transition[1] or log_transition[2]
    key = sha256(f"{op} {n_states} {_source_hash()}".encode()).hexdigest()
    return numba_njit(_kernel(n_states), fastmath=False), key
