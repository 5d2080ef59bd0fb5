"""Checks a module's reflection against a device profile, without reading the module again."""

from collections import Counter
from collections.abc import Iterator

from rgpu_core.devices import requirements
from rgpu_core.devices.baseline import RESOURCE_KINDS
from rgpu_core.devices.model import DeviceCompatibility, DeviceProfile, HostRequirements, Incompatibility
from rgpu_core.inspect.model import EntryPointInfo, ModuleInfo
lazy from rgpu_core.inspect.webgpu_compatibility import find_webgpu_incompatibilities, measure_webgpu_usage

_SUBGROUP_STAGES = frozendict(
    GLCompute="COMPUTE",
    Vertex="VERTEX",
    Fragment="FRAGMENT",
    Geometry="GEOMETRY",
    TessellationControl="TESSELLATION_CONTROL",
    TessellationEvaluation="TESSELLATION_EVALUATION",
)
# The per-stage limits that each descriptor type counts against.
_DESCRIPTOR_LIMITS = frozendict(
    SAMPLER=("Samplers",),
    COMBINED_IMAGE_SAMPLER=("Samplers", "SampledImages"),
    SAMPLED_IMAGE=("SampledImages",),
    UNIFORM_TEXEL_BUFFER=("SampledImages",),
    STORAGE_IMAGE=("StorageImages",),
    STORAGE_TEXEL_BUFFER=("StorageImages",),
    UNIFORM_BUFFER=("UniformBuffers",),
    STORAGE_BUFFER=("StorageBuffers",),
    INPUT_ATTACHMENT=("InputAttachments",),
    ACCELERATION_STRUCTURE_KHR=("AccelerationStructures",),
)
_RANGE_LIMITS = frozendict(UNIFORM_BUFFER="maxUniformBufferRange", STORAGE_BUFFER="maxStorageBufferRange")


def evaluate_compatibility(info: ModuleInfo, device: DeviceProfile) -> DeviceCompatibility:
    reasons = tuple(dict.fromkeys(item.message for item in find_incompatibilities(info, device)))
    requires = HostRequirements()
    if not device.uses_wgpu:
        requires = requirements.resolve_host_requirements(_collect_requirements(info), device.vulkan_minor, device)
    return DeviceCompatibility(device=device.name, runs=not reasons, reasons=reasons, requires=requires)


def find_incompatibilities(info: ModuleInfo, device: DeviceProfile) -> Iterator[Incompatibility]:
    yield from (find_webgpu_incompatibilities if device.uses_wgpu else _find_vulkan_incompatibilities)(info, device)
    for entry_point in info.entry_points:
        usage = _measure_descriptor_usage(entry_point, device) | Counter(dict(entry_point.limit_usage))
        if device.uses_wgpu:
            usage |= measure_webgpu_usage(entry_point)
        for name, value in usage.items():
            # A profile has no entry for a limit that does not exist on its devices.
            if value > (limit := device.limits.get(name, value)):
                sign = -1 if name.startswith("min") else 1
                message = (
                    f"`{entry_point.name}` needs a {name} of {sign * value}, but the device limit is {sign * limit}"
                )
                yield Incompatibility(message, entry_point=entry_point.name)


def _collect_requirements(info: ModuleInfo) -> list[requirements.ModuleRequirement]:
    version = (1, int(info.spirv_version.removeprefix("1.")))
    return requirements.collect_module_requirements(version, info.capabilities, info.extensions, info.code_features)


def _find_vulkan_incompatibilities(info: ModuleInfo, device: DeviceProfile) -> Iterator[Incompatibility]:
    for requirement in _collect_requirements(info):
        if not requirement.is_satisfied_by(device):
            yield Incompatibility(requirement.describe_failure(device), subject=requirement.subject)
    if info.target.startswith("opengl"):
        yield Incompatibility("the module targets OpenGL", subject=info.target)
    for entry_point in info.entry_points:
        stage = _SUBGROUP_STAGES.get(entry_point.execution_model)
        uses_subgroups = any(name.startswith("GroupNonUniform") for name in entry_point.capabilities)
        if uses_subgroups and stage and stage not in device.subgroup_stages:
            message = f"`{entry_point.name}` needs subgroup operations in {entry_point.execution_model} shaders"
            yield Incompatibility(message, entry_point=entry_point.name)


def _measure_descriptor_usage(entry_point: EntryPointInfo, device: DeviceProfile) -> Counter[str]:
    usage: Counter[str] = Counter()
    # Variables that alias a slot share a descriptor.
    for binding in {binding.slot: binding for binding in entry_point.bindings if binding.used}.values():
        usage["maxBoundDescriptorSets"] = max(usage["maxBoundDescriptorSets"], binding.set + 1)
        if (range_limit := _RANGE_LIMITS.get(binding.descriptor_type)) and binding.layout:
            usage[range_limit] = max(usage[range_limit], binding.layout.size)
        for kind in _DESCRIPTOR_LIMITS.get(binding.descriptor_type, ()):
            limit_key, bindless_key = f"maxPerStageDescriptor{kind}", f"maxPerStageDescriptorUpdateAfterBind{kind}"
            # A host puts a large array in an update-after-bind layout, whose limit also counts the other descriptors.
            if has_higher_limit := device.limits.get(bindless_key, 0) > device.limits.get(limit_key, 0):
                usage[bindless_key] += binding.count or 1
            if binding.count == 1 or not has_higher_limit:
                usage[limit_key] += binding.count or 1
    attachment_count = dict(entry_point.limit_usage).get("maxColorAttachments", 0)
    counts = {kind: usage[f"maxPerStageDescriptor{kind}"] for kind in RESOURCE_KINDS}
    usage["maxPerStageResources"] = attachment_count + sum(counts.values())
    if entry_point.execution_model == "Fragment":
        usage["maxFragmentCombinedOutputResources"] = (
            attachment_count + counts["StorageBuffers"] + counts["StorageImages"]
        )
    return usage
