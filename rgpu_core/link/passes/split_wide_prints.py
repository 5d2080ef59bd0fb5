"""Prints a `u64` as several `u32`, so that the int64 polyfill applies. The number gains leading zeros."""

import re

from rgpu_core.link.config import LinkConfig
from rgpu_core.link.instrument import PRINTF_INSTRUCTION_SET
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import encode_string
lazy from rgpu_core.link.instrument.printf import SPECIFIER_PATTERN
lazy from rgpu_core.link.instrument.writers import CodeEmitter

# For each conversion: the base of the 32-bit digits, and their specifiers.
_DIGIT_FORMATS = frozendict(u=(10**9, "%u%09u%09u"), x=(2**32, "%x%08x"), X=(2**32, "%X%08X"))


def split_wide_prints(index: ModuleIndex, config: LinkConfig) -> Module:
    set_ids = {set_id for set_id, name in index.imports.items() if name == PRINTF_INSTRUCTION_SET}
    if not (set_ids and "int64" in config.options.polyfills):
        return index.module
    builder = ModuleBuilder(index)
    for body in builder.sections.functions:
        emitter = CodeEmitter(builder)
        for instruction in body:
            match instruction:
                case (Op.ExtInst, void_type, result, set_id, number, format_id, *arguments) if set_id in set_ids:
                    operands = _split_arguments(emitter, format_id, arguments)
                    emitter.code.append((Op.ExtInst, void_type, result, set_id, number, *operands))
                case _:
                    emitter.code.append(instruction)
        body[:] = emitter.code
    return builder.build_module()


def _split_arguments(emitter: CodeEmitter, format_id: int, arguments: list[int]) -> Instruction:
    """Return the new format string and its arguments."""
    builder, index = emitter.builder, emitter.builder.index
    remaining_arguments = iter(arguments)
    new_arguments: list[int] = []

    def split_argument(match: re.Match[str]) -> str:
        _, conversion = match.groups()
        if conversion is None or (value := next(remaining_arguments, None)) is None:
            return match[0]
        match index.get_value_type(value):
            case (Op.TypeInt, type_id, 64, 0) if conversion[0] in _DIGIT_FORMATS:
                base, specifiers = _DIGIT_FORMATS[conversion[0]]
                base_id, digits = builder.declare_global(Op.Constant, type_id, base % 2**32, base >> 32), []
                for _ in range(specifiers.count("%")):
                    digit = emitter.emit_value(Op.UMod, value, base_id, result_type=type_id)
                    digits.append(emitter.emit_value(Op.UConvert, digit))
                    value = emitter.emit_value(Op.UDiv, value, base_id, result_type=type_id)
                new_arguments.extend(reversed(digits))
                return specifiers
        new_arguments.append(value)
        return match[0]

    template = index.strings.get(format_id, "")
    if (new_template := SPECIFIER_PATTERN.sub(split_argument, template)) != template:
        format_id = builder.allocate_id()
        builder.sections.sources.insert(0, (Op.String, format_id, *encode_string(new_template)))
    return (format_id, *new_arguments, *remaining_arguments)
