"""Lowers function bodies. An instruction that uses a lowered type and has no rule here is rejected."""

from collections.abc import Callable, Sequence, Set

from rgpu_core.link.polyfill import arithmetic, composites, conversions, subgroups
from rgpu_core.link.polyfill.buffers import BufferLowering
from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.link.polyfill.values import ValueCodec
from rgpu_core.spirv.grammar import (
    ACCESS_CHAIN_OPCODES,
    ATOMIC_OPCODES,
    GLSL_INSTRUCTIONS,
    ExecutionModel,
    Glsl,
    MemoryAccess,
    Op,
    StorageClass,
    get_opcode_name,
)
from rgpu_core.spirv.index import SpirvFunction
from rgpu_core.spirv.lines import pair_with_lines
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_operand_ids, replace_ids

# These instructions work on values of any type, so only their type ids change.
_TYPE_AGNOSTIC_OPCODES = {
    *(Op.Function, Op.FunctionParameter, Op.FunctionCall, Op.ReturnValue, Op.Variable, Op.Phi, Op.CopyObject),
    *(Op.Load, Op.Store, Op.CopyMemory, Op.ArrayLength, Op.CompositeExtract, Op.CompositeInsert, Op.CopyLogical),
    *(Op.PtrEqual, Op.PtrNotEqual, Op.TraceRayKHR, Op.ExecuteCallableKHR, Op.EmitMeshTasksEXT),
}
_HANDLERS: dict[int, Callable[[ValueCodec, Instruction], None]] = {
    **dict.fromkeys(arithmetic.CORE_RULES, arithmetic.lower_operation),
    **dict.fromkeys((Op.UConvert, Op.SConvert), conversions.lower_width_conversion),
    **dict.fromkeys((Op.ConvertUToF, Op.ConvertSToF), conversions.lower_integer_to_float),
    **dict.fromkeys((Op.ConvertFToU, Op.ConvertFToS), conversions.lower_float_to_integer),
    **dict.fromkeys((Op.Bitcast, Op.ConvertUToPtr, Op.ConvertPtrToU), conversions.lower_bitcast),
    **dict.fromkeys((*ACCESS_CHAIN_OPCODES, Op.PtrAccessChain), composites.lower_access_chain),
    **dict.fromkeys((Op.Undef, Op.Select, Op.CompositeConstruct), composites.lower_composite),
    **dict.fromkeys((Op.VectorShuffle, Op.VectorExtractDynamic, Op.VectorInsertDynamic), composites.lower_composite),
    Op.Switch: composites.lower_switch,
    **dict.fromkeys(subgroups.SHUFFLE_OPCODES, subgroups.lower_shuffle),
    **dict.fromkeys(subgroups.REDUCTION_OPCODES, subgroups.lower_reduction),
    Op.GroupNonUniformAllEqual: subgroups.lower_all_equal,
}


