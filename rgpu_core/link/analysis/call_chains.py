"""Builds call chains. rust-gpu discards inlined frames, so they are reconstructed from OpLines and source text."""

import re
from collections.abc import Iterable, Sequence, Set
from itertools import count, takewhile

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.diagnostics import Location
from rgpu_core.compile.model import BaseModule, SourceRoot
from rgpu_core.link.analysis.instructions import filter_by_opcode
from rgpu_core.link.analysis.rust_functions import RustFunction, map_lines_to_functions
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.lines import EmbeddedSources
from rgpu_core.spirv.module import Instruction

_CALL_PATTERN = re.compile(r"(?<!fn )\b(\w+)(?:\(|::<)")
# A call or a binary operator, outside an attribute.
_OPERATION_PATTERN = re.compile(rf"(?!#).*(?:{_CALL_PATTERN.pattern}| (?:[-+*/%<>&|^]|<<|>>|[=!]=)=? )")
# Number of source lines after the preceding OpLine that are searched for an inlined call.
_LOOKAHEAD_LINE_COUNT = 4

# (function id, position) pairs from the entry point: the position of a call or, in the last pair, of the instruction.
type CallPath = tuple[tuple[int, int], ...]


class LineFrame(Struct, frozen=True):
    function: str
    # An OpLine.
    line: Instruction | None


