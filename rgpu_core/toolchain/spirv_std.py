"""The spirv-std that a crate resolves to. It determines the backend, which determines the nightly."""

from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.diagnostics import CommandFix, Diagnostic, Location
from rgpu_core.base.errors import InputError, NotReadyError
from rgpu_core.toolchain.lockfile import LockedPackage, Lockfile, get_lockfile_path
from rgpu_core.toolchain.model import PackageSource
from rgpu_core.toolchain.package_lookup import find_path_override, find_path_package
from rgpu_core.toolchain.version_requirement import matches_requirement
from rgpu_core.workspace.manifest import MANIFEST_NAME, get_subtable, read_manifest_or_empty
from rgpu_core.workspace.model import Crate
from rgpu_core.workspace.patches import CRATES_IO

SPIRV_STD = "spirv-std"


def find_spirv_std_packages(crate: Crate, lockfile: Lockfile) -> list[LockedPackage]:
    """The first result is the nearest in the dependency graph, and selects the backend."""
    return [package for package in lockfile.find_reachable_packages(crate) if package.name == SPIRV_STD]


def resolve_spirv_std_source(crate: Crate, lockfile: Lockfile, context: Context) -> PackageSource:
    packages = find_spirv_std_packages(crate, lockfile)
    requirements = [dependency.version for dependency in crate.dependencies if dependency.package == SPIRV_STD]
    # An outdated lockfile would install the compiler for the previous spirv-std version.
    is_satisfied = all(
        any(matches_requirement(package.version, requirement) for package in packages) for requirement in requirements
    )
    if not is_satisfied or not (packages or lockfile.find_reachable_packages(crate)):
        raise create_stale_lockfile_error(crate, lockfile.path)
    if packages:
        return get_package_source(packages[0], crate, context)
    raise InputError(
        f"{crate.manifest_path}: {crate.name} does not depend on spirv-std, whose version selects the compiler",
        hint="add spirv-std to its [dependencies]",
        location=Location(str(crate.manifest_path)),
    )


def create_lockfile_sync_fix(crate: Crate) -> CommandFix:
    argv = ("cargo", "update", "--workspace")
    return CommandFix(" ".join(argv), argv, str(crate.workspace_root), crate=str(crate.path))


def create_stale_lockfile_error(crate: Crate, lockfile_path: Path) -> NotReadyError:
    fix = create_lockfile_sync_fix(crate)
    message, location = f"{lockfile_path} is out of date for the crate {crate.name}", Location(str(lockfile_path))
    return NotReadyError(
        message,
        hint="`rgpu-tui doctor --fix` adds the missing packages, at versions that compile",
        location=location,
        diagnostics=[Diagnostic(level="error", message=message, location=location, fixes=(fix,))],
    )


def get_package_source(package: LockedPackage, crate: Crate, context: Context) -> PackageSource:
    if directory := find_path_override(SPIRV_STD, crate, context):
        version = get_subtable(read_manifest_or_empty(directory / MANIFEST_NAME), "package").get("version")
        version = version if isinstance(version, str) else package.version
        return PackageSource(kind="path", version=version, location=str(directory.resolve()))
    kind, _, url = package.source.partition("+")
    if kind == "git":
        url, _, commit = url.partition("#")
        return PackageSource(kind="git", version=package.version, location=url.partition("?")[0], commit=commit)
    if kind:
        index = "" if package.source == f"registry+{CRATES_IO}" else package.source.removeprefix("registry+")
        return PackageSource(kind="registry", version=package.version, location=index)
    if (directory := find_path_package(SPIRV_STD, crate, context)) is None:
        raise create_stale_lockfile_error(crate, get_lockfile_path(crate))
    return PackageSource(kind="path", version=package.version, location=str(directory))
