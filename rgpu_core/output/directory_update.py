"""Updates an output directory. Unchanged files are not rewritten, and only recorded files are removed."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from msgspec import Struct, structs

from rgpu_core.base.files import STAGING_PREFIX, compute_digest, file_has_content, write_files_atomic
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.output.file_names import fold_file_name
from rgpu_core.output.manifest import is_manifest
from rgpu_core.output.record import RECORD_FILE, RecordedBuild, encode_output_record, read_output_record

# Returns whether a previous build that is not being repeated belongs to a crate or variant that no longer exists.
type ObsoletePredicate = Callable[[RecordedBuild], bool]

# Staging files are written only under the directory's lock, so any that the next holder finds are from a killed build.
_STAGING_SUFFIX = ".partial"


class _UpdatePlan(Struct, frozen=True):
    writes: dict[Path, bytes]
    removals: list[Path]
    # Previous builds whose files are overwritten or removed.
    replaced_builds: list[RecordedBuild]


def update_output_directory(
    directory: Path, contents: dict[Path, bytes], builds: list[RecordedBuild], is_obsolete: ObsoletePredicate, job: Job
) -> None:
    """Write `contents`, which `builds` must list, and remove the stale files of previous builds."""
    plan = _plan_update(directory, contents, builds, is_obsolete)
    # Planning is cheaper than locking, so a no-op build skips the lock.
    if not plan.writes and not plan.removals:
        return
    # The name excludes the cache format version, so that different releases use the same lock.
    lock_entry = CacheStore(job.context).get_named_entry(CacheKind.LOCKS, compute_digest(str(directory.resolve())))
    with lock_entry.lock(str(directory), job):
        plan = _plan_update(directory, contents, builds, is_obsolete)
        # The record is replaced last, so that a killed build leaves no unlisted old file.
        write_files_atomic(plan.writes, plan.removals, _STAGING_SUFFIX)
        for path in plan.removals:
            _remove_empty_parents(path, directory)
    workspace_keys = {"", *(build.workspace for build in builds)}
    if crates := sorted({build.crate for build in plan.replaced_builds if build.workspace not in workspace_keys}):
        hint = "set a separate `output-dir` for each workspace"
        job.log(f"{directory}: replaced another workspace's output for {', '.join(crates)}; {hint}", notice=True)


def _plan_update(
    directory: Path, contents: dict[Path, bytes], builds: list[RecordedBuild], is_obsolete: ObsoletePredicate
) -> _UpdatePlan:
    rebuilt_variants = {(build.crate, build.variant) for build in builds}
    new_names = {name for build in builds for name in build.files}
    retained_builds, replaced_builds, removals = [], [], list[Path]()
    for old_build in read_output_record(directory / RECORD_FILE):
        remaining_files = {name: digest for name, digest in old_build.files.items() if name not in new_names}
        if (old_build.crate, old_build.variant) in rebuilt_variants or is_obsolete(old_build):
            removals += _find_removable_files(directory, remaining_files.items())
            remaining_files = {}
        if remaining_files:
            modules = [module for module in old_build.modules if str(module.get("path")) in remaining_files]
            retained_builds.append(structs.replace(old_build, files=remaining_files, modules=modules))
        if remaining_files != old_build.files:
            replaced_builds.append(old_build)
    removals += _find_orphaned_files(directory, retained_builds + builds)
    contents = contents | {directory / RECORD_FILE: encode_output_record(retained_builds + builds)}
    # On a case-insensitive file system, the old and new files of a renamed entry point can be the same file.
    folded_paths = {fold_file_name(str(path)): path for path in contents}
    removals = [path for path in removals if not _is_same_file(path, folded_paths.get(fold_file_name(str(path))))]
    writes = {path: content for path, content in contents.items() if not file_has_content(path, content)}
    return _UpdatePlan(writes, removals, replaced_builds)


def _find_orphaned_files(directory: Path, current_builds: list[RecordedBuild]) -> list[Path]:
    """Return the staging files of killed builds, and the committed files that only their staged records list."""
    pattern = f"{STAGING_PREFIX}*{_STAGING_SUFFIX}"
    killed_builds = [build for staging_path in directory.glob(pattern) for build in read_output_record(staging_path)]
    current_names = {name for build in current_builds for name in build.files}
    killed_files = [*build.files.items() for build in killed_builds]
    files = [(name, digest) for name, digest in killed_files if name not in current_names]
    parents = {(directory / name).parent for build in (*killed_builds, *current_builds) for name in build.files}
    subdirectories = [parent for parent in parents - {directory} if _is_inside(parent, directory)]
    staging_paths = [path for parent in (*subdirectories, directory) for path in parent.glob(pattern)]
    return [*_find_removable_files(directory, files), *staging_paths]


def _find_removable_files(directory: Path, files: Iterable[tuple[str, str]]) -> Iterator[Path]:
    """A record can come from a checkout, so it is trusted only for unmodified output files inside `directory`."""
    for name, digest in files:
        if (path := directory / name).is_file() and _is_inside(path, directory):
            content = path.read_bytes()
            # An asset has two extensions: that of its source and that of its format.
            is_output = path.suffix in (".spv", ".wgsl") or len(path.suffixes) > 1 or is_manifest(content)
            if is_output and compute_digest(content) == digest:
                yield path


def _is_inside(path: Path, directory: Path) -> bool:
    return path.resolve().is_relative_to(directory.resolve())


def _is_same_file(old_path: Path, new_path: Path | None) -> bool:
    return new_path is not None and new_path.exists() and new_path.samefile(old_path)


def _remove_empty_parents(path: Path, directory: Path) -> None:
    with contextlib.suppress(OSError):
        for parent in takewhile(lambda parent: parent != directory, path.parents):
            parent.rmdir()
