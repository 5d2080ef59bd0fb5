"""The preview's frame loop. While the preview is hidden, paused or static, it waits for an event."""

import asyncio
import contextlib
import threading
import time
from functools import partial

from rgpu_core import CancelledError, Crate, InputError, Job, RgpuError
from rgpu_tui.app.actions.preview_sources import (
    are_sources_current,
    instrument_sources,
    rebuild_on_save,
    update_sources,
)
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.preview import STEP_SECONDS, PreviewFrame, PreviewState, PreviewTarget
lazy from rgpu_core import (
    RunConfiguration,
    create_default_configuration,
    find_device,
    list_shaders,
    read_run_configurations,
)
lazy from rgpu_tui.app.services.preview_renderer import FrameRequest, PreviewRenderer, RunRequest

_FRAME_INTERVAL_SECONDS = 1 / 30
_BUILD_FRAME_INTERVAL_SECONDS = 1 / 8
# A frame that has taken longer is cancelled when it is no longer needed. That also discards the buffers.
_SLOW_FRAME_SECONDS = 0.5
_FRAME_RATE_SMOOTHING = 0.1
_STAGE_ORDER = ("fragment", "compute", "vertex")


def sync_preview(context: AppContext, *, is_visible: bool) -> None:
    """Called after every change of the state or of the pane's visibility."""
    state, preview = context.state, context.state.preview
    crate_path = state.selection.crate.path if state.selection.crate else None
    if crate_path is None and (state.scan.failure or preview.crate_path in state.scan.crates_by_path):
        # A manifest is invalid. The previous image is kept, and the file watch continues.
        crate_path = preview.crate_path
    preview.is_visible, previous_sources = is_visible, preview.sources
    if is_new_crate := crate_path != preview.crate_path:
        context.actions.cancel_action(instrument_sources)
        preview.reset_crate(crate_path)
    if is_visible:
        update_sources(context)
        if is_new_crate or not preview.is_watching:
            preview.is_watching = True
            context.actions.restart_action(rebuild_on_save)
        if preview.sources and not preview.is_running:
            preview.is_running = True
            context.actions.restart_action(run_preview)
        preview.redraw_event.set()
    elif not context.app.screen_stack[1:]:
        # The file watch continues while a dialog is open.
        preview.is_watching = False
        context.actions.cancel_action(rebuild_on_save)
    if preview.frame_job and (not is_visible or preview.sources is not previous_sources):
        job, start_time = preview.frame_job
        if time.monotonic() - start_time > _SLOW_FRAME_SECONDS:
            threading.Thread(target=job.cancel).start()


def list_targets(state: AppState) -> list[PreviewTarget]:
    """Return the run configurations, then the entry points. The first is the default."""
    crate, sources = state.selection.crate, state.preview.sources
    shaders = list_shaders(sources[0].modules) if sources else []
    shaders.sort(key=lambda shader: _STAGE_ORDER.index(shader.stage))
    runs = [PreviewTarget("run", name) for name in (read_run_configurations(crate) if crate else ())]
    return runs + [PreviewTarget("entry point", shader.label) for shader in shaders]


def _resolve_configuration(state: AppState, crate: Crate) -> RunConfiguration:
    preview = state.preview
    if (target := preview.target or next(iter(list_targets(state)), None)) is None:
        raise InputError(f"{crate.name} has no compute, vertex or fragment entry point")
    if target.kind == "entry point":
        return create_default_configuration(preview.sources[0].modules, target.name)
    if (configuration := read_run_configurations(crate).get(target.name)) is None:
        raise InputError(f"{crate.manifest_path}: there is no run configuration `{target.name}`")
    return configuration


def create_frame_request(state: AppState, configuration: RunConfiguration) -> FrameRequest:
    preview, view = state.preview, state.preview.current_view
    run = RunRequest(
        tuple(source.modules for source in preview.sources),
        configuration,
        tuple(f"{key}={text}" for key, text in preview.edits.items()),
        preview.restart_count,
    )
    cursor = preview.cursor if preview.frame and preview.frame.description.uses_cursor else None
    read_buffers = not (preview.is_playing and view and view.kind == "image")
    clock = preview.frame_index, preview.seconds, preview.delta_seconds
    return FrameRequest(run, preview.viewport, *clock, cursor, read_buffers)


async def run_preview(context: AppContext) -> None:
    state, preview = context.state, context.state.preview
    try:
        with context.tasks.run_background_task("starting the GPU driver") as task:
            renderer = await context.jobs.run_job(partial(_create_renderer, state), task.run_id)
    except RgpuError as error:
        # `is_running` stays set, so that a declined installation is not requested again until the next `P`.
        preview.device_failure = error.failure
        state.notify_change()
        return
    preview.device = renderer.device
    try:
        await _FrameLoop(context, renderer).run_forever()
    finally:
        threading.Thread(target=renderer.close).start()


