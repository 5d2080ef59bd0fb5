"""Replaces sampled buffer images, which SPIR-V 1.6 removed, with plain images. Their sampler is never used."""

from rgpu_core.link.config import LinkConfig
from rgpu_core.spirv.grammar import Dim, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.operands import replace_ids


def unwrap_texel_buffers(index: ModuleIndex, config: LinkConfig) -> Module:
    buffer_image_types, replacements = set(), {}
    for declaration in index.globals.values() if config.version >= (1, 6) > index.module.version else ():
        match declaration:
            case (Op.TypeImage, type_id, _, Dim.Buffer, *_):
                buffer_image_types.add(type_id)
            case (Op.TypeSampledImage, type_id, image_type) if image_type in buffer_image_types:
                replacements[type_id] = image_type
    if not replacements:
        return index.module
    instructions = []
    for instruction in index.module.instructions:
        match instruction:
            case (Op.TypeSampledImage | Op.Name | Op.Decorate, target, *_) if target in replacements:
                continue
            case (Op.Image | Op.SampledImage, type_id, result, image, *_) if (
                replacements.get(type_id, type_id) in buffer_image_types
            ):
                instruction = (Op.CopyObject, type_id, result, image)
        instructions.append(replace_ids(instruction, replacements, index.wide_selectors))
    return index.module.replace_instructions(instructions)
