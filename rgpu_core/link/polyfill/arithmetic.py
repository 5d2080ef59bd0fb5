"""Lowers arithmetic, bitwise operations and comparisons, lane by lane."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.link.polyfill.number import Condition, Integer, Word
from rgpu_core.link.polyfill.pair import WordPair
from rgpu_core.link.polyfill.values import ValueCodec
from rgpu_core.spirv.grammar import Glsl, Op
from rgpu_core.spirv.module import Instruction


class LaneRule(Struct, frozen=True):
    # Maps one Integer per operand to an Integer, a Condition, or the two members of a struct.
    compute: Callable[..., Any]
    # Whether narrow operands are sign-extended. None if the upper bits do not affect the result.
    signed: bool | None = None
    # The number of operands of the operation's width, and of trailing bit counts, which are read as unsigned words.
    value_count: int = 2
    count_operands: int = 0
    # Whether `compute` takes the operand width as its first argument.
    takes_width: bool = False


def _compute_modulo(a: Integer, b: Integer) -> Integer:
    """Return the remainder with the sign of the divisor."""
    _, remainder = a.divide_signed(b)
    return (remainder + b).select((remainder ^ b).is_negative() & ~remainder.compare_equal(0), remainder)


def _extract_bit_field(base: Integer, offset: Word, count: Word, *, signed: bool) -> Integer:
    field = base << (offset.coerce(base.bits) - offset - count & base.bits - 1)
    shift = -count & base.bits - 1
    return base.coerce(0).select(count.compare_equal(0), field.shift_right_signed(shift) if signed else field >> shift)


def _insert_bit_field(base: Integer, field: Integer, offset: Word, count: Word) -> Integer:
    offset &= base.bits - 1
    mask = base.coerce(-1) >> (-count & base.bits - 1) << offset
    return base.select(count.compare_equal(0), base & ~mask | field << offset & mask)


def _add_with_carry(width: int, a: Integer, b: Integer) -> tuple[Integer, Integer]:
    total = a + b & (1 << width) - 1
    return total, total.compare_less(a).to_word()


def _multiply_extended(width: int, a: Integer, b: Integer, *, signed: bool) -> tuple[Integer, Integer]:
    product = a * b
    if not isinstance(a, WordPair) or not isinstance(b, WordPair):
        return product, product >> width
    high = a.multiply_high(b)
    return product, high - b.select(a.is_negative(), 0) - a.select(b.is_negative(), 0) if signed else high


def _create_bit_scan_rule(find_bit: Callable[[Integer], Word], *, signed: bool) -> LaneRule:
    """Sign-extend the result of `find_bit`, an index or -1, to the operand's width."""
    return LaneRule(lambda a: WordPair.from_word(find_bit(a), signed=True) if a.bits == 64 else find_bit(a), signed, 1)


def _create_comparison_rules(opcodes: Sequence[int], *, signed: bool) -> dict[int, LaneRule]:
    less, greater, less_equal, greater_equal = opcodes
    return {
        less: LaneRule(lambda a, b: a.compare_less(b, signed=signed), signed),
        greater: LaneRule(lambda a, b: b.compare_less(a, signed=signed), signed),
        less_equal: LaneRule(lambda a, b: ~b.compare_less(a, signed=signed), signed),
        greater_equal: LaneRule(lambda a, b: ~a.compare_less(b, signed=signed), signed),
    }


def _create_min_max_rules(minimum: int, maximum: int, clamp: int, *, signed: bool) -> dict[int, LaneRule]:
    return {
        minimum: LaneRule(lambda a, b: a.select_min(b, signed=signed), signed),
        maximum: LaneRule(lambda a, b: a.select_max(b, signed=signed), signed),
        clamp: LaneRule(lambda a, lo, hi: a.select_max(lo, signed=signed).select_min(hi, signed=signed), signed, 3),
    }


