"""Reads and replaces cargo's TOML files, and looks up keys in them. The lookups ignore values of the wrong type."""

import codecs
import functools
import re
from pathlib import Path

import tomli

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import InputError, create_file_error
from rgpu_core.base.files import read_text, write_atomic
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.workspace.model import Crate, Dependency, KeyPath, TomlTable

MANIFEST_NAME = "Cargo.toml"

_SEGMENT = r"""[\w-]++|"[^"\n]*+"|'[^'\n]*+'"""
_DOTTED_KEY = rf"(?:{_SEGMENT})(?:[ \t]*+\.[ \t]*+(?:{_SEGMENT}))*+"
_HEADER_OR_KEY = re.compile(rf"[ \t]*+(?:\[\[?[ \t]*+({_DOTTED_KEY})[ \t]*+\]|({_DOTTED_KEY})[ \t]*+=)")


def read_manifest(path: Path) -> TomlTable:
    return parse_manifest(read_text(path), path)


def read_manifest_or_empty(path: Path) -> TomlTable:
    """Return an empty table if the file is missing or invalid. The tool that requires the file reports the error."""
    try:
        return read_manifest(path)
    except InputError:
        return {}


def replace_manifest(path: Path, text: str) -> None:
    """Write `text`, preserving the file's byte order mark, which `read_text` strips."""
    byte_order_mark = codecs.BOM_UTF8 if path.read_bytes().startswith(codecs.BOM_UTF8) else b""
    write_atomic(path, byte_order_mark + text.encode())


def parse_manifest(text: str, path: Path) -> TomlTable:
    try:
        return tomli.loads(text)
    except RecursionError:
        raise create_file_error(path, "tables or arrays are nested too deeply") from None
    except ValueError as error:
        raise create_file_error(path, f"not valid TOML: {error}", line=getattr(error, "lineno", 0)) from error


def get_subtable(table: TomlTable, *keys: str) -> TomlTable:
    """Return the table at `keys`, or an empty table if the value is missing or has another type."""
    for key in keys:
        value = table.get(key)
        table = value if isinstance(value, dict) else {}
    return table


def get_normalized_table(table: TomlTable, *keys: str) -> TomlTable:
    """Return the table at `keys`, normalizing the keys of each table that is entered."""
    for key in keys:
        table = {normalize_name(name): value for name, value in get_subtable(table, key).items()}
    return table


def extract_strings(value: object) -> list[str]:
    """Return the printable strings in a list. A string counts as a list with a single item."""
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, str) and item.isprintable()]


def extract_names(value: object) -> list[str]:
    """Split each string at commas and spaces, as cargo does for `--features`."""
    return " ".join(extract_strings(value)).replace(",", " ").split()


def list_enabled_rules(metadata: TomlTable) -> list[str]:
    return [normalize_name(name) for name in extract_names(get_normalized_table(metadata, "rgpu").get("rules"))]


def find_key_line(text: str, *keys: str) -> int:
    """Return the approximate line number of `keys`, else that of the innermost enclosing table, else 0."""
    lines = _index_key_lines(text)
    return next((lines[keys[:length]] for length in range(len(keys), 0, -1) if keys[:length] in lines), 0)


def locate_key(manifest: Path, *keys: str) -> Location:
    return Location(str(manifest), find_key_line(read_text(manifest), *keys))


def locate_dependency(crate: Crate, dependency: Dependency) -> Location:
    platform = ("target", dependency.platform) if dependency.platform else ()
    table = "dependencies" if dependency.kind == "normal" else f"{dependency.kind}-dependencies"
    return locate_key(crate.manifest_path, *platform, table, dependency.name)


@functools.lru_cache(maxsize=4096)
def _index_key_lines(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for line_number, line in enumerate(text.split("\n"), 1):
        if match := _HEADER_OR_KEY.match(line):
            header, dotted_key = match.groups()
            keys = tuple(segment.strip("\"'") for segment in re.findall(_SEGMENT, header or dotted_key))
            if header:
                table, keys = keys, ()
            for length in range(1, len(table) + len(keys) + 1):
                lines.setdefault((table + keys)[:length], line_number)
    return lines
