"""Lowers width conversions, conversions to and from floats, and bitcasts."""

from collections.abc import Iterator, Sequence
from itertools import batched

from rgpu_core.link.polyfill.emitter import InstructionEmitter
from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.link.polyfill.number import Integer, Word
from rgpu_core.link.polyfill.pair import WordPair
from rgpu_core.link.polyfill.values import ValueCodec
from rgpu_core.spirv.grammar import ExecutionMode, Op
from rgpu_core.spirv.module import Instruction

# 2**32 as a double, low word first.
_DOUBLE_TWO_POW_32 = (0, 1023 + 32 << 20)


def lower_width_conversion(values: ValueCodec, instruction: Instruction) -> None:
    opcode, result_type, _, operand = instruction
    lanes = values.read_integers(operand, signed=(signed := opcode == Op.SConvert))
    if values.types.get_shape(result_type).width == 64:
        lanes = [WordPair.from_word(lane, signed=signed) if isinstance(lane, Word) else lane for lane in lanes]
    values.bind_integers(instruction, lanes)


def lower_integer_to_float(values: ValueCodec, instruction: Instruction) -> None:
    opcode, result_type, _, operand = instruction
    emitter, signed, shape = values.emitter, opcode == Op.ConvertSToF, values.types.get_shape(result_type)

    def convert_lane(lane: Integer) -> int:
        if not isinstance(lane, WordPair):
            return emitter.emit(opcode, shape.scalar_type, lane.words[0].to_signed_id() if signed else lane.words[0].id)
        if shape.width == 64:
            return _convert_to_double(lane, shape.scalar_type, opcode)
        if any(mode == ExecutionMode.RoundingModeRTZ for _, _, mode, *_ in values.index.sections.execution_modes):
            raise LoweringError("conversion to float rounds to nearest, but the entry point declares RoundingModeRTZ")
        f32_value = _convert_to_single(lane, signed=signed)
        if shape.width == 32:
            return f32_value
        if values.index.definitions[shape.scalar_type] != (Op.TypeFloat, shape.scalar_type, shape.width):
            raise LoweringError(f"conversion to non-IEEE float type %{shape.scalar_type} is not supported")
        # There is no double rounding: an integer that is inexact as an f32 overflows an f16.
        return emitter.emit(Op.FConvert, shape.scalar_type, f32_value)

    values.bind_lanes(instruction, *map(convert_lane, values.read_integers(operand, signed=signed)))


def _convert_to_double(pair: WordPair, double_type: int, opcode: int) -> int:
    """Convert the two halves exactly and add them, so that only the sum is rounded."""
    emit, builder = pair.emitter.emit, pair.emitter.builder
    high = emit(opcode, double_type, pair.high.to_signed_id() if opcode == Op.ConvertSToF else pair.high.id)
    high_term = emit(Op.FMul, double_type, high, builder.declare_global(Op.Constant, double_type, *_DOUBLE_TWO_POW_32))
    return emit(Op.FAdd, double_type, high_term, emit(Op.ConvertUToF, double_type, pair.low.id))


def _convert_to_single(pair: WordPair, *, signed: bool) -> int:
    """Round to nearest, ties to even, with integer operations only, so the device's rounding mode has no effect."""
    emitter = pair.emitter

    def emit_body(parameter: int) -> int:
        magnitude = WordPair.from_vector(emitter, parameter)
        exponent = magnitude.find_msb()
        normalized_bits = magnitude << (exponent ^ 63)
        significand = normalized_bits.high >> 8
        # The low word acts as a sticky bit, and an odd significand rounds a tie up.
        round_bits = normalized_bits.high & 0xFF | normalized_bits.low.select_min(1) | significand & 1
        # The significand's leading bit, and any carry out of it, add to the exponent field.
        bits = (exponent + 126 << 23) + significand + (round_bits + 0x7F >> 8)
        return bits.coerce(0).select(magnitude.compare_equal(0), bits).id

    uint_type, argument = emitter.uint_type, (abs(pair) if signed else pair).to_vector()
    bits = Word(emitter, emitter.call_helper("to_float", uint_type, emit_body, argument))
    if signed:
        bits |= pair.high & 1 << 31
    return emitter.emit(Op.Bitcast, emitter.builder.declare_global(Op.TypeFloat, 32), bits.id)


