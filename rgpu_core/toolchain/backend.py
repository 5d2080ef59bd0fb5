"""Finding or installing a backend that a toolchain can load: an override, a cached build or cargo-gpu's build."""

import os
import re
from pathlib import Path

lazy import platformdirs

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError, NotReadyError
from rgpu_core.base.files import compute_digest, read_text, write_atomic
from rgpu_core.base.job import Job
from rgpu_core.cache.store import LABEL_NAME, CacheEntry, CacheKind, CacheStore
from rgpu_core.toolchain.backend_source import BACKEND_PACKAGE, compute_checkout_digest, compute_source_key
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.toolchain.lockfile import Lockfile
from rgpu_core.toolchain.model import Compiler, PackageSource, Release, Toolchain
from rgpu_core.toolchain.platforms import get_library_name
from rgpu_core.workspace.manifest import MANIFEST_NAME, get_subtable, read_manifest
lazy from rgpu_core.toolchain.backend_build import build_backend

BACKEND_VARIABLE = "RGPU_BACKEND"

_LIBRARY_NAME = get_library_name(BACKEND_PACKAGE)
# Part of every backend key. Change it when the way backends are built changes.
_BUILD_VERSION = ""
_entries_built_by_this_process: set[CacheEntry] = set()


def get_backend_override(context: Context, setting: Path | None = None) -> Path | None:
    """Return the library that `RGPU_BACKEND`, or else `setting`, selects. Either may be the library's directory."""
    if not (override_path := context.environment.get(BACKEND_VARIABLE) or setting):
        return None
    path = Path(override_path).expanduser().absolute()
    library = path / _LIBRARY_NAME if path.is_dir() else path
    if not library.is_file():
        raise NotReadyError(f"the backend {library} does not exist")
    return library


def require_loadable_backend(library: Path, toolchain: Toolchain, job: Job) -> Path:
    if error := find_load_error(library, toolchain, job):
        raise NotReadyError(
            f"{toolchain.name} cannot load the backend {library}: {error}",
            hint="pass the toolchain that built it to --toolchain",
        )
    return library


def find_backend(source: PackageSource, toolchain: Toolchain, job: Job) -> Path | None:
    """Installs nothing, and starts no process for a library that has loaded before."""
    entry = _get_backend_entry(source, toolchain, job.context)
    if entry.is_intact() and _is_loadable(entry.path / _LIBRARY_NAME, toolchain, job):
        return entry.path / _LIBRARY_NAME
    library = _find_cargo_gpu_backend(source)
    return library if library and _is_loadable(library, toolchain, job) else None


def install_backend(
    source: PackageSource, release: Release, toolchain: Toolchain, job: Job, *, rebuild: bool = False
) -> Path:
    """Build the backend into the cache. `rebuild` also replaces a valid one, at most once per process."""
    entry, subject = _get_backend_entry(source, toolchain, job.context), f"{BACKEND_PACKAGE} {source}"

    def populate_directory(staging_directory: Path) -> None:
        status_suffix = "" if release.is_known else " (untested)"
        job.log(f"building {subject}{status_suffix} with {toolchain.name}; this takes a few minutes, once", notice=True)
        build_backend(source, release, toolchain, staging_directory, job)
        if error := find_load_error(staging_directory / _LIBRARY_NAME, toolchain, job):
            raise NotReadyError(f"{toolchain.name} cannot load the backend that it built: {error}")
        write_atomic(staging_directory / LABEL_NAME, os.fsencode(f"{subject} for {toolchain.name}"))
        _entries_built_by_this_process.add(entry)

    def is_usable(directory: Path) -> bool:
        return _is_loadable(directory / _LIBRARY_NAME, toolchain, job)

    with job.report_stage("install", subject):
        if rebuild and entry not in _entries_built_by_this_process:
            entry.remove()
        directory = entry.ensure_directory(subject, populate_directory, job, is_usable=is_usable)
    # Builds of earlier revisions of a checkout differ only in the suffix.
    for revision in CacheEntry(directory.parent).list_children(f"{directory.name.partition('-')[0]}-????????"):
        if revision.path != directory:
            revision.remove()
    return directory / _LIBRARY_NAME


def create_compiler(source: PackageSource, release: Release, toolchain: Toolchain, library: Path) -> Compiler:
    status = library.stat()
    library_state = f"{status.st_size} {status.st_mtime_ns}"
    key = compute_digest(toolchain.build_id, str(toolchain.sysroot), str(library), library_state)
    return Compiler(source=source, release=release, toolchain=toolchain, backend=library, key=key)


def has_loaded_before(library: Path, toolchain: Toolchain, context: Context) -> bool:
    return bool(_get_load_probe(library, toolchain, context).load_record(bool))


def find_load_error(library: Path, toolchain: Toolchain, job: Job) -> str | None:
    if has_loaded_before(library, toolchain, job.context):
        return None
    # `-vV` makes rustc load the backend and call it.
    command = [str(toolchain.rustc), f"-Zcodegen-backend={library}", "-vV"]
    result = job.run(command, env=build_cargo_environment(toolchain, job.context))
    if not result.ok:
        return result.stderr_text.strip().removeprefix("error: ") or f"rustc ended with {result.exit_description}"
    _get_load_probe(library, toolchain, job.context).save_record(True)
    return None


def _is_loadable(library: Path, toolchain: Toolchain, job: Job) -> bool:
    return library.is_file() and not find_load_error(library, toolchain, job)


def _get_load_probe(library: Path, toolchain: Toolchain, context: Context) -> CacheEntry:
    """The key uses the inode instead of the path, so that it survives the rename of the staging directory."""
    status = library.stat()
    library_state = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
    return CacheStore(context).get_entry(CacheKind.PROBES, "load", toolchain.build_id, library_state)


def _get_backend_entry(source: PackageSource, toolchain: Toolchain, context: Context) -> CacheEntry:
    key = compute_digest(compute_source_key(source), _BUILD_VERSION, toolchain.build_id)
    revision = f"-{compute_checkout_digest(source)[:8]}" if source.kind == "path" else ""
    return CacheStore(context).get_named_entry(CacheKind.BACKENDS, key + revision)


def _find_cargo_gpu_backend(source: PackageSource) -> Path | None:
    if source.kind == "path":
        return None
    key = source.version if source.kind == "registry" else f"{source.location}+{source.commit[:8]}"
    directory = platformdirs.user_cache_path() / "rust-gpu" / "codegen" / re.sub(r"[/\\.:@=]", "_", key)
    library = directory / _LIBRARY_NAME
    return library if library.is_file() and _is_built_from(source, directory) else None


def _is_built_from(source: PackageSource, directory: Path) -> bool:
    """cargo-gpu uses a caret requirement, so the directory for 0.10.0-alpha.1 can contain 0.10.0."""
    lockfile_path = directory / "Cargo.lock"
    try:
        if not lockfile_path.exists():
            requirement = get_subtable(read_manifest(directory / MANIFEST_NAME), "dependencies").get(BACKEND_PACKAGE)
            return source.kind == "registry" and requirement == f"={source.version}"
        packages = Lockfile(lockfile_path, read_text(lockfile_path)).find_packages(BACKEND_PACKAGE)
    except InputError:
        return False
    return any(package.version == source.version and package.source.endswith(source.commit) for package in packages)
