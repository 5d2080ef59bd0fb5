"""Keeps unused libraries out of rust-gpu's linker.

The linker loads and merges the objects of every dependency before it eliminates dead code, which is half the compile
time of a small crate: libm, num-traits and compiler_builtins total 12 MB. The first attempt therefore replaces large
rlibs with stubs that contain only metadata. If a symbol is unresolved, the link is repeated with the real rlibs.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import BinaryIO

from msgspec import structs

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.files import write_atomic
from rgpu_core.cache.store import CacheEntry
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cargo_units import CargoUnit, read_file_status
from rgpu_core.compile.rust.rustc import RustcInvocation

_MIN_OBJECT_BYTES = 256 << 10
_ARCHIVE_MAGIC_BYTES, _MEMBER_HEADER_BYTES, _MODULE_HEADER_BYTES = 8, 60, 20
_MEMBER_NAME_FIELD, _MEMBER_SIZE_FIELD = slice(0, 16), slice(48, 58)
# OpCapability, OpExtension, OpExtInstImport and OpMemoryModel: the instructions that precede OpEntryPoint.
_PREAMBLE_OPCODES, _OP_ENTRY_POINT = (17, 10, 11, 14), 15
# The operands of a LinkageAttributes decoration: the symbol name, then 1 for an import.
_LINKAGE_ATTRIBUTES = re.compile(rb"\x29\0\0\0([\w.$]+)\0{1,4}(\x01\0\0\0)?")


class StubRlibs:
    def __init__(self, directory: BuildDirectory, invocation: RustcInvocation, crate_name: str) -> None:
        self._directory, self._root = directory, invocation.root
        self._libraries = list(map(Path, invocation.gpu_libraries))
        # The names of the rlibs that previous links of this crate required.
        self._entry = CacheEntry(directory.path / "records" / f"required-rlibs-{crate_name}")
        self._required_names = self._entry.load_record(set[str]) or set()
        # Declarations in `asm!` apply even if their code is dead.
        candidates = () if invocation.cfg_scan.asm_features else self._libraries
        rlibs = (path for path in candidates if path.suffix == ".rlib" and path.name not in self._required_names)
        self._stub_sizes = {path: size for path in rlibs if (size := _find_stub_size(path))}

    def create_stubbed_unit(self, scratch_directory: Path) -> CargoUnit | None:
        """Return the shader crate's unit, redirected to a directory of hard links to the stubs and other libraries."""
        if not self._stub_sizes:
            return None
        link_directory = scratch_directory / "libraries"
        link_directory.mkdir()
        redirects: dict[str, Path] = {}
        try:
            for path in self._libraries:
                (link_directory / path.name).hardlink_to(self._ensure_stub(path) if path in self._stub_sizes else path)
                redirects |= {str(path): link_directory / path.name, str(path.parent): link_directory}
        except OSError:
            return None
        parts = (argument.partition("=") for argument in self._root.args)
        args = tuple(f"{key}{separator}{redirects.get(value, value)}" for key, separator, value in parts)
        return structs.replace(self._root, args=args)

    def record_unresolved_symbols(self, diagnostics: Sequence[Diagnostic]) -> bool:
        """Return whether a symbol was unresolved. The rlibs that provide it are not stubbed in later compiles."""
        matches = (re.fullmatch(r'Unresolved symbol "(.*)"', diagnostic.message) for diagnostic in diagnostics)
        symbols = {match[1].encode() for match in matches if match}
        if symbols:
            self._entry.save_record(self._required_names | self._find_providers(symbols))
        return bool(symbols)

    def _find_providers(self, symbols: set[bytes]) -> set[str]:
        """Return the names of the rlibs that export `symbols` or any of their transitive imports."""
        offsets = self._stub_sizes
        linkages = {path.name: _LINKAGE_ATTRIBUTES.findall(path.read_bytes(), offsets[path]) for path in offsets}
        exports = {name: {symbol for symbol, is_import in linkages[name] if not is_import} for name in linkages}
        providers: set[str] = set()
        while new_providers := {name for name in exports if exports[name] & symbols} - providers:
            providers |= new_providers
            symbols = {symbol for name in new_providers for symbol, is_import in linkages[name] if is_import}
        return providers

    def _ensure_stub(self, rlib: Path) -> Path:
        stub = self._directory.path / "stubs" / rlib.name
        size, mtime_ns = self._stub_sizes[rlib], rlib.stat().st_mtime_ns
        if read_file_status(stub) != (size, mtime_ns):
            with rlib.open("rb") as archive:
                write_atomic(stub, archive.read(size))
            os.utime(stub, ns=(mtime_ns, mtime_ns))
        return stub


def read_objects(rlib: Path) -> list[bytes]:
    """Return the SPIR-V modules in `rlib`."""
    with rlib.open("rb") as archive:
        offsets = [
            offset for _, offset in dropwhile(lambda member: member[0] != b"lib.rmeta/", _iterate_members(archive))
        ]
    content = rlib.read_bytes()
    sizes = (int(content[offset - _MEMBER_HEADER_BYTES : offset][_MEMBER_SIZE_FIELD]) for offset in offsets[1:])
    return [content[offset : offset + size] for offset, size in zip(offsets[1:], sizes, strict=True)]


def append_objects(rlib: Path, objects: Sequence[bytes]) -> bytes:
    """Return `rlib` with more members. A header has the name, mtime, owner, group, mode and size."""
    headers = (f"{f'{index}.o/':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n" for index, data in enumerate(objects))
    return rlib.read_bytes() + b"".join(header.encode() + data for header, data in zip(headers, objects, strict=True))


def _find_stub_size(rlib: Path) -> int | None:
    """Return the offset of the first object, or None if the objects are small or define an entry point."""
    with rlib.open("rb") as archive:
        # The objects follow the metadata.
        members = dropwhile(lambda member: member[0] != b"lib.rmeta/", _iterate_members(archive))
        object_offsets = [offset for _, offset in members][1:]
        if not object_offsets or any(_has_entry_point(archive, offset) for offset in object_offsets):
            return None
        size = object_offsets[0] - _MEMBER_HEADER_BYTES
        return size if archive.seek(0, os.SEEK_END) - size >= _MIN_OBJECT_BYTES else None


def _iterate_members(archive: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield the name and the content offset of each member of an `ar` archive."""
    archive.seek(_ARCHIVE_MAGIC_BYTES)
    while (header := archive.read(_MEMBER_HEADER_BYTES))[_MEMBER_SIZE_FIELD].strip().isdigit():
        yield header[_MEMBER_NAME_FIELD].strip(), archive.tell()
        size = int(header[_MEMBER_SIZE_FIELD])
        archive.seek(size + size % 2, os.SEEK_CUR)


def _has_entry_point(archive: BinaryIO, module_offset: int) -> bool:
    archive.seek(module_offset + _MODULE_HEADER_BYTES)
    while len(word := archive.read(4)) == 4:
        word_count, opcode = divmod(int.from_bytes(word, sys.byteorder), 1 << 16)
        if opcode not in _PREAMBLE_OPCODES or not word_count:
            return opcode == _OP_ENTRY_POINT
        archive.seek(4 * (word_count - 1), os.SEEK_CUR)
    return False
