"""Change detection: `InputSet` names the inputs of an operation, and `Fingerprint` records their state."""

import contextlib
import functools
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Self

from msgspec import Struct, structs
lazy import tomli

from rgpu_core.base.files import MIB, compute_digest

ABSENT = "absent"
# The state of an input that changed, moved or was deleted while the operation ran. It equals no later state.
UNKNOWN = "unknown"
# Larger files are compared by status, which includes the ctime that no program can reset.
_MAX_HASHED_BYTES = 8 * MIB
_SECOND_NS = 10**9

# Pairs of a path and a recorded state that were found to be current, for checks that share most of their inputs.
type VerifiedStates = set[tuple[str, str]]


class InputSet(Struct, frozen=True):
    """Paths and environment variable names, in the order in which they were read."""

    # The operation read these, so one that is missing afterwards was deleted while it ran.
    files: tuple[str, ...] = ()
    # A directory matches all entries below it, including those added later.
    directories: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    # Cargo.toml and Cargo.lock files, which need not exist. Their comments and `metadata` tables are not inputs.
    manifests: tuple[str, ...] = ()
    # The operation only looked for these. Creating one changes its result.
    optional_files: tuple[str, ...] = ()
    # Pairs of a directory and a pattern, in which a new input can appear. They are not part of a fingerprint.
    globs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def from_paths(cls, paths: Iterable[str | Path], variables: Iterable[str] = ()) -> Self:
        """Classify each of `paths` as a file or a directory."""
        is_directory = {str(path): Path(path).is_dir() for path in paths}
        files = tuple(path for path in is_directory if not is_directory[path])
        return cls(files, tuple(filter(is_directory.get, is_directory)), tuple(variables))

    @property
    def paths(self) -> tuple[str, ...]:
        return (*self.files, *self.directories, *self.manifests, *self.optional_files)

    def contains(self, path: Path) -> bool:
        """Return whether `path` is one of the paths, is below one of the directories, or matches a glob."""
        matches = (path.relative_to(base).full_match(glob) for base, glob in self.globs if path.is_relative_to(base))
        return str(path) in self.paths or any(map(path.is_relative_to, self.directories)) or any(matches)

    def union(self, *others: InputSet) -> InputSet:
        fields = zip(*map(structs.astuple, (self, *others)), strict=True)
        return InputSet(*(tuple(dict.fromkeys(chain.from_iterable(values))) for values in fields))

    def __or__(self, other: InputSet) -> InputSet:
        return self.union(other)


class Fingerprint(Struct, frozen=True):
    """The state of each input: a digest, `ABSENT` or `UNKNOWN`."""

    paths: dict[str, str] = {}
    # Digests rather than values, because a value may be a secret.
    variables: dict[str, str] = {}
    # The digest of the content, a colon, and the digest of the tables that cargo reads.
    manifests: dict[str, str] = {}
    # Compare files by size and timestamps instead of content, so that every write is a change.
    by_status: bool = False

    @property
    def inputs(self) -> InputSet:
        inputs = InputSet.from_paths((path for path, state in self.paths.items() if state != ABSENT), self.variables)
        absent_paths = tuple(path for path, state in self.paths.items() if state == ABSENT)
        return structs.replace(inputs, manifests=tuple(self.manifests), optional_files=absent_paths)

    def __or__(self, other: Fingerprint) -> Fingerprint:
        """Merge two fingerprints. An input that has different states in them becomes `UNKNOWN`."""
        pairs = ((self.paths, other.paths), (self.variables, other.variables), (self.manifests, other.manifests))
        paths, variables, manifests = (
            left | {name: state if left.get(name, state) == state else UNKNOWN for name, state in right.items()}
            for left, right in pairs
        )
        return Fingerprint(paths, variables, manifests, self.by_status)

    def iterate_changes(self, environment: Mapping[str, str], verified: VerifiedStates | None = None) -> Iterator[str]:
        """Yield the variables and paths whose current state differs from the recorded one. Extends `verified`."""
        yield from (name for name, state in self.variables.items() if _get_variable_state(environment, name) != state)
        verified = set() if verified is None else verified
        for states in (self.paths, self.manifests):
            for path, state in (item for item in states.items() if item not in verified):
                current_state = _read_state(path, by_status=self.by_status)
                if current_state == state or (
                    states is self.manifests and _is_same_manifest(path, current_state, state)
                ):
                    verified.add((path, state))
                else:
                    yield path

    def find_change(self, environment: Mapping[str, str], verified: VerifiedStates | None = None) -> str | None:
        return next(self.iterate_changes(environment, verified), None)


