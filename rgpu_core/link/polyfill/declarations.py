"""Lowers a module's types, constants and global variables, and removes the decorations that become invalid."""

from collections.abc import Container, Set
from functools import partial

from rgpu_core.link.polyfill.emitter import InstructionEmitter
from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.link.polyfill.number import extend_literal
from rgpu_core.link.polyfill.packing import BUFFER_CLASSES, PackedBuffer, pack_buffer
from rgpu_core.link.polyfill.types import NUMERIC_TYPE_OPCODES, TypeMap
from rgpu_core.spirv.grammar import Decoration, ExecutionModel, Op, StorageClass, get_enumerant_name, get_opcode_name
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_operand_ids, get_result_id, replace_ids
from rgpu_core.spirv.types import unwrap_array_type

# Lowering can make two of these identical, and SPIR-V forbids duplicates.
_UNIQUE_OPCODES = (Op.TypePointer, Op.TypeFunction)
_PASSTHROUGH_OPCODES = (
    *(Op.TypeStruct, Op.TypeArray, Op.TypeRuntimeArray, Op.TypeForwardPointer, *_UNIQUE_OPCODES),
    *(Op.ConstantComposite, Op.ConstantNull, Op.Undef, Op.ExtInst),
)
_LAYOUT_DECORATIONS = (
    *(Decoration.Offset, Decoration.ArrayStride, Decoration.MatrixStride, Decoration.RowMajor, Decoration.ColMajor),
    *(Decoration.BufferBlock, Decoration.NonWritable, Decoration.NonReadable, Decoration.Coherent, Decoration.Volatile),
)
# These are valid only at the original width.
_WIDTH_DECORATIONS = (Decoration.NoSignedWrap, Decoration.NoUnsignedWrap, Decoration.RelaxedPrecision)
# Only shaders access these storage classes, so their values may grow.
_IMPLICIT_LAYOUT_CLASSES = (
    *(StorageClass.Private, StorageClass.Workgroup, StorageClass.TaskPayloadWorkgroupEXT),
    *(StorageClass.RayPayloadKHR, StorageClass.IncomingRayPayloadKHR, StorageClass.HitAttributeKHR),
    *(StorageClass.CallableDataKHR, StorageClass.IncomingCallableDataKHR),
)


