"""Requirements that follow from the types and values of an instruction's operands."""

from collections.abc import Iterator
from functools import cached_property

from rgpu_core.link.analysis.descriptors import INDEXED_KINDS, DescriptorArrays, get_descriptor_operands
from rgpu_core.link.analysis.instructions import filter_by_opcode
from rgpu_core.link.capabilities.declaration_rules import infer_storage_image
from rgpu_core.link.capabilities.requirement import Requirement, RequirementLevel
from rgpu_core.spirv.generated.enums import Decoration, Dim, GroupOperation, ImageFormat, ImageOperands, MemoryModel, Op
from rgpu_core.spirv.grammar import ATOMIC_OPCODES, INSTRUCTIONS, Scope, StorageClass, get_enumerants, get_opcode_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import decode_operands, get_bit_width, get_enumerant_operands, get_result_type

_POINTER_CAPABILITIES = frozendict(
    {StorageClass.StorageBuffer: "VariablePointersStorageBuffer", StorageClass.Workgroup: "VariablePointers"}
)
_RAY_FLAG_CAPABILITIES = ("RayTraversalPrimitiveCullingKHR", "RayTracingOpacityMicromapEXT")
_FLOAT_ATOMICS = frozendict({Op.AtomicFAddEXT: "Add", Op.AtomicFMinEXT: "MinMax", Op.AtomicFMaxEXT: "MinMax"})
_DOT_PRODUCT_OPCODES = (Op.SDot, Op.UDot, Op.SUDot, Op.SDotAccSat, Op.UDotAccSat, Op.SUDotAccSat)
_GROUP_OPCODES = [opcode for opcode, entry in INSTRUCTIONS.items() if "GroupNonUniformArithmetic" in entry.capabilities]
# The opcodes that `_infer_instruction` handles.
_OPCODES_WITH_RULES = {
    *(*ATOMIC_OPCODES, *_GROUP_OPCODES, *_DOT_PRODUCT_OPCODES, Op.PtrEqual, Op.PtrNotEqual, Op.PtrDiff),
    *(Op.ImageRead, Op.ImageSparseRead, Op.ImageWrite, Op.ImageGather, Op.ImageSparseGather),
    *(Op.TraceRayKHR, Op.TraceRayMotionNV, Op.RayQueryInitializeKHR),
}
# The capabilities for which these rules find every use.
DECIDABLE_CAPABILITIES = {
    *(f"{kind}Array{mode}Indexing" for kind in INDEXED_KINDS for mode in ("Dynamic", "NonUniform")),
    *("Int64Atomics", "VulkanMemoryModelDeviceScope"),
    *("StorageImageReadWithoutFormat", "StorageImageWriteWithoutFormat"),
    *("ImageReadWriteLodAMD", "ImageGatherBiasLodAMD"),
    *("DotProductInputAll", "DotProductInput4x8Bit", "DotProductInput4x8BitPacked"),
}


def _create_requirement(instruction: Instruction, detail: str, *capabilities: str) -> Requirement:
    return Requirement(instruction, f"{get_opcode_name(instruction[0])} {detail}".rstrip(), capabilities)


def _infer_atomic(index: ModuleIndex, atomic: Instruction) -> Iterator[Requirement]:
    opcode, *_, value = atomic
    result_type = get_result_type(atomic)
    match index.definitions[result_type] if result_type else index.get_value_type(value):
        case (Op.TypeFloat, _, 16 | 32 | 64 as width, *_) if opcode in _FLOAT_ATOMICS:
            capability = f"AtomicFloat{width}{_FLOAT_ATOMICS[opcode]}EXT"
            yield _create_requirement(atomic, f"on a {width}-bit float", capability)
        case (Op.TypeVector, *_):
            yield _create_requirement(atomic, "on a vector", "AtomicFloat16VectorNV")
        case (Op.TypeInt, _, 64, _):
            yield _create_requirement(atomic, "on a 64-bit integer", "Int64Atomics")


