"""Removes source text, paths, lines and names."""

from typing import Literal

from rgpu_core.link.analysis.instructions import filter_by_opcode
from rgpu_core.link.polyfill.markers import PACKED_STRUCT_NAME
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import EXT_INST_OPCODES, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import encode_string, get_result_id
from rgpu_core.spirv.sections import LINE_OPCODES


def strip_debug_info(index: ModuleIndex, level: Literal["none", "name-variables"]) -> Module:
    """Strings are kept, because a debug printf needs its format string. Pruning removes the unused strings."""
    calls = filter_by_opcode(index.module.instructions, *EXT_INST_OPCODES) if index.debug_imports else []
    debug_ids = {result for _, _, result, instruction_set, *_ in calls if instruction_set in index.debug_imports}

    def strip_instructions(instructions: list[Instruction]) -> list[Instruction]:
        output = [instruction for instruction in instructions if instruction[0] not in LINE_OPCODES]
        return [code for code in output if get_result_id(code) not in debug_ids] if debug_ids else output

    builder = ModuleBuilder(index)
    sections = builder.sections
    sections.sources = filter_by_opcode(sections.sources, Op.String)
    named_ids = index.variables if level == "name-variables" else {}
    marker = list(encode_string(PACKED_STRUCT_NAME))
    sections.names = [
        (opcode, target, *name) for opcode, target, *name in sections.names if target in named_ids or name == marker
    ]
    sections.processes = []
    sections.globals = strip_instructions(sections.globals)
    sections.functions = list(map(strip_instructions, sections.functions))
    return builder.build_module()
