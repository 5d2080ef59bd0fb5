"""The documents of `install`, `doctor` and `cache`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import UNSET, UnsetType

from rgpu_core.schema.document import Document, LocationDocument, convert_document
lazy from rgpu_core.cache.gc import CacheUsage
lazy from rgpu_core.toolchain.doctor.model import DoctorCheck
lazy from rgpu_core.toolchain.model import Compiler


class CompilerDocument(Document):
    rust_gpu: str
    nightly: str
    toolchain: str
    fit: str
    backend: Path


class InstallDocument(Document):
    compilers: list[CompilerDocument]


class DoctorFixDocument(Document):
    title: str
    detail: str
    action: str
    crate: Path | None
    arguments: list[str]


class DoctorCheckDocument(Document):
    name: str
    status: str
    summary: str
    cause: str | None
    remedy: DoctorFixDocument | None
    advice: str | None
    location: LocationDocument | None
    crates: list[str]


class DoctorDocument(Document):
    checks: list[DoctorCheckDocument]


class CacheUsageDocument(Document):
    kind: str
    description: str
    path: Path
    entries: int
    bytes: int
    last_used: float


class CacheDocument(Document):
    path: Path
    bytes: int
    entries: list[CacheUsageDocument] | UnsetType = UNSET
    removed: list[CacheUsageDocument] | UnsetType = UNSET


def _convert_compiler(compiler: Compiler) -> CompilerDocument:
    fit, nightly = "exact" if compiler.is_exact else "compatible", compiler.release.nightly
    return CompilerDocument(str(compiler.source), nightly, compiler.toolchain.name, fit, compiler.backend)


def create_install_document(compilers: Iterable[Compiler]) -> InstallDocument:
    return InstallDocument(list(map(_convert_compiler, compilers)))


def create_doctor_document(checks: Iterable[DoctorCheck]) -> DoctorDocument:
    return DoctorDocument([convert_document(DoctorCheckDocument, check) for check in checks])


def create_cache_document(directory: Path, usages: Sequence[CacheUsage], *, is_removed: bool) -> CacheDocument:
    rows = [convert_document(CacheUsageDocument, usage) for usage in usages]
    total_bytes = sum(row.bytes for row in rows)
    return CacheDocument(directory, total_bytes, **{"removed" if is_removed else "entries": rows})