def _infer_image_access(index: ModuleIndex, access: Instruction, image: int) -> Iterator[Requirement]:
    image_type = index.get_value_type(image)
    if image_type[0] != Op.TypeImage:
        raise index.create_error(f"the operand %{image} of {get_opcode_name(access[0])} is not an image")
    yield from infer_storage_image(image_type, access, "required")
    _, _, _, dim, _, _, _, _, image_format, *_ = image_type
    if image_format == ImageFormat.Unknown and dim != Dim.SubpassData:
        capability = f"StorageImage{'Write' if access[0] == Op.ImageWrite else 'Read'}WithoutFormat"
        yield _create_requirement(access, "on an image with no format", capability)
    if _has_image_operand(access, ImageOperands.Lod):
        yield _create_requirement(access, "with a level of detail", "ImageReadWriteLodAMD")


def _has_image_operand(access: Instruction, mask: int) -> bool:
    return any(position < len(access) and access[position] & mask for position, _ in get_enumerant_operands(access[0]))


def _infer_instruction(index: ModuleIndex, instruction: Instruction) -> Iterator[Requirement]:
    match instruction:
        case (opcode, *_) if opcode in ATOMIC_OPCODES:
            yield from _infer_atomic(index, instruction)
        case (Op.ImageWrite, image, *_) | (Op.ImageRead | Op.ImageSparseRead, _, _, image, *_):
            yield from _infer_image_access(index, instruction, image)
        case (Op.ImageGather | Op.ImageSparseGather, *_):
            if _has_image_operand(instruction, ImageOperands.Lod | ImageOperands.Bias):
                yield _create_requirement(instruction, "with a bias or a level of detail", "ImageGatherBiasLodAMD")
        # The grammar accepts any of three capabilities for these opcodes, but devices do not.
        case (opcode, _, _, _, operation, *_) if opcode in _GROUP_OPCODES and operation <= GroupOperation.ExclusiveScan:
            yield _create_requirement(instruction, "", "GroupNonUniformArithmetic")
        case (opcode, _, _, vector, *_) if opcode in _DOT_PRODUCT_OPCODES:
            yield _create_requirement(instruction, "", *_get_dot_product_capabilities(index, vector))
        case (Op.TraceRayKHR | Op.TraceRayMotionNV, _, flags_id, *_) | (Op.RayQueryInitializeKHR, _, _, flags_id, *_):
            flags = index.get_constant_bits(flags_id)
            for capability in _RAY_FLAG_CAPABILITIES if flags is None else ():
                yield Requirement(instruction, "non-constant ray flags", (capability,), "possible")
            for entry in get_enumerants("RayFlags", flags or 0):
                if len(entry.capabilities) == 1:
                    yield Requirement(instruction, f"RayFlags {entry.name}", entry.capabilities, "unchecked")
        case (Op.PtrEqual | Op.PtrNotEqual | Op.PtrDiff, _, _, pointer, *_):
            match index.get_value_type(pointer):
                case (Op.TypePointer, _, storage_class, _) if storage_class in _POINTER_CAPABILITIES:
                    yield _create_requirement(instruction, "", _POINTER_CAPABILITIES[storage_class])


def _get_dot_product_capabilities(index: ModuleIndex, operand: int) -> tuple[str, ...]:
    match index.get_value_type(operand):
        case (Op.TypeVector, _, component_type, component_count):
            is_4x8_bit = (component_count, get_bit_width(index.definitions[component_type])) == (4, 8)
            return ("DotProductInput4x8Bit", "DotProductInputAll") if is_4x8_bit else ("DotProductInputAll",)
    return ("DotProductInput4x8BitPacked",)


