"""Listing and pruning the cache. `RGPU_CACHE_DIR` may point anywhere, so only generated names are touched."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Collection, Iterator
from pathlib import Path

import filelock
from msgspec import Struct

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.base.job import Job
from rgpu_core.cache.store import INSTALLATION_KINDS, LABEL_NAME, CacheEntry, CacheKind, CacheStore

# The description of every kind that is listed and pruned.
CACHE_KINDS: frozendict[str, str] = frozendict(
    {
        CacheKind.BACKENDS.value: "rust-gpu backend",
        CacheKind.TOOLS.value: "tool",
        CacheKind.BACKEND_BUILDS.value: "build directories of incomplete or path-dependency backends",
        CacheKind.ARTIFACTS.value: "compiled core and registry crates, shared by workspaces",
        CacheKind.BASE_MODULES.value: "compiled base modules",
        CacheKind.VARIANTS.value: "linked variants",
        CacheKind.STATISTICS.value: "driver statistics and assembly, for `stats`",
        CacheKind.HISTORY.value: "previous outputs, for `diff`",
        CacheKind.ENTRY_POINTS.value: "entry points of the last builds, for build scripts under clippy",
        CacheKind.DEVICES.value: "device profile of the local GPU",
        CacheKind.COMPILER_SUPPORT.value: "rustc wrapper and capability crates",
        CacheKind.TARGET_SPECS.value: "rustc target specifications",
        CacheKind.PROBES.value: "results of toolchain and backend probes",
    }
)
_ENTRY_NAME = re.compile(
    r"(([\w-]+-)?([0-9a-f]{8}|[0-9a-f]{10}|[0-9a-f]{20})|naga-[\d.]+\d|local\.json)(\.partial|\.pruned)?"
)
_SECONDS_PER_DAY = 24 * 3600
MAX_UNUSED_DAYS = 30
_COLLECTION_STAMP_NAME = ".collected"
# A build directory or a cargo unit.
_COLLECTED_NAME = re.compile(r"([0-9a-f]{10}|[0-9a-f]{16})(\.pruned)?")


class CacheUsage(Struct, frozen=True):
    """The disk usage of one installation, or of all entries of another kind."""

    kind: str
    description: str
    path: Path
    entries: int
    bytes: int
    # Seconds since the epoch. Reads count only if the file system records access times.
    last_used: float


def list_cache(context: Context) -> tuple[CacheUsage, ...]:
    """Return the usage of the cache, largest first."""
    return _group_usage([usage for kind in CACHE_KINDS for usage in _measure_entries(kind, context)])


def prune_cache(
    job: Job, kinds: Collection[str] = (), *, include_installations: bool = False, unused_days: float = 0
) -> tuple[CacheUsage, ...]:
    """Remove the unlocked entries of `kinds` and return them. The default is all except complete installations."""
    for kind in kinds:
        if kind not in CACHE_KINDS:
            hint = suggest_name(kind, CACHE_KINDS) or f"use {', '.join(CACHE_KINDS)}"
            raise InputError(f"unknown cache kind `{kind}`", hint=hint)
    removed_entries = []
    for kind in kinds or CACHE_KINDS:
        for usage in _measure_entries(kind, job.context):
            job.raise_if_cancelled()
            is_installation = kind in INSTALLATION_KINDS and not _is_incomplete(usage.path)
            is_protected = is_installation and not (kinds or include_installations)
            is_recent = unused_days and usage.last_used > time.time() - unused_days * _SECONDS_PER_DAY
            if not is_protected and not is_recent and _remove_entry(usage.path, job):
                removed_entries.append(usage)
    return _group_usage(removed_entries)


def collect_unused_entries(directory: Path, pattern: str, job: Job) -> None:
    """Once a day, remove the directories that match `pattern` in `directory` and whose mtime is over 30 days old.

    A build updates the mtime of each one that it uses. Errors are ignored, because no build depends on the removal.
    """
    stamp, now = directory / _COLLECTION_STAMP_NAME, time.time()
    with contextlib.suppress(OSError):
        if stamp.exists() and 0 <= now - stamp.stat().st_mtime < _SECONDS_PER_DAY:
            return
        stamp.touch()
        for path in list(directory.glob(pattern)):
            is_entry = _COLLECTED_NAME.fullmatch(path.name) and path.is_dir(follow_symlinks=False)
            if (
                is_entry
                and now - path.stat().st_mtime > MAX_UNUSED_DAYS * _SECONDS_PER_DAY
                and _remove_entry(path, job)
            ):
                job.log(f"removed {path}, which was unused for {MAX_UNUSED_DAYS} days")


def _is_incomplete(path: Path) -> bool:
    return path.suffix in (".partial", ".pruned")


def _measure_entries(kind: str, context: Context) -> Iterator[CacheUsage]:
    for path in sorted(CacheStore(context).get_directory(CacheKind(kind)).glob("*")):
        if _ENTRY_NAME.fullmatch(path.name):
            # Hard links count once.
            statuses = {status.st_ino: status for status in _stat_files(path)}.values()
            size = sum(status.st_size for status in statuses)
            last_used = max((max(status.st_atime, status.st_mtime) for status in statuses), default=0)
            yield CacheUsage(kind, _describe_entry(kind, path), path, 1, size, last_used)


def _stat_files(path: Path) -> Iterator[os.stat_result]:
    # Listing reads the label, which must not count as a use.
    files = (directory / name for directory, _, names in path.walk() for name in names if name != LABEL_NAME)
    for file in files if path.is_dir(follow_symlinks=False) else [path]:
        with contextlib.suppress(OSError):
            yield file.lstat()


def _describe_entry(kind: str, path: Path) -> str:
    if kind not in INSTALLATION_KINDS:
        return CACHE_KINDS[kind]
    if _is_incomplete(path):
        return "incomplete installation"
    with contextlib.suppress(OSError):
        return os.fsdecode((path / LABEL_NAME).read_bytes())
    return re.sub(r"-[0-9a-f]{8}$", "", path.name) if kind == CacheKind.TOOLS else CACHE_KINDS[kind]


def _group_usage(usages: list[CacheUsage]) -> tuple[CacheUsage, ...]:
    groups: dict[Path, list[CacheUsage]] = {}
    for usage in usages:
        groups.setdefault(usage.path if usage.kind in INSTALLATION_KINDS else usage.path.parent, []).append(usage)
    rows = []
    for path, group in groups.items():
        size, last_used = sum(usage.bytes for usage in group), max(usage.last_used for usage in group)
        rows.append(CacheUsage(group[0].kind, group[0].description, path, len(group), size, last_used))
    return tuple(sorted(rows, key=lambda row: -row.bytes))


def _remove_entry(path: Path, job: Job) -> bool:
    """A directory is renamed first, so that a partly deleted one is never read as an entry."""
    if not path.is_dir(follow_symlinks=False):
        path.unlink(missing_ok=True)
        return True
    entry = CacheEntry(path.with_suffix("") if _is_incomplete(path) else path)
    pruned_path = path.with_name(f"{entry.path.name}.pruned")
    try:
        with filelock.FileLock(entry.lock_path, timeout=0) if entry.lock_path.exists() else contextlib.nullcontext():
            if path != pruned_path:
                shutil.rmtree(pruned_path, ignore_errors=True)
                path.rename(pruned_path)
    except filelock.Timeout:
        job.log(f"{path} is in use; skipping", notice=True)
        return False
    except FileNotFoundError:
        return False
    shutil.rmtree(pruned_path)
    return True
