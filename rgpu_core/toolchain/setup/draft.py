"""Changes to dependency declarations, collected in memory and returned as `ManifestEdit`s."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.diagnostics import Location, ManifestEdit
from rgpu_core.toolchain.manifest_edits import format_toml_value, get_toml_value
from rgpu_core.toolchain.setup.graph import FeatureChange, FeatureRequest
from rgpu_core.toolchain.setup.packages import GLAM, GLAM_TYPE_FEATURES_VERSION, HOST_PLATFORM, Package
from rgpu_core.toolchain.spirv_std import SPIRV_STD
from rgpu_core.toolchain.version_requirement import parse_version
from rgpu_core.workspace.attributes import evaluate_platform
from rgpu_core.workspace.manifest import get_subtable, locate_key, read_manifest
from rgpu_core.workspace.model import Crate, Dependency, KeyPath, TomlTable
from rgpu_core.workspace.scan import scan_workspace

type _EntryKey = tuple[Path, KeyPath]

_GPU_ROLES = frozenset(("shader", "gpu-lib", "shared"))
_SOURCE_KEYS = ("workspace", "package", "version", "path", "registry", "git", "rev", "tag", "branch", "optional")
_DEFAULT_FEATURES_KEYS = ("default-features", "default_features")


class ManifestDraft:
    def __init__(self, crate: Crate, context: Context) -> None:
        self._crate, self._context = crate, context
        self._entries: dict[_EntryKey, TomlTable] = {}
        self._values: dict[_EntryKey, object] = {}

    def list_edits(self) -> tuple[ManifestEdit, ...]:
        edits = []
        for (file, keys), value in (self._values | self._entries).items():
            previous_value = get_toml_value(read_manifest(file), keys)
            if isinstance(previous_value, str) and isinstance(value, dict) and value.keys() == {"version"}:
                value = value["version"]
            if value != previous_value:
                previous_text = None if previous_value is None else format_toml_value(previous_value)
                edits.append(ManifestEdit(str(file), keys, format_toml_value(value), previous_text))
        return tuple(edits)

    def locate_request(self, request: FeatureRequest) -> Location:
        """Return the line that declares the dependency's version, which is in the workspace if it is inherited."""
        if request.dependent is None or request.dependency is None:
            return locate_key(request.target.crate.manifest_path, "features", "default")
        file, keys = self._list_entry_keys(request.dependent.crate, request.dependency)[-1]
        return locate_key(file, *keys)

    def set_resolver_2(self) -> Location:
        """Return the line that selects the current resolver."""
        file = self._crate.workspace_manifest
        manifest = read_manifest(file)
        is_in_package = "workspace" not in manifest or "resolver" in get_subtable(manifest, "package")
        table = "package" if is_in_package else "workspace"
        self._values[file, (table, "resolver")] = "2"
        is_implied = "package" in manifest and "resolver" not in get_subtable(manifest, table)
        return locate_key(file, *(("package", "edition") if is_implied else (table, "resolver")))

    def change_features(self, change: FeatureChange) -> None:
        """Apply `change`, and enable its `host_features` for the CPU builds of every crate that it affects."""
        request = change.request
        if request.dependent is None or request.dependency is None:
            file, table = self._crate.manifest_path, ("package", "metadata", "rgpu")
            self._values[file, (*table, "default-features")] = False
            if change.features:
                self._values[file, (*table, "features")] = list(change.features)
            return
        crate, dependency = request.dependent.crate, request.dependency
        entry_keys = self._list_entry_keys(crate, dependency)
        entries = [self._get_entry(key) for key in entry_keys]
        original_source = copy.deepcopy(entries[-1])
        removed_features = set(request.features) - set(change.features)
        for entry in entries:
            _set_features(entry, [name for name in entry.get("features", ()) if name not in removed_features])
            key = next((key for key in _DEFAULT_FEATURES_KEYS if key in entry), None)
            if "default" in removed_features and (key or entry is entries[-1]):
                entry[key or "default-features"] = False
        _add_features(entries[-1], [name for name in change.features if name not in request.features])
        affected_declarations = [(crate, dependency)]
        if len(entries) > 1 and entries[-1] != original_source:
            affected_declarations += self._list_inheritors(crate.workspace_root, dependency.name)
        for member, declaration in affected_declarations if change.host_features else ():
            self._enable_host_features(member, declaration, change.host_features)

    def set_glam_version(self, request: FeatureRequest, glam: Package, requirement: str) -> None:
        """Also updates the manifest's other declarations of that name, because cargo requires them to agree."""
        assert request.dependent
        assert request.dependency
        crate, name = request.dependent.crate, request.dependency.name
        entry_keys = [
            key for other in crate.dependencies if other.name == name for key in self._list_entry_keys(crate, other)
        ]
        entry_keys += (key for key in self._entries if key[0] == crate.manifest_path and key[1][-1] == name)
        had_type_features, has_type_features = (
            parse_version(package.crate.version) >= GLAM_TYPE_FEATURES_VERSION for package in (request.target, glam)
        )
        for entry in map(self._get_entry, entry_keys):
            if not has_type_features:
                _set_features(entry, [feature for feature in entry.get("features", ()) if feature != "all-types"])
            if "version" in entry:
                entry["version"] = requirement
                has_defaults = all(entry.get(key) is not False for key in _DEFAULT_FEATURES_KEYS)
                if has_type_features and not had_type_features and not has_defaults:
                    _add_features(entry, ["all-types"])

    def _enable_host_features(self, crate: Crate, dependency: Dependency, features: Sequence[str]) -> None:
        entry = self._get_entry(self._list_entry_keys(crate, dependency)[0])
        is_gpu_crate = all(member.path != crate.path or _GPU_ROLES & {*member.roles} for member in self._members)
        is_host_only = dependency.platform and evaluate_platform(dependency.platform, "spirv") is False
        # spirv-std enables glam's `std` on the CPU.
        has_spirv_std = any(other.package == SPIRV_STD and not other.optional for other in crate.dependencies)
        if dependency.kind != "normal" or is_host_only or not is_gpu_crate:
            _add_features(entry, features)
        elif not dependency.platform and not (dependency.package == GLAM and has_spirv_std):
            host_entry = self._get_entry(
                (crate.manifest_path, ("target", HOST_PLATFORM, "dependencies", dependency.name))
            )
            if not host_entry:
                host_entry |= {key: entry[key] for key in (*_SOURCE_KEYS, *_DEFAULT_FEATURES_KEYS) if key in entry}
            _add_features(host_entry, features)

    @cached_property
    def _members(self) -> Sequence[Crate]:
        return scan_workspace(self._crate.workspace_root, self._context).crates

    def _list_inheritors(self, workspace_root: Path, name: str) -> Iterator[tuple[Crate, Dependency]]:
        for member in self._members:
            for dependency in member.dependencies if member.workspace_root == workspace_root else ():
                if dependency.name == name and len(self._list_entry_keys(member, dependency)) > 1:
                    yield member, dependency

    def _list_entry_keys(self, crate: Crate, dependency: Dependency) -> list[_EntryKey]:
        """Return the crate's entry, followed by the workspace's entry if it is inherited."""
        manifest = read_manifest(crate.manifest_path)
        platform = ("target", dependency.platform) if dependency.platform else ()
        prefixes = ("",) if dependency.kind == "normal" else (f"{dependency.kind}-", f"{dependency.kind}_")
        paths = [(*platform, f"{prefix}dependencies", dependency.name) for prefix in prefixes]
        keys = next(path for path in paths if get_toml_value(manifest, path) is not None)
        inherited_key = (crate.workspace_manifest, ("workspace", "dependencies", dependency.name))
        return [(crate.manifest_path, keys), *[inherited_key] * ("workspace" in get_subtable(manifest, *keys))]

    def _get_entry(self, key: _EntryKey) -> TomlTable:
        if key not in self._entries:
            value = get_toml_value(read_manifest(key[0]), key[1]) or {}
            self._entries[key] = dict(value) if isinstance(value, dict) else {"version": value}
        return self._entries[key]


def _set_features(entry: TomlTable, features: list[str]) -> None:
    if features:
        entry["features"] = features
    elif entry.get("features"):
        del entry["features"]


def _add_features(entry: TomlTable, features: Sequence[str]) -> None:
    _set_features(entry, list(dict.fromkeys([*entry.get("features", ()), *features])))
