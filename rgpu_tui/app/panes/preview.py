"""The preview: the selected variant's image, buffers and prints."""

import os
import time
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip

from rgpu_core import Location
from rgpu_tui.app.actions.preview import sync_preview
from rgpu_tui.app.actions.preview_controls import choose_target, save_image, save_inputs, toggle_comparison
from rgpu_tui.app.content import Detail, DetailLine, join_fields, join_with, render_hints
from rgpu_tui.app.details.guidance import describe_empty_state
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.preview import STEP_SECONDS, EncodedImage, Viewport
from rgpu_tui.app.styles import BOLD, ERROR, MUTED, TextLike
from rgpu_tui.app.widgets.line_view import LineView
lazy from rgpu_tui import terminal_image
lazy from rgpu_tui.app.details.preview import (
    describe_preview,
    get_build_failure,
    list_input_texts,
    render_preview_status,
)
lazy from rgpu_tui.app.details.preview_tables import PreviewTable, create_preview_table
lazy from rgpu_tui.app.widgets.ansi_strip import AnsiStrip
lazy from rgpu_tui.app.widgets.input_bar import InputBar

_DETAILS_INTERVAL_SECONDS = 0.25
# Programs that share a terminal need different ids. Textual replaces the colors below 16, which carry the id.
_KITTY_IMAGE_ID = 16 + os.getpid() % 240
_CURSOR_KEYS = {"shift+left": (-1, 0), "shift+right": (1, 0), "shift+up": (0, -1), "shift+down": (0, 1)}