class CodeRules:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._descriptor_arrays = DescriptorArrays(index)
        self._non_uniform_ids = index.find_decorated_ids(Decoration.NonUniform)

    def infer_function(self, function_id: int, by_opcode: dict[int, list[Instruction]]) -> Iterator[Requirement]:
        for opcode in sorted(by_opcode.keys() & _OPCODES_WITH_RULES):
            for instruction in by_opcode[opcode]:
                yield from _infer_instruction(self._index, instruction)
        if self._pointer_capabilities:
            yield from self._infer_variable_pointers(by_opcode)
        yield from self._infer_descriptor_indexing(function_id)
        if self._index.memory_model == MemoryModel.Vulkan:
            yield from self._infer_device_scope(by_opcode)

    def _infer_variable_pointers(self, by_opcode: dict[int, list[Instruction]]) -> Iterator[Requirement]:
        for opcode in (Op.Select, Op.Phi, Op.Load, Op.FunctionCall, Op.PtrAccessChain):
            for instruction in by_opcode.get(opcode, ()):
                if capability := self._pointer_capabilities.get(get_result_type(instruction)):
                    yield Requirement(instruction, f"a pointer result of {get_opcode_name(opcode)}", (capability,))
        for call in by_opcode.get(Op.FunctionCall, ()):
            _, _, _, _, *arguments = call
            for definition in (self._index.definitions[argument] for argument in arguments):
                capability = self._pointer_capabilities.get(get_result_type(definition))
                is_memory_object = definition[0] in (Op.Variable, Op.FunctionParameter)
                if capability and not (is_memory_object and capability == "VariablePointers"):
                    yield Requirement(call, "a pointer that is passed to a function", (capability,))

    @cached_property
    def _pointer_capabilities(self) -> dict[int, str]:
        """Maps a pointer type to the capability that a variable pointer of that type requires."""
        return {
            type_id: _POINTER_CAPABILITIES[storage_class]
            for _, type_id, storage_class, *_ in filter_by_opcode(self._index.globals.values(), Op.TypePointer)
            if storage_class in _POINTER_CAPABILITIES
        }

    def _infer_descriptor_indexing(self, function_id: int) -> Iterator[Requirement]:
        dynamic_accesses = self._descriptor_arrays.find_dynamic_accesses(function_id)
        accesses = [(access, kind) for access, kind, _ in dynamic_accesses if kind in INDEXED_KINDS]
        non_uniform_sources = self._find_non_uniform_sources(function_id) if accesses and self._non_uniform_ids else ()
        for access, kind in accesses:
            cause = f"a non-constant index into an array of {kind} descriptors"
            yield Requirement(access, cause, (f"{kind}ArrayDynamicIndexing",), "unchecked")
            if self._non_uniform_ids:
                _, _, result, _, *indices = access
                is_non_uniform = result in non_uniform_sources or not self._non_uniform_ids.isdisjoint(indices)
                level: RequirementLevel = "unchecked" if is_non_uniform else "possible"
                yield Requirement(access, cause, (f"{kind}ArrayNonUniformIndexing",), level)

    def _find_non_uniform_sources(self, function_id: int) -> set[int]:
        """Return the ids that lead to a NonUniform descriptor or to a call, since the callee may decorate them."""
        source_ids = set[int]()
        for instruction in reversed(self._index.functions[function_id].instructions):
            if instruction[0] == Op.FunctionCall:
                _, _, _, _, *arguments = instruction
                source_ids.update(arguments)
            elif operands := get_descriptor_operands(instruction):
                _, _, result, *_ = instruction
                if result in source_ids or result in self._non_uniform_ids:
                    source_ids.update((result, *operands))
        return source_ids

    def _infer_device_scope(self, by_opcode: dict[int, list[Instruction]]) -> Iterator[Requirement]:
        for opcode, instructions in by_opcode.items():
            for instruction in _filter_scoped_instructions(opcode, instructions):
                operands = decode_operands(instruction, ())
                scopes = [instruction[start] for kind, start, _ in operands if kind == "IdScope"]
                # The first scope of a control barrier is the execution scope.
                if Scope.Device in map(self._index.get_constant_bits, scopes[opcode == Op.ControlBarrier :]):
                    yield _create_requirement(instruction, "with Device scope", "VulkanMemoryModelDeviceScope")


def _filter_scoped_instructions(opcode: int, instructions: list[Instruction]) -> list[Instruction]:
    """Return the instructions that may have a memory scope: barriers, atomics, and accesses with optional operands."""
    for position, kind in get_enumerant_operands(opcode):
        if kind in ("IdMemorySemantics", "MemoryAccess", "ImageOperands"):
            return [instruction for instruction in instructions if position < len(instruction)]
    return []
