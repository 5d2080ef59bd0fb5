"""Compiles entry points in one worker process. A driver crash fails one entry point, and the worker restarts."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from rgpu_core.base.job import Job
from rgpu_core.gpu.model import DEFAULT_TIMEOUT_SECONDS, VulkanDevice
from rgpu_core.gpu.pipelines import STAGE_NAMES, check_requirements, describe_pipeline
from rgpu_core.gpu.statistics.companion_stage import UnsupportedInterfaceError, create_companion_stage
from rgpu_core.gpu.statistics.compilers import GpuCompiler
from rgpu_core.gpu.statistics.metrics import extract_metrics, merge_raw_statistics, select_assembly
from rgpu_core.gpu.statistics.model import CompileTask, EntryPointStatistics
from rgpu_core.gpu.worker.statistics_protocol import StatisticsRequest, StatisticsResponse
from rgpu_core.gpu.worker_process import Worker, WorkerError

# Drivers take minutes for the largest shaders.
_COMPILE_TIMEOUT_SECONDS = 300
# The length of a descriptor array that the host sizes. With a length of 1, a driver could fold the index.
_DESCRIPTOR_ARRAY_LENGTH = 16


def compile_tasks(compiler: GpuCompiler, tasks: Sequence[CompileTask], job: Job) -> Iterator[EntryPointStatistics]:
    """Yield one result for each of `tasks`."""
    with Worker(compiler.launch.variables, compiler.launch.launcher) as worker:
        try:
            device = compiler.device or _query_emulated_device(compiler, worker, job)
        except WorkerError as error:
            message = f"Mesa cannot emulate {compiler.gpu}: {error.message}"
            yield from (task.create_result(compiler.gpu, "unavailable", message) for task in tasks)
            return
        for task in tasks:
            result = _compile_task(task, compiler.gpu, device, worker, job)
            yield replace(result, device=device.name.strip(), driver=device.driver)


def _query_emulated_device(compiler: GpuCompiler, worker: Worker, job: Job) -> VulkanDevice:
    descriptions = worker.send_request({"command": "describe"}, DEFAULT_TIMEOUT_SECONDS, job)
    for device in msgspec.convert(descriptions, list[VulkanDevice]):
        if compiler.launch.device_name.casefold() in device.name.casefold():
            return device
    raise WorkerError("failed", "the driver does not list it")


def _compile_task(task: CompileTask, gpu: str, device: VulkanDevice, worker: Worker, job: Job) -> EntryPointStatistics:
    module, entry_point = task.module, task.entry_point
    if entry_point.execution_model not in STAGE_NAMES:
        return task.create_result(gpu, "skipped", f"the {entry_point.execution_model} stage is not supported")
    if any(binding.used and binding.descriptor_type == "INPUT_ATTACHMENT" for binding in entry_point.bindings):
        return task.create_result(gpu, "skipped", "an input attachment requires the application's render pass")
    if "DescriptorHeapEXT" in module.info.capabilities:
        return task.create_result(gpu, "skipped", "a descriptor heap requires the application's mappings")
    requirements = check_requirements(device, [(module.info, entry_point)])
    if requirements.reasons:
        return task.create_result(gpu, "unsupported", "; ".join(requirements.reasons))
    bindings = tuple(
        replace(binding, count=binding.count or _DESCRIPTOR_ARRAY_LENGTH) for binding in entry_point.bindings
    )
    shaders, stage = [(module.data, replace(entry_point, bindings=bindings))], STAGE_NAMES[entry_point.execution_model]
    try:
        if stage != "COMPUTE":
            shaders.insert(0 if stage == "FRAGMENT" else 1, create_companion_stage(entry_point))
        request = StatisticsRequest(
            command="statistics",
            device_index=device.index,
            features=requirements.features,
            extensions=requirements.extensions,
            pipeline=describe_pipeline(shaders),
            stage=stage,
            includes_assembly=task.includes_assembly,
        )
        response: StatisticsResponse = worker.send_request(request, _COMPILE_TIMEOUT_SECONDS, job)
    except UnsupportedInterfaceError as error:
        return task.create_result(gpu, "skipped", str(error))
    except WorkerError as error:
        return task.create_result(gpu, "failed", error.message)
    if response["error"]:
        return task.create_result(gpu, "failed", response["error"])
    if not response["executables"]:
        return task.create_result(gpu, "skipped", "the driver generates no code for this stage")
    executable, *_ = response["executables"]
    return replace(
        task.create_result(gpu, "ok"),
        subgroup_size=executable["subgroup_size"] or None,
        raw=merge_raw_statistics(response["executables"]),
        assembly=select_assembly(executable["representations"]),
        **extract_metrics(device.driver, executable["statistics"]),
    )
