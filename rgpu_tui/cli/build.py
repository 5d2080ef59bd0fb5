import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from rgpu_core import CancelledError, InputError, RgpuError
from rgpu_tui.cli.options import create_overrides, output_options, pop_workspace_selection, workspace_options
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import MODULE_COLUMNS, format_module_row, format_table
from rgpu_tui.formatting import escape_control_characters, escape_line, format_size, format_truncated_list, shorten_path
lazy from rgpu_core import BuildResult, convert_os_error
lazy from rgpu_core.schema.modules import create_build_document


@click.command("build")
@output_options
@click.option("--watch", "-w", is_flag=True, help="Rebuild after every change, until interrupted.")
@click.option("--build-script", is_flag=True, help="For a build.rs: write $OUT_DIR/shaders.rs and cargo directives.")
@workspace_options
@add_common_options
def run_build(session: CliSession, watch: bool, build_script: bool, **options: Any) -> None:
    """Compile shader crates and link their variants.

    \b
    Examples:
      rgpu-tui build
      rgpu-tui build -p kernels --capability auto -o assets/shaders
      rgpu-tui build --target vulkan1.1 --target vulkan1.3 --multimodule
    """
    workbench, crates, variants = pop_workspace_selection(session, options)
    overrides, job = create_overrides(options), session.create_job()
    if build_script:
        if "OUT_DIR" not in os.environ:
            raise InputError("--build-script requires OUT_DIR, which cargo sets for a build.rs")
        script_result, directives = workbench.build_for_cargo(
            Path(os.environ["OUT_DIR"]), crates, variants, overrides, job
        )
        _print_directives(script_result, directives, session.console.notices)
        return
    if not watch:
        result = workbench.build(crates, variants, overrides, job=job)
        if not result.watch_requested:
            _report_build(session, result)
            return
    changes = workbench.watch(crates, job)
    repeat_on_changes(
        session, changes, lambda: _report_build(session, workbench.build(crates, variants, overrides, job=job))
    )


def repeat_on_changes(session: CliSession, changes: Iterator[frozenset[Path]], command: Callable[[], None]) -> None:
    """Call `command` for each item of `changes`. Its errors are reported, and do not end the loop."""
    session.json_indent = None
    for changed_paths in changes:
        if changed_paths:
            names = format_truncated_list([shorten_path(path, Path.cwd()) for path in sorted(changed_paths)], 3)
            session.console.print_line(f"\n changed {escape_line(names)}")
        session.console.reset_diagnostics()
        try:
            command()
        except CancelledError:
            raise
        except (RgpuError, OSError, UnicodeEncodeError) as error:
            session.report_failure(convert_os_error(error).failure)
        if session.console.is_stdout_closed:
            return
        session.console.print_line("watching for changes; press ctrl+c to stop")


def _print_directives(result: BuildResult | None, directives: list[str], notices: Iterable[str]) -> None:
    # cargo repeats these warnings until the script runs again, by which time a wait for a lock is long over.
    messages = [notice for notice in notices if not notice.startswith(("Blocking waiting", "waiting for"))]
    if result:
        result.raise_for_errors()
        messages += (click.unstyle(str(diagnostic)) for diagnostic in result.diagnostics)
    # cargo prints a build script's stderr only if the script fails.
    warnings = (f"cargo:warning={line}" for line in escape_control_characters("\n".join(messages)).splitlines())
    click.echo("\n".join([*directives, *warnings]))


def _report_build(session: CliSession, result: BuildResult) -> None:
    session.console.print_diagnostics(result.diagnostics)
    lines = _format_outputs(result) if result.ok else ()
    session.print_result(lambda: create_build_document(result), lines, is_partial=not result.ok)
    result.raise_for_errors()


def _format_outputs(result: BuildResult) -> Iterator[str]:
    rows: list[tuple[object, ...]] = []
    for build in result.variants:
        rows += [(build.crate.name, build.variant.name, *format_module_row(module)) for module in build.modules]
    for build in result.variants:
        for asset in build.assets:
            size, path = format_size(len(asset.data)), shorten_path(asset.path or "", Path.cwd())
            rows.append((build.crate.name, build.variant.name, "", "", size, "", path))
    yield from format_table(("crate", "variant", *MODULE_COLUMNS), rows)
