"""Holds the loaded program, and runs its frames: uploads, passes between two timestamps, and downloads."""

import ctypes
from pickle import PickleBuffer

from .binding import VulkanError, VulkanObject, vk
from .logical_device import LogicalDevice, ObjectScope
from .passes import BoundPass
from .pipeline import Pipeline
from .protocol import FrameRequest, FrameResponse, LoadRequest, PipelineDescription, ResourceDescription
from .resources import Buffer, Image, create_sampler

# Logical devices are slow to create, and drivers limit how many a process may have.
_MAX_CACHED_DEVICES = 4


class Executor:
    def __init__(self, physical_devices: list[VulkanObject]) -> None:
        self.physical_devices = physical_devices
        self._devices: dict[object, LogicalDevice] = {}
        self._pipelines: list[Pipeline] = []
        self._scope: ObjectScope | None = None
        self._resources: dict[str, VulkanObject] = {}
        self._passes: list[BoundPass] = []

    def load_program(self, request: LoadRequest) -> None:
        device_key = (request["device_index"], *map(tuple, request["features"]), *request["extensions"])
        if self._scope:
            self._scope.close()
            is_same_device = self._devices.get(device_key) is self._scope.device
            descriptions = [description["pipeline"] for description in request["passes"] if is_same_device]
            for pipeline in [pipeline for pipeline in self._pipelines if pipeline.description not in descriptions]:
                self._pipelines.remove(pipeline)
                pipeline.destroy()
        device = self._get_device(device_key, request)
        self._scope = scope = ObjectScope(device)
        self._resources = {key: _create_resource(scope, resource) for key, resource in request["resources"].items()}
        self._passes = [
            BoundPass(scope, description, self._get_pipeline(device, description["pipeline"]), self._resources)
            for description in request["passes"]
        ]
        if images := [resource for resource in self._resources.values() if isinstance(resource, Image)]:
            with scope.record_commands() as commands:
                for image in images:
                    image.record_initial_layout(commands)
                if device.is_cpu:
                    self._record_empty_draws(commands, request)
            device.execute_commands(commands)

    def run_frame(self, request: FrameRequest) -> FrameResponse:
        assert self._scope, "no program is loaded"
        device, resources = self._scope.device, self._resources
        timed_run_count = request["timed_run_count"] if device.timestamp_bits else 0
        for key, data in request["uploads"].items():
            resources[key].staging.contents[:] = data
        # Releases the uploaded bytes, which can be large.
        request["uploads"] = dict.fromkeys(request["uploads"], b"")
        with ObjectScope(device) as scope:
            query_pool = timed_run_count and scope.create_object(
                "QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2
            )
            with scope.record_commands() as commands:
                self._record_frame(commands, request, query_pool)
            device.execute_commands(commands)
            seconds = [_time_commands(device, commands, query_pool) for _ in range(timed_run_count)]
            if request["downloads"]:
                with scope.record_commands() as commands:
                    for key in request["downloads"]:
                        resources[key].record_download(commands)
                    _record_barrier(commands)
                device.execute_commands(commands)
        # A read-only PickleBuffer is written without a copy, and is read as `bytes`.
        downloads = {key: PickleBuffer(resources[key].staging.contents.toreadonly()) for key in request["downloads"]}
        return FrameResponse(downloads=downloads, seconds=seconds)

    def _record_empty_draws(self, commands: VulkanObject, request: LoadRequest) -> None:
        """lavapipe compiles a fragment shader in its first draw, which can take longer than a frame's timeout."""
        for bound_pass, description in zip(self._passes, request["passes"], strict=True):
            pipeline = description["pipeline"]
            if description["draw"] and pipeline["topology"] != "POINT_LIST":
                _record_barrier(commands)
                bound_pass.record(commands, bytes(pipeline["push_constant_size"]), set(), is_empty=True)

    def _record_frame(self, commands: VulkanObject, request: FrameRequest, query_pool: VulkanObject) -> None:
        for key in request["uploads"]:
            self._resources[key].record_upload(commands)
        for key in request["zeroed_buffers"]:
            vk.vkCmdFillBuffer(commands, self._resources[key].handle, 0, self._resources[key].size, 0)
        _record_barrier(commands)
        if query_pool:
            vk.vkCmdResetQueryPool(commands, query_pool, 0, 2)
            vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, query_pool, 0)
        cleared_targets: set[str] = set()
        for position, (index, push_constants) in enumerate(request["passes"]):
            if position:
                _record_barrier(commands)
            self._passes[index].record(commands, push_constants, cleared_targets)
        if query_pool:
            vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, query_pool, 1)
        _record_barrier(commands)

    def _get_device(self, key: object, request: LoadRequest) -> LogicalDevice:
        if key not in self._devices:
            if len(self._devices) == _MAX_CACHED_DEVICES:
                vk.vkDestroyDevice(self._devices.pop(next(iter(self._devices))).handle, None)
            if (index := request["device_index"]) >= (count := len(self.physical_devices)):
                raise VulkanError(f"device_index {index} is out of range: the device count is {count}")
            physical_device = self.physical_devices[index]
            self._devices[key] = LogicalDevice(physical_device, request["features"], request["extensions"])
        return self._devices[key]

    def _get_pipeline(self, device: LogicalDevice, description: PipelineDescription) -> Pipeline:
        for pipeline in self._pipelines:
            if pipeline.description == description:
                return pipeline
        self._pipelines.append(pipeline := Pipeline(device, description))
        return pipeline


def _create_resource(scope: ObjectScope, description: ResourceDescription) -> VulkanObject:
    if description["kind"] == "buffer":
        return Buffer(scope, description)
    return Image(scope, description) if description["kind"] == "image" else create_sampler(scope, description)


def _record_barrier(commands: VulkanObject) -> None:
    """Wait for all earlier commands, and make their writes visible to later commands and to the host."""
    all_access = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT | vk.VK_ACCESS_HOST_READ_BIT
    barrier = vk.VkMemoryBarrier(srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT, dstAccessMask=all_access)
    stages = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
    vk.vkCmdPipelineBarrier(commands, stages, stages | vk.VK_PIPELINE_STAGE_HOST_BIT, 0, 1, barrier, 0, None, 0, None)


def _time_commands(device: LogicalDevice, commands: VulkanObject, query_pool: VulkanObject) -> float:
    device.execute_commands(commands)
    timestamps, flags = vk.create_array("uint64", 2), vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
    vk.vkGetQueryPoolResults(device.handle, query_pool, 0, 2, ctypes.sizeof(timestamps), timestamps, 8, flags)
    start, end = map(int, timestamps)
    return (end - start) % (1 << device.timestamp_bits) * device.tick_seconds
