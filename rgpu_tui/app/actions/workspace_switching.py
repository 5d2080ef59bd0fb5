"""Actions that open or create a workspace."""

from pathlib import Path

from rgpu_core import InputError, Job
from rgpu_tui.app.actions.build import build_workspace, watch_crates
from rgpu_tui.app.actions.file_watch import watch_files
from rgpu_tui.app.actions.workspace import preview_crates, reload_workspace, resolve_toolchain, update_doctor_checks
from rgpu_tui.app.content import Detail, join_text, render_radio
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.preferences import save_preferences
from rgpu_tui.app.styles import BOLD, MUTED, TextLike
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.formatting import format_count, shorten_path
lazy from rgpu_core import create_project, require_empty_directory, write_demo
lazy from rgpu_tui.app.screens.dialogs import PromptDialog
lazy from rgpu_tui.app.screens.list_dialog import MenuDialog, ReportRow

_TEMPLATE_DESCRIPTIONS = frozendict(
    compute="A compute kernel, a shared crate, and a host on stable Rust that runs the kernel.",
    graphics="A vertex and a fragment shader, a shared crate, and a host on stable Rust.",
    demo="A particle system with five entry points. It links without a Rust installation.",
)


async def open_initial_workspace(context: AppContext, build_on_start: bool) -> None:
    state = context.state
    await reload_workspace(context)
    context.actions.restart_action(watch_files)
    is_parent_directory = state.scan.workspace and state.scan.root not in state.scan.workspace.workspace_roots
    if build_on_start:
        await build_workspace(context)
        if (build := state.selected_build) and build.ok:
            context.show_preview()
    elif is_parent_directory and len(list_other_workspaces(state)) > 1 and not state.selection.persisted.crate:
        await choose_workspace(context)


def list_other_workspaces(state: AppState) -> list[Path]:
    return [root for root in state.crates_by_root if root != state.scan.root]


async def _switch_workspace(context: AppContext, directory: Path) -> None:
    state = context.state
    for action in (watch_crates, watch_files, preview_crates, resolve_toolchain, update_doctor_checks):
        context.actions.cancel_action(action)
    if state.scan.workspace:
        save_preferences(selections={str(state.scan.root): state.selection.persisted})
    state.reset_workspace(directory)
    await reload_workspace(context)
    context.actions.restart_action(watch_files)


async def choose_workspace(context: AppContext) -> None:
    state = context.state
    choices = []
    for root, crates in state.crates_by_root.items():
        shaders = [crate.name for crate in crates if crate.is_shader]
        name = f"all of {root.name}" if root == state.initial_root else shorten_path(root, state.initial_root)
        cells: list[TextLike] = [
            join_text(render_radio(root == state.scan.root), name),
            MUTED(format_count(len(crates), "crate")),
            format_count(len(shaders), "shader crate") if shaders else "",
        ]
        choices.append(ReportRow(cells, Detail(root.name, [("shaders", ", ".join(shaders) or "none")]), value=root))
    columns = [Column(min_width=20, elide="start"), Column(align_right=True, hide_priority=1), Column(align_right=True)]
    directory = await context.show_dialog(MenuDialog("Choose a workspace", columns, choices))
    if directory and directory != state.scan.root and context.tasks.check_availability():
        await _switch_workspace(context, directory)


async def create_crate(context: AppContext) -> None:
    state, root = context.state, context.state.scan.root
    is_workspace_root = state.scan.workspace is not None and root in state.scan.workspace.workspace_roots
    choices = [
        ReportRow([BOLD(template), MUTED(description)], Detail(template, [description]), value=template)
        for template, description in _TEMPLATE_DESCRIPTIONS.items()
        if template != "demo" or not is_workspace_root
    ]
    template = await context.show_dialog(MenuDialog("Choose a template", [Column(), Column(min_width=10)], choices))
    if template is None:
        return

    def validate_name(name: str) -> str:
        if not (root / name).resolve().is_relative_to(root.resolve()):
            raise InputError(f"{name} is outside {root.name}")
        require_empty_directory(root / name)
        if is_workspace_root:
            return f"Creates {name} and two sibling crates, and adds them to the workspace's Cargo.toml."
        return f"Creates a workspace in {root.name}/{name}."

    default = "particles" if template == "demo" else "gpu"
    name = await context.show_dialog(PromptDialog(context, "New directory name", default, validate_name, "Create"))
    if name is None or not context.tasks.check_availability():
        return

    def write_template(job: Job) -> object:
        if template == "demo":
            return write_demo(root / name)
        return create_project(root / name, template, job.bind(state.workbench.context))

    with context.tasks.run_task(f"creating {name}") as task:
        await context.jobs.run_job(write_template, task.run_id)
        await _switch_workspace(context, root / name)
        task.set_result(True, f"Created {name}. Press b to build it")
    if state.task_error:
        context.show_result(False)
