"""Measures driver statistics in the background, one job for each GPU."""

import asyncio

from rgpu_core import Job, RgpuError
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.statistics import Results, StatisticsRequest
lazy from rgpu_core import EntryPointStatistics, VariantBuild, measure_statistics


def ensure_statistics(context: AppContext, request: StatisticsRequest) -> None:
    """Start measuring `request` unless its results are stored. This cancels the measurement of another request."""
    store = context.state.statistics
    if request != store.active_request and any(store.list_missing_builds(request, gpu) for gpu in request.gpus):
        store.active_request = request
        context.actions.restart_action(_load_active_request)


async def _load_active_request(context: AppContext) -> None:
    store = context.state.statistics
    if request := store.active_request:
        await load_statistics(context, request)
        store.active_request = None


async def load_statistics(context: AppContext, request: StatisticsRequest) -> None:
    """Store the results of each GPU as soon as they arrive. Nothing is installed."""
    state, store, assembly = context.state, context.state.statistics, request.includes_assembly

    async def load_gpu(gpu: str) -> None:
        def measure_builds(job: Job) -> list[Results]:
            return measure_statistics(builds, [gpu], assembly=assembly, install=False, job=job)

        if builds := store.list_missing_builds(request, gpu):
            try:
                measurements = await context.jobs.run_job(measure_builds)
            except RgpuError as error:
                measurements = [_create_unavailable_results(build, gpu, error.message) for build in builds]
            for build, results in zip(builds, measurements, strict=True):
                store.add_results(build, gpu, assembly, results)
            state.notify_change()

    await asyncio.gather(*map(load_gpu, request.gpus))


def _create_unavailable_results(build: VariantBuild, gpu: str, message: str) -> Results:
    return tuple(
        EntryPointStatistics(
            entry_point=entry_point.name,
            execution_model=entry_point.execution_model,
            source=module.source,
            gpu=gpu,
            status="unavailable",
            message=message,
        )
        for module in build.modules
        for entry_point in module.info.entry_points
    )