def _create_renderer(state: AppState, job: Job) -> PreviewRenderer:
    return PreviewRenderer(find_device(job.bind(state.workbench.context)))


class _FrameLoop:
    def __init__(self, context: AppContext, renderer: PreviewRenderer) -> None:
        self._context, self._renderer = context, renderer
        self._state, self._preview = context.state, context.state.preview
        self._job_context = context.state.workbench.context
        self._latest_request: FrameRequest | None = None
        # The configuration, with the objects that it was resolved from.
        self._resolved: tuple[tuple[object, ...], RunConfiguration] | None = None

    async def run_forever(self) -> None:
        preview = self._preview
        while True:
            await preview.redraw_event.wait()
            start_time = time.monotonic()
            await self._draw_frame()
            while preview.is_visible and preview.is_playing and self._state.selection.crate:
                # The frame rate is reduced during a build, which competes for the CPU with a software driver.
                is_building = preview.crate_path and self._state.crate_states[preview.crate_path].is_building
                interval = _BUILD_FRAME_INTERVAL_SECONDS if is_building else _FRAME_INTERVAL_SECONDS
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(preview.redraw_event.wait(), start_time + interval - time.monotonic())
                elapsed_seconds = (now := time.monotonic()) - start_time
                start_time = now
                if preview.is_playing:
                    preview.advance_clock(elapsed_seconds or STEP_SECONDS)
                    rate = preview.frames_per_second or 1 / _FRAME_INTERVAL_SECONDS
                    preview.frames_per_second = 1 / (1 / rate + _FRAME_RATE_SMOOTHING * (elapsed_seconds - 1 / rate))
                await self._draw_frame()

    async def _draw_frame(self) -> None:
        state, preview = self._state, self._preview
        is_animation = not preview.redraw_event.is_set()
        preview.redraw_event.clear()
        crate, previous_failure = state.selection.crate, preview.failure
        if not (crate and preview.is_visible and preview.sources and preview.viewport.row_count):
            return
        epoch = preview.crate_path, preview.restart_count
        try:
            with self._context.notifications.convert_errors():
                frame = await self._render_frame(crate, is_animation=is_animation)
        except CancelledError:
            self._latest_request = None
        except RgpuError as error:
            if epoch == (preview.crate_path, preview.restart_count) and error.failure != previous_failure:
                preview.failure = error.failure
                state.notify_change()
        else:
            if frame and epoch == (preview.crate_path, preview.restart_count):
                if _store_frame(preview, frame) or previous_failure:
                    state.notify_change()
                for listener in preview.frame_listeners:
                    listener()
        if preview.needs_instrumentation and not (preview.failure or state.running_task) and are_sources_current(state):
            preview.needs_instrumentation = False
            self._context.actions.restart_action(instrument_sources)

    async def _render_frame(self, crate: Crate, *, is_animation: bool) -> PreviewFrame | None:
        """Return None if the latest frame, or its failure, is still current."""
        preview, jobs, latest_request = self._preview, self._context.jobs, self._latest_request
        self._latest_request = None
        key = (crate, preview.sources, preview.target)
        if not (self._resolved and list(map(id, self._resolved[0])) == list(map(id, key))):
            self._resolved = key, _resolve_configuration(self._state, crate)
        _, configuration = self._resolved
        request = self._latest_request = create_frame_request(self._state, configuration)
        if latest_request and request._replace(read_buffers=latest_request.read_buffers) == latest_request:
            if preview.failure or latest_request.read_buffers or not request.read_buffers:
                self._latest_request = latest_request
                return None
        elif latest_request and request.run != latest_request.run:
            preview.clear_records()
            self._state.notify_change()
            if preview.frame and not preview.frame.description.has_image:
                preview.frame_index, preview.seconds = 0, 0
                request = self._latest_request = create_frame_request(self._state, configuration)
        job = Job().bind(self._job_context)
        preview.frame_job = job, time.monotonic()
        run = jobs.run_blocking_wait if is_animation else jobs.run_with_job
        try:
            return await run(partial(self._renderer.render_frame, request), job)
        finally:
            preview.frame_job = None


def _store_frame(preview: PreviewState, frame: PreviewFrame) -> bool:
    """Return whether the list of panics has changed."""
    records, previous_panic_keys = frame.results[0].records, set(preview.panics)
    preview.frame, preview.failure = frame, None
    for result in reversed(frame.results):
        preview.panics |= {(item.entry_point, item.location, item.template): item for item in result.records.panics}
    if records.prints:
        preview.prints, preview.dropped_print_count = records.prints, records.dropped_print_count
    return previous_panic_keys != preview.panics.keys()
