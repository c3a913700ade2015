"""A model's log-density and gradient as one C function, cached on disk.

nutpie calls such a function without the GIL. The one that ``nutpie.compile_pymc_model`` builds
is compiled anew in every process; this one is stored under PyTensor's key for the graph.
"""

import ctypes
from collections.abc import Sequence
from hashlib import sha256
from math import prod
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray
from pytensor import In, Out, config
from pytensor.compile.maker import FunctionMaker
from pytensor.compile.mode import get_mode
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key
from pytensor.tensor import TensorVariable

_DOUBLES = types.CPointer(types.float64)
_SIGNATURE = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.CPointer(types.voidptr))

# To nutpie a positive status is a divergence, which the chain survives.
_SOURCE = """
def log_density(n, position, gradient, logp, data):
    x = carray(position, {size})
    shapes = carray(data[0], {n_axes}, np.int64)
    try:
        outputs = graph({arguments})
    except Exception:
        return 1
    logp[0] = outputs[0].item()
    i = 0
{copy_gradients}
    for i in range({size}):
        if not np.isfinite(gradient[i]):
            return 3
    return 0 if np.isfinite(logp[0]) else 4
"""
_COPY_GRADIENT = """
    for value in outputs[{}].flat:
        gradient[i] = value
        i += 1
"""


class PackedData:
    """Arrays laid out for the C function: the address of all their shapes, then each one's own."""

    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        shapes = np.array([n for array in arrays for n in array.shape], dtype=np.int64)
        self.arrays = [shapes, *arrays]  # The addresses are good only while these live.
        self.addresses = np.array([array.ctypes.data for array in self.arrays], dtype=np.uintp)


def compile_density(
    outputs: Sequence[TensorVariable],
    free: Sequence[TensorVariable],
    data: Sequence[TensorVariable],
    check_bounds: bool,
) -> Any:
    """Compile a log-density to the C signature that nutpie calls, or load it from disk.

    Parameters
    ----------
    outputs : sequence of TensorVariable
        The log-density, then its gradient in each free variable.
    free : sequence of TensorVariable
        Inputs of static shape, which lie end to end in the sampler's position.
    data : sequence of TensorVariable
        The other inputs, in the order in which `PackedData` will hold them.
    check_bounds : bool
        Whether an invalid parameter gives ``-inf``, or PyMC's checks are dropped.

    Returns
    -------
    numba.core.ccallback.CFunc
    """
    checks = (
        "local_check_parameter_to_ninf_switch" if check_bounds else "local_remove_check_parameter"
    )
    maker = FunctionMaker(
        [In(x) for x in (*free, *data)],
        [Out(x, borrow=True) for x in outputs],
        mode=get_mode("NUMBA").including(checks),
        on_unused_input="ignore",
    )
    graph, key = numba_funcify_and_cache_key(maker.fgraph)

    arguments, size, n_axes = [], 0, 0
    for x in free:
        start, size = size, size + prod(x.type.shape)
        arguments.append(f"x[{start}:{size}].reshape({x.type.shape})")
    for slot, x in enumerate(data, start=1):
        shape = "".join(f"shapes[{n_axes + axis}], " for axis in range(x.ndim))
        arguments.append(f"carray(data[{slot}], ({shape}), np.dtype('{x.dtype}'))")
        n_axes += x.ndim
    source = _SOURCE.format(
        size=size,
        n_axes=n_axes,
        arguments=", ".join(arguments),
        copy_gradients="".join(_COPY_GRADIENT.format(i) for i in range(1, len(outputs))),
    )

    if key is not None:
        key = sha256(f"{key} {config.numba__fastmath} {source}".encode()).hexdigest()
    # Numba imports a cached function's module by name when it loads it.
    names = {"__name__": __name__, "graph": graph, "carray": numba.carray, "np": np}
    function = compile_numba_function_src(source, "log_density", names, cache_key=key)
    return numba.cfunc(_SIGNATURE, cache=key is not None and config.numba__cache)(function)


def evaluate(
    density: Any, positions: NDArray[np.float64], data: PackedData
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Call a compiled density on each row: ``-inf`` unless value and gradient are both finite."""
    n, size = positions.shape
    logp, gradients = np.full(n, -np.inf), np.zeros((n, size))
    as_row, value = (ctypes.c_double * size).from_buffer, ctypes.c_double()
    addresses = data.addresses.ctypes.data_as(ctypes.POINTER(ctypes.c_void_p))
    for i in range(n):
        if density.ctypes(size, as_row(positions[i]), as_row(gradients[i]), value, addresses) == 0:
            logp[i] = value.value
    return logp, gradients


@numba.cfunc(
    types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr),
    cache=True,
)
def copy_position(n: int, n_stored: int, position: Any, stored: Any, data: Any) -> int:
    """Store a draw as it is: nutpie's hook for deriving values, which is done in bulk instead."""
    for i in range(n):
        stored[i] = position[i]
    return 0
