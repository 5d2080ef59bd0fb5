from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from rgpu_core import DEFAULT_ELEMENT_COUNT, Verification, VerifyOptions, verify_files
from rgpu_tui.cli.device_options import format_device, gpu_option, report_result, timeout_option, workgroups_option
from rgpu_tui.cli.options import Decorator, create_overrides, pop_workspace_selection, workspace_options
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import format_heading, format_table
from rgpu_tui.formatting import escape_line, format_count, format_duration
from rgpu_tui.result_formatting import format_extent, format_run_result, format_time_range, format_time_ratio
lazy from rgpu_core.schema.document import convert_document
lazy from rgpu_core.schema.verification import VerificationDocument

_DEFAULTS = VerifyOptions()


def _parse_assignments(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    assignments: dict[str, str] = {}
    for text in texts:
        key, _, value = text.partition("=")
        if not (key.strip() and value):
            raise click.BadParameter(f"expected {parameter.metavar}, got `{text}`")
        if key in assignments:
            raise click.BadParameter(f"duplicate key `{key}`")
        assignments[key] = value
    return assignments


def _create_assignment_option(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, metavar=metavar, callback=_parse_assignments, help=help)


def _create_integer_option(flag: str, field: str, bounds: tuple[int, int], help: str) -> Decorator:
    default = DEFAULT_ELEMENT_COUNT if field == "elements" else getattr(_DEFAULTS, field)
    return click.option(flag, field, type=click.IntRange(*bounds), metavar="N", help=f"{help} Default: {default}.")


@click.command("verify")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE.spv]...")
@_create_assignment_option(
    "--buffer",
    "buffers",
    metavar="BINDING=FILE",
    help="Raw bytes for a buffer, by name or SET.BINDING. Default: seeded.",
)
@click.option("--push-constants", type=click.Path(path_type=Path), metavar="FILE", help="Raw bytes. Default: seeded.")
@_create_assignment_option(
    "--spec-constant", "spec_constants", metavar="ID=VALUE", help="A specialization constant, by ID or name."
)
@_create_integer_option("--seed", "seed", (0, 2**63 - 1), "Input seed.")
@_create_integer_option("--elements", "elements", (1, 2**32), "The length of seeded arrays.")
@workgroups_option
@_create_integer_option("--runs", "timed_run_count", (0, 10_000), "Timed runs per module.")
@click.option("--cpu", is_flag=True, help="Also compile each entry point for the CPU, and compare with that.")
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 1),
    metavar="X",
    help=f"For floats with --cpu: relative, or absolute below 1. Default: {_DEFAULTS.tolerance}.",
)
@timeout_option
@gpu_option
@workspace_options
@add_common_options
def run_verify(session: CliSession, files: tuple[Path, ...], **options: Any) -> None:
    """Run compute modules on the same inputs, compare their output, and time them.

    Without files, the variants of each crate are compared. A single variant or file is compared with a polyfilled
    build of itself.

    \b
    Examples:
      rgpu-tui verify
      rgpu-tui verify --cpu
      rgpu-tui verify --entry-point hash --variant desktop --variant mobile
      rgpu-tui verify rust.spv glsl.spv --buffer 0.0=input.bin --workgroups 16,16
    """
    options["buffers"] = {key: Path(file).expanduser() for key, file in options["buffers"].items()}
    fields = {name: value for name in VerifyOptions.__struct_fields__ if (value := options.pop(name)) is not None}
    verify_options = VerifyOptions(**fields)
    if "tolerance" in fields and not verify_options.cpu:
        raise click.UsageError("--tolerance applies only with --cpu; variants are compared exactly")
    if files:
        entry_points = options.pop("entry_points")
        _reject_build_options(options)
        result = verify_files(files, entry_points, verify_options, job=session.create_job())
    else:
        workbench, crates, variants = pop_workspace_selection(session, options)
        overrides = create_overrides(options)
        result = workbench.verify(crates, variants, overrides, verify_options, job=session.create_job())
    report_result(
        session,
        result.raise_for_errors,
        lambda ok: convert_document(VerificationDocument, result, ok=ok),
        _format_result(result),
    )


def _reject_build_options(options: dict[str, Any]) -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        name = parameter.name or ""
        if name in options and context.get_parameter_source(name) == click.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{parameter.opts[0]} applies only to crates; apply it to a file with `link`")


def _format_result(result: Verification) -> Iterator[str]:
    device = result.device
    caveat = "; this is a CPU device, so the timings do not represent a GPU" if device.kind == "cpu" else ""
    yield format_device(device) + caveat
    for comparison in result.comparisons:
        changed_size = format_count(comparison.changed_bytes, "byte")
        detail = click.style(f"{format_extent(comparison.workgroups)} workgroups, {changed_size} changed", dim=True)
        yield from ("", f"{format_heading(comparison.title)}  {comparison.status}  {detail}")
        rows = []
        for run in comparison.runs:
            median = "" if run.median_seconds is None else format_duration(run.median_seconds)
            rows.append(
                (run.name, format_run_result(run), median, format_time_range(run), format_time_ratio(run, comparison))
            )
        yield from format_table(("module", "result", ">median", "range", ">ratio"), rows, indent=2)
        if comparison.status in ("idle", "alone"):
            yield f"  {comparison.summary}"
        for run in comparison.runs:
            for message in filter(None, (*run.panics, run.difference, run.message)):
                yield escape_line(f"  {run.name}: {message}")
    yield from (escape_line(f"note: {note}") for note in result.notes)
