"""The K by K arithmetic of one step, on several states at a time.

Numba leaves short loops scalar, so these name the vector instructions themselves, and LLVM lowers
them to whatever the processor has. Reads stop at the end of a row. Writes do not, and so go only
to the padded arrays of `stack_vector` and `stack_matrix`.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from bayeshmm.core.machine import inlined, intrinsic

_MOST_LANES = 8
# Not "contract": a chain of additions is quicker than a chain of fused multiply-adds.
_FLAGS = ("reassoc", "nsz")
_INT32 = ir.IntType(32)


class _Lanes(types.Type):
    """Numba's type for the doubles of one register, given the type of the `states` token."""

    def __init__(self, states: types.Type) -> None:
        self.n_states = states.count if isinstance(states, types.UniTuple) else 0
        # Up to three states, shuffling lanes costs more than it saves.
        self.width = {1: 1, 2: 1, 3: 1, 4: 4}.get(self.n_states, _MOST_LANES)
        self.vector = ir.VectorType(ir.DoubleType(), self.width)
        super().__init__(f"Lanes({self.n_states})")

    def spread(self, builder: Any, value: Any) -> Any:
        """The same value in every lane."""
        blank = ir.Constant(ir.VectorType(value.type, self.width), None)
        single = builder.insert_element(blank, value, _INT32(0))
        return builder.shuffle_vector(single, single, ir.VectorType(_INT32, self.width)(None))

    def address(self, context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
        """Where the lanes that start at an array's entry are."""
        array = context.make_array(kind)(context, builder, array)
        index = cgutils.unpack_tuple(builder, index)
        entry = cgutils.get_item_pointer(context, builder, kind, array, index)
        return builder.bitcast(entry, self.vector.as_pointer())


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


@intrinsic
def _width(typing_context: Any, states: Any) -> Any:
    width = _Lanes(states).width
    return types.intp(states), lambda context, *_: context.get_constant(types.intp, width)


@intrinsic
def _load(typing_context: Any, states: Any, array: Any, index: Any, n_left: Any) -> Any:
    """The entries from `index` on, with zeros after the first `n_left`."""
    lanes = _Lanes(states)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = lanes.spread(builder, args[3])
        inside = builder.icmp_signed("<", left.type(list(range(lanes.width))), left)
        address = lanes.address(context, builder, array, args[1], args[2])
        given = [address, _INT32(8), inside, lanes.vector(None)]
        kind = ir.FunctionType(lanes.vector, [value.type for value in given])
        name = f"llvm.masked.load.v{lanes.width}f64.p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)

    return lanes(states, array, index, types.intp), generate


@intrinsic
def _store(typing_context: Any, lanes: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[0], lanes.address(context, builder, array, args[1], args[2]), align=8)
        return context.get_dummy_value()

    return types.none(lanes, array, index), generate


def _lane_by_lane(build: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation whose second argument may also be a single number."""

    @intrinsic
    def operation(typing_context: Any, lanes: Any, other: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            second = args[1] if other == lanes else lanes.spread(builder, args[1])
            return build(builder, args[0], second)

        return lanes(lanes, other), generate

    return operation


_plus = _lane_by_lane(lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS))
_times = _lane_by_lane(lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS))
_larger = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def _stack_pointer(typing_context: Any, length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.alloca(ir.DoubleType(), size=args[0])
        pointer.align = 8 * _MOST_LANES
        return pointer

    return types.CPointer(types.float64)(types.intp), generate


@inlined
def _padded(states: Any) -> int:
    return (len(states) + _width(states) - 1) // _width(states) * _width(states)


@inlined
def stack_vector(states: Any) -> np.ndarray:
    """An uninitialised, padded vector that lives until the calling kernel returns."""
    return numba.carray(_stack_pointer(_padded(states)), len(states))


@inlined
def stack_matrix(states: Any) -> np.ndarray:
    """The same for a stack of one square matrix."""
    n, padded = len(states), _padded(states)
    return numba.carray(_stack_pointer(n * padded), (1, n, padded))


@inlined
def product(states: Any, vector: np.ndarray, stack: np.ndarray, g: Any, out: np.ndarray) -> None:
    """out[j] = sum over i of vector[i] * stack[g, i, j]."""
    n = len(states)
    for j in range(0, n, _width(states)):
        total = _times(_load(states, stack, (g, 0, j), n - j), vector[0])
        for i in range(1, n):
            total = _plus(total, _times(_load(states, stack, (g, i, j), n - j), vector[i]))
        _store(total, out, (j,))


@inlined
def best_sum(states: Any, vector: np.ndarray, stack: np.ndarray, g: Any, out: np.ndarray) -> None:
    """out[j] = maximum over i of vector[i] + stack[g, i, j]."""
    n = len(states)
    for j in range(0, n, _width(states)):
        best = _plus(_load(states, stack, (g, 0, j), n - j), vector[0])
        for i in range(1, n):
            best = _larger(_plus(_load(states, stack, (g, i, j), n - j), vector[i]), best)
        _store(best, out, (j,))


@inlined
def add_outer(states: Any, vector: np.ndarray, rows: np.ndarray, t: Any, out: np.ndarray) -> None:
    """out[0, i, j] += vector[i] * rows[t, j]."""
    n = len(states)
    for j in range(0, n, _width(states)):
        row = _load(states, rows, (t, j), n - j)
        for i in range(n):
            before = _load(states, out, (0, i, j), _MOST_LANES)
            _store(_plus(before, _times(row, vector[i])), out, (0, i, j))
