"""Derives link settings from a device profile."""

from collections.abc import Iterable

from rgpu_core.devices import wgpu
from rgpu_core.devices.model import DeviceProfile, DeviceSettings
from rgpu_core.devices.requirements import (
    LAYOUT_FEATURES,
    get_capability_requirements,
    get_extension_requirement,
    get_feature_requirement,
)
from rgpu_core.devices.rules import REGISTRY_RULES
from rgpu_core.spirv.grammar import CAPABILITIES, EXTENSIONS, expand_implied_capabilities
from rgpu_core.spirv.targets import VULKAN_1_1, VULKAN_1_1_SPV_1_4, VULKAN_TARGETS, Target

# For each polyfill: its name, the arithmetic capability, and the capabilities for host-visible storage.
_INTEGER_WIDTHS = (
    ("int8", "Int8", {"StorageBuffer8BitAccess", "UniformAndStorageBuffer8BitAccess", "StoragePushConstant8"}),
    ("int16", "Int16", {"StorageBuffer16BitAccess", "UniformAndStorageBuffer16BitAccess", "StoragePushConstant16"}),
    ("int64", "Int64", set[str]()),
)


def derive_device_settings(device: DeviceProfile) -> DeviceSettings:
    # Versions after Vulkan 1.1 add instructions, such as OpCopyLogical, that wgpu's translator does not support.
    target, capabilities, extensions = VULKAN_1_1, wgpu.CAPABILITIES, wgpu.EXTENSIONS
    if not device.uses_wgpu:
        target = next(target for target in reversed(VULKAN_TARGETS) if _is_core_target(target, device))
        names = REGISTRY_RULES.capabilities.keys() & CAPABILITIES.keys()
        capabilities = frozenset(CAPABILITIES[name].name for name in names if _has_capability(device, name))
        extensions = frozenset(name for name in EXTENSIONS if get_extension_requirement(name).is_satisfied_by(device))
    polyfills = frozenset(name for name, arithmetic, _ in _INTEGER_WIDTHS if arithmetic not in capabilities)
    storage_polyfills = frozenset(name for name, _, storage in _INTEGER_WIDTHS if not storage <= capabilities)
    return DeviceSettings(
        target=target,
        capabilities=capabilities,
        extensions=extensions,
        polyfills=polyfills,
        fallback_polyfills=storage_polyfills - polyfills,
        lower_memory_model="VulkanMemoryModel" not in capabilities,
        wide_instructions=not device.uses_wgpu,
        lower_for_webgpu=device.uses_wgpu,
    )


def find_requested_subjects(device: DeviceProfile, target: Target | None, names: Iterable[str]) -> set[str]:
    """Return the subjects of the requirements that a variant explicitly adds to what `device` supports.

    `names` are its capabilities, extensions and validator options. A capability includes the capabilities that it
    implies, and the extensions and features that provide them.
    """
    device_settings = derive_device_settings(device)
    subjects = set(names) - device_settings.capabilities - device_settings.extensions
    for capability in expand_implied_capabilities(subjects & CAPABILITIES.keys()):
        features = (condition.feature for condition in REGISTRY_RULES.capabilities.get(capability, ()))
        subjects.update((capability, *CAPABILITIES[capability].extensions, *filter(None, features)))
    subjects.update(
        [get_feature_requirement(LAYOUT_FEATURES[name]).subject for name in subjects & LAYOUT_FEATURES.keys()]
    )
    if target:
        subjects.update((target.name, "SPIR-V {}.{}".format(*target.spirv_version)))
    return subjects


def _is_core_target(target: Target, device: DeviceProfile) -> bool:
    """Return whether `device` supports `target` without an extension, which vulkan1.1-spv1.4 always requires."""
    return target != VULKAN_1_1_SPV_1_4 and (target.vulkan_version or (1, 0)) <= device.api_version


def _has_capability(device: DeviceProfile, name: str) -> bool:
    return all(requirement.is_satisfied_by(device) for requirement in get_capability_requirements([name]))
