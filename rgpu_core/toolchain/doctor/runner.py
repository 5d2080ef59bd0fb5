"""Running the checks and applying a fix. The checks download nothing and run no project code."""

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from rgpu_core.base.context import Context
from rgpu_core.base.errors import ConsentError, InputError, NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.settings.resolve import resolve_settings
from rgpu_core.toolchain.cargo_failure import LINKER_INSTALL_HINT, extract_first_error
from rgpu_core.toolchain.discovery import RUSTUP_INSTALL_HINT, find_newest_toolchain
from rgpu_core.toolchain.doctor.crate_checks import check_compiler, check_dependencies, check_manifests
from rgpu_core.toolchain.doctor.model import DoctorCheck, DoctorFix
from rgpu_core.toolchain.environment import build_cargo_environment, describe_ignored_variables
from rgpu_core.toolchain.lockfile import get_lockfile_path, read_lockfile
from rgpu_core.toolchain.lockfile_update import downgrade_lockfile_format, sync_lockfile, update_lockfile
from rgpu_core.toolchain.manifest_edits import apply_manifest_edits
from rgpu_core.toolchain.model import Release, Toolchain
from rgpu_core.toolchain.provision import provision_compiler
from rgpu_core.toolchain.rustup import find_rustup
from rgpu_core.toolchain.setup.packages import PackageLoader
from rgpu_core.toolchain.spirv_tools import ensure_spirv_tools
from rgpu_core.toolchain.status import get_toolchain_status
from rgpu_core.workspace.cargo_config import read_cargo_configs
from rgpu_core.workspace.manifest import get_subtable
from rgpu_core.workspace.model import Crate, Workspace


def run_doctor_checks(workspace: Workspace | None, job: Job) -> tuple[DoctorCheck, ...]:
    """Check the system, then the crates of a default build. Identical results of several crates are merged."""
    checks = [*_check_rust(workspace.root if workspace else Path.cwd(), job), _check_cache(job.context)]
    if ignored_variables := describe_ignored_variables(job.context):
        checks.append(DoctorCheck("environment", "ok", ignored_variables))
    groups: dict[DoctorCheck, tuple[DoctorCheck, list[str]]] = {}
    crates = workspace.crates if workspace else ()
    loaders: dict[Path, PackageLoader] = {}
    for crate in crates:
        job.raise_if_cancelled()
        uses_rust_gpu = crate.in_default_build and crate.is_shader
        for check in _check_crate(crate, crates, loaders, job) if uses_rust_gpu or crate.error else ():
            key = replace(check, remedy=check.remedy and replace(check.remedy, crate=None))
            groups.setdefault(key, (check, []))[1].append(crate.name)
    checks += [replace(check, crates=tuple(crate_names)) for check, crate_names in groups.values()]
    if all(check.name != "spirv-tools" for check in checks):
        checks.append(_check_tools(None, None, job))
    return tuple(checks)


def _check_crate(
    crate: Crate, crates: Sequence[Crate], loaders: dict[Path, PackageLoader], job: Job
) -> list[DoctorCheck]:
    """`loaders` holds the loader of each workspace root, which its crates share."""
    if crate.error:
        return [DoctorCheck("manifest", "warning", f"{crate.name} cannot be read", str(crate.error))]
    try:
        settings = resolve_settings(crate, job.context.environment)
    except InputError as error:
        summary = f"the settings of {crate.name} are invalid"
        return [DoctorCheck("settings", "error", summary, error.message, advice=error.hint, location=error.location)]
    status, root = get_toolchain_status(crate, job, settings.install), crate.workspace_root
    checks: list[DoctorCheck] = []
    # `check_dependencies` reports an invalid lockfile.
    with contextlib.suppress(InputError):
        if root not in loaders:
            lockfile = read_lockfile(crate) if get_lockfile_path(crate).exists() else None
            loaders[root] = PackageLoader(crate, lockfile, job.context)
        checks += check_manifests(crate, settings.variants, loaders[root])
    members = [member for member in crates if member.workspace_root == root and not member.failure]
    checks += check_dependencies(crate, members, status, job.context)
    if status.spirv_std or not get_lockfile_path(crate).exists():
        checks += check_compiler(crate, status, job.context)
    return [*checks, _check_tools(status.release, crate.path, job)]


