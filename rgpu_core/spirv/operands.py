"""Operand decoding: operand kinds, id operands and literal strings.

`wide_selectors` is `ModuleIndex.wide_selectors`: the OpSwitch selectors whose case literals occupy two words.
"""

import struct
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache

from rgpu_core.spirv import grammar
from rgpu_core.spirv.grammar import INSTRUCTIONS, OPCODES_WITH_RESULT_TYPE, OPERAND_KINDS, RESULT_POSITION, Op
from rgpu_core.spirv.module import Instruction

# The grammar's kind, the start index and the exclusive end index. Three kinds are abbreviated: Type, Result and Id.
type Operand = tuple[str, int, int]

# The kinds that reference an id defined by another instruction.
ID_KINDS = frozenset({"Type", "Id", "IdScope", "IdMemorySemantics"})
# Maps a kind that references a constant to the kind of that constant's value.
CONSTANT_OPERAND_KINDS = frozendict(IdScope="Scope", IdMemorySemantics="MemorySemantics")
# The kind of words that the grammar does not define.
UNKNOWN_KIND = "Unknown"

_RESULT_TYPE_POSITION = 1
_PAIR_KINDS = frozendict(
    PairLiteralIntegerId=("LiteralInteger", "Id"), PairIdLiteralInteger=("Id", "LiteralInteger"), PairIdId=("Id", "Id")
)
_PARAMETERIZED_KINDS = frozenset(
    kind for kind, table in OPERAND_KINDS.items() if any(entry.operands for entry in table.values())
)
# These take only literals after the target, even for a decoration or execution mode that is newer than the grammar.
_SINGLE_ID_OPCODES = frozenset(
    {Op.Decorate, Op.MemberDecorate, Op.DecorateString, Op.MemberDecorateString, Op.ExecutionMode}
)
# Keyed by an instruction's encoded first word: word count and opcode.
_id_position_cache: dict[int, tuple[int, ...]] = {}


def encode_string(text: str) -> tuple[int, ...]:
    data = text.encode()
    word_count = len(data) // 4 + 1
    return struct.unpack(f"<{word_count}I", data.ljust(4 * word_count, b"\0"))


def decode_string(words: Sequence[int], start: int = 0) -> str:
    data, _, _ = struct.pack(f"<{len(words)}I", *words)[4 * start :].partition(b"\0")
    return data.decode(errors="replace")


def find_string_end(words: Sequence[int], start: int) -> int:
    """Return the index after the string that begins at `start`."""
    for position in range(start, len(words)):
        # Padding is zero, so only the last word has a zero high byte.
        if words[position] < 0x01000000:
            return position + 1
    return len(words)


def get_result_id(instruction: Instruction) -> int:
    """Return the id that `instruction` defines, or 0."""
    position = RESULT_POSITION.get(instruction[0])
    return instruction[position] if position else 0


def get_result_type(instruction: Instruction) -> int:
    """Return the id of the result type, or 0."""
    return instruction[_RESULT_TYPE_POSITION] if instruction[0] in OPCODES_WITH_RESULT_TYPE else 0


def get_bit_width(declaration: Instruction) -> int | None:
    """Return the width of an integer or floating-point type, or None for any other declaration."""
    match declaration:
        case (Op.TypeInt | Op.TypeFloat, _, width, *_):
            return width
    return None


@cache
def _parse_kind_stack(kinds: str) -> tuple[str, ...]:
    return tuple(kind.removesuffix("?") for kind in reversed(kinds.split()))


def _get_parameter_kinds(kind: str, value: int) -> tuple[str, ...]:
    """Return the operand kinds that follow the enumerant `value`, in reverse order."""
    if kind == "LiteralSpecConstantOpInteger":
        if value not in OPCODES_WITH_RESULT_TYPE:
            return (UNKNOWN_KIND,)
        return _parse_kind_stack(INSTRUCTIONS[value].operands.removeprefix("Type Result"))
    table = OPERAND_KINDS[kind]
    values = grammar.iterate_set_bits(value) if kind in grammar.MASK_KINDS else (value,)
    return _parse_kind_stack(" ".join(table[key].operands if key in table else UNKNOWN_KIND for key in values))