def compute_fingerprint(
    inputs: InputSet, environment: Mapping[str, str], start_time_ns: int | None = None, *, by_status: bool = False
) -> Fingerprint:
    """Record the current state of `inputs`.

    With `start_time_ns`, a path gets the state `UNKNOWN` if it was modified or redirected since then, or if it was read
    and no longer exists.
    """

    @functools.cache
    def is_redirected(path: Path) -> bool:
        """Return whether a symlink in `path` was replaced, or a directory in it was renamed."""
        if start_time_ns is None or path == path.parent:
            return False
        with contextlib.suppress(OSError):
            status = path.lstat()
            is_recent = _get_change_time_ns(status) >= start_time_ns
            if stat.S_ISLNK(status.st_mode) and (is_recent or is_redirected(path.parent / path.readlink())):
                return True
            # A new entry sets both timestamps of a directory, and a rename sets only the ctime.
            if stat.S_ISDIR(status.st_mode) and is_recent and status.st_ctime_ns > status.st_mtime_ns:
                return True
        return is_redirected(path.parent)

    def read_state(path: str, *, is_required: bool = False, is_manifest: bool = False) -> str:
        state = _read_state(path, start_time_ns, by_status=by_status, is_manifest=is_manifest)
        if state == ABSENT:
            return UNKNOWN if is_required and start_time_ns is not None else ABSENT
        return UNKNOWN if is_redirected(Path(path)) else state

    return Fingerprint(
        {path: read_state(path) for path in inputs.optional_files}
        | {path: read_state(path, is_required=True) for path in inputs.files + inputs.directories},
        {name: _get_variable_state(environment, name) for name in inputs.variables},
        {path: read_state(path, is_manifest=True) for path in inputs.manifests},
        by_status,
    )


def _get_variable_state(environment: Mapping[str, str], name: str) -> str:
    return compute_digest(environment[name]) if name in environment else ABSENT


def _read_state(
    path: str, start_time_ns: int | None = None, *, by_status: bool = False, is_manifest: bool = False
) -> str:
    file = Path(path)
    try:
        status = file.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_HASHED_BYTES and not by_status:
            content = file.read_bytes()
            state = compute_digest(content)
            if is_manifest and file.suffix == ".toml":
                state += f":{_hash_manifest(content)}"
            # The status is read after the content, so that a write between the two is detected.
            statuses = {} if start_time_ns is None else {path: file.stat()}
        else:
            statuses = dict(_walk_entries(path, set())) if stat.S_ISDIR(status.st_mode) else {path: status}
            state = compute_digest(*(_format_status(name, info) for name, info in statuses.items()))
    except OSError:
        return ABSENT
    if start_time_ns is not None and any(_get_change_time_ns(status) >= start_time_ns for status in statuses.values()):
        return UNKNOWN
    return state


def _is_same_manifest(path: str, content_state: str, recorded_state: str) -> bool:
    """The manifest is parsed only if its content has changed."""
    content_digest, _, table_digest = recorded_state.partition(":")
    return (
        content_state == content_digest or _read_state(path, is_manifest=True).partition(":")[2] == table_digest != ""
    )


@functools.lru_cache(maxsize=256)
def _hash_manifest(content: bytes) -> str:
    """Our settings are in `metadata`, which cargo does not read. Omitting it avoids a compile per edit."""
    with contextlib.suppress(ValueError, RecursionError):
        manifest = tomli.loads(content.decode("utf-8-sig"))
        for table in (manifest.get("package"), manifest.get("workspace")):
            if isinstance(table, dict):
                table.pop("metadata", None)
        return compute_digest(repr(manifest))
    return compute_digest(content)


def _format_status(path: str, status: os.stat_result) -> str:
    """The timestamps of a directory are omitted, because a temporary file changes them."""
    return (
        path if stat.S_ISDIR(status.st_mode) else f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    )


def _get_change_time_ns(status: os.stat_result) -> int:
    """Return an upper bound: some file systems round timestamps down by up to two seconds."""
    time_ns = max(status.st_mtime_ns, status.st_ctime_ns) if sys.platform == "win32" else status.st_ctime_ns
    return time_ns if time_ns % _SECOND_NS else time_ns + 2 * _SECOND_NS


def _walk_entries(directory: str, visited: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield `directory` and the entries below it in sorted order, excluding `.git` and build output."""
    real_path = os.path.realpath(directory)
    entries = {entry.name: entry for entry in os.scandir(directory)}
    # The directory that was named as an input is never excluded.
    if visited and "CACHEDIR.TAG" in entries:
        return
    yield directory, Path(directory).stat()
    if real_path in visited:
        return
    visited.add(real_path)
    for name, entry in sorted(entries.items()):
        if not entry.is_dir():
            yield entry.path, entry.stat(follow_symlinks=entry.is_file())
        elif name != ".git" and not (name == "target" and "Cargo.toml" in entries):
            yield from _walk_entries(entry.path, visited)
