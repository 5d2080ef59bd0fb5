"""The patched copy of `core` in the cache. The toolchain's own sources are only read."""

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheEntry, CacheKind, CacheStore
from rgpu_core.compile.overlay.patching import BodyReplacement, PatchedItem, parse_replacements, patch_source
from rgpu_core.compile.repair_keys import OVERLAY_BODIES_PATH, compute_overlay_key
from rgpu_core.toolchain.model import Toolchain

_RECORD_NAME = "patched-items"
# These files include others from outside `core`, by relative paths.
_INCLUDING_FILES = ("lib.rs", "arch.rs")


class CoreOverlay:
    def __init__(self, toolchain: Toolchain, job: Job) -> None:
        self._job, self._toolchain_name = job, toolchain.name
        self._original = toolchain.sysroot / "lib/rustlib/src/rust/library/core/src"
        self._key = (compute_overlay_key(), str(toolchain.sysroot), toolchain.build_id)
        self._store = CacheStore(job.context)
        self._exclusion_entry = self._store.get_entry(CacheKind.COMPILER_SUPPORT, *self._key, "excluded")
        # The item paths of the replacements that do not compile with this toolchain.
        self._excluded = self._exclusion_entry.load_record(set[str]) or set()
        self._patched_items: list[PatchedItem] = []

    def ensure_copy(self) -> Path | None:
        """Return the directory whose `src` replaces that of `core`, or None if the toolchain has no such sources."""
        if not self._original.is_dir():
            return None
        replacements = list(parse_replacements(OVERLAY_BODIES_PATH.read_text(encoding="utf-8")))
        included = [replacement for replacement in replacements if replacement.item_path not in self._excluded]
        entry = self._store.get_entry(CacheKind.COMPILER_SUPPORT, *self._key, *sorted(self._excluded))
        directory = entry.ensure_directory("the overlay on `core`", lambda path: self._write(path, included), self._job)
        self._patched_items = (entry / _RECORD_NAME).load_record(list[PatchedItem]) or []
        patched_paths = {item.item_path for item in self._patched_items}
        for path in (replacement.item_path for replacement in replacements):
            if path not in patched_paths:
                cause = "the replacement does not compile" if path in self._excluded else "the item was not found"
                self._job.log(f"overlay: `{path}` is unchanged in `core` of {self._toolchain_name}: {cause}")
        return directory

    def exclude_failed_items(self, diagnostics: Iterable[Diagnostic]) -> bool:
        """Exclude the replacements that contain an error, and return whether there are any, for a retry."""
        errors = (error for error in diagnostics if error.level == "error" and error.crate == "core")
        locations = [(Path(error.location.file), error.location.line) for error in errors if error.location]
        failed_paths = {
            item.item_path
            for item in self._patched_items
            for path, line in locations
            if path.full_match(f"**/src/{item.file}") and item.first_line <= line <= item.last_line
        }
        # The location of an error in a macro expansion does not identify the item.
        if locations and not failed_paths:
            failed_paths = {item.item_path for item in self._patched_items}
        if failed_paths:
            self._excluded |= failed_paths
            self._exclusion_entry.save_record(self._excluded)
        return bool(failed_paths)

    def _write(self, directory: Path, replacements: Sequence[BodyReplacement]) -> None:
        copy = directory / "src"
        # Permissions are not copied, because the toolchain may be read-only.
        for path in self._original.rglob("*"):
            if path.is_file():
                destination = copy / path.relative_to(self._original)
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, destination)
        items = []
        for file, group in groupby(sorted(replacements, key=_get_file), _get_file):
            if (copy / file).is_file():
                text, file_items = patch_source((copy / file).read_bytes().decode(), list(group))
                (copy / file).write_bytes(text.encode())
                items += file_items
        absolute_prefix = json.dumps(f"{self._original.as_posix()}/../../", ensure_ascii=False).removesuffix('"')
        for path in filter(Path.is_file, (copy / name for name in _INCLUDING_FILES)):
            path.write_bytes(path.read_bytes().replace(b'"../../', absolute_prefix.encode()))
        # cargo compares mtimes, so a recreated copy must not look newer than the artifacts that were built from it.
        mtime_ns = (self._original / "lib.rs").stat().st_mtime_ns
        for path in copy.rglob("*"):
            os.utime(path, ns=(mtime_ns, mtime_ns))
        CacheEntry(directory / _RECORD_NAME).save_record(items, required=True)


def _get_file(replacement: BodyReplacement) -> str:
    return replacement.file
