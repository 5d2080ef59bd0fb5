"""Computes buffer layouts, and redeclares a buffer as 32-bit words if no 32-bit type has its layout."""

from collections.abc import Iterator
from math import gcd
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.link.polyfill.emitter import InstructionEmitter
from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.link.polyfill.markers import PACKED_STRUCT_NAME
from rgpu_core.link.polyfill.number import Word
from rgpu_core.link.polyfill.types import TypeMap
from rgpu_core.spirv.grammar import Decoration, Op, StorageClass
from rgpu_core.spirv.types import ARRAY_TYPE_OPCODES, unwrap_array_type

BUFFER_CLASSES = (StorageClass.StorageBuffer, StorageClass.Uniform, StorageClass.PushConstant)

# "words" is a `u32` array. "rows" is a `uvec4` array, because a uniform array has a stride of 16.
# "members" has one member per word, so it needs no padding and no dynamically uniform index.
type PackingForm = Literal["words", "rows", "members"]


class BufferLocation(Struct, frozen=True):
    """A value at `offset + dynamic_offset` bytes from the start of a buffer."""

    type_id: int
    offset: int = 0
    # Computed at run time. It is a multiple of `alignment`, which divides 4.
    dynamic_offset: Word | None = None
    alignment: int = 4
    # The decorations of the enclosing struct member, if the value is in a matrix.
    matrix_stride: int = 0
    row_major: bool = False


class BufferLayout:
    def __init__(self, types: TypeMap) -> None:
        self._types = types
        self._index = types.index

    def _require_decoration(self, target: int, decoration: int, member: int | None = None) -> int:
        if (value := self._index.get_decoration_value(target, decoration, member)) is None:
            raise LoweringError(f"type %{target} in a buffer has no explicit layout, so the module is invalid")
        return value

    def get_stride(self, location: BufferLocation) -> int:
        """Return the distance in bytes between elements, columns or components."""
        opcode, _, element_type, *_ = self._index.definitions[location.type_id]
        if opcode in ARRAY_TYPE_OPCODES:
            return self._require_decoration(location.type_id, Decoration.ArrayStride)
        is_strided = location.row_major if opcode == Op.TypeVector else not location.row_major
        return location.matrix_stride if is_strided else self._types.get_shape(element_type).width // 8

    def locate_constituent(self, location: BufferLocation, index: Word | int) -> BufferLocation:
        opcode, type_id, *inner_types = self._index.definitions[location.type_id]
        if isinstance(index, Word) and index.constant is not None:
            index = index.constant
        if isinstance(index, Word):
            stride, base = self.get_stride(location), location.dynamic_offset
            offset, alignment = (
                index * stride if base is None else base + index * stride,
                gcd(location.alignment, stride),
            )
            return replace(location, type_id=inner_types[0], dynamic_offset=offset, alignment=alignment)
        if opcode != Op.TypeStruct:
            return replace(location, type_id=inner_types[0], offset=location.offset + index * self.get_stride(location))
        return replace(
            location,
            type_id=inner_types[index],
            offset=location.offset + self._require_decoration(type_id, Decoration.Offset, index),
            matrix_stride=self._index.get_decoration_value(type_id, Decoration.MatrixStride, index) or 0,
            row_major=Decoration.RowMajor in self._index.get_decorations(type_id, index),
        )

    def locate_chunks(self, location: BufferLocation) -> Iterator[tuple[int, int]]:
        """Yield the offset and size in bytes of each chunk that `ValueCodec.to_chunks` produces for the value."""
        if self._index.definitions[location.type_id][0] not in (Op.TypeInt, Op.TypeFloat):
            for index in range(len(self._types.list_constituents(location.type_id))):
                yield from self.locate_chunks(self.locate_constituent(location, index))
            return
        size = self._types.get_shape(location.type_id).width // 8
        if location.offset % min(size, 4) or location.alignment % min(size, 4):
            raise LoweringError(f"the {size}-byte scalar at buffer offset {location.offset} is not aligned to its size")
        yield from ((location.offset + start, min(size, 4)) for start in range(0, size, 4))

    def compute_end_offset(self, location: BufferLocation) -> int | None:
        """Return the offset after the value's last byte, or None if the host or a spec constant determines it."""
        match self._index.definitions[location.type_id]:
            case (Op.TypeStruct, _, *member_types):
                members = [self.locate_constituent(location, index) for index in range(len(member_types))]
                last_member = max(reversed(members), key=lambda member: member.offset, default=None)
                return self.compute_end_offset(last_member) if last_member else location.offset
            case (Op.TypeArray, _, _, length_id) if (length := self._index.get_constant_bits(length_id)) is not None:
                return self.compute_end_offset(self.locate_constituent(location, length - 1))
            case (Op.TypeArray | Op.TypeRuntimeArray, *_):
                return None
            case (Op.TypePointer, *_):
                return location.offset + 8
        return max(offset + size for offset, size in self.locate_chunks(location))


