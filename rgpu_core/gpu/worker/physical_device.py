"""Enumerates physical devices and describes them as Vulkan Profiles documents, like `vulkaninfo --json`."""

import ctypes
import json
import math
from typing import Any

from .binding import VulkanObject, vk
from .protocol import API_VERSION

# The loader lists non-conformant drivers such as MoltenVK only if this is enabled.
_PORTABILITY_EXTENSION = "VK_KHR_portability_enumeration"
# Indexed by VkPhysicalDeviceType.
_DEVICE_KINDS = ("other", "integrated", "discrete", "virtual", "cpu")
_PROPERTY_STRUCTS = (
    "VkPhysicalDeviceDriverProperties",
    "VkPhysicalDeviceFloatControlsProperties",
    "VkPhysicalDeviceMeshShaderPropertiesEXT",
    "VkPhysicalDeviceSubgroupProperties",
    *(f"VkPhysicalDeviceVulkan1{minor}Properties" for minor in (1, 2, 3)),
)
# The bitmask members that restrict what a module may use. A profile lists their bits by name.
_BITMASK_MEMBERS = {
    **dict.fromkeys(("supportedOperations", "subgroupSupportedOperations"), "VkSubgroupFeatureFlagBits"),
    **dict.fromkeys(("supportedStages", "subgroupSupportedStages"), "VkShaderStageFlagBits"),
}


def list_physical_devices() -> list[VulkanObject]:
    """Create the instance. Raises OSError if the Vulkan loader is missing."""
    available_extensions = vk.vkEnumerateInstanceExtensionProperties(None)
    extensions = list({entry.extensionName.decode() for entry in available_extensions} & {_PORTABILITY_EXTENSION})
    major, minor = API_VERSION
    create_info = vk.VkInstanceCreateInfo(
        flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if extensions else 0,
        # apiVersion is an upper bound: an older device uses the version that it supports.
        pApplicationInfo=vk.VkApplicationInfo(pApplicationName="rgpu-tui", apiVersion=major << 22 | minor << 12),
        ppEnabledExtensionNames=extensions,
    )
    vk.instance = vk.vkCreateInstance(create_info, None)
    return list(vk.vkEnumeratePhysicalDevices(vk.instance))


def query_extensions(device: VulkanObject) -> dict[str, int]:
    """Return the revision of each device extension, by name."""
    extensions = vk.vkEnumerateDeviceExtensionProperties(device, None)
    return {extension.extensionName.decode(errors="replace"): extension.specVersion for extension in extensions}


def describe_device(device: VulkanObject, index: int) -> dict[str, Any]:
    core = _convert_struct(vk.vkGetPhysicalDeviceProperties2(device).properties)
    core_features = _convert_struct(vk.vkGetPhysicalDeviceFeatures2(device).features)
    properties = {name: _query_struct(device, "Properties", name) for name in _PROPERTY_STRUCTS}
    features = {name: _query_struct(device, "Features", name) for name in vk.feature_struct_names}
    capabilities = {
        "extensions": query_extensions(device),
        "features": _drop_empty_structs({"VkPhysicalDeviceFeatures": core_features} | features),
        "properties": _drop_empty_structs({"VkPhysicalDeviceProperties": core} | properties),
    }
    name, api_version, limits = core["deviceName"], core["apiVersion"], core["limits"]
    version = f"{api_version >> 22 & 0x7F}.{api_version >> 12 & 0x3FF}.{api_version & 0xFFF}"
    profile = {"version": 1, "api-version": version, "label": name, "description": name, "capabilities": ["device"]}
    driver = properties["VkPhysicalDeviceDriverProperties"]
    return {
        "name": name,
        "kind": _DEVICE_KINDS[core["deviceType"]],
        "vulkan_version": version,
        "driver": f"{driver['driverName']} {driver['driverInfo']}".strip(),
        "max_workgroups": limits["maxComputeWorkGroupCount"],
        "max_storage_bytes": limits["maxStorageBufferRange"],
        "max_uniform_bytes": limits["maxUniformBufferRange"],
        "max_image_sides": {kind: limits[f"maxImageDimension{kind}"] for kind in ("1D", "2D", "3D", "Cube")},
        "index": index,
        "profile_json": json.dumps({"capabilities": {"device": capabilities}, "profiles": {"local": profile}}).encode(),
    }


def _query_struct(device: VulkanObject, category: str, name: str) -> dict[str, Any]:
    struct = getattr(vk, name)()
    getattr(vk, f"vkGetPhysicalDevice{category}2")(device, getattr(vk, f"VkPhysicalDevice{category}2")(pNext=struct))
    return _convert_struct(struct)


def _drop_empty_structs(structs: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """A driver skips the structs that it does not support, which leaves them zeroed."""
    return {name: members for name, members in structs.items() if any(members.values())}


def _convert_struct(struct: VulkanObject) -> dict[str, Any]:
    return {name: _convert_member(struct, name) for name in struct.declarations if name not in ("sType", "pNext")}


def _convert_member(struct: VulkanObject, name: str) -> object:
    value = getattr(struct, name)
    if name in _BITMASK_MEMBERS:
        return [flag for flag, bit in vk.enums[_BITMASK_MEMBERS[name]].items() if "_BIT" in flag and value & bit]
    if isinstance(value, ctypes.Structure):
        return _convert_struct(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, ctypes.Array):
        return list(map(_replace_non_finite, value))
    return bool(value) if struct.declarations[name] == ["bool32"] else _replace_non_finite(value)


def _replace_non_finite(value: object) -> object:
    """JSON has no NaN or infinity, which RADV reports as the timestamp period of its null device."""
    return 0.0 if isinstance(value, float) and not math.isfinite(value) else value
