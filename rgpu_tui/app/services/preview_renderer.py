"""Runs and encodes the frames of the preview. Its methods block, so they are called in a worker thread."""

import contextlib
import threading
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rgpu_core import (
    DEFAULT_IMAGE_SIZE,
    FrameParameters,
    FrameResult,
    Job,
    RgbaImage,
    RgpuError,
    RunConfiguration,
    RunDescription,
    RunModule,
    RunSession,
    VulkanDevice,
    compare_images,
    override_input,
)
from rgpu_tui import terminal_image
from rgpu_tui.app.state.preview import STEP_SECONDS, EncodedImage, PreviewFrame, Viewport

FRAME_TIMEOUT_SECONDS = 5
# With kitty's protocol, a cell shows up to this many pixels across. More would delay the frames in the terminal.
_MAX_PIXELS_PER_COLUMN = 6
_GAP_GRAY = 64


class RunRequest(NamedTuple):
    """What the sessions load."""

    # The modules of each variant.
    module_sets: tuple[tuple[RunModule, ...], ...]
    configuration: RunConfiguration
    # Input overrides, such as `params.gravity=9.8`.
    assignments: tuple[str, ...]
    restart_count: int


class FrameRequest(NamedTuple):
    run: RunRequest
    viewport: Viewport
    frame_index: int
    seconds: float
    delta_seconds: float
    # The cursor position, in fractions of the image's width and height.
    cursor: tuple[float, float] | None
    read_buffers: bool


class _LoadedRun(NamedTuple):
    run: RunRequest
    # None if the configuration has a size, or no image.
    viewport_size: tuple[int, int] | None
    configuration: RunConfiguration
    description: RunDescription


class PreviewRenderer:
    """Has a session for each of two variants. Their worker processes start on first use."""

    def __init__(self, device: VulkanDevice) -> None:
        self.device = device
        self._sessions = [RunSession(device, FRAME_TIMEOUT_SECONDS) for _ in range(2)]
        # A cancelled call can still be running when the next one starts.
        self._lock = threading.Lock()
        self._loaded: _LoadedRun | None = None
        self._latest: tuple[FrameRequest, tuple[FrameResult, ...]] | None = None

    def close(self) -> None:
        with self._lock:
            for session in self._sessions:
                session.close()

    def render_frame(self, request: FrameRequest, job: Job) -> PreviewFrame:
        """Raises `RgpuError` for an invalid input, and if the driver fails or times out."""
        run, viewport = request.run, request.viewport
        # Two variants are shown with their difference.
        panel_count = 3 if run.module_sets[1:] else 1
        cells = _fit_panel(run.configuration.size or DEFAULT_IMAGE_SIZE, viewport, panel_count)
        with self._lock:
            loaded_run = self._load_run(run, _get_pixel_size(*cells, viewport))
            # If only the viewport has changed, running the frame again would advance a simulation.
            key = request._replace(viewport=Viewport())
            if not (self._latest and self._latest[0] == key):
                self._latest = key, self._run_frame(loaded_run, request, job)
            _, results = self._latest
        images = [result.image for result in results if result.image]
        difference = None
        if len(images) == 2 and len({(image.width, image.height) for image in images}) == 1:
            difference = compare_images(images[0], images[1])
            images.append(difference.image)
        encoded_image = _encode_images(images, viewport) if images else None
        return PreviewFrame(loaded_run.configuration, loaded_run.description, results, difference, encoded_image)

    def render_full_size(self, request: FrameRequest, job: Job) -> RgbaImage | None:
        """Draw the frame of `request` at the size that `rgpu-tui run` uses, and stop the workers."""
        with contextlib.closing(self):
            return self._run_frame(self._load_run(request.run, DEFAULT_IMAGE_SIZE), request, job)[0].image

    def _load_run(self, run: RunRequest, size: tuple[int, int]) -> _LoadedRun:
        previous_run = self._loaded
        if previous_run and previous_run.run == run and previous_run.viewport_size in (None, size):
            return previous_run
        configuration = run.configuration
        for assignment in run.assignments:
            configuration = override_input(configuration, assignment)
        self._loaded = self._latest = None
        pairs = list(zip(self._sessions, run.module_sets, strict=False))
        sized_configuration = replace(configuration, size=configuration.size or size)
        description, *_ = [session.load(modules, sized_configuration) for session, modules in pairs]
        if not description.has_image:
            # A buffer's default length can depend on the size, and must not depend on the terminal.
            description, *_ = [session.load(modules, configuration) for session, modules in pairs]
        is_continued = previous_run and previous_run.run._replace(assignments=run.assignments) == run
        viewport_size = size if description.has_image and configuration.size is None else None
        for index, session in enumerate(self._sessions):
            if index >= len(pairs):
                session.close()
            elif not (is_continued and description.has_image):
                session.reset()
        self._loaded = _LoadedRun(run, viewport_size, configuration, description)
        return self._loaded

    def _run_frame(self, loaded_run: _LoadedRun, request: FrameRequest, job: Job) -> tuple[FrameResult, ...]:
        _, viewport_size, configuration, description = loaded_run
        width, height = viewport_size or configuration.size or DEFAULT_IMAGE_SIZE
        # Without an image, the preview starts where `rgpu-tui run` ends.
        skipped_count = 0 if description.has_image else configuration.frames - 1
        parameters = FrameParameters(
            frame=skipped_count + request.frame_index,
            time=configuration.time + skipped_count * STEP_SECONDS + request.seconds,
            delta_time=request.delta_seconds,
            cursor=request.cursor and (request.cursor[0] * width, request.cursor[1] * height),
        )
        results = []
        for session in self._sessions[: len(request.run.module_sets)]:
            if description.has_image or request.frame_index:
                result = session.render_frame(parameters, job, read_buffers=request.read_buffers)
            else:
                result = session.run_all_frames(job)
            if not result.ok:
                hint = "the shader may contain an endless loop" if result.status == "timed-out" else None
                raise RgpuError(f"`{configuration.name}` did not run: {result.message}", hint=hint)
            results.append(result)
        return tuple(results)


