"""A disassembly annotated with source lines. Each line is formatted on demand."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.inspect.origins import SourceOrigin
from rgpu_core.inspect.source_map import SourceMap
from rgpu_core.spirv.assembly import InstructionPrinter, assign_friendly_names
from rgpu_core.spirv.grammar import Op

# Formatting these looks up other instructions, so only these can fail.
_TYPED_LITERAL_OPCODES = frozenset({Op.Constant, Op.SpecConstant, Op.Switch})


class DisassemblyLine(Struct, frozen=True, kw_only=True):
    # Such as `%12 = OpIMul %u64 %10 %11`.
    text: str
    # The originating Rust function, which may have been inlined. Empty outside functions.
    function: str = ""
    # The source line's short label, location and text.
    label: str = ""
    location: Location | None = None
    source: str = ""
    # Whether the previous instruction has a different source line, so that a listing prints the source here.
    starts_source_line: bool = False


class Disassembly:
    """Each instruction is one line. Line indices are zero-based."""

    def __init__(self, source_map: SourceMap) -> None:
        index = source_map.index
        self._source_map = source_map
        self._printer = InstructionPrinter(index, assign_friendly_names(index, source_map.names))
        self._functions = list(index.functions.values())
        self._instructions = index.sections.flatten_instructions()
        lengths = [len(function.instructions) for function in self._functions]
        self._function_starts = list(accumulate(lengths, initial=len(self._instructions) - sum(lengths)))[:-1]
        self._search_texts: list[str | None] = [None] * len(self._instructions)
        # A widget formats lines while rendering and cannot report an error, so a malformed module must fail here.
        for instruction in self._instructions:
            if instruction[0] in _TYPED_LITERAL_OPCODES:
                self._printer.format_instruction(instruction)

    def __len__(self) -> int:
        return len(self._instructions)

    def __iter__(self) -> Iterator[DisassemblyLine]:
        return map(self.get_line, range(len(self)))

    def list_functions(self) -> list[tuple[str, int]]:
        """Return each function's name and first line index."""
        names = (self._source_map.get_function_name(function.id) for function in self._functions)
        return list(zip(names, self._function_starts, strict=True))

    def get_line(self, line_index: int) -> DisassemblyLine:
        text = self._printer.format_instruction(self._instructions[line_index])
        function_id, origin = self._find_origin(line_index)
        if origin is None:
            function_name = self._source_map.get_function_name(function_id) if function_id else ""
            return DisassemblyLine(text=text, function=function_name)
        return DisassemblyLine(
            text=text,
            function=origin.function or self._source_map.get_function_name(function_id),
            label=origin.label,
            location=origin.location,
            source=origin.source,
            starts_source_line=self._find_origin(line_index - 1) != (function_id, origin),
        )

    def search_text(self, text: str, start: int = 0, *, backwards: bool = False) -> int | None:
        """Return the first line from `start` whose instruction or source contains `text`. Ignores case and wraps."""
        query, line_count = text.casefold(), len(self)
        for step in range(line_count):
            line_index = (start - step if backwards else start + step) % line_count
            if query in (self._search_texts[line_index] or self._cache_search_text(line_index)):
                return line_index
        return None

    def _cache_search_text(self, line_index: int) -> str:
        line = self.get_line(line_index)
        fields = (line.text, line.label, line.function, line.source) if line.starts_source_line else (line.text,)
        search_text = self._search_texts[line_index] = "\n".join(fields).casefold()
        return search_text

    def _find_origin(self, line_index: int) -> tuple[int, SourceOrigin | None]:
        """Return the id of the enclosing function, or 0, and the origin of the line."""
        function_index = bisect_right(self._function_starts, line_index) - 1
        if function_index < 0:
            return 0, None
        function = self._functions[function_index]
        lines = self._source_map.get_function_lines(function).lines
        line = lines[line_index - self._function_starts[function_index]] if lines else None
        return function.id, self._source_map.origins.resolve_origin(line) if line else None
