"""Replaces instructions that naga cannot read, or cannot write as WGSL, with exact 32-bit equivalents."""

from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_bit_width, get_result_id
from rgpu_core.spirv.types import get_scalar_type

_OPCODES = frozenset({Op.IsNan, Op.IsInf, Op.SNegate, Op.SMod, Op.IAddCarry, Op.ISubBorrow, Op.UMulExtended})
_MAGNITUDE_MASK, _INFINITY_BITS = 0x7FFF_FFFF, 0x7F80_0000


def expand_instructions(index: ModuleIndex) -> Module:
    if index.opcodes.isdisjoint(_OPCODES):
        return index.module
    builder = ModuleBuilder(index)
    builder.sections.functions = [
        [*(_expand_instruction(builder, item) if item[0] in _OPCODES else [item]) for item in function]
        for function in builder.sections.functions
    ]
    return builder.build_module()


def _expand_instruction(builder: ModuleBuilder, instruction: Instruction) -> list[Instruction]:
    opcode, result_type, result, first_operand, *_ = instruction
    operand_type, second_operand, output = (
        builder.index.get_value_type(first_operand),
        instruction[-1],
        list[Instruction](),
    )
    scalar_type = get_scalar_type(builder.index, operand_type)
    if get_bit_width(scalar_type) != 32:
        return [instruction]
    lane_count = 1 if scalar_type is operand_type else operand_type[-1]

    def declare_lanes(scalar_type: int) -> int:
        return scalar_type if lane_count == 1 else builder.declare_global(Op.TypeVector, scalar_type, lane_count)

    word_type = declare_lanes(builder.declare_uint_type())

    def declare_word(value: int) -> int:
        lanes = [builder.declare_uint_constant(value)] * lane_count
        return lanes[0] if lane_count == 1 else builder.declare_global(Op.ConstantComposite, word_type, *lanes)

    def emit_value(opcode: int, *operands: int, type_id: int = word_type) -> int:
        output.append((opcode, type_id, builder.allocate_id(), *operands))
        return get_result_id(output[-1])

    def emit_less_than(left: int, right: int) -> int:
        is_less = emit_value(Op.ULessThan, left, right, type_id=declare_lanes(builder.declare_global(Op.TypeBool)))
        return emit_value(Op.Select, is_less, declare_word(1), declare_word(0))

    def split_halves(word: int) -> tuple[int, int]:
        return emit_value(Op.BitwiseAnd, word, declare_word(0xFFFF)), emit_value(
            Op.ShiftRightLogical, word, declare_word(16)
        )

    match opcode:
        case Op.IsNan | Op.IsInf:
            magnitude = emit_value(Op.BitwiseAnd, emit_value(Op.Bitcast, first_operand), declare_word(_MAGNITUDE_MASK))
            comparison = Op.UGreaterThan if opcode == Op.IsNan else Op.IEqual
            return [*output, (comparison, result_type, result, magnitude, declare_word(_INFINITY_BITS))]
        case Op.SNegate:
            return [
                (Op.ISub, result_type, result, declare_word(0), first_operand)
                if result_type == word_type
                else instruction
            ]
        case Op.SMod:
            # naga would divide in floating point. The result has the divisor's sign, and the remainder the dividend's.
            signed_type = declare_lanes(builder.declare_global(Op.TypeInt, 32, 1))
            dividend, divisor = (
                emit_value(Op.Bitcast, value, type_id=signed_type) for value in (first_operand, second_operand)
            )
            remainder = emit_value(Op.Bitcast, emit_value(Op.SRem, dividend, divisor, type_id=signed_type))
            signs_differ = emit_value(
                Op.ShiftRightLogical,
                emit_value(Op.BitwiseXor, remainder, emit_value(Op.Bitcast, divisor)),
                declare_word(31),
            )
            factor = emit_value(Op.BitwiseAnd, signs_differ, emit_less_than(declare_word(0), remainder))
            value = emit_value(Op.IAdd, remainder, emit_value(Op.IMul, factor, emit_value(Op.Bitcast, divisor)))
            return [*output, (Op.Bitcast, result_type, result, value)]
        case Op.IAddCarry:
            low = emit_value(Op.IAdd, first_operand, second_operand)
            high = emit_less_than(low, first_operand)
        case Op.ISubBorrow:
            low, high = (
                emit_value(Op.ISub, first_operand, second_operand),
                emit_less_than(first_operand, second_operand),
            )
        case _:
            (first_low, first_high), (second_low, second_high) = (
                split_halves(first_operand),
                split_halves(second_operand),
            )
            _, carry = split_halves(emit_value(Op.IMul, first_low, second_low))
            middle_low, middle_high = split_halves(
                emit_value(Op.IAdd, emit_value(Op.IMul, first_high, second_low), carry)
            )
            _, carry = split_halves(emit_value(Op.IAdd, emit_value(Op.IMul, first_low, second_high), middle_low))
            low = emit_value(Op.IMul, first_operand, second_operand)
            high = emit_value(
                Op.IAdd, emit_value(Op.IAdd, emit_value(Op.IMul, first_high, second_high), middle_high), carry
            )
    return [*output, (Op.CompositeConstruct, result_type, result, low, high)]
