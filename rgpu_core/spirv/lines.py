"""Source locations and source text from a module's debug instructions."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from rgpu_core.base.diagnostics import Location
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import decode_string

TERMINATOR_OPCODES = frozenset(
    {
        *(Op.Branch, Op.BranchConditional, Op.Switch, Op.Return, Op.ReturnValue, Op.Kill, Op.Unreachable),
        *(Op.TerminateInvocation, Op.IgnoreIntersectionKHR, Op.TerminateRayKHR, Op.EmitMeshTasksEXT, Op.AbortKHR),
    }
)
_LINE_SCOPE_END_OPCODES = TERMINATOR_OPCODES | {Op.NoLine, Op.FunctionEnd}


def pair_with_lines(instructions: Iterable[Instruction]) -> Iterator[tuple[Instruction, Instruction | None]]:
    """Yield each instruction with the OpLine that applies to it. An OpLine applies to itself."""
    line = None
    for instruction in instructions:
        if instruction[0] == Op.Line:
            line = instruction
        yield instruction, line
        if instruction[0] in _LINE_SCOPE_END_OPCODES:
            line = None


class EmbeddedSources:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._lines_by_file: dict[str, list[str]] = {}

    def get_location(self, line: Instruction) -> Location:
        """Convert an OpLine to a location. rust-gpu's columns are zero-based."""
        _, file_id, line_number, column, *_ = line
        return Location(self._index.strings.get(file_id, ""), line_number, column + 1)

    @cached_property
    def _chunks_by_file(self) -> dict[str, list[list[int]]]:
        chunks_by_file: dict[str, list[list[int]]] = {}
        chunks: list[list[int]] = []
        for instruction in self._index.sections.sources:
            match instruction:
                case (Op.Source, _, _, file_id, *text_words) if text_words:
                    chunks = chunks_by_file[self._index.strings.get(file_id, "")] = [text_words]
                case (Op.SourceContinued, *text_words):
                    chunks.append(text_words)
        return chunks_by_file

    @property
    def files(self) -> list[str]:
        """The files whose text is embedded in the module."""
        return list(self._chunks_by_file)

    def get_text(self, file: str) -> str | None:
        return "".join(map(decode_string, self._chunks_by_file[file])) if file in self._chunks_by_file else None

    def get_line_text(self, location: Location) -> str | None:
        """Return the embedded source line at `location`, without indentation."""
        if location.file not in self._lines_by_file:
            text = self.get_text(location.file)
            self._lines_by_file[location.file] = text.split("\n") if text else []
        lines = self._lines_by_file[location.file]
        return lines[location.line - 1].strip() if 0 < location.line <= len(lines) else None
