"""The commands of the preview: selecting what runs, comparing variants, and saving inputs or the image."""

from pathlib import Path

from msgspec.structs import replace

from rgpu_core import InputError, Job
from rgpu_tui.app.actions.preview import create_frame_request, list_targets
from rgpu_tui.app.actions.preview_sources import build_previewed_rows, list_previewed_rows
from rgpu_tui.app.actions.workspace import rescan_workspace
from rgpu_tui.app.content import Detail
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.preview import PreviewTarget
from rgpu_tui.app.styles import MUTED
from rgpu_tui.app.widgets.columns import Column
lazy from rgpu_core import DEFAULT_IMAGE_SIZE, read_run_configurations, save_run_configuration, write_png
lazy from rgpu_tui.app.screens.dialogs import PromptDialog
lazy from rgpu_tui.app.screens.list_dialog import MenuDialog, ReportRow, choose_value
lazy from rgpu_tui.app.services.preview_renderer import PreviewRenderer


async def start_preview(context: AppContext, entry_point: str | None = None) -> None:
    """Build if necessary. A run configuration that uses `entry_point` is preferred to default inputs."""
    state, preview = context.state, context.state.preview
    if preview.device_failure:
        preview.device_failure, preview.is_running = None, False
    if entry_point and (crate := state.selection.crate):
        names = (
            name
            for name, configuration in read_run_configurations(crate).items()
            if any(entry_point in (item.compute, item.vertex, item.fragment) for item in configuration.passes)
        )
        name = next(names, None)
        preview.select_target(PreviewTarget("run", name) if name else PreviewTarget("entry point", entry_point))
    state.notify_change()
    rows = list_previewed_rows(state)
    if any(state.results.is_stale(row) or not state.results.get_build(row) for row in rows):
        await build_previewed_rows(context)


async def choose_target(context: AppContext) -> None:
    descriptions = {"run": "Runs its passes with its inputs.", "entry point": "Runs it alone, with default inputs."}
    choices = [
        ReportRow([target.name, MUTED(target.kind)], Detail(target.name, [descriptions[target.kind]]), value=target)
        for target in list_targets(context.state)
    ]
    if target := await context.show_dialog(MenuDialog("Preview", [Column(min_width=10), Column()], choices)):
        context.state.preview.select_target(target)
        context.state.notify_change()


async def toggle_comparison(context: AppContext) -> None:
    state = context.state
    row, *compared_rows = list_previewed_rows(state)
    choices = [
        ReportRow([other.label, MUTED(str(other.variant.link.target))], Detail(other.label, []), value=other)
        for other in state.variants.get_rows(row.crate)
        if other.key != row.key
    ]
    if not choices:
        raise InputError(f"{row.crate.name} has only one variant", hint="p or v creates a draft, and A adds a variant")
    columns, title = [Column(min_width=10), Column()], f"Compare {row.label} with"
    other_row = None if compared_rows else await choose_value(context, title, columns, choices)
    state.preview.compared_key = other_row.key if other_row else None
    await start_preview(context)


async def save_inputs(context: AppContext) -> None:
    state, preview, crate = context.state, context.state.preview, context.state.selection.crate
    if not (crate and (frame := preview.frame)):
        return
    configuration, existing_names = frame.configuration, read_run_configurations(crate).keys()
    if preview.is_paused and frame.description.has_image:
        configuration = replace(configuration, time=round(configuration.time + preview.seconds, 6))
    if preview.cursor and frame.description.uses_cursor:
        (x, y), (width, height) = preview.cursor, configuration.size or DEFAULT_IMAGE_SIZE
        configuration = replace(configuration, cursor=(round(x * width, 1), round(y * height, 1)))

    def validate_name(name: str) -> str:
        verb = "Replaces" if name in existing_names else "Adds"
        return f"{verb} the run configuration `{name}` in {state.format_path(crate.manifest_path)}."

    default = configuration.name.replace("::", "-")
    name = await context.show_dialog(PromptDialog(context, "Save the inputs as", default, validate_name, "Save"))
    if name:
        # The expectations of another configuration do not apply to these inputs.
        saved_configuration = replace(
            configuration, name=name, expect=configuration.expect if name == configuration.name else {}
        )
        await context.jobs.run_job(lambda _: save_run_configuration(crate, saved_configuration))
        await rescan_workspace(context)
        preview.select_target(PreviewTarget("run", name))
        context.notifications.show_notification(f"Saved the run configuration `{name}`")
        state.notify_change()


async def save_image(context: AppContext) -> None:
    state, preview = context.state, context.state.preview
    if not ((frame := preview.frame) and (image := frame.results[0].image) and (device := preview.device)):
        return
    # A simulation's buffers cannot be reproduced, so its image is saved at the displayed size.
    is_redrawn = not (frame.configuration.size or any(item.writable for item in frame.description.inputs))
    width, height = DEFAULT_IMAGE_SIZE if is_redrawn else (image.width, image.height)
    request = create_frame_request(state, frame.configuration)

    def resolve_path(name: str) -> Path:
        return state.scan.root / Path(name).expanduser()

    def validate_name(name: str) -> str:
        if (path := resolve_path(name)).suffix.casefold() != ".png":
            raise InputError(f"`{name}` does not end with .png")
        return f"{'Replaces' if path.exists() else 'Creates'} {state.format_path(path)}, with {width}x{height} pixels."

    default = f"{frame.configuration.name.replace('::', '-')}.png"
    if name := await context.show_dialog(PromptDialog(context, "Save the image as", default, validate_name, "Save")):
        job_context = state.workbench.context

        def write_image(job: Job) -> None:
            redrawn_image = (
                PreviewRenderer(device).render_full_size(request, job.bind(job_context)) if is_redrawn else None
            )
            write_png(redrawn_image or image, resolve_path(name))

        await context.jobs.run_job(write_image)
        context.notifications.show_notification(f"Saved {resolve_path(name)}")
