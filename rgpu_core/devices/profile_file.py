"""Parses Vulkan Profiles JSON, as published by Khronos and as written by `vulkaninfo --json` and gpuinfo.org."""

import re
from functools import reduce
from typing import Any
lazy import json

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.devices.baseline import MINIMUM_LIMITS, apply_baseline, intersect_devices, merge_devices
from rgpu_core.devices.built_in import BUILT_IN_DEVICES, OFFICIAL_PROFILE_NAMES
from rgpu_core.devices.model import DeviceProfile

_GRAPHICS_STAGES = frozenset({"VERTEX", "TESSELLATION_CONTROL", "TESSELLATION_EVALUATION", "GEOMETRY", "FRAGMENT"})
_STAGE_MASKS = frozenset({"ALL", "ALL_GRAPHICS"})
_EMPTY_DEVICE = DeviceProfile(name="", api_version=(1, 0))


class _CapabilityBlock(Struct):
    extensions: dict[str, Any] = {}
    features: dict[str, dict[str, Any]] = {}
    properties: dict[str, dict[str, Any]] = {}


class _Profile(Struct, rename="kebab"):
    api_version: str
    # A nested list is a set of alternatives.
    capabilities: list[str | list[str]]
    profiles: list[str] = []
    label: str = ""


class _ProfileFile(Struct):
    capabilities: dict[str, _CapabilityBlock]
    profiles: dict[str, _Profile]


def parse_profile(data: bytes, file_name: str, profile_name: str | None = None) -> DeviceProfile:
    """`file_name` is used in messages. `profile_name` is required if the file has several profiles."""
    try:
        # Windows PowerShell redirects the output of `vulkaninfo` as UTF-16.
        document = msgspec.json.decode(data.decode(json.detect_encoding(data)), type=_ProfileFile)
        blocks = {name: _convert_block(block) for name, block in document.capabilities.items()}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{file_name}: not a Vulkan Profiles file: {error}") from error
    profiles = document.profiles
    hint = f"specify the device as {file_name}#NAME, with one of {', '.join(profiles)}"
    if profile_name is None:
        if len(profiles) != 1:
            raise InputError(f"{file_name}: the file has {len(profiles)} profiles", hint=hint if profiles else None)
        (profile_name,) = profiles
    if profile_name not in profiles:
        raise InputError(f"{file_name}: no profile `{profile_name}`", hint=suggest_name(profile_name, profiles) or hint)

    device = replace(_EMPTY_DEVICE, name=profile_name, description=profiles[profile_name].label)
    # A profile includes the profiles that it requires.
    queue, visited_names = [profile_name], {profile_name}
    for name in queue:
        if profile := profiles.get(name):
            device = merge_devices(device, _convert_profile(profile, blocks, file_name))
            queue += [dependency for dependency in dict.fromkeys(profile.profiles) if dependency not in visited_names]
            visited_names.update(profile.profiles)
        elif built_in := BUILT_IN_DEVICES.get(OFFICIAL_PROFILE_NAMES.get(name, name)):
            device = merge_devices(device, built_in)
        else:
            raise InputError(f"{file_name}: the required profile `{name}` is undefined", hint="copy it into this file")
    return apply_baseline(device)


def _convert_profile(profile: _Profile, blocks: dict[str, DeviceProfile], file_name: str) -> DeviceProfile:
    version = re.fullmatch(r"1\.(?P<minor>[0-9]{1,3})(\.[0-9]+)*", profile.api_version)
    if not version:
        raise InputError(f"{file_name}: `{profile.api_version}` is not an api-version such as 1.3.204")
    device = replace(_EMPTY_DEVICE, api_version=(1, int(version["minor"])))
    groups = ((item,) if isinstance(item, str) else tuple(item) for item in profile.capabilities)
    for alternatives in dict.fromkeys(groups):
        if missing_names := [name for name in alternatives if name not in blocks]:
            raise InputError(f"{file_name}: the capabilities block `{missing_names[0]}` is referenced but undefined")
        if alternatives:
            device = merge_devices(device, reduce(intersect_devices, (blocks[name] for name in alternatives)))
    return device


def _convert_block(block: _CapabilityBlock) -> DeviceProfile:
    features = (name for struct in block.features.values() for name, value in struct.items() if value is True)
    device = replace(_EMPTY_DEVICE, features=frozenset(features), extensions=frozenset(block.extensions))
    for struct_name, struct in block.properties.items():
        is_subgroup = struct_name == "VkPhysicalDeviceSubgroupProperties"
        operations = _parse_flags(struct.get("supportedOperations" if is_subgroup else "subgroupSupportedOperations"))
        stages = _parse_flags(struct.get("supportedStages" if is_subgroup else "subgroupSupportedStages"))
        struct_profile = replace(
            device,
            properties=frozenset(operations.union(name for name, value in struct.items() if value is True)),
            subgroup_stages=_expand_stage_masks({stage.removeprefix("VK_SHADER_STAGE_") for stage in stages}),
            limits=_parse_limits(struct.get("limits", struct)),
        )
        device = merge_devices(device, struct_profile)
    return device


def _parse_flags(value: object) -> set[str]:
    """Return flag names without `_BIT` and the vendor suffix, which differ between aliases of a flag."""
    return {flag.partition("_BIT")[0] for flag in value if isinstance(flag, str)} if isinstance(value, list) else set()


def _expand_stage_masks(stages: set[str]) -> frozenset[str]:
    # gpuinfo.org lists a mask if any of its bits is set, so a mask counts only if no individual stage is listed.
    has_only_masks = stages & _STAGE_MASKS and not stages & _GRAPHICS_STAGES
    return frozenset(stages | _GRAPHICS_STAGES if has_only_masks else stages) - _STAGE_MASKS


def _parse_limits(limits: object) -> dict[str, int]:
    values: dict[str, object] = {}
    for name, value in limits.items() if isinstance(limits, dict) else ():
        is_array = isinstance(value, list)
        values |= {f"{name}[{axis}]": element for axis, element in enumerate(value)} if is_array else {name: value}
    return {name: _parse_limit(name, value) for name, value in values.items() if name in MINIMUM_LIMITS}


def _parse_limit(name: str, value: object) -> int:
    try:
        return abs(msgspec.convert(value, int, strict=False))
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"the limit {name} is not an integer") from error
