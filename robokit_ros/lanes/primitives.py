"""Operations on one number per problem: a Python body for arrays and tensors, and a compiled one."""

import itertools
import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from robokit_ros.lanes.jit import Mask, Value, compiled_as, shared
from robokit_ros.lanes.libraries import library_of
from robokit_ros.lanes.simd import LaneMask, Lanes, builtin, call_libm, call_math, spread, widest

_NUMBER = (Lanes, types.Number)
_DEVICE_CHECK_PERIOD = 4


def namespace(*values: Any) -> Any:
    """The module, such as NumPy, that computes on these values."""
    return library_of(*values).xp


def where(mask: Mask, if_true: Value, if_false: Value) -> Value:
    return namespace(mask).where(mask, if_true, if_false)[()]


@builtin(
    where,
    lambda mask, *values: mask.lanes if isinstance(mask, LaneMask) else widest(*values),
    *[(mask, a, b) for mask in (LaneMask, types.Boolean) for a in _NUMBER for b in _NUMBER],
)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    choices = [spread(context, builder, values[i], signature.args[i], signature.return_type) for i in (1, 2)]
    return builder.select(values[0], *choices)


def full_like(like: Value, number: Any) -> Value:
    return namespace(like).full_like(like, number)[()]


@builtin(full_like, widest, *[(like, types.Number) for like in _NUMBER])
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return spread(context, builder, values[1], signature.args[1], signature.return_type)


def sqrt(x: Value) -> Value:
    return namespace(x).sqrt(x)


def rint(x: Value) -> Value:
    return namespace(x).round(x)


@builtin(sqrt, lambda same: same, (Lanes,), (types.Float,))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return call_math(builder, "sqrt", values[0])


@builtin(rint, lambda same: same, (Lanes,), (types.Float,))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return call_math(builder, "rint", values[0])


def exp(x: Value) -> Value:
    return namespace(x).exp(x)


def log1p(x: Value) -> Value:
    return namespace(x).log1p(x)


def atan2(y: Value, x: Value) -> Value:
    return namespace(y, x).arctan2(y, x)


def _define_from_libm(function: Any, arity: int) -> None:
    @builtin(function, widest, *itertools.product(_NUMBER, repeat=arity))
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, result = signature.args, signature.return_type
        operands = [spread(context, builder, value, kind, result) for value, kind in zip(values, kinds, strict=True)]
        return call_libm(builder, function.__name__, *operands)


_define_from_libm(exp, 1)
_define_from_libm(log1p, 1)
_define_from_libm(atan2, 2)


@shared
def minimum(a: Value, b: Value) -> Value:
    """NaN if either is. Python's `min` works on lanes too, but not on arrays."""
    return where((a < b) | (a != a), a, b)


@shared
def maximum(a: Value, b: Value) -> Value:
    return where((a > b) | (a != a), a, b)


def sincos(angle: Value) -> tuple[Value, Value]:
    xp = namespace(angle)
    return xp.sin(angle), xp.cos(angle)


@compiled_as(sincos)
def _(angle: Value) -> tuple[Value, Value]:
    # libm has no SIMD form. Series of a half angle within ±π/4 are exact to rounding.
    half_turns = rint(angle * (1 / math.pi))
    # π is split so that its first part multiplies exactly, in float32 too.
    h = ((angle - half_turns * 3.140625) - half_turns * 9.67653589793238463e-4) * 0.5
    z = h * h
    z2 = z * z
    s = (-1 / 6 + z * (1 / 120)) + z2 * (
        (-1 / 5040 + z * (1 / 362880)) + z2 * ((-1 / 39916800 + z * (1 / 6227020800)) - z2 * (1 / 1307674368000))
    )
    c = (-1 / 2 + z * (1 / 24)) + z2 * (
        (-1 / 720 + z * (1 / 40320))
        + z2 * ((-1 / 3628800 + z * (1 / 479001600)) + z2 * (-1 / 87178291200 + z * (1 / 20922789888000)))
    )
    s = h + h * z * s
    c = 1.0 + z * c
    sign = 1.0 - 2.0 * abs(half_turns - 2.0 * rint(half_turns * 0.5))
    return 2.0 * sign * s * c, sign * (1.0 - 2.0 * s * s)


@shared
def clip(x: Value, lower: Value, upper: Value) -> Value:
    return where(x < lower, lower, where(x > upper, upper, x))


@shared
def is_finite(x: Value) -> Mask:
    return abs(x) < math.inf


def any_of(mask: Mask) -> bool:
    """Whether work for these problems may be needed. Asking a GPU would stall it, so there it always is."""
    return mask if type(mask) is bool else library_of(mask).stalls_on_read(mask) or bool(mask.any())


def any_left(mask: Mask, passes: int) -> bool:
    """Whether a loop must go on. On a GPU this is the one periodic synchronization."""
    if library_of(mask).stalls_on_read(mask) and passes % _DEVICE_CHECK_PERIOD != _DEVICE_CHECK_PERIOD - 1:
        return True
    return bool(mask.any())


def lane_bits(mask: Mask) -> int:
    """The mask as an integer with one bit per lane."""
    return int(mask)


@builtin(lane_bits, lambda mask: types.int64, (LaneMask,), (types.Boolean,))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    packed = builder.bitcast(values[0], ir.IntType(getattr(values[0].type, "count", 1)))
    return builder.zext(packed, cgutils.intp_t)


@shared
def has_bit(bits: int, lane: int) -> bool:
    return bits >> lane & 1 == 1


@shared
def with_bit(bits: int, lane: int, is_set: bool) -> int:
    return bits | 1 << lane if is_set else bits & ~(1 << lane)


@compiled_as(any_of)
def _(mask: Mask) -> bool:
    return lane_bits(mask) != 0


@compiled_as(any_left)
def _(mask: Mask, passes: int) -> bool:
    return lane_bits(mask) != 0
