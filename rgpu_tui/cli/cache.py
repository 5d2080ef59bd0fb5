import math
import time
from collections.abc import Sequence

import click

from rgpu_core import CACHE_KINDS, CacheUsage, InputError, list_cache, prune_cache, read_context
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import format_table
from rgpu_tui.formatting import escape_line, format_size
lazy from rgpu_core.schema.toolchain import create_cache_document


@click.group("cache", invoke_without_command=True)
@add_common_options
def run_cache(session: CliSession) -> None:
    """List or prune the cache. RGPU_CACHE_DIR sets its location.

    \b
    Examples:
      rgpu-tui cache
      rgpu-tui cache prune
      rgpu-tui cache prune --all --unused-for 30
    """
    if (context := click.get_current_context()).invoked_subcommand is None:
        context.invoke(run_list)


@run_cache.command("list")
@add_common_options
def run_list(session: CliSession) -> None:
    """List the cache entries and their sizes."""
    _report_usage(session, list_cache(read_context()), is_removed=False)


@run_cache.command("prune")
@click.argument("kinds", nargs=-1, type=click.Choice(list(CACHE_KINDS)), metavar="[KIND]...")
@click.option("--all", "prune_all", is_flag=True, help="Also remove backends and tools, which take minutes to install.")
@click.option("--unused-for", type=click.FloatRange(min=0), default=0, metavar="DAYS", help="Keep more recent entries.")
@add_common_options
def run_prune(session: CliSession, kinds: tuple[str, ...], prune_all: bool, unused_for: float) -> None:
    """Remove the entries of each KIND that `cache list` shows. Default: all except installed backends and tools."""
    # FloatRange accepts NaN, which would remove every entry.
    if math.isnan(unused_for):
        raise InputError("--unused-for: expected a number of days")
    removed_usages = prune_cache(session.create_job(), kinds, include_installations=prune_all, unused_days=unused_for)
    _report_usage(session, removed_usages, is_removed=True)


def _report_usage(session: CliSession, usages: Sequence[CacheUsage], *, is_removed: bool) -> None:
    directory, total_size = read_context().cache_directory, format_size(sum(usage.bytes for usage in usages))
    rows = [
        (usage.kind, format_size(usage.bytes), time.strftime("%F", time.localtime(usage.last_used)), usage.description)
        for usage in usages
    ]
    lines = format_table(("kind", ">size", "last used", "description"), rows) if rows else []
    lines.append(escape_line(f"{total_size} {'removed from' if is_removed else 'in'} {directory}"))
    session.print_result(lambda: create_cache_document(directory, usages, is_removed=is_removed), lines)
