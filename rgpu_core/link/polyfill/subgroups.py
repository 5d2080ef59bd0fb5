"""Lowers subgroup operations to the same operations on 32-bit words."""

from functools import reduce

from rgpu_core.link.polyfill.composites import lower_index
from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.link.polyfill.number import Condition, Integer, Word
from rgpu_core.link.polyfill.pair import WordPair
from rgpu_core.link.polyfill.values import ValueCodec
from rgpu_core.spirv.grammar import GroupOperation, Op, get_opcode_name
from rgpu_core.spirv.module import Instruction

SHUFFLE_OPCODES = (
    *(Op.GroupNonUniformBroadcast, Op.GroupNonUniformBroadcastFirst, Op.GroupNonUniformRotateKHR),
    *(Op.GroupNonUniformShuffle, Op.GroupNonUniformShuffleXor, Op.GroupNonUniformShuffleUp),
    *(Op.GroupNonUniformShuffleDown, Op.GroupNonUniformQuadBroadcast, Op.GroupNonUniformQuadSwap),
)
_BITWISE_OPCODES = (Op.GroupNonUniformBitwiseAnd, Op.GroupNonUniformBitwiseOr, Op.GroupNonUniformBitwiseXor)
# Maps each minimum and maximum to its unsigned form.
_MIN_MAX_OPCODES = {
    **dict.fromkeys((Op.GroupNonUniformUMin, Op.GroupNonUniformSMin), Op.GroupNonUniformUMin),
    **dict.fromkeys((Op.GroupNonUniformUMax, Op.GroupNonUniformSMax), Op.GroupNonUniformUMax),
}
REDUCTION_OPCODES = (*_BITWISE_OPCODES, *_MIN_MAX_OPCODES, Op.GroupNonUniformIAdd, Op.GroupNonUniformIMul)
# A subgroup has at most 128 invocations, so a sum of limbs of this width fits in a word.
_LIMB_BITS = 22


def _join_words(words: list[Word]) -> Integer:
    return WordPair(*words) if len(words) == 2 else words[0]


def lower_shuffle(values: ValueCodec, instruction: Instruction) -> None:
    opcode, result_type, result_id, scope, value, *indices = instruction
    indices = [lower_index(values, index) for index in indices]
    if not values.types.get_shape(result_type).is_lowered:
        values.emitter.output.append((opcode, result_type, result_id, scope, value, *indices))
        return
    lanes = [
        _join_words([Word.from_instruction(values.emitter, opcode, scope, word.id, *indices) for word in lane.words])
        for lane in values.read_integers(value)
    ]
    values.bind_integers(instruction, lanes)


def lower_all_equal(values: ValueCodec, instruction: Instruction) -> None:
    opcode, _, _, scope, value = instruction
    words = [word for lane in values.read_integers(value) for word in lane.words]
    votes = [Condition(values.emitter, opcode, scope, word.id) for word in words]
    values.bind_lanes(instruction, reduce(Condition.__and__, votes).id)


def lower_reduction(values: ValueCodec, instruction: Instruction) -> None:
    opcode, result_type, _, scope, operation, value, *cluster_size = instruction
    shape, word_opcode = values.types.get_shape(result_type), _MIN_MAX_OPCODES.get(opcode, opcode)
    if not shape.is_lowered:
        raise LoweringError(f"the cluster size of an {get_opcode_name(opcode)} is not a 32-bit integer")

    def reduce_word(word: Word) -> Word:
        return Word.from_instruction(values.emitter, word_opcode, scope, operation, word.id, *cluster_size)

    def reduce_lane(lane: Integer) -> Integer:
        if not isinstance(lane, WordPair) or opcode in _BITWISE_OPCODES:
            return _join_words([reduce_word(word) for word in lane.words])
        if opcode == Op.GroupNonUniformIAdd:
            shifts, mask = range(0, 64, _LIMB_BITS), (1 << _LIMB_BITS) - 1
            limb_sums = [WordPair.from_word(reduce_word((lane >> shift).low & mask)) << shift for shift in shifts]
            return reduce(WordPair.__add__, limb_sums)
        if opcode in _MIN_MAX_OPCODES and operation in (GroupOperation.Reduce, GroupOperation.ClusteredReduce):
            high, identity = reduce_word(lane.high), -1 if word_opcode == Op.GroupNonUniformUMin else 0
            return WordPair(reduce_word(lane.low.select(lane.high.compare_equal(high), identity)), high)
        prefix = "a scan with " if opcode in _MIN_MAX_OPCODES else ""
        raise LoweringError(f"{prefix}{get_opcode_name(opcode)} on 64 bits cannot be split into 32-bit operations")

    # Flipping the sign bit maps signed order to unsigned order, and the unsigned identity to the signed identity.
    sign_bit = 1 << shape.width - 1 if opcode in (Op.GroupNonUniformSMin, Op.GroupNonUniformSMax) else 0
    lanes = values.read_integers(value, signed=False)
    values.bind_integers(instruction, [reduce_lane(lane ^ sign_bit) ^ sign_bit for lane in lanes])
