"""Compares the explicit layout of a buffer with the layout that WGSL gives the same type.

naga writes no `@align` or `@size` attribute, so any difference is either rejected or silently changes the offsets.
"""

from collections.abc import Iterator
from functools import cache

from rgpu_core.devices.wgsl_atomics import find_vector_atomics
from rgpu_core.spirv.grammar import Decoration, Op, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.types import get_constituent_types, get_pointee_type, unwrap_array_type

# In a uniform buffer, the minimum alignment of a struct or an array, and of an array's stride.
_UNIFORM_ALIGNMENT = 16


class _LayoutMismatchError(Exception):
    pass


def find_layout_mismatches(index: ModuleIndex) -> Iterator[tuple[int, int, str]]:
    """Yield the variable, the block type and the first difference of each buffer whose layout is not WGSL's."""
    measure_storage, measure_uniform = (_LayoutChecker(index, is_uniform=flag).measure_type for flag in (False, True))
    for variable, (opcode, _, _, storage_class, *_) in index.variables.items():
        if opcode == Op.Variable and storage_class in (StorageClass.StorageBuffer, StorageClass.Uniform):
            _, pointee_id, *_ = get_pointee_type(index, variable)
            (_, block_id, *_), _ = unwrap_array_type(index, pointee_id)
            is_uniform = storage_class == StorageClass.Uniform and Decoration.Block in index.get_decorations(block_id)
            try:
                (measure_uniform if is_uniform else measure_storage)(block_id)
            except _LayoutMismatchError as mismatch:
                yield variable, block_id, str(mismatch)


def find_repacked_types(index: ModuleIndex) -> set[int]:
    """Return the struct types that must lose their explicit layout, because their buffers must become words."""
    block_ids = {block_id for _, block_id, _ in find_layout_mismatches(index)}
    for _, variable in find_vector_atomics(index):
        _, type_id, *_ = get_pointee_type(index, variable)
        if index.get_decorations(type_id).keys() & {Decoration.Block, Decoration.BufferBlock}:
            block_ids.add(type_id)
    # naga rejects a matrix stride that is not WGSL's even in a struct that is only used as a value.
    return block_ids | {
        type_id
        for type_id in index.find_reachable_globals(block_ids)
        for member in range(len(get_constituent_types(index.globals[type_id])))
        if Decoration.MatrixStride in index.get_decorations(type_id, member)
    }


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


class _LayoutChecker:
    def __init__(self, index: ModuleIndex, *, is_uniform: bool) -> None:
        self._index = index
        self._aggregate_alignment = _UNIFORM_ALIGNMENT if is_uniform else 1
        self.measure_type = cache(self._measure_type)

    def _measure_type(self, type_id: int) -> tuple[int, int]:
        """Return the size and the alignment in WGSL."""
        index = self._index
        match index.definitions[type_id]:
            case (Op.TypeInt | Op.TypeFloat, _, width, *_):
                return max(width // 8, 1), max(width // 8, 1)
            case (Op.TypeVector, _, component_id, count, *_):
                size, alignment = self.measure_type(component_id)
                return size * count, alignment * (2 if count == 2 else 4)
            case (Op.TypeMatrix, _, column_id, count, *_):
                _, alignment = self.measure_type(column_id)
                return alignment * count, alignment
            case (Op.TypeArray | Op.TypeRuntimeArray, _, element_id, *length_id):
                size, alignment = self.measure_type(element_id)
                stride = index.get_decoration_value(type_id, Decoration.ArrayStride)
                if stride != _round_up(size, alignment) or stride % self._aggregate_alignment:
                    raise _LayoutMismatchError(f"an array with a stride of {stride} and elements of {size} bytes")
                return stride * ((length_id and index.get_constant_bits(length_id[0])) or 0), alignment
            case (Op.TypeStruct, _, *member_type_ids):
                return self._measure_struct(type_id, member_type_ids)
        return 8, 8

    def _measure_struct(self, struct_id: int, member_type_ids: list[int]) -> tuple[int, int]:
        index = self._index
        end, min_offset, max_alignment = 0, 0, 1
        for member, type_id in enumerate(member_type_ids):
            size, alignment = self.measure_type(type_id)
            offset, opcode = (
                index.get_decoration_value(struct_id, Decoration.Offset, member),
                index.definitions[type_id][0],
            )
            is_aggregate = opcode in (Op.TypeStruct, Op.TypeArray)
            is_natural = offset == _round_up(end, alignment)
            if (
                offset is None
                or not is_natural
                or offset < min_offset
                or (is_aggregate and offset % self._aggregate_alignment)
            ):
                raise _LayoutMismatchError(f"a field of {size} bytes at offset {offset}")
            (element_opcode, *_), _ = unwrap_array_type(index, type_id)
            if element_opcode == Op.TypeMatrix:
                stride = index.get_decoration_value(struct_id, Decoration.MatrixStride, member)
                if Decoration.RowMajor in index.get_decorations(struct_id, member):
                    raise _LayoutMismatchError("a row-major matrix")
                if stride != alignment:
                    raise _LayoutMismatchError(f"a matrix with a stride of {stride} and columns of {alignment} bytes")
            end, max_alignment = offset + size, max(max_alignment, alignment)
            min_offset = offset + _round_up(size, self._aggregate_alignment) if opcode == Op.TypeStruct else 0
        return _round_up(end, max_alignment), max_alignment
