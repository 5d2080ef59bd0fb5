"""Rounding and `%`, with exactly the CPU's results."""

import math
import struct

from rgpu_core.link.repair.emitter import F32, U32, Operation, Value, define_function
from rgpu_core.link.repair.floats.primitives import emit_copysign, emit_equals_infinity, emit_is_finite, emit_is_nan
from rgpu_core.spirv.grammar import Glsl

# Exceeds the error of a division, so that an estimated quotient is never too small.
_QUOTIENT_BIAS = 1 + 2.0**-20
# Up to this quotient, the estimate is too large by at most 1.
_MAX_QUOTIENT = 1 << 18
# A quotient of this width times either half of an `f32` mantissa is exact.
_HALF_WIDTH = 12
_LOW_HALF_MASK = (1 << _HALF_WIDTH) - 1
# The exponent range of `f64`. It ends the loop even on a device that flushes a subnormal divisor only in products.
_MAX_DOUBLINGS = 2100


def emit_round(x: Value) -> Value:
    """Ties round away from zero. The predecessor of 0.5 avoids rounding up the values just below a tie."""
    return emit_copysign((abs(x) + (0.5 - 2.0 ** (-25 if x.type is F32 else -54))).apply_glsl(Glsl.Floor), x)


def emit_trunc(x: Value) -> Value:
    return emit_copysign(abs(x).apply_glsl(Glsl.Floor), x)


@define_function
def emit_round_ties_even(x: Value) -> Value:
    """For `f64`. A sum from 2⁵² has no fraction bits, so the addition itself rounds."""
    with x.emitter.forbid_reassociation():
        magnitude = abs(x) + 2.0**52 - 2.0**52
    return (abs(x) < 2.0**52).select(emit_copysign(magnitude, x), x)


def emit_remainder(x: Value, y: Value) -> Value:
    dividend, divisor = abs(x), abs(y.constant or 0.0)
    if not 2.0**-100 < divisor < 2.0**100:
        remainder = _emit_f32_remainder(dividend, abs(y)) if x.type is F32 else _emit_long_division(dividend, abs(y))
    elif math.frexp(divisor)[0] == 0.5:
        remainder = dividend - (dividend * (1 / divisor)).apply_glsl(Glsl.Floor) * divisor
        # The quotient can overflow, but only if the dividend is a multiple of the divisor.
        if divisor < 1:
            remainder = emit_equals_infinity(remainder, x.coerce(-math.inf)).select(0, remainder)
    elif x.type is F32:
        (bits,) = struct.unpack("<I", struct.pack("<f", divisor))
        (high,) = struct.unpack("<f", struct.pack("<I", bits + _LOW_HALF_MASK & ~_LOW_HALF_MASK))
        # A divisor with few significant bits has exact products with wider quotients.
        quotient_limit = min(bits & -bits, _MAX_QUOTIENT) if high == divisor else 1 << _HALF_WIDTH
        constants = (divisor, _QUOTIENT_BIAS / divisor, high, divisor - high, divisor * (quotient_limit - 1))
        remainder = _emit_constant_remainder(dividend, *map(x.coerce, constants))
    else:
        remainder = _emit_long_division(dividend, x.coerce(divisor))
    return emit_copysign(remainder, x)


@define_function
def _emit_constant_remainder(
    dividend: Value, divisor: Value, reciprocal: Value, high: Value, low: Value, limit: Value
) -> Value:
    quotient = (dividend * reciprocal).apply_glsl(Glsl.Floor)
    return _emit_split_remainder(dividend, divisor, quotient, high, low, lambda _: dividend > limit)


@define_function
def _emit_f32_remainder(dividend: Value, divisor: Value) -> Value:
    high = (divisor.bitcast(U32) + _LOW_HALF_MASK & 0xFFFF_FFFF - _LOW_HALF_MASK).bitcast(F32)
    quotient = (dividend * (_QUOTIENT_BIAS / divisor)).apply_glsl(Glsl.Floor)

    def emit_is_inexact(estimate: Value) -> Value:
        # Integer comparisons, which are also true for NaN.
        is_quotient_large = quotient.bitcast(U32) >= quotient.coerce(1 << _HALF_WIDTH).bitcast(U32)
        return is_quotient_large | (estimate.bitcast(U32) >= divisor.bitcast(U32))

    return _emit_split_remainder(dividend, divisor, quotient, high, divisor - high, emit_is_inexact)


def _emit_split_remainder(
    dividend: Value, divisor: Value, quotient: Value, high: Value, low: Value, emit_is_inexact: Operation
) -> Value:
    """`divisor` is `high + low`, and `low` is not positive, so every step is exact without a fused multiply-add."""
    estimate = dividend - quotient * high - quotient * low
    result = dividend.emitter.create_variable((estimate < 0).select(estimate + divisor, estimate))
    with dividend.emitter.branch_if(emit_is_inexact(result)):
        result.store(_emit_long_division(dividend, divisor))
    return result


@define_function
def _emit_long_division(dividend: Value, divisor: Value) -> Value:
    """Return the remainder of two magnitudes. Each subtraction is exact, as its operands are within a factor of 2."""
    emitter = dividend.emitter
    result = emitter.create_variable(dividend.coerce(math.nan))
    with emitter.branch_if(emit_is_finite(dividend) & ~emit_is_nan(divisor) & (divisor > 0)):
        result.store(dividend)
        multiple, step_count = (
            emitter.create_variable(divisor),
            emitter.create_variable(emitter.create_constant(U32, 1)),
        )
        with emitter.loop_while(lambda: (multiple <= dividend * 0.5) & (step_count < _MAX_DOUBLINGS)):
            multiple.store(multiple * 2)
            step_count.store(step_count + 1)
        with emitter.loop_while(lambda: step_count > 0):
            result.store((result >= multiple).select(result - multiple, result))
            multiple.store(multiple * 0.5)
            step_count.store(step_count - 1)
    return result
