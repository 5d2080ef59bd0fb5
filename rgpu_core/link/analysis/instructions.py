"""Queries on single instructions and values that several passes use."""

from collections.abc import Iterable

from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_result_id
from rgpu_core.spirv.types import get_pointee_type, unwrap_array_type

# The position of the id that a name, decoration, execution mode or import applies to.
TARGET_POSITION = 1


def filter_by_opcode(instructions: Iterable[Instruction], *opcodes: int) -> list[Instruction]:
    return [instruction for instruction in instructions if instruction[0] in opcodes]


def get_declared_id(instruction: Instruction) -> int:
    """Return the id that a module-level instruction defines or decorates."""
    return get_result_id(instruction) or (instruction[TARGET_POSITION] if len(instruction) > TARGET_POSITION else 0)


def get_storage_class(index: ModuleIndex, variable: int) -> int:
    _, _, _, storage_class, *_ = index.variables[variable]
    return storage_class


def get_element_type(index: ModuleIndex, variable: int) -> Instruction:
    """Return the type that `variable` points to, without any enclosing arrays."""
    element_type, _ = unwrap_array_type(index, get_result_id(get_pointee_type(index, variable)))
    return element_type


def is_sign_bit_clear(index: ModuleIndex, value: int, width: int, max_depth: int = 3) -> bool:
    """Return whether bit `width - 1` of `value` is provably 0, so that sign and zero extension are equivalent."""
    if (constant := index.get_constant_bits(value)) is not None:
        return not constant >> (width - 1) & 1

    def is_operand_clear(operand: int) -> bool:
        return max_depth > 0 and is_sign_bit_clear(index, operand, width, max_depth - 1)

    match index.definitions[value]:
        case (Op.Select, _, _, _, *alternatives):
            return all(map(is_operand_clear, alternatives))
        case (Op.Phi, _, _, *incoming):
            return all(map(is_operand_clear, incoming[::2]))
        case (Op.BitwiseAnd, _, _, *operands):
            return any(map(is_operand_clear, operands))
    return False
