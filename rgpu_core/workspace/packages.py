"""Converts a manifest to a `Crate` without roles: workspace inheritance, targets and dependencies."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Struct

from rgpu_core.base.errors import InputError, create_file_error
from rgpu_core.workspace.attributes import evaluate_platform
from rgpu_core.workspace.manifest import MANIFEST_NAME, get_subtable
from rgpu_core.workspace.model import Crate, Dependency, DependencyKind, TomlTable
from rgpu_core.workspace.patches import DependencyPatches
from rgpu_core.workspace.paths import join_normalized
from rgpu_core.workspace.scan_cache import ScanCache

_DEPENDENCY_TABLES: dict[str, DependencyKind] = {
    "dependencies": "normal",
    "build-dependencies": "build",
    "build_dependencies": "build",
    "dev-dependencies": "dev",
    "dev_dependencies": "dev",
}


class _PackageTable(Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    version: str | TomlTable = "0.0.0"
    edition: str | TomlTable = "2015"
    build: str | bool | None = None
    autolib: bool = True
    autobins: bool = True


class _TargetTable(Struct, rename="kebab"):
    name: str | None = None
    path: str | None = None
    crate_type: tuple[str, ...] = ()
    proc_macro: bool = False


class _ManifestTable(Struct):
    package: _PackageTable
    lib: TomlTable | None = None
    bin: tuple[_TargetTable, ...] = ()
    features: dict[str, tuple[str, ...]] = {}
    target: dict[str, TomlTable] = {}


class _DependencyTable(Struct, rename="kebab"):
    package: str | None = None
    version: str | None = None
    path: str | None = None
    registry: str | None = None
    git: str | None = None
    rev: str | None = None
    tag: str | None = None
    branch: str | None = None
    optional: bool = False
    default_features: bool | None = None
    features: tuple[str, ...] = ()
    workspace: bool = False


class WorkspaceRoot(Struct, frozen=True):
    directory: Path
    manifest: TomlTable
    patches: DependencyPatches


def read_package(directory: Path, table: TomlTable, root: WorkspaceRoot, cache: ScanCache | None = None) -> Crate:
    cache = cache or ScanCache()
    manifest_path = directory / MANIFEST_NAME
    try:
        manifest = msgspec.convert(table, _ManifestTable)
        package = manifest.package
        lib = msgspec.convert(_hyphenate_keys(manifest.lib or {}), _TargetTable)
        lib_path = join_normalized(directory, lib.path or "src/lib.rs")
        has_lib = manifest.lib is not None or (package.autolib and cache.is_file(lib_path))
        build_script = join_normalized(directory, package.build if isinstance(package.build, str) else "build.rs")
        return Crate(
            name=package.name,
            version=_resolve_inherited_value("version", package.version, root.manifest),
            path=directory,
            manifest_path=manifest_path,
            workspace_root=root.directory,
            edition=_resolve_inherited_value("edition", package.edition, root.manifest),
            unifies_features=_has_resolver_1(root.manifest),
            has_path_overrides=root.patches.has_path_overrides,
            lib_name=(lib.name or package.name).replace("-", "_") if has_lib else None,
            lib_path=lib_path if has_lib else None,
            proc_macro=lib.proc_macro or "proc-macro" in lib.crate_type,
            build_script=build_script if package.build is not False and cache.is_file(build_script) else None,
            binaries=_find_binaries(directory, manifest, cache),
            features=manifest.features,
            dependencies=tuple(
                _resolve_dependency(name, entry, kind, platform, directory, root)
                for platform, tables in ((None, table), *manifest.target.items())
                for key, kind in _DEPENDENCY_TABLES.items()
                for name, entry in get_subtable(tables, key).items()
            ),
            metadata=get_subtable(table, "package", "metadata"),
            workspace_metadata=get_subtable(root.manifest, "workspace", "metadata"),
        )
    except (msgspec.ValidationError, InputError) as error:
        raise create_file_error(manifest_path, str(error).replace("`$.", "`")) from error


def _hyphenate_keys(table: TomlTable) -> TomlTable:
    """Editions before 2024 also accept `default_features`, `crate_type` and `proc_macro`."""
    return {key.replace("_", "-"): value for key, value in table.items()}


def _resolve_inherited_value(key: str, value: str | TomlTable, root_manifest: TomlTable) -> str:
    resolved_value = value if isinstance(value, str) else get_subtable(root_manifest, "workspace", "package").get(key)
    if not isinstance(resolved_value, str):
        raise InputError(f"`{key}` is inherited, but [workspace.package] does not set it")
    return resolved_value


def _has_resolver_1(root_manifest: TomlTable) -> bool:
    workspace, package = get_subtable(root_manifest, "workspace"), get_subtable(root_manifest, "package")
    if resolver := workspace.get("resolver") or package.get("resolver"):
        return bool(resolver == "1")
    if isinstance(edition := package.get("edition", "2015"), dict):
        edition = get_subtable(workspace, "package").get("edition")
    return edition in ("2015", "2018")


def _find_binaries(directory: Path, manifest: _ManifestTable, cache: ScanCache) -> tuple[Path, ...]:
    paths = [join_normalized(directory, target.path) for target in manifest.bin if target.path]
    if manifest.package.autobins or any(target.path is None for target in manifest.bin):
        paths.append(directory / "src/main.rs")
        paths += cache.query_path(_list_binary_roots, directory / "src/bin")
    return tuple(filter(cache.is_file, dict.fromkeys(paths)))


def _list_binary_roots(directory: Path) -> list[Path]:
    return sorted((*directory.glob("*.rs"), *directory.glob("*/main.rs"))) if directory.is_dir() else []


def _parse_dependency(name: str, entry: object) -> _DependencyTable:
    if isinstance(entry, str):
        return _DependencyTable(version=entry)
    try:
        return msgspec.convert(_hyphenate_keys(entry) if isinstance(entry, dict) else entry, _DependencyTable)
    except msgspec.ValidationError as error:
        raise InputError(f"dependency `{name}`: {error}") from error


def _resolve_dependency(
    name: str, entry: object, kind: DependencyKind, platform: str | None, directory: Path, root: WorkspaceRoot
) -> Dependency:
    if platform:
        # Validate the expression now, so that the error is attributed to this crate and not to the graph traversal.
        evaluate_platform(platform, "host")
    declaration = source = _parse_dependency(name, entry)
    if declaration.workspace:
        workspace_dependencies = get_subtable(root.manifest, "workspace", "dependencies")
        if name not in workspace_dependencies:
            raise InputError(f"dependency `{name}` is inherited, but [workspace.dependencies] does not list it")
        source, directory = _parse_dependency(name, workspace_dependencies[name]), root.directory
    package = source.package or name
    if source.path is None:
        path = root.patches.get_directory(source.git or source.registry, package)
    else:
        path = join_normalized(directory, source.path)
    references = (("rev", source.rev), ("tag", source.tag), ("branch", source.branch))
    return Dependency(
        name=name,
        package=package,
        kind=kind,
        platform=platform,
        version=source.version,
        path=path,
        patched=path is not None and source.path is None,
        git=source.git,
        git_reference=next(((key, value) for key, value in references if value), None),
        optional=declaration.optional,
        # A member can re-enable the default features, but cannot disable them.
        default_features=source.default_features is not False or declaration.default_features is True,
        features=tuple(dict.fromkeys(source.features + declaration.features)),
    )
