"""Classification, signs and polynomials.

Vulkan lets a driver assume that no float is NaN or infinite, so the tests use integer instructions. An `f64` is tested
through an `f32`, because its bits would require the Int64 capability or a bitcast that naga cannot translate.
"""

from collections.abc import Iterable

from rgpu_core.link.repair.emitter import F32, I32, U32, Value

SIGN_MASK, MAGNITUDE_MASK, INFINITY_BITS = 0x8000_0000, 0x7FFF_FFFF, 0x7F80_0000
F32_MANTISSA_WIDTH, F32_EXPONENT_BIAS = 23, 127


def emit_class_bits(x: Value) -> Value:
    """Return the bits of an `f32` that has the sign of `x`, and is NaN or infinite only if `x` is."""
    return (x if x.type is F32 else (x * 2.0**-900).convert(F32)).bitcast(U32)


def emit_is_nan(x: Value) -> Value:
    return (emit_class_bits(x) & MAGNITUDE_MASK) > INFINITY_BITS


def emit_is_finite(x: Value) -> Value:
    return (emit_class_bits(x) & MAGNITUDE_MASK) < INFINITY_BITS


def emit_equals_infinity(x: Value, infinity: Value) -> Value:
    return emit_class_bits(x).equals(INFINITY_BITS if (infinity.constant or 0) > 0 else INFINITY_BITS | SIGN_MASK)


def emit_is_negative_or_nan(x: Value) -> Value:
    """Also true for -0."""
    return emit_class_bits(x) > INFINITY_BITS


def emit_is_sign_negative(x: Value) -> Value:
    return emit_class_bits(x) >= SIGN_MASK


def emit_copysign(magnitude: Value, sign: Value) -> Value:
    if magnitude.type is F32:
        return (magnitude.bitcast(U32) & MAGNITUDE_MASK | sign.bitcast(U32) & SIGN_MASK).bitcast(F32)
    # A multiplication, because a driver may merge the two alternatives of a selection if they are zeros.
    unit = emit_copysign(sign.emitter.create_constant(F32, 1.0), sign.convert(F32))
    return abs(magnitude) * unit.convert(magnitude.type)


def emit_nan_propagation(result: Value, argument: Value) -> Value:
    return emit_is_nan(argument).select(argument, result)


def emit_f32_power_of_two(exponent: Value) -> Value:
    """`exponent` is an `i32` from -126 to 127."""
    return ((exponent + F32_EXPONENT_BIAS) << F32_MANTISSA_WIDTH).bitcast(F32)


def emit_f32_exponent(x: Value) -> Value:
    """`x` is positive and normal."""
    return (x.bitcast(I32) >> F32_MANTISSA_WIDTH) - F32_EXPONENT_BIAS


def emit_polynomial(x: Value, coefficients: Iterable[float]) -> Value:
    """`coefficients` starts with the constant term."""
    *lower_terms, highest_term = coefficients
    result = x.coerce(highest_term)
    for coefficient in reversed(lower_terms):
        result = result * x + coefficient
    return result
