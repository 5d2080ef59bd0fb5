"""Table formatting, without the import time of a layout library."""

from collections.abc import Iterable, Sequence
from pathlib import Path
lazy from unicodedata import category, east_asian_width

import click

from rgpu_tui.formatting import escape_line, format_size, shorten_path
lazy from rgpu_core import BuiltModule

MODULE_COLUMNS = ("target", ">entries", ">size", "capabilities", "path")
_ZERO_WIDTH_CATEGORIES = ("Mn", "Me", "Cf")


def measure_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    characters = (character for character in text if category(character) not in _ZERO_WIDTH_CATEGORIES)
    return sum(2 if east_asian_width(character) in ("W", "F") else 1 for character in characters)


def truncate_to_width(text: str, max_width: int) -> str:
    text = text[:max_width]
    while text and measure_width(text) > max_width:
        text = text[:-1]
    return text


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, indent: int = 0) -> list[str]:
    """A title in `header` that starts with `>` right-aligns its column."""
    cells = [[title.removeprefix(">") for title in header], *([escape_line(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(measure_width, column)) for column in zip(*cells, strict=True)]

    def pad_cell(cell: str, width: int, title: str) -> str:
        padding = " " * (width - measure_width(cell))
        return padding + cell if title.startswith(">") else cell + padding

    lines = [" " * indent + "  ".join(map(pad_cell, row, widths, header, strict=True)).rstrip() for row in cells]
    return [click.style(lines[0], dim=True), *lines[1:]]


def format_heading(text: str) -> str:
    return click.style(escape_line(text), bold=True)


def format_list(items: Iterable[object]) -> str:
    return ", ".join(map(str, items)) or "–"


def format_module_row(module: BuiltModule) -> tuple[object, ...]:
    capabilities = format_list(name for name in module.info.capabilities if name != "Shader")
    path = shorten_path(module.path or "", Path.cwd())
    return module.linked.target, len(module.info.entry_points), format_size(module.size), capabilities, path