class DeclarationLowering:
    def __init__(self, emitter: InstructionEmitter, types: TypeMap, affected_ids: Set[int]) -> None:
        self._emitter, self._builder, self._types, self._index = emitter, emitter.builder, types, types.index
        self._affected_ids = affected_ids
        self._unique_types: dict[Instruction, int] = {}
        self._forward_pointers: set[int] = set()
        self.packed_buffers: dict[int, PackedBuffer] = {}

    def lower_globals(self) -> None:
        pending_instructions: list[Instruction] = []
        self._builder.sections.globals = []
        for instruction in self._index.sections.globals:
            if instruction[0] == Op.TypeForwardPointer:
                _, pointer_type, _ = instruction
                self._forward_pointers.add(pointer_type)
            # Native numeric types go first, so that they keep their ids and new declarations can refer to them.
            is_native = instruction[0] in NUMERIC_TYPE_OPCODES and get_result_id(instruction) not in self._types.widths
            (self._builder.sections.globals if is_native else pending_instructions).append(instruction)
        self._builder.invalidate_global_cache()
        for instruction in pending_instructions:
            try:
                self._lower_global(instruction)
            except LoweringError as error:
                error.instruction = instruction
                raise

    def _lower_global(self, instruction: Instruction) -> None:
        types, emitter, affected_ids = self._types, self._emitter, self._affected_ids
        if get_result_id(instruction) not in affected_ids and affected_ids.isdisjoint(get_operand_ids(instruction, ())):
            return self._append_global(instruction)
        match instruction:
            case (Op.TypeInt | Op.TypeVector, type_id, *_):
                types.replacements[type_id] = self._declare_lowered_type(type_id)
                return None
            case (Op.Constant, type_id, result_id, *literals):
                if (shape := types.get_shape(type_id)).width == 64:
                    instruction = (Op.ConstantComposite, type_id, result_id, *map(emitter.declare_constant, literals))
                else:
                    instruction = (
                        Op.Constant,
                        type_id,
                        result_id,
                        extend_literal(literals[0], shape.width, signed=shape.signed),
                    )
            case (Op.Undef, type_id, result_id) if type_id in types.resized:
                instruction = (Op.ConstantNull, type_id, result_id)
            case (Op.TypeArray, type_id, element_type, length) if types.get_original_type(length) in types.widths:
                length = emitter.declare_constant(self._index.get_constant_bits(length) or 0)
                instruction = (Op.TypeArray, type_id, element_type, length)
            case (Op.Variable, _, variable, storage_class, *_):
                _check_variable(types, variable, storage_class)
                if storage_class in BUFFER_CLASSES and types.get_pointee_id(variable) in types.resized:
                    self.packed_buffers[variable] = pack_buffer(emitter, types, variable, storage_class)
                    return None
            case (Op.TypePointer, _, StorageClass.PhysicalStorageBuffer, pointee_type) if pointee_type in types.resized:
                raise LoweringError("a device address points to 8- or 16-bit integers or to 64-bit integer vectors")
            case (opcode, *_) if opcode not in _PASSTHROUGH_OPCODES:
                raise LoweringError(f"{get_opcode_name(opcode)} has no 32-bit equivalent")
        return self._append_global(instruction)

    def _declare_lowered_type(self, type_id: int) -> int:
        emitter, shape = self._emitter, self._types.get_shape(type_id)
        if shape.width < 32:
            return emitter.declare_word_type(shape.signed, shape.lane_count)
        if shape.lane_count == 1:
            return emitter.uvec2_type
        return self._builder.add_global(Op.TypeArray, emitter.uvec2_type, emitter.declare_constant(shape.lane_count))

    def _append_global(self, instruction: Instruction) -> None:
        replacements = self._types.replacements
        if not replacements.keys().isdisjoint(instruction):
            instruction = replace_ids(instruction, replacements, ())
        if instruction[0] in _UNIQUE_OPCODES:
            opcode, type_id, *operands = instruction
            is_mergeable = type_id not in self._forward_pointers and not self._index.get_decorations(type_id)
            if is_mergeable and (first_id := self._unique_types.setdefault((opcode, *operands), type_id)) != type_id:
                replacements[type_id] = first_id
                return
        self._builder.sections.globals.append(instruction)

    def prune_annotations(self, removed_ids: Container[int]) -> None:
        sections, is_valid = self._builder.sections, partial(self._is_annotation_valid, removed_ids)
        sections.names = list(filter(is_valid, sections.names))
        sections.annotations = list(filter(is_valid, sections.annotations))

    def _is_annotation_valid(self, removed_ids: Container[int], annotation: Instruction) -> bool:
        opcode, target, *operands = annotation
        if target in removed_ids or opcode not in (Op.Decorate, Op.MemberDecorate) or target not in self._affected_ids:
            return target not in removed_ids
        decoration, *_ = operands if opcode == Op.Decorate else operands[1:]
        if target in self._types.resized:
            # All buffers of this type are repacked, so it remains only as a value type.
            has_layout = Decoration.Offset in self._index.get_decorations(target, 0)
            if decoration in _LAYOUT_DECORATIONS or (decoration == Decoration.Block and has_layout):
                return False
        # Storing a byte reads the word that contains it.
        needs_read = decoration == Decoration.NonReadable and target in self.packed_buffers
        return decoration not in _WIDTH_DECORATIONS and not needs_read


def _check_variable(types: TypeMap, variable: int, storage_class: int) -> None:
    """Reject a variable whose lowered layout would be visible to the host or to fixed-function stages."""
    if storage_class in (StorageClass.Input, StorageClass.Output):
        _check_stage_variable(types, variable, storage_class)
    elif (pointee_type := types.get_pointee_id(variable)) in types.resized and storage_class not in BUFFER_CLASSES:
        (_, element_type, *_), _ = unwrap_array_type(types.index, pointee_type)
        is_block = Decoration.Block in types.index.get_decorations(element_type)
        if storage_class not in _IMPLICIT_LAYOUT_CLASSES or (is_block and storage_class == StorageClass.Workgroup):
            name = get_enumerant_name("StorageClass", storage_class)
            raise LoweringError(f"the explicit layout of {name} memory cannot be preserved")


def _check_stage_variable(types: TypeMap, variable: int, storage_class: int) -> None:
    index, pointee_type = types.index, types.get_pointee_id(variable)
    if (built_in := index.get_decoration_value(variable, Decoration.BuiltIn)) is not None:
        raise LoweringError(f"the built-in {get_enumerant_name('BuiltIn', built_in)} has a fixed width")
    if pointee_type in types.resized and index.get_decorations(variable).keys() & {
        Decoration.Offset,
        Decoration.XfbBuffer,
    }:
        raise LoweringError(f"transform feedback would write output %{variable} with a different layout")
    for type_id in types.widths.keys() & index.find_reachable_globals([pointee_type]):
        if index.globals[type_id][0] == Op.TypeVector and types.get_shape(type_id).width == 64:
            raise LoweringError(f"a vector of 64-bit integers between stages (%{variable}) would change locations")
    is_attribute = storage_class == StorageClass.Input and any(
        entry.model == ExecutionModel.Vertex and variable in entry.interface for entry in index.entry_points
    )
    if is_attribute and 64 in types.widths[pointee_type]:
        raise LoweringError(f"a 64-bit vertex attribute (%{variable}) would require a different vertex format")
