from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from textual.content import Content

from rgpu_tui.app.content import fit_to_width, join_with
from rgpu_tui.app.styles import TextLike, style_text

COLUMN_GAP = 2


class Column(Struct, frozen=True):
    title: str = ""
    align_right: bool = False
    # None means that the column is never truncated.
    min_width: int | None = None
    # If the table is too wide, columns are hidden in descending order of this value. 0 means never hidden.
    hide_priority: int = 0
    # Whether the column takes the remaining width.
    expand: bool = False
    # The part of a truncated cell that is replaced by an ellipsis.
    elide: Literal["start", "middle", "end"] = "end"


def fit_column_widths(columns: Sequence[Column], content_widths: Sequence[int], available_width: int) -> list[int]:
    """Return the width of each column. A width of 0 hides the column."""
    widths, indices = list(content_widths), range(len(columns))

    def get_min_width(index: int) -> int:
        return min(widths[index], columns[index].min_width or widths[index])

    def get_excess(sizes: Iterable[int]) -> int:
        return sum(size + COLUMN_GAP for size in sizes if size) - COLUMN_GAP - available_width

    for index in sorted(indices, key=lambda index: (columns[index].hide_priority, index), reverse=True):
        if columns[index].hide_priority and get_excess(map(get_min_width, indices)) > 0:
            widths[index] = 0
    while get_excess(widths) > 0 and (
        shrinkable_indices := [index for index in indices if widths[index] > get_min_width(index)]
    ):
        widths[max(shrinkable_indices, key=widths.__getitem__)] -= 1
    for index in indices:
        if columns[index].expand and widths[index]:
            widths[index] = max(widths[index] - get_excess(widths), 1)
    return widths


def render_cells(columns: Sequence[Column], widths: Sequence[int], cells: Sequence[TextLike]) -> Content:
    parts = []
    for column, width, cell in zip(columns, widths, cells, strict=False):
        if not width:
            continue
        content = style_text(cell)
        if column.elide == "start" and len(content) > width:
            content = Content("…") + content[len(content) - width + 1 :]
        elif column.elide == "middle" and len(content) > width:
            start = (width + 1) // 2
            content = content[:start] + Content("…") + content[len(content) - width + start + 1 :]
        if column.align_right:
            content = content.pad_left(max(width - content.cell_length, 0))
        parts.append(fit_to_width(content, width))
    return join_with(" " * COLUMN_GAP, parts)
