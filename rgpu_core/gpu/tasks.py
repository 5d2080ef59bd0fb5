"""Validates a dispatch against its module and the device, because drivers do not validate their input."""

from collections.abc import Iterator

from msgspec import Struct

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.gpu.model import BindingKey, Dispatch, DispatchResult, VulkanDevice
from rgpu_core.gpu.pipelines import check_requirements, describe_pipeline, find_exceeded_limits
from rgpu_core.gpu.worker.protocol import BufferDescription, FrameRequest, LoadRequest, PassDescription
from rgpu_core.inspect.model import EntryPointInfo, ModuleInfo
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.spirv.module import Module


class ComputeTask(Struct, frozen=True):
    load_request: LoadRequest
    frame_request: FrameRequest


def format_slot(key: BindingKey) -> str:
    return ".".join(map(str, key))


def list_compute_entry_points(info: ModuleInfo) -> list[EntryPointInfo]:
    return [entry_point for entry_point in info.entry_points if entry_point.execution_model == "GLCompute"]


def find_unsupported_bindings(entry_point: EntryPointInfo) -> Iterator[str]:
    """Yield a message for each used binding that the worker cannot bind."""
    for binding in entry_point.bindings:
        if binding.used and (binding.descriptor_type not in ("STORAGE_BUFFER", "UNIFORM_BUFFER") or binding.count != 1):
            kind = f"a {binding.descriptor_type}" if binding.count == 1 else "a descriptor array"
            yield f"binding {binding.set}.{binding.binding} is {kind}; only single buffers are supported"


class TaskPlanner:
    def __init__(self, device: VulkanDevice) -> None:
        self._device = device
        self._reflections: dict[tuple[bytes, tuple[str, ...]], ModuleInfo] = {}

    def plan_task(self, dispatch: Dispatch) -> ComputeTask | DispatchResult:
        """Return the worker's task for `dispatch`, or an `unsupported` result if the device cannot run it."""
        name, cache_key = dispatch.entry_point, (dispatch.module, dispatch.block_layouts)
        if cache_key not in self._reflections:
            module = Module.from_bytes(dispatch.module, name)
            self._reflections[cache_key] = reflect_module(module, validator=dispatch.block_layouts)
        info = self._reflections[cache_key]
        entry_points = {entry_point.name: entry_point for entry_point in list_compute_entry_points(info)}
        if (entry_point := entry_points.get(name)) is None:
            raise InputError(f"the module has no compute entry point `{name}`", hint=suggest_name(name, entry_points))
        requirements = check_requirements(self._device, [(info, entry_point)])
        if reasons := [*find_unsupported_bindings(entry_point), *requirements.reasons]:
            return DispatchResult(status="unsupported", message="; ".join(reasons))
        if message := next(_find_size_errors(dispatch, entry_point), None):
            raise InputError(f"{name}: {message}")

        pipeline = describe_pipeline([(dispatch.module, entry_point)])
        pipeline["stages"][0]["spec_constants"] = list(dispatch.spec_constants.items())
        types = {
            (descriptor["set"], descriptor["binding"]): descriptor["type"] for descriptor in pipeline["descriptors"]
        }
        uploads = {format_slot(key): dispatch.buffers[key] for key in types}
        resources = [[key] for key in uploads]
        load_request = LoadRequest(
            command="load",
            device_index=self._device.index,
            features=requirements.features,
            extensions=requirements.extensions,
            resources={
                format_slot(key): BufferDescription(kind="buffer", size=len(dispatch.buffers[key]), usages=[usage])
                for key, usage in types.items()
            },
            passes=[PassDescription(pipeline=pipeline, resources=resources, workgroups=dispatch.workgroups, draw=None)],
        )
        if reasons := list(find_exceeded_limits(load_request, self._device)):
            return DispatchResult(status="unsupported", message="; ".join(reasons))
        push_size = pipeline["push_constant_size"]
        frame_request = FrameRequest(
            command="frame",
            uploads=uploads,
            zeroed_buffers=[],
            passes=[(0, dispatch.push_constants[:push_size].ljust(push_size, b"\0"))],
            downloads=list(uploads),
            timed_run_count=dispatch.timed_run_count,
        )
        return ComputeTask(load_request, frame_request)


def _find_size_errors(dispatch: Dispatch, entry_point: EntryPointInfo) -> Iterator[str]:
    for binding in filter(lambda binding: binding.used, entry_point.bindings):
        label = f"binding {binding.set}.{binding.binding}"
        size = len(dispatch.buffers.get((binding.set, binding.binding), b""))
        if size < (min_size := max(binding.layout.size if binding.layout else 0, 1)):
            yield f"{label} requires at least {min_size} bytes, got {size}"
        if size % binding.size_multiple:
            yield f"{label} requires a multiple of {binding.size_multiple} bytes, got {size}"
    if (block := entry_point.push_constants) and len(dispatch.push_constants) < block.layout.size:
        yield f"the push constants require {block.layout.size} bytes, got {len(dispatch.push_constants)}"
