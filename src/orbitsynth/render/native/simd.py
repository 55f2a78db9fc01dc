"""Operations on eight float32 lanes at once, since LLVM does not vectorise the traversal by itself.

The body of each function is its form for one lane, which CUDA compiles. The CPU uses the overloads.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from orbitsynth.arrays import Floats
from orbitsynth.render.native.compilation import RAY_FUNCTIONS

SIMD_WIDTH = 8
_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)


class _LanesType(types.Type):
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _LanesType) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _LanesType("float32x8")


def get_simd_width() -> int:
    """Return the number of lanes that `load_lanes` loads."""
    return 1


def load_lanes(values: Floats, index: int) -> Any:
    """Return the consecutive `values` from `index`."""
    return values[index]


def get_lane(lanes: Any, index: int) -> Any:
    """Return one of `lanes`."""
    return lanes


def compare_lanes(a: Any, b: Any) -> int:
    """Return a bit mask of the lanes in which `a` < `b`."""
    return 1 if a < b else 0


def find_lowest_bit(mask: int) -> int:
    """Return the index of the lowest set bit of an 8-bit `mask`, by a de Bruijn sequence."""
    return (0x56374210 >> (((mask & -mask) * 0x17 >> 3) & 28)) & 7


def select_max(a: Any, b: Any) -> Any:
    """Return the greater value in one instruction, which `max` cannot, since it handles NaN."""
    return a if a > b else b


def select_min(a: Any, b: Any) -> Any:
    """Return the lesser value in one instruction."""
    return a if a < b else b


RAY_FUNCTIONS.extend(
    [get_simd_width, load_lanes, get_lane, compare_lanes, find_lowest_bit, select_max, select_min]
)


def _broadcast(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), SIMD_WIDTH)(None))


def _define_elementwise(
    function: Any, build: Callable[..., Any], result_type: Any = _LANES
) -> None:
    """Implement `function` as `build(builder, a, b)` for lanes with other lanes or with a float32."""
    operands = [(_LANES, _LANES), (_LANES, types.float32), (types.float32, _LANES)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return build(builder, *(_broadcast(builder, value) for value in arguments))

    type_callable(function)(lambda _: lambda a, b: result_type if (a, b) in operands else None)
    for pair in operands:
        lower_builtin(function, *pair)(generate)


def _build_mask(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(SIMD_WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _build_selection(comparison: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


for _name in ("add", "sub", "mul", "truediv"):
    _instruction = getattr(ir.IRBuilder, "f" + _name.removeprefix("true"))
    _define_elementwise(getattr(operator, _name), partial(_instruction, flags=["contract"]))
_define_elementwise(compare_lanes, _build_mask, types.int64)
for _function, _comparison in ((select_max, ">"), (select_min, "<")):
    _define_elementwise(_function, partial(_build_selection, _comparison))
    type_callable(_function)(lambda _: lambda a, b: a if a == b == types.float32 else None)
    lower_builtin(_function, types.float32, types.float32)(
        lambda _, builder, signature, values, comparison=_comparison: _build_selection(
            comparison, builder, *values
        )
    )

type_callable(get_simd_width)(lambda _: lambda: types.int64)
type_callable(load_lanes)(lambda _: lambda values, index: _LANES)
type_callable(get_lane)(lambda _: lambda lanes, index: types.float32)
type_callable(find_lowest_bit)(lambda _: lambda mask: types.int64)
lower_builtin(find_lowest_bit, types.int64)(
    lambda _, builder, signature, values: builder.cttz(values[0], ir.IntType(1)(1))
)
lower_builtin(get_simd_width)(lambda *_: ir.IntType(64)(SIMD_WIDTH))


@lower_builtin(load_lanes, types.Array, types.Integer)
def _lower_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    pointer = builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())
    return builder.load(pointer, align=4)


@lower_builtin(get_lane, _LANES, types.Integer)
def _lower_extraction(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_element(*arguments)
