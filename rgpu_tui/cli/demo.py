from pathlib import Path

import click

from rgpu_core import write_demo
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.formatting import escape_line
lazy from rgpu_core.schema.workspace import DemoDocument


@click.command("demo")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path), default="rgpu-demo")
@add_common_options
def run_demo(session: CliSession, directory: Path) -> None:
    """Write a demo workspace to DIRECTORY (default: rgpu-demo) and open the app on its preview. Rust is not required.

    With --json, or without a terminal, the app is not opened.

    \b
    Examples:
      rgpu-tui demo
      rgpu-tui demo particles --json
    """
    directory = write_demo(directory)
    if session.is_interactive:
        session.open_app(directory, build_on_start=True)
    else:
        session.print_result(lambda: DemoDocument(directory), [escape_line(f"The demo is in {directory}")])
