"""Actions that open a picker or a report for a variant."""

from functools import partial

from rgpu_tui.app.actions.drafts import relink_draft
from rgpu_tui.app.actions.workspace import reload_workspace
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.variants import VariantRow
lazy from rgpu_tui.app.screens.capability_picker import CapabilityPicker
lazy from rgpu_tui.app.screens.device_picker import DevicePicker
lazy from rgpu_tui.app.screens.reports import create_requirements_report, create_settings_report
lazy from rgpu_tui.app.screens.target_picker import TargetPicker
lazy from rgpu_tui.app.screens.toolchain_picker import ToolchainPicker


async def pick_target(context: AppContext, row: VariantRow) -> None:
    await context.show_dialog(TargetPicker(context, row, relink_draft))


async def pick_capabilities(context: AppContext, row: VariantRow) -> None:
    await context.show_dialog(CapabilityPicker(context, row, relink_draft))


async def pick_device(context: AppContext, row: VariantRow) -> None:
    await context.show_dialog(DevicePicker(context, row, relink_draft))


async def pick_toolchain(context: AppContext, row: VariantRow) -> None:
    state, workbench, crate = context.state, context.state.workbench, row.crate
    status = state.toolchains[crate.path] = await context.jobs.run_job(partial(workbench.describe_toolchains, crate))
    name = await context.show_dialog(ToolchainPicker(crate.name, status))
    if name is None or not context.tasks.check_availability():
        return
    with context.tasks.run_task("installing the toolchain") as task:
        await context.jobs.run_job(lambda _: workbench.choose_toolchain(crate, name or None))
        (compiler,) = await context.jobs.run_job(lambda job: workbench.install([crate], job), task.run_id)
        task.set_result(True, f"Ready: rust-gpu {compiler.release.version} on {compiler.toolchain.name}")
    await reload_workspace(context)
    if state.task_error:
        context.show_result(False)


async def show_settings(context: AppContext, row: VariantRow) -> None:
    await context.show_dialog(create_settings_report(context.state, row))


async def show_requirements(context: AppContext, row: VariantRow) -> None:
    if build := context.state.results.get_build(row):
        await context.show_dialog(create_requirements_report(context.state, row, build))
