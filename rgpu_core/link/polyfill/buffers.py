"""Lowers accesses to packed buffers. A pointer into one is tracked as an offset instead of a SPIR-V value."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from rgpu_core.link.polyfill.composites import lower_index
from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.link.polyfill.number import WORD_MASK, Word
from rgpu_core.link.polyfill.packing import BufferLayout, BufferLocation, PackedBuffer
from rgpu_core.link.polyfill.values import ValueCodec
from rgpu_core.spirv.grammar import Decoration, MemoryAccess, MemoryModel, MemorySemantics, Op, Scope, get_opcode_name
from rgpu_core.spirv.module import Instruction


class PackedPointer(Struct, frozen=True):
    buffer: PackedBuffer
    location: BufferLocation
    descriptor_indices: tuple[int, ...] = ()
    is_non_uniform: bool = False


class WordAccess(Struct):
    """One word of a buffer, and the chunks of a value that it contains."""

    word_index: Word
    # The index, bit offset and width of each chunk.
    chunks: list[tuple[int, Word, int]]

    @property
    def is_full_word(self) -> bool:
        return sum(width for _, _, width in self.chunks) == 32


class BufferLowering:
    def __init__(self, values: ValueCodec, packed_buffers: Mapping[int, PackedBuffer]) -> None:
        self._values, self._emitter, self._index = values, values.emitter, values.index
        self._layout = BufferLayout(values.types)
        # Whether a helper invocation, for which an atomic returns an undefined value, may run the current function.
        self.is_fragment_code = False
        self.pointers = {
            variable: PackedPointer(buffer, BufferLocation(values.types.get_pointee_id(variable)))
            for variable, buffer in packed_buffers.items()
        }

    def derive_pointer(self, result_id: int, base: int, *indices: int) -> None:
        """Track the result of an access chain or an OpCopyObject."""
        pointer = self.pointers[base]
        location, descriptors = pointer.location, pointer.descriptor_indices
        for index in indices:
            if len(descriptors) < pointer.buffer.array_depth:
                descriptors += (lower_index(self._values, index),)
                _, _, element_type, *_ = self._index.definitions[location.type_id]
                location = BufferLocation(element_type)
            else:
                location = self._layout.locate_constituent(location, self._values.read_index(index))
        is_decorated = any(Decoration.NonUniform in self._index.get_decorations(i) for i in (result_id, *descriptors))
        is_non_uniform = pointer.is_non_uniform or is_decorated
        self.pointers[result_id] = PackedPointer(pointer.buffer, location, descriptors, is_non_uniform)

    def load_value(self, source: int, memory_operands: Sequence[int]) -> int:
        pointer = self.pointers[source]
        chunks: dict[int, Word] = {}
        for access in self._plan_accesses(pointer):
            if pointer.buffer.is_writable and not access.is_full_word and not self.is_fragment_code:
                # A non-atomic load would race with another invocation's store to an adjacent byte.
                word = self._emit_atomic(Op.AtomicLoad, self._emit_word_pointer(pointer, access.word_index))
            else:
                word = self._load_word(pointer, access.word_index, memory_operands)
            chunks |= {index: word >> shift for index, shift, _ in access.chunks}
        return self._values.from_chunks(pointer.location.type_id, (chunks[index] for index in range(len(chunks))))

    def store_value(self, target: int, value: int, memory_operands: Sequence[int]) -> None:
        pointer = self.pointers[target]
        accesses = self._plan_accesses(pointer)
        chunks = list(self._values.to_chunks(pointer.location.type_id, value))
        for access in accesses:
            bits = mask = access.word_index.coerce(0)
            for index, shift, width in access.chunks:
                bits |= chunks[index].extend_bits(width, signed=False) << shift
            word_pointer = self._emit_word_pointer(pointer, access.word_index)
            if access.is_full_word:
                self._emitter.output.append((Op.Store, word_pointer, bits.id, *_remove_alignment(memory_operands)))
                continue
            for _, shift, width in access.chunks:
                mask |= mask.coerce((1 << width) - 1) << shift
            # Only the bits that end as zero are cleared, so storing an unchanged value exposes no intermediate value.
            self._emit_atomic(Op.AtomicAnd, word_pointer, (bits | mask ^ WORD_MASK).id)
            self._emit_atomic(Op.AtomicOr, word_pointer, bits.id)

    def lower_array_length(self, instruction: Instruction) -> None:
        _, _, _, structure, member = instruction
        pointer = self.pointers[structure]
        buffer, array = pointer.buffer, self._layout.locate_constituent(pointer.location, member)
        block = self._emit_access_chain(pointer, buffer.block_type) if pointer.descriptor_indices else buffer.variable
        size = Word.from_instruction(self._emitter, Op.ArrayLength, block, 0) * 4
        if array.offset:
            size = size.select_max(array.offset) - array.offset
        self._values.bind_integers(instruction, [size // size.coerce(self._layout.get_stride(array))])

    def lower_atomic(self, instruction: Instruction) -> None:
        """Lower an atomic on a 32-bit integer that shares its buffer with polyfilled integers."""
        values, opcode = self._values, instruction[0]
        pointer_id, *operands = instruction[1 if opcode == Op.AtomicStore else 3 :]
        pointer, name = self.pointers[pointer_id], get_opcode_name(opcode)
        shape = values.types.get_shape(pointer.location.type_id)
        if shape.opcode != Op.TypeInt or shape.width != 32:
            raise LoweringError(f"{name} in a repacked buffer requires a 32-bit integer")
        if opcode in (Op.AtomicSMin, Op.AtomicSMax) and not self._emitter.wide_instructions:
            raise LoweringError(f"{name} in a repacked buffer would be unsigned in wgpu")
        (access,) = self._plan_accesses(pointer)
        # The scope and one or two memory semantics precede the values.
        first_value_index = 3 if opcode == Op.AtomicCompareExchange else 2
        word_pointer = self._emit_word_pointer(pointer, access.word_index)
        operands[first_value_index:] = [values.read_index(value).id for value in operands[first_value_index:]]
        if opcode == Op.AtomicStore:
            self._emitter.output.append((opcode, word_pointer, *operands))
        else:
            values.bind_integers(instruction, [Word.from_instruction(self._emitter, opcode, word_pointer, *operands)])

    def _plan_accesses(self, pointer: PackedPointer) -> list[WordAccess]:
        if len(pointer.descriptor_indices) < pointer.buffer.array_depth:
            raise LoweringError(f"cannot copy the array of buffers %{pointer.buffer.variable} as one value")
        base, chunks = pointer.location.dynamic_offset, enumerate(self._layout.locate_chunks(pointer.location))
        if base is not None and pointer.location.alignment < 4:
            addresses = ((index, base + offset, size) for index, (offset, size) in chunks)
            return [WordAccess(start >> 2, [(index, (start & 3) << 3, 8 * size)]) for index, start, size in addresses]
        base_word = Word.from_constant(self._emitter, 0) if base is None else base >> 2
        accesses: dict[int, WordAccess] = {}
        for index, (offset, size) in chunks:
            if offset // 4 not in accesses:
                accesses[offset // 4] = WordAccess(base_word + offset // 4, [])
            accesses[offset // 4].chunks.append((index, base_word.coerce(8 * (offset % 4)), 8 * size))
        return list(accesses.values())

    def _load_word(self, pointer: PackedPointer, word_index: Word, memory_operands: Sequence[int]) -> Word:
        if pointer.buffer.form != "members" or word_index.constant is not None:
            word_pointer = self._emit_word_pointer(pointer, word_index)
            return Word.from_instruction(self._emitter, Op.Load, word_pointer, *_remove_alignment(memory_operands))
        # Struct members cannot be indexed dynamically. Only a dynamic vector or matrix index reaches this path.
        result = word_index.coerce(0)
        for offset in pointer.buffer.word_offsets:
            word = self._load_word(pointer, word_index.coerce(offset), memory_operands)
            result = word.select(word_index.compare_equal(offset), result)
        return result

    def _emit_word_pointer(self, pointer: PackedPointer, word_index: Word) -> int:
        if pointer.buffer.form == "members":
            indices = [word_index.coerce(pointer.buffer.word_offsets.index(word_index.constant))]
        elif pointer.buffer.form == "words":
            indices = [word_index.coerce(0), word_index - pointer.buffer.word_offsets[0]]
        else:
            indices = [word_index.coerce(0), word_index >> 2, word_index & 3]
        return self._emit_access_chain(pointer, self._emitter.uint_type, *(index.id for index in indices))

    def _emit_access_chain(self, pointer: PackedPointer, pointee_type: int, *indices: int) -> int:
        builder, buffer = self._emitter.builder, pointer.buffer
        pointer_type = builder.declare_global(Op.TypePointer, buffer.storage_class, pointee_type)
        chain = self._emitter.emit(Op.AccessChain, pointer_type, buffer.variable, *pointer.descriptor_indices, *indices)
        if pointer.is_non_uniform:
            builder.add_decoration(chain, Decoration.NonUniform)
        return chain

    def _emit_atomic(self, opcode: int, word_pointer: int, *operands: int) -> Word:
        scope = Scope.QueueFamily if self._index.memory_model == MemoryModel.Vulkan else Scope.Device
        constants = map(self._emitter.declare_constant, (scope, MemorySemantics.Relaxed))
        return Word.from_instruction(self._emitter, opcode, word_pointer, *constants, *operands)


def _remove_alignment(memory_operands: Sequence[int]) -> Sequence[int]:
    """The alignment describes the original pointer, not the word pointer."""
    match memory_operands:
        case (mask, _, *other_operands) if mask & MemoryAccess.Aligned:
            return (mask & ~MemoryAccess.Aligned, *other_operands)
    return memory_operands
