"""Reflection of host-bound resources: descriptors, push constants and specialization constants."""

import math

from rgpu_core.inspect.model import Access, Binding, PushConstants, SpecConstant, TypeLayout
from rgpu_core.inspect.types import TypeReflector
from rgpu_core.link.polyfill.markers import PACKED_STRUCT_NAME
from rgpu_core.spirv.constants import decode_scalar
from rgpu_core.spirv.grammar import Decoration, Dim, Op, StorageClass, get_enumerant_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.types import ARRAY_TYPE_OPCODES

_DESCRIPTOR_CLASSES = (StorageClass.UniformConstant, StorageClass.Uniform, StorageClass.StorageBuffer)
_DESCRIPTOR_TYPES_BY_OPCODE = {
    Op.TypeSampler: "SAMPLER",
    Op.TypeAccelerationStructureKHR: "ACCELERATION_STRUCTURE_KHR",
    Op.TypeTensorARM: "TENSOR_ARM",
}
_WRITABLE_DESCRIPTORS = ("STORAGE_BUFFER", "STORAGE_IMAGE", "STORAGE_TEXEL_BUFFER", "TENSOR_ARM")
# The value of OpTypeImage's "Sampled" operand for a storage image.
_SAMPLED_STORAGE = 2


def read_binding(index: ModuleIndex, types: TypeReflector, variable: Instruction) -> Binding | None:
    """Return None if `variable` is not a descriptor."""
    _, _, variable_id, storage_class, *_ = variable
    binding_number = index.get_decoration_value(variable_id, Decoration.Binding)
    is_descriptor = storage_class in _DESCRIPTOR_CLASSES
    if not is_descriptor or binding_number is None or (type_id := types.get_variable_type(variable)) is None:
        return None
    count = 1
    while (declaration := types.get_declaration(type_id))[0] in ARRAY_TYPE_OPCODES:
        count *= types.get_array_length(declaration) or 0
        _, _, type_id, *_ = declaration
    descriptor_type, image_format = _classify_descriptor(index, variable, declaration)
    layout = types.get_block_layout(type_id) if declaration[0] == Op.TypeStruct else None
    return Binding(
        set=index.get_decoration_value(variable_id, Decoration.DescriptorSet) or 0,
        binding=binding_number,
        name=_get_resource_name(index, variable_id, type_id),
        descriptor_type=descriptor_type,
        count=count or None,
        access=_get_access(index, variable_id, declaration) if descriptor_type in _WRITABLE_DESCRIPTORS else "read",
        type=layout.type if layout else types.format_name(type_id),
        layout=layout,
        image_format=get_enumerant_name("ImageFormat", image_format) if image_format else None,
        input_attachment_index=index.get_decoration_value(variable_id, Decoration.InputAttachmentIndex),
        size_multiple=4 if layout and _is_packed(types.get_layout(type_id)) else 1,
    )


def _is_packed(layout: TypeLayout) -> bool:
    return layout.type == PACKED_STRUCT_NAME or any(_is_packed(member.layout) for member in layout.members)


def _get_resource_name(index: ModuleIndex, variable_id: int, type_id: int) -> str:
    """Fall back to the block name, because a GLSL block's instance name is optional."""
    is_block = index.get_decorations(type_id).keys() & {Decoration.Block, Decoration.BufferBlock}
    block_name = index.names.get(type_id, "") if is_block else ""
    return index.names.get(variable_id) or ("" if block_name == PACKED_STRUCT_NAME else block_name)


def _classify_descriptor(index: ModuleIndex, variable: Instruction, declaration: Instruction) -> tuple[str, int]:
    """Return the descriptor type and the image format, which is 0 if it is unknown or does not apply."""
    _, _, variable_id, storage_class, *_ = variable
    opcode, type_id, *operands = declaration
    if storage_class == StorageClass.StorageBuffer or Decoration.BufferBlock in index.get_decorations(type_id):
        return "STORAGE_BUFFER", 0
    if storage_class == StorageClass.Uniform:
        return "UNIFORM_BUFFER", 0
    if opcode == Op.TypeSampledImage:
        image_id, *_ = operands
        declaration = index.definitions[image_id]
    if declaration[0] != Op.TypeImage:
        return _DESCRIPTOR_TYPES_BY_OPCODE.get(opcode, "UNKNOWN"), 0
    _, _, _, dimension, _, _, _, sampled, image_format, *_ = declaration
    if Decoration.WeightTextureQCOM in index.get_decorations(variable_id):
        return "SAMPLE_WEIGHT_IMAGE_QCOM", image_format
    if Decoration.BlockMatchTextureQCOM in index.get_decorations(variable_id):
        return "BLOCK_MATCH_IMAGE_QCOM", image_format
    if dimension == Dim.Buffer:
        return "STORAGE_TEXEL_BUFFER" if sampled == _SAMPLED_STORAGE else "UNIFORM_TEXEL_BUFFER", image_format
    if dimension == Dim.SubpassData:
        return "INPUT_ATTACHMENT", image_format
    if opcode == Op.TypeSampledImage:
        return "COMBINED_IMAGE_SAMPLER", image_format
    return "STORAGE_IMAGE" if sampled == _SAMPLED_STORAGE else "SAMPLED_IMAGE", image_format


def _get_access(index: ModuleIndex, variable_id: int, declaration: Instruction) -> Access:
    decorations = set(index.get_decorations(variable_id))
    match declaration:
        case (Op.TypeStruct, struct_id, *member_type_ids) if member_type_ids:
            # A decoration on every member applies to the variable.
            members = range(len(member_type_ids))
            decorations |= set.intersection(*(set(index.get_decorations(struct_id, member)) for member in members))
    if Decoration.NonWritable in decorations:
        return "read"
    return "write" if Decoration.NonReadable in decorations else "read-write"


def read_push_constants(index: ModuleIndex, types: TypeReflector, variable: Instruction) -> PushConstants | None:
    _, _, variable_id, storage_class, *_ = variable
    if storage_class != StorageClass.PushConstant or (type_id := types.get_variable_type(variable)) is None:
        return None
    name, layout = _get_resource_name(index, variable_id, type_id), types.get_block_layout(type_id)
    start = min((member.offset for member in types.get_layout(type_id).members), default=0) // 4 * 4
    end = math.ceil(layout.size / 4) * 4
    return PushConstants(name=name, offset=start, size=end - start, layout=layout)


def read_spec_constants(index: ModuleIndex, types: TypeReflector) -> dict[int, SpecConstant]:
    """Return the specialization constants by result id, ordered by SpecId."""
    constants = {}
    for result_id, declaration in index.globals.items():
        if declaration[0] not in (Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse):
            continue
        if (spec_id := index.get_decoration_value(result_id, Decoration.SpecId)) is not None:
            _, type_id, *_ = declaration
            bits = index.get_constant_bits(result_id, include_spec_constants=True) or 0
            default = decode_scalar(bits, types.get_declaration(type_id))
            constants[result_id] = SpecConstant(
                id=spec_id,
                name=index.names.get(result_id, ""),
                type=types.format_name(type_id),
                # JSON cannot represent infinity or NaN.
                default=default if math.isfinite(default) else None,
            )
    return dict(sorted(constants.items(), key=lambda item: item[1].id))
