"""Finds the workspace around a directory and the packages and foreign sources in it, following cargo's rules."""

import glob
import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError, create_file_error
from rgpu_core.base.files import read_text
from rgpu_core.workspace.cargo_config import get_cargo_home
from rgpu_core.workspace.languages import RULE_BY_EXTENSION
from rgpu_core.workspace.manifest import MANIFEST_NAME, get_subtable, parse_manifest
from rgpu_core.workspace.model import Crate, ForeignSource, TomlTable
from rgpu_core.workspace.packages import WorkspaceRoot, read_package
from rgpu_core.workspace.patches import DependencyPatches
from rgpu_core.workspace.paths import join_normalized
from rgpu_core.workspace.scan_cache import ScanCache

MAX_DIRECTORIES = 200_000
# Applies below a directory that is outside any workspace, which may be as large as a home directory.
MAX_SEARCH_DEPTH = 4

# These files identify build output, vendored crates and Python virtual environments.
_EXCLUSION_MARKERS = frozenset(("CACHEDIR.TAG", ".rustc_info.json", ".cargo-checksum.json", "pyvenv.cfg"))


def walk_directory(root: Path, *, shallow: bool = False) -> tuple[list[Path], list[tuple[Path | None, ForeignSource]]]:
    """Return the manifest directories, and each foreign source with its innermost manifest directory.

    Skip hidden directories and symlinks. With `shallow`, stop at each manifest and at MAX_SEARCH_DEPTH.
    """
    manifest_directories: list[Path] = []
    foreign_sources: list[tuple[Path | None, ForeignSource]] = []
    pending: list[tuple[str, Path | None, int]] = [(str(root), None, 0)]
    for _ in range(MAX_DIRECTORIES):
        if not pending:
            return manifest_directories, foreign_sources
        directory, package, depth = pending.pop()
        try:
            with os.scandir(directory) as iterator:
                entries = {entry.name: entry for entry in iterator}
        except OSError:
            continue
        if depth and not _EXCLUSION_MARKERS.isdisjoint(entries):
            continue
        if MANIFEST_NAME in entries:
            package = Path(directory)
            manifest_directories.append(package)
            entries.pop("target", None)
        if shallow and (package or depth == MAX_SEARCH_DEPTH):
            continue
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if not name.startswith(".") and name != "node_modules":
                    pending.append((entry.path, package, depth + 1))
            elif rule := RULE_BY_EXTENSION.get(name[name.rfind(".") :].lower()):
                foreign_sources.append((package, ForeignSource(Path(entry.path), rule)))
    raise InputError(f"{root}: more than {MAX_DIRECTORIES} directories", hint="open the workspace root directory")


