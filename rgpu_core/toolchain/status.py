"""The spirv-std, backend and toolchain of a crate, determined without installing anything or running project code."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import RgpuError
from rgpu_core.base.job import Job
from rgpu_core.settings.model import InstallOptions
from rgpu_core.toolchain.backend import (
    create_compiler,
    find_backend,
    get_backend_override,
    has_loaded_before,
    require_loadable_backend,
)
from rgpu_core.toolchain.backend_source import find_release, resolve_backend_source
from rgpu_core.toolchain.discovery import find_host_toolchain, find_toolchain, list_toolchains
from rgpu_core.toolchain.lockfile import get_lockfile_path, read_lockfile
from rgpu_core.toolchain.model import Compiler, PackageSource, Release, Toolchain, ToolchainCompatibility
from rgpu_core.toolchain.releases import RELEASES
from rgpu_core.toolchain.selection import find_default_candidate, get_requested_name, rank_toolchains
from rgpu_core.toolchain.spirv_std import (
    SPIRV_STD,
    find_spirv_std_packages,
    get_package_source,
    resolve_spirv_std_source,
)
from rgpu_core.workspace.model import Crate


class ToolchainStatus(Struct, frozen=True, kw_only=True):
    """If `spirv_std` or `release` is None because it is not known yet, `note` gives the reason."""

    spirv_std: PackageSource | None = None
    duplicate_spirv_stds: tuple[PackageSource, ...] = ()
    release: Release | None = None
    # All installed toolchains, most compatible first.
    candidates: tuple[ToolchainCompatibility, ...] = ()
    # The explicit or saved selection. None selects automatically.
    requested_toolchain: str | None = None
    # The toolchain that a build would use. None if the nightly must be installed first.
    selected: ToolchainCompatibility | None = None
    # None if a component or the backend must be installed first.
    compiler: Compiler | None = None
    # The reason why a backend override is unusable.
    backend_error: str | None = None
    # The toolchain that builds the CPU crates.
    host_toolchain: Toolchain | None = None
    note: str | None = None

    @property
    def is_ready(self) -> bool:
        return self.compiler is not None

    @property
    def backend(self) -> Path | None:
        return self.compiler.backend if self.compiler else None


def get_toolchain_status(crate: Crate, job: Job, install: InstallOptions | None = None) -> ToolchainStatus:
    status = replace(_get_spirv_std_status(crate, job), host_toolchain=find_host_toolchain(crate.workspace_root, job))
    if status.spirv_std is None:
        return status
    source = resolve_backend_source(status.spirv_std, install)
    try:
        release = find_release(source, job.context)
        if release is None:
            return replace(status, note="the nightly is unknown until the first build downloads the backend's sources")
        name = get_requested_name(crate.workspace_root, release, job)
        status = replace(status, release=release, requested_toolchain=name)
        setting = install.backend_path if install else None
        requested_toolchain = find_toolchain(name, job) if name else None
        toolchains = dict.fromkeys(filter(None, [*list_toolchains(job), requested_toolchain]))
        candidates = rank_toolchains(toolchains, release, job.context, has_backend=bool(setting))
        matches = (candidate for candidate in candidates if candidate.toolchain == requested_toolchain)
        choice = next(matches, None) if name else find_default_candidate(candidates)
        status = replace(status, candidates=tuple(candidates), selected=choice)
        if choice is None or choice.level == "unusable" or choice.missing_components:
            return status
        backend = _find_trusted_backend(source, choice.toolchain, setting, job)
        return replace(status, compiler=backend and create_compiler(source, release, choice.toolchain, backend))
    except RgpuError as error:
        job.raise_if_cancelled()
        return replace(status, note=error.message, backend_error=status.selected and error.message)


def _find_trusted_backend(source: PackageSource, toolchain: Toolchain, setting: Path | None, job: Job) -> Path | None:
    if library := get_backend_override(job.context):
        return require_loadable_backend(library, toolchain, job)
    if library := get_backend_override(job.context, setting):
        # A manifest selects this library, so loading it would run project code.
        return library if has_loaded_before(library, toolchain, job.context) else None
    return find_backend(source, toolchain, job)


def _get_spirv_std_status(crate: Crate, job: Job) -> ToolchainStatus:
    if not get_lockfile_path(crate).exists():
        note = "Cargo.lock does not exist yet; the first build creates it"
        return ToolchainStatus(spirv_std=_find_declared_release(crate), note=note)
    try:
        lockfile = read_lockfile(crate)
        duplicates = find_spirv_std_packages(crate, lockfile)[1:]
        return ToolchainStatus(
            duplicate_spirv_stds=tuple(get_package_source(package, crate, job.context) for package in duplicates),
            spirv_std=resolve_spirv_std_source(crate, lockfile, job.context),
        )
    except RgpuError as error:
        return ToolchainStatus(note=error.message)


def _find_declared_release(crate: Crate) -> PackageSource | None:
    for dependency in crate.dependencies:
        version = (dependency.version or "").lstrip("=^ ")
        if dependency.package == SPIRV_STD and version in RELEASES and not (dependency.git or dependency.path):
            return PackageSource(kind="registry", version=version)
    return None
