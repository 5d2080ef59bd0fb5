"""A line of a widget that contains encoded terminal output, such as a row of an image."""

import re
from collections.abc import Iterator
from functools import cached_property

from rich.color import Color
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

_RUN_PATTERN = re.compile(r"(?:\x1b\[([\d;]*)m)?([^\x1b]*)")
_COLOR_PATTERN = re.compile(r"([34])8;(?:5;(\d+)|2;(\d+);(\d+);(\d+))")


class AnsiStrip(Strip):
    """`background` with `cell_count` cells from the column `start` replaced by `text`, which has color escapes.

    A `Segment` and a `Style` for each cell would take most of a frame's time. They are created only if Textual reads
    them: to draw a dialog over the line, to export a screenshot, or to convert the colors to a 16-color palette.
    """

    def __init__(self, background: Strip, start: int, text: str, cell_count: int) -> None:
        super().__init__((), background.cell_length)
        del self._segments
        self._prefix, self._text, self._suffix = background.crop(0, start), text, background.crop(start + cell_count)

    @cached_property
    def _segments(self) -> list[Segment]:  # type: ignore[override]
        return [*self._prefix, *_parse_segments(self._text), *self._suffix]

    def render(self, console: Console) -> str:
        if console.color_system not in ("truecolor", "256"):
            return super().render(console)
        return self._prefix.render(console) + self._text + self._suffix.render(console)


def _parse_segments(text: str) -> Iterator[Segment]:
    for parameters, characters in _RUN_PATTERN.findall(text):
        colors = {
            layer: Color.from_ansi(int(index)) if index else Color.from_rgb(*map(int, channels))
            for layer, index, *channels in _COLOR_PATTERN.findall(parameters)
        }
        if characters:
            yield Segment(characters, Style.from_color(colors.get("3"), colors.get("4")))
