"""Shares the build artifacts of `core` and of published crates between workspaces. `UnitGraph` selects them.

An entry holds the files of one cargo unit in the layout of a build directory. cargo still checks its own fingerprint
for each restored unit.
"""

import contextlib
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from msgspec import Struct

from rgpu_core.base.inputs import UNKNOWN, Fingerprint, InputSet, compute_fingerprint
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheEntry
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cargo_units import UNIT_HASH, CargoUnit, read_file_status
from rgpu_core.toolchain.lockfile import LockedPackage

_SYSROOT = "sysroot"
_RECORD_NAME = "artifact"
_RUSTC_OUTPUT = re.compile(r"-[0-9a-f]{16}(\.\w+)?$|/(build_script_\w+|build-script-[\w-]+)(\.exe)?$")


class CachedArtifact(Struct, frozen=True):
    build_id: str
    # The build id of each unit that it was compiled against, by unit hash.
    dependencies: dict[str, str]
    # Paths relative to the build directory, in restore order.
    files: tuple[str, ...]
    # Listed separately because they may be empty.
    directories: tuple[str, ...]
    # Of the last file. cargo would rebuild the unit from a cache that was copied without its mtimes.
    mtime: int
    # The source files. cargo assumes that they are immutable, but users do edit them to debug a dependency.
    sources: Fingerprint


class ArtifactCache:
    def __init__(self, directory: BuildDirectory, job: Job) -> None:
        self._directory, self._job = directory, job
        self.path = directory.artifact_entry.path

    @contextlib.contextmanager
    def lock_until_populated(self) -> Iterator[None]:
        """Serialize builds while the cache has no `core`, so that concurrent workspaces compile it only once."""
        with contextlib.ExitStack() as stack:
            if not self._has_core() and not self._directory.enclosing_builds:
                stack.enter_context(self._directory.artifact_entry.lock("`core`", self._job))
                if self._has_core():
                    stack.close()
            yield

    def _has_core(self) -> bool:
        return any((self.path / _SYSROOT).glob("[!.]*"))

    def restore_artifacts(self, packages: Iterable[LockedPackage], profile: str, units: Mapping[str, CargoUnit]) -> int:
        """Restore the units of `core` and `packages` that `units` lacks, and return their count.

        `profile` is cargo's directory name for the profile.
        """
        names = [_SYSROOT, *(f"{package.name}-{package.version}" for package in packages if package.source)]
        cached_names = {path.name for path in self.path.glob("*")}
        paths = (path for name in names if name in cached_names for path in (self.path / name).glob("[!.]*"))
        pending = {CacheEntry(path): _load_artifact(CacheEntry(path)) for path in paths if path.name not in units}
        build_ids = {key: unit.build_id for key, unit in units.items()}

        def is_ready(artifact: CachedArtifact | None) -> bool:
            return artifact is None or artifact.dependencies.items() <= build_ids.items()

        while ready_entries := [entry for entry, artifact in pending.items() if is_ready(artifact)]:
            for entry in ready_entries:
                artifact = pending.pop(entry)
                if artifact and not any(profile in name.split("/")[:2] for name in artifact.files):
                    continue
                if artifact and _is_restorable(entry, artifact):
                    # The cache may be pruned concurrently, in which case cargo builds the unit.
                    with contextlib.suppress(OSError):
                        _copy_files(artifact, entry.path, self._directory.path)
                        build_ids[entry.path.name] = artifact.build_id
                else:
                    entry.remove()
        return len(build_ids) - len(units)

    def store_artifacts(self, shareable_units: Iterable[CargoUnit], units: Mapping[str, CargoUnit]) -> None:
        """Store each unit whose dependencies are all cached. `shareable_units` must be in topological order."""
        cached_ids: dict[str, str] = {}
        paths_by_hash: dict[str, list[Path]] = {}
        for unit in shareable_units:
            entry = CacheEntry(self.path / (_SYSROOT if unit.is_core else f"{unit.package}-{unit.version}") / unit.hash)
            record = _load_artifact(entry)
            # An entry can never be restored once one of its dependencies has been replaced.
            if record and all(cached_ids.get(key, value) == value for key, value in record.dependencies.items()):
                cached_ids[unit.hash] = record.build_id
                # The collector reads this timestamp.
                with contextlib.suppress(OSError):
                    os.utime(entry.path)
                continue
            dependencies = {dependency.hash: dependency.build_id for dependency in unit.list_dependencies(units)}
            if dependencies.items() <= cached_ids.items():
                paths_by_hash = paths_by_hash or _group_paths_by_hash(self._directory.path)
                # The cache is only an optimization, so a lost race or a full disk is not an error.
                with contextlib.suppress(OSError):
                    artifact = _describe_unit(self._directory.path, unit, dependencies, paths_by_hash)
                    if UNKNOWN not in artifact.sources.paths.values():
                        entry.replace_directory(partial(_write_entry, artifact, self._directory.path))
                        cached_ids[unit.hash] = unit.build_id


