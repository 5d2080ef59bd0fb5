"""Derives a pipeline, and the device features that it requires, from the reflection of its entry points."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from rgpu_core.devices.model import DeviceProfile
from rgpu_core.devices.profile_file import parse_profile
from rgpu_core.gpu.model import VulkanDevice
from rgpu_core.gpu.worker.protocol import (
    API_VERSION,
    DescriptorDescription,
    LoadRequest,
    PipelineDescription,
    StageDescription,
    VertexAttribute,
)
from rgpu_core.inspect.compatibility import evaluate_compatibility
from rgpu_core.inspect.model import EntryPointInfo, InterfaceVariable, ModuleInfo
lazy from rgpu_core.gpu.fullscreen_triangle import create_fullscreen_vertex_module

# The pipeline stage of each execution model that the worker supports.
STAGE_NAMES: frozendict[str, Literal["COMPUTE", "VERTEX", "FRAGMENT"]] = frozendict(
    GLCompute="COMPUTE", Vertex="VERTEX", Fragment="FRAGMENT"
)
_NUMERIC_FORMATS = frozendict(f="SFLOAT", u="UINT", i="SINT")


class DeviceRequirements(NamedTuple):
    features: tuple[tuple[str, str], ...]
    extensions: tuple[str, ...]
    # Why the device cannot run the entry points. Empty if it can.
    reasons: tuple[str, ...]


def check_requirements(
    device: VulkanDevice, entry_points: Sequence[tuple[ModuleInfo, EntryPointInfo]]
) -> DeviceRequirements:
    profile = _load_profile(device.profile_json, device.name)
    results = [
        evaluate_compatibility(replace(info, entry_points=(entry_point,)), profile)
        for info, entry_point in entry_points
    ]
    return DeviceRequirements(
        tuple(dict.fromkeys(feature for result in results for feature in result.requires.structs)),
        tuple(dict.fromkeys(extension for result in results for extension in result.requires.extensions)),
        tuple(dict.fromkeys(reason for result in results for reason in result.reasons)),
    )


def find_exceeded_limits(request: LoadRequest, device: VulkanDevice) -> Iterator[str]:
    """Check the sizes of the dispatches and the resources, because drivers do not."""
    for description in request["passes"]:
        for axis, count, limit in zip("xyz", description["workgroups"], device.max_workgroups, strict=True):
            if count > limit:
                yield f"{count} workgroups in {axis} exceed the device limit of {limit}"
    buffer_limits = {"UNIFORM_BUFFER": device.max_uniform_bytes, "STORAGE_BUFFER": device.max_storage_bytes}
    for key, resource in request["resources"].items():
        if resource["kind"] == "buffer":
            for usage in buffer_limits.keys() & resource["usages"]:
                if (size := resource["size"]) > buffer_limits[usage]:
                    yield f"binding {key}: {size} bytes exceed the device limit of {buffer_limits[usage]}"
        elif resource["kind"] == "image":
            dimension = resource["view_type"].removesuffix("_ARRAY").replace("CUBE", "Cube")
            limit = device.max_image_sides[dimension]
            if (size := max(resource["width"], resource["height"])) > limit:
                yield f"image {key}: {size} pixels exceed the device limit of {limit}"


@lru_cache(maxsize=8)
def _load_profile(profile_json: bytes, name: str) -> DeviceProfile:
    """Return the profile, limited to the Vulkan version that the worker requests."""
    profile = parse_profile(profile_json, name)
    return replace(profile, api_version=min(profile.api_version, API_VERSION))


def describe_pipeline(shaders: Sequence[tuple[bytes, EntryPointInfo]]) -> PipelineDescription:
    """`shaders` has a module and its entry point for each stage. The default vertex stage is a full-screen triangle."""
    entry_points = {STAGE_NAMES[entry_point.execution_model]: entry_point for _, entry_point in shaders}
    vertex, fragment = entry_points.get("VERTEX"), entry_points.get("FRAGMENT")
    stages = [
        StageDescription(stage=stage, module=module, entry_point=entry_point.name, spec_constants=[])
        for stage, (module, entry_point) in zip(entry_points, shaders, strict=True)
    ]
    if fragment and not vertex:
        module = create_fullscreen_vertex_module(list_located_variables(fragment.inputs))
        stages.insert(0, StageDescription(stage="VERTEX", module=module, entry_point="main", spec_constants=[]))
    bindings = {binding.slot: binding for _, entry_point in shaders for binding in entry_point.bindings if binding.used}
    blocks = [block for _, entry_point in shaders if (block := entry_point.push_constants)]
    outputs = {output.slot[0]: output.type for output in list_located_variables(fragment.outputs if fragment else ())}
    output_types = [outputs.get(location, "f32") for location in range(max(outputs, default=-1) + 1)]
    return PipelineDescription(
        stages=stages,
        descriptors=[
            DescriptorDescription(
                set=binding.set, binding=binding.binding, type=binding.descriptor_type, count=binding.count or 1
            )
            for _, binding in sorted(bindings.items())
        ],
        push_constant_size=max((block.offset + block.size for block in blocks), default=0),
        vertex_attributes=[*_list_attributes(variable) for variable in list_located_variables(vertex.inputs)]
        if vertex
        else [],
        topology="TRIANGLE_LIST",
        color_formats=[_select_color_format(type_name) for type_name in output_types],
        blend="none",
        writes_alpha=True,
        has_depth=any(output.built_in == "FragDepth" for output in fragment.outputs) if fragment else False,
    )


def list_located_variables(variables: Sequence[InterfaceVariable]) -> list[InterfaceVariable]:
    """Return the variables that are not built-ins, ordered by location."""
    return sorted((variable for variable in variables if variable.location is not None), key=lambda item: item.slot)


def parse_vector_type(type_name: str) -> tuple[str, int] | None:
    """Return the scalar type and the component count, or None unless `type_name` is a scalar or a vector."""
    match = re.fullmatch(r"(?:vec([2-4])<)?([fui](?:8|16|32|64))>?", type_name)
    return (match[2], int(match[1] or 1)) if match else None


def _list_attributes(variable: InterfaceVariable) -> Iterator[VertexAttribute]:
    """Yield an attribute for each location of `variable`. A matrix or an array occupies several."""
    type_name, location_count = variable.type, 1
    while match := re.fullmatch(r"\[(.+); (\d+)\]", type_name):
        type_name, location_count = match[1], location_count * int(match[2])
    if match := re.fullmatch(r"mat(\d)x(\d)(<\w+>)", type_name):
        type_name, location_count = f"vec{match[2]}{match[3]}", location_count * int(match[1])
    scalar_type, count = parse_vector_type(type_name) or ("f32", 4)
    width = int(scalar_type[1:])
    channels = "".join(f"{channel}{width}" for channel in "RGBA"[:count])
    for index in range(location_count):
        yield VertexAttribute(
            location=variable.slot[0] + index,
            format=f"{channels}_{_NUMERIC_FORMATS[scalar_type[0]]}",
            stride=count * width // 8,
            is_per_instance=False,
        )


def _select_color_format(type_name: str) -> str:
    scalar_type, _ = parse_vector_type(type_name) or ("f32", 4)
    return "R8G8B8A8_SRGB" if scalar_type.startswith("f") else f"R32G32B32A32_{_NUMERIC_FORMATS[scalar_type[0]]}"
