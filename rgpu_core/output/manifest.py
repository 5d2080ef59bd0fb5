"""The `manifest.json` format. Its field names are defined by cargo-gpu."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import Struct

from rgpu_core.output.model import BuiltModule


class _ManifestEntry(Struct, frozen=True, order=True):
    source_path: str
    entry_point: str
    wgsl_entry_point: str


def encode_manifest(crate_directory: Path, modules: Iterable[tuple[Path, BuiltModule]]) -> bytes:
    modules_by_path = (
        (format_relative_path(path.with_suffix(".wgsl") if module.linked.wgsl else path, crate_directory), module)
        for path, module in modules
    )
    entries = sorted(
        _ManifestEntry(path, entry.name, entry.wgsl_name or entry.name.replace("::", ""))
        for path, module in modules_by_path
        for entry in module.linked.entry_points
    )
    return msgspec.json.format(msgspec.json.encode(entries))


def list_manifest_files(content: bytes) -> set[str]:
    """Return the file names in a manifest. cargo-gpu writes the files next to it."""
    entries = msgspec.json.decode(content, type=list[_ManifestEntry]) if is_manifest(content) else []
    return {PurePosixPath(entry.source_path).name for entry in entries}


def is_manifest(content: bytes) -> bool:
    try:
        msgspec.json.decode(content, type=list[_ManifestEntry])
    except msgspec.DecodeError, ValueError:
        return False
    return True


def format_relative_path(path: Path, start: Path) -> str:
    # Windows has no relative path from one drive to another.
    return (Path(os.path.relpath(path, start)) if path.drive == start.drive else path).as_posix()
