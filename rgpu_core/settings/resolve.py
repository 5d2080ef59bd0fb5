"""Converts the merged settings of a crate to variants and their compile and link options."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.settings.device import DeviceLoader, apply_device
from rgpu_core.settings.layers import SettingsByKey, SettingsLayer, merge_layers, read_crate_layers, read_flag_layer
from rgpu_core.settings.model import AUTO, CompileOptions, CrateSettings, InstallOptions, LinkOptions, Variant
from rgpu_core.settings.origin import create_setting_error
from rgpu_core.settings.schema import DEVICE_KEYS, SETTING_KEYS, VALIDATOR_OPTIONS, Overrides, SettingValues
from rgpu_core.settings.values import parse_metadata_level, parse_names, parse_panic_strategy, parse_targets
from rgpu_core.spirv.targets import parse_target
from rgpu_core.workspace.model import Crate
from rgpu_core.workspace.paths import join_normalized
lazy from rgpu_core.settings.rules import resolve_rules


def resolve_settings(crate: Crate, environment: Mapping[str, str], overrides: Overrides | None = None) -> CrateSettings:
    """Resolve the settings of `crate`. A variant that has a `device` is incomplete until `apply_devices`."""
    crate.raise_if_unreadable()
    layers, names = read_crate_layers(crate, environment, overrides or Overrides())
    by_variant = {name: merge_layers([layer for layer in layers if layer.variant in (None, name)]) for name in names}
    _reject_unresolved_keys(crate, layers, by_variant)
    base = merge_layers([layer for layer in layers if layer.variant is None])
    values = _collect_values(base)
    declarations = [declaration for layer in layers for declaration in layer.declarations]
    reasons = ((key, SETTING_KEYS[key].ignore_reason) for key, setting in base.items() if setting.value)
    return CrateSettings(
        variants=tuple(variant for name in by_variant for variant in _create_variants(name, by_variant[name], crate)),
        output_dir=_resolve_path(base, "output-dir"),
        manifest_file=str(values.manifest_file),
        bindings=_resolve_path(base, "bindings"),
        watch=bool(values.watch),
        install=InstallOptions(
            backend_version=values.spirv_builder_version,
            backend_source=values.spirv_builder_version and values.spirv_builder_source,
            backend_path=_resolve_path(base, "rustc-codegen-spirv-location"),
            rebuild_backend=bool(values.rebuild_codegen),
        ),
        rules=resolve_rules(base.get("rules"), declarations) if values.rules or declarations else (),
        sources=values.sources or (),
        origins={name: tuple(filter(None, map(by_variant[name].get, SETTING_KEYS))) for name in names},
        notes=tuple(f"`{key}` ({base[key].origin}) has no effect: {reason}" for key, reason in reasons if reason),
        warnings=tuple(_iter_warnings(base)),
    )


def resolve_crates(
    crates: Sequence[Crate], environment: Mapping[str, str], overrides: Overrides
) -> list[CrateSettings]:
    """As in cargo, each of `overrides.features` applies to the crates that have it, and is an error if none does."""
    if overrides.features is None:
        return [resolve_settings(crate, environment, overrides) for crate in crates]
    requested = parse_names(read_flag_layer(Overrides(features=overrides.features)).settings["features"].value)
    unknown = {feature for feature in requested if not any(_has_feature(crate, feature) for crate in crates)}
    results = []
    for crate in crates:
        features = tuple(feature for feature in requested if feature in unknown or _has_feature(crate, feature))
        results.append(resolve_settings(crate, environment, replace(overrides, features=features)))
    return results


def resolve_link_options(overrides: Overrides, load_device: DeviceLoader) -> LinkOptions:
    """Return the options for linking a module file. Unset device keys keep the values that the module declares."""
    settings = merge_layers([read_flag_layer(overrides)])
    link, *other_targets = _create_link_options(_collect_values(settings))
    if other_targets:
        raise InputError("a module file can be linked for only one target at a time")
    return apply_device(Variant(link=link), settings, load_device).link


def _reject_unresolved_keys(crate: Crate, layers: list[SettingsLayer], variants: dict[str, SettingsByKey]) -> None:
    """A default in place of a builder's run-time value would give a module that the host does not expect."""

    def is_stated(key: str, settings: SettingsByKey) -> bool:
        if key in DEVICE_KEYS and "device" in settings:
            return True
        return key in settings and settings[key].origin.layer not in ("default", "builder")

    unresolved_settings = {
        key: setting
        for layer in layers
        for key, setting in layer.unresolved.items()
        if not all(is_stated(key, settings) for name, settings in variants.items() if layer.variant in (None, name))
    }
    if not unresolved_settings:
        return
    first_setting, keys = next(iter(unresolved_settings.values())), ", ".join(f"`{key}`" for key in unresolved_settings)
    message, hint = f"the builder of {crate.name} has no single static value for {keys}", f"set {keys}"
    if first_setting.unknown_callee:
        message = (
            f"the settings of {crate.name} cannot be read, "
            f"because its builder passes through {first_setting.unknown_callee}"
        )
        hint = f"set {keys} and the builder's other settings"
    hint += f" under [package.metadata.rgpu] in {crate.manifest_path}"
    raise InputError(f"{first_setting.location}: {message}", hint=hint, location=first_setting.location)


