"""The features and limits that each Vulkan version guarantees, which a profile can omit."""

from msgspec.structs import replace

from rgpu_core.devices.model import DeviceProfile
from rgpu_core.devices.rules import REGISTRY_RULES


def create_workgroup_limits(invocations: int, x: int, y: int, z: int, stage: str = "Compute") -> dict[str, int]:
    sizes = {f"max{stage}WorkGroupSize[{axis}]": size for axis, size in enumerate((x, y, z))}
    return {f"max{stage}WorkGroupInvocations": invocations, **sizes}


def create_stage_limits(**counts: int) -> dict[str, int]:
    return {f"maxPerStageDescriptor{kind}": count for kind, count in counts.items()}


def create_bindless_limits(**counts: int) -> dict[str, int]:
    """Create the limits that apply to update-after-bind descriptor set layouts."""
    return create_stage_limits(**{f"UpdateAfterBind{kind}": count for kind, count in counts.items()})


def create_tessellation_limits(component_count: int) -> dict[str, int]:
    interfaces = ("ControlPerVertexInput", "ControlPerVertexOutput", "EvaluationInput", "EvaluationOutput")
    return {f"maxTessellation{interface}Components": component_count for interface in interfaces}


# Together with the color attachments, these count against `maxPerStageResources`.
RESOURCE_KINDS = ("UniformBuffers", "StorageBuffers", "SampledImages", "StorageImages", "InputAttachments")
# The limits that can be checked against a module without its pipeline.
MINIMUM_LIMITS = {
    **create_workgroup_limits(128, 128, 128, 64),
    **create_stage_limits(Samplers=16, UniformBuffers=12, StorageBuffers=4, SampledImages=16, StorageImages=4),
    **create_bindless_limits(Samplers=0, UniformBuffers=0, StorageBuffers=0, SampledImages=0, StorageImages=0),
    "maxComputeSharedMemorySize": 16384,
    "maxPushConstantsSize": 128,
    "maxBoundDescriptorSets": 4,
    "maxUniformBufferRange": 16384,
    "maxStorageBufferRange": 1 << 27,
    **create_stage_limits(InputAttachments=4, AccelerationStructures=16),
    **create_bindless_limits(InputAttachments=0, AccelerationStructures=0),
    "maxPerStageResources": 44,
    "maxVertexInputAttributes": 16,
    "maxVertexOutputComponents": 64,
    "maxFragmentInputComponents": 64,
    "maxFragmentOutputAttachments": 4,
    "maxFragmentCombinedOutputResources": 4,
    "maxColorAttachments": 4,
    "maxSampleMaskWords": 1,
    **dict.fromkeys(("minTexelOffset", "minTexelGatherOffset"), 8),
    **dict.fromkeys(("maxTexelOffset", "maxTexelGatherOffset"), 7),
    # The remaining limits are the minimums for a device that has the feature.
    "maxFragmentDualSrcAttachments": 1,
    **dict.fromkeys(("maxClipDistances", "maxCullDistances", "maxCombinedClipAndCullDistances"), 8),
    **create_tessellation_limits(64),
    "maxTessellationPatchSize": 32,
    "maxTessellationControlPerPatchOutputComponents": 120,
    "maxTessellationControlTotalOutputComponents": 2048,
    "maxGeometryShaderInvocations": 32,
    "maxGeometryInputComponents": 64,
    "maxGeometryOutputComponents": 64,
    "maxGeometryOutputVertices": 256,
    "maxGeometryTotalOutputComponents": 1024,
    **create_workgroup_limits(128, 128, 128, 128, "Task"),
    "maxTaskSharedMemorySize": 32768,
    "maxTaskPayloadSize": 16384,
    "maxTaskPayloadAndSharedMemorySize": 32768,
    **create_workgroup_limits(128, 128, 128, 128, "Mesh"),
    "maxMeshSharedMemorySize": 28672,
    "maxMeshOutputComponents": 128,
    "maxMeshOutputVertices": 256,
    "maxMeshOutputPrimitives": 256,
}
_VULKAN_1_4_LIMITS = {
    **create_workgroup_limits(256, 256, 256, 64),
    **create_stage_limits(UniformBuffers=15),
    "maxPushConstantsSize": 256,
    "maxBoundDescriptorSets": 7,
    "maxUniformBufferRange": 65536,
    "maxPerStageResources": 200,
    "maxFragmentCombinedOutputResources": 16,
    "maxColorAttachments": 8,
}
_SET_FIELDS = ("features", "extensions", "properties", "subgroup_stages")


def apply_baseline(device: DeviceProfile) -> DeviceProfile:
    if device.uses_wgpu:
        return device
    minor = device.vulkan_minor
    mandatory_features = {*features for min_minor, features in REGISTRY_RULES.mandatory.items() if min_minor <= minor}
    limits = MINIMUM_LIMITS | (_VULKAN_1_4_LIMITS if minor >= 4 else {}) | device.limits
    if "maxPerStageResources" not in device.limits:
        # The specification derives this minimum from the other limits.
        total = limits["maxColorAttachments"] + sum(limits[f"maxPerStageDescriptor{kind}"] for kind in RESOURCE_KINDS)
        limits["maxPerStageResources"] = max(limits["maxPerStageResources"], min(total, 128))
    return replace(
        device,
        features=device.features | mandatory_features,
        limits=limits,
        properties=device.properties.union(["VK_SUBGROUP_FEATURE_BASIC"] if minor >= 1 else []),
        subgroup_stages=device.subgroup_stages.union(["COMPUTE"] if minor >= 1 else []),
    )


def merge_devices(left: DeviceProfile, right: DeviceProfile) -> DeviceProfile:
    """Return the union of two profiles, named after `left`."""
    sets = {name: getattr(left, name) | getattr(right, name) for name in _SET_FIELDS}
    limits = left.limits | {name: max(value, left.limits.get(name, 0)) for name, value in right.limits.items()}
    api_version, uses_wgpu = max(left.api_version, right.api_version), left.uses_wgpu or right.uses_wgpu
    return replace(left, api_version=api_version, limits=limits, uses_wgpu=uses_wgpu, **sets)


def intersect_devices(left: DeviceProfile, right: DeviceProfile) -> DeviceProfile:
    """Return the features and limits that both profiles guarantee, named after `left`."""
    sets = {name: getattr(left, name) & getattr(right, name) for name in _SET_FIELDS}
    limits = {name: min(value, right.limits[name]) for name, value in left.limits.items() if name in right.limits}
    return replace(left, api_version=min(left.api_version, right.api_version), limits=limits, **sets)
