"""Finds the accesses that conflict with WGSL's atomic types, which naga gives to whatever an atomic accesses."""

from collections.abc import Iterator

from msgspec import Struct

from rgpu_core.spirv.grammar import ATOMIC_OPCODES, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.pointers import list_indexed_types, trace_pointer
from rgpu_core.spirv.types import get_pointee_type


class _AccessPath(Struct, frozen=True):
    variable: int
    # For each index: the opcode of the indexed type, and the member if it is a struct.
    steps: tuple[tuple[int, int | None], ...]


def find_vector_atomics(index: ModuleIndex) -> Iterator[tuple[Instruction, int]]:
    """Yield each atomic on a vector's component, with the variable that it accesses."""
    for instruction, path in _find_atomics(index):
        if any(opcode == Op.TypeVector for opcode, _ in path.steps):
            yield instruction, path.variable


def find_atomic_copies(index: ModuleIndex) -> Iterator[Instruction]:
    """Yield each load or store of an aggregate that contains an atomic."""
    paths = {path for _, path in _find_atomics(index)}
    prefixes = {_AccessPath(path.variable, path.steps[:length]) for path in paths for length in range(len(path.steps))}
    for instruction in index.module.instructions if prefixes else ():
        match instruction:
            case (Op.Load, _, _, pointer, *_) | (Op.Store, pointer, *_):
                pointers = [pointer]
            case (Op.CopyMemory, target, source, *_):
                pointers = [target, source]
            case _:
                continue
        if any(_trace_path(index, pointer) in prefixes for pointer in pointers):
            yield instruction


def _find_atomics(index: ModuleIndex) -> Iterator[tuple[Instruction, _AccessPath]]:
    for instruction in index.module.instructions if index.opcodes & ATOMIC_OPCODES else ():
        match instruction:
            case (Op.AtomicStore, pointer, *_) | (_, _, _, pointer, *_) if instruction[0] in ATOMIC_OPCODES:
                if path := _trace_path(index, pointer):
                    yield instruction, path


def _trace_path(index: ModuleIndex, pointer: int) -> _AccessPath | None:
    variable, index_ids = trace_pointer(index, pointer)
    if index.definitions[variable][0] != Op.Variable:
        return None
    _, type_id, *_ = get_pointee_type(index, variable)
    steps = zip(list_indexed_types(index, type_id, index_ids), map(index.get_constant_bits, index_ids), strict=True)
    return _AccessPath(
        variable, tuple((opcode, member if opcode == Op.TypeStruct else None) for (opcode, *_), member in steps)
    )