class PreviewPane(LineView):
    """Runs the selected variant, and builds it again on every save. The mouse moves the shader's cursor and reads a
    pixel. A pixel whose fragment shader panicked is magenta."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "toggle_pause", "pause", tooltip="Pause or resume the preview"),
        Binding("enter", "edit_inputs", "inputs", tooltip="Edit the inputs of the preview"),
        Binding("n", "cycle_view", "next view", tooltip="Show the next of the image, the buffers and the prints"),
        Binding("E", "choose_target", "select", tooltip="Select the run configuration or entry point to preview"),
        Binding("vertical_line", "toggle_comparison", "compare", tooltip="Show another variant and the difference"),
        Binding("S", "save_inputs", "save inputs", tooltip="Save the inputs as a run configuration"),
        Binding("I", "save_image", "PNG", tooltip="Save the image as a PNG file"),
        Binding("full_stop", "step_clock(1)", "step", show=False, tooltip="Step one frame forward"),
        Binding("comma", "step_clock(-1)", "step back", show=False, tooltip="Step the time one frame back"),
        Binding("backspace", "restart_run", "restart", show=False, tooltip="Restart the time and the buffers"),
        *(
            Binding(key, f"move_pixel{step}", f"move the cursor {key.removeprefix('shift+')}", show=False)
            for key, step in _CURSOR_KEYS.items()
        ),
    ]

    def __init__(self, context: AppContext) -> None:
        super().__init__(id="preview")
        self.context, self.state, self.preview = context, context.state, context.state.preview
        self._table: PreviewTable | None = None
        self._encoded_image: EncodedImage | None = None
        self._is_shown = False
        self._details_time = 0.0

    def on_mount(self) -> None:
        self.preview.frame_listeners.append(self._show_frame)
        self.app.screen_change_signal.subscribe(self, lambda _: self.sync_state() if self._is_shown else None)
        self.app.app_resume_signal.subscribe(self, lambda _: self._resend_image())

    def _resend_image(self) -> None:
        """A terminal discards its images when the app leaves the alternate screen."""
        if self._encoded_image and self._encoded_image.commands:
            self._write_commands(self._encoded_image.commands)

    def on_unmount(self) -> None:
        self.preview.frame_listeners.remove(self._show_frame)
        if self.preview.frame and (image_id := self.preview.viewport.kitty_image_id):
            self._write_commands(terminal_image.encode_kitty_deletion(image_id))

    def on_show(self) -> None:
        self._is_shown = True
        self.sync_state()

    def on_hide(self) -> None:
        self._is_shown = False
        self.sync_state()

    def on_resize(self) -> None:
        self.sync_state()

    def sync_state(self) -> None:
        if is_visible := self._is_shown and self.display and self.screen.is_active:
            self.preview.viewport = self._measure_viewport()
        sync_preview(self.context, is_visible=is_visible)
        if is_visible:
            self._show_frame()

    def _measure_viewport(self) -> Viewport:
        if self.app.no_color:
            return Viewport(*self.size, "none")
        color_system = self.app.console.color_system
        has_kitty = color_system in ("truecolor", "256") and terminal_image.supports_kitty_graphics(os.environ)
        return Viewport(
            *self.size, "256" if color_system == "256" else "truecolor", _KITTY_IMAGE_ID if has_kitty else None
        )

    def _show_frame(self) -> None:
        preview, view = self.preview, self.preview.current_view
        encoded_image = preview.frame.encoded_image if preview.frame and view and view.kind == "image" else None
        if encoded_image and encoded_image.commands and encoded_image is not self._encoded_image:
            self._write_commands(encoded_image.commands)
        self._encoded_image, self._table = encoded_image, create_preview_table(self.state)
        self.header_height = int(self._table is not None)
        self.set_line_count(self._table.row_count if self._table else 0)
        self.set_border_labels(subtitle=render_preview_status(self.state))
        self.refresh()
        if not preview.is_playing or time.monotonic() > self._details_time + _DETAILS_INTERVAL_SECONDS:
            self._details_time = time.monotonic()
            self.post_message(self.Changed(self))

    def _write_commands(self, commands: str) -> None:
        # Textual has no API for this, and only its driver can write without corrupting a frame.
        if driver := self.app._driver:
            driver.write(commands)

    def _locate_image(self, encoded_image: EncodedImage) -> Region:
        width, height = encoded_image.column_count, len(encoded_image.lines)
        return Region((self.size.width - width) // 2, (self.size.height - height) // 2, width, height)

    def render_lines(self, crop: Region) -> list[Strip]:
        # After a resize, the image can be too large. Excess rows are cropped, since a failed build has no next frame.
        if not (self._encoded_image and self._encoded_image.column_count <= self.size.width and self.size.height):
            return super().render_lines(crop)
        region, width = self._locate_image(self._encoded_image).translate(self.gutter.top_left), self.outer_size.width
        visible_region = region.intersection(self.size.region.translate(self.gutter.top_left))
        render_rows, lines = super().render_lines, self._encoded_image.lines
        (background,) = render_rows(Region(0, visible_region.y, width, 1))
        strips = (
            AnsiStrip(background, region.x, lines[y - region.y], region.width)
            if y in visible_region.line_range
            else render_rows(Region(0, y, width, 1))[0]
            for y in crop.line_range
        )
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def render_line(self, y: int) -> Strip:
        return Strip([]) if self._encoded_image else super().render_line(y)

    def get_header(self) -> Content:
        return MUTED(self._table.render_row([column.title for column in self._table.columns]) if self._table else "")

    def get_line(self, index: int) -> Content:
        row = self._table.render_row(self._table.read_row(index)) if self._table else Content()
        return row.truncate(self.text_width, ellipsis=True)

    def get_placeholder(self) -> list[TextLike]:
        state, preview = self.state, self.preview
        if self._encoded_image or state.selection.row is None:
            return [] if self._encoded_image else describe_empty_state(state)
        if failure := preview.device_failure or preview.failure or get_build_failure(state):
            lines: list[TextLike] = [ERROR(line) for line in state.shorten_paths(str(failure)).splitlines()]
            return [*lines, "", render_hints(("P", "try again") if preview.device_failure else ("E", "select"))]
        if preview.frame and not preview.views:
            return [MUTED("It writes no image and no buffer.")]
        if preview.sources or state.crate_states[state.selection.row.crate.path].is_pending:
            return [MUTED("Starting…" if preview.sources else "Building…")]
        return [MUTED("This variant has not been built."), "", render_hints(("P", "build and run it"))]

    def get_detail(self) -> Detail | None:
        preview = self.preview
        lines: list[DetailLine] = describe_preview(self.state)
        if self._table and self._table.row_count:
            lines[:0] = [*self._table.describe_row(self.cursor), ""]
        if preview.frame is None:
            return Detail("Preview", lines)
        image, labels = preview.frame.results[0].image, [source.label for source in preview.sources]
        variants = join_with(" | ", labels + ["difference"] * (preview.frame.difference is not None))
        size = MUTED(f"{image.width}x{image.height}" if image else "")
        return Detail(join_fields(BOLD(preview.frame.configuration.name), variants, size), lines)

    def get_location(self) -> Location | None:
        if self._table and self._table.row_count and (location := self._table.get_location(self.cursor)):
            return location
        failure = get_build_failure(self.state) or self.preview.failure
        locations = [
            failure.location if failure else None,
            *(item.location for item in self.preview.panics.values() if item.file),
        ]
        return next(filter(None, locations), None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        preview, frame = self.preview, self.preview.frame
        if action in ("toggle_pause", "step_clock"):
            return bool(frame and frame.description.is_animated)
        if action in ("save_image", "move_pixel"):
            return bool(frame and frame.results[0].image)
        if action in ("choose_target", "toggle_comparison", "restart_run"):
            return bool(preview.sources and self.state.selection.row)
        if action == "edit_inputs":
            return bool(frame and frame.description.inputs)
        if action in ("save_inputs", "cycle_view"):
            return bool(frame and not preview.failure) if action == "save_inputs" else len(preview.views) > 1
        return super().check_action(action, parameters)

    def _redraw_preview(self) -> None:
        self.preview.redraw_event.set()
        self._details_time = 0
        self._show_frame()

    def _show_cursor(self) -> None:
        # During playback, the next frame shows the cursor. Extra frames would speed up a simulation.
        if not self.preview.is_playing:
            self.preview.redraw_event.set()
        self.post_message(self.Changed(self))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._encoded_image and (offset := event.get_content_offset(self)):
            region, panel_width = self._locate_image(self._encoded_image), self._encoded_image.panel_column_count
            if region.contains_point(offset):
                column = min((offset.x - region.x) % (panel_width + 1), panel_width - 1)
                # A cell has two pixels. This selects the center of the upper one.
                self.preview.cursor = (column + 0.5) / panel_width, (offset.y - region.y + 0.25) / region.height
                self._show_cursor()

    def action_move_pixel(self, x_step: int, y_step: int) -> None:
        if self.preview.frame and (image := self.preview.frame.results[0].image):
            x, y = self.preview.cursor_pixel or (image.width // 2, image.height // 2)
            x, y = min(max(x + x_step, 0), image.width - 1), min(max(y + y_step, 0), image.height - 1)
            self.preview.cursor = (x + 0.5) / image.width, (y + 0.5) / image.height
            self._show_cursor()

    def action_toggle_pause(self) -> None:
        self.preview.is_paused = self.preview.is_playing
        self._redraw_preview()

    def action_step_clock(self, direction: int) -> None:
        self.preview.is_paused = True
        self.preview.advance_clock(direction * STEP_SECONDS)
        self._redraw_preview()

    def action_restart_run(self) -> None:
        self.preview.restart()
        self.state.notify_change()

    def action_cycle_view(self) -> None:
        views, view = self.preview.views, self.preview.current_view
        self.preview.view, self.cursor = views[(views.index(view) + 1) % len(views) if view else 0], 0
        self.scroll_to(y=0, animate=False)
        self._redraw_preview()

    async def action_edit_inputs(self) -> None:
        preview, initial_edits = self.preview, dict(self.preview.edits)

        def edit_input(key: str, text: str | None) -> None:
            preview.edits[key] = initial_edits.get(key, "") if text is None else text
            preview.edits = {key: text for key, text in preview.edits.items() if text.strip()}
            self._redraw_preview()

        await self.screen.mount(InputBar(self, list_input_texts(preview), edit_input))

    def action_choose_target(self) -> None:
        self.context.actions.start_action(choose_target)

    def action_toggle_comparison(self) -> None:
        self.context.actions.start_action(toggle_comparison)

    def action_save_inputs(self) -> None:
        self.context.actions.start_action(save_inputs)

    def action_save_image(self) -> None:
        self.context.actions.start_action(save_image)
