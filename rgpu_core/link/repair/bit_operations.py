"""Repairs rotates and leading-zero counts, whose constants the backend computes correctly only for 32 bits."""

from rgpu_core.link.repair.patch import Patch, RepairContext
from rgpu_core.spirv.grammar import Glsl, Op
from rgpu_core.spirv.module import Instruction

_ROTATIONS = (
    ("rotate_left", Op.ShiftLeftLogical, Op.ShiftRightLogical),
    ("rotate_right", Op.ShiftRightLogical, Op.ShiftLeftLogical),
)
_MINUS_ONE = 0xFFFFFFFF


def repair_rotate(context: RepairContext, select: Instruction) -> Patch | None:
    """Match `count = n & 31; if count == 0 { x } else { x << count | x >> (32 - count) }`, which ignores the width."""
    _, _, result, condition, value, rotated_id = select
    integer, get_constant = context.get_integer_type(result), context.index.get_constant_bits
    compared_ids, shifts = context.get_operands(condition, Op.IEqual), context.get_operands(rotated_id, Op.BitwiseOr)
    if not (integer and integer.width != 32 and compared_ids and shifts):
        return None
    (count, zero), (shifted_id, wrapped_id) = compared_ids, shifts
    _, mask = context.get_operands(count, Op.BitwiseAnd) or (0, 0)
    for method, shift_opcode, wrap_opcode in _ROTATIONS if (get_constant(zero), get_constant(mask)) == (0, 31) else ():
        wrapped_value, wrap_count = context.get_operands(wrapped_id, wrap_opcode) or (0, 0)
        if context.get_operands(shifted_id, shift_opcode) == [value, count] and wrapped_value == value:
            width, subtrahend = context.get_operands(wrap_count, Op.ISub) or (0, 0)
            if subtrahend == count and get_constant(width) == 32:
                count_code = context.replace_operand(count, 1, integer.width - 1)
                wrap_count_code = context.replace_operand(wrap_count, 0, integer.width)
                return Patch(f"{integer}::{method}", {count: count_code, wrap_count: wrap_count_code})
    return None


def repair_narrow_byte_swap(context: RepairContext, disjunction: Instruction) -> Patch | None:
    """NVIDIA's driver miscompiles `x << 8 | x >> 8` on 16 bits. Replace it with `(x as u32 * 0x10001 >> 8) as u16`."""
    _, result_type, result, left, right = disjunction
    shifted, builder = context.get_operands(left, Op.ShiftLeftLogical), context.builder
    if str(context.get_integer_type(result)) != "u16" or not shifted:
        return None
    value, count = shifted
    if context.get_operands(right, Op.ShiftRightLogical) != shifted or context.index.get_constant_bits(count) != 8:
        return None
    code: list[Instruction] = []
    wide_type = builder.declare_uint_type()
    wide = context.append_instruction(code, Op.UConvert, wide_type, value)
    for opcode, constant in ((Op.IMul, 0x10001), (Op.ShiftRightLogical, 8)):
        wide = context.append_instruction(code, opcode, wide_type, wide, builder.declare_uint_constant(constant))
    return Patch("u16::swap_bytes", {result: [*code, (Op.UConvert, result_type, result, wide)]})


def repair_narrow_leading_zeros(context: RepairContext, subtraction: Instruction) -> Patch | None:
    """For 8 and 16 bits, the backend adds the width difference instead of subtracting it: `55 - msb(x as u32)`."""
    _, _, result, _, _ = subtraction
    constant, value = _match_leading_zeros(context, result)
    if value and (integer := context.get_integer_type(value)) and integer.width < 32 and constant == 63 - integer.width:
        return Patch(f"{integer}::leading_zeros", {result: context.replace_operand(result, 0, integer.width - 1)})
    return None


def repair_wide_leading_zeros(context: RepairContext, select: Instruction) -> Patch | None:
    """For 64 bits, the backend emits `if high == 0 { 31 - msb(low) } else { -1 - msb(high) }`."""
    _, _, _, _, low_count, high_count = select
    low_constant, low = _match_leading_zeros(context, low_count)
    high_constant, high = _match_leading_zeros(context, high_count)
    if (low_constant, high_constant) != (31, _MINUS_ONE):
        return None
    if context.get_operands(high, Op.ShiftRightLogical)[:1] != [low]:
        return None
    low_code, high_code = context.replace_operand(low_count, 0, 63), context.replace_operand(high_count, 0, 31)
    return Patch("u64::leading_zeros", {low_count: low_code, high_count: high_code})


def _match_leading_zeros(context: RepairContext, count: int) -> tuple[int | None, int]:
    """Return `constant` and the id of `x` if `count` is `constant - msb(x as u32)`, otherwise (None, 0)."""
    if terms := context.get_operands(count, Op.ISub):
        minuend, subtrahend = terms
        match context.get_operands(subtrahend, Op.ExtInst):
            case [set_id, Glsl.FindUMsb, argument] if context.index.imports.get(set_id) == "GLSL.std.450":
                for value in context.get_operands(argument, Op.UConvert):
                    return context.index.get_constant_bits(minuend), value
    return None, 0
