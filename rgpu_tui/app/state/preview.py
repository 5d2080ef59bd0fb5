"""What the preview runs, its clock, and its latest frame."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from rgpu_core import Failure, Job
from rgpu_tui.app.state.variants import RowKey
lazy from rgpu_core import (
    FrameResult,
    ImageDifference,
    RunConfiguration,
    RunDescription,
    RunModule,
    ShaderPanic,
    ShaderPrint,
    VariantBuild,
    VulkanDevice,
)

STEP_SECONDS = 1 / 60


class PreviewTarget(NamedTuple):
    kind: Literal["run", "entry point"]
    name: str


class PreviewView(NamedTuple):
    kind: Literal["image", "buffer", "prints"]
    buffer_name: str = ""


class PreviewSource(NamedTuple):
    """The modules of a successful build. They are replaced by instrumented ones when those have been compiled."""

    label: str
    build: VariantBuild
    modules: tuple[RunModule, ...]
    is_instrumented: bool = False
    instrumentation_failure: Failure | None = None


class Viewport(NamedTuple):
    column_count: int = 0
    row_count: int = 0
    color_mode: Literal["truecolor", "256", "none"] = "truecolor"
    # Set if the terminal has kitty's graphics protocol.
    kitty_image_id: int | None = None


class EncodedImage(NamedTuple):
    """One or three images, side by side with a column between them, encoded for the terminal."""

    lines: list[str]
    column_count: int
    panel_column_count: int
    # Written to the terminal before `lines`.
    commands: str = ""


class PreviewFrame(NamedTuple):
    # The configuration with the edited inputs, and without the size of the viewport.
    configuration: RunConfiguration
    description: RunDescription
    # One result for each source.
    results: tuple[FrameResult, ...]
    difference: ImageDifference | None
    encoded_image: EncodedImage | None


class PreviewState:
    def __init__(self) -> None:
        self.is_visible = False
        self.viewport = Viewport()
        self.device: VulkanDevice | None = None
        self.device_failure: Failure | None = None
        # Whether the actions that render the frames and that watch the files have been started.
        self.is_running = self.is_watching = False
        # Called after each frame, which changes only the preview.
        self.frame_listeners: list[Callable[[], None]] = []
        self.restart_count = 0
        # The job of the frame that is being rendered, and when it started.
        self.frame_job: tuple[Job, float] | None = None
        # Set when the next frame may differ from the latest one.
        self.redraw_event = asyncio.Event()
        self.reset_crate(None)

    def reset_crate(self, crate_path: Path | None) -> None:
        self.crate_path = crate_path
        # The selected variant, then the compared variant.
        self.sources: list[PreviewSource] = []
        self.compared_key: RowKey | None = None
        self.needs_instrumentation = False
        self.select_target(None)

    def select_target(self, target: PreviewTarget | None) -> None:
        """None selects the first run configuration, else the first fragment or compute entry point."""
        self.target = target
        # The TOML text of each edited input, by dotted key.
        self.edits: dict[str, str] = {}
        # The cursor position, in fractions of the image's width and height.
        self.cursor: tuple[float, float] | None = None
        self.frame: PreviewFrame | None = None
        self.view: PreviewView | None = None
        # None means that only an image is animated.
        self.is_paused: bool | None = None
        self.restart()

    def restart(self) -> None:
        self.restart_count += 1
        self.frame_index, self.seconds, self.delta_seconds = 0, 0.0, STEP_SECONDS
        self.frames_per_second = 0.0
        self.failure: Failure | None = None
        self.clear_records()

    def clear_records(self) -> None:
        # Each panic has the values of the latest frame in which it occurred.
        self.panics: dict[object, ShaderPanic] = {}
        self.prints: tuple[ShaderPrint, ...] = ()
        self.dropped_print_count = 0

    def advance_clock(self, seconds: float) -> None:
        """A negative `seconds` steps back."""
        self.frame_index = max(self.frame_index + (1 if seconds > 0 else -1), 0)
        self.seconds, self.delta_seconds = max(self.seconds + seconds, 0), abs(seconds)

    @property
    def is_redraw_pending(self) -> bool:
        """Whether a change other than the passing of time has not been drawn yet."""
        return self.device is not None and self.redraw_event.is_set()

    @property
    def is_playing(self) -> bool:
        if self.frame is None or self.failure or not self.frame.description.is_animated:
            return False
        return self.frame.description.has_image if self.is_paused is None else not self.is_paused

    @property
    def views(self) -> list[PreviewView]:
        if self.frame is None:
            return []
        description = self.frame.description
        buffers = [PreviewView("buffer", item.name) for item in description.inputs if item.writable and item.layout]
        return [PreviewView("image")] * description.has_image + buffers + [PreviewView("prints")] * bool(self.prints)

    @property
    def current_view(self) -> PreviewView | None:
        views = self.views
        return self.view if self.view in views else next(iter(views), None)

    @property
    def cursor_pixel(self) -> tuple[int, int] | None:
        image = self.frame.results[0].image if self.frame else None
        if image is None or self.cursor is None:
            return None
        x, y = self.cursor
        return min(int(x * image.width), image.width - 1), min(int(y * image.height), image.height - 1)
