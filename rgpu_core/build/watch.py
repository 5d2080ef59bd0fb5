"""Blocks until the inputs of a build change.

File system events only trigger a comparison with the snapshot from the start of the last build, so any number of
writes during a build cause exactly one rebuild.
"""

# ruff: noqa: PTH110, PTH112, PTH114, PTH116, PTH118, PTH120

import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import watchfiles
from msgspec import Struct

from rgpu_core.base.inputs import UNKNOWN, InputSet, compute_fingerprint
from rgpu_core.base.job import Job
from rgpu_core.workspace.model import Crate, Workspace

# An editor can produce several events for one save.
_DEBOUNCE_MS = 10
_CANCELLATION_POLL_MS = 100
# File timestamps can lag `time.time_ns()` by one kernel tick.
_CLOCK_TICK_NS = 20_000_000

# The size and the timestamps. An empty tuple equals the status of no file.
type _FileStatus = tuple[int, ...]


class _Snapshot(Struct, frozen=True):
    # The status of each input file, which is None if it is missing.
    statuses: dict[str, _FileStatus | None]
    # Directories are watched individually, because a recursive watch would include the target directory.
    directories: set[str]


def watch_inputs(get_inputs: Callable[[], InputSet], job: Job) -> Iterator[frozenset[Path]]:
    """Yield an empty set, then the files changed since the previous item, until `job` is cancelled."""
    changed_files: frozenset[Path] = frozenset()
    start_time_ns = time.time_ns() - _CLOCK_TICK_NS
    baseline = _take_snapshot(inputs := get_inputs())
    while True:
        yield changed_files
        if (current_inputs := get_inputs()) != inputs:
            baseline = _extend_snapshot(baseline, inputs := current_inputs, start_time_ns)
        changed_files, baseline, start_time_ns = _wait_for_changes(inputs, baseline, job)


def list_source_inputs(workspace: Workspace, crates: Iterable[Crate]) -> InputSet:
    """Return the inputs that are known without a build: the manifests and the directories of GPU sources."""
    paths: set[str | Path] = set()
    roots: set[Path] = set()
    members: dict[Path, Crate] = {}
    for crate in crates:
        roots.add(crate.workspace_root)
        paths |= {setting.location.file for setting in crate.builder_settings}
        paths |= {source.path for source in crate.foreign_sources}
        members |= {member.path: member for member in workspace.list_gpu_crates(crate)}
    paths |= {workspace.root / "Cargo.toml", *(root / name for root in roots for name in ("Cargo.toml", "Cargo.lock"))}
    for member in members.values():
        source_directory = member.lib_path and os.path.dirname(member.lib_path)
        paths.update(filter(None, (member.manifest_path, member.build_script, source_directory)))
    directories = set(filter(os.path.isdir, names := sorted(set(map(str, paths)))))
    return InputSet(tuple(name for name in names if name not in directories), tuple(sorted(directories)))


def _extend_snapshot(baseline: _Snapshot, inputs: InputSet, start_time_ns: int) -> _Snapshot:
    """Add the inputs that a build discovered. They have changed if they were modified after `start_time_ns`."""
    snapshot = _take_snapshot(inputs)
    new_files = InputSet(optional_files=tuple(snapshot.statuses.keys() - baseline.statuses.keys()))
    new_states = compute_fingerprint(new_files, {}, start_time_ns, by_status=True).paths
    statuses = {path: baseline.statuses.get(path, status) for path, status in snapshot.statuses.items()}
    statuses |= {path: () for path, state in new_states.items() if state == UNKNOWN}
    statuses |= {path: status for path, status in baseline.statuses.items() if not os.path.exists(path)}
    return _Snapshot(statuses, snapshot.directories)


def _wait_for_changes(inputs: InputSet, baseline: _Snapshot, job: Job) -> tuple[frozenset[Path], _Snapshot, int]:
    """Return the changed files, the snapshot that detected them, and a time in nanoseconds that precedes it."""
    directories = baseline.directories
    while True:
        event_batches = watchfiles.watch(
            *directories,
            watch_filter=None,
            recursive=False,
            step=_DEBOUNCE_MS,
            rust_timeout=_CANCELLATION_POLL_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        try:
            for iteration, events in enumerate(event_batches):
                job.raise_if_cancelled()
                # The first iteration detects writes that preceded the watcher.
                if events or iteration == 0:
                    start_time_ns = time.time_ns() - _CLOCK_TICK_NS
                    snapshot = _take_snapshot(inputs)
                    old, new = baseline.statuses, snapshot.statuses
                    if changed_files := frozenset(Path(path) for path in old | new if old.get(path) != new.get(path)):
                        return changed_files, snapshot, start_time_ns
                    if snapshot.directories != directories:
                        directories = snapshot.directories
                        break
        except FileNotFoundError:
            job.raise_if_cancelled()
            directories = _take_snapshot(inputs).directories
        finally:
            event_batches.close()


def _take_snapshot(inputs: InputSet) -> _Snapshot:
    """Paths are strings, because `Path` objects would dominate the time for thousands of inputs."""
    files, directories = [], _list_parent_directories((*inputs.paths, *(directory for directory, _ in inputs.globs)))
    for path in set(inputs.paths):
        if not os.path.isdir(path):
            files.append(path)
            continue
        for directory, nested_files in _walk_tree(path):
            directories.add(directory)
            files += nested_files
    globs = InputSet(globs=inputs.globs)
    for root, pattern in inputs.globs:
        for directory, nested_files in islice(_walk_tree(root), None if "/" in pattern or "**" in pattern else 1):
            directories.add(directory)
            files += (file for file in nested_files if globs.contains(Path(file)))
    return _Snapshot({file: _read_status(file) for file in files}, directories)


def _read_status(path: str) -> _FileStatus | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _list_parent_directories(paths: Iterable[str]) -> set[str]:
    """The parent of a missing file can be missing too, and a symlink in its path can be replaced."""

    @cache
    def list_symlinks(path: str) -> tuple[str, ...]:
        parent = os.path.dirname(path)
        return () if parent == path else (*list_symlinks(parent), *[path] * os.path.islink(path))

    @cache
    def find_directory(path: str) -> str:
        return path if os.path.isdir(path) or (parent := os.path.dirname(path)) == path else find_directory(parent)

    children = set(paths)
    for path in list(filter(list_symlinks, children)):
        children.update(list_symlinks(path), [os.path.realpath(path)])
    return set(filter(os.path.isdir, {find_directory(os.path.dirname(path)) for path in children}))


def _walk_tree(root: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each directory and the paths of its files."""
    for parent, directories, files in os.walk(root):
        directories[:] = [name for name in directories if not (_is_ignored(name) or _is_output(Path(parent, name)))]
        yield parent, [os.path.join(parent, name) for name in files if not _is_ignored(name)]


def _is_ignored(name: str) -> bool:
    """Return whether `name` is a hidden file, an editor's temporary file or a module."""
    return name.startswith((".", "#")) or name.endswith(("~", ".swp", ".tmp", ".spv")) or name.isdigit()


def _is_output(directory: Path) -> bool:
    return directory.name == "target" or any((directory / name).exists() for name in ("CACHEDIR.TAG", "rgpu.json"))
