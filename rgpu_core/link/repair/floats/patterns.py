"""Recognizes the float operations in a base module whose results can differ from Rust's."""

import math
import re
from collections.abc import Sequence

from rgpu_core.link.repair.patch import Patch, RepairContext
from rgpu_core.spirv.grammar import Glsl, Op
from rgpu_core.spirv.module import Instruction
lazy from rgpu_core.link.repair.emitter import Operation
lazy from rgpu_core.link.repair.floats import exponentials, primitives, rounding, trigonometry
lazy from rgpu_core.link.repair.floats.substitution import evaluate_constant, get_float_name, substitute_operation

FLOAT_OPCODES = frozenset(
    {Op.ExtInst, Op.FunctionCall, Op.FRem, Op.FUnordNotEqual, Op.FUnordLessThan, Op.FOrdEqual, Op.FOrdLessThan}
)
# NaN tests, casts, `min` and `max` are omitted from the note, because nearly every shader has one.
_UNLISTED = ""
_MIN_MAX_PATTERN = re.compile(r"core::intrinsics::(min|max)imum_number_nsz_f(32|64)")
# GLSL.std.450 defines these instructions too loosely for `f32`, and only `Round` for `f64`.
_INEXACT_METHODS = {
    Glsl.Round: "round",
    Glsl.Atan2: "atan2",
    Glsl.Pow: "powf",
    Glsl.Sinh: "sinh",
    Glsl.Cosh: "cosh",
    Glsl.Tanh: "tanh",
    Glsl.Asinh: "asinh",
    Glsl.Acosh: "acosh",
    Glsl.Atanh: "atanh",
}
# For `f64`, lavapipe computes the first two incorrectly, and the others are invalid.
_F32_ONLY_METHODS = {
    Glsl.Trunc: "trunc",
    Glsl.RoundEven: "round_ties_even",
    Glsl.Exp: "exp",
    Glsl.Exp2: "exp2",
    Glsl.Log: "ln",
    Glsl.Log2: "log2",
    Glsl.Sin: "sin",
    Glsl.Cos: "cos",
    Glsl.Tan: "tan",
    Glsl.Asin: "asin",
    Glsl.Acos: "acos",
    Glsl.Atan: "atan",
}


def repair_float_operation(context: RepairContext, body: Sequence[Instruction], position: int) -> Patch | None:
    """`body[position]` has one of `FLOAT_OPCODES`."""
    match body[position]:
        case (Op.ExtInst, _, _, set_id, *_) if context.index.imports.get(set_id) == "GLSL.std.450":
            return _repair_extended_instruction(context, *body[position - 1 : position + 2])
        case (Op.FunctionCall, type_id, result, callee, x, y):
            # `core`'s portable version has a NaN test and branches.
            if method := _MIN_MAX_PATTERN.fullmatch(context.index.names.get(callee, "")):
                number = Glsl.NMin if method[1] == "min" else Glsl.NMax
                set_id = context.builder.import_instruction_set()
                return Patch(_UNLISTED, {result: [(Op.ExtInst, type_id, result, set_id, number, x, y)]})
        case (Op.FRem, _, result, x, y):
            return substitute_operation(context, "{0} % {0}", result, rounding.emit_remainder, x, y)
        case (Op.FUnordNotEqual, _, result, x, y) if x == y:
            return substitute_operation(context, _UNLISTED, result, primitives.emit_is_nan, x)
        case (Op.FOrdEqual, _, result, x, y) if x == y:
            # Also the last step of a cast to a signed integer.
            return substitute_operation(context, _UNLISTED, result, lambda x: ~primitives.emit_is_nan(x), x)
        case (Op.FOrdEqual, _, result, x, y) if _is_infinite_constant(context, y):
            return substitute_operation(context, _UNLISTED, result, primitives.emit_equals_infinity, x, y)
        case (Op.FOrdLessThan, _, result, x, y) if _is_infinite_constant(context, y):
            match context.get_operands(x, Op.ExtInst):
                case [_, Glsl.FAbs, value] if evaluate_constant(context, y) == math.inf:
                    return substitute_operation(context, _UNLISTED, result, primitives.emit_is_finite, value)
        case (Op.FUnordLessThan, _, result, x, y):
            # The lower bound of a cast to an unsigned integer.
            opcode, *_, converted = body[position - 1]
            if (opcode, converted) == (Op.ConvertFToU, x) and evaluate_constant(context, y) == 0:
                return substitute_operation(context, _UNLISTED, result, primitives.emit_is_negative_or_nan, x)
    return None


def _is_infinite_constant(context: RepairContext, value: int) -> bool:
    return context.index.get_constant_bits(value) in (0x7F80_0000, 0xFF80_0000, 0x7FF << 52, 0xFFF << 52) and (
        math.isinf(evaluate_constant(context, value) or 0)
    )


def _repair_extended_instruction(
    context: RepairContext, previous: Instruction, instruction: Instruction, following: Instruction
) -> Patch | None:
    """The instructions that the backend emits for one call are adjacent, with no OpLine between them."""
    _, _, result, _, number, *operands = instruction
    match number, previous, following:
        case Glsl.Pow, (Op.ConvertSToF, _, converted, exponent), _ if operands[1] == converted:
            # `powf(n as f32)` has an OpLine between the two, unless it calls libm from a macro.
            if str(context.get_integer_type(exponent)) == "i32":
                return _substitute_method(context, "powi", result, operands[0], exponent)
        case Glsl.Log, (Op.FAdd, _, total, x, one), _ if operands == [total] and evaluate_constant(context, one) == 1:
            return _substitute_method(context, "ln_1p", result, x)
        case Glsl.Exp, _, (Op.FSub, _, difference, minuend, one) if minuend == result:
            if evaluate_constant(context, one) == 1 and (
                patch := _substitute_method(context, "exp_m1", difference, *operands)
            ):
                # The unused instruction would be invalid for `f64`.
                unused = _substitute_method(context, "exp", result, *operands)
                return Patch(patch.operation, {**patch.replacements, **(unused.replacements if unused else {})})
    if number in _F32_ONLY_METHODS and context.index.get_value_type(result)[2:] == (64,):
        return _substitute_method(context, _F32_ONLY_METHODS[number], result, *operands)
    is_f32_pow = number == Glsl.Pow and get_float_name(context, result) == "f32"
    if is_f32_pow and exponentials.is_pow_defined(*(evaluate_constant(context, operand) for operand in operands)):
        return None
    return (
        _substitute_method(context, _INEXACT_METHODS[number], result, *operands) if number in _INEXACT_METHODS else None
    )


def _substitute_method(context: RepairContext, method: str, result: int, *operands: int) -> Patch | None:
    modules = (exponentials, trigonometry, rounding)
    operation: Operation = next(filter(None, (getattr(module, f"emit_{method}", None) for module in modules)))
    return substitute_operation(context, f"{{}}::{method}", result, operation, *operands)
