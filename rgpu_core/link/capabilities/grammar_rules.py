"""Requirements that the Khronos grammar states for opcodes, operand values and extended instructions."""

from collections.abc import Iterator

from msgspec.structs import replace

from rgpu_core.link.capabilities.requirement import Requirement
from rgpu_core.spirv.grammar import GLSL_INSTRUCTIONS, INSTRUCTIONS, OPERAND_KINDS, GrammarEntry, Op, get_enumerants
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import CONSTANT_OPERAND_KINDS, decode_operands, get_enumerant_operands

# Every gl_PerVertex block declares these built-ins, even if the shader does not write them.
_REQUIRED_ONLY_IF_ACCESSED = (("ClipDistance",), ("CullDistance",))


def infer_global(index: ModuleIndex, instruction: Instruction) -> Iterator[Requirement]:
    """Yield the requirements of an instruction outside the function bodies."""
    opcode = instruction[0]
    yield from _apply_entry(INSTRUCTIONS.get(opcode), instruction, "Op")
    if opcode == Op.SpecConstantOp:
        _, _, _, nested_opcode, *_ = instruction
        yield from _apply_entry(INSTRUCTIONS.get(nested_opcode), instruction, "Op")
    elif get_enumerant_operands(opcode):
        for kind, start, _ in decode_operands(instruction, ()):
            for requirement in _infer_operand(index, instruction, kind, instruction[start]):
                if requirement.capabilities in _REQUIRED_ONLY_IF_ACCESSED:
                    requirement = replace(requirement, level="unchecked" if opcode == Op.Decorate else "possible")
                yield requirement


def infer_function(index: ModuleIndex, by_opcode: dict[int, list[Instruction]]) -> Iterator[Requirement]:
    """Yield the requirements of a function body. An opcode or operand value is reported only at its first use."""
    for opcode, instructions in by_opcode.items():
        yield from _apply_entry(INSTRUCTIONS.get(opcode), instructions[0], "Op")
        for position, kind in get_enumerant_operands(opcode):
            first_users = {user[position]: user for user in reversed(instructions) if position < len(user)}
            for value, instruction in first_users.items():
                yield from _infer_operand(index, instruction, kind, value)
    for instruction in by_opcode.get(Op.ExtInst, ()):
        _, _, _, instruction_set, number, *_ = instruction
        entry = GLSL_INSTRUCTIONS.get(number)
        if entry and entry.capabilities and index.imports.get(instruction_set) == "GLSL.std.450":
            yield Requirement(instruction, entry.name, entry.capabilities)


def infer_import(instruction: Instruction, set_name: str) -> Iterator[Requirement]:
    if set_name.startswith("NonSemantic."):
        yield Requirement(instruction, set_name, extensions=("SPV_KHR_non_semantic_info",), version=(1, 6))
    elif set_name.startswith("SPV_"):
        yield Requirement(instruction, set_name, extensions=(set_name,), version=None)


def _infer_operand(index: ModuleIndex, instruction: Instruction, kind: str, value: int) -> Iterator[Requirement]:
    if kind in CONSTANT_OPERAND_KINDS:
        constant = index.get_constant_bits(value, include_spec_constants=True)
        if constant is None:
            return
        kind, value = CONSTANT_OPERAND_KINDS[kind], constant
    for entry in get_enumerants(kind, value) if kind in OPERAND_KINDS else ():
        yield from _apply_entry(entry, instruction, f"{kind} ")


def _apply_entry(entry: GrammarEntry | None, instruction: Instruction, prefix: str) -> tuple[Requirement, ...]:
    """Return the requirement that `entry` states, or nothing if every module may use it."""
    if entry and (entry.capabilities or entry.last_version or entry.version != (1, 0)):
        cause, versions = prefix + entry.name, (entry.version, entry.last_version)
        return (Requirement(instruction, cause, entry.capabilities, "required", entry.extensions, *versions),)
    return ()
