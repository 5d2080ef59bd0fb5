"""The device step, which completes resolved settings from device profiles.

The caller supplies the loader, because loading the `local` profile may have to query the GPU.
"""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from rgpu_core.base.errors import InputError
from rgpu_core.settings.model import POLYFILLS, CrateSettings, Setting, Variant
from rgpu_core.settings.origin import create_setting_error
lazy from rgpu_core.devices.derived_settings import derive_device_settings
lazy from rgpu_core.devices.loading import resolve_device_key
lazy from rgpu_core.devices.model import DeviceProfile, DeviceSettings

# Takes a result of `resolve_device_key`.
type DeviceLoader = Callable[[str], DeviceProfile]


def apply_devices(settings: CrateSettings, load_device: DeviceLoader) -> CrateSettings:
    variants = (
        apply_device(variant, {setting.key: setting for setting in settings.origins[variant.name]}, load_device)
        for variant in settings.variants
    )
    return replace(settings, variants=tuple(variants))


def apply_device(variant: Variant, settings: Mapping[str, Setting], load_device: DeviceLoader) -> Variant:
    """Merge the device in `settings`, if any, into the link options. An explicitly allowed width is not polyfilled."""
    if "device" not in settings:
        return variant
    key, device = load_device_settings(settings["device"], load_device)
    link = variant.link
    allowed_capabilities = link.capabilities or frozenset()
    target = link.target or device.target
    supports_wide_instructions = device.wide_instructions and target.family != "naga"
    link = replace(
        link,
        target=target,
        capabilities=allowed_capabilities | device.capabilities,
        extensions=(link.extensions or frozenset()) | device.extensions,
        polyfills=link.polyfills | {name for name in device.polyfills if POLYFILLS[name] not in allowed_capabilities},
        fallback_polyfills=device.fallback_polyfills,
        lower_memory_model=device.lower_memory_model,
        lower_for_webgpu=device.lower_for_webgpu,
        wide_instructions=link.wide_instructions if "wide-instructions" in settings else supports_wide_instructions,
    )
    return replace(variant, link=link, device=key)


def load_device_settings(setting: Setting, load_device: DeviceLoader) -> tuple[str, DeviceSettings]:
    """Return the key of the device that `setting` names, and the settings derived from its profile."""
    try:
        key = resolve_device_key(str(setting.value), setting.origin.base_directory)
        return key, derive_device_settings(load_device(key))
    except InputError as error:
        raise create_setting_error(setting.origin, error.message, error.hint) from None
