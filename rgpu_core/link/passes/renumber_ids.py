"""Renumbers ids from 1 in definition order, so that equal code has equal bytes."""

from collections import defaultdict
from operator import itemgetter

from msgspec.structs import replace

from rgpu_core.link.analysis.instructions import filter_by_opcode
from rgpu_core.spirv.grammar import RESULT_POSITION, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_id_positions, get_result_id, get_result_type

_VALUE_WORDS = slice(3, None)


def renumber_ids(index: ModuleIndex) -> Module:
    sorted_sections = replace(index.sections, globals=_sort_constants(index.sections.globals)).flatten_instructions()
    positions, wide_selectors = RESULT_POSITION, index.wide_selectors
    old_ids = [instruction[positions[instruction[0]]] for instruction in sorted_sections if instruction[0] in positions]
    new_ids = {old_id: new_id for new_id, old_id in enumerate(dict.fromkeys(old_ids), 1)}
    instructions = []
    try:
        for instruction in sorted_sections:
            new_words = list(instruction)
            for position in get_id_positions(instruction, wide_selectors):
                new_words[position] = new_ids[instruction[position]]
            if result_position := positions.get(instruction[0]):
                new_words[result_position] = new_ids[instruction[result_position]]
            instructions.append(tuple(new_words))
    except KeyError as error:
        # An undefined id would alias a renumbered id.
        raise index.create_error(f"%{error.args[0]} is used and never defined") from None
    return index.module.replace_instructions(instructions, bound=len(new_ids) + 1)


def _sort_constants(declarations: list[Instruction]) -> list[Instruction]:
    """rust-gpu orders constants by first use, which an edit to another entry point can change."""
    constants_by_type: dict[int, list[Instruction]] = defaultdict(list)
    numeric_types = set(map(get_result_id, filter_by_opcode(declarations, Op.TypeInt, Op.TypeFloat)))
    for constant in sorted(filter_by_opcode(declarations, Op.Constant), key=itemgetter(_VALUE_WORDS)):
        constants_by_type[get_result_type(constant)].append(constant)
    sorted_sections = []
    for declaration in declarations:
        if declaration[0] in (Op.TypeInt, Op.TypeFloat):
            sorted_sections += [declaration, *constants_by_type[get_result_id(declaration)]]
        elif declaration[0] != Op.Constant or get_result_type(declaration) not in numeric_types:
            sorted_sections.append(declaration)
    return sorted_sections
