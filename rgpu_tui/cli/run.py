import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
lazy from rich.console import Console

from rgpu_core import MAX_FRAMES, MAX_IMAGE_SIDE
from rgpu_tui.cli.build import repeat_on_changes
from rgpu_tui.cli.device_options import (
    format_device,
    gpu_option,
    parse_counts,
    report_result,
    timeout_option,
    workgroups_option,
)
from rgpu_tui.cli.options import create_overrides, pop_workspace_selection, workspace_options
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import format_heading, format_table
from rgpu_tui.formatting import escape_line, format_count, shorten_path
lazy from rgpu_core import BufferValue, RunOptions, RunResult
lazy from rgpu_core.schema.runs import create_run_document
lazy from rgpu_tui.terminal_image import ColorMode, format_half_blocks

_MAX_ROWS = 16
_MAX_CELL_ITEMS = 8
_MAX_PRINTS = 200
# The terminal rows that the image leaves for the title, its path and the prompt.
_TEXT_ROW_COUNT = 4
_MIN_IMAGE_ROW_COUNT = 8
# Keyed by Rich's name of the color system.
_COLOR_MODES: dict[str | None, ColorMode] = {"truecolor": "truecolor", "256": "256", "standard": "256"}


def _parse_size(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    size = None if text is None else parse_counts(text, range(2, 3), "640x360")
    if size and max(size) > MAX_IMAGE_SIDE:
        raise click.BadParameter(f"expected at most {MAX_IMAGE_SIDE} pixels per side, got `{text}`")
    return size


def _validate_time(context: click.Context, parameter: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not math.isfinite(seconds):
        raise click.BadParameter(f"expected a finite number, got `{seconds}`")
    return seconds


def _validate_image_path(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.casefold() != ".png":
        raise click.BadParameter(f"expected a file name that ends in .png, got `{path}`")
    return path


@click.command("run")
@click.argument("name", required=False)
@click.option("--set", "assignments", multiple=True, metavar="INPUT=TOML", help="Set an input or one of its fields.")
@workgroups_option
@click.option("--size", metavar="WxH", callback=_parse_size, help="The image size. Default: 640x360.")
@click.option("--time", type=float, metavar="T", callback=_validate_time, help="The first frame's time in seconds.")
@click.option("--frames", type=click.IntRange(1, MAX_FRAMES), metavar="N", help="The number of frames. Default: 1.")
@click.option(
    "--output",
    "-o",
    "image_path",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE.png",
    callback=_validate_image_path,
    help="Default: under target/rgpu/run.",
)
@click.option("--watch", "-w", is_flag=True, help="Run again after every change, until interrupted.")
@timeout_option
@gpu_option
@workspace_options
@add_common_options
def run_run(session: CliSession, watch: bool, **options: Any) -> None:
    """Run the run configuration NAME, or one entry point on default inputs, and show the image or the buffers.

    \b
    Examples:
      rgpu-tui run
      rgpu-tui run --entry-point main_fs --time 2.5 -o frame.png
      rgpu-tui run fountain --set params.gravity=1.6 --watch
    """
    entry_points = options.pop("entry_points")
    if len(entry_points) > 1:
        raise click.UsageError("`run` takes one --entry-point; a run configuration combines several")
    options["entry_point"] = next(iter(entry_points), None)
    run_options = RunOptions(**{name: options.pop(name) for name in RunOptions.__struct_fields__})
    workbench, crates, variants = pop_workspace_selection(session, options)
    job = session.create_job()
    with workbench.create_runner(crates, variants, create_overrides(options), run_options) as runner:

        def run_once() -> None:
            result = runner.run(job)
            report_result(
                session, result.raise_for_errors, lambda ok: create_run_document(result, ok=ok), _format_result(result)
            )

        if watch:
            repeat_on_changes(session, workbench.watch(crates, job), run_once)
        else:
            run_once()


def _format_result(result: RunResult) -> Iterator[str]:
    frame, records = result.frame, result.frame.records
    title = format_heading(f"{result.crate}/{result.name} [{result.variant}]")
    yield f"{title} {format_device(result.device)}"
    yield from (click.style(escape_line(f"  assumed: {text}"), dim=True) for text in result.assumptions)
    if frame.image and result.image_path:
        if sys.stdout.isatty():
            terminal = Console()
            color_mode = "none" if terminal.no_color else _COLOR_MODES.get(terminal.color_system, "none")
            row_count = max(terminal.height - len(result.assumptions) - _TEXT_ROW_COUNT, _MIN_IMAGE_ROW_COUNT)
            yield from format_half_blocks(frame.image, terminal.width, row_count, color_mode)
        path = shorten_path(result.image_path, Path.cwd())
        yield escape_line(f"wrote {path} ({frame.image.width}x{frame.image.height})")
    else:
        for buffer in frame.buffers.values():
            yield from _format_buffer(buffer)
    for record in records.prints[:_MAX_PRINTS]:
        origin = f"{shorten_path(record.file, Path.cwd())}:{record.line}" if record.file else record.entry_point
        yield click.style(escape_line(f"{origin} {record.invocation}: "), dim=True) + escape_line(record.text)
    if len(records.prints) > _MAX_PRINTS:
        yield f"… and {format_count(len(records.prints) - _MAX_PRINTS, 'more print')}; --json lists them"
    if records.is_full:
        yield f"note: the record buffer is full; it dropped {format_count(records.dropped_print_count, 'print')}"
    yield from (escape_line(f"note: {note}") for note in result.notes)


def _format_buffer(buffer: BufferValue) -> Iterator[str]:
    yield from ("", f"{format_heading(buffer.name)}: {escape_line(buffer.layout.type)}")
    rows = [(index, *map(_format_cell, row)) for index, row in enumerate(buffer.read_rows(0, _MAX_ROWS))]
    yield from format_table((">index", *(f">{name}" for name in buffer.list_columns())), rows, indent=2)
    if buffer.row_count > _MAX_ROWS:
        yield f"  … and {format_count(buffer.row_count - _MAX_ROWS, 'more row')}; --json lists them"


def _format_cell(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_format_cell, value[:_MAX_CELL_ITEMS]))}{', …' * (len(value) > _MAX_CELL_ITEMS)}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_format_cell(item)}" for key, item in value.items()) + "}"
    return str(value)
