"""Compiles a pipeline and reads its statistics, through VK_KHR_pipeline_executable_properties. Nothing is executed."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from functools import cache

from .binding import VulkanError, VulkanObject, vk
from .logical_device import LogicalDevice
from .pipeline import Pipeline
from .statistics_protocol import EXTENSION, ExecutableDescription, StatisticsRequest, StatisticsResponse

_FEATURE = ("VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR", "pipelineExecutableInfo")
# The members of VkPipelineExecutableStatisticValueKHR, indexed by VkPipelineExecutableStatisticFormatKHR.
_VALUE_MEMBERS = ("b32", "i64", "u64", "f64")


def compile_pipeline(physical_devices: Sequence[VulkanObject], request: StatisticsRequest) -> StatisticsResponse:
    physical_device = physical_devices[request["device_index"]]
    device = _get_device(physical_device, frozenset(request["features"]), frozenset(request["extensions"]))
    flags = vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
    if request["includes_assembly"]:
        flags |= vk.VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR
    with contextlib.ExitStack() as stack:
        try:
            pipeline = Pipeline(device, request["pipeline"], flags)
        except VulkanError as error:
            return StatisticsResponse(executables=[], error=str(error))
        stack.callback(pipeline.destroy)
        return StatisticsResponse(executables=list(_describe_executables(device, pipeline, request)), error=None)


@cache
def _get_device(
    physical: VulkanObject, features: frozenset[tuple[str, str]], extensions: frozenset[str]
) -> LogicalDevice:
    return LogicalDevice(physical, {*features, _FEATURE}, {*extensions, EXTENSION})


def _describe_executables(
    device: LogicalDevice, pipeline: Pipeline, request: StatisticsRequest
) -> Iterator[ExecutableDescription]:
    """Yield the executables that contain the requested stage."""
    stage_flag = getattr(vk, f"VK_SHADER_STAGE_{request['stage']}_BIT")
    executables = vk.vkGetPipelineExecutablePropertiesKHR(device.handle, vk.VkPipelineInfoKHR(pipeline=pipeline.handle))
    for index, executable in enumerate(executables):
        if executable.stages & stage_flag:
            info = vk.VkPipelineExecutableInfoKHR(pipeline=pipeline.handle, executableIndex=index)
            statistics = vk.vkGetPipelineExecutableStatisticsKHR(device.handle, info)
            yield ExecutableDescription(
                name=executable.name.decode(errors="replace"),
                subgroup_size=executable.subgroupSize,
                statistics={entry.name.decode(errors="replace"): _read_value(entry) for entry in statistics},
                representations=_read_representations(device, info) if request["includes_assembly"] else {},
            )


def _read_value(statistic: VulkanObject) -> bool | int | float:
    member = _VALUE_MEMBERS[statistic.format]
    value: int | float = getattr(statistic.value, member)
    return bool(value) if member == "b32" else value


def _read_representations(device: LogicalDevice, info: VulkanObject) -> dict[str, str]:
    """The first query returns the count, the second the sizes, and the third the texts."""
    entries = vk.vkGetPipelineExecutableInternalRepresentationsKHR(device.handle, info)
    buffers = [ctypes.create_string_buffer(entry.dataSize + 1) for entry in entries]
    for entry, buffer in zip(entries, buffers, strict=True):
        entry.pData = ctypes.addressof(buffer)
    vk.vkGetPipelineExecutableInternalRepresentationsKHR(device.handle, info, ctypes.c_uint32(len(entries)), entries)
    return {
        entry.name.decode(errors="replace"): buffer.value.decode(errors="replace")
        for entry, buffer in zip(entries, buffers, strict=True)
        if entry.isText
    }
