"""Finds an entry point's declaration. Its OpLines cover only statements, including inlined statements."""

import re
from bisect import bisect_right
from functools import cache
from operator import itemgetter

from rgpu_core.base.diagnostics import Location
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.lines import EmbeddedSources

# Matches from a `spirv` attribute to the name of the function that it annotates.
_DECLARATION_PATTERN = re.compile(r"spirv\s*\([^;{}]{0,1000}?\bfn\s+(?:r#)?(?P<name>\w+)")


class EntryPointLocator:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._sources = EmbeddedSources(index)
        self._get_declarations = cache(self._parse_declarations)

    def find_declaration(self, entry_point: EntryPoint) -> Location | None:
        """Return the line of the `fn`, or the first statement's if a macro generated it or the source is missing."""
        body = self._index.functions[entry_point.function].instructions
        lines = dict.fromkeys(instruction for instruction in body if instruction[0] == Op.Line)
        locations = list(map(self._sources.get_location, lines))
        _, _, unqualified_name = entry_point.name.rpartition("::")
        renamed_location = None
        for location in locations:
            declarations = self._get_declarations(location.file)
            if not (preceding_count := bisect_right(declarations, location.line, key=itemgetter(0))):
                continue
            line_number, name = declarations[preceding_count - 1]
            if name == unqualified_name:
                return Location(location.file, line_number)
            # Parameter attributes identify an entry point that `entry_point_name` renamed.
            if not renamed_location and "spirv" in (self._sources.get_line_text(location) or ""):
                renamed_location = Location(location.file, line_number)
        return renamed_location or next(iter(locations), None)

    def _parse_declarations(self, file: str) -> list[tuple[int, str]]:
        text = self._sources.get_text(file) or ""
        declarations, line_number, offset = [], 1, 0
        for match in _DECLARATION_PATTERN.finditer(text):
            line_number += text.count("\n", offset, match.end())
            offset = match.end()
            declarations.append((line_number, match["name"]))
        return declarations
