"""Creates and applies the fixes that edit a source file."""

import os
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from rgpu_core.base.diagnostics import SourceEdit, SourceFix
from rgpu_core.base.errors import InputError
from rgpu_core.base.files import MIB, compute_digest, read_bytes, write_atomic

MAX_SOURCE_SIZE = 16 * MIB


def create_source_fix(title: str, file: str, data: bytes, edits: Iterable[SourceEdit]) -> SourceFix | None:
    """`data` is the content of `file`. Return None unless `edits` are disjoint ranges of it."""
    sorted_edits = sorted(set(edits))
    has_overlap = any(right.start < left.end or right.start == left.start for left, right in pairwise(sorted_edits))
    if not sorted_edits or has_overlap or not all(0 <= edit.start <= edit.end <= len(data) for edit in sorted_edits):
        return None
    return SourceFix(title, file, compute_digest(data), tuple(sorted_edits))


def apply_source_fix(fix: SourceFix) -> None:
    """Edit the file atomically. Raise InputError if it has changed since the fix was created."""
    path = Path(fix.file)
    data = read_bytes(path, limit=MAX_SOURCE_SIZE)
    if compute_digest(data) != fix.digest:
        raise InputError(f"{path}: the file has changed since this problem was reported", hint="build again")
    # Replacing the file would ignore its permissions.
    if not os.access(path, os.W_OK):
        raise InputError(f"{path}: the file is read-only")
    newline = "\r\n" if b"\r\n" in data else "\n"
    for edit in reversed(fix.edits):
        data = data[: edit.start] + edit.text.replace("\r\n", "\n").replace("\n", newline).encode() + data[edit.end :]
    write_atomic(path, data)
