"""Constant evaluation, with every specialization constant at its default value."""

import operator
import struct
from collections.abc import Callable, Mapping

from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_bit_width

COMPOSITE_CONSTANT_OPCODES = (Op.ConstantComposite, Op.SpecConstantComposite)
# The maximum length of a vector, and of the array in ConstOffsets.
_MAX_PART_COUNT = 4
_FLOAT_FORMATS = frozendict({16: "<e", 32: "<f", 64: "<d"})

# Sizes and lengths are non-negative, so signed and unsigned operations give the same result.
_BINARY_OPERATIONS: Mapping[int, Callable[[int, int], int]] = {
    Op.IAdd: operator.add,
    Op.ISub: operator.sub,
    Op.IMul: operator.mul,
    **dict.fromkeys((Op.UDiv, Op.SDiv), lambda left, right: left // right if right else 0),
    **dict.fromkeys((Op.UMod, Op.SMod, Op.SRem), lambda left, right: left % right if right else 0),
    **dict.fromkeys((Op.ShiftRightLogical, Op.ShiftRightArithmetic), operator.rshift),
    Op.ShiftLeftLogical: lambda left, right: left << min(right, 64),
    **dict.fromkeys((Op.BitwiseOr, Op.LogicalOr), operator.or_),
    **dict.fromkeys((Op.BitwiseAnd, Op.LogicalAnd), operator.and_),
    Op.BitwiseXor: operator.xor,
    **dict.fromkeys((Op.IEqual, Op.LogicalEqual), operator.eq),
    **dict.fromkeys((Op.INotEqual, Op.LogicalNotEqual), operator.ne),
    **dict.fromkeys((Op.ULessThan, Op.SLessThan), operator.lt),
    **dict.fromkeys((Op.ULessThanEqual, Op.SLessThanEqual), operator.le),
    **dict.fromkeys((Op.UGreaterThan, Op.SGreaterThan), operator.gt),
    **dict.fromkeys((Op.UGreaterThanEqual, Op.SGreaterThanEqual), operator.ge),
}


def evaluate_size_constants(index: ModuleIndex) -> dict[int, int]:
    """Return, by id, the value of every scalar constant that can be a length or a size, including computed values."""
    values: dict[int, int] = {}
    # A single pass suffices, because a constant is declared after its operands.
    for result_id, declaration in index.globals.items():
        if declaration[0] == Op.SpecConstantOp:
            value = _evaluate_operation(index, declaration, values)
        else:
            value = index.get_constant_bits(result_id, include_spec_constants=True)
        if value is not None and 0 <= value < 1 << 31:
            values[result_id] = int(value)
    return values


def _evaluate_operation(index: ModuleIndex, instruction: Instruction, values: dict[int, int]) -> int | None:
    _, type_id, _, opcode, *operands = instruction
    if opcode == Op.CompositeExtract and len(operands) == 2:
        composite_id, element_index = operands
        match index.definitions[composite_id]:
            case (Op.ConstantComposite | Op.SpecConstantComposite, _, _, *element_ids):
                return values.get(element_ids[element_index]) if element_index < len(element_ids) else None
        return None
    match [values.get(operand) for operand in operands]:
        case [int(left), int(right)] if opcode in _BINARY_OPERATIONS:
            return _BINARY_OPERATIONS[opcode](left, right)
        case [int(condition), int(true_value), int(false_value)] if opcode == Op.Select:
            return true_value if condition else false_value
        case [int(value)] if opcode in (Op.UConvert, Op.SConvert):
            match index.definitions[type_id]:
                case (Op.TypeInt, _, 32 | 64, *_):
                    return value
    return None


def evaluate_components(index: ModuleIndex, value_id: int, *, as_signed: bool = False, depth: int = 2) -> list[float]:
    """Return the scalars of a constant with at most `depth` levels, or nothing for any other value. OpUndef is 0."""
    match index.definitions[value_id]:
        case (Op.Constant, type_id, *_):
            declaration = index.definitions[type_id]
            if as_signed:
                declaration = (Op.TypeInt, type_id, get_bit_width(declaration) or 32, 1)
            return [decode_scalar(index.get_constant_bits(value_id) or 0, declaration)]
        case (Op.ConstantComposite, _, _, *part_ids) if depth and len(part_ids) <= _MAX_PART_COUNT:
            return [*evaluate_components(index, part_id, as_signed=as_signed, depth=depth - 1) for part_id in part_ids]
        case (Op.ConstantNull | Op.Undef, *_):
            return [0] * _MAX_PART_COUNT
    return []


def decode_scalar(bits: int, declaration: Instruction) -> bool | int | float:
    """Interpret `bits` as the scalar type `declaration`. A float with a non-IEEE encoding is returned as bits."""
    match declaration:
        case (Op.TypeBool, *_):
            return bool(bits)
        case (Op.TypeInt, _, width, is_signed, *_) if 0 < width <= 64:
            bits &= (1 << width) - 1
            return bits - (bits >> (width - 1) << width) if is_signed else bits
        case (Op.TypeFloat, _, width) if width in _FLOAT_FORMATS:
            (value,) = struct.unpack_from(_FLOAT_FORMATS[width], bits.to_bytes(8, "little"))
            return float(value)
    return bits
