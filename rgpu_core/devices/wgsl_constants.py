"""Finds the constants and constant operands that are valid in SPIR-V, but are errors when a WGSL shader is created."""

import math
from collections.abc import Iterable, Iterator

from rgpu_core.spirv.constants import decode_scalar, evaluate_components
from rgpu_core.spirv.grammar import ACCESS_CHAIN_OPCODES, Glsl, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_bit_width, get_id_positions, get_result_id
from rgpu_core.spirv.pointers import list_indexed_types
from rgpu_core.spirv.types import get_scalar_type

_CONSTANT_OPCODES = frozenset(
    {Op.Constant, Op.ConstantTrue, Op.ConstantFalse, Op.ConstantComposite, Op.ConstantNull, Op.Undef}
)
_DIVISION_OPCODES = frozenset({Op.UDiv, Op.SDiv, Op.UMod, Op.SMod, Op.SRem})
_SHIFT_OPCODES = frozenset({Op.ShiftLeftLogical, Op.ShiftRightLogical, Op.ShiftRightArithmetic})
_BIT_FIELD_OPCODES = frozenset({Op.BitFieldInsert, Op.BitFieldSExtract, Op.BitFieldUExtract})
# The opcodes of composites, conversions, arithmetic, comparisons and bit operations are contiguous.
_FOLDABLE_OPCODES = frozenset(
    {*range(Op.VectorExtractDynamic, Op.Transpose + 1), *range(Op.ConvertFToU, Op.BitCount + 1), Op.ExtInst}
)
_CHECKED_OPCODES = frozenset(
    {*_DIVISION_OPCODES, *_SHIFT_OPCODES, *_BIT_FIELD_OPCODES, *ACCESS_CHAIN_OPCODES}
    | {Op.FDiv, Op.Bitcast, Op.ExtInst, Op.VectorExtractDynamic}
)
_CLAMPS = (Glsl.FClamp, Glsl.NClamp, Glsl.SClamp, Glsl.UClamp)
# The decimal that naga prints for the largest f32 is rounded up, so Tint rejects it as out of range.
_MAX_F32 = float.fromhex("0x1.fffffep127")
# The positions of the first operand of an ordinary and of an extended instruction.
_FIRST_OPERAND, _FIRST_EXTENDED_OPERAND = 3, 5


def find_unrepresentable_constants(index: ModuleIndex) -> set[int]:
    """Return the float constants that have no WGSL literal, and the composite constants that contain one."""
    constant_ids = set()
    for result_id, declaration in index.globals.items():
        match declaration:
            case (Op.Constant, *_):
                (value,) = evaluate_components(index, result_id)
                if not math.isfinite(value) or abs(value) == _MAX_F32:
                    constant_ids.add(result_id)
            case (Op.ConstantComposite, _, _, *constituent_ids) if not constant_ids.isdisjoint(constituent_ids):
                constant_ids.add(result_id)
    return constant_ids


def find_rejected_operands(
    index: ModuleIndex, instructions: Iterable[Instruction], *, include_foldable: bool = False
) -> Iterator[tuple[Instruction, int]]:
    """Yield each instruction that a constant operand makes an error, with the position of that operand.

    `include_foldable` adds every operation whose operands are all constants, because its evaluation may overflow.
    """
    opcodes = _CHECKED_OPCODES | _FOLDABLE_OPCODES if include_foldable else _CHECKED_OPCODES
    for instruction in instructions:
        if instruction[0] in opcodes:
            if instruction[0] in _CHECKED_OPCODES and (position := _find_invalid_operand(index, instruction)):
                yield instruction, position
            elif include_foldable and instruction[0] in _FOLDABLE_OPCODES:
                start = _FIRST_EXTENDED_OPERAND if instruction[0] == Op.ExtInst else _FIRST_OPERAND
                positions = [position for position in get_id_positions(instruction, ()) if position >= start]
                is_constant = all(index.definitions[instruction[key]][0] in _CONSTANT_OPCODES for key in positions)
                if positions and is_constant and not _is_non_semantic(index, instruction):
                    yield instruction, start


def _is_non_semantic(index: ModuleIndex, instruction: Instruction) -> bool:
    match instruction:
        case (Op.ExtInst, _, _, set_id, *_):
            return index.imports.get(set_id) != "GLSL.std.450"
    return False


def _find_invalid_operand(index: ModuleIndex, instruction: Instruction) -> int | None:
    opcode, last_position = instruction[0], len(instruction) - 1

    def evaluate_value(value_id: int) -> list[float]:
        return evaluate_components(index, value_id)

    def evaluate_pairs(first_id: int, second_id: int) -> Iterator[tuple[float, float]]:
        return zip(evaluate_value(first_id), evaluate_value(second_id), strict=False)

    match instruction:
        case (_, _, _, base, *indices) if opcode in ACCESS_CHAIN_OPCODES:
            *_, pointee_id = index.get_value_type(base)
            return _find_invalid_index(index, pointee_id, indices)
        case (Op.VectorExtractDynamic, _, _, vector, component):
            return _find_invalid_index(index, get_result_id(index.get_value_type(vector)), [component])
        case (_, _, _, _, divisor) if opcode in _DIVISION_OPCODES:
            is_invalid = 0 in evaluate_value(divisor)
        case (Op.FDiv, _, _, dividend, divisor):
            is_invalid = any(value == 0 for _, value in evaluate_pairs(dividend, divisor))
        case (_, type_id, _, _, amount) if opcode in _SHIFT_OPCODES:
            width = get_bit_width(get_scalar_type(index, index.definitions[type_id])) or 32
            is_invalid = any(not 0 <= value < width for value in evaluate_value(amount))
        case (*_, offset, count) if opcode in _BIT_FIELD_OPCODES:
            is_invalid = any(sum(pair) > 32 for pair in evaluate_pairs(offset, count))
        case (Op.Bitcast, type_id, _, operand) if index.definitions[type_id][0] == Op.TypeFloat:
            bits = index.get_constant_bits(operand) or 0
            is_invalid = not math.isfinite(decode_scalar(bits, index.definitions[type_id]))
        case (Op.ExtInst, *_) if _is_non_semantic(index, instruction):
            return None
        case (Op.ExtInst, _, _, _, operation, _, low, high) if operation in _CLAMPS:
            is_invalid = any(left > right for left, right in evaluate_pairs(low, high))
        case (Op.ExtInst, _, _, _, Glsl.Ldexp, _, exponent):
            is_invalid = any(value > 128 for value in evaluate_value(exponent))
        case (Op.ExtInst, _, _, _, Glsl.SmoothStep, low, high, _):
            is_invalid = any(left == right for left, right in evaluate_pairs(low, high))
            return _FIRST_EXTENDED_OPERAND if is_invalid else None
        case _:
            return None
    return last_position if is_invalid else None


def _find_invalid_index(index: ModuleIndex, type_id: int, index_ids: list[int]) -> int | None:
    """Return the position of the first constant index that is out of bounds, as one behind a bounds check may be."""
    containers = zip(list_indexed_types(index, type_id, index_ids), index_ids, strict=True)
    for position, (declaration, index_id) in enumerate(containers, _FIRST_OPERAND + 1):
        value = next(iter(evaluate_components(index, index_id)), 0)
        match declaration:
            case (Op.TypeArray, _, _, length_id, *_):
                length = index.get_constant_bits(length_id)
            case (Op.TypeVector | Op.TypeMatrix, _, _, length, *_):
                pass
            case _:
                length = None
        if value < 0 or (length is not None and value >= length):
            return position
    return None
