"""Reads the setting layers of a crate from its manifests, its builder, the environment and flags, and merges them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.base.files import read_text
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.settings.model import DEFAULT_VARIANT, Setting
from rgpu_core.settings.origin import FLAG_ORIGIN, SettingOrigin, create_setting_error
from rgpu_core.settings.schema import DEVICE_KEYS, SETTING_KEYS, VALIDATOR_OPTIONS, Overrides
from rgpu_core.settings.values import parse_file_name
from rgpu_core.workspace.manifest import find_key_line
from rgpu_core.workspace.model import BuilderSetting, Crate, KeyPath, TomlTable

type SettingsByKey = dict[str, Setting]

# Backend options that have an equivalent setting: its key, and its value if the option takes no argument.
_BACKEND_OPTIONS: dict[str, tuple[str, bool | None]] = {
    "--no-spirv-opt": ("optimise", False),
    "--no-spirv-val": ("validate", False),
    "--preserve-bindings": ("preserve-bindings", True),
    "--spirv-metadata": ("spirv-metadata", None),
    "--abort-strategy": ("shader-panic-strategy", None),
    "--module-output": ("multimodule", None),
    **{f"--{option}": (option, True) for option in VALIDATOR_OPTIONS},
}
MAX_VARIANTS = 256

_CODEGEN_ARGS_VARIABLE = "RUSTGPU_CODEGEN_ARGS"
_SUBTABLES = ("variants", "rule", "tools", "runs")
_CANONICAL_TABLE_NAMES = {"rgpu": "rgpu", "rgpu-tui": "rgpu", "rust-gpu": "rust-gpu"}
_MISPLACED_HEADER = r"(?m)^\[((?:package\.|workspace\.|metadata\.)?(rgpu|rust-gpu)(?:\.[\w.-]+)?)\]"


class RuleDeclaration(Struct, frozen=True):
    """An unvalidated entry of the `rule` or `tools` table."""

    kind: str
    name: str
    value: object
    origin: SettingOrigin


class SettingsLayer(Struct, frozen=True):
    settings: SettingsByKey
    # The variant that the layer applies to, and the origin of its table. None applies to all variants.
    variant: str | None = None
    origin: SettingOrigin | None = None
    declarations: tuple[RuleDeclaration, ...] = ()
    # The keys that a builder sets to values that are known only at run time.
    unresolved: dict[str, BuilderSetting] = {}


def parse_setting(key: str, value: object, origin: SettingOrigin) -> Setting:
    try:
        return Setting(key, SETTING_KEYS[key].parse(value), origin)
    except InputError as error:
        table = f" in {origin.source}" if origin.layer in ("workspace", "package") else ""
        raise create_setting_error(origin, f"`{key}`{table}: {error.message}", error.hint) from None


def read_flag_layer(overrides: Overrides) -> SettingsLayer:
    values = {name.replace("_", "-"): value for name, value in asdict(overrides).items() if value is not None}
    return SettingsLayer({key: parse_setting(key, value, FLAG_ORIGIN) for key, value in values.items()})


def merge_layers(layers: Sequence[SettingsLayer]) -> SettingsByKey:
    extra_args_layer = next((layer for layer in reversed(layers) if "extra-args" in layer.settings), None)
    merged_settings: SettingsByKey = {}
    for layer in layers:
        if "device" in layer.settings:
            merged_settings = {key: setting for key, setting in merged_settings.items() if key not in DEVICE_KEYS}
        device = merged_settings.get("device")
        # The device of a workspace variant takes precedence over the package's settings for all variants.
        keeps_device = device and device.origin.variant and not layer.variant and "device" not in layer.settings
        merged_settings |= {
            key: setting
            for key, setting in layer.settings.items()
            if not (keeps_device and key in DEVICE_KEYS and setting.origin.layer == "package")
        }
        if layer is extra_args_layer:
            merged_settings |= _split_extra_args(layer.settings["extra-args"])
    return merged_settings


def _split_extra_args(extra_args: Setting) -> SettingsByKey:
    """Convert the arguments in `extra_args` that have an equivalent setting, and keep the rest as `extra-args`."""
    assert isinstance(extra_args.value, tuple)
    settings, remaining_arguments = {}, []
    arguments = iter(" ".join(extra_args.value).split())
    for argument in arguments:
        option, _, inline_value = argument.partition("=")
        if option not in _BACKEND_OPTIONS:
            remaining_arguments.append(argument)
            continue
        key, implied_value = _BACKEND_OPTIONS[option]
        value: object = (inline_value or next(arguments, "")) if implied_value is None else implied_value
        if key == "multimodule":
            if value not in ("single", "multiple"):
                raise create_setting_error(extra_args.origin, f"`{option}` takes `single` or `multiple`")
            value = value == "multiple"
        settings[key] = parse_setting(key, value, extra_args.origin)
    return settings | {"extra-args": Setting("extra-args", tuple(remaining_arguments), extra_args.origin)}


def read_crate_layers(
    crate: Crate, environment: Mapping[str, str], overrides: Overrides
) -> tuple[list[SettingsLayer], list[str]]:
    """Return the layers (by precedence: default, builder, workspace, package, environment, flags) and variant names."""
    layers = [
        *_ManifestReader("workspace", crate.workspace_manifest).read_layers(crate.workspace_metadata),
        *_ManifestReader("package", crate.manifest_path).read_layers(crate.metadata),
    ]
    if (arguments := environment.get(_CODEGEN_ARGS_VARIABLE)) is not None:
        origin = SettingOrigin("flag", _CODEGEN_ARGS_VARIABLE)
        layers.append(SettingsLayer({"extra-args": parse_setting("extra-args", arguments.split(), origin)}))
    layers.append(read_flag_layer(overrides))
    names = _collect_variant_names(layers)
    # The default target is a layer, so that a device can replace it.
    target = parse_setting("target", SETTING_KEYS["target"].default, SettingOrigin("default", "the default"))
    builder_layers = _read_builder_layers(crate, layers, names)
    names = list(dict.fromkeys([*filter(None, (layer.variant for layer in builder_layers)), *names]))
    return [SettingsLayer({"target": target}), *builder_layers, *layers], names or [DEFAULT_VARIANT]


def _read_builder_layers(crate: Crate, higher_layers: Sequence[SettingsLayer], names: list[str]) -> list[SettingsLayer]:
    """Several builds are variants, unless the manifests declare variants and none of `names` is one of theirs."""
    base_layers = [layer for layer in higher_layers if layer.variant is None]
    manifest_keys = {key for layer in base_layers for key, item in layer.settings.items() if item.origin.file}
    # Skipping these keys allows an unsupported value in a builder to be overridden.
    overridden_keys = {key for layer in base_layers for key in layer.settings}
    values_by_build = {
        name: {(setting.key, repr(setting.value)) for setting in settings if setting.key not in manifest_keys}
        for name, settings in crate.builder_variants.items()
    }
    shared_values = set.intersection(*values_by_build.values()) if values_by_build else set()
    if all(values == shared_values for values in values_by_build.values()):
        return [_convert_builder_settings(crate.builder_settings, overridden_keys)]
    shared_settings = [
        setting for setting in crate.builder_settings if (setting.key, repr(setting.value)) in shared_values
    ]
    layers = [_convert_builder_settings(shared_settings, overridden_keys)]
    has_own_variants = bool(names) and crate.builder_variants.keys().isdisjoint(names)
    for name, settings in crate.builder_variants.items():
        distinct_settings = [setting for setting in settings if (setting.key, repr(setting.value)) not in shared_values]
        if has_own_variants:
            layers.append(
                _convert_builder_settings([replace(item, value=None) for item in distinct_settings], overridden_keys)
            )
        else:
            layers.append(_convert_builder_settings(distinct_settings, overridden_keys, name))
    return layers


def _convert_builder_settings(
    settings: Iterable[BuilderSetting], overridden_keys: set[str], variant: str | None = None
) -> SettingsLayer:
    layer = SettingsLayer({}, variant)
    for setting in settings:
        if setting.key not in overridden_keys:
            file, line = Path(setting.location.file), setting.location.line
            origin = SettingOrigin("builder", "the builder", file, line, variant=variant is not None)
            if setting.key not in SETTING_KEYS:
                hint = suggest_name(setting.key, SETTING_KEYS)
                raise create_setting_error(origin, f"unknown key `{setting.key}`", hint)
            if setting.value is None:
                layer.unresolved[setting.key] = setting
            else:
                layer.settings[setting.key] = parse_setting(setting.key, setting.value, origin)
    return layer


def _collect_variant_names(layers: list[SettingsLayer]) -> list[str]:
    """Reject names that differ only in case, since they become directories and many file systems ignore case."""
    names: dict[str, str] = {}
    for layer in layers:
        if layer.variant and layer.origin:
            previous = names.setdefault(layer.variant.casefold(), layer.variant)
            if previous != layer.variant:
                message = f"the variants `{previous}` and `{layer.variant}` differ only in case"
                raise create_setting_error(layer.origin, message)
    return list(names.values())


class _ManifestReader:
    def __init__(self, section: Literal["workspace", "package"], manifest: Path) -> None:
        self._section, self._manifest = section, manifest
        self._text = read_text(manifest)

    def read_layers(self, metadata: TomlTable) -> list[SettingsLayer]:
        self._check_table_names(metadata)
        return [*self._read_cargo_gpu(metadata.get("rust-gpu", {})), *self._read_rgpu(metadata.get("rgpu", {}))]

    def _check_table_names(self, metadata: TomlTable) -> None:
        """Reject a misspelled or misplaced settings table, which would otherwise be silently ignored."""
        for name in metadata:
            if (expected := _CANONICAL_TABLE_NAMES.get(normalize_name(name), name)) != name:
                message = f"{self._format_header(name)} is not a recognized table"
                hint = f"rename it to {self._format_header(expected)}"
                raise create_setting_error(self._create_origin((name,)), message, hint)
        if match := "gpu" in self._text and re.search(_MISPLACED_HEADER, self._text):
            header, tool = match.groups()
            origin = SettingOrigin(self._section, header, self._manifest, self._text.count("\n", 0, match.start()) + 1)
            hint = f"move it under [package.metadata.{tool}] or [workspace.metadata.{tool}]"
            raise create_setting_error(origin, f"[{header}] is not a recognized table", hint)

    def _read_cargo_gpu(self, table: object) -> Iterator[SettingsLayer]:
        for name, raw_name, subtable in self._iter_entries(table, ("rust-gpu",)):
            if name not in ("build", "install"):
                raise self._create_key_error(("rust-gpu",), raw_name, ["build", "install"])
            valid_keys = [key for key, schema in SETTING_KEYS.items() if schema.cargo_gpu_table == name]
            yield self._read_layer(subtable, ("rust-gpu", raw_name), valid_keys)

    def _read_rgpu(self, table: object) -> Iterator[SettingsLayer]:
        valid_keys = [key for key, schema in SETTING_KEYS.items() if schema.scope != "cargo-gpu"]
        yield self._read_layer(table, ("rgpu",), [*valid_keys, *_SUBTABLES])
        for name, raw_name, subtable in self._iter_entries(table, ("rgpu",)):
            path = ("rgpu", raw_name)
            if name == "variants":
                yield from self._read_variants(subtable, path)
            elif name in ("rule", "tools"):
                normalize_key = normalize_name if name == "rule" else str.casefold
                declarations = tuple(
                    RuleDeclaration(name, normalize_key(key), value, self._create_origin(path, key))
                    for key, value in self._require_table(subtable, path).items()
                )
                yield SettingsLayer({}, declarations=declarations)
            elif name in ("rules", "sources", "runs") and self._section == "workspace":
                message = f"`{raw_name}` does not belong in [workspace.metadata.rgpu], but in [package.metadata.rgpu]"
                raise create_setting_error(self._create_origin(("rgpu",), raw_name), message, "set it for each crate")

    def _read_variants(self, table: object, path: KeyPath) -> Iterator[SettingsLayer]:
        variants = self._require_table(table, path)
        if len(variants) > MAX_VARIANTS:
            raise create_setting_error(self._create_origin(path), f"more than {MAX_VARIANTS} variants")
        valid_keys = [key for key, schema in SETTING_KEYS.items() if schema.is_per_variant]
        for name, variant in variants.items():
            origin = self._create_origin((*path, name))
            if not isinstance(variant, dict) and normalize_name(name) in SETTING_KEYS:
                raise self._create_key_error(path, name, [])
            try:
                parse_file_name(name)
            except InputError as error:
                raise create_setting_error(origin, f"invalid variant name: {error.message}", error.hint) from None
            yield SettingsLayer(self._read_layer(variant, (*path, name), valid_keys).settings, name, origin)

    def _read_layer(self, table: object, path: KeyPath, valid_keys: list[str]) -> SettingsLayer:
        settings = {}
        for key, raw_key, value in self._iter_entries(table, path):
            if key not in valid_keys:
                raise self._create_key_error(path, raw_key, valid_keys)
            if key in SETTING_KEYS:
                settings[key] = parse_setting(key, value, self._create_origin(path, raw_key))
        return SettingsLayer(settings)

    def _require_table(self, table: object, path: KeyPath) -> TomlTable:
        if not isinstance(table, dict):
            raise create_setting_error(self._create_origin(path), f"{self._format_header(*path)} must be a table")
        return table

    def _iter_entries(self, table: object, path: KeyPath) -> Iterator[tuple[str, str, object]]:
        """Yield the normalized key, the key as written, and the value of each entry."""
        raw_keys: dict[str, str] = {}
        for raw_key, value in self._require_table(table, path).items():
            key = normalize_name(raw_key)
            if raw_keys.setdefault(key, raw_key) != raw_key:
                message = f"{self._format_header(*path)} sets both `{raw_keys[key]}` and `{raw_key}`"
                raise create_setting_error(self._create_origin(path, raw_key), message, "remove the duplicate key")
            yield key, raw_key, value

    def _create_key_error(self, path: KeyPath, raw_key: str, valid_keys: list[str]) -> InputError:
        key, origin = normalize_name(raw_key), self._create_origin(path, raw_key)
        schema = SETTING_KEYS.get(key)
        tables = {
            "rust-gpu": key in ("build", "install"),
            f"rust-gpu.{schema and schema.cargo_gpu_table}": schema and schema.cargo_gpu_table,
            "rgpu": key in _SUBTABLES or (schema and schema.scope != "cargo-gpu"),
            "rgpu.variants.NAME": schema and schema.is_per_variant,
        }
        if headers := " or ".join(self._format_header(table) for table, is_valid in tables.items() if is_valid):
            message = f"`{raw_key}` does not belong in {origin.source}, but in {headers}"
            return create_setting_error(origin, message, "move the key to that table")
        hint = suggest_name(key, valid_keys) or suggest_name(key, SETTING_KEYS) or f"use {', '.join(valid_keys)}"
        return create_setting_error(origin, f"unknown key `{raw_key}` in {origin.source}", hint)

    def _format_header(self, *path: str) -> str:
        return f"[{'.'.join((self._section, 'metadata', *path))}]"

    def _create_origin(self, path: KeyPath, *key: str) -> SettingOrigin:
        line = find_key_line(self._text, self._section, "metadata", *path, *key)
        return SettingOrigin(self._section, self._format_header(*path), self._manifest, line, variant=len(path) > 2)
