from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from rgpu_tui.cli.device_options import format_device, gpu_option, report_result, timeout_option
from rgpu_tui.cli.options import create_overrides, pop_workspace_selection, workspace_options
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.formatting import escape_line, format_count, shorten_path
lazy from rgpu_core import ShaderTest, ShaderTestOptions, ShaderTestReport
lazy from rgpu_core.schema.runs import create_test_document

_STATUS_COLORS = frozendict(ok="green", updated="cyan", failed="red", ignored="yellow")
_MAX_PRINTS = 20


@click.command("test")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--update", is_flag=True, help="Replace the expected values and files that differ from the output.")
@timeout_option
@gpu_option
@workspace_options
@add_common_options
def run_test(session: CliSession, **options: Any) -> None:
    """Run each run configuration on each variant, against its `expect` table and against the other variants.

    \b
    Examples:
      rgpu-tui test
      rgpu-tui test fountain --update
    """
    test_options = ShaderTestOptions(**{name: options.pop(name) for name in ShaderTestOptions.__struct_fields__})
    workbench, crates, variants = pop_workspace_selection(session, options)
    report = workbench.test(crates, variants, create_overrides(options), test_options, job=session.create_job())
    report_result(
        session, report.raise_for_errors, lambda ok: create_test_document(report, ok=ok), _format_report(report)
    )


def _format_status(status: str) -> str:
    return click.style("FAILED" if status == "failed" else status, fg=_STATUS_COLORS[status])


def _format_report(report: ShaderTestReport) -> Iterator[str]:
    has_several_crates = len({test.crate for test in report.tests}) > 1

    def format_title(test: ShaderTest) -> str:
        return escape_line(f"{test.crate}/" * has_several_crates + f"{test.name} [{test.variant}]")

    yield from ("", f"running {format_count(len(report.tests), 'test')} {format_device(report.device)}")
    for test in report.tests:
        reason = escape_line(f", {test.difference}") if test.status == "ignored" else ""
        yield f"test {format_title(test)} ... {_format_status(test.status)}{reason}"
    if failures := [test for test in report.tests if test.status == "failed"]:
        yield from ("", "failures:")
        for test in failures:
            yield from ("", f"---- {format_title(test)} ----")
            yield from (escape_line(str(record)) for record in test.records.prints[:_MAX_PRINTS])
            yield from map(escape_line, str(test.difference).splitlines())
            for label, path in (("actual", test.actual_image), ("difference", test.difference_image)):
                if path:
                    yield escape_line(f"{label} image: {shorten_path(path, Path.cwd())}")
    yield ""
    yield from (escape_line(f"note: {note}") for note in report.notes)
    counts = Counter(test.status for test in report.tests)
    yield (
        f"test result: {_format_status('failed' if failures else 'ok')}. {counts['ok'] + counts['updated']} passed; "
        f"{counts['failed']} failed; {counts['ignored']} ignored; {report.filtered_count} filtered out; "
        f"finished in {report.seconds:.2f}s"
    )
