"""Determines whether Cargo.lock is out of date without running cargo, which would apply the project's configuration."""

import time
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from rgpu_core.base.context import Context
from rgpu_core.base.diagnostics import Location
from rgpu_core.base.files import compute_digest
from rgpu_core.cache.store import CacheEntry, CacheKind, CacheStore
from rgpu_core.toolchain.lockfile import LockedPackage, Lockfile, get_lockfile_path
from rgpu_core.toolchain.version_requirement import matches_requirement
from rgpu_core.workspace.manifest import locate_dependency, locate_key
from rgpu_core.workspace.model import Crate, Dependency


def record_stale_lockfile(crate: Crate, context: Context) -> None:
    """Record that cargo rejected Cargo.lock. The manifests do not show every cause, such as a newly enabled feature."""
    _get_stale_lockfile_entry(crate, context).save_record(time.time_ns())


def forget_stale_lockfile(crate: Crate, context: Context) -> None:
    _get_stale_lockfile_entry(crate, context).remove()


def find_lockfile_mismatch(
    members: Sequence[Crate], lockfile: Lockfile, context: Context
) -> tuple[str, Location] | None:
    """Return a difference between `lockfile` and the manifests of the workspace's `members`, with its location."""
    if mismatch := next((mismatch for member in members for mismatch in _compare_member(member, lockfile)), None):
        return mismatch
    rejection_time_ns = _get_stale_lockfile_entry(members[0], context).load_record(int) or 0
    manifests = (members[0].workspace_manifest, *(member.manifest_path for member in members))
    if all(manifest.stat().st_ctime_ns < rejection_time_ns for manifest in manifests):
        return "cargo had to update it in the last build.", Location(str(lockfile.path))
    return None


def _compare_member(member: Crate, lockfile: Lockfile) -> Iterator[tuple[str, Location]]:
    # A package that is not locked at all may be outside the workspace's `members`.
    if not (packages := [package for package in lockfile.find_packages(member.name) if not package.source]):
        return
    package = next((package for package in packages if package.version == member.version), None)
    if package is None:
        location = locate_key(member.manifest_path, "package", "version")
        yield f"It has {member.name} {packages[0].version}, not {member.version}.", location
        return
    locked_dependencies = lockfile.get_declared_dependencies(package)
    for dependency in member.dependencies:
        if not any(_is_match(locked_package, dependency) for locked_package in locked_dependencies):
            requirement = " ".join(filter(None, (dependency.package, dependency.version)))
            yield f"It lacks the {requirement} that {member.name} requires.", locate_dependency(member, dependency)
    for locked_package in locked_dependencies:
        if all(dependency.package != locked_package.name for dependency in member.dependencies):
            location = locate_key(member.manifest_path, "dependencies")
            yield f"It lists {locked_package.name}, which {member.name} no longer requires.", location


def _is_match(locked_package: LockedPackage, dependency: Dependency) -> bool:
    if locked_package.name != dependency.package or not matches_requirement(locked_package.version, dependency.version):
        return False
    url, _, query = locked_package.source.partition("#")[0].partition("?")
    # A `[patch]` can substitute any source, so the reference is compared only for the same repository.
    if dependency.git and url == f"git+{dependency.git}" and not dependency.patched:
        return unquote(query) == "=".join(dependency.git_reference or ())
    return True


def _get_stale_lockfile_entry(crate: Crate, context: Context) -> CacheEntry:
    path = get_lockfile_path(crate)
    return CacheStore(context).get_entry(CacheKind.PROBES, "stale-lock", str(path), compute_digest(path.read_bytes()))
