from pathlib import Path
from typing import Any

import click

from rgpu_core import link_file
from rgpu_tui.cli.options import create_overrides, link_options, validate_output_path
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import MODULE_COLUMNS, format_module_row, format_table
lazy from rgpu_core.schema.modules import create_link_document

_OUTPUT_HELP = "The output file; with --multimodule, the output directory."


@click.command("link")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--output", "-o", required=True, type=click.Path(), callback=validate_output_path, help=_OUTPUT_HELP)
@link_options
@add_common_options
def run_link(session: CliSession, file: Path, output: str, **options: Any) -> None:
    """Prune, retarget, optimize and validate SPIR-V from any compiler.

    By default, the target, capabilities and extensions of FILE are preserved.

    \b
    Examples:
      rgpu-tui link shader.spv -o old.spv --target vulkan1.1
      rgpu-tui link shader.spv -o split --multimodule
    """
    job, overrides = session.create_job(), create_overrides(options)
    modules = link_file(file, output, overrides, job=job)
    for note in dict.fromkeys(note for module in modules for note in module.linked.notes):
        job.log(note, notice=True)
    lines = format_table(MODULE_COLUMNS, map(format_module_row, modules))
    session.print_result(lambda: create_link_document(modules, multimodule=bool(overrides.multimodule)), lines)
