"""Runs single dispatches on raw buffers, each as a program of one pass."""

from collections.abc import Sequence

from rgpu_core.base.job import Job
from rgpu_core.gpu.model import DEFAULT_TIMEOUT_SECONDS, Dispatch, DispatchResult, VulkanDevice
from rgpu_core.gpu.tasks import ComputeTask, TaskPlanner, format_slot
from rgpu_core.gpu.worker.protocol import FrameResponse
from rgpu_core.gpu.worker_process import Worker, WorkerError


def run_dispatches(
    device: VulkanDevice, dispatches: Sequence[Dispatch], job: Job, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
) -> list[DispatchResult]:
    """Return one result per dispatch. `timeout_seconds` applies to a dispatch's pipeline creation, and to its runs.

    Raises InputError, before running anything, if a dispatch does not match its module's interface.
    """
    plans = list(map(TaskPlanner(device).plan_task, dispatches))
    results: list[DispatchResult] = []
    with Worker(device.env) as worker:
        for dispatch, plan in zip(dispatches, plans, strict=True):
            if isinstance(plan, ComputeTask):
                plan = _run_task(worker, plan, dispatch, results, timeout_seconds, job)
            results.append(plan)
    return results


def _run_task(
    worker: Worker,
    task: ComputeTask,
    dispatch: Dispatch,
    previous_results: Sequence[DispatchResult],
    timeout_seconds: float,
    job: Job,
) -> DispatchResult:
    try:
        worker.send_request(task.load_request, timeout_seconds, job)
        response: FrameResponse = worker.send_request(task.frame_request, timeout_seconds, job)
    except WorkerError as error:
        return DispatchResult(status=error.status, message=error.message)
    buffers = {}
    for key, initial_data in dispatch.buffers.items():
        data = response["downloads"].get(format_slot(key), initial_data)
        # Equal contents share one object, so that memory use does not grow with the number of modules.
        candidates = (initial_data, *(result.buffers.get(key) for result in previous_results[:2]))
        buffers[key] = next((candidate for candidate in candidates if candidate == data and candidate), data)
    return DispatchResult(buffers=buffers, seconds=tuple(response["seconds"]))
