"""The options and the output that the commands which run shaders share."""

import re
from collections.abc import Callable, Iterable

import click

from rgpu_core import DEFAULT_TIMEOUT_SECONDS, RgpuError, VulkanDevice
from rgpu_tui.cli.session import CliSession
from rgpu_tui.formatting import escape_line
lazy from rgpu_core.schema.document import Document

_MAX_TIMEOUT_SECONDS = 86400


def parse_counts(text: str, lengths: range, example: str) -> tuple[int, ...]:
    counts = re.split(r"\s*[,xX ]\s*", text.strip())
    if len(counts) not in lengths or not all(re.fullmatch(r"0*[1-9][0-9]{0,9}", count) for count in counts):
        expected = f"{lengths[0]} to {lengths[-1]}" if len(lengths) > 1 else lengths[0]
        raise click.BadParameter(f"expected {expected} positive integers, such as {example}, got `{text}`")
    return tuple(map(int, counts))


def _parse_workgroups(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    return None if text is None else (*parse_counts(text, range(1, 4), "64 or 16,16"), 1, 1)[:3]


workgroups_option = click.option(
    "--workgroups", metavar="X[,Y[,Z]]", callback=_parse_workgroups, help="Default: one invocation per element."
)
gpu_option = click.option(
    "--gpu", metavar="NAME", help="A substring of a device name, or `lavapipe`. Default: discrete first."
)
timeout_option = click.option(
    "--timeout",
    "timeout_seconds",
    type=click.IntRange(1, _MAX_TIMEOUT_SECONDS),
    default=DEFAULT_TIMEOUT_SECONDS,
    metavar="SECONDS",
    help=f"Timeout per module or frame. Default: {DEFAULT_TIMEOUT_SECONDS}.",
)


def format_device(device: VulkanDevice) -> str:
    return escape_line(f"on {device.name}, Vulkan {device.vulkan_version}")


def report_result(
    session: CliSession,
    raise_for_errors: Callable[[], None],
    create_document: Callable[[bool], Document],
    lines: Iterable[str],
) -> None:
    """Print the result, and then raise its error. `create_document` takes whether there is none."""
    try:
        raise_for_errors()
    except RgpuError:
        session.print_result(lambda: create_document(False), lines, is_partial=True)
        raise
    session.print_result(lambda: create_document(True), lines)
