"""Splits a module into the sections of the SPIR-V logical layout."""

from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

from rgpu_core.base.errors import InputError
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Instruction, Module


class ModuleSections(Struct):
    """The fields are in module order."""

    capabilities: list[Instruction] = []
    extensions: list[Instruction] = []
    imports: list[Instruction] = []
    memory_model: list[Instruction] = []
    entry_points: list[Instruction] = []
    execution_modes: list[Instruction] = []
    # OpString and the OpSource family.
    sources: list[Instruction] = []
    names: list[Instruction] = []
    processes: list[Instruction] = []
    annotations: list[Instruction] = []
    # Types, constants and global variables, with their OpLines.
    globals: list[Instruction] = []
    # OpFunction through OpFunctionEnd, plus preceding OpLines and adjacent non-semantic instructions.
    functions: list[list[Instruction]] = []

    def iterate_global_sections(self) -> Iterator[tuple[str, list[Instruction]]]:
        """Yield the name and instructions of every section except `functions`."""
        return ((name, getattr(self, name)) for name in self.__struct_fields__[:-1])

    def flatten_instructions(self) -> list[Instruction]:
        return list(chain(*(section for _, section in self.iterate_global_sections()), *self.functions))

    def copy(self) -> ModuleSections:
        sections = {name: list(section) for name, section in self.iterate_global_sections()}
        return ModuleSections(**sections, functions=[list(function) for function in self.functions])


_OPCODES_BY_SECTION = frozendict(
    capabilities=(Op.Capability,),
    extensions=(Op.Extension,),
    imports=(Op.ExtInstImport,),
    memory_model=(Op.MemoryModel, Op.SamplerImageAddressingModeNV),
    entry_points=(Op.EntryPoint,),
    execution_modes=(Op.ExecutionMode, Op.ExecutionModeId),
    sources=(Op.String, Op.Source, Op.SourceContinued, Op.SourceExtension),
    names=(Op.Name, Op.MemberName),
    processes=(Op.ModuleProcessed,),
    annotations=(
        *(Op.Decorate, Op.DecorateId, Op.DecorateString, Op.DecorationGroup, Op.GroupDecorate),
        *(Op.MemberDecorate, Op.MemberDecorateIdEXT, Op.MemberDecorateString, Op.GroupMemberDecorate),
    ),
)
_SECTION_BY_OPCODE = {opcode: name for name, opcodes in _OPCODES_BY_SECTION.items() for opcode in opcodes}
LINE_OPCODES = frozenset({Op.Line, Op.NoLine})


def split_sections(module: Module) -> ModuleSections:
    instructions = list(module.instructions)
    opcodes = [instruction[0] for instruction in instructions]
    start = opcodes.index(Op.Function) if Op.Function in opcodes else len(opcodes)
    while 0 < start < len(opcodes) and opcodes[start - 1] in LINE_OPCODES:
        start -= 1

    sections = ModuleSections()
    sections_by_name = dict(sections.iterate_global_sections())
    for instruction in instructions[:start]:
        sections_by_name[_SECTION_BY_OPCODE.get(instruction[0], "globals")].append(instruction)

    for _ in range(opcodes.count(Op.FunctionEnd)):
        try:
            end = opcodes.index(Op.FunctionEnd, start) + 1
        except ValueError:
            end = start
        if opcodes[start:end].count(Op.Function) != 1:
            offset = format_byte_offset(module, start)
            raise InputError(f"{module.name}: OpFunction and OpFunctionEnd are unbalanced, starting at {offset}")
        sections.functions.append(instructions[start:end])
        start = end
    if Op.Function in opcodes[start:]:
        offset = format_byte_offset(module, start)
        raise InputError(f"{module.name}: the module is truncated inside the function at {offset}")
    if sections.functions:
        sections.functions[-1] += instructions[start:]
    return sections


def format_byte_offset(module: Module, position: int) -> str:
    """Format the offset of the instruction at index `position` for a message, such as "byte 20"."""
    return f"byte {module.replace_instructions(module.instructions[:position]).byte_size}"
