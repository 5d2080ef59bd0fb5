"""The operands of instructions that sample or fetch from an image."""

from rgpu_core.spirv.grammar import ImageOperands, Op
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_enumerant_operands

GATHER_OPCODES = frozenset({Op.ImageGather, Op.ImageDrefGather, Op.ImageSparseGather, Op.ImageSparseDrefGather})
# Both ranges are contiguous in the specification.
SAMPLING_OPCODES = frozenset(
    {
        *range(Op.ImageSampleImplicitLod, Op.ImageDrefGather + 1),
        *range(Op.ImageSparseSampleImplicitLod, Op.ImageSparseDrefGather + 1),
    }
)
# The flags, in the order in which their ids follow the mask.
_OPERAND_FLAGS = (
    *(ImageOperands.Bias, ImageOperands.Lod, ImageOperands.Grad, ImageOperands.ConstOffset, ImageOperands.Offset),
    *(ImageOperands.ConstOffsets, ImageOperands.Sample),
)


def decode_image_operands(instruction: Instruction) -> dict[int, int]:
    """Map each flag from Bias to Sample that is set to its first id."""
    ((position, _),) = get_enumerant_operands(instruction[0])
    mask, *ids = instruction[position:] or [0]
    operands = {}
    for flag in _OPERAND_FLAGS:
        if mask & flag and ids:
            operands[flag] = ids[0]
            del ids[: 2 if flag == ImageOperands.Grad else 1]
    return operands
