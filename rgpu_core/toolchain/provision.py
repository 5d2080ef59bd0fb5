"""Provisioning the compiler for a crate. If everything is installed, no process is started."""

from collections.abc import Callable

from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.settings.model import InstallOptions
from rgpu_core.toolchain.backend import (
    create_compiler,
    find_backend,
    get_backend_override,
    install_backend,
    require_loadable_backend,
)
from rgpu_core.toolchain.backend_source import parse_registry_source, resolve_backend_source
from rgpu_core.toolchain.cargo_compatibility import check_cargo_compatibility
from rgpu_core.toolchain.lockfile import get_lockfile_path, read_lockfile
from rgpu_core.toolchain.model import Compiler, PackageSource, Release
from rgpu_core.toolchain.selection import get_requested_name, require_release, select_toolchain
from rgpu_core.toolchain.spirv_std import resolve_spirv_std_source
from rgpu_core.workspace.model import Crate
lazy from rgpu_core.toolchain.lockfile_update import create_lockfile
lazy from rgpu_core.toolchain.status import get_toolchain_status

type ReleaseCallback = Callable[[Release], object]

_DEFAULT_OPTIONS = InstallOptions()


def provision_compiler(
    crate: Crate, job: Job, install: InstallOptions = _DEFAULT_OPTIONS, before_backend: ReleaseCallback | None = None
) -> Compiler:
    """A backend build takes minutes, so `before_backend` is called first, to request any other consent."""
    if not get_lockfile_path(crate).exists():
        create_lockfile(crate, job)
    lockfile = read_lockfile(crate)
    source = resolve_backend_source(resolve_spirv_std_source(crate, lockfile, job.context), install)
    release = require_release(source, job)
    if diagnostics := check_cargo_compatibility(crate, lockfile, release, job.context):
        raise NotReadyError(f"the workspace is too new for rust-gpu {release.version}", diagnostics=diagnostics)
    toolchain_name = get_requested_name(crate.workspace_root, release, job)
    return _provision_release(source, release, toolchain_name, job, install, before_backend)


def find_installed_compiler(crate: Crate, job: Job, install: InstallOptions = _DEFAULT_OPTIONS) -> Compiler | None:
    """Like `provision_compiler`, but return None instead of installing, writing Cargo.lock or running project code."""
    return get_toolchain_status(crate, job, install).compiler if get_lockfile_path(crate).exists() else None


def provision_version(version: str, job: Job) -> Compiler:
    """Provision the compiler of the published release `version`."""
    source = parse_registry_source(version)
    return _provision_release(source, require_release(source, job), job.context.toolchain, job)


def _provision_release(
    source: PackageSource,
    release: Release,
    toolchain_name: str | None,
    job: Job,
    install: InstallOptions = _DEFAULT_OPTIONS,
    before_backend: ReleaseCallback | None = None,
) -> Compiler:
    if not release.is_known:
        job.log(f"rust-gpu {source} is untested; using the settings from its sources and the nearest known release")
    override = get_backend_override(job.context, install.backend_path)
    toolchain = select_toolchain(source, release, toolchain_name, job, has_backend=override is not None)
    backend = require_loadable_backend(override, toolchain, job) if override else find_backend(source, toolchain, job)
    if backend is None or (install.rebuild_backend and not override):
        if before_backend:
            before_backend(release)
        backend = install_backend(source, release, toolchain, job, rebuild=install.rebuild_backend)
    return create_compiler(source, release, toolchain, backend)