class PackedBuffer(Struct, frozen=True):
    variable: int
    block_type: int
    storage_class: int
    form: PackingForm
    # The word offset of each member of `block_type`. Only the "members" form has more than one.
    word_offsets: tuple[int, ...]
    # The number of enclosing descriptor arrays.
    array_depth: int
    is_writable: bool


def pack_buffer(emitter: InstructionEmitter, types: TypeMap, variable: int, storage_class: int) -> PackedBuffer:
    """Append the repacked `variable` and its types to the globals."""
    index, builder, layout = types.index, emitter.builder, BufferLayout(types)
    (_, original_block, *original_members), depth = unwrap_array_type(index, types.get_pointee_id(variable))
    is_buffer_block = Decoration.BufferBlock in index.get_decorations(original_block)
    is_storage = storage_class == StorageClass.StorageBuffer or is_buffer_block
    root, member_indices = BufferLocation(original_block), range(len(original_members))

    form: PackingForm
    opcodes = (index.globals[type_id][0] for type_id in index.find_reachable_globals([original_block]))
    if not is_storage and not any(opcode in ARRAY_TYPE_OPCODES for opcode in opcodes):
        form, word_offsets = "members", tuple(sorted({offset // 4 for offset, _ in layout.locate_chunks(root)}))
        # The WGSL that naga writes has no padding between members.
        if types.wgsl_layout and storage_class == StorageClass.Uniform:
            word_offsets = tuple(range(max(word_offsets, default=0) + 1))
        member_types = [emitter.uint_type] * len(word_offsets)
    else:
        form = "rows" if storage_class == StorageClass.Uniform and not is_storage else "words"
        offsets = [layout.locate_constituent(root, member).offset for member in member_indices]
        # The push constant range of one stage may start after that of another.
        word_offsets = (min(offsets) // 4 if storage_class == StorageClass.PushConstant else 0,)
        if (end := layout.compute_end_offset(root)) is None and not is_storage:
            raise LoweringError(f"the size of block %{variable} depends on a specialization constant")
        size = None if end is None else end - 4 * word_offsets[0]
        member_types = [_declare_word_array(emitter, 4 if form == "rows" else 1, size)]

    block = builder.add_global(Op.TypeStruct, *member_types)
    builder.add_name(block, PACKED_STRUCT_NAME)
    builder.add_decoration(block, Decoration.BufferBlock if is_buffer_block else Decoration.Block)
    member_decorations = [index.get_decorations(original_block, member) for member in member_indices]
    used_kinds = set[int]().union(*member_decorations)
    qualifiers = [decoration for decoration in (Decoration.Coherent, Decoration.Volatile) if decoration in used_kinds]
    if all(Decoration.NonWritable in decorations for decorations in member_decorations):
        qualifiers.append(Decoration.NonWritable)
    for member, word_offset in enumerate(word_offsets):
        builder.sections.annotations.append((Op.MemberDecorate, block, member, Decoration.Offset, 4 * word_offset))
        builder.sections.annotations += [(Op.MemberDecorate, block, member, decoration) for decoration in qualifiers]

    pointee_type = _wrap_in_descriptor_arrays(emitter, types.get_pointee_id(variable), block)
    pointer_type = builder.declare_global(Op.TypePointer, storage_class, pointee_type)
    builder.sections.globals.append((Op.Variable, pointer_type, variable, storage_class))
    is_writable = is_storage and Decoration.NonWritable not in (*qualifiers, *index.get_decorations(variable))
    return PackedBuffer(variable, block, storage_class, form, word_offsets, depth, is_writable)


def _declare_word_array(emitter: InstructionEmitter, words_per_element: int, size: int | None) -> int:
    element_type, stride = emitter.declare_vector_type(emitter.uint_type, words_per_element), 4 * words_per_element
    length = [] if size is None else [emitter.declare_constant(-(-size // stride))]
    array_type = emitter.builder.add_global(Op.TypeArray if length else Op.TypeRuntimeArray, element_type, *length)
    emitter.builder.add_decoration(array_type, Decoration.ArrayStride, stride)
    return array_type


def _wrap_in_descriptor_arrays(emitter: InstructionEmitter, original_type: int, block: int) -> int:
    match emitter.builder.index.definitions[original_type]:
        case (opcode, _, element_type, *length) if opcode in ARRAY_TYPE_OPCODES:
            return emitter.builder.add_global(opcode, _wrap_in_descriptor_arrays(emitter, element_type, block), *length)
    return block
