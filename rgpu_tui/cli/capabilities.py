import click

from rgpu_core import CAPABILITIES, describe_capability, describe_host_requirement
from rgpu_core.schema.capabilities import CapabilitiesDocument, CapabilityDocument
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import format_table


@click.command("capabilities")
@click.argument("text", default="")
@add_common_options
def run_capabilities(session: CliSession, text: str) -> None:
    """List the names that `--capability` accepts, or those that contain TEXT.

    \b
    Examples:
      rgpu-tui capabilities
      rgpu-tui capabilities atomic
    """
    names = sorted({entry.name for entry in CAPABILITIES.values() if text.casefold() in entry.name.casefold()})
    rows = [CapabilityDocument(name, describe_capability(name), describe_host_requirement(name)) for name in names]
    cells = [(row.name, f"{row.description} {row.host_requirement}".strip()) for row in rows]
    session.print_result(lambda: CapabilitiesDocument(rows), format_table(("capability", "description"), cells))
