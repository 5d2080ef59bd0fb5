"""The JSON messages that rustc and cargo print."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from rgpu_core.base.diagnostics import Diagnostic, Level, Location, SourceEdit, SourceFix
from rgpu_core.base.errors import InputError
from rgpu_core.base.files import read_bytes
lazy from rgpu_core.base.source_edits import MAX_SOURCE_SIZE, create_source_fix

_LEVELS: dict[str, Level] = {"error": "error", "error: internal compiler error": "error", "warning": "warning"}
# Summary counts, and rust-gpu's warning about `--no-spirv-opt`, which we pass deliberately.
_IGNORED_PREFIXES = ("aborting due to", "`spirv-opt` should have ran", "spirv-opt should have ran")
_IGNORED_SUFFIXES = ("warning emitted", "warnings emitted")


class _MacroExpansion(Struct):
    span: _RustcSpan


class _SpanLine(Struct):
    text: str


class _RustcSpan(Struct):
    file_name: str
    line_start: int
    column_start: int
    is_primary: bool
    expansion: _MacroExpansion | None = None
    # Offsets into the file as it is on disk, with its byte order mark and line endings.
    byte_start: int = 0
    byte_end: int = 0
    text: list[_SpanLine] = []
    suggested_replacement: str | None = None
    suggestion_applicability: str | None = None

    def resolve_path(self, workspace_root: Path) -> str:
        """rust-gpu's linker puts a file name in angle brackets."""
        return os.path.normpath(workspace_root / self.file_name.removeprefix("<").removesuffix(">"))


class _DiagnosticCode(Struct):
    code: str


class RustcMessage(Struct):
    message: str
    level: str
    code: _DiagnosticCode | None = None
    spans: list[_RustcSpan] = []
    children: list[RustcMessage] = []
    rendered: str | None = None


class CargoMessage(Struct):
    reason: str
    package_id: str = ""
    manifest_path: str = ""
    message: RustcMessage | None = None
    filenames: list[str] = []
    out_dir: str = ""


class PassTiming(Struct):
    name: str = msgspec.field(name="pass")
    seconds: float = msgspec.field(name="time")


def decode_message[Message](line: str, message_type: type[Message]) -> Message | None:
    """Return None if `line` is not a `message_type`: proc macros and build scripts print arbitrary text."""
    try:
        return msgspec.json.decode(line, type=message_type)
    except msgspec.DecodeError:
        return None


def convert_rustc_message(message: RustcMessage, workspace_root: Path, crate: str) -> Diagnostic | None:
    """The location is the innermost span under `workspace_root`, or else the first span."""
    text = message.message
    if message.level == "failure-note" or text.startswith(_IGNORED_PREFIXES) or text.endswith(_IGNORED_SUFFIXES):
        return None
    locations = [
        Location(span.resolve_path(workspace_root), span.line_start, span.column_start)
        for span in _iterate_primary_spans(message)
    ]
    workspace_locations = (location for location in locations if Path(location.file).is_relative_to(workspace_root))
    location = next(workspace_locations, locations[0] if locations else None)
    level, code = _LEVELS.get(message.level, "note"), message.code.code if message.code else None
    fixes = tuple(filter(None, (_convert_suggestion(child, workspace_root) for child in message.children)))
    return Diagnostic(
        level=level, message=text, location=location, code=code, rendered=message.rendered, fixes=fixes, crate=crate
    )


def _convert_suggestion(suggestion: RustcMessage, workspace_root: Path) -> SourceFix | None:
    """Return a fix if `suggestion` is machine-applicable, and edits one file in the workspace."""
    spans = [span for span in suggestion.spans if span.suggested_replacement is not None]
    if {span.suggestion_applicability for span in spans} != {"MachineApplicable"}:
        return None
    file, *other_files = {span.resolve_path(workspace_root) for span in spans}
    if other_files or not Path(file).is_relative_to(workspace_root):
        return None
    try:
        data = read_bytes(Path(file), limit=MAX_SOURCE_SIZE)
    except InputError:
        return None
    if not all(_matches_source(span, data) for span in spans):
        return None
    edits = (SourceEdit(span.byte_start, span.byte_end, span.suggested_replacement or "") for span in spans)
    return create_source_fix(suggestion.message, file, data, edits)


def _matches_source(span: _RustcSpan, data: bytes) -> bool:
    """Return whether `span` matches `data`, which may have been modified since rustc read the file."""
    line_offset = data.rfind(b"\n", 0, span.byte_start) + 1
    lines = data[line_offset:].decode("utf-8-sig", errors="replace").split("\n", len(span.text))
    prefix = data[line_offset : span.byte_start].decode("utf-8-sig", errors="replace")
    position = (data.count(b"\n", 0, line_offset) + 1, len(prefix) + 1)
    has_same_text = all(old.text == new.removesuffix("\r") for old, new in zip(span.text, lines, strict=False))
    return has_same_text and position == (span.line_start, span.column_start)


def _iterate_primary_spans(message: RustcMessage) -> Iterator[_RustcSpan]:
    for innermost_span in message.spans:
        # The linker reports a constant or a type at an empty span at the start of the crate.
        span = innermost_span if innermost_span.is_primary and (innermost_span.byte_end or message.code) else None
        while span:
            yield span
            span = span.expansion.span if span.expansion else None
    # Linker errors have no code. They point into `core` and list the callers in notes.
    if message.code is None:
        for child in message.children:
            yield from _iterate_primary_spans(child)
