"""Path handling that matches cargo's, and file identity."""

import os
from collections.abc import Collection
from pathlib import Path


def join_normalized(directory: Path, relative_path: str) -> Path:
    """Join paths as cargo does: `..` is resolved lexically, and symlinks are not followed."""
    return Path(os.path.normpath(os.path.join(directory, relative_path)))  # noqa: PTH118


def get_file_identity(path: Path) -> object:
    """Return a value that is equal for all paths to the same file, or `path` if the file cannot be identified."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return path
    # Some Windows network drives report inode 0 for every file.
    return (status.st_dev, status.st_ino) if status.st_ino else path


def find_same_directory(directory: Path, candidates: Collection[Path]) -> Path | None:
    """Return the candidate that refers to `directory`, possibly through a symlink or in another letter case."""
    if directory in candidates:
        return directory
    if (identity := get_file_identity(directory)) is directory:
        return None
    return next((candidate for candidate in candidates if get_file_identity(candidate) == identity), None)
