"""Actions that apply fixes. A setting fix edits a draft, and a source fix one file. Others require confirmation."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rgpu_core import CommandFix, Fix, Job, NotReadyError, SettingFix, SourceFix
from rgpu_tui.app.actions.build import build_selection
from rgpu_tui.app.actions.drafts import apply_draft
from rgpu_tui.app.actions.workspace import reload_workspace
from rgpu_tui.app.content import Detail, DetailLine, split_lines
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.app.styles import BOLD, CODE, MUTED
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.formatting import format_command
lazy from rgpu_core import DoctorFix, apply_source_fix, create_doctor_fix
lazy from rgpu_tui.app.screens.dialogs import ConfirmDialog
lazy from rgpu_tui.app.screens.list_dialog import ReportRow, choose_value


async def apply_fix(
    context: AppContext, fixes: Sequence[Fix], row: VariantRow | None, confirm_edits: bool = False
) -> None:
    choices = [ReportRow([fix.title], Detail(fix.title, _describe_fix(fix)), value=fix) for fix in fixes]
    fix = await choose_value(context, "Choose a fix", [Column(min_width=10)], choices)
    if isinstance(fix, SourceFix):
        if not confirm_edits or await context.show_dialog(ConfirmDialog(fix.title, _describe_fix(fix), "Edit")):
            await _edit_source(context, fix)
    elif fix and not isinstance(fix, SettingFix) and (doctor_fix := create_doctor_fix(fix)):
        await confirm_doctor_fix(context, doctor_fix)
    elif isinstance(fix, CommandFix):
        await _confirm_command_fix(context, fix)
    elif isinstance(fix, SettingFix) and row:
        await apply_draft(context, row, row.editor.apply_fix(fix))
        if (build := context.state.selected_build) and not build.ok:
            context.show_result(False)


def _describe_fix(fix: Fix) -> list[DetailLine]:
    if isinstance(fix, SettingFix):
        return [CODE(f'{fix.key} = ["{fix.value}"]'), "", MUTED("Applied to a draft. No file is modified.")]
    if isinstance(fix, SourceFix):
        return [("edits", fix.file)]
    if doctor_fix := create_doctor_fix(fix):
        return list(split_lines(doctor_fix.detail))
    assert isinstance(fix, CommandFix)
    return [CODE(format_command(fix.argv, None, fix.env)), *[("directory", fix.cwd or "")] * bool(fix.cwd)]


async def _edit_source(context: AppContext, fix: SourceFix) -> None:
    """The edit invalidates the file's other fixes, so a build follows."""
    if context.tasks.check_availability():
        apply_source_fix(fix)
        context.notifications.show_notification(f"Edited {context.state.shorten_paths(fix.file)}: {fix.title}")
        await build_selection(context)


async def _confirm_command_fix(context: AppContext, fix: CommandFix) -> None:
    def run_command(job: Job) -> None:
        directory, environment = Path(fix.cwd) if fix.cwd else None, os.environ | dict(fix.env)
        result = job.run(fix.argv, cwd=directory, env=environment, on_stdout=job.log, on_stderr=job.log)
        if not result.ok:
            raise NotReadyError(f"fix command failed: {result.stderr_text.strip()}")

    lines = _describe_fix(fix)
    if fix.title != format_command(fix.argv):
        lines = [BOLD(fix.title), "", *lines]
    if await context.show_dialog(ConfirmDialog("Run this command?", lines, "Run")):
        await _run_fix(context, run_command, f"Done: {fix.title}. Press b to build", has_consent=False)


async def confirm_doctor_fix(context: AppContext, fix: DoctorFix) -> None:
    workbench = context.state.workbench
    lines = [BOLD(fix.title), "", *split_lines(fix.detail)]
    if await context.show_dialog(ConfirmDialog("Apply this fix?", lines, "Apply")):
        await _run_fix(context, partial(workbench.apply_doctor_fix, fix), f"Done: {fix.title}", has_consent=True)


async def _run_fix(context: AppContext, function: Callable[[Job], None], summary: str, *, has_consent: bool) -> None:
    if context.tasks.check_availability():
        with context.tasks.run_task("applying a fix") as task:
            task.has_consent = has_consent
            await context.jobs.run_job(function, task.run_id)
            task.set_result(True, summary)
        await reload_workspace(context)
