"""Lowers the instructions that select, construct or rearrange values."""

from itertools import batched

from rgpu_core.link.polyfill.number import Condition, extend_literal
from rgpu_core.link.polyfill.pair import WordPair
from rgpu_core.link.polyfill.values import ValueCodec
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Instruction

_UNDEFINED_COMPONENT = 0xFFFFFFFF


def lower_composite(values: ValueCodec, instruction: Instruction) -> None:
    """Values that become word pairs are rebuilt lane by lane. Otherwise only the type and the indices change."""
    opcode, result_type, result_id, *operands = instruction
    types, emitter = values.types, values.emitter
    match opcode, operands:
        case Op.Undef, _ if result_type in types.resized:
            # A lowered OpUndef could exceed the range of its original type, so zero is used.
            null = emitter.builder.declare_global(Op.ConstantNull, types.get_lowered_type(result_type))
            return values.bind_lanes(instruction, null)
        case Op.Select, (condition, *alternatives) if _has_word_pairs(values, result_type):
            conditions = [Condition(emitter, Op.CopyObject, lane) for lane in values.extract_lanes(condition)]
            if_true, if_false = map(values.read_pairs, alternatives)
            selections = zip(if_true, conditions * (len(if_true) // len(conditions)), if_false, strict=True)
            return values.bind_integers(instruction, [a.select(selector, b) for a, selector, b in selections])
        case Op.CompositeConstruct, _ if _has_word_pairs(values, result_type):
            return values.bind_lanes(instruction, *[lane for part in operands for lane in values.extract_lanes(part)])
        case Op.VectorShuffle, (first, second, *components):
            lanes = values.extract_lanes(first) + values.extract_lanes(second)
            return values.bind_lanes(instruction, *[lanes[0 if i == _UNDEFINED_COMPONENT else i] for i in components])
        case Op.VectorExtractDynamic, (vector, index_id):
            index = values.read_index(index_id)
            if _has_word_pairs(values, result_type):
                result, *other_lanes = values.read_pairs(vector)
                for lane, pair in enumerate(other_lanes, 1):
                    result = pair.select(index.compare_equal(lane), result)
                return values.bind_integers(instruction, [result])
            operands = [vector, index.id]
        case Op.VectorInsertDynamic, (vector, component, index_id):
            index = values.read_index(index_id)
            if _has_word_pairs(values, result_type):
                (value,), pairs = values.read_pairs(component), enumerate(values.read_pairs(vector))
                return values.bind_integers(instruction, [value.select(index.compare_equal(i), a) for i, a in pairs])
            operands = [vector, component, index.id]
    emitter.output.append((opcode, types.get_lowered_type(result_type), result_id, *operands))
    return None


def lower_access_chain(values: ValueCodec, instruction: Instruction) -> None:
    opcode, result_type, result_id, base, *indices = instruction
    indices = [lower_index(values, index) for index in indices]
    values.emitter.output.append((opcode, values.types.get_lowered_type(result_type), result_id, base, *indices))


def lower_index(values: ValueCodec, index: int) -> int:
    return values.read_index(index).id if _has_word_pairs(values, values.types.get_original_type(index)) else index


def _has_word_pairs(values: ValueCodec, type_id: int) -> bool:
    types = values.types
    return types.is_numeric(type_id) and (shape := types.get_shape(type_id)).is_lowered and shape.width == 64


def lower_switch(values: ValueCodec, instruction: Instruction) -> None:
    _, selector, default, *targets = instruction
    shape = values.types.get_value_shape(selector)
    cases = list(batched(targets, 2 if shape.width < 32 else 3, strict=True))
    if shape.width < 32:
        literals = [extend_literal(literal, shape.width, signed=shape.signed) for literal, _ in cases]
    else:
        selector, literals = _narrow_selector(values.read_pairs(selector)[0], cases)
    operands = (word for literal, (*_, label) in zip(literals, cases, strict=True) for word in (literal, label))
    values.emitter.output.append((Op.Switch, selector, default, *operands))


def _narrow_selector(selector: WordPair, cases: list[tuple[int, ...]]) -> tuple[int, list[int]]:
    """Return a 32-bit selector that distinguishes the (low, high, label) `cases`, and its literal for each."""
    if len(high_words := {high for _, high, _ in cases}) == 1:
        low_words = [low for low, _, _ in cases]
        unused_literal = min(set(range(len(cases) + 1)).difference(low_words))
        return selector.low.select(selector.high.compare_equal(*high_words), unused_literal).id, low_words
    case_number = selector.low.coerce(0)
    for number, (low, high, _) in enumerate(cases, 1):
        case_number = case_number.coerce(number).select(selector.compare_equal(high << 32 | low), case_number)
    return case_number.id, list(range(1, len(cases) + 1))
