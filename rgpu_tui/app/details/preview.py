"""The preview's status line and details, and the text of input and buffer values."""

import json
import re
from collections.abc import Iterator

from textual.content import Content

from rgpu_core import Failure
from rgpu_tui.app.content import DetailLine, join_fields, join_text, render_status, split_lines
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.preview import PreviewFrame, PreviewState
from rgpu_tui.app.state.problems import format_panic_origin
from rgpu_tui.app.styles import CODE, ERROR, MUTED, PRIMARY, SUCCESS, WARNING
from rgpu_tui.formatting import format_count
lazy from rgpu_core import InputDescription

# A longer list is edited as a whole buffer, such as `{ length = 64 }`.
_MAX_LIST_LENGTH = 16
_MAX_LISTED_PRINTS = 3


def format_value(value: object) -> str:
    """Format `value` as TOML."""
    match value:
        case dict():
            return "{ " + ", ".join(f"{_quote_key(key)} = {format_value(item)}" for key, item in value.items()) + " }"
        case list() | tuple():
            return f"[{', '.join(map(format_value, value))}]"
        case bool() | str():
            return json.dumps(value, ensure_ascii=False)
    return str(value)


def _quote_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)


def list_input_texts(preview: PreviewState) -> dict[str, str]:
    """Return the text of each editable value by its dotted key. An empty text stands for the default."""

    def iterate_fields(item: InputDescription, path: tuple[str, ...], value: object) -> Iterator[tuple[str, str]]:
        is_default = value is None or path in item.frame_paths
        if isinstance(value, dict) and item.layout and item.layout.members and not is_default:
            for name, member in value.items():
                yield from iterate_fields(item, (*path, name), member)
        else:
            is_long = isinstance(value, list) and len(value) > _MAX_LIST_LENGTH
            yield ".".join(map(_quote_key, (item.name, *path))), "" if is_default or is_long else format_value(value)

    inputs = preview.frame.description.inputs if preview.frame else ()
    texts = dict(field for item in inputs for field in iterate_fields(item, (), item.value))
    return texts | preview.edits


def get_build_failure(state: AppState) -> Failure | None:
    build = state.selected_build
    if state.task_error or not build or build.ok:
        return state.task_error.failure if state.task_error else state.scan.failure
    error = next((diagnostic for diagnostic in build.diagnostics if diagnostic.level == "error"), None)
    return Failure(error.message, location=error.location) if error else build.failures[0]


def render_preview_status(state: AppState) -> Content:
    preview = state.preview
    if preview.frame is None:
        return Content()
    if get_build_failure(state):
        mark = ERROR("✗ build failed: previous image")
    elif preview.failure:
        mark = ERROR("✗ run failed: previous image")
    else:
        mark = WARNING(
            "~ out of date" if state.results.is_stale(state.selection.row) or not state.selected_build else ""
        )
    clock = f"{preview.frame.configuration.time + preview.seconds:.2f} s"
    if preview.is_playing:
        clock = f"▶ {clock}" + f" · {preview.frames_per_second:.0f} fps" * (not mark)
    else:
        clock = f"paused · {clock} · frame {preview.frame_index}" * preview.frame.description.is_animated
    view = preview.current_view
    view_name = view.buffer_name or view.kind if view and view.kind != "image" else ""
    return join_fields(mark, ERROR("✗ panicked" if preview.panics else ""), PRIMARY(view_name), clock)


def describe_preview(state: AppState) -> list[DetailLine]:
    preview = state.preview
    lines: list[DetailLine] = []
    for failure in filter(None, (get_build_failure(state), preview.failure)):
        lines += split_lines(state.shorten_paths(f"✗ {failure}"), ERROR)
        is_located = failure.location is None or str(failure.location) in failure.message
        lines += [] if is_located else [PRIMARY(f"  {state.format_path(failure.location)}")]
    if (frame := preview.frame) is None:
        return lines
    lines += _describe_pixel(preview, frame)
    for panic in preview.panics.values():
        location = PRIMARY(state.format_path(panic.location))
        summary = join_fields(ERROR(panic.message), location, MUTED(format_panic_origin(panic)))
        lines.append((render_status("error", " panic"), summary))
    lines += _describe_comparison(frame)
    lines += _describe_prints(state)
    for key, text in list_input_texts(preview).items():
        lines.append(
            (key, join_text(CODE(text) if text else MUTED("automatic"), WARNING(" edited" * (key in preview.edits))))
        )
    lines += [("assumed", MUTED(text)) for text in frame.description.assumptions]
    for source in preview.sources:
        if cause := source.instrumentation_failure:
            lines.append(WARNING(f"! panics and prints are not recorded: {state.shorten_paths(cause.message)}"))
    return lines + ([("device", MUTED(preview.device.name))] if preview.device else [])


def _describe_pixel(preview: PreviewState, frame: PreviewFrame) -> Iterator[DetailLine]:
    if pixel := preview.cursor_pixel:
        x, y = pixel
        for index, result in enumerate(frame.results):
            if (image := result.image) and x < image.width and y < image.height:
                red, green, blue, alpha = image.pixels[4 * (y * image.width + x) :][:4]
                linear = ", ".join(f"{value:.3g}" for value in (*map(_decode_srgb, (red, green, blue)), alpha / 255))
                text = join_text(CODE(f"#{red:02x}{green:02x}{blue:02x}"), MUTED(" linear "), f"({linear})")
                yield ("" if index else f"pixel {x}, {y}"), text


def _decode_srgb(byte: int) -> float:
    value = byte / 255
    return value / 12.92 if value <= 0.04045 else float(((value + 0.055) / 1.055) ** 2.4)


def _describe_comparison(frame: PreviewFrame) -> Iterator[DetailLine]:
    if difference := frame.difference:
        summary = f"{format_count(difference.pixel_count, 'pixel')}, by up to {difference.max_difference:.1%}"
        yield "difference", WARNING(summary) if difference.pixel_count else SUCCESS("the images are equal")
    match frame.results:
        case (left, right) if left.buffers:
            names = [name for name, buffer in left.buffers.items() if buffer != right.buffers.get(name)]
            yield "buffers", WARNING(f"{', '.join(names)} differ") if names else SUCCESS("the buffers are equal")


def _describe_prints(state: AppState) -> Iterator[DetailLine]:
    preview = state.preview
    for item in preview.prints[:_MAX_LISTED_PRINTS]:
        yield "print", join_fields(item.text, PRIMARY(state.format_path(item.location) if item.file else ""))
    if preview.prints[_MAX_LISTED_PRINTS:]:
        yield "", MUTED(f"{len(preview.prints) - _MAX_LISTED_PRINTS} more; n lists them")
    if preview.dropped_print_count:
        yield "", WARNING(f"the record buffer is full: {format_count(preview.dropped_print_count, 'print')} dropped")
