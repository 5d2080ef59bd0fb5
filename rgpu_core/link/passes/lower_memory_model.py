"""Lowers the Vulkan memory model to GLSL450 or Simple, where coherence is a property of variables, not accesses."""

from collections import defaultdict
from collections.abc import Iterable

from rgpu_core.base.errors import BuildError
from rgpu_core.link.analysis.descriptors import get_descriptor_kind
from rgpu_core.link.analysis.instructions import filter_by_opcode, get_element_type, get_storage_class
from rgpu_core.link.config import LinkConfig
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.generated.enums import Decoration, ImageOperands, MemoryAccess, MemorySemantics, Op, Scope
from rgpu_core.spirv.grammar import StorageClass, get_opcode_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import decode_operands, get_enumerant_operands, get_result_type

_BUFFER_KINDS = ("StorageBuffer",)
_IMAGE_KINDS = ("StorageImage", "StorageTexelBuffer")
_AVAILABILITY_SEMANTICS = MemorySemantics.MakeAvailable | MemorySemantics.MakeVisible
_VULKAN_SEMANTICS = _AVAILABILITY_SEMANTICS | MemorySemantics.Volatile | MemorySemantics.OutputMemory
_NON_OUTPUT_MEMORY = MemorySemantics.UniformMemory | MemorySemantics.WorkgroupMemory | MemorySemantics.ImageMemory
_POINTER_FLAGS = MemoryAccess.MakePointerAvailable | MemoryAccess.MakePointerVisible | MemoryAccess.NonPrivatePointer
_TEXEL_FLAGS = ImageOperands.MakeTexelAvailable | ImageOperands.MakeTexelVisible | ImageOperands.NonPrivateTexel
_VULKAN_FLAGS = frozendict(MemoryAccess=_POINTER_FLAGS, ImageOperands=_TEXEL_FLAGS | ImageOperands.VolatileTexel)
_LOWERED_OPERAND_KINDS = ("IdScope", "IdMemorySemantics", *_VULKAN_FLAGS)


def lower_memory_model(index: ModuleIndex, config: LinkConfig) -> Module:
    model = config.memory_model
    return index.module if model is None else _MemoryModelLowering(index).lower_module(model)


def require_lowerable_types(module: Module, config: LinkConfig) -> None:
    if config.memory_model is not None and filter_by_opcode(module.instructions, Op.TypeCooperativeMatrixKHR):
        raise BuildError("cannot lower the memory model: cooperative matrices require the Vulkan memory model")


def _is_output_only(semantics: int) -> bool:
    """Return whether `semantics` orders only outputs, which a control barrier already does in the older models."""
    return bool(semantics & MemorySemantics.OutputMemory) and not semantics & _NON_OUTPUT_MEMORY


