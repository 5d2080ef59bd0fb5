"""Follows access chains."""

from collections.abc import Iterable

from rgpu_core.spirv.grammar import ACCESS_CHAIN_OPCODES, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.types import get_constituent_types

_DERIVING_OPCODES = (*ACCESS_CHAIN_OPCODES, Op.CopyObject)


def trace_pointer(index: ModuleIndex, pointer: int) -> tuple[int, list[int]]:
    """Return the variable or parameter that `pointer` is derived from, and the ids of all the indices."""
    index_ids, visited_ids = list[int](), set()
    while (definition := index.definitions[pointer])[0] in _DERIVING_OPCODES:
        if pointer in visited_ids:
            raise index.create_error(f"the pointer %{pointer} is derived from itself")
        visited_ids.add(pointer)
        _, _, _, pointer, *chain_ids = definition
        index_ids[:0] = chain_ids
    return pointer, index_ids


def list_indexed_types(index: ModuleIndex, type_id: int, index_ids: Iterable[int]) -> list[Instruction]:
    """Return the composite type that each of `index_ids` indexes, starting with `type_id`."""
    declarations = []
    for index_id in index_ids:
        declarations.append(declaration := index.definitions[type_id])
        member = (index.get_constant_bits(index_id) or 0) if declaration[0] == Op.TypeStruct else 0
        # A composite of an extension, such as a cooperative matrix, has no listed constituents.
        type_id = next(iter(get_constituent_types(declaration)[member:]), type_id)
    return declarations
