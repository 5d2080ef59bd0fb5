from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import rgpu_core
from rgpu_core import BuildError, BuildResult, EntryPointStatistics, InputError, VariantBuild
from rgpu_tui.cli.options import create_overrides, gpu_option, pop_workspace_selection, workspace_options
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import format_heading, format_table
from rgpu_tui.formatting import escape_control_characters, escape_line
from rgpu_tui.statistics_formatting import METRIC_TITLES, format_metric, list_driver_lines
lazy from rgpu_core.schema.statistics import create_statistics_document

# The build is None for a file.
type _Group = tuple[VariantBuild | None, Sequence[EntryPointStatistics]]


@click.command("stats")
@click.argument("file", required=False, metavar="[FILE.spv]", type=click.Path(path_type=Path))
@gpu_option
@click.option("--raw", is_flag=True, help="Also show every statistic that the driver reports.")
@click.option("--assembly", is_flag=True, help="Also show the machine code.")
@workspace_options
@add_common_options
def run_stats(session: CliSession, file: Path | None, raw: bool, assembly: bool, **options: Any) -> None:
    """Show each entry point's instructions, registers, spills and occupancy on GPUs that need not be present.

    Mesa's drivers compile for AMD, NVIDIA, Adreno and Apple GPUs; `--gpu local` uses this machine's driver. Without
    FILE.spv, every variant is built first.

    \b
    Examples:
      rgpu-tui stats
      rgpu-tui stats shader.spv --gpu amd-rdna4 --gpu local
      rgpu-tui stats --variant mobile --entry-point spawn --gpu adreno-740 --assembly
    """
    gpus, entry_points = create_overrides({"gpus": options["gpus"]}).gpus or (), options.pop("entry_points")
    job, result = session.create_job(), BuildResult(())
    if file is None:
        workbench, crates, variants = pop_workspace_selection(session, options)
        result = workbench.build(crates, variants, create_overrides(options), write=False, job=job)
        # A variant that exceeds a budget fails but has modules, which the user needs to inspect.
        if not result.modules:
            result.raise_for_errors()
    elif any(value not in ((), None, False) for name, value in options.items() if name != "gpus"):
        raise InputError("build options do not apply to FILE.spv", hint="`rgpu-tui link` applies them to a file")
    builds = [build for build in result.variants if build.modules]
    subjects = [file.absolute()] if file else builds
    measurements = rgpu_core.measure_statistics(subjects, gpus, entry_points=entry_points, assembly=assembly, job=job)
    groups: list[_Group] = list(zip([None] if file else builds, measurements, strict=True))
    results = [item for measurement in measurements for item in measurement]
    unavailable_results = [item for item in results if item.status == "unavailable"]
    if len(unavailable_results) == len(results):
        rgpu_core.require_available_drivers(results)
    failed_results = [item for item in results if item.status == "failed"]
    failed_builds = BuildResult(tuple(build for build in result.variants if not build.modules))
    is_partial = bool(failed_results or (unavailable_results and gpus) or not failed_builds.ok)
    lines = _format_report(groups, str(file), shows_raw=raw, shows_assembly=assembly)
    session.print_result(lambda: create_statistics_document(groups), lines, is_partial=is_partial)
    failed_builds.raise_for_errors()
    if failed_results:
        raise BuildError(
            f"cannot compile {failed_results[0].label} for {failed_results[0].gpu}: {failed_results[0].message}"
        )
    if is_partial:
        rgpu_core.require_available_drivers(results)


def _format_report(groups: Sequence[_Group], file_name: str, *, shows_raw: bool, shows_assembly: bool) -> Iterator[str]:
    header = ("entry point", "gpu", *(f">{title}" for title in METRIC_TITLES.values()), "")
    for build, results in groups:
        if results:
            yield format_heading(f"{build.subject}  {build.variant.link.target}" if build else file_name)
            yield from (*format_table(header, _list_rows(results)), "")
        for result in (result for result in results if result.status == "ok"):
            title = f"{result.label} on {result.gpu}"
            if shows_raw:
                yield from (*format_table((title, ">value"), result.raw.items(), indent=2), "")
            if shows_assembly:
                yield format_heading(title)
                yield from (escape_control_characters((result.assembly or "the driver gives no assembly").rstrip()), "")
    driver_lines = list_driver_lines(result for _, results in groups for result in results)
    yield from (click.style(escape_line(line), dim=True) for line in driver_lines)


def _list_rows(results: Sequence[EntryPointStatistics]) -> Iterator[tuple[str, ...]]:
    previous_label = None
    for result in results:
        remark = f"{result.status}: {result.message}" if result.message else "! spills" if result.spills else ""
        metrics = (format_metric(getattr(result, metric)) for metric in METRIC_TITLES)
        yield ("" if result.label == previous_label else result.label), result.gpu, *metrics, remark
        previous_label = result.label