def apply_doctor_fix(fix: DoctorFix, workspace: Workspace | None, job: Job) -> None:
    """The user has already accepted `fix`, so `job` should consent to installations."""
    if fix.crate is None:
        ensure_spirv_tools(job)
        return
    crate = next((crate for crate in (workspace.crates if workspace else ()) if crate.path == fix.crate), None)
    if crate is None:
        raise InputError(f"{fix.crate}: the crate no longer exists")
    match fix.action:
        case "install-compiler":
            provision_compiler(crate, job, resolve_settings(crate, job.context.environment).install)
        case "install-tools":
            install = resolve_settings(crate, job.context.environment).install
            ensure_spirv_tools(job, get_toolchain_status(crate, job, install).release)
        case "complete-lock":
            sync_lockfile(crate, job)
        case "update-lock":
            update_lockfile(crate, fix.arguments, job)
        case "edit-manifests":
            with apply_manifest_edits(fix.edits):
                if get_lockfile_path(crate).exists():
                    sync_lockfile(crate, job)
        case "lock-format-3":
            downgrade_lockfile_format(get_lockfile_path(crate))


def _check_rust(directory: Path, job: Job) -> list[DoctorCheck]:
    rustup = find_rustup(job.context)
    try:
        toolchain = find_newest_toolchain(job)
    except NotReadyError as error:
        advice = "run `rustup toolchain install stable`" if rustup else RUSTUP_INSTALL_HINT
        return [DoctorCheck("rustup", "error", str(rustup or "not found"), error.message, advice=advice)]
    summary = str(rustup or "not found; needed only to install toolchains")
    return [DoctorCheck("rustup", "ok", summary), _check_linker(toolchain, directory, job)]


def _check_linker(toolchain: Toolchain, directory: Path, job: Job) -> DoctorCheck:
    command = [str(toolchain.rustc), "-", "--crate-name=probe", "-Cprefer-dynamic"]
    with tempfile.TemporaryDirectory() as output_directory:
        env = build_cargo_environment(toolchain, job.context)
        result = job.run(command, cwd=Path(output_directory), env=env, stdin=b"fn main() {}")
    if result.ok:
        return DoctorCheck("linker", "ok", f"{toolchain.name} links a program")
    # A linker that the project configures is not tested, because it may be project code.
    configs = read_cargo_configs(directory, job.context)
    is_overridden = any("linker" in get_subtable(config, "target", toolchain.host) for _, config in configs)
    summary = "the default linker does not work" + ("; cargo's config selects another" if is_overridden else "")
    cause = f"The backend, build scripts and procedural macros are linked for the host.\n{extract_first_error(result)}"
    return DoctorCheck("linker", "warning" if is_overridden else "error", summary, cause, advice=LINKER_INSTALL_HINT)


def _check_tools(release: Release | None, crate_directory: Path | None, job: Job) -> DoctorCheck:
    try:
        tools = ensure_spirv_tools(Job(job.emit, consent=False, context=job.context), release)
    except ConsentError:
        detail = "Downloads them from conda-forge into the cache."
        fix = DoctorFix("Install spirv-tools", detail, "install-tools", crate_directory)
        return DoctorCheck("spirv-tools", "error", "not installed", "They optimize and validate every module.", fix)
    except NotReadyError as error:
        return DoctorCheck("spirv-tools", "error", "unusable", error.message, advice=error.hint)
    return DoctorCheck("spirv-tools", "ok", f"{tools.version} in {tools.val.parent}")


def _check_cache(context: Context) -> DoctorCheck:
    directory = context.cache_directory
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
            file.write(b"probe")
    except OSError as error:
        advice = "set RGPU_CACHE_DIR to a writable directory"
        return DoctorCheck("cache", "error", f"{directory} is not writable", error.strerror, advice=advice)
    return DoctorCheck("cache", "ok", str(directory))
