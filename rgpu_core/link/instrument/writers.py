"""Generates the functions that append a record to the buffer. `records` describes the layout."""

import contextlib
from collections.abc import Iterator, Sequence

from rgpu_core.link.instrument import records
from rgpu_core.link.instrument.records import Recorder
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import (
    Decoration,
    FunctionControl,
    MemoryModel,
    Op,
    Scope,
    StorageClass,
)
from rgpu_core.spirv.module import Instruction

BUFFER_NAME = "rgpu_records"


class CodeEmitter:
    """Appends instructions to `code`. Values are `u32` unless a type is given."""

    def __init__(self, builder: ModuleBuilder) -> None:
        self.builder = builder
        self.code: list[Instruction] = []
        self.uint_type, self.bool_type = builder.declare_uint_type(), builder.declare_global(Op.TypeBool)
        self.declare_constant = builder.declare_uint_constant

    def emit_value(self, opcode: int, *operands: int, result_type: int | None = None) -> int:
        result_id = self.builder.allocate_id()
        self.code.append((opcode, result_type or self.uint_type, result_id, *operands))
        return result_id

    def emit_condition(self, opcode: int, *operands: int) -> int:
        return self.emit_value(opcode, *operands, result_type=self.bool_type)

    def emit_offset(self, base: int, index_id: int, stride: int) -> int:
        """Return the id of `base + index * stride`."""
        product = self.emit_value(Op.IMul, index_id, self.declare_constant(stride))
        return self.emit_value(Op.IAdd, self.declare_constant(base), product)

    @contextlib.contextmanager
    def emit_if(self, condition: int) -> Iterator[None]:
        body_label, merge_label = self.builder.allocate_id(), self.builder.allocate_id()
        self.code.append((Op.SelectionMerge, merge_label, 0))
        self.code += [(Op.BranchConditional, condition, body_label, merge_label), (Op.Label, body_label)]
        yield
        self.code += [(Op.Branch, merge_label), (Op.Label, merge_label)]