CORE_RULES: dict[int, LaneRule] = {
    Op.IAdd: LaneRule(operator.add),
    Op.ISub: LaneRule(operator.sub),
    Op.IMul: LaneRule(operator.mul),
    Op.SNegate: LaneRule(operator.neg, value_count=1),
    Op.UDiv: LaneRule(lambda a, b: a.compute_divmod(b)[0], signed=False),
    Op.UMod: LaneRule(lambda a, b: a.compute_divmod(b)[1], signed=False),
    Op.SDiv: LaneRule(lambda a, b: a.divide_signed(b)[0], signed=True),
    Op.SRem: LaneRule(lambda a, b: a.divide_signed(b)[1], signed=True),
    Op.SMod: LaneRule(_compute_modulo, signed=True),
    Op.IAddCarry: LaneRule(_add_with_carry, signed=False, takes_width=True),
    Op.ISubBorrow: LaneRule(lambda a, b: (a - b, a.compare_less(b).to_word()), signed=False),
    Op.UMulExtended: LaneRule(partial(_multiply_extended, signed=False), signed=False, takes_width=True),
    Op.SMulExtended: LaneRule(partial(_multiply_extended, signed=True), signed=True, takes_width=True),
    Op.Not: LaneRule(operator.invert, value_count=1),
    Op.BitwiseAnd: LaneRule(operator.and_),
    Op.BitwiseOr: LaneRule(operator.or_),
    Op.BitwiseXor: LaneRule(operator.xor),
    Op.ShiftLeftLogical: LaneRule(operator.lshift, value_count=1, count_operands=1),
    Op.ShiftRightLogical: LaneRule(operator.rshift, signed=False, value_count=1, count_operands=1),
    Op.ShiftRightArithmetic: LaneRule(lambda a, b: a.shift_right_signed(b), True, value_count=1, count_operands=1),
    Op.BitCount: LaneRule(lambda a: a.count_ones(), signed=False, value_count=1),
    Op.BitReverse: LaneRule(lambda width, a: a.reverse_bits() >> a.bits - width, value_count=1, takes_width=True),
    Op.BitFieldUExtract: LaneRule(partial(_extract_bit_field, signed=False), value_count=1, count_operands=2),
    Op.BitFieldSExtract: LaneRule(partial(_extract_bit_field, signed=True), value_count=1, count_operands=2),
    Op.BitFieldInsert: LaneRule(_insert_bit_field, count_operands=2),
    Op.IEqual: LaneRule(lambda a, b: a.compare_equal(b), signed=False),
    Op.INotEqual: LaneRule(lambda a, b: ~a.compare_equal(b), signed=False),
    **_create_comparison_rules((Op.ULessThan, Op.UGreaterThan, Op.ULessThanEqual, Op.UGreaterThanEqual), signed=False),
    **_create_comparison_rules((Op.SLessThan, Op.SGreaterThan, Op.SLessThanEqual, Op.SGreaterThanEqual), signed=True),
}
GLSL_RULES: dict[int, LaneRule] = {
    Glsl.SAbs: LaneRule(abs, signed=True, value_count=1),
    Glsl.SSign: LaneRule(lambda a: a.select_max(-1, signed=True).select_min(1, signed=True), True, value_count=1),
    Glsl.FindILsb: _create_bit_scan_rule(lambda a: a.find_lsb(), signed=False),
    Glsl.FindUMsb: _create_bit_scan_rule(lambda a: a.find_msb(), signed=False),
    Glsl.FindSMsb: _create_bit_scan_rule(lambda a: (a ^ a.shift_right_signed(a.bits - 1)).find_msb(), signed=True),
    **_create_min_max_rules(Glsl.UMin, Glsl.UMax, Glsl.UClamp, signed=False),
    **_create_min_max_rules(Glsl.SMin, Glsl.SMax, Glsl.SClamp, signed=True),
}


def lower_operation(values: ValueCodec, instruction: Instruction) -> None:
    """Lower an instruction in `CORE_RULES`, or an OpExtInst in `GLSL_RULES`."""
    opcode, result_type, result_id, *operands = instruction
    if opcode == Op.ExtInst:
        _, opcode, *operands = operands
    rule = (GLSL_RULES if instruction[0] == Op.ExtInst else CORE_RULES)[opcode]
    if len(operands) != rule.value_count + rule.count_operands:
        raise LoweringError(f"operation %{result_id} has {len(operands)} operands, so the module is invalid")
    shape, *other_shapes = map(values.types.get_value_shape, operands[: rule.value_count])
    if any(other_shape.width != shape.width for other_shape in other_shapes):
        raise LoweringError(f"the operands of %{result_id} are not all {shape.width}-bit, so the module is invalid")
    columns: list[Sequence[Integer]]
    columns = [values.read_integers(operand, signed=rule.signed) for operand in operands[: rule.value_count]]
    for operand in operands[rule.value_count :]:
        counts = [lane.words[0] for lane in values.read_integers(operand, signed=False)]
        # The offset and the count of a bit field are scalars that apply to all lanes.
        columns.append(counts * (shape.lane_count // len(counts)))
    compute = partial(rule.compute, shape.width) if rule.takes_width else rule.compute
    results = [compute(*lane) for lane in zip(*columns, strict=True)]
    if isinstance(results[0], Condition):
        values.bind_lanes(instruction, *[condition.id for condition in results])
    elif isinstance(results[0], tuple):
        members = zip(values.types.list_constituents(result_type), zip(*results, strict=True), strict=True)
        values.bind_lanes(instruction, *[values.write_integers(member_type, lanes) for member_type, lanes in members])
    else:
        values.bind_integers(instruction, results)
