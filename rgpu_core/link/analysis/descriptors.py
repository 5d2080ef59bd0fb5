"""Descriptor arrays, and the access chains that index them dynamically."""

from collections.abc import Iterable, Iterator, Sequence

from rgpu_core.link.analysis.instructions import filter_by_opcode
from rgpu_core.spirv.grammar import ACCESS_CHAIN_OPCODES, Decoration, Dim, Op, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_result_id, get_result_type
from rgpu_core.spirv.types import ARRAY_TYPE_OPCODES, unwrap_array_type

# The descriptor kinds that have array indexing capabilities, named as in those. The only other kind is "Other".
_BUFFER_KINDS = ("UniformBuffer", "StorageBuffer", "UniformTexelBuffer", "StorageTexelBuffer")
INDEXED_KINDS = (*_BUFFER_KINDS, "SampledImage", "StorageImage", "InputAttachment")
# The value of OpTypeImage's `Sampled` operand for a storage image.
STORAGE_IMAGE = 2
_FORWARDING_OPCODES = {*ACCESS_CHAIN_OPCODES, Op.Load, Op.CopyObject, Op.SampledImage, Op.Image, Op.ImageTexelPointer}
_DESCRIPTOR_TYPES = (Op.TypePointer, Op.TypeImage, Op.TypeSampler, Op.TypeSampledImage, Op.TypeAccelerationStructureKHR)


def get_descriptor_kind(index: ModuleIndex, storage_class: int, element_type: Instruction) -> str | None:
    match element_type:
        case (Op.TypeStruct, type_id, *_) if storage_class in (StorageClass.Uniform, StorageClass.StorageBuffer):
            decorations = index.get_decorations(type_id)
            if Decoration.Block in decorations:
                return "UniformBuffer" if storage_class == StorageClass.Uniform else "StorageBuffer"
            return "StorageBuffer" if Decoration.BufferBlock in decorations else None
        case _ if storage_class != StorageClass.UniformConstant:
            return None
        case (Op.TypeSampledImage, _, image_type):
            element_type = index.definitions[image_type]
    match element_type:
        case (Op.TypeImage, _, _, Dim.Buffer, _, _, _, sampled, *_):
            return "StorageTexelBuffer" if sampled == STORAGE_IMAGE else "UniformTexelBuffer"
        case (Op.TypeImage, _, _, Dim.SubpassData, *_):
            return "InputAttachment"
        case (Op.TypeImage, _, _, _, _, _, _, sampled, *_):
            return "StorageImage" if sampled == STORAGE_IMAGE else "SampledImage"
    return "SampledImage" if element_type[0] == Op.TypeSampler else "Other"


def get_descriptor_operands(instruction: Instruction) -> Sequence[int]:
    """Return the operands that may refer to the same descriptor as the result of `instruction`."""
    if instruction[0] not in _FORWARDING_OPCODES:
        return ()
    opcode, _, _, source, *operands = instruction
    return (source, *operands) if opcode == Op.SampledImage else (source,)


def find_derived_ids(index: ModuleIndex, function_id: int, access_ids: Iterable[int]) -> set[int]:
    """Return `access_ids` and the pointers, images and samplers that the function derives from them."""
    derived_ids = set(access_ids)
    for instruction in index.functions[function_id].instructions:
        is_derived = not derived_ids.isdisjoint(get_descriptor_operands(instruction))
        if is_derived and index.definitions[get_result_type(instruction)][0] in _DESCRIPTOR_TYPES:
            derived_ids.add(get_result_id(instruction))
    return derived_ids


class DescriptorArrays:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        # The kind and the nesting depth, keyed by pointer type because an array may be a function parameter.
        self._arrays: dict[int, tuple[str, int]] = {}
        for _, type_id, storage_class, pointee, *_ in filter_by_opcode(index.globals.values(), Op.TypePointer):
            if pointee in index.globals and index.globals[pointee][0] in ARRAY_TYPE_OPCODES:
                element_type, depth = unwrap_array_type(index, pointee)
                if kind := get_descriptor_kind(index, storage_class, element_type):
                    self._arrays[type_id] = kind, depth

    def find_dynamic_accesses(self, function_id: int) -> Iterator[tuple[Instruction, str, Sequence[int]]]:
        """Yield the access chains that select a descriptor at run time, with its kind and the selecting indices."""
        index = self._index
        body = index.functions[function_id].instructions if self._arrays else ()
        for access in filter_by_opcode(body, *ACCESS_CHAIN_OPCODES):
            _, _, _, base, *indices = access
            if array := self._arrays.get(get_result_id(index.get_value_type(base))):
                kind, depth = array
                if any(value not in index.globals for value in indices[:depth]):
                    yield access, kind, indices[:depth]
