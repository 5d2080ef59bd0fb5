"""Locating the backend sources that match a spirv-std, and reading their required nightly."""

import contextlib
import os
import re
from pathlib import Path
lazy from datetime import date

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.context import Context
from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import InputError, NotReadyError
from rgpu_core.base.files import compute_digest, read_text
from rgpu_core.cache.store import CacheEntry, CacheKind, CacheStore
from rgpu_core.settings.model import InstallOptions
from rgpu_core.toolchain.model import DependencyPin, PackageSource, Release
from rgpu_core.toolchain.releases import LATEST_RELEASE, RELEASES
from rgpu_core.workspace.cargo_config import get_cargo_home
lazy from rgpu_core.toolchain.checkout_pins import read_checkout_pins

BACKEND_PACKAGE = "rustc_codegen_spirv"


class _BackendMetadata(Struct, frozen=True):
    """Values from a backend's sources. They are cached because cargo deletes old downloads."""

    nightly: str
    commit: str
    components: tuple[str, ...]
    data_layout: str | None
    # None for a published backend, which has no sibling spirv-std.
    pins: tuple[DependencyPin, ...] | None


def resolve_backend_source(spirv_std: PackageSource, install: InstallOptions | None = None) -> PackageSource:
    """A path spirv-std uses the backend in its checkout, or else the published backend of the same version."""
    if install and install.backend_version and install.backend_source:
        return replace(spirv_std, kind="git", location=install.backend_source, commit=install.backend_version)
    if install and install.backend_version:
        return parse_registry_source(install.backend_version)
    if spirv_std.kind != "path":
        return spirv_std
    directory = Path(spirv_std.location).with_name(BACKEND_PACKAGE)
    if (directory / "Cargo.toml").is_file():
        return replace(spirv_std, location=str(directory))
    return PackageSource(kind="registry", version=spirv_std.version)


def parse_registry_source(version: str) -> PackageSource:
    if not (match := re.fullmatch(r"[=vV]?(\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?)", version.strip())):
        raise InputError(f"`{version}` is not a version of rust-gpu", hint=f"use a full version: {', '.join(RELEASES)}")
    return PackageSource(kind="registry", version=match[1])


def compute_source_key(source: PackageSource) -> str:
    return compute_digest(source.kind, source.version, source.location, source.commit)


def compute_checkout_digest(source: PackageSource) -> str:
    """Return a digest of the files that the backend of a path source is built from."""
    crates = Path(source.location).parent
    files = [crates.parent / "Cargo.toml", crates.parent / "Cargo.lock"]
    for crate in (BACKEND_PACKAGE, f"{BACKEND_PACKAGE}-types", "spirv-std/shared", "spirv-std-types"):
        files += [crates / crate / "Cargo.toml", crates / crate / "build.rs", *(crates / crate / "src").rglob("*")]
    parts = (part for file in sorted(files) if file.is_file() for part in (os.fspath(file), file.read_bytes()))
    return compute_digest(*parts)


def find_source_directory(source: PackageSource, context: Context) -> Path | None:
    """Return the backend's package directory, or None if cargo has not downloaded it."""
    if source.kind == "path":
        return Path(source.location)
    if not re.fullmatch(r"[0-9a-f]{7,}" if source.kind == "git" else r"[\w.+-]+", source.commit or source.version):
        return None
    if source.kind == "git":
        pattern = f"git/checkouts/*/{source.commit[:7]}*/crates/{BACKEND_PACKAGE}/build.rs"
    else:
        pattern = f"registry/src/*/{BACKEND_PACKAGE}-{source.version}/build.rs"
    return next((script.parent for script in get_cargo_home(context).glob(pattern)), None)


def find_release(source: PackageSource, context: Context) -> Release | None:
    """Return None if the backend's sources must be downloaded first."""
    if source.kind == "registry" and source.version in RELEASES:
        return RELEASES[source.version]
    if metadata := _get_metadata_entry(source, context).load_record(_BackendMetadata):
        with contextlib.suppress(ValueError):
            return _derive_release(source, metadata)
    directory = find_source_directory(source, context)
    return read_release(source, directory, context) if directory else None


def read_release(source: PackageSource, directory: Path, context: Context) -> Release:
    script = directory / "build.rs"
    text = read_text(script)
    nightly = re.search(r'^channel = "(nightly-\d{4}-[01]\d-[0-3]\d)"', text, re.MULTILINE)
    commit = re.search(r"^# commit_hash = (\w+)", text, re.MULTILINE)
    components = re.search(r"^components = \[(.*)\]", text, re.MULTILINE)
    if not (nightly and commit and components):
        message = f"{script}: expected a nightly `channel`, a `commit_hash` and `components`"
        raise NotReadyError(message, location=Location(str(script)))
    target_file = directory / "src/target.rs"
    layout = re.search(r'"(e-m:e-[\w:-]+)"', read_text(target_file)) if target_file.is_file() else None
    component_names = tuple(re.findall(r'"([\w-]+)"', components[1]))
    spirv_std = directory.with_name("spirv-std")
    pins = read_checkout_pins(spirv_std, context) if (spirv_std / "Cargo.toml").is_file() else None
    metadata = _BackendMetadata(nightly[1], commit[1], component_names, layout[1] if layout else None, pins)
    if source.kind != "path":
        _get_metadata_entry(source, context).save_record(metadata)
    return _derive_release(source, metadata)


def _get_metadata_entry(source: PackageSource, context: Context) -> CacheEntry:
    return CacheStore(context).get_entry(CacheKind.PROBES, "release", compute_source_key(source))


def _derive_release(source: PackageSource, metadata: _BackendMetadata) -> Release:
    minor = compute_nightly_minor(metadata.nightly)
    releases = list(RELEASES.values())
    nearest_release = next((release for release in reversed(releases) if release.rustc_minor <= minor), releases[0])
    return replace(
        nearest_release,
        version=source.version,
        nightly=metadata.nightly,
        rustc_minor=minor,
        rustc_commit=metadata.commit,
        components=metadata.components,
        data_layout=metadata.data_layout or nearest_release.data_layout,
        # Old backends accept the latest flags, and commits between two releases require some of them.
        rustflags=LATEST_RELEASE.rustflags,
        spirv_tools=LATEST_RELEASE.spirv_tools,
        pins=nearest_release.pins if metadata.pins is None else metadata.pins,
        is_known=False,
    )


def compute_nightly_minor(nightly: str) -> int:
    """Rust's minor version increases every six weeks. The first 1.97 nightly is nightly-2026-04-12."""
    return 97 + (date.fromisoformat(nightly.removeprefix("nightly-")) - date(2026, 4, 12)).days // 42
