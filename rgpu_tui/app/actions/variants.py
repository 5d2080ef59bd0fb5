"""Actions that edit the variants in a crate's Cargo.toml. Each edit is described and confirmed first."""

from collections.abc import Callable
from functools import partial

from msgspec import structs

from rgpu_core import Crate, InputError, Overrides
from rgpu_tui.app.actions.workspace import rescan_workspace
from rgpu_tui.app.content import join_text
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.app.styles import BOLD
lazy from rgpu_core import copy_variant, delete_variant, parse_file_name, rename_variant, save_variant
lazy from rgpu_tui.app.screens.dialogs import ConfirmDialog, PromptDialog


async def _prompt_variant_name(
    context: AppContext, row: VariantRow, title: str, default: str, button: str, same_name_message: str = ""
) -> str | None:
    """Prompt for an unused name. If `same_name_message` is given, the name of `row` is also accepted."""
    manifest_path = context.state.format_path(row.crate.manifest_path)
    existing_names = {other_row.variant.name for other_row in context.state.variants.get_rows(row.crate)}

    def validate_name(name: str) -> str:
        if name == row.variant.name and same_name_message:
            return same_name_message
        if name in existing_names:
            raise InputError(f"variant {name} already exists")
        return f"Writes variant {parse_file_name(name)} to {manifest_path}."

    return await context.show_dialog(PromptDialog(context, title, default, validate_name, button))


async def _edit_manifest(
    context: AppContext, row: VariantRow, verb: str, name: str, edit: Callable[[Crate], None]
) -> None:
    """Run `edit`, rescan, and select the variant `name` if it exists."""
    state = context.state
    await context.jobs.run_job(lambda _: edit(row.crate))
    await rescan_workspace(context)
    if matches := [match for match in state.variants.get_rows(row.crate) if match.variant.name == name]:
        state.selection.select_row(matches[0])
    context.notifications.show_notification(f"{verb} {name} in {state.format_path(row.crate.manifest_path)}")


async def prompt_save_draft(context: AppContext, row: VariantRow) -> None:
    state, crate, base = context.state, row.crate, row.variant.name
    keys = [key.replace("_", "-") for key, value in structs.asdict(row.overrides).items() if value is not None]
    message = f"Changes {', '.join(keys)} of {base} in {state.format_path(crate.manifest_path)}. A new name keeps both."
    if name := await _prompt_variant_name(context, row, "Save the draft as", base, "Save", message):
        load_device = state.workbench.load_device
        edit = partial(save_variant, name=name, overrides=row.overrides, base=base, load_device=load_device)
        await _edit_manifest(context, row, "Saved", name, edit)
        state.variants.set_draft(row, None)
        state.notify_change()


async def prompt_add_variant(context: AppContext, row: VariantRow) -> None:
    if name := await _prompt_variant_name(context, row, "New variant", "", "Add"):
        edit = partial(save_variant, name=name, overrides=Overrides(), load_device=context.state.workbench.load_device)
        await _edit_manifest(context, row, "Added", name, edit)


async def prompt_copy_variant(context: AppContext, row: VariantRow) -> None:
    old_name = row.variant.name
    if name := await _prompt_variant_name(context, row, f"Copy {old_name} as", f"{old_name}-2", "Copy"):
        edit = partial(copy_variant, name=old_name, new_name=name, load_device=context.state.workbench.load_device)
        await _edit_manifest(context, row, "Added", name, edit)


async def prompt_rename_variant(context: AppContext, row: VariantRow) -> None:
    old_name, message = row.variant.name, "The name also determines the output directory."
    name = await _prompt_variant_name(context, row, f"Rename {old_name} to", old_name, "Rename", message)
    if name and name != old_name:
        verb = f"Renamed {old_name} to"
        await _edit_manifest(context, row, verb, name, lambda crate: rename_variant(crate, old_name, name))


async def confirm_delete_variant(context: AppContext, row: VariantRow) -> None:
    name, manifest_path = row.variant.name, context.state.format_path(row.crate.manifest_path)
    lines = [join_text("Removes variant ", BOLD(name), f" from {manifest_path}.")]
    if await context.show_dialog(ConfirmDialog("Delete this variant?", lines, "Delete")):
        await _edit_manifest(context, row, "Deleted", name, lambda crate: delete_variant(crate, name))