def _fit_panel(size: tuple[int, int], viewport: Viewport, panel_count: int) -> tuple[int, int]:
    column_count, row_count = viewport.column_count, viewport.row_count
    if viewport.kitty_image_id:
        column_count, row_count = (min(count, terminal_image.MAX_KITTY_CELLS) for count in (column_count, row_count))
    return terminal_image.fit_cells(size, (column_count + 1) // panel_count - 1, row_count)


def _get_pixel_size(column_count: int, row_count: int, viewport: Viewport) -> tuple[int, int]:
    max_width, _ = DEFAULT_IMAGE_SIZE
    scale = min(max(max_width // column_count, 1), _MAX_PIXELS_PER_COLUMN) if viewport.kitty_image_id else 1
    return column_count * scale, 2 * row_count * scale


def _encode_images(images: list[RgbaImage], viewport: Viewport) -> EncodedImage:
    panel_column_count, row_count = _fit_panel((images[0].width, images[0].height), viewport, len(images))
    width, height = _get_pixel_size(panel_column_count, row_count, viewport)
    gap = np.full((height, width // panel_column_count, 3), _GAP_GRAY, np.uint8)
    parts = [*(gap, terminal_image.scale_pixels(image, width, height)) for image in images]
    pixels, column_count = np.hstack(parts[1:]), (panel_column_count + 1) * len(images) - 1
    if image_id := viewport.kitty_image_id:
        lines = terminal_image.format_kitty_placeholders(image_id, column_count, row_count)
        commands = terminal_image.encode_kitty_image(pixels, image_id, column_count, row_count)
        return EncodedImage(lines, column_count, panel_column_count, commands)
    return EncodedImage(
        terminal_image.encode_half_blocks(pixels, viewport.color_mode), column_count, panel_column_count
    )
