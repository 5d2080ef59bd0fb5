from typing import Any

import click
from msgspec.structs import astuple

from rgpu_core.schema.toolchain import create_install_document
from rgpu_tui.cli.options import cargo_gpu_install_options, create_overrides, package_option, pop_workspace_selection
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import format_table


@click.command("install")
@package_option
@click.option("--rust-gpu", "version", metavar="VERSION", help="Install for this release, without a workspace.")
@cargo_gpu_install_options
@add_common_options
def run_install(session: CliSession, version: str | None, **options: Any) -> None:
    """Install the toolchain, the backend and the tools that the shader crates require. `build` also does this.

    \b
    Examples:
      rgpu-tui install --yes
      rgpu-tui install --rust-gpu 0.11.0
    """
    workbench, crates, _ = pop_workspace_selection(session, options)
    job = session.create_job()
    if version:
        document = create_install_document([workbench.install_release(version, job)])
    else:
        document = create_install_document(workbench.install(crates, job, create_overrides(options)))
    header = ("rust-gpu", "nightly", "toolchain", "compatibility", "backend")
    session.print_result(lambda: document, format_table(header, map(astuple, document.compilers)))