class _MemoryModelLowering:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._builder = ModuleBuilder(index)
        # The decorations to add, by descriptor kind. Workgroup memory is always coherent.
        self._decorations: dict[str | None, set[int]] = defaultdict(set)

    def lower_module(self, memory_model: int) -> Module:
        index, sections = self._index, self._builder.sections
        sections.memory_model = [
            (opcode, operand, memory_model) if opcode == Op.MemoryModel else (opcode, operand, *other_operands)
            for opcode, operand, *other_operands in sections.memory_model
        ]
        # The position of the first operand to lower, by opcode. It may be optional.
        first_positions = {
            opcode: position
            for opcode in index.opcodes
            for position, kind in reversed(get_enumerant_operands(opcode))
            if kind in _LOWERED_OPERAND_KINDS
        }
        for body in sections.functions:
            for position, instruction in enumerate(body):
                if instruction[0] in first_positions and first_positions[instruction[0]] < len(instruction):
                    body[position] = self._lower_instruction(instruction)
            body[:] = filter(None, body)
        for variable in index.variables if self._decorations else ():
            kind = get_descriptor_kind(index, get_storage_class(index, variable), get_element_type(index, variable))
            for decoration in sorted(self._decorations[kind] - index.get_decorations(variable).keys()):
                self._builder.add_decoration(variable, decoration)
        return self._builder.build_module()

    def _lower_instruction(self, instruction: Instruction) -> Instruction:
        """Return an empty tuple if the instruction is removed."""
        lowered_words = [instruction[0]]
        is_after_mask = False
        for kind, start, end in decode_operands(instruction, ()):
            if kind in _VULKAN_FLAGS:
                is_after_mask = True
                lowered_words.append(self._lower_flags(instruction, kind, instruction[start]))
            elif kind == "IdScope":
                # After a mask, a scope is the parameter of a removed flag.
                lowered_words += () if is_after_mask else (self._lower_scope(instruction[start]),)
            elif kind == "IdMemorySemantics":
                lowered_words.append(self._lower_semantics(instruction, instruction[start]))
            else:
                lowered_words += instruction[start:end]
        match instruction:
            case (Op.MemoryBarrier, _, semantics) if _is_output_only(self._index.get_constant_bits(semantics) or 0):
                return ()
        return tuple(lowered_words)

    def _lower_scope(self, scope_id: int) -> int:
        is_queue_family = self._index.get_constant_bits(scope_id) == Scope.QueueFamily
        return self._builder.declare_uint_constant(Scope.Device) if is_queue_family else scope_id

    def _lower_semantics(self, instruction: Instruction, semantics_id: int) -> int:
        semantics = self._index.get_constant_bits(semantics_id)
        if semantics is None:
            name = get_opcode_name(instruction[0])
            raise BuildError(f"cannot lower the memory model: the semantics operand of {name} is not a constant")
        if semantics & MemorySemantics.UniformMemory:
            self._require_decoration(_BUFFER_KINDS, Decoration.Coherent)
        if semantics & MemorySemantics.ImageMemory:
            self._require_decoration(_IMAGE_KINDS, Decoration.Coherent)
        if semantics & MemorySemantics.Volatile:
            self._require_decoration((*_BUFFER_KINDS, *_IMAGE_KINDS), Decoration.Volatile)
        lowered_words = MemorySemantics.Relaxed if _is_output_only(semantics) else semantics & ~_VULKAN_SEMANTICS
        return semantics_id if lowered_words == semantics else self._builder.declare_uint_constant(lowered_words)

    def _lower_flags(self, instruction: Instruction, kind: str, mask: int) -> int:
        if kind == "MemoryAccess" and mask & _POINTER_FLAGS:
            self._require_coherent_access(instruction)
        if kind == "ImageOperands" and mask & _TEXEL_FLAGS:
            self._require_decoration(_IMAGE_KINDS, Decoration.Coherent)
        if kind == "ImageOperands" and mask & ImageOperands.VolatileTexel:
            self._require_decoration(_IMAGE_KINDS, Decoration.Volatile)
        return mask & ~_VULKAN_FLAGS[kind]

    def _require_coherent_access(self, access: Instruction) -> None:
        first_operand_index = 3 if get_result_type(access) else 1
        pointer_count = 2 if access[0] in (Op.CopyMemory, Op.CopyMemorySized) else 1
        types = map(self._index.get_value_type, access[first_operand_index : first_operand_index + pointer_count])
        pointer_types = filter_by_opcode(types, Op.TypePointer, Op.TypeUntypedPointerKHR)
        storage_classes = {storage_class for _, _, storage_class, *_ in pointer_types}
        if StorageClass.PhysicalStorageBuffer in storage_classes:
            raise BuildError("cannot lower the memory model: a coherent access uses a device address")
        if storage_classes != {StorageClass.Workgroup}:
            self._require_decoration(_BUFFER_KINDS, Decoration.Coherent)

    def _require_decoration(self, descriptor_kinds: Iterable[str], decoration: int) -> None:
        for kind in descriptor_kinds:
            self._decorations[kind].add(decoration)