class RecordWriters:
    """Declares the buffer, and one function for each kind of site and number of argument words."""

    def __init__(self, builder: ModuleBuilder, recorder: Recorder) -> None:
        self._builder, self._recorder = builder, recorder
        self._function_ids: dict[tuple[bool, int], int] = {}
        uint_type = builder.declare_uint_type()
        self._word_pointer_type = builder.declare_global(Op.TypePointer, StorageClass.StorageBuffer, uint_type)
        self._buffer = self._declare_buffer()
        # Device scope would require another capability under the Vulkan memory model.
        is_vulkan_model = builder.index.memory_model == MemoryModel.Vulkan
        self._scope = builder.declare_uint_constant(Scope.QueueFamily if is_vulkan_model else Scope.Device)
        private_type = builder.declare_global(Op.TypePointer, StorageClass.Private, uint_type)
        # Each entry point stores its index and the three coordinates of the invocation in these.
        self.invocation_variables = [
            builder.add_global(Op.Variable, private_type, StorageClass.Private) for _ in "exyz"
        ]

    def _declare_buffer(self) -> int:
        builder, (descriptor_set, binding) = self._builder, self._recorder.slot
        array_type = builder.add_global(Op.TypeRuntimeArray, builder.declare_uint_type())
        block_type = builder.add_global(Op.TypeStruct, array_type)
        pointer_type = builder.add_global(Op.TypePointer, StorageClass.StorageBuffer, block_type)
        variable = builder.add_global(Op.Variable, pointer_type, StorageClass.StorageBuffer)
        builder.add_decoration(array_type, Decoration.ArrayStride, 4)
        builder.add_decoration(block_type, Decoration.Block)
        builder.sections.annotations.append((Op.MemberDecorate, block_type, 0, Decoration.Offset, 0))
        builder.add_decoration(variable, Decoration.DescriptorSet, descriptor_set)
        builder.add_decoration(variable, Decoration.Binding, binding)
        builder.add_name(variable, BUFFER_NAME)
        return variable

    def declare_function(self, word_count: int, *, is_panic: bool) -> int:
        """Return the id of a function whose parameters are a site index and `word_count` argument words."""
        if (is_panic, word_count) in self._function_ids:
            return self._function_ids[is_panic, word_count]
        builder, emitter = self._builder, CodeEmitter(self._builder)
        void_type = builder.declare_global(Op.TypeVoid)
        function_type = builder.declare_global(Op.TypeFunction, void_type, *[emitter.uint_type] * (word_count + 1))
        # Inlining it into every bounds check would multiply the optimizer's time.
        function_id = emitter.emit_value(Op.Function, FunctionControl.DontInline, function_type, result_type=void_type)
        site, *arguments = [emitter.emit_value(Op.FunctionParameter) for _ in range(word_count + 1)]
        emitter.code.append((Op.Label, builder.allocate_id()))
        invocation = [emitter.emit_value(Op.Load, variable) for variable in self.invocation_variables]
        (self._emit_panic if is_panic else self._emit_print)(emitter, [site, *invocation, *arguments])
        builder.sections.functions.append([*emitter.code, (Op.Return,), (Op.FunctionEnd,)])
        self._function_ids[is_panic, word_count] = function_id
        return function_id

    def _emit_print(self, emitter: CodeEmitter, record: Sequence[int]) -> None:
        recorder = self._recorder
        index = self._emit_increment(emitter, emitter.declare_constant(records.PRINT_COUNT_OFFSET))
        with emitter.emit_if(emitter.emit_condition(Op.ULessThan, index, emitter.declare_constant(records.MAX_PRINTS))):
            start = emitter.emit_offset(recorder.print_records_offset, index, recorder.print_stride)
            self._emit_stores(emitter, start, record)

    def _emit_panic(self, emitter: CodeEmitter, record: Sequence[int]) -> None:
        """Only a record that can be the lowest invocation's is stored, so that any number of panics fits."""
        recorder, declare_constant = self._recorder, emitter.declare_constant
        site, _, x, y, z, *_ = record
        counter_offset = emitter.emit_offset(records.PANIC_COUNTERS_OFFSET, site, records.PANIC_COUNTER_WORDS)
        key_offset = emitter.emit_value(Op.IAdd, counter_offset, declare_constant(1))
        count = self._emit_increment(emitter, counter_offset)
        # The buffer starts as zeros, so the minimum is kept as the maximum of the complement.
        key = emitter.emit_value(Op.Not, _emit_invocation_key(emitter, x, y, z))
        previous_key = self._emit_atomic(emitter, Op.AtomicUMax, key_offset, key)
        with emitter.emit_if(emitter.emit_condition(Op.IEqual, count, declare_constant(0))):
            start = emitter.emit_offset(recorder.panic_records_offset, site, recorder.panic_stride)
            self._emit_stores(emitter, start, record)
        with emitter.emit_if(emitter.emit_condition(Op.UGreaterThan, key, previous_key)):
            index = self._emit_increment(emitter, declare_constant(records.PANIC_LOG_LENGTH_OFFSET))
            is_in_range = emitter.emit_condition(Op.ULessThan, index, declare_constant(records.MAX_PANIC_LOG_LENGTH))
            with emitter.emit_if(is_in_range):
                log_offset = recorder.panic_records_offset + recorder.panic_stride * len(recorder.panic_sites)
                self._emit_stores(emitter, emitter.emit_offset(log_offset, index, recorder.panic_stride), record)

    def _emit_pointer(self, emitter: CodeEmitter, offset: int) -> int:
        member = emitter.declare_constant(0)
        return emitter.emit_value(Op.AccessChain, self._buffer, member, offset, result_type=self._word_pointer_type)

    def _emit_atomic(self, emitter: CodeEmitter, opcode: int, offset: int, value: int) -> int:
        relaxed_semantics = emitter.declare_constant(0)
        return emitter.emit_value(opcode, self._emit_pointer(emitter, offset), self._scope, relaxed_semantics, value)

    def _emit_increment(self, emitter: CodeEmitter, offset: int) -> int:
        return self._emit_atomic(emitter, Op.AtomicIAdd, offset, emitter.declare_constant(1))

    def _emit_stores(self, emitter: CodeEmitter, start: int, words: Sequence[int]) -> None:
        for position, word in enumerate(words):
            pointer = self._emit_pointer(
                emitter, emitter.emit_value(Op.IAdd, start, emitter.declare_constant(position))
            )
            emitter.code.append((Op.Store, pointer, word))


def _emit_invocation_key(emitter: CodeEmitter, x: int, y: int, z: int) -> int:
    """Return 32 bits that order invocations by z, y, then x. Each coordinate saturates at the width of its field."""

    def emit_fields(tag: int, *fields: tuple[int, int]) -> int:
        key = emitter.declare_constant(tag)
        for coordinate, width in fields:
            maximum = emitter.declare_constant((1 << width) - 1)
            is_in_range = emitter.emit_condition(Op.ULessThan, coordinate, maximum)
            shifted_key = emitter.emit_value(Op.ShiftLeftLogical, key, emitter.declare_constant(width))
            key = emitter.emit_value(
                Op.BitwiseOr, shifted_key, emitter.emit_value(Op.Select, is_in_range, coordinate, maximum)
            )
        return key

    def emit_selection(coordinate: int, key_if_zero: int, key_otherwise: int) -> int:
        is_zero = emitter.emit_condition(Op.IEqual, coordinate, emitter.declare_constant(0))
        return emitter.emit_value(Op.Select, is_zero, key_if_zero, key_otherwise)

    plane_key = emit_selection(y, emit_fields(0, (x, 31)), emit_fields(0b10, (y, 15), (x, 15)))
    return emit_selection(z, plane_key, emit_fields(0b11, (z, 10), (y, 10), (x, 10)))
