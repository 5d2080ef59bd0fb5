"""Distinguishes instructions written in `asm!`, which are intentional, from compiler-generated instructions."""

import re
from typing import Literal

from rgpu_core.spirv.grammar import get_opcode_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.lines import EmbeddedSources
from rgpu_core.spirv.module import Instruction

# The OpLine of an `asm!` instruction points to the first line of its template.
_TEMPLATE_PATTERN = re.compile(r'\basm!|^(r#*)?"|["=]\s*Op[A-Z]')
_MACRO_CALL_PATTERN = re.compile(r"\w!\s*[(\[{]")


class AssemblyDetector:
    def __init__(self, index: ModuleIndex) -> None:
        self.sources = EmbeddedSources(index)
        self._has_opcode_literal: dict[tuple[str, int], bool] = {}

    def classify_instruction(self, opcode: int, line: Instruction) -> Literal["compiler", "assembly", "ambiguous"]:
        """A macro expansion has the line of the outermost call, so it is ambiguous whether it contained `asm!`."""
        location, opcode_name = self.sources.get_location(line), get_opcode_name(opcode)
        key = (location.file, opcode)
        if key not in self._has_opcode_literal:
            literal_pattern = rf'(?m)^(?:(?!//).)*["=]\s*{opcode_name}\b'
            file_text = self.sources.get_text(location.file) or ""
            self._has_opcode_literal[key] = opcode_name in file_text and bool(re.search(literal_pattern, file_text))
        if not self._has_opcode_literal[key]:
            return "compiler"
        line_text = self.sources.get_line_text(location) or ""
        if _TEMPLATE_PATTERN.search(line_text):
            return "assembly"
        return "ambiguous" if _MACRO_CALL_PATTERN.search(line_text) else "compiler"
