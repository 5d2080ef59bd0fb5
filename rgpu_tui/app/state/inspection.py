"""The size report and the disassembly of a build, which are computed on demand."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import itemgetter

from rgpu_core import Failure
lazy from rgpu_core import CallNode, Disassembly, DisassemblyLine, SizeReport, VariantBuild


class DisassemblyListing:
    """The concatenated disassembly of a variant's modules."""

    def __init__(self, module_names: Sequence[str], modules: Sequence[Disassembly]) -> None:
        self._module_names, self._modules = module_names, modules
        *self._offsets, self.line_count = accumulate(map(len, modules), initial=0)

    def get_module_name(self, index: int) -> str:
        """Return the name of the module that contains line `index`, or "" for a single module."""
        return self._module_names[bisect_right(self._offsets, index) - 1] if len(self._modules) > 1 else ""

    def get_line(self, index: int) -> DisassemblyLine:
        module_index = bisect_right(self._offsets, index) - 1
        return self._modules[module_index].get_line(index - self._offsets[module_index])

    def list_function_starts(self) -> list[tuple[str, int]]:
        modules = zip(self._modules, self._offsets, strict=True)
        return [(name, offset + index) for module, offset in modules for name, index in module.list_functions()]

    def find_text(self, text: str, start: int, direction: int) -> int | None:
        matches = []
        for module, offset in zip(self._modules, self._offsets, strict=True):
            contains_start = offset <= start < offset + len(module)
            module_start = start - offset if contains_start else 0 if direction > 0 else len(module) - 1
            if (index := module.search_text(text, module_start, backwards=direction < 0)) is not None:
                matches.append(offset + index)
        return min(matches, key=lambda index: (index - start) * direction % self.line_count, default=None)


class TextListing:
    """WGSL or machine code, in titled sections. It has the methods of `DisassemblyListing`."""

    def __init__(self, sections: Iterable[tuple[str, str]], function_pattern: str | None = None) -> None:
        """A function is a section, or starts at each line that matches `function_pattern`, whose group is its name."""
        self._lines: list[str] = []
        self._function_starts: list[tuple[str, int]] = []
        for title, text in sections:
            self._function_starts.append((title, len(self._lines)))
            for line in (f"// {title}", *text.expandtabs(4).splitlines(), ""):
                if function_pattern and (match := re.match(function_pattern, line)):
                    self._function_starts.append((match[1], len(self._lines)))
                self._lines.append(line)
        self.line_count = len(self._lines)

    def get_module_name(self, index: int) -> str:
        return ""

    def get_line(self, index: int) -> DisassemblyLine:
        name, _ = self._function_starts[bisect_right(self._function_starts, index, key=itemgetter(1)) - 1]
        return DisassemblyLine(text=self._lines[index], function=name)

    def list_function_starts(self) -> list[tuple[str, int]]:
        return self._function_starts

    def find_text(self, text: str, start: int, direction: int) -> int | None:
        indices, query = ((start + step * direction) % self.line_count for step in range(self.line_count)), text.lower()
        return next((index for index in indices if query in self._lines[index].lower()), None)


class BuildInspection:
    def __init__(self, build: VariantBuild) -> None:
        self.build = build
        self.sizes: SizeReport | None = None
        self.call_tree: Sequence[CallNode] = ()
        self.listing: DisassemblyListing | None = None
        self.failure: Failure | None = None
        # The WGSL, or why there is none. It is requested when it is first shown.
        self.wgsl: TextListing | Failure | None = None
        self.is_wgsl_requested = False
