from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import click

from rgpu_core import (
    InputError,
    ModuleDiff,
    StatisticsChange,
    VariantBuild,
    compare_statistics,
    compute_diff,
    create_file_snapshot,
)
from rgpu_tui.cli.module_arguments import VariantBuilder, is_file_argument
from rgpu_tui.cli.options import gpu_option, workspace_options
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import format_heading, format_table
from rgpu_tui.formatting import escape_line, format_size_change
from rgpu_tui.result_formatting import format_interface_change
from rgpu_tui.statistics_formatting import (
    METRIC_TITLES,
    describe_regression,
    format_metric_change,
    list_driver_lines,
    rank_statistics_changes,
)
lazy from rgpu_core.schema.document import convert_document
lazy from rgpu_core.schema.inspection import DiffDocument
lazy from rgpu_core.schema.statistics import convert_statistics_change


@click.command("diff")
@click.argument("operands", nargs=-1, metavar="[OLD NEW]")
@click.option("--top", default=15, type=click.IntRange(1), metavar="N", help="Show the N largest changes. Default: 15.")
@click.option("--no-stats", is_flag=True, help="Do not compile for GPUs, which is slow for a large shader.")
@gpu_option
@workspace_options
@add_common_options
def run_diff(session: CliSession, operands: tuple[str, ...], top: int, no_stats: bool, **options: Any) -> None:
    """Compare sizes, capabilities, interfaces and driver statistics.

    OLD and NEW are each a .spv file, a variant, or VARIANT@TARGET. Without arguments, the current sources are compared
    with the most recent build whose output differs.

    \b
    Examples:
      rgpu-tui diff
      rgpu-tui diff desktop mobile -p kernels
      rgpu-tui diff old.spv new.spv --json
    """
    if len(operands) not in (0, 2):
        raise click.UsageError(f"expected 0 or 2 arguments, got {len(operands)}", click.get_current_context())
    builder = VariantBuilder(session, options)
    workbench, job = builder.workbench, builder.job
    sides: list[tuple[str, VariantBuild | Path]]
    if operands:
        sides = [(item, Path(item) if is_file_argument(item) else builder.build_variant(item)) for item in operands]
    else:
        build = builder.build_variant()
        if (previous_build := workbench.find_previous_build(build)) is None:
            raise InputError(f"no previous build of {build.subject} has different output", hint="specify OLD and NEW")
        sides = [("previous build", previous_build), (build.subject, build)]
    diff = compute_diff(
        *(
            create_file_snapshot(name) if isinstance(subject, Path) else workbench.create_snapshot(subject, name, job)
            for name, subject in sides
        )
    )
    (_, old), (_, new) = sides
    pairs = [] if no_stats else compare_statistics(old, new, options["gpus"], job)
    changes = [pair for pair in pairs if pair.is_changed]
    session.print_result(
        lambda: convert_document(DiffDocument, diff, statistics=list(map(convert_statistics_change, changes))),
        chain(_format_diff(diff, top), _format_statistics(pairs, top)),
    )


def _format_statistics(pairs: Sequence[StatisticsChange], max_rows: int) -> Iterator[str]:
    changes = rank_statistics_changes(pairs)
    rows = [
        (
            change.after.label,
            change.after.gpu,
            *(format_metric_change(change, metric) for metric in METRIC_TITLES),
            describe_regression(change),
        )
        for change in changes[:max_rows]
    ]
    if rows:
        header = ("entry point", "gpu", *(f">{title}" for title in METRIC_TITLES.values()), "")
        yield from ("", *format_table(header, rows))
        yield from [f"({len(changes) - max_rows} others)"] * (len(changes) > max_rows)
    elif any(pair.after.status == "ok" for pair in pairs):
        yield from ("", "the driver statistics are unchanged")
    yield from (click.style(escape_line(line), dim=True) for line in list_driver_lines(pair.after for pair in pairs))


def _format_diff(diff: ModuleDiff, max_rows: int) -> Iterator[str]:
    size_change = format_size_change(diff.before, diff.after)
    yield format_heading(f"{diff.old} → {diff.new}: {diff.before:,} → {diff.after:,} bytes ({size_change})")
    for title, changes in (("capabilities", diff.capabilities), ("extensions", diff.extensions)):
        if names := [*(f"+{name}" for name in changes.added), *(f"-{name}" for name in changes.removed)]:
            yield escape_line(f"{title}: {' '.join(names)}")
    for change in diff.interface:
        label = click.style("breaking", fg="red") if change.breaking else "safe    "
        yield f"{label}  {escape_line(format_interface_change(change))}"
    rows = [
        (f"{row.delta:+,}", f"{row.before:,}", f"{row.after:,}", row.name, row.status.replace("changed", ""))
        for row in diff.functions[:max_rows]
    ]
    if omitted_rows := diff.functions[max_rows:]:
        rows.append((f"{sum(row.delta for row in omitted_rows):+,}", "", "", f"({len(omitted_rows)} others)", ""))
    if rows:
        yield from ("", *format_table((">change", ">before", ">after", "function", ""), rows))