class WorkspaceDiscovery:
    """Caches the manifests and crates that a scan reads."""

    def __init__(self, context: Context, scan_cache: ScanCache | None = None) -> None:
        self.crates: dict[Path, Crate] = {}
        self._context = context
        self._load_manifest = cache(self._read_manifest)
        self._scan_cache = scan_cache or ScanCache()
        self._list_members = cache(lambda root: tuple(self._expand_members(root)))
        self._is_workspace_boundary = cache(self._check_workspace_boundary)
        self._load_root = cache(self._read_root)
        self._get_literal_paths = cache(self._join_literal_paths)
        self._cargo_home = get_cargo_home(context)

    def find_roots(self, start: Path) -> list[Path]:
        """Return the root of the workspace that contains `start`, or else the manifest directories below `start`."""
        package = next((path for path in (start, *start.parents) if self._load_manifest(path) is not None), None)
        if package is None:
            if directories := sorted(walk_directory(start, shallow=True)[0]):
                return directories
            raise InputError(
                f"no {MANIFEST_NAME} in {start}, above it, or up to {MAX_SEARCH_DEPTH} directories below it",
                hint="open a Rust workspace with -C DIR, or try `rgpu-tui demo`",
            )
        root = self.find_workspace_root(package)
        if isinstance(error := self._load_manifest(root), InputError):
            raise error
        return [root]

    def find_outermost_root(self, root: Path) -> Path:
        """Return the outermost manifest directory above `root` in its repository. A builder there may build `root`."""
        outermost_root = root
        for directory in (root, *root.parents):
            if isinstance(self._load_manifest(directory), dict):
                outermost_root = directory
            if (directory / ".git").exists():
                break
        return outermost_root

    def find_workspace_root(self, directory: Path) -> Path:
        manifest = self._load_manifest(directory)
        if isinstance(manifest, dict) and "workspace" in manifest:
            return directory
        if explicit_root := self._get_explicit_root(directory):
            return explicit_root
        for ancestor in directory.parents:
            if self._is_workspace_boundary(ancestor):
                break
            if explicit_root := self._get_explicit_root(ancestor):
                return explicit_root
            manifest = self._load_manifest(ancestor)
            # cargo also stops at an invalid manifest.
            if isinstance(manifest, InputError) or (
                manifest and "workspace" in manifest and not self._is_excluded(directory, ancestor)
            ):
                return ancestor
        return directory

    def add_packages(self, directories: Iterable[Path]) -> None:
        """Read the packages in `directories`, their workspace members, and all transitive path dependencies."""
        pending = list(directories)
        visited = set(self.crates)
        while pending:
            if (directory := pending.pop()) not in visited:
                visited.add(directory)
                manifest = self._load_manifest(directory)
                if isinstance(manifest, dict) and "workspace" in manifest:
                    pending += self._list_members(directory)
                    if "package" not in manifest:
                        continue
                crate = self.crates[directory] = self._read_crate(directory)
                pending += (dependency.path for dependency in crate.dependencies if dependency.path)

    def collect_members(self, root: Path) -> set[Path]:
        """Return the root package, the listed members, and their path dependencies that are not excluded."""
        members: set[Path] = set()
        pending = [root, *self._list_members(root)]
        while pending:
            crate = self.crates.get(pending.pop())
            if crate and crate.path not in members and crate.workspace_root == root:
                members.add(crate.path)
                pending += (entry.path for entry in crate.dependencies if entry.path and not entry.patched)
        return members

    def _check_workspace_boundary(self, directory: Path) -> bool:
        """Packaged and downloaded crates are not members of an enclosing workspace."""
        return directory == self._cargo_home or directory.parts[-2:] == ("target", "package")

    def _read_manifest(self, directory: Path) -> TomlTable | InputError | None:
        if not (path := directory / MANIFEST_NAME).is_file():
            return None
        try:
            return self._scan_cache.run_step(path, _parse_valid_manifest, read_text(path), path)
        except InputError as error:
            return error

    def _get_explicit_root(self, directory: Path) -> Path | None:
        path = self._get_section(directory, "package").get("workspace")
        return join_normalized(directory, path) if isinstance(path, str) else None

    def _read_root(self, directory: Path) -> WorkspaceRoot:
        if isinstance(manifest := self._load_manifest(directory) or {}, InputError):
            raise manifest
        return WorkspaceRoot(directory, manifest, DependencyPatches(directory, manifest, self._context))

    def _read_crate(self, directory: Path) -> Crate:
        manifest, root = self._load_manifest(directory), self.find_workspace_root(directory)
        try:
            if manifest is None:
                raise create_file_error(directory / MANIFEST_NAME, "no such file. Is a git submodule not checked out?")
            if isinstance(manifest, InputError):
                raise manifest
            workspace, scan_cache = self._load_root(root), self._scan_cache
            return scan_cache.run_step(
                ("package", directory),
                lambda *_: read_package(directory, manifest, workspace, scan_cache),
                *(manifest, root, workspace.manifest, workspace.patches.cache_key),
            )
        except InputError as error:
            name = self._get_section(directory, "package").get("name")
            name = name if name and isinstance(name, str) else directory.name
            path = directory / MANIFEST_NAME
            return Crate(name=name, path=directory, manifest_path=path, workspace_root=root, failure=error.failure)

    def _get_section(self, directory: Path, name: str) -> TomlTable:
        manifest = self._load_manifest(directory)
        return get_subtable(manifest, name) if isinstance(manifest, dict) else {}

    def _join_literal_paths(self, root: Path, key: str) -> frozenset[Path]:
        return frozenset(join_normalized(root, path) for path in self._get_section(root, "workspace").get(key, []))

    def _is_excluded(self, directory: Path, root: Path) -> bool:
        """cargo compares path prefixes without expanding globs, and a literal member overrides an exclusion."""
        if not (excluded_paths := self._get_literal_paths(root, "exclude")):
            return False
        prefixes = (directory, *directory.parents)
        return not excluded_paths.isdisjoint(prefixes) and self._get_literal_paths(root, "members").isdisjoint(prefixes)

    def _expand_members(self, root: Path) -> Iterator[Path]:
        for pattern in self._get_section(root, "workspace").get("members", []):
            if not glob.has_magic(pattern):
                yield join_normalized(root, pattern)
            elif "\0" not in pattern:
                for match in glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True):  # noqa: PTH207
                    if self._load_manifest(directory := join_normalized(root, match)) is not None:
                        yield directory


def _parse_valid_manifest(text: str, path: Path) -> TomlTable:
    manifest = parse_manifest(text, path)
    if "package" not in manifest and "workspace" not in manifest:
        raise create_file_error(path, "has neither [package] nor [workspace]")
    for key in ("members", "exclude"):
        patterns = get_subtable(manifest, "workspace").get(key, [])
        if not isinstance(patterns, list) or not all(isinstance(pattern, str) for pattern in patterns):
            raise create_file_error(path, f"`workspace.{key}` must be a list of strings")
    return manifest
