"""Finds the directory of a package on disk and reads its manifest, without running cargo."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.toolchain.lockfile import LockedPackage
from rgpu_core.workspace.cargo_config import get_cargo_home, read_cargo_configs
from rgpu_core.workspace.manifest import MANIFEST_NAME, extract_strings, get_subtable, read_manifest_or_empty
from rgpu_core.workspace.model import Crate, TomlTable
from rgpu_core.workspace.packages import WorkspaceRoot, read_package
from rgpu_core.workspace.patches import DependencyPatches
from rgpu_core.workspace.paths import join_normalized

# The number of directories that are searched for a package in a checkout or under a `paths` override.
_MAX_SEARCHED_DIRECTORIES = 5000


def read_package_directory(directory: Path, context: Context, patches: DependencyPatches | None = None) -> Crate:
    """Read a package with the values that it inherits from the nearest workspace. Raises `InputError`."""
    table = read_manifest_or_empty(directory / MANIFEST_NAME)
    ancestors = ((parent, read_manifest_or_empty(parent / MANIFEST_NAME)) for parent in directory.parents)
    workspaces = (pair for pair in ancestors if "workspace" in pair[1])
    root, root_table = (directory, table) if "workspace" in table else next(workspaces, (directory, table))
    patches = patches or DependencyPatches(root, root_table, context)
    return read_package(directory, table, WorkspaceRoot(root, root_table, patches))


def find_path_override(name: str, crate: Crate, context: Context) -> Path | None:
    """Return the package `name` under the `paths` of cargo's configuration. Cargo.lock does not record it."""
    # Every build calls this for every crate, so the workspace's configuration is not read again.
    depth = max(len(crate.path.parts) - len(crate.workspace_root.parts), 0)
    local_directories = (os.path.join(crate.path, *[os.pardir] * level, ".cargo") for level in range(depth))  # noqa: PTH118
    if not (crate.has_path_overrides or any(map(os.path.isdir, local_directories))):
        return None
    for file, config in read_cargo_configs(crate.path, context):
        for path in extract_strings(config.get("paths")):
            if directory := _search_package(join_normalized(file.parent.parent, path), name):
                return directory
    return None


def find_downloaded_package(package: LockedPackage, crate: Crate, context: Context) -> Path | None:
    """Return the directory of a vendored, registry or git `package`, or None if cargo has not downloaded it."""
    for directory in _list_vendor_directories(crate, context):
        for candidate in (directory / f"{package.name}-{package.version}", directory / package.name):
            if _read_package_table(candidate).get("version") == package.version:
                return candidate
    home = get_cargo_home(context)
    if package.source.startswith("git+"):
        checkouts = home.glob(f"git/checkouts/*/{glob.escape(package.source.partition('#')[2][:7])}*")
        return next(filter(None, (_search_package(checkout, package.name) for checkout in checkouts)), None)
    directories = home.glob(f"registry/src/*/{glob.escape(f'{package.name}-{package.version}')}/{MANIFEST_NAME}")
    return next((manifest.parent for manifest in directories), None)


def find_path_package(name: str, crate: Crate, context: Context) -> Path | None:
    """Cargo.lock omits the path of a path package, so follow the `path` keys of manifests and configuration files."""
    config_files = [file for file, _ in read_cargo_configs(crate.path, context)]
    pending_paths = [crate.manifest_path, *config_files, crate.workspace_manifest]
    visited_paths = set(pending_paths)
    for file in pending_paths:
        document = read_manifest_or_empty(file)
        if get_subtable(document, "package").get("name") == name:
            return file.parent
        base = file.parent.parent if file in config_files else file.parent
        manifests = [(base / path / MANIFEST_NAME).resolve() for path in _collect_dependency_paths(document)]
        # A dependency may inherit its paths from an enclosing workspace.
        if file not in config_files and "workspace" not in document:
            manifests += [parent / MANIFEST_NAME for parent in base.parents]
        new_paths = [path for path in dict.fromkeys(manifests) if path not in visited_paths and path.is_file()]
        visited_paths.update(new_paths)
        pending_paths += new_paths
    return None


def _collect_dependency_paths(table: TomlTable) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict) and key not in ("package", "lib", "metadata"):
            if isinstance(path := value.get("path"), str):
                yield path
            yield from _collect_dependency_paths(value)


def _list_vendor_directories(crate: Crate, context: Context) -> Iterator[Path]:
    for file, config in read_cargo_configs(crate.path, context):
        for source in get_subtable(config, "source"):
            if isinstance(path := get_subtable(config, "source", source).get("directory"), str):
                yield join_normalized(file.parent.parent, path)


def _read_package_table(directory: Path) -> TomlTable:
    return get_subtable(read_manifest_or_empty(directory / MANIFEST_NAME), "package")


def _search_package(root: Path, name: str) -> Path | None:
    """Search `root` as cargo does: recursively, except hidden directories and target directories."""
    if _read_package_table(root / "crates" / name).get("name") == name:
        return root / "crates" / name
    for _, (directory, children, files) in zip(range(_MAX_SEARCHED_DIRECTORIES), os.walk(root), strict=False):
        if MANIFEST_NAME in files and _read_package_table(Path(directory)).get("name") == name:
            return Path(directory)
        children[:] = sorted(child for child in children if child != "target" and not child.startswith("."))
    return None
