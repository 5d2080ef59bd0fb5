"""Actions that scan the workspace and load cached results. None of them runs project code or downloads anything."""

import contextlib

from rgpu_core import Failure, RgpuError, Workbench, Workspace
from rgpu_tui.app.actions.drafts import relink_crate
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.preferences import load_preferences

# Delay between selecting a crate and loading its results.
_DEBOUNCE_SECONDS = 0.08


async def rescan_workspace(context: AppContext) -> None:
    state, workbench = context.state, context.state.workbench
    result: Workspace | Failure
    async with context.scan_lock:
        try:
            result = await context.jobs.run_job(lambda _: _scan_workspace(workbench))
        except RgpuError as error:
            result = error.failure
    if state.workbench is workbench:
        selection = state.selection
        if isinstance(result, Workspace) and state.scan.workspace is None and not selection.persisted.crate:
            selection.persisted = load_preferences().selections.get(str(result.root), selection.persisted)
        state.set_scan_result(result)
    for crate_state in state.crate_states.values():
        crate_state.is_previewed = False
    load_selected_crate(context)


def _scan_workspace(workbench: Workbench) -> Workspace:
    workspace = workbench.scan()
    # Resolving `device = "local"` first starts the Vulkan driver, which must not block the UI thread.
    for crate in workspace.crates:
        if "local" in f"{crate.metadata}{crate.workspace_metadata}".casefold():
            with contextlib.suppress(RgpuError):
                workbench.settings(crate)
    return workspace


async def reload_workspace(context: AppContext) -> None:
    """Rescan, and also refresh the toolchain status and the doctor checks."""
    context.state.toolchains.clear()
    await rescan_workspace(context)
    context.actions.restart_action(update_doctor_checks)


def load_selected_crate(context: AppContext) -> None:
    context.actions.restart_action(preview_crates)
    context.actions.restart_action(resolve_toolchain)


async def wait_for_startup_delay(context: AppContext) -> None:
    """Delay low-priority work so that the selected crate loads first."""
    await context.actions.sleep(4 * _DEBOUNCE_SECONDS)


async def update_doctor_checks(context: AppContext) -> None:
    await wait_for_startup_delay(context)
    context.state.doctor_checks = await context.jobs.run_job(context.state.workbench.diagnose_setup)
    context.state.notify_change()


async def preview_crates(context: AppContext) -> None:
    """Relink the selected crate from its cached compile, then every other crate that has a result."""
    await context.actions.sleep(_DEBOUNCE_SECONDS)
    state, tasks, built_paths = context.state, context.tasks, context.state.results.crate_paths
    built_crates = [crate for crate in state.scan.buildable_crates if crate.path in built_paths]
    for crate in filter(None, [state.selection.crate, *built_crates]):
        crate_state = state.crate_states[crate.path]
        if not crate_state.is_previewed and not crate_state.is_building:
            with context.notifications.report_errors(), tasks.run_background_task(f"linking {crate.name}") as task:
                await relink_crate(context, crate, task.run_id)


async def resolve_toolchain(context: AppContext) -> None:
    await context.actions.sleep(_DEBOUNCE_SECONDS)
    state, crate = context.state, context.state.selection.crate
    if crate and crate.path not in state.toolchains and not state.variants.get_settings_failure(crate):
        status = await context.jobs.run_job(lambda job: state.workbench.describe_toolchains(crate, job))
        state.toolchains[crate.path] = status
        state.host_rust_version = status.host_toolchain.version if status.host_toolchain else ""
        state.notify_change()
