"""Numba types that hold several problems' numbers, so that scalar-looking code compiles to SIMD.

A CUDA thread uses the same types with a width of one. An operand that is a plain number takes the lanes'
precision, so a Python literal never turns float32 arithmetic into float64.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

Emitter = Callable[..., Any]


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


class LaneMask(types.Type):
    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        super().__init__(f"mask({lanes})")


def _lanes_of(item: Any, width: int) -> Any:
    return item if width == 1 else ir.VectorType(item, width)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _lanes_of(manager.lookup(lanes.dtype).get_value_type(), lanes.width))


@register_model(LaneMask)
class _MaskModel(models.PrimitiveModel):
    def __init__(self, manager: Any, mask: LaneMask) -> None:
        super().__init__(manager, mask, _lanes_of(ir.IntType(1), mask.lanes.width))


def builtin(function: Any, result_type: Callable[..., Any], *patterns: tuple[Any, ...]) -> Emitter:
    """Define `function` in compiled code by the instructions that it emits.

    Unlike `overload`, this compiles no helper function per operation, which keeps first starts short.
    """

    @infer_global(function)
    class _Template(AbstractTemplate):
        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            for pattern in patterns:
                if len(pattern) == len(arguments) and all(map(isinstance, arguments, pattern)):
                    return result_type(*arguments)(*arguments)
            return None

    def register(emit: Emitter) -> Emitter:
        for pattern in patterns:
            lower_builtin(function, *pattern)(emit)
        return emit

    return register


def widest(*operands: Any) -> Any:
    """The type in which an operation on these operand types is carried out."""
    return next((operand for operand in operands if isinstance(operand, Lanes)), types.float64)


def integer_arguments(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    pairs = zip(values, signature.args, strict=True)
    return [context.cast(builder, value, kind, types.intp) for value, kind in pairs if isinstance(kind, types.Integer)]


def spread(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Convert `value` to the type `target`, copying a plain number into every lane."""
    if source == target:
        return value
    if not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    value = context.cast(builder, value, source, target.dtype)
    if target.width == 1:
        return value
    vector = builder.insert_element(context.get_value_type(target)(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, target.width)(None))


def is_cuda(builder: Any) -> bool:
    return "nvptx" in builder.module.triple


def _call(builder: Any, symbol: str, operands: Sequence[Any]) -> Any:
    signature = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), operands)


def call_libm(builder: Any, name: str, *operands: Any) -> Any:
    """For functions with no SIMD form, so it is called for one lane after another."""
    kind = operands[0].type
    if not isinstance(kind, ir.VectorType):
        prefix, suffix = "__nv_" if is_cuda(builder) else "", "f" if kind == ir.FloatType() else ""
        return _call(builder, prefix + name + suffix, operands)
    result = kind(ir.Undefined)
    for lane in map(cgutils.int32_t, range(kind.count)):
        item = call_libm(builder, name, *(builder.extract_element(operand, lane) for operand in operands))
        result = builder.insert_element(result, item, lane)
    return result


def call_math(builder: Any, name: str, *operands: Any) -> Any:
    """One of LLVM's mathematical intrinsics, most of which NVVM lacks."""
    kind = operands[0].type
    if is_cuda(builder):
        return call_libm(builder, name, *operands)
    if isinstance(kind, ir.VectorType):
        return _call(builder, f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", operands)
    return _call(builder, f"llvm.{name}.{kind.intrinsic_name}", operands)


def _define_binary(function: Any, emit: Emitter, is_comparison: bool = False) -> None:
    def result_type(*operands: Any) -> Any:
        return LaneMask(widest(*operands)) if is_comparison else widest(*operands)

    @builtin(function, result_type, (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes))
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = widest(*signature.args)
        operands = [spread(context, builder, v, t, lanes) for v, t in zip(values, signature.args, strict=True)]
        return emit(builder, *operands)


def _arithmetic(instruction: str) -> Emitter:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Emitter:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _extreme(symbol: str) -> Emitter:
    """As in Python, the first operand stays unless the second beats it."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, b, a), b, a)


def _define_unary(function: Any, operand: type, emit: Emitter) -> None:
    builtin(function, lambda same: same, (operand,))(lambda _, builder, __, values: emit(builder, *values))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_binary(getattr(operator, _name), _arithmetic(_instruction))
    _define_binary(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_binary(getattr(operator, _name), _comparison(_symbol), is_comparison=True)
_define_binary(operator.ne, lambda builder, a, b: builder.fcmp_unordered("!=", a, b), is_comparison=True)
_define_binary(operator.pow, lambda builder, a, b: call_math(builder, "pow", a, b))  # LLVM makes a square a product
_define_binary(min, _extreme("<"))
_define_binary(max, _extreme(">"))
_define_unary(operator.neg, Lanes, lambda builder, value: builder.fsub(_negative_zero(value.type), value))
_define_unary(abs, Lanes, lambda builder, value: call_math(builder, "fabs", value))
_define_unary(operator.invert, LaneMask, lambda builder, value: builder.not_(value))


def _negative_zero(kind: Any) -> Any:
    return kind([-0.0] * kind.count if isinstance(kind, ir.VectorType) else -0.0)


@builtin(operator.and_, lambda mask, _: mask, (LaneMask, LaneMask))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.and_(*values)


@builtin(operator.or_, lambda mask, _: mask, (LaneMask, LaneMask))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.or_(*values)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, shape = signature.args[0], signature.args[-1]
    start = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(start, ir.VectorType(start.type.pointee, len(shape)).as_pointer())


def _resized(builder: Any, vector: Any, width: int) -> Any:
    picks = [min(lane, vector.type.count) for lane in range(width)]
    return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(cgutils.int32_t, width)(picks))


@intrinsic
def load(typing: Any, array: Any, offset: Any, shape: Any) -> Any:
    """Read `len(shape)` neighbouring numbers of a contiguous array as lanes; a tuple's length is static."""
    # LLVM keeps a vector in registers across a loop only if its width is a power of two.
    lanes = Lanes(array.dtype, 1 << (len(shape) - 1).bit_length())

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _resized(builder, builder.load(_address(context, builder, signature, values), align=8), lanes.width)

    return lanes(array, types.intp, shape), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, lanes: Any, shape: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(_resized(builder, values[2], len(shape)), _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, lanes, shape), emit
