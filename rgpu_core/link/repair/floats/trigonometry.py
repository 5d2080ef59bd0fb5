"""`atan2` for both widths, and the other trigonometric functions for `f64`, which GLSL.std.450 lacks."""

import math

from rgpu_core.link.repair.emitter import F32, I32, Value, define_function
from rgpu_core.link.repair.floats.primitives import (
    emit_copysign,
    emit_is_finite,
    emit_is_sign_negative,
    emit_nan_propagation,
    emit_polynomial,
)
from rgpu_core.link.repair.floats.rounding import emit_remainder
from rgpu_core.spirv.grammar import Glsl

# π/2 as a sum. The first two terms have 33 significant bits, so their products with a 20-bit quadrant are exact.
_HALF_PI_TERMS = tuple(map(float.fromhex, ("0x1.921fb544p+0", "0x1.0b4611a6p-34", "0x1.3198a2e037073p-69")))
_MAX_EXACT_ANGLE = 2.0**20
_TAN_EIGHTH_PI = math.sqrt(2) - 1


def emit_sin(x: Value) -> Value:
    return x.equals(0).select(x, _emit_shifted_sine(x, x.emitter.create_constant(I32, 0)))


def emit_cos(x: Value) -> Value:
    return _emit_shifted_sine(x, x.emitter.create_constant(I32, 1))


def emit_tan(x: Value) -> Value:
    return emit_sin(x) / emit_cos(x)


@define_function
def _emit_shifted_sine(x: Value, quadrant_offset: Value) -> Value:
    emitter = x.emitter
    angle = emitter.create_variable(x)
    with emitter.branch_if(abs(x) > _MAX_EXACT_ANGLE):
        angle.store(emit_remainder(x, x.coerce(math.tau)))
    multiple = (angle * (2 / math.pi) + 0.5).apply_glsl(Glsl.Floor)
    with emitter.forbid_reassociation():
        first_term, second_term, third_term = _HALF_PI_TERMS
        reduced = angle - multiple * first_term - multiple * second_term - multiple * third_term
    quadrant, square = multiple.convert(I32) + quadrant_offset, reduced * reduced
    sine = reduced * emit_polynomial(square, ((-1) ** n / math.factorial(2 * n + 1) for n in range(9)))
    cosine = emit_polynomial(square, ((-1) ** n / math.factorial(2 * n) for n in range(9)))
    result = (quadrant & 1).equals(0).select(sine, cosine)
    return emit_is_finite(x).select((quadrant & 2).equals(0).select(result, -result), math.nan)


@define_function
def emit_atan2(y: Value, x: Value) -> Value:
    height, width = abs(y), abs(x)
    is_steep = height > width
    slope = is_steep.select(width, height) / is_steep.select(height, width)
    # The division gives NaN for two zeros and for two infinities.
    slope = height.equals(width).select(height.equals(0).select(0, x.coerce(1)), slope)
    is_shifted = slope > _TAN_EIGHTH_PI
    reduced = is_shifted.select((slope - 1) / (slope + 1), slope)
    coefficients = ((-1) ** n / (2 * n + 1) for n in range(8 if x.type is F32 else 20))
    angle = reduced * emit_polynomial(reduced * reduced, coefficients) + is_shifted.select(x.coerce(math.pi / 4), 0)
    angle = is_steep.select(math.pi / 2 - angle, angle)
    angle = emit_copysign(emit_is_sign_negative(x).select(math.pi - angle, angle), y)
    return emit_nan_propagation(angle, height + width)


def emit_atan(x: Value) -> Value:
    return emit_atan2(x, x.coerce(1))


def emit_asin(x: Value) -> Value:
    return emit_atan2(x, _emit_complement(x))


def emit_acos(x: Value) -> Value:
    return emit_atan2(_emit_complement(x), x)


@define_function
def _emit_complement(x: Value) -> Value:
    """Return sqrt(1 - x²), without the cancellation near 1."""
    with x.emitter.forbid_reassociation():
        square = (1 - x) * (1 + x)
    return (abs(x) > 1).select(math.nan, square.apply_glsl(Glsl.Sqrt))
