from typing import Any

import click

from rgpu_tui.cli.options import cargo_gpu_output_options, create_overrides, pop_workspace_selection, workspace_options
from rgpu_tui.cli.session import CliSession, add_common_options
lazy from rgpu_core.schema.diagnostics import create_check_document


@click.command("check")
@cargo_gpu_output_options
@workspace_options
@add_common_options
def run_check(session: CliSession, **options: Any) -> None:
    """Type-check shader crates for the GPU, without linking.

    \b
    Examples:
      rgpu-tui check
      rgpu-tui check -p kernels --features low-memory
    """
    _check_crates(session, options, clippy=False, lint_args=())


@click.command("clippy")
@click.argument("lint_args", nargs=-1, metavar="[-- LINT_ARGS]")
@cargo_gpu_output_options
@workspace_options
@add_common_options
def run_clippy(session: CliSession, lint_args: tuple[str, ...], **options: Any) -> None:
    """Run clippy on shader crates for the GPU, without linking.

    \b
    Examples:
      rgpu-tui clippy
      rgpu-tui clippy -- -D warnings
    """
    _check_crates(session, options, clippy=True, lint_args=lint_args)


def _check_crates(session: CliSession, options: dict[str, Any], *, clippy: bool, lint_args: tuple[str, ...]) -> None:
    workbench, crates, variants = pop_workspace_selection(session, options)
    overrides, job = create_overrides(options), session.create_job()
    diagnostics = workbench.check(crates, variants, overrides, clippy=clippy, lint_args=lint_args, job=job)
    session.console.print_diagnostics(diagnostics)
    session.print_result(lambda: create_check_document(diagnostics))
