"""Parsers for the diagnostic and depfile formats that compilers have in common."""

import re
from itertools import pairwise
from pathlib import Path

from rgpu_core.base.diagnostics import Diagnostic, Level, Location
from rgpu_core.workspace.paths import join_normalized

_LOCATION = r"(?P<file>[^\n]{1,1024}?)[:(](?P<line>\d{1,9})(?:[:,] ?(?P<column>\d{1,9}))?\)?"
_LEVEL = r"(?:fatal |catastrophic )?(?P<level>error|warning)"
_DIAGNOSTIC_PATTERNS = (
    re.compile(rf"(?im)^{_LEVEL}: {_LOCATION}: (?P<message>.+)"),  # glslang
    re.compile(rf"(?im)^{_LOCATION} ?: {_LEVEL}(?: [#\w-]+)?: (?P<message>.+)"),  # gcc, clang and nvcc
    re.compile(rf"(?im)^{_LEVEL}(?:\[\w+\])?: (?P<message>.+)\n *--> {_LOCATION}$"),  # slangc
)


def parse_diagnostics(output: str, cwd: Path, crate: str) -> tuple[Diagnostic, ...]:
    """`rendered` includes the lines up to the next diagnostic, such as a source excerpt."""
    output = output.replace("\r\n", "\n")
    matches = {match.start(): match for pattern in reversed(_DIAGNOSTIC_PATTERNS) for match in pattern.finditer(output)}
    diagnostics = []
    for start, end in pairwise([*sorted(matches), len(output)]):
        match = matches[start]
        level: Level = "error" if match["level"].lower() == "error" else "warning"
        location = Location(str(join_normalized(cwd, match["file"])), int(match["line"]), int(match["column"] or 0))
        message, rendered = match["message"].strip(), output[start:end].strip()
        diagnostics.append(Diagnostic(level=level, message=message, location=location, rendered=rendered, crate=crate))
    return tuple(diagnostics)


def parse_depfile(text: str, cwd: Path) -> list[str]:
    """Return the prerequisites in a Makefile fragment as absolute paths."""
    files = []
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        _, *prerequisites = re.split(r":(?:\s|$)", line, maxsplit=1)
        for token in re.findall(r"(?:\\[ #]|\S)+", "".join(prerequisites)):
            files.append(str(join_normalized(cwd, re.sub(r"\\([ #:\[\]])", r"\1", token).replace("$$", "$"))))
    return files
