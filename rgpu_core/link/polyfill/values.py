"""Converts between SPIR-V values in their lowered representation and symbolic integers.

- An 8- or 16-bit integer becomes a 32-bit integer with the same signedness and value.
- A 64-bit integer becomes a `uvec2`, low word first, and a vector of 64-bit integers becomes an array of `uvec2`.
"""

from collections.abc import Iterator, Sequence

from rgpu_core.link.polyfill.emitter import InstructionEmitter
from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.link.polyfill.number import Integer, Word
from rgpu_core.link.polyfill.pair import WordPair
from rgpu_core.link.polyfill.types import NumericShape, TypeMap
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Instruction


class ValueCodec:
    """Reads and writes integers of any width, lowered or native. Type ids refer to the original module."""

    def __init__(self, emitter: InstructionEmitter, types: TypeMap) -> None:
        self.emitter = emitter
        self.types = types
        self.index = types.index
        # The words of each 64-bit result so far. They dominate every use of the result, so they can be reused.
        self._pairs: dict[int, WordPair] = {}

    def extract_lanes(self, value: int) -> list[int]:
        shape = self.types.get_value_shape(value)
        return self._extract_components(value, self.types.get_lowered_type(shape.scalar_type), shape.lane_count)

    def _extract_components(self, value: int, scalar_type: int, lane_count: int) -> list[int]:
        if lane_count == 1:
            return [value]
        return [self.emitter.emit(Op.CompositeExtract, scalar_type, value, lane) for lane in range(lane_count)]

    def join_lanes(self, lowered_type: int, lanes: Sequence[int]) -> int:
        return lanes[0] if len(lanes) == 1 else self.emitter.emit(Op.CompositeConstruct, lowered_type, *lanes)

    def bind_lanes(self, instruction: Instruction, *lanes: int) -> None:
        """Define the result of `instruction` from its lowered constituents, or from one complete value."""
        _, result_type, result_id = instruction[:3]
        lowered_type = self.types.get_lowered_type(result_type)
        self.emitter.bind_result(result_id, lowered_type, self.join_lanes(lowered_type, lanes))

    def bind_integers(self, instruction: Instruction, lanes: Sequence[Integer]) -> None:
        _, result_type, result_id = instruction[:3]
        self.bind_lanes(instruction, self.write_integers(result_type, lanes))
        if len(lanes) == 1 and isinstance(lanes[0], WordPair) and self.types.get_shape(result_type).width == 64:
            self._pairs[result_id] = lanes[0]

    def read_integers(self, value: int, *, signed: bool | None = None) -> list[Integer]:
        """Return the lanes of `value`. Narrow lanes are extended according to `signed`, or by default their type."""
        if value in self._pairs:
            return [self._pairs[value]]
        emitter, shape = self.emitter, self.types.get_value_shape(value)
        if shape.opcode != Op.TypeInt:
            raise LoweringError(f"operand %{value} of an integer operation is not an integer, so the module is invalid")
        signed = shape.signed if signed is None else signed
        if (constants := self._evaluate_constant(value, shape)) is not None:
            if shape.width == 64:
                return [WordPair.from_constant(emitter, bits) for bits in constants]
            return [Word.from_constant(emitter, bits).extend_bits(shape.width, signed=signed) for bits in constants]
        if shape.width == 64:
            split_lane = WordPair.from_vector if shape.is_lowered else _split_native_integer
            return [split_lane(emitter, lane) for lane in self.extract_lanes(value)]
        if shape.width < 32 and not shape.is_lowered:
            # Convert before extracting: the storage-only capabilities do not allow extracting narrow components.
            opcode = Op.SConvert if shape.signed else Op.UConvert
            value = emitter.emit(opcode, emitter.declare_word_type(shape.signed, shape.lane_count), value)
        lanes = self._extract_components(value, emitter.declare_word_type(shape.signed), shape.lane_count)
        if shape.signed:
            lanes = [emitter.emit(Op.Bitcast, emitter.uint_type, lane) for lane in lanes]
        words = [Word(emitter, lane) for lane in lanes]
        return [word if signed == shape.signed else word.extend_bits(shape.width, signed=signed) for word in words]

    def read_pairs(self, value: int) -> list[WordPair]:
        if not (pairs := [lane for lane in self.read_integers(value) if isinstance(lane, WordPair)]):
            raise LoweringError(f"operand %{value} of a 64-bit operation is narrower, so the module is invalid")
        return pairs

    def read_index(self, value: int) -> Word:
        """Return the low word of a scalar that is used as an index or a count."""
        return self.read_integers(value)[0].words[0]

    def _evaluate_constant(self, value: int, shape: NumericShape) -> list[int] | None:
        match self.index.globals.get(value):
            case None:
                return None
            case (Op.ConstantNull, *_):
                return [0] * shape.lane_count
            case (Op.ConstantComposite, _, _, *components):
                lanes = list(map(self.index.get_constant_bits, components))
            case _:
                lanes = [self.index.get_constant_bits(value)]
        return None if None in lanes else [bits or 0 for bits in lanes]

    def write_integers(self, type_id: int, lanes: Sequence[Integer]) -> int:
        """Return a value of `type_id`. Each lane is truncated or zero-extended to the type's width."""
        emitter, shape, lowered_type = self.emitter, self.types.get_shape(type_id), self.types.get_lowered_type(type_id)
        if shape.opcode != Op.TypeInt or len(lanes) != shape.lane_count:
            raise LoweringError(f"result type %{type_id} is not a {len(lanes)}-lane integer, so the module is invalid")
        if shape.width == 64:
            pairs = [lane if isinstance(lane, WordPair) else WordPair.from_word(lane.words[0]) for lane in lanes]
            lane_ids = [pair.to_vector() if shape.is_lowered else _join_native_integer(pair, shape) for pair in pairs]
            return self.join_lanes(lowered_type, lane_ids)
        words = [lane.words[0] for lane in lanes]
        if shape.is_lowered:
            words = [word.extend_bits(shape.width, signed=shape.signed) for word in words]
        lane_ids = [word.to_signed_id() if shape.signed else word.id for word in words]
        value = self.join_lanes(emitter.declare_word_type(shape.signed, shape.lane_count), lane_ids)
        if shape.is_lowered or shape.width == 32:
            return value
        return emitter.emit(Op.SConvert if shape.signed else Op.UConvert, lowered_type, value)

    def to_chunks(self, type_id: int, value: int) -> Iterator[Word]:
        """Yield the bits of each scalar in `value`: two words for 64 bits, else one with unspecified upper bits."""
        emitter, types = self.emitter, self.types
        if not types.is_numeric(type_id):
            for index, inner_type in enumerate(types.list_constituents(type_id)):
                constituent = emitter.emit(Op.CompositeExtract, types.get_lowered_type(inner_type), value, index)
                yield from self.to_chunks(inner_type, self.register_value(inner_type, constituent))
        elif (shape := types.get_shape(type_id)).opcode == Op.TypeInt:
            yield from (word for lane in self.read_integers(value) for word in lane.words)
        else:
            for lane in self.extract_lanes(value):
                if shape.width == 64:
                    yield from WordPair.from_vector(emitter, emitter.emit(Op.Bitcast, emitter.uvec2_type, lane)).words
                    continue
                if shape.width != 32:
                    lane = emitter.emit(Op.CompositeConstruct, self._declare_half_vector(shape), lane, lane)
                yield Word.from_instruction(emitter, Op.Bitcast, lane)

    def register_value(self, type_id: int, value: int) -> int:
        """Record the original type of the emitted `value`, so that it can be read like an original value."""
        self.types.emitted_value_types[value] = type_id
        return value

    def from_chunks(self, type_id: int, chunks: Iterator[Word]) -> int:
        """The inverse of `to_chunks`."""
        if not self.types.is_numeric(type_id):
            parts = [self.from_chunks(inner_type, chunks) for inner_type in self.types.list_constituents(type_id)]
            return self.emitter.emit(Op.CompositeConstruct, self.types.get_lowered_type(type_id), *parts)
        shape = self.types.get_shape(type_id)
        is_pair = shape.width == 64
        lanes = [WordPair(next(chunks), next(chunks)) if is_pair else next(chunks) for _ in range(shape.lane_count)]
        if shape.opcode == Op.TypeInt:
            return self.write_integers(type_id, lanes)
        return self.join_lanes(type_id, [self._bitcast_to_float(lane, shape) for lane in lanes])

    def _bitcast_to_float(self, bits: WordPair | Word, shape: NumericShape) -> int:
        emit = self.emitter.emit
        if shape.width >= 32:
            return emit(Op.Bitcast, shape.scalar_type, bits.to_vector() if isinstance(bits, WordPair) else bits.id)
        vector = emit(Op.Bitcast, self._declare_half_vector(shape), bits.words[0].id)
        return emit(Op.CompositeExtract, shape.scalar_type, vector, 0)

    def _declare_half_vector(self, shape: NumericShape) -> int:
        """Return the vector type of two 16-bit floats, which has the size of a word."""
        if self.index.definitions[shape.scalar_type] != (Op.TypeFloat, shape.scalar_type, 16):
            raise LoweringError(f"cannot bitcast or pack type %{shape.scalar_type}, a boolean or a non-IEEE float")
        if "Float16" not in self.index.capabilities:
            raise LoweringError("a 16-bit float shares a buffer with a polyfilled integer, which requires Float16")
        return self.emitter.declare_vector_type(shape.scalar_type, 2)


def _split_native_integer(emitter: InstructionEmitter, value: int) -> WordPair:
    uint64_type = emitter.builder.declare_uint_type(64)
    high = emitter.emit(Op.ShiftRightLogical, uint64_type, value, emitter.declare_constant(32))
    return WordPair(*(Word.from_instruction(emitter, Op.UConvert, half) for half in (value, high)))


def _join_native_integer(pair: WordPair, shape: NumericShape) -> int:
    emitter, uint64_type = pair.emitter, pair.emitter.builder.declare_uint_type(64)
    low, high = (emitter.emit(Op.UConvert, uint64_type, word.id) for word in pair.words)
    shifted_high = emitter.emit(Op.ShiftLeftLogical, uint64_type, high, emitter.declare_constant(32))
    value = emitter.emit(Op.BitwiseOr, uint64_type, low, shifted_high)
    return emitter.emit(Op.Bitcast, shape.scalar_type, value) if shape.signed else value
