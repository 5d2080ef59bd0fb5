from collections.abc import Iterator, Sequence

import click

from rgpu_core import ForeignSource, Workspace, suggest_rule_settings
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import format_heading, format_list, format_table
from rgpu_tui.formatting import escape_line, format_truncated_list, shorten_path
lazy from rgpu_core.schema.workspace import create_scan_document

_MAX_SUMMARY_FILES = 5


@click.command("scan")
@click.option("--why", is_flag=True, help="Show the reasons for each role, and the entry points.")
@add_common_options
def run_scan(session: CliSession, why: bool) -> None:
    """List the workspace's crates and their roles. Runs no program and does not require Rust.

    \b
    Examples:
      rgpu-tui scan --why
      rgpu-tui -C ../game scan --json
    """
    workspace = session.create_workbench().workspace
    lines = _format_role_reasons(workspace) if why else _format_summary(workspace)
    session.print_result(lambda: create_scan_document(workspace), lines)


def _format_summary(workspace: Workspace) -> Iterator[str]:
    rows = []
    for crate in workspace.crates:
        roles, note = ("invalid", crate.error) if crate.error else (format_list(crate.roles), "")
        if not note and crate.workspace_root != workspace.root:
            note = f"in the workspace {shorten_path(crate.workspace_root, workspace.root)}"
        rows.append((crate.name, roles, len(crate.entry_points) or "", shorten_path(crate.path, workspace.root), note))
    yield from format_table(("crate", "roles", ">entries", "path", ""), rows)
    yield from map(escape_line, _format_foreign_sources(workspace, _MAX_SUMMARY_FILES))


def _format_role_reasons(workspace: Workspace) -> Iterator[str]:
    for crate in workspace.crates:
        yield format_heading(f"{crate.name}  {shorten_path(crate.path, workspace.root)}")
        if crate.error:
            yield escape_line(f"  {crate.error}")
        for reason in crate.evidence:
            yield escape_line(f"  {reason.role}: {reason.text} ({shorten_path(str(reason.location), workspace.root)})")
        if names := [entry_point.name for entry_point in crate.entry_points]:
            yield escape_line(f"  entry points in the source (a build may add more): {format_list(names)}")
    yield from map(escape_line, _format_foreign_sources(workspace))


def _format_foreign_sources(workspace: Workspace, max_files: int | None = None) -> Iterator[str]:
    def format_paths(sources: Sequence[ForeignSource]) -> str:
        paths = [shorten_path(source.path, workspace.root) for source in sources]
        return format_truncated_list(paths, max_files or len(paths))

    for crate in workspace.crates:
        if crate.foreign_sources:
            yield from ("", f"Other GPU sources in {crate.name}: {format_paths(crate.foreign_sources)}")
            if settings := suggest_rule_settings(crate):
                yield f"To build them, add to {shorten_path(crate.manifest_path, workspace.root)}:"
                yield from (f"  {line}" for line in settings.splitlines())
    if workspace.foreign_sources:
        yield from ("", f"Other GPU sources outside any crate: {format_paths(workspace.foreign_sources)}")
        yield "To build them, set `rules` and `sources` in any crate's [package.metadata.rgpu]."
