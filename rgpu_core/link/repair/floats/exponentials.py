"""Exponentials, logarithms, powers and hyperbolic functions.

GLSL.std.450 has these only for `f32`, so the `f64` versions are Taylor series after a range reduction.
"""

import math

from rgpu_core.link.repair.emitter import F32, F64, I32, U32, Value, define_function
from rgpu_core.link.repair.floats.primitives import (
    emit_copysign,
    emit_f32_exponent,
    emit_f32_power_of_two,
    emit_is_finite,
    emit_is_sign_negative,
    emit_nan_propagation,
    emit_polynomial,
)
from rgpu_core.spirv.grammar import Glsl

_LN_2 = 0.6931471805599453
# ln 2 as a sum. The first term has 32 significant bits, so its product with an exponent is exact.
_LN_2_HIGH, _LN_2_LOW = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
# 2 to this power overflows `f64`, and its reciprocal underflows.
_MAX_EXPONENT = 1100
_RANGE_STEP = 100
# Above this argument, 1 is negligible next to its square or to its exponential.
_LARGE_ARGUMENT, _LARGE_EXPONENT = 2.0**28, 20
# Up to this constant exponent, multiplications are more accurate and no slower than `Pow`.
_MAX_UNROLLED_EXPONENT = 64


def emit_exp(x: Value) -> Value:
    return x.apply_glsl(Glsl.Exp) if x.type is F32 else _emit_exp(x)


def emit_exp2(x: Value) -> Value:
    return x.apply_glsl(Glsl.Exp2) if x.type is F32 else _emit_exp2(x)


def emit_ln(x: Value) -> Value:
    return x.apply_glsl(Glsl.Log) if x.type is F32 else _emit_logarithm(x, x.coerce(_LN_2), x.coerce(1))


def emit_log2(x: Value) -> Value:
    return x.apply_glsl(Glsl.Log2) if x.type is F32 else _emit_logarithm(x, x.coerce(1), x.coerce(1 / _LN_2))


@define_function
def _emit_exp(x: Value) -> Value:
    clamped = x.apply_glsl(Glsl.FClamp, -_MAX_EXPONENT, _MAX_EXPONENT)
    exponent = (clamped * (1 / _LN_2) + 0.5).apply_glsl(Glsl.Floor)
    with x.emitter.forbid_reassociation():
        reduced = clamped - exponent * _LN_2_HIGH - exponent * _LN_2_LOW
    return emit_nan_propagation(_emit_scaled_exp(reduced, exponent.convert(I32)), x)


@define_function
def _emit_exp2(x: Value) -> Value:
    clamped = x.apply_glsl(Glsl.FClamp, -_MAX_EXPONENT, _MAX_EXPONENT)
    exponent = (clamped + 0.5).apply_glsl(Glsl.Floor)
    return emit_nan_propagation(_emit_scaled_exp((clamped - exponent) * _LN_2, exponent.convert(I32)), x)


def _emit_scaled_exp(reduced: Value, exponent: Value) -> Value:
    """Return `e ** reduced * 2 ** exponent`. The power is built from `f32` factors, and applied in two halves."""
    result = (_emit_exp_m1_series(reduced) + 1) * emit_f32_power_of_two(exponent & 15).convert(F64)
    half_power = _emit_unrolled_power(emit_f32_power_of_two(exponent >> 4).convert(F64), 8)
    with reduced.emitter.forbid_reassociation():
        return result * half_power * half_power


def _emit_exp_m1_series(x: Value) -> Value:
    """Accurate for a magnitude up to 0.5."""
    return x * emit_polynomial(x, (1 / math.factorial(n) for n in range(1, 9 if x.type is F32 else 16)))


def _emit_ln_1p_series(x: Value) -> Value:
    """Accurate for a magnitude up to 0.5: ln(1 + x) is 2 atanh(x / (2 + x))."""
    ratio = x / (x + 2)
    return ratio * emit_polynomial(ratio * ratio, (2 / (2 * n + 1) for n in range(7 if x.type is F32 else 16)))


@define_function
def _emit_logarithm(x: Value, exponent_factor: Value, mantissa_factor: Value) -> Value:
    emitter = x.emitter
    result = emitter.create_variable((x < 0).select(math.nan, x.equals(0).select(-math.inf, x)))
    with emitter.branch_if(emit_is_finite(x) & (x > 0)):
        scaled, exponent = emitter.create_variable(x), emitter.create_variable(x.coerce(0))
        # Brings the argument into the range of `f32`, whose exponent can be read.
        with emitter.loop_while(lambda: (scaled > 2.0**_RANGE_STEP) | (scaled < 2.0**-_RANGE_STEP)):
            exponent.store(exponent + (scaled > 1).select(x.coerce(_RANGE_STEP), -_RANGE_STEP))
            scaled.store(scaled * (scaled > 1).select(x.coerce(2.0**-_RANGE_STEP), 2.0**_RANGE_STEP))
        shift = emit_f32_exponent((scaled * math.sqrt(2)).convert(F32))
        with emitter.forbid_reassociation():
            offset = scaled * emit_f32_power_of_two(-shift).convert(F64) - 1
        result.store((exponent + shift.convert(F64)) * exponent_factor + _emit_ln_1p_series(offset) * mantissa_factor)
    return emit_nan_propagation(result, x)


