"""Replaces constructs of a newer SPIR-V version with their older equivalents."""

from rgpu_core.link.config import LinkConfig
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import ExecutionMode, ImageOperands, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_enumerant_operands

_TEXEL_ACCESS_OPCODES = (Op.ImageFetch, Op.ImageRead, Op.ImageSparseFetch, Op.ImageSparseRead, Op.ImageWrite)


def downgrade_instructions(index: ModuleIndex, config: LinkConfig) -> Module:
    if config.version >= index.module.version:
        return index.module
    builder = ModuleBuilder(index)
    sections = builder.sections
    sections.execution_modes = [_convert_local_size(index, mode) for mode in sections.execution_modes]
    for body in sections.functions if config.version < (1, 4) else ():
        for position, instruction in enumerate(body):
            if instruction[0] in _TEXEL_ACCESS_OPCODES:
                body[position] = _remove_extend_operand(index, instruction)
    return builder.build_module()


def _convert_local_size(index: ModuleIndex, mode: Instruction) -> Instruction:
    """glslang emits LocalSizeId for SPIR-V 1.6, and Vulkan accepts it only from 1.3."""
    match mode:
        case (Op.ExecutionModeId, function_id, ExecutionMode.LocalSizeId, *size_ids):
            sizes = [size for size in map(index.get_constant_bits, size_ids) if size is not None]
            if len(sizes) == 3:
                return (Op.ExecutionMode, function_id, ExecutionMode.LocalSize, *sizes)
    return mode


def _remove_extend_operand(index: ModuleIndex, access: Instruction) -> Instruction:
    """SignExtend and ZeroExtend are redundant if they match the signedness of the image's sampled type."""
    ((position, _),) = get_enumerant_operands(access[0])
    image_position = 1 if access[0] == Op.ImageWrite else 3
    match index.get_value_type(access[image_position]):
        case (Op.TypeImage, _, sampled_type, *_) if position < len(access):
            match index.definitions[sampled_type]:
                case (Op.TypeInt, _, _, signedness):
                    redundant_flag = ImageOperands.SignExtend if signedness else ImageOperands.ZeroExtend
                    return (*access[:position], access[position] & ~redundant_flag, *access[position + 1 :])
    return access