class FunctionLowering:
    def __init__(self, values: ValueCodec, buffers: BufferLowering, affected_ids: Set[int]) -> None:
        self._values, self._emitter, self._types, self._index = values, values.emitter, values.types, values.index
        self._buffers = buffers
        self._affected_ids = affected_ids
        # An instruction that uses none of these is copied. Pointers into packed buffers are added as they are derived.
        self._tracked_ids = {*affected_ids, *values.types.replacements}
        roots = (entry.function for entry in self._index.entry_points if entry.model == ExecutionModel.Fragment)
        self._fragment_functions = {function for root in roots for function in self._index.build_call_tree(root)}

    def lower_function(self, function: SpirvFunction) -> list[Instruction]:
        self._buffers.is_fragment_code = function.id in self._fragment_functions
        output: list[Instruction] = []
        is_unaffected, wide_selectors = self._tracked_ids.isdisjoint, self._index.wide_selectors
        for instruction, line in pair_with_lines(function.instructions):
            # The first check is faster, but treats literals as ids.
            if is_unaffected(instruction) or is_unaffected(ids := get_operand_ids(instruction, wide_selectors)):
                output.append(instruction)
                continue
            lowered_body = self._emitter.output = []
            try:
                self._lower_instruction(instruction, ids)
            except LoweringError as error:
                error.instruction = instruction
                raise
            is_switch = instruction[0] == Op.Switch
            if len(lowered_body) > 1 and (marker := self._emitter.get_line_marker(self._find_max_width(ids))):
                terminator = [lowered_body.pop()] if is_switch else []
                lowered_body = [*marker, *lowered_body, line or (Op.NoLine,), *terminator]
            if is_switch and output[-1][0] in (Op.SelectionMerge, Op.LoopMerge):
                lowered_body.insert(-1, output.pop())
            output += lowered_body
        return output

    def _find_max_width(self, operand_ids: Sequence[int]) -> int:
        types, pointers = self._types, self._buffers.pointers
        ids = {pointers[operand].buffer.variable if operand in pointers else operand for operand in operand_ids}
        affected_ids = ids & self._affected_ids
        type_ids = (key if key in types.widths else types.get_original_type(key) for key in affected_ids)
        return max(max(types.widths[type_id], default=32) for type_id in type_ids)

    def _lower_instruction(self, instruction: Instruction, operand_ids: Sequence[int]) -> None:
        opcode, uses_packed_buffer = instruction[0], not self._buffers.pointers.keys().isdisjoint(operand_ids)
        needs_memory_lowering = uses_packed_buffer
        match instruction:
            case (Op.Load, _, _, source, *_) | (Op.CopyMemory, _, source, *_):
                needs_memory_lowering = uses_packed_buffer or self._is_narrow_input(source)
        if opcode == Op.ExtInst and not self._index.debug_imports.isdisjoint(operand_ids):
            if not uses_packed_buffer:
                self._emitter.output.append(instruction)
        elif needs_memory_lowering:
            self._lower_memory_access(instruction)
        elif opcode in _TYPE_AGNOSTIC_OPCODES or self._affected_ids.isdisjoint(operand_ids):
            self._emitter.output.append(replace_ids(instruction, self._types.replacements, self._index.wide_selectors))
        elif opcode in _HANDLERS:
            _HANDLERS[opcode](self._values, instruction)
        elif opcode == Op.ExtInst:
            self._lower_extended_instruction(instruction)
        elif opcode in ATOMIC_OPCODES:
            width = self._find_max_width(operand_ids)
            raise LoweringError(f"{get_opcode_name(opcode)} on {width} bits cannot be emulated with 32-bit atomics")
        else:
            raise LoweringError(f"{get_opcode_name(opcode)} has no exact 32-bit equivalent")

    def _lower_extended_instruction(self, instruction: Instruction) -> None:
        _, _, _, import_id, number, *_ = instruction
        if (set_name := self._index.imports[import_id]) != "GLSL.std.450":
            raise LoweringError(f"instruction {number} of {set_name} has no exact 32-bit equivalent")
        if number in arithmetic.GLSL_RULES:
            arithmetic.lower_operation(self._values, instruction)
        elif number == Glsl.Ldexp:
            conversions.lower_ldexp(self._values, instruction)
        else:
            name = GLSL_INSTRUCTIONS[number].name if number in GLSL_INSTRUCTIONS else number
            raise LoweringError(f"instruction {name} of {set_name} has no exact 32-bit equivalent")

    def _lower_memory_access(self, instruction: Instruction) -> None:
        buffers, opcode = self._buffers, instruction[0]
        match instruction:
            case (_, _, result_id, *operands) if opcode in ACCESS_CHAIN_OPCODES or opcode == Op.CopyObject:
                buffers.derive_pointer(result_id, *operands)
                self._tracked_ids.add(result_id)
            case (Op.Load, _, _, source, *memory_operands):
                self._values.bind_lanes(instruction, self._load_value(source, memory_operands))
            case (Op.Store, target, value, *memory_operands) if value not in buffers.pointers:
                self._store_value(target, value, memory_operands)
            case (Op.CopyMemory, target, source, *memory_operands):
                if memory_operands not in ([], [0], [MemoryAccess.Volatile]):
                    raise LoweringError(f"cannot split an OpCopyMemory with memory operands {memory_operands}")
                value = self._load_value(source, memory_operands)
                self._values.register_value(self._types.get_pointee_id(source), value)
                self._store_value(target, value, memory_operands)
            case (Op.ArrayLength, *_):
                buffers.lower_array_length(instruction)
            case _ if opcode in ATOMIC_OPCODES:
                buffers.lower_atomic(instruction)
            case _:
                name = get_opcode_name(opcode)
                raise LoweringError(f"{name} uses a pointer into a buffer that the polyfill repacked as `u32` words")

    def _is_narrow_input(self, pointer: int) -> bool:
        match self._index.get_value_type(pointer):
            case (_, _, StorageClass.Input, pointee_type):
                return pointee_type in self._types.resized
        return False

    def _load_value(self, source: int, memory_operands: Sequence[int]) -> int:
        if source in self._buffers.pointers:
            return self._buffers.load_value(source, memory_operands)
        values, type_id = self._values, self._types.get_pointee_id(source)
        value = self._emitter.emit(Op.Load, self._types.get_lowered_type(type_id), source, *memory_operands)
        if not self._is_narrow_input(source):
            return value
        # The format of a vertex attribute may be wider than its original type, so the value is truncated.
        return values.from_chunks(type_id, values.to_chunks(type_id, values.register_value(type_id, value)))

    def _store_value(self, target: int, value: int, memory_operands: Sequence[int]) -> None:
        if target in self._buffers.pointers:
            self._buffers.store_value(target, value, memory_operands)
        else:
            self._emitter.output.append((Op.Store, target, value, *memory_operands))