class CallChainBuilder:
    """Every `line` parameter is an OpLine. Without `base_module`, all lines count as user code."""

    def __init__(self, index: ModuleIndex, base_module: BaseModule | None) -> None:
        self._index = index
        self._base_module = base_module
        self._sources = EmbeddedSources(index)
        self._roots_by_file: dict[int, SourceRoot | None] = {}
        self._functions_by_file: dict[int, list[RustFunction | None]] = {}

    def is_user_line(self, line: Instruction) -> bool:
        root = self._get_source_root(line)
        return root.kind == "user" if root else self._base_module is None

    def get_external_crate(self, line: Instruction | None) -> str | None:
        """Return the crate that contains `line`, or None for user code."""
        root = self._get_source_root(line) if line else None
        return root.crate if root and root.kind != "user" else None

    def get_location(self, line: Instruction | None) -> Location | None:
        location = self._sources.get_location(line) if line else None
        if location and self._base_module:
            return replace(location, file=self._base_module.resolve_source_path(location.file))
        return location

    def get_source_text(self, line: Instruction | None) -> str:
        return (self._sources.get_line_text(self._sources.get_location(line)) or "") if line else ""

    def build_chain(self, entry_point: EntryPoint, path: CallPath) -> list[LineFrame]:
        """Return the frames of `path` together with the inlined frames between them."""
        chain = [LineFrame(entry_point.name, None)]
        for function_id, position in path:
            if function_id != entry_point.function:
                chain.append(LineFrame(self._index.names.get(function_id, f"%{function_id}"), None))
            for line in self._find_inlined_lines(function_id, position):
                name, root = self._get_function_name(line), self._get_source_root(line)
                crate_name = root.crate.replace("-", "_") if root else ""
                if name is None and chain[-1].line is not None:
                    chain.append(LineFrame(crate_name or "?", line))
                elif name is None or name == _get_last_segment(chain[-1].function):
                    chain[-1] = LineFrame(chain[-1].function, line)
                else:
                    chain.append(LineFrame(f"{crate_name}::{name}".removeprefix("::"), line))
        # An entry point is a wrapper that calls the user function of the same name.
        match chain:
            case [wrapper, body, *inner] if _get_last_segment(wrapper.function) == _get_last_segment(body.function):
                return [LineFrame(entry_point.name, body.line or wrapper.line), *inner]
        return chain

    def _find_inlined_lines(self, function_id: int, position: int) -> list[Instruction]:
        """Return the user lines of the inlined calls that lead to the instruction, followed by its OpLine."""
        instructions = self._index.functions[function_id].instructions
        preceding_lines = filter_by_opcode(instructions[:position], Op.Line)
        if self._base_module is None:
            return preceding_lines[-1:]
        following_lines = filter_by_opcode(instructions[position:], Op.Line)
        lines = preceding_lines[-1:] or following_lines[:1]
        while lines and (call_line := self._find_call_line(lines, preceding_lines, following_lines)):
            lines.insert(0, call_line)
        return lines

    def _find_call_line(
        self, inner_lines: Sequence[Instruction], preceding: Sequence[Instruction], following: Sequence[Instruction]
    ) -> Instruction | None:
        """An inlined body lies between two OpLines of its caller, and the source text near them names the callee."""
        inner_scopes = {self._get_scope(line) for line in inner_lines}
        is_external = not self.is_user_line(inner_lines[0])
        callee_names = {self._get_function_name(inner_lines[0])}

        def find_nearest_outer_line(lines: Iterable[Instruction]) -> Instruction | None:
            for line in lines:
                if self.is_user_line(line):
                    if self._get_scope(line) not in inner_scopes:
                        return line
                elif is_external:
                    callee_names.add(self._get_function_name(line))
            return None

        neighbors = find_nearest_outer_line(reversed(preceding)), find_nearest_outer_line(following)
        texts = {line: self.get_source_text(line).partition("//")[0] for line in self._list_candidates(*neighbors)}
        named_calls = [line for line, text in texts.items() if _has_call(text, callee_names)]
        if is_external and self._get_function_name(inner_lines[0]) is None:
            # A macro defines the callee, whose name is then among the macro's arguments.
            arguments = set(re.findall(r"\w+", self.get_source_text(inner_lines[0])))
            named_calls[:0] = [line for line, text in texts.items() if _has_call(text, arguments)]
        if named_calls or not is_external:
            return next(iter(named_calls), None)
        # An operator or a macro names no function. A line that produced no instruction is the most likely caller.
        operations = [line for line, text in texts.items() if _OPERATION_PATTERN.match(text)]
        lines_without_code = [line for line in operations if line not in neighbors]
        calls = [line for line in operations if _CALL_PATTERN.search(texts[line])]
        return next(iter((*lines_without_code, *calls, *operations, *filter(None, neighbors))), None)

    def _list_candidates(self, first: Instruction | None, last: Instruction | None) -> list[Instruction]:
        """A call with precomputed arguments produces no instruction, so the lines from `first` to `last` all count."""
        lines = [first, *self._list_remaining_lines(first)] if first else []
        if last is None:
            return lines
        # Within one file, OpLine tuples sort by line number.
        _, file_id, last_number, *_ = last
        boundary = (Op.Line, file_id, last_number)
        _, function = scope = self._get_scope(last)
        if first and self._get_scope(first) == scope:
            return [first, *(line for line in lines if line < boundary or _get_line_number(first) > last_number), last]
        nearby_texts = map(self.get_source_text, lines[:_LOOKAHEAD_LINE_COUNT])
        if function and (not first or any(_has_call(text, {function.name}) for text in nearby_texts)):
            # The call is at the start of a user function, before its first OpLine.
            body = self._list_remaining_lines((Op.Line, file_id, function.first_line, 0))
            return [*(line for line in body if line < boundary), last]
        return [*lines, last]

    def _list_remaining_lines(self, start: Instruction) -> list[Instruction]:
        """Return an OpLine for every source line after `start` in the same Rust function."""
        file_id, function = scope = self._get_scope(start)
        lines = ((Op.Line, file_id, number, 0) for number in count(_get_line_number(start) + 1))
        return list(takewhile(lambda line: self._get_scope(line) == scope, lines)) if function else []

    def _get_function_name(self, line: Instruction) -> str | None:
        _, function = self._get_scope(line)
        return function.name if function else None

    def _get_scope(self, line: Instruction) -> tuple[int, RustFunction | None]:
        _, file_id, line_number, *_ = line
        if file_id not in self._functions_by_file:
            text = self._sources.get_text(self._index.strings.get(file_id, "")) if self._base_module else None
            self._functions_by_file[file_id] = map_lines_to_functions(text or "")
        functions = self._functions_by_file[file_id]
        return file_id, functions[line_number] if line_number < len(functions) else None

    def _get_source_root(self, line: Instruction) -> SourceRoot | None:
        _, file_id, *_ = line
        if self._base_module and file_id not in self._roots_by_file:
            self._roots_by_file[file_id] = self._base_module.find_source_root(self._index.strings.get(file_id, ""))
        return self._roots_by_file.get(file_id)


def _get_line_number(line: Instruction) -> int:
    _, _, line_number, *_ = line
    return line_number


def _get_last_segment(function_path: str) -> str:
    """Return `max` for `<u32 as core::cmp::Ord>::max::<u8>`."""
    return function_path.partition("::<")[0].rpartition("::")[2]


def _has_call(text: str, function_names: Set[str | None]) -> bool:
    return not function_names.isdisjoint(_CALL_PATTERN.findall(text))
