"""Finds the image instructions that WGSL lacks, or that naga translates to an instruction with another result."""

from collections import defaultdict
from collections.abc import Iterator

from rgpu_core.spirv.constants import evaluate_components
from rgpu_core.spirv.grammar import Dim, ImageOperands, Op
from rgpu_core.spirv.images import GATHER_OPCODES, SAMPLING_OPCODES, decode_image_operands
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction

_COMPARISON_OPCODES = frozenset(
    {
        *(Op.ImageSampleDrefImplicitLod, Op.ImageSampleDrefExplicitLod, Op.ImageDrefGather),
        *(Op.ImageSampleProjDrefImplicitLod, Op.ImageSampleProjDrefExplicitLod),
    }
)
_OPCODES = SAMPLING_OPCODES | {Op.ImageQuerySize, Op.ImageQuerySizeLod}


def find_unsupported_image_operations(index: ModuleIndex) -> Iterator[tuple[str, Instruction]]:
    uses_by_resource: defaultdict[int, set[bool]] = defaultdict(set)
    for instruction in index.module.instructions if index.opcodes & _OPCODES else ():
        if instruction[0] not in _OPCODES:
            continue
        opcode, _, _, image, *_ = instruction
        if description := _check_operation(index, instruction):
            yield description, instruction
        match index.definitions[image]:
            case (Op.SampledImage, _, _, *value_ids):
                for load_opcode, _, _, *pointer in map(index.definitions.__getitem__, value_ids):
                    if load_opcode == Op.Load and opcode in SAMPLING_OPCODES:
                        uses_by_resource[pointer[0]].add(opcode in _COMPARISON_OPCODES)
                        if len(uses_by_resource[pointer[0]]) > 1:
                            yield (
                                "an image or a sampler that is used both with and without a depth comparison",
                                instruction,
                            )


def _check_operation(index: ModuleIndex, instruction: Instruction) -> str | None:
    opcode, _, _, image, *_ = instruction
    image_type = index.get_value_type(image)
    if image_type[0] == Op.TypeSampledImage:
        image_type = index.definitions[image_type[-1]]
    _, _, texel_type_id, dimension, depth, is_arrayed, *_ = image_type
    if opcode not in SAMPLING_OPCODES:
        return "a size query on an image with layers" if is_arrayed else None
    operands, is_comparison = decode_image_operands(instruction), opcode in _COMPARISON_OPCODES
    if (description := describe_dropped_operand(index, instruction)) or opcode == Op.ImageFetch:
        return description
    if index.definitions[texel_type_id][0] == Op.TypeInt and opcode not in GATHER_OPCODES:
        return "sampling an integer image"
    has_filter_operand = ImageOperands.Bias in operands or ImageOperands.Grad in operands
    if dimension == Dim.Dim1D and (has_filter_operand or is_comparison or ImageOperands.ConstOffset in operands):
        return "sampling a 1D image with a bias, a gradient, an offset or a comparison"
    if has_filter_operand and (is_comparison or depth == 1):
        return "sampling a depth image with a bias or a gradient"
    return None


def describe_dropped_operand(index: ModuleIndex, instruction: Instruction) -> str | None:
    """naga ignores these operands of an instruction in SAMPLING_OPCODES, with no error."""
    opcode, operands = instruction[0], decode_image_operands(instruction)
    if opcode == Op.ImageFetch and ImageOperands.ConstOffset in operands:
        return "a texel fetch with an offset"
    has_level = ImageOperands.Lod in operands and set(evaluate_components(index, operands[ImageOperands.Lod])) != {0}
    if opcode in _COMPARISON_OPCODES and (has_level or ImageOperands.Grad in operands):
        return "a depth comparison with a gradient, or at a level of detail other than the constant 0"
    return None
