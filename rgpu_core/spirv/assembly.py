"""Formats instructions in spirv-as syntax."""

import math
import re
from collections.abc import Mapping, Sequence

from rgpu_core.spirv import grammar
from rgpu_core.spirv.constants import decode_scalar
from rgpu_core.spirv.grammar import OPERAND_KINDS, RESULT_POSITION, Op, get_enumerant_name, get_opcode_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import ID_KINDS, decode_operands, decode_string, get_id_positions

# Strings are truncated because an OpSource contains an entire file.
_MAX_STRING_LENGTH = 200
_MAX_NAME_LENGTH = 48


class _IdLabels(dict[int, str]):
    def __missing__(self, result_id: int) -> str:
        return f"%{result_id}"


class InstructionPrinter:
    """Prints an id by its name in `names`, or by its number if it has none."""

    def __init__(self, index: ModuleIndex, names: Mapping[int, str]) -> None:
        self._index = index
        self._labels = _IdLabels({result_id: f"%{name}" for result_id, name in names.items()})

    def format_instruction(self, instruction: Instruction) -> str:
        labels, opcode = self._labels, instruction[0]
        prefix = get_opcode_name(opcode)
        if result_position := RESULT_POSITION.get(opcode):
            prefix = f"{labels[instruction[result_position]]} = {prefix}"
        positions = get_id_positions(instruction, self._index.wide_selectors)
        if 1 + bool(result_position) + len(positions) == len(instruction):
            return " ".join([prefix, *[labels[instruction[position]] for position in positions]])
        operands = [
            self._format_operand(instruction, kind, start, end)
            for kind, start, end in decode_operands(instruction, self._index.wide_selectors)
            if kind != "Result"
        ]
        return " ".join([prefix, *operands])

    def _format_operand(self, instruction: Instruction, kind: str, start: int, end: int) -> str:
        index, value = self._index, instruction[start]
        if kind in ID_KINDS:
            return self._labels[value]
        if kind in OPERAND_KINDS:
            return get_enumerant_name(kind, value)
        if kind == "LiteralString":
            return _quote_string(decode_string(instruction[start : min(end, start + _MAX_STRING_LENGTH)]))
        if kind == "LiteralSpecConstantOpInteger":
            return get_opcode_name(value).removeprefix("Op")
        match instruction:
            case (_, _, _, set_id, *_) if kind == "LiteralExtInstInteger":
                if index.imports.get(set_id) == "GLSL.std.450" and value in grammar.GLSL_INSTRUCTIONS:
                    return grammar.GLSL_INSTRUCTIONS[value].name
            case (_, type_id, *_) if kind == "LiteralContextDependentNumber":
                return format_number(index.definitions[type_id], instruction[start:end])
            case (Op.Switch, selector_id, *_):
                return format_number(index.get_value_type(selector_id), instruction[start:end])
        return " ".join(map(str, instruction[start:end]))


def _quote_string(text: str) -> str:
    literal = text[:_MAX_STRING_LENGTH].replace("\\", "\\\\").replace('"', '\\"')
    literal = "".join(character if character.isprintable() else repr(character)[1:-1] for character in literal)
    return f'"{literal}…"' if len(text) > _MAX_STRING_LENGTH else f'"{literal}"'


def format_number(declaration: Instruction, literal_words: Sequence[int]) -> str:
    """Format a literal of the scalar type `declaration`, with enough digits for a float to round-trip."""
    low_word, high_word, *_ = (*literal_words, 0)
    value = decode_scalar(low_word | high_word << 32, declaration)
    match declaration:
        case (Op.TypeFloat, _, width) if isinstance(value, float) and math.isfinite(value):
            return f"{value:.17g}" if width == 64 else f"{value:.9g}"
    return str(value)


def assign_friendly_names(index: ModuleIndex, debug_names: Mapping[int, str]) -> dict[int, str]:
    """Return unique names by id: `debug_names`, plus generated names such as `u32_4` and `ptr_Input_vec3_f32`."""
    names = {result_id: _sanitize_name(name) for result_id, name in debug_names.items()}
    for result_id, declaration in index.globals.items():
        if not names.get(result_id):
            names[result_id] = _sanitize_name(_generate_name(index, declaration, names))
    used_names: set[str] = set()
    unique_names = {}
    for result_id, name in names.items():
        if name and not name.isdigit():
            # A sanitized name never contains `__`, so the suffix cannot collide.
            unique_names[result_id] = f"{name}__{result_id}" if name in used_names else name
            used_names.add(name)
    return unique_names


def _sanitize_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name[-_MAX_NAME_LENGTH:]).strip("_")


def _generate_name(index: ModuleIndex, declaration: Instruction, names: Mapping[int, str]) -> str:
    match declaration:
        case (Op.Constant, type_id, _, *literal_words):
            number = format_number(index.definitions[type_id], literal_words)
            return f"{names.get(type_id) or type_id}_{number.replace('-', 'n')}"
        case (Op.TypeVoid | Op.TypeBool | Op.TypeSampler | Op.ConstantTrue | Op.ConstantFalse as opcode, *_):
            return get_opcode_name(opcode).removeprefix("OpType").removeprefix("OpConstant").lower()
        case (Op.TypeInt, _, width, is_signed, *_):
            return f"{'i' if is_signed else 'u'}{width}"
        case (Op.TypeFloat, _, width, *_):
            return f"f{width}"
        case (Op.TypeVector | Op.TypeMatrix as opcode, _, element_id, count, *_):
            return f"{'vec' if opcode == Op.TypeVector else 'mat'}{count}_{names.get(element_id) or element_id}"
        case (Op.TypePointer, _, storage_class, pointee_id, *_):
            return f"ptr_{get_enumerant_name('StorageClass', storage_class)}_{names.get(pointee_id) or pointee_id}"
    return ""
