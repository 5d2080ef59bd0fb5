"""Resolves an OpLine to its crate and enclosing Rust function, even if that function was inlined."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.compile.model import BaseModule
from rgpu_core.inspect.source_calls import SourceFunction
from rgpu_core.link.analysis.rust_functions import RustFunction, map_lines_to_functions
from rgpu_core.link.polyfill.markers import get_polyfill_file_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.lines import EmbeddedSources
from rgpu_core.spirv.module import Instruction

_POLYFILL_LABELS = {get_polyfill_file_name(width): f"(polyfill int{width})" for width in (8, 16, 64)}
_SCOPE_PATTERN = re.compile(r"(?:pub(?:\([^)]*\))? )?(?:unsafe |const )*(?:impl|trait|mod)\b(?P<header>.*)")
_INNERMOST_GENERICS_PATTERN = re.compile(r"<[^<>]*>")
_MACRO_PATTERN = re.compile(r"\b\w+!")
_LIBRARY_PATH_PATTERN = re.compile(r"[/\\](registry[/\\]src|git[/\\]checkouts|library[/\\]core)[/\\]")
_MAX_SCOPE_DEPTH = 16
_MAX_LINE_LENGTH = 400


class SourceOrigin(Struct, frozen=True):
    # None if the source is not Rust.
    crate: str | None
    function: str | None
    # A short name for the line, such as `glam/src/f32/vec2.rs:188`.
    label: str
    # None for polyfill code.
    location: Location | None = None
    source: str = ""


class _SourceFile(Struct, frozen=True):
    path: str
    label: str
    crate: str | None = None
    module_path: tuple[str, ...] = ()
    lines: list[str] = []
    # Both lists are indexed by line number.
    functions: list[RustFunction | None] = []
    scopes: list[tuple[str, ...]] = []


class OriginResolver:
    """`index` must have line information. `base_module` maps files to crates; without it, paths are used."""

    def __init__(self, index: ModuleIndex, base_module: BaseModule | None) -> None:
        self._index = index
        self._base_module = base_module
        self._sources = EmbeddedSources(index)
        self._get_file = cache(self._parse_file)
        self._get_origin = cache(self._create_origin)

    def resolve_origin(self, line: Instruction) -> SourceOrigin:
        _, file_id, line_number = line[:3]
        return self._get_origin(file_id, line_number)

    def list_source_functions(self) -> Iterator[SourceFunction]:
        """Yield the Rust functions of the embedded files. Those of the same name, such as trait methods, are merged."""
        for file_name in self._sources.files:
            file, root = self._get_file(file_name), self._base_module and self._base_module.find_source_root(file_name)
            is_user_code = root.kind == "user" if root else not _LIBRARY_PATH_PATTERN.search(file_name)
            names: dict[RustFunction, str] = {}
            lines_by_name: defaultdict[str, dict[int, str]] = defaultdict(dict)
            for line_number, function in enumerate(file.functions):
                if function:
                    name = names[function] = names.get(function) or _qualify_function_name(file, line_number, "")
                    lines_by_name[name][line_number] = file.lines[line_number - 1][:_MAX_LINE_LENGTH]
            yield from (SourceFunction(name, file_name, is_user_code, lines) for name, lines in lines_by_name.items())

    def _create_origin(self, file_id: int, line_number: int) -> SourceOrigin:
        file_name = self._index.strings.get(file_id, "")
        if label := _POLYFILL_LABELS.get(file_name):
            return SourceOrigin(label, label, label)
        file = self._get_file(file_name)
        source = file.lines[line_number - 1].strip()[:_MAX_LINE_LENGTH] if 0 < line_number <= len(file.lines) else ""
        function = _qualify_function_name(file, line_number, source) if file.crate else None
        label, location = f"{file.label}:{line_number}", Location(file.path, line_number)
        return SourceOrigin(file.crate, function, label, location, source)

    def _parse_file(self, file_name: str) -> _SourceFile:
        path = self._base_module.resolve_source_path(file_name) if self._base_module else file_name
        text = self._sources.get_text(file_name) or ""
        lines = text.split("\n")
        if not file_name.endswith(".rs"):
            return _SourceFile(path, file_name, lines=lines)
        parts = PurePosixPath(path.replace("\\", "/")).parts
        root = self._base_module and self._base_module.find_source_root(file_name)
        root_depth = len(PurePosixPath(root.path.replace("\\", "/")).parts) if root else 0
        src_depths = (depth for depth in range(root_depth, len(parts)) if parts[depth] == "src")
        start = max(src_depths, default=root_depth or len(parts) - 1)
        directory_name = re.sub(r"-\d+\.\d+\..*", "", parts[start - 1]) if start else "crate"
        crate, relative_parts = root.crate if root else directory_name, parts[start:]
        modules = [*relative_parts[:-1], PurePosixPath(*relative_parts).stem]
        if relative_parts[:1] == ("src",):
            modules.pop(0)
        if modules[-1:] in (["lib"], ["mod"], ["main"]):
            modules.pop()
        label, module_path = "/".join((crate, *relative_parts)), (crate.replace("-", "_"), *modules)
        return _SourceFile(path, label, crate, module_path, lines, map_lines_to_functions(text), _list_scopes(lines))


def _qualify_function_name(file: _SourceFile, line_number: int, source: str) -> str:
    """The compiler attributes a macro's code to its invocation. A file without text yields its module path."""
    if line_number < len(file.functions) and (function := file.functions[line_number]):
        return "::".join((*file.module_path, *file.scopes[function.first_line], function.name or "_"))
    if macro := _MACRO_PATTERN.search(source):
        return "::".join((*file.module_path, *file.scopes[line_number], macro[0]))
    return "::".join(file.module_path)


def _list_scopes(lines: list[str]) -> list[tuple[str, ...]]:
    """Return the enclosing inline modules, type and trait for each line number. Index 0 is unused."""
    scopes: list[tuple[str, ...]] = [()]
    indents: list[int] = []
    scope: tuple[str, ...] = ()
    for line in lines:
        code = line.lstrip()[:_MAX_LINE_LENGTH]
        indent = len(line) - len(line.lstrip())
        # A header can span several lines, up to its opening brace.
        while indents and indent <= indents[-1] and code and not code.startswith(("{", "where", "//")):
            indents.pop()
            scope = scope[:-1]
        scopes.append(scope)
        if len(indents) < _MAX_SCOPE_DEPTH and (match := _SCOPE_PATTERN.match(code)):
            indents.append(indent)
            scope = (*scope, _parse_scope_name(match["header"]))
    return scopes


def _parse_scope_name(header: str) -> str:
    """Return `Pair` for `<T: Copy> Add<T> for Pair<T> {`."""
    header, removed_count = header.replace("->", ""), 1
    while removed_count:
        header, removed_count = _INNERMOST_GENERICS_PATTERN.subn("", header)
    self_type = header.partition(" where")[0].partition("{")[0].rpartition(" for ")[2]
    match = re.search(r"(\[.*\]|\(.*\)|\$?\w+)(?!\w|::)", re.sub(r"&('\w+ )?(mut )?", "", self_type))
    return match[0] if match else "_"