def _load_artifact(entry: CacheEntry) -> CachedArtifact | None:
    return (entry / _RECORD_NAME).load_record(CachedArtifact)


def _is_restorable(entry: CacheEntry, artifact: CachedArtifact) -> bool:
    has_mtimes = _read_mtime(entry.path / artifact.files[-1]) == artifact.mtime
    return has_mtimes and entry.is_intact() and not artifact.sources.find_change({})


def _write_entry(artifact: CachedArtifact, build_directory: Path, destination: Path) -> None:
    _copy_files(artifact, build_directory, destination)
    CacheEntry(destination / _RECORD_NAME).save_record(artifact, required=True)


def _read_mtime(path: Path) -> int:
    """Return the mtime in seconds, the precision that some archive formats for CI caches keep."""
    _, mtime_ns = read_file_status(path)
    return mtime_ns // 10**9


def _group_paths_by_hash(root: Path) -> dict[str, list[Path]]:
    paths_by_hash = defaultdict(list)
    for path in root.rglob("*"):
        relative_path = path.relative_to(root)
        if match := UNIT_HASH.search(relative_path.as_posix()):
            paths_by_hash[match[1]].append(relative_path)
    return paths_by_hash


def _describe_unit(
    root: Path, unit: CargoUnit, dependencies: dict[str, str], paths_by_hash: Mapping[str, list[Path]]
) -> CachedArtifact:
    # The backend leaves a redundant copy of each object file next to its rlib.
    paths = [path for path in paths_by_hash[unit.hash] if not path.name.endswith(".rcgu.o")]
    if out_dir := unit.get_out_dir(root):
        for script_hash in UNIT_HASH.findall(out_dir.relative_to(root).as_posix()):
            paths += paths_by_hash[script_hash]
    # cargo's fingerprint and our record come last, so that an interrupted restore does not look complete.
    paths.sort(key=lambda path: (path.suffix == ".rgpu", any(part.endswith("fingerprint") for part in path.parts)))
    files = tuple(path.as_posix() for path in paths if (root / path).is_file())
    directories = tuple(path.as_posix() for path in paths if path.as_posix() not in files)
    source_files = tuple(file for file in unit.read_inputs(root).files if not Path(file).is_relative_to(root))
    sources = compute_fingerprint(InputSet(source_files), {}, unit.start_time_ns)
    return CachedArtifact(unit.build_id, dependencies, files, directories, _read_mtime(root / files[-1]), sources)


def _copy_files(artifact: CachedArtifact, source: Path, destination: Path) -> None:
    for name in {*artifact.directories, *(name.rpartition("/")[0] for name in artifact.files)}:
        (destination / name).mkdir(parents=True, exist_ok=True)
    for name in artifact.files:
        (destination / name).unlink(missing_ok=True)
        # Only rustc's outputs can be hard links: the wrapper unlinks them before a rebuild, but cargo overwrites.
        if _RUSTC_OUTPUT.search(name) and "fingerprint/" not in name:
            with contextlib.suppress(OSError):
                (destination / name).hardlink_to(source / name)
                continue
        shutil.copy2(source / name, destination / name)
