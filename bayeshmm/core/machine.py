"""How the kernels are compiled, and an exponential that LLVM can vectorise."""

import math
from typing import Any

import numba
import numpy as np
from numba import extending, types

# No flag here assumes away NaN or infinity: -inf is an ordinary log-density.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract", "reassoc", "nsz"},
}
kernel = numba.njit(**_OPTIONS)
intrinsic: Any = extending.intrinsic  # Its stub leaves the typing context in the signature.
inlined = numba.njit(inline="always", error_model="numpy")

_LN2 = math.log(2.0)
_TAYLOR = tuple(1.0 / math.factorial(power) for power in range(12, -1, -1))


@intrinsic
def _float_from_bits(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.float64))

    return types.float64(types.int64), generate


@inlined
def vector_exp(x: float) -> float:
    """exp(x) for -700 < x < 700, in arithmetic alone: a call to libm would stop vectorisation."""
    exponent = np.rint(x * (1.0 / _LN2))
    remainder = x - exponent * _LN2
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * remainder + coefficient
    return series * _float_from_bits((np.int64(np.int32(exponent)) + 1023) << 52)


@inlined
def matrix_index(transition: np.ndarray, moves: np.ndarray, step: int) -> np.uint64:
    """Which matrix drives the move into `step`."""
    return np.uint64(moves[np.uint64(step)]) if len(transition) > 1 else np.uint64(0)