@define_function
def emit_exp_m1(x: Value) -> Value:
    return emit_nan_propagation((abs(x) < 0.5).select(_emit_exp_m1_series(x), emit_exp(x) - 1), x)


@define_function
def emit_ln_1p(x: Value) -> Value:
    return (abs(x) < 0.5).select(_emit_ln_1p_series(x), emit_ln(x + 1))


def emit_powi(x: Value, exponent: Value) -> Value:
    if exponent.constant is not None:
        return _emit_unrolled_power(x, int(exponent.constant))
    return _emit_power_loop(x, exponent)


def _emit_unrolled_power(x: Value, exponent: int) -> Value:
    if exponent < 0:
        return 1 / _emit_unrolled_power(x, -exponent)
    if exponent < 2:
        return x if exponent else x.coerce(1)
    half_power = _emit_unrolled_power(x, exponent // 2)
    return half_power * half_power * x if exponent % 2 else half_power * half_power


@define_function
def _emit_power_loop(x: Value, exponent: Value) -> Value:
    emitter = x.emitter
    result, square = emitter.create_variable(x.coerce(1)), emitter.create_variable(x)
    remaining_bits = emitter.create_variable((exponent < 0).select(-exponent, exponent).bitcast(U32))
    with emitter.loop_while(lambda: remaining_bits > 0):
        result.store((remaining_bits & 1).equals(1).select(result * square, result))
        square.store(square * square)
        remaining_bits.store(remaining_bits >> 1)
    return (exponent < 0).select(1 / result, result)


def is_pow_defined(base: float | None, exponent: float | None) -> bool:
    """Whether the constant operands exclude the cases in which `Pow` and `powf` differ."""
    if exponent is not None:
        return 0 < exponent < math.inf and not exponent.is_integer()
    return base is not None and 0 < base < math.inf and base != 1


def emit_powf(x: Value, y: Value) -> Value:
    if y.constant is not None and y.constant.is_integer() and abs(y.constant) <= _MAX_UNROLLED_EXPONENT:
        return _emit_unrolled_power(x, int(y.constant))
    return _emit_powf(x, y)


@define_function
def _emit_powf(x: Value, y: Value) -> Value:
    emitter, magnitude = x.emitter, abs(x)
    exponent = (y.equals(0) | magnitude.equals(1)).select(0, y * emit_log2(magnitude))
    result = emitter.create_variable(emit_nan_propagation(emit_exp2(exponent), exponent))
    with emitter.branch_if(emit_is_sign_negative(x)):
        is_integer = y.apply_glsl(Glsl.Floor).equals(y)
        is_even = ((y * 0.5).apply_glsl(Glsl.Floor) * 2).equals(y)
        result.store((is_integer & ~is_even).select(emit_copysign(result, x), result))
        result.store((~is_integer & (x < 0) & emit_is_finite(x)).select(math.nan, result))
    return result


def _emit_half_exp(magnitude: Value) -> Value:
    """Return `e ** magnitude / 2`, which is finite for slightly larger arguments than the exponential."""
    root = emit_exp(magnitude * 0.5)
    with magnitude.emitter.forbid_reassociation():
        return root * 0.5 * root


@define_function
def emit_sinh(x: Value) -> Value:
    half_exp = _emit_half_exp(abs(x))
    series = x * emit_polynomial(x * x, (1 / math.factorial(2 * n + 1) for n in range(6 if x.type is F32 else 9)))
    return emit_nan_propagation((abs(x) < 1).select(series, emit_copysign(half_exp - 0.25 / half_exp, x)), x)


@define_function
def emit_cosh(x: Value) -> Value:
    half_exp = _emit_half_exp(abs(x))
    return emit_nan_propagation(half_exp + 0.25 / half_exp, x)


@define_function
def emit_tanh(x: Value) -> Value:
    growth = emit_exp_m1(abs(x) * 2)
    return emit_nan_propagation(emit_copysign((abs(x) > _LARGE_EXPONENT).select(1, growth / (growth + 2)), x), x)


@define_function
def emit_asinh(x: Value) -> Value:
    magnitude, square = abs(x), x * x
    offset = magnitude + square / ((square + 1).apply_glsl(Glsl.Sqrt) + 1)
    return emit_copysign(_emit_inverse_hyperbolic(magnitude, offset), x)


@define_function
def emit_acosh(x: Value) -> Value:
    with x.emitter.forbid_reassociation():
        excess = x - 1
    offset = excess + (excess * (x + 1)).apply_glsl(Glsl.Sqrt)
    return (x < 1).select(math.nan, _emit_inverse_hyperbolic(x, offset))


def _emit_inverse_hyperbolic(magnitude: Value, offset: Value) -> Value:
    """Return ln(1 + `offset`). For a large `magnitude`, `offset` may have overflowed, and is twice `magnitude`."""
    is_large = magnitude > _LARGE_ARGUMENT
    return emit_ln_1p(is_large.select(magnitude - 1, offset)) + is_large.select(magnitude.coerce(_LN_2), 0)


@define_function
def emit_atanh(x: Value) -> Value:
    magnitude = abs(x)
    return (magnitude > 1).select(math.nan, emit_copysign(emit_ln_1p(magnitude * 2 / (1 - magnitude)) * 0.5, x))
