"""Cache paths, locking and integrity checks. A corrupt entry reads as a missing one."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
lazy import shutil

import msgspec
from msgspec import Struct
lazy import filelock

from rgpu_core.base.context import Context
from rgpu_core.base.files import compute_digest, replace_file, write_atomic
from rgpu_core.base.job import Job

# Part of every key. Increment it when a stored format, or the way an entry is produced, changes.
FORMAT_VERSION = "4"
LABEL_NAME = "label.txt"
_MANIFEST_NAME = ".manifest"
_LOCK_POLL_SECONDS = 0.2


class CacheKind(StrEnum):
    """The values are the directory names, which `cache prune` takes as arguments."""

    BACKENDS = "backends"
    TOOLS = "tools"
    BACKEND_BUILDS = "backend-builds"
    ARTIFACTS = "seeds"
    BASE_MODULES = "masters"
    VARIANTS = "variants"
    STATISTICS = "statistics"
    HISTORY = "history"
    ENTRY_POINTS = "entry-points"
    DEVICES = "devices"
    COMPILER_SUPPORT = "aids"
    TARGET_SPECS = "target-specs"
    PROBES = "probes"
    LOCKS = "locks"


# Recreating one of these takes minutes or a download, so they outlive a format version and a default prune.
INSTALLATION_KINDS = frozenset({CacheKind.BACKENDS, CacheKind.TOOLS})
# These contain deep trees, and Windows limits the path length.
_SHORT_KEY_KINDS = frozenset({CacheKind.BACKEND_BUILDS, CacheKind.ARTIFACTS})


class _FileState(Struct, frozen=True, array_like=True):
    size: int
    mtime_ns: int
    digest: str


class CacheEntry(Struct, frozen=True):
    """A record, a blob or a directory. `path` may be outside the cache root, such as in a target directory."""

    path: Path
    # An installation without a manifest, as 0.2 wrote them, is accepted.
    is_installation: bool = False

    def __truediv__(self, name: str) -> CacheEntry:
        return CacheEntry(self.path / name)

    def list_children(self, pattern: str = "[!.]*") -> list[CacheEntry]:
        """Return the entries in this directory that match `pattern`, newest first."""
        mtimes = {}
        for path in self.path.glob(pattern):
            with contextlib.suppress(OSError):
                mtimes[path] = path.stat().st_mtime_ns
        return [CacheEntry(path) for path in sorted(mtimes, key=mtimes.__getitem__, reverse=True)]

    def read_blob(self, digest: str) -> bytes | None:
        """Return the content of this file if its `compute_digest` equals `digest`."""
        return _verify_content(_read_optional_bytes(self.path), digest)

    def write_blob(self, content: bytes) -> None:
        write_atomic(self.path, content)

    def load_record[Value](self, value_type: type[Value]) -> Value | None:
        """Return the value that `save_record` wrote, or None if the file is missing or corrupt."""
        digest, _, payload = (_read_optional_bytes(self.path) or b"").partition(b"\n")
        with contextlib.suppress(msgspec.DecodeError):
            if _verify_content(payload, digest.decode("latin-1")):
                return msgspec.msgpack.decode(payload, type=value_type, dec_hook=lambda _, raw: Path(os.fsdecode(raw)))
        return None

    def save_record(self, value: object, *, required: bool = False) -> None:
        """Write `value` with its digest. An `OSError` is ignored unless `required`, since a miss only costs time."""
        payload = msgspec.msgpack.encode(value, enc_hook=os.fsencode)
        with contextlib.nullcontext() if required else contextlib.suppress(OSError):
            self.write_blob(f"{compute_digest(payload)}\n".encode() + payload)

    def is_intact(self) -> bool:
        """Return whether this directory exists and every file in its manifest has the recorded content."""
        manifest = (self / _MANIFEST_NAME).load_record(dict[str, _FileState])
        if manifest is None:
            return self.is_installation and self.path.is_dir()
        try:
            # As in git's index, a file is hashed only if its size or mtime has changed.
            current_states = {name: _read_file_state(self.path / name, state) for name, state in manifest.items()}
        except OSError:
            return False
        if any(current_states[name].digest != state.digest for name, state in manifest.items()):
            return False
        if current_states != manifest:
            (self / _MANIFEST_NAME).save_record(current_states)
        return True

    def replace_directory(self, populate: Callable[[Path], object]) -> None:
        """Create or replace this directory without a lock. `populate` writes into a staging directory."""
        self._commit_directory(self.path.with_name(f".{os.urandom(4).hex()}"), populate, ("**/*",))

    def ensure_directory(
        self,
        description: str,
        populate: Callable[[Path], object],
        job: Job,
        *,
        is_usable: Callable[[Path], bool] = Path.is_dir,
        patterns: Sequence[str] = ("**/*",),
    ) -> Path:
        """Return this directory, after creating it under its lock if it is missing, corrupt or not `is_usable`.

        `populate` writes into a staging directory. Only the files that match `patterns` are verified later.
        """
        if self.is_intact() and is_usable(self.path):
            return self.path
        with self.lock(description, job):
            # Another process may have created it while this one waited for the lock.
            if not (self.is_intact() and is_usable(self.path)):
                if self.path.exists():
                    job.log(f"{self.path} is corrupt; reinstalling", notice=True)
                    self.remove()
                self._commit_directory(self.path.with_name(f"{self.path.name}.partial"), populate, patterns)
        return self.path

    def _commit_directory(self, staging: Path, populate: Callable[[Path], object], patterns: Sequence[str]) -> None:
        shutil.rmtree(staging, ignore_errors=True)
        try:
            staging.mkdir(parents=True)
            populate(staging)
            files = (path for pattern in patterns for path in staging.glob(pattern) if path.is_file())
            manifest = {path.relative_to(staging).as_posix(): _read_file_state(path) for path in files}
            CacheEntry(staging / _MANIFEST_NAME).save_record(manifest, required=True)
            self.remove()
            replace_file(staging, self.path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    @property
    def lock_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}.lock")

    @contextlib.contextmanager
    def lock(self, description: str, job: Job) -> Iterator[None]:
        """Hold an OS file lock, which is released if the process is killed. Waiting is logged and cancellable."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        file_lock, has_logged = filelock.FileLock(self.lock_path), False
        while not file_lock.is_locked:
            try:
                file_lock.acquire(timeout=_LOCK_POLL_SECONDS)
            except filelock.Timeout:
                job.raise_if_cancelled()
                if not has_logged:
                    job.log(f"waiting for another process that is working on {description}", notice=True)
                    has_logged = True
        try:
            yield
        finally:
            file_lock.release()

    def remove(self) -> None:
        """Delete this file or directory, ignoring errors."""
        shutil.rmtree(self.path, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.path.unlink()


class CacheStore:
    """Maps a kind and a key to an entry under the cache root."""

    def __init__(self, context: Context) -> None:
        self.root = context.cache_directory

    def get_directory(self, kind: CacheKind) -> Path:
        return self.root / kind

    def get_entry(self, kind: CacheKind, *key_parts: bytes | str) -> CacheEntry:
        key = compute_digest(FORMAT_VERSION, *key_parts)
        return self.get_named_entry(kind, key[:10] if kind in _SHORT_KEY_KINDS else key)

    def get_named_entry(self, kind: CacheKind, name: str) -> CacheEntry:
        """Return an entry whose path does not depend on the format version."""
        return CacheEntry(self.get_directory(kind) / name, kind in INSTALLATION_KINDS)


def _read_optional_bytes(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def _verify_content(content: bytes | None, digest: str) -> bytes | None:
    return content if content is not None and compute_digest(content) == digest else None


def _read_file_state(path: Path, previous: _FileState | None = None) -> _FileState:
    status = path.stat()
    if previous and (previous.size, previous.mtime_ns) == (status.st_size, status.st_mtime_ns):
        return previous
    return _FileState(status.st_size, status.st_mtime_ns, compute_digest(path.read_bytes()))