def _iter_warnings(base: SettingsByKey) -> Iterator[str]:
    if (source := base.get("spirv-builder-source")) and "spirv-builder-version" not in base:
        yield f"`{source.key}` ({source.origin}) has no effect without `spirv-builder-version`, the commit to build"


def _collect_values(settings: SettingsByKey) -> SettingValues:
    """Apply the schema's defaults to `settings`. Unset device keys remain None."""
    defaults = {name: key.default for name, key in SETTING_KEYS.items() if name not in DEVICE_KEYS}
    fields: dict[str, Any] = defaults | {name: setting.value for name, setting in settings.items()}
    return SettingValues(**{name.replace("-", "_"): value for name, value in fields.items()})


def _resolve_path(settings: SettingsByKey, key: str) -> Path | None:
    setting = settings.get(key)
    return join_normalized(setting.origin.base_directory, str(setting.value)) if setting else None


def _create_link_options(values: SettingValues) -> list[LinkOptions]:
    """Return the options for each target."""
    link = LinkOptions(
        capabilities=None if values.capabilities is None else frozenset(values.capabilities) - {AUTO},
        auto=AUTO in (values.capabilities or ()),
        extensions=None if values.extensions is None else frozenset(values.extensions),
        polyfills=frozenset(values.polyfills or ()),
        entry_points=values.entry_points or (),
        multimodule=bool(values.multimodule),
        preserve_bindings=bool(values.preserve_bindings),
        metadata=parse_metadata_level(values.spirv_metadata),
        validator=tuple(option for option in VALIDATOR_OPTIONS if getattr(values, option.replace("-", "_"))),
        optimise=bool(values.optimise),
        validate=bool(values.validate),
        repair=bool(values.repair),
        wide_instructions=bool(values.wide_instructions),
    )
    if values.target is None:
        return [link]
    return [replace(link, target=parse_target(name)) for name in parse_targets(values.target)]


def _create_variants(name: str, settings: SettingsByKey, crate: Crate) -> list[Variant]:
    values = _collect_values(settings)
    for feature in values.features or ():
        if not _has_feature(crate, feature):
            hint = suggest_name(feature, _list_features(crate))
            raise create_setting_error(settings["features"].origin, f"`{crate.name}` has no feature `{feature}`", hint)
    options = CompileOptions(
        features=tuple(sorted({feature.removeprefix(f"{crate.name}/") for feature in values.features or ()})),
        default_features=bool(values.default_features),
        release=bool(values.release),
        panic_strategy=parse_panic_strategy(values.shader_panic_strategy),
        deny_warnings=bool(values.deny_warnings),
        extra_args=values.extra_args or (),
        target_dir=Path(values.target_dir_path) if values.target_dir_path else None,
    )
    extensions = ("SPV_KHR_non_semantic_info",) if options.panic_strategy.startswith("debug-printf") else ()
    values = replace(values, capabilities=values.capabilities or (), extensions=(values.extensions or ()) + extensions)
    variant = Variant(
        name=name,
        link=LinkOptions(),
        compile=options,
        device=values.device,
        max_bytes=values.max_bytes,
        max_registers=values.max_registers,
        max_spills=values.max_spills,
        gpus=values.gpus or (),
    )
    return [replace(variant, link=link) for link in _create_link_options(values)]


def _list_features(crate: Crate) -> list[str]:
    return ["default", *crate.features, *(dependency.name for dependency in crate.dependencies if dependency.optional)]


def _has_feature(crate: Crate, feature: str) -> bool:
    package, slash, _ = feature.partition("/")
    if slash:
        return package.removesuffix("?") in (crate.name, *(dependency.name for dependency in crate.dependencies))
    return feature in _list_features(crate)
