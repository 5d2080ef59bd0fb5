"""Size-limited reads and atomic writes, with errors that name the file."""

import contextlib
import hashlib
import os
import stat
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from rgpu_core.base.errors import InputError, create_file_error

MIB = 1 << 20
STAGING_PREFIX = ".rgpu-"
_RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.2, 0.5, 1)


def read_bytes(path: Path, *, limit: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: not a regular file")
        if status.st_size > limit:
            raise InputError(f"{path}: {status.st_size} bytes is over the limit of {limit // MIB} MiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_text(path: Path, *, limit: int = 16 * MIB) -> str:
    """Read UTF-8 text. A byte order mark is removed, and line endings are preserved."""
    try:
        return read_bytes(path, limit=limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise create_file_error(path, f"not UTF-8 at byte {error.start}", "save the file as UTF-8") from error


def file_has_content(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def require_directory(path: Path) -> None:
    """Raise `InputError` unless `path` is a directory or can be created as one."""
    existing_path = next((ancestor for ancestor in (path, *path.parents) if ancestor.exists()), None)
    if existing_path and not existing_path.is_dir():
        raise InputError(f"{existing_path}: not a directory, so it cannot contain output")


def write_atomic(path: Path, content: bytes) -> bool:
    """Replace `path` atomically unless it already has `content`. Return whether it was written."""
    if file_has_content(path, content):
        return False
    write_files_atomic({path.resolve(): content})
    return True


def write_files_atomic(
    contents: Mapping[Path, bytes], removals: Collection[Path] = (), staging_suffix: str = ".tmp"
) -> None:
    """Stage every file before replacing any, so that a full disk leaves the previous set intact.

    Files are replaced in order. `removals` are deleted before the last replacement.
    """
    staging_paths: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if path.exists() and not path.is_file():
                raise InputError(f"{path}: not a regular file, so it is not replaced")
            with _attribute_errors_to(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                staging_paths[path] = path.with_name(f"{STAGING_PREFIX}{os.urandom(6).hex()}{staging_suffix}")
                staging_paths[path].write_bytes(content)
                if path.is_file():
                    staging_paths[path].chmod(path.stat().st_mode)
        try:
            _commit_staged_files(staging_paths, removals)
        except KeyboardInterrupt:
            _commit_staged_files({path: source for path, source in staging_paths.items() if source.exists()}, removals)
            raise
    finally:
        for staging_path in staging_paths.values():
            with contextlib.suppress(OSError):
                staging_path.unlink()


def _commit_staged_files(staging_paths: Mapping[Path, Path], removals: Collection[Path]) -> None:
    paths = list(staging_paths)
    for path in (*paths[:-1], *removals, *paths[-1:]):
        with _attribute_errors_to(path):
            if path in staging_paths:
                replace_file(staging_paths[path], path)
            else:
                path.unlink(missing_ok=True)


@contextlib.contextmanager
def _attribute_errors_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def replace_file(source: Path, destination: Path) -> None:
    """Rename `source` to `destination`. Retry on Windows, which refuses while another process has either open."""
    for delay in _RETRY_DELAYS_SECONDS if sys.platform == "win32" else ():
        try:
            source.replace(destination)
            return
        except PermissionError:
            time.sleep(delay)
    source.replace(destination)


def compute_digest(*parts: bytes | str) -> str:
    """Hash `parts` to 80 bits. Digests become directory names, and Windows limits the length of a path."""
    hasher = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        hasher.update(len(data).to_bytes(8, "little"))
        hasher.update(data)
    return hasher.hexdigest()[:20]
