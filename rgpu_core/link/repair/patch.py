"""The types that the repairs use to match a pattern and to describe its replacement."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
lazy from rgpu_core.link.repair.emitter import ScalarType


class RustIntegerType(Struct, frozen=True):
    id: int
    width: int
    signed: bool

    def __str__(self) -> str:
        return f"{'i' if self.signed else 'u'}{self.width}"


class Patch(Struct, frozen=True):
    # The repaired operation in Rust syntax, such as "u64::rotate_left". Empty if the note omits it.
    operation: str
    # Maps a result id to the instructions that replace its definition.
    replacements: Mapping[int, Sequence[Instruction]]


class RepairContext:
    """Patterns are matched from a result to its operands; the compiler never shares an instruction between two."""

    def __init__(self, index: ModuleIndex) -> None:
        self.index = index
        self.builder = ModuleBuilder(index)
        # The id and result type of each function that the float repairs have added.
        self.generated_functions: dict[object, tuple[int, ScalarType]] = {}

    def get_integer_type(self, value: int) -> RustIntegerType | None:
        """Return the type of `value` if it is a scalar integer."""
        return parse_integer_type(self.index.get_value_type(value))

    def get_operands(self, value: int, expected_opcode: int) -> list[int]:
        """Return the operands of the definition of `value`, or an empty list if its opcode is not `expected_opcode`."""
        match self.index.definitions[value]:
            case (opcode, _, _, *operands) if opcode == expected_opcode:
                return operands
        return []

    def replace_operand(self, value: int, operand_index: int, constant: int) -> list[Instruction]:
        """Return the definition of `value` with the operand at `operand_index` replaced by the `u32` `constant`."""
        opcode, result_type, result, *operands = self.index.definitions[value]
        operands[operand_index] = self.builder.declare_uint_constant(constant)
        return [(opcode, result_type, result, *operands)]

    def append_instruction(self, code: list[Instruction], opcode: int, result_type: int, *operands: int) -> int:
        """Append an instruction to `code` and return its new result id."""
        result = self.builder.allocate_id()
        code.append((opcode, result_type, result, *operands))
        return result


def parse_integer_type(declaration: Instruction) -> RustIntegerType | None:
    match declaration:
        case (Op.TypeInt, type_id, width, signedness):
            return RustIntegerType(type_id, width, bool(signedness))
    return None
