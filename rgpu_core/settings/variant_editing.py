"""Saves, copies, renames and deletes variants in a crate's Cargo.toml. The caller must rescan afterwards."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import tomli
from msgspec.structs import replace
from tomlkit.exceptions import TOMLKitError

from rgpu_core.base.errors import create_file_error, suggest_name
from rgpu_core.base.files import read_text
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.settings.device import DeviceLoader, load_device_settings
from rgpu_core.settings.layers import read_flag_layer
from rgpu_core.settings.model import DEFAULT_VARIANT, CrateSettings, Setting
from rgpu_core.settings.resolve import resolve_settings
from rgpu_core.settings.schema import DEVICE_KEYS, SETTING_KEYS, Overrides
from rgpu_core.settings.toml_edit import TomlEditor
from rgpu_core.settings.values import parse_file_name
from rgpu_core.workspace.manifest import get_subtable, parse_manifest, replace_manifest
from rgpu_core.workspace.model import Crate, KeyPath, TomlTable

_RGPU_TABLE = ("package", "metadata", "rgpu")


def save_variant(
    crate: Crate, name: str, overrides: Overrides, *, load_device: DeviceLoader, base: str | None = None
) -> None:
    """Write `overrides` to the variant `name`, creating it if necessary.

    If `base` is another variant, `name` must not exist, and starts as a copy of `base`.
    """
    with _edit_manifest(crate) as manifest:
        is_copy = base is not None and base != name
        if is_copy or name not in manifest.variant_names:
            manifest.require_unused_name(name)
        previous = manifest.get_settings(base or name) if base or name in manifest.variant_names else {}
        changes = read_flag_layer(overrides).settings
        # As an override, the device replaced these keys. In the same table, they would take precedence over it.
        replaced_keys = [key for key in DEVICE_KEYS if key not in changes] if "device" in changes else []
        if is_copy:
            copied_keys = (key for key in previous if previous[key].origin.variant and key not in replaced_keys)
            changes = {key: previous[key] for key in copied_keys} | changes
        is_crate_wide = not manifest.has_variants and name == DEFAULT_VARIANT
        if not manifest.has_variants and not is_crate_wide:
            # The first named variant would otherwise replace the implicit ones.
            for implicit_name in manifest.variant_names:
                manifest.set_values(manifest.get_table_path(implicit_name), {})
        path = _RGPU_TABLE if is_crate_wide else manifest.get_table_path(name)
        manifest.set_values(path, _convert_to_toml(changes, (previous | changes).get("device"), crate, load_device))
        for key in replaced_keys:
            manifest.remove_key((*path, key))


def copy_variant(crate: Crate, name: str, new_name: str, *, load_device: DeviceLoader) -> None:
    if new_name == name:
        raise create_file_error(crate.manifest_path, f"the variant `{name}` already exists")
    save_variant(crate, new_name, Overrides(), load_device=load_device, base=name)


def rename_variant(crate: Crate, name: str, new_name: str) -> None:
    with _edit_manifest(crate) as manifest:
        manifest.require_package_variant(name)
        if new_name != name:
            manifest.require_unused_name(new_name, ignored_name=name)
            if manifest.has_variants:
                manifest.rename_key(manifest.get_table_path(name), new_name)
            else:
                manifest.set_values(manifest.get_table_path(new_name), {})


def delete_variant(crate: Crate, name: str) -> None:
    with _edit_manifest(crate) as manifest:
        manifest.require_package_variant(name)
        if len(manifest.variant_names) == 1:
            raise create_file_error(crate.manifest_path, f"cannot delete `{name}`: it is the only variant")
        manifest.remove_key(manifest.get_table_path(name))


class _ManifestEditor:
    """Applies each change to both the text and the parsed data, so that the edited text can be verified."""

    def __init__(self, crate: Crate, text: str) -> None:
        self._crate = crate
        self.data = parse_manifest(text, crate.manifest_path)
        self.text = TomlEditor(text)
        self._origins = self.resolve_settings().origins
        self.variant_names = list(self._origins)
        self._workspace_variants = _get_variants(crate.workspace_metadata)
        package_variants = _get_variants(get_subtable(self.data, "package", "metadata"))
        self.has_variants = bool(self._workspace_variants or package_variants)

    def resolve_settings(self) -> CrateSettings:
        # The environment is empty because its values must not affect what is saved.
        return resolve_settings(replace(self._crate, metadata=get_subtable(self.data, "package", "metadata")), {})

    def get_table_path(self, name: str) -> KeyPath:
        return (*_RGPU_TABLE, _find_raw_key("variants", get_subtable(self.data, *_RGPU_TABLE)), name)

    def get_settings(self, name: str) -> dict[str, Setting]:
        self._require_variant(name)
        return {setting.key: setting for setting in self._origins[name]}

    def require_unused_name(self, name: str, ignored_name: str | None = None) -> None:
        parse_file_name(name)
        for existing_name in self.variant_names:
            if existing_name.casefold() == name.casefold() and existing_name != ignored_name:
                raise create_file_error(self._crate.manifest_path, f"the variant `{existing_name}` already exists")

    def require_package_variant(self, name: str) -> None:
        self._require_variant(name)
        if name in self._crate.builder_variants:
            message = f"the variant `{name}` is a build in the source of a builder"
            raise create_file_error(self._crate.manifest_path, message, "edit the builder")
        if name in self._workspace_variants:
            message = f"the variant `{name}` is declared by the workspace"
            raise create_file_error(self._crate.workspace_manifest, message, "edit the workspace manifest")

    def set_values(self, path: KeyPath, values: Mapping[str, object]) -> None:
        table = self.data
        for key in path:
            table = table.setdefault(key, {})
        by_raw_key = {_find_raw_key(key, table): value for key, value in values.items()}
        table.update(by_raw_key)
        self.text.set_values(path, by_raw_key)

    def remove_key(self, path: KeyPath) -> None:
        parent = get_subtable(self.data, *path[:-1])
        key = path[-1] if path[-1] in parent else _find_raw_key(path[-1], parent)
        if parent.pop(key, None) is not None:
            self.text.remove_key((*path[:-1], key))

    def rename_key(self, path: KeyPath, new_name: str) -> None:
        parent = get_subtable(self.data, *path[:-1])
        parent[new_name] = parent.pop(path[-1])
        self.text.rename_key(path, new_name)

    def _require_variant(self, name: str) -> None:
        if name not in self.variant_names:
            hint = suggest_name(name, self.variant_names)
            raise create_file_error(self._crate.manifest_path, f"no variant is named `{name}`", hint)


@contextmanager
def _edit_manifest(crate: Crate) -> Iterator[_ManifestEditor]:
    path = crate.manifest_path
    manifest = _ManifestEditor(crate, read_text(path))
    try:
        yield manifest
        text = str(manifest.text)
        is_consistent = _normalize_data(tomli.loads(text)) == _normalize_data(manifest.data)
    except tomli.TOMLDecodeError, TOMLKitError:
        is_consistent = False
    if not is_consistent:
        hint = "declare each variant under a separate [package.metadata.rgpu.variants.NAME] header"
        raise create_file_error(path, "not modified: its layout cannot be edited safely", hint)
    # Raises if the edited settings are invalid.
    manifest.resolve_settings()
    replace_manifest(path, text)


def _normalize_data(value: object) -> object:
    """Make `nan` compare equal to itself, and drop the empty `variants` table that a deletion may leave."""
    if isinstance(value, dict):
        return {key: _normalize_data(item) for key, item in value.items() if key != "variants" or item}
    return [_normalize_data(item) for item in value] if isinstance(value, list) else repr(value)


def _get_variants(metadata: TomlTable) -> TomlTable:
    table = get_subtable(metadata, "rgpu")
    return get_subtable(table, _find_raw_key("variants", table))


def _find_raw_key(key: str, table: TomlTable) -> str:
    return next((raw_key for raw_key in table if normalize_name(raw_key) == key), key)


def _convert_to_toml(
    settings: dict[str, Setting], device: Setting | None, crate: Crate, load_device: DeviceLoader
) -> TomlTable:
    """Return the table entries for `settings`. `device` is the device of the variant after the edit."""
    values = {key: setting.value for key, setting in settings.items() if SETTING_KEYS[key].is_per_variant}
    table: TomlTable = {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}
    if len(table.get("target", ())) == 1:
        [table["target"]] = table["target"]
    if device is not None:
        key, profile = load_device_settings(device, load_device)
        if "device" in table:
            is_in_workspace = Path(key).is_relative_to(crate.workspace_root)
            table["device"] = f"./{Path(os.path.relpath(key, crate.path)).as_posix()}" if is_in_workspace else key
        # A picker passes complete lists. Omit the items that the device implies.
        for name, implied_names in (("capabilities", profile.capabilities), ("extensions", profile.extensions)):
            if name in table:
                table[name] = [item for item in table[name] if item not in implied_names]
    return table
