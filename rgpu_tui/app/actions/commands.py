"""The global commands of the main screen. Key bindings, hints, help and the palette are derived from this table."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from textual.binding import Binding

from rgpu_tui.app.actions import build, variants
from rgpu_tui.app.actions.build import build_selection, build_workspace, list_build_targets, verify_crate
from rgpu_tui.app.actions.drafts import allow_capabilities, discard_draft, get_polyfill_draft, toggle_polyfills
from rgpu_tui.app.actions.inspection import list_diff_candidates, set_baseline, show_diff
from rgpu_tui.app.actions.pickers import pick_capabilities, pick_device, pick_target, pick_toolchain, show_settings
from rgpu_tui.app.actions.workspace import reload_workspace
from rgpu_tui.app.actions.workspace_switching import choose_workspace, create_crate, list_other_workspaces
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.variants import VariantRow
lazy from rgpu_core import list_missing_capabilities

type _Action = Callable[[AppContext], Awaitable[None]]
type _RowAction = Callable[[AppContext, VariantRow], Awaitable[None]]
type _Predicate = Callable[[AppState], object]
type _RowPredicate = Callable[[AppState, VariantRow], object]


class AppCommand(NamedTuple):
    key: str
    name: str
    help: str
    run: Callable[[AppContext], object]
    is_enabled: _Predicate = lambda state: True


def _create_command(key: str, name: str, help: str, action: _Action, is_enabled: _Predicate) -> AppCommand:
    return AppCommand(key, name, help, lambda context: context.actions.start_action(action), is_enabled)


def _create_row_command(
    key: str, name: str, help: str, action: _RowAction, predicate: _RowPredicate = lambda state, row: True
) -> AppCommand:
    def start_action(context: AppContext) -> None:
        if row := context.state.selection.row:
            context.actions.start_action(action, row)

    return AppCommand(
        key, name, help, start_action, lambda state: (row := state.selection.row) and predicate(state, row)
    )


def _is_draft(state: AppState, row: VariantRow) -> bool:
    return row.is_draft


def _is_saved(state: AppState, row: VariantRow) -> bool:
    return not row.is_draft


def _is_deletable(state: AppState, row: VariantRow) -> bool:
    return not row.is_draft and len({other_row.variant.name for other_row in state.variants.get_rows(row.crate)}) > 1


def _has_missing_capability(state: AppState, row: VariantRow) -> bool:
    row_build = state.results.get_build(row)
    return bool(row_build and list_missing_capabilities(row_build))


def _can_skip_optimizer(state: AppState) -> bool:
    task = state.running_task
    is_active = any(crate_state.is_building or crate_state.is_linking for crate_state in state.crate_states.values())
    return bool(task and not task.skips_optimizer and is_active)


def _cancel_task(context: AppContext) -> None:
    context.tasks.cancel_task()


def _skip_optimizer(context: AppContext) -> None:
    context.tasks.skip_optimizer()


# The hint bar lists commands in this order.
_COMMAND_GROUPS = {
    "Build": (
        AppCommand("x", "cancel", "Cancel the running task", _cancel_task, lambda state: state.running_task),
        AppCommand("o", "skip optimizer", "Skip the optimizer in this build", _skip_optimizer, _can_skip_optimizer),
        _create_command("b", "build", "Build the selected or marked crates", build_selection, list_build_targets),
        _create_command("B", "build all", "Build every shader crate", build_workspace, build.list_default_crates),
        AppCommand("w", "watch", "Toggle watch mode: build on every save", build.toggle_watch, list_build_targets),
    ),
    "Drafts": (
        _create_row_command("a", "allow", "Allow missing capabilities", allow_capabilities, _has_missing_capability),
        _create_row_command("s", "save", "Save the draft as a named variant", variants.prompt_save_draft, _is_draft),
        _create_row_command("u", "discard", "Discard the draft", discard_draft, _is_draft),
        _create_row_command("p", "polyfill", "Toggle integer polyfills", toggle_polyfills, get_polyfill_draft),
        _create_row_command("v", "version", "Pick the Vulkan version", pick_target),
        _create_row_command("c", "capabilities", "Pick capabilities", pick_capabilities),
        _create_row_command("d", "devices", "Show device compatibility, or build for a device", pick_device),
        _create_row_command("t", "toolchain", "Pick the toolchain", pick_toolchain, lambda _, row: row.crate.is_shader),
    ),
    "Selected variant": (
        _create_row_command("=", "diff", "Diff with a variant or the previous build", show_diff, list_diff_candidates),
        _create_row_command("V", "verify", "Verify: run the variants and compare outputs and timings", verify_crate),
        _create_row_command("i", "settings", "Show the settings and their origins", show_settings),
        _create_row_command("m", "baseline", "Set the variant as the size baseline", set_baseline),
        _create_row_command("A", "add", "Add a variant", variants.prompt_add_variant),
        _create_row_command("C", "copy", "Copy the variant", variants.prompt_copy_variant, _is_saved),
        _create_row_command("R", "rename", "Rename the variant", variants.prompt_rename_variant, _is_saved),
        _create_row_command("D", "delete", "Delete the variant", variants.confirm_delete_variant, _is_deletable),
    ),
    "Workspace": (
        AppCommand(
            "r", "reload", "Reload the workspace", lambda context: context.actions.restart_action(reload_workspace)
        ),
        _create_command("+", "new", "Create a shader crate or workspace", create_crate, lambda state: True),
        _create_command("W", "workspaces", "Open another workspace", choose_workspace, list_other_workspaces),
    ),
}
COMMANDS = frozendict({command.name: command for group in _COMMAND_GROUPS.values() for command in group})
_HINTED_KEYS = frozenset("xobasupd=W")
COMMAND_BINDINGS = {
    title: [
        Binding(key, f"run_command('{name}')", name, show=key in _HINTED_KEYS, tooltip=help)
        for key, name, help, *_ in commands
    ]
    for title, commands in _COMMAND_GROUPS.items()
}
