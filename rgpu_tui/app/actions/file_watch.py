"""Detection of external edits, so that no stale result is displayed as current."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from rgpu_core import CancelledError, Crate, InputError, Job, RgpuError
from rgpu_tui.app.actions.workspace import reload_workspace, rescan_workspace, wait_for_startup_delay
from rgpu_tui.app.services.context import AppContext

_POLL_SECONDS = 0.05


async def wait_for_blocking_task(context: AppContext) -> None:
    while context.tasks.blocking_task:
        await context.actions.sleep(_POLL_SECONDS)


async def iterate_changes(context: AppContext, crates: Sequence[Crate], job: Job) -> AsyncIterator[frozenset[Path]]:
    """Yield an empty set, then each set of files that changed since the previous item."""
    changes = context.state.workbench.watch(crates, job)
    yield await context.jobs.run_job(lambda _: next(changes))
    while True:
        yield await context.jobs.run_blocking_wait(lambda _: next(changes), job)


async def watch_files(context: AppContext) -> None:
    await wait_for_startup_delay(context)
    # The operating system limits the number of watches. Without one, the app still rescans when it gains focus.
    with contextlib.suppress(RgpuError):
        while True:
            with contextlib.suppress(CancelledError):
                await _watch_known_inputs(context)


async def _watch_known_inputs(context: AppContext) -> None:
    """Raise `CancelledError` when a scan finds a new crate or a build reports a new input."""
    state, job = context.state, Job()
    crates, inputs = state.scan.buildable_crates, state.results.inputs
    is_waiting = False

    def cancel_on_new_inputs() -> None:
        new_crate_paths = {crate.path for crate in state.scan.buildable_crates} - {crate.path for crate in crates}
        if is_waiting and (new_crate_paths or state.results.inputs != inputs):
            job.cancel()

    context.changes.listeners.append(cancel_on_new_inputs)
    try:
        async for changed_paths in iterate_changes(context, crates, job):
            is_waiting = False
            if changed_paths:
                await _handle_changes(context, changed_paths)
            # `Workbench.watch` collects the inputs again after each item.
            is_waiting, inputs = True, state.results.inputs
            cancel_on_new_inputs()
    finally:
        context.changes.listeners.remove(cancel_on_new_inputs)


async def _handle_changes(context: AppContext, changed_paths: frozenset[Path]) -> None:
    state = context.state
    # The relink after the rescan detects stale base modules, but a failed compile has none.
    state.results.mark_stale(lambda build: not build.base_modules and any(map(build.inputs.contains, changed_paths)))
    if isinstance(state.task_error, InputError):
        state.task_error = None
    state.notify_change()
    # A watched crate is rebuilt anyway, and a relink after that build would rerun an optimizer that the user skipped.
    building_states = [crate_state for crate_state in state.crate_states.values() if crate_state.is_building]
    if not building_states or not all(crate_state.is_watched for crate_state in building_states):
        await wait_for_blocking_task(context)
    has_manifest_change = any(path.suffix in (".toml", ".lock") for path in changed_paths)
    await (reload_workspace if has_manifest_change else rescan_workspace)(context)