def lower_float_to_integer(values: ValueCodec, instruction: Instruction) -> None:
    opcode, result_type, _, operand = instruction
    emitter, signed, source_width = (
        values.emitter,
        opcode == Op.ConvertFToS,
        values.types.get_value_shape(operand).width,
    )

    def convert_lane(lane: int) -> Integer:
        if values.types.get_shape(result_type).width == 64:
            return _convert_to_pair(emitter, lane, source_width, signed=signed)
        if signed:
            return Word.from_instruction(emitter, Op.Bitcast, emitter.emit(opcode, emitter.sint_type, lane))
        return Word.from_instruction(emitter, opcode, lane)

    values.bind_integers(instruction, list(map(convert_lane, values.extract_lanes(operand))))


def _convert_to_pair(emitter: InstructionEmitter, value: int, width: int, *, signed: bool) -> WordPair:
    """Operate on the float's bits, because a driver may reassociate float arithmetic."""
    if width < 32:
        value = emitter.emit(Op.FConvert, emitter.builder.declare_global(Op.TypeFloat, 32), value)
    if width == 64:
        bits, exponent_bits = WordPair.from_vector(emitter, emitter.emit(Op.Bitcast, emitter.uvec2_type, value)), 11
    else:
        bits, exponent_bits = (
            WordPair(Word.from_constant(emitter, 0), Word.from_instruction(emitter, Op.Bitcast, value)),
            8,
        )
    exponent = (bits.high << 1 >> 32 - exponent_bits) - ((1 << exponent_bits - 1) - 1)
    significand = bits << exponent_bits | 1 << 63
    # NaN also gives zero. rust-gpu checks for NaN, but with a comparison that wgpu mistranslates.
    magnitude = (significand >> (exponent ^ 63)).select(exponent.compare_less(64), 0)
    return magnitude.negate_if(bits.is_negative()) if signed else magnitude


def lower_bitcast(values: ValueCodec, instruction: Instruction) -> None:
    """Lower OpBitcast, OpConvertUToPtr or OpConvertPtrToU. A device address bitcasts to and from a `uvec2`."""
    _, result_type, result_id, operand = instruction
    types, source_type = values.types, values.types.get_original_type(operand)
    if not types.is_numeric(source_type) or not types.is_numeric(result_type):
        if source_type in types.resized or result_type in types.resized:
            raise LoweringError(f"%{result_id} converts a pointer to or from an integer narrower than 64 bits")
        values.emitter.output.append((Op.Bitcast, types.get_lowered_type(result_type), result_id, operand))
        return
    source, target = types.get_shape(source_type), types.get_shape(result_type)
    if source.width * source.lane_count != target.width * target.lane_count:
        raise LoweringError(f"types %{source_type} and %{result_type} differ in size, so the module is invalid")
    if source.width == target.width and source.opcode == target.opcode:
        values.bind_integers(instruction, values.read_integers(operand))
        return
    chunks = _resize_chunks(list(values.to_chunks(source_type, operand)), min(source.width, 32), min(target.width, 32))
    values.bind_lanes(instruction, values.from_chunks(result_type, chunks))


def _resize_chunks(chunks: Sequence[Word], source_width: int, target_width: int) -> Iterator[Word]:
    if target_width <= source_width:
        yield from (chunk >> shift for chunk in chunks for shift in range(0, source_width, target_width))
        return
    for group in batched(chunks, target_width // source_width, strict=True):
        merged_word = group[0].coerce(0)
        for index, chunk in enumerate(group):
            merged_word |= chunk.extend_bits(source_width, signed=False) << index * source_width
        yield merged_word


def lower_ldexp(values: ValueCodec, instruction: Instruction) -> None:
    """A 64-bit exponent saturates to 32 bits, which is still far outside the exponent range of any float."""
    *leading_words, exponent = instruction
    emitter, lanes = values.emitter, values.read_integers(exponent, signed=True)
    if values.types.get_value_shape(exponent).width == 64:
        lanes = [lane.select_max(-(1 << 31), signed=True).select_min((1 << 31) - 1, signed=True) for lane in lanes]
    lane_ids = [lane.words[0].to_signed_id() for lane in lanes]
    exponent = values.join_lanes(emitter.declare_vector_type(emitter.sint_type, len(lanes)), lane_ids)
    emitter.output.append((*leading_words, exponent))
