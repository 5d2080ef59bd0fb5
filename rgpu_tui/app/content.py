"""Composition of styled text: joined fields, status symbols, key hints and bars."""

from collections.abc import Iterable
from typing import NamedTuple

from textual.content import Content

from rgpu_tui.app.styles import KEY, MUTED, PRIMARY, STATUSES, TextLike, style_text

# A pair is a label and a text that wraps to the right of the label.
type DetailLine = TextLike | tuple[TextLike, TextLike]


class Detail(NamedTuple):
    title: TextLike
    lines: list[DetailLine]


def join_text(*parts: TextLike) -> Content:
    return join_with("", parts)


def join_with(separator: TextLike, parts: Iterable[TextLike]) -> Content:
    return style_text(separator).join([style_text(part) for part in parts])


def join_fields(*parts: TextLike) -> Content:
    """Join the non-empty `parts` with middle dots."""
    return join_with(MUTED(" · "), filter(None, parts))


def split_lines(text: str, style: str = "") -> list[DetailLine]:
    return [style_text(line, style) for line in text.expandtabs(4).splitlines() or [""]]


def fit_to_width(content: Content, width: int) -> Content:
    """Pad `content`, or truncate it with an ellipsis, to exactly `width` cells."""
    return content.truncate(width, ellipsis=True, pad=True) if width > 0 else Content()


def render_check(has_passed: bool) -> Content:
    return render_status("ok" if has_passed else "error")


def render_status(level: str, suffix: str = "") -> Content:
    symbol, style = STATUSES[level]
    return style(symbol + suffix)


def render_radio(is_selected: bool) -> Content:
    return KEY("● ") if is_selected else MUTED("○ ")


def render_hints(*hints: tuple[str, str]) -> Content:
    """Render pairs of a key and its description."""
    return join_with("   ", (join_text(KEY(key), f" {description}") for key, description in hints))


def render_bar(fraction: float, width: int, style: str = PRIMARY) -> Content:
    """Render `fraction` of `width` cells. A positive `fraction` fills at least half a cell."""
    full_cells, half_cells = divmod(max(round(min(fraction, 1) * width * 2), fraction > 0), 2)
    return style_text(("━" * full_cells + "╸" * half_cells).ljust(width), style)