def _decode_instruction(instruction: Instruction, wide_selectors: Container[int]) -> tuple[list[Operand], bool]:
    """Return the operands, and whether the opcode and word count determine the id positions."""
    opcode, word_count = instruction[0], len(instruction)
    pending_kinds = list(_parse_kind_stack(INSTRUCTIONS[opcode].operands)) if opcode in INSTRUCTIONS else []
    operands: list[Operand] = []
    has_fixed_layout, has_wide_literals = True, False
    if opcode == Op.Switch:
        _, selector_id, *_ = instruction
        has_fixed_layout, has_wide_literals = False, selector_id in wide_selectors
    start = 1
    while start < word_count:
        kind = pending_kinds.pop() if pending_kinds else UNKNOWN_KIND
        if kind[-1] == "*":
            pending_kinds.append(kind)
            kind = kind[:-1]
        if kind in _PAIR_KINDS:
            kind, second_kind = _PAIR_KINDS[kind]
            pending_kinds.append(second_kind)
        end = start + 1
        if kind == "LiteralString":
            end = find_string_end(instruction, start)
            has_fixed_layout = has_fixed_layout and not pending_kinds
        elif kind in (UNKNOWN_KIND, "LiteralContextDependentNumber"):
            end = word_count
        elif kind in _PARAMETERIZED_KINDS or kind == "LiteralSpecConstantOpInteger":
            pending_kinds += _get_parameter_kinds(kind, instruction[start])
            has_fixed_layout = False
        elif has_wide_literals and kind == "LiteralInteger":
            end = min(start + 2, word_count)
        operands.append((kind, start, end))
        start = end
    return operands, has_fixed_layout


def decode_operands(instruction: Instruction, wide_selectors: Container[int]) -> list[Operand]:
    """Return every operand, including enumerant parameters. Much slower than `get_id_positions`."""
    operands, _ = _decode_instruction(instruction, wide_selectors)
    return operands


@cache
def get_enumerant_operands(opcode: int) -> tuple[tuple[int, str], ...]:
    """Return the position and kind of each enumerant operand whose position depends only on `opcode`."""
    operands = []
    kinds = INSTRUCTIONS[opcode].operands.split() if opcode in INSTRUCTIONS else []
    for position, kind in enumerate((kind.removesuffix("?") for kind in kinds), 1):
        if kind in OPERAND_KINDS or kind in CONSTANT_OPERAND_KINDS:
            operands.append((position, kind))
        if kind == "LiteralString" or kind in _PARAMETERIZED_KINDS:
            break
    return tuple(operands)


def get_id_positions(instruction: Instruction, wide_selectors: Container[int]) -> tuple[int, ...]:
    """Return the word indices of the result type and the id operands, excluding the result id."""
    first_word = len(instruction) << 16 | instruction[0]
    positions = _id_position_cache.get(first_word)
    if positions is None:
        if instruction[0] in _SINGLE_ID_OPCODES:
            return (1,)
        operands, has_fixed_layout = _decode_instruction(instruction, wide_selectors)
        positions = tuple(start for kind, start, _ in operands if kind in ID_KINDS)
        if has_fixed_layout and len(instruction) <= 64:
            _id_position_cache[first_word] = positions
    return positions


def get_operand_ids(instruction: Instruction, wide_selectors: Container[int]) -> list[int]:
    return [instruction[position] for position in get_id_positions(instruction, wide_selectors)]


def collect_operand_ids(instructions: Iterable[Instruction], wide_selectors: Container[int]) -> set[int]:
    """Return the union of `get_operand_ids` over `instructions`, avoiding a Python call per instruction."""
    get_cached = _id_position_cache.get
    return {
        instruction[position]
        for instruction in instructions
        for position in get_cached(len(instruction) << 16 | instruction[0])
        or get_id_positions(instruction, wide_selectors)
    }


def replace_ids(instruction: Instruction, new_ids: Mapping[int, int], wide_selectors: Container[int]) -> Instruction:
    """Return `instruction` with its id operands and result id mapped through `new_ids`."""
    words = list(instruction)
    for position in get_id_positions(instruction, wide_selectors):
        words[position] = new_ids.get(words[position], words[position])
    if position := RESULT_POSITION.get(instruction[0], 0):
        words[position] = new_ids.get(words[position], words[position])
    return tuple(words)


def find_undecodable_instruction(instructions: Iterable[Instruction], wide_selectors: Container[int]) -> int | None:
    """Return the index of the first instruction for which `get_id_positions` may be incomplete, or None."""
    decodable_first_words: set[int] = set()
    for position, instruction in enumerate(instructions):
        opcode = instruction[0]
        if len(instruction) << 16 | opcode in decodable_first_words or opcode in _SINGLE_ID_OPCODES:
            continue
        operands, has_fixed_layout = _decode_instruction(instruction, wide_selectors)
        if opcode not in INSTRUCTIONS or any(kind == UNKNOWN_KIND for kind, _, _ in operands):
            return position
        if has_fixed_layout:
            decodable_first_words.add(len(instruction) << 16 | opcode)
    return None
