"""The preview's buffers and prints as tables. Only the displayed rows are decoded."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from textual.content import Content

from rgpu_core import Location
from rgpu_tui.app.content import DetailLine
from rgpu_tui.app.details.preview import format_value
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.widgets.columns import Column, render_cells

# The widths of the columns follow from this many rows, which are spread over the table.
_SAMPLE_COUNT = 16
_MAX_COLUMN_WIDTH = 48
_FLOAT_WIDTH = 9


class PreviewTable(NamedTuple):
    columns: Sequence[Column]
    widths: Sequence[int]
    row_count: int
    read_row: Callable[[int], Sequence[object]]
    get_location: Callable[[int], Location | None] = lambda index: None

    def describe_row(self, index: int) -> list[DetailLine]:
        values = (value if isinstance(value, str) else format_value(value) for value in self.read_row(index))
        return [(column.title, text) for column, text in zip(self.columns, values, strict=True)]

    def render_row(self, values: Sequence[object]) -> Content:
        """A cell that is wider than the sample extends its row, because a truncated number would be misread."""
        cells = list(map(_format_cell, values))
        widths = [max(width, len(cell)) for width, cell in zip(self.widths, cells, strict=True)]
        return render_cells(self.columns, widths, cells)


def _format_cell(value: object) -> str:
    """Floats are rounded to five digits. The details have the exact values of the selected row."""
    if isinstance(value, list):
        return f"[{', '.join(map(_format_cell, value))}]"
    return f"{value:.5}" if isinstance(value, float) else value if isinstance(value, str) else format_value(value)


def create_preview_table(state: AppState) -> PreviewTable | None:
    preview, view = state.preview, state.preview.current_view
    if preview.frame is None or view is None or view.kind == "image":
        return None
    if view.kind == "prints":
        prints = preview.prints

        def read_print(index: int) -> list[str]:
            item = prints[index]
            return [
                state.format_path(item.location) if item.file else item.entry_point,
                str(item.invocation),
                item.text,
            ]

        table = _create_table([Column("source"), Column("invocation"), Column("text")], len(prints), read_print)
        return table._replace(get_location=lambda index: prints[index].location if prints[index].file else None)
    if (buffer := preview.frame.results[0].buffers.get(view.buffer_name)) is None:
        return None

    def read_element(index: int) -> list[object]:
        (values,) = buffer.read_rows(index, 1)
        return [index, *values]

    columns = [Column(title, align_right=True) for title in ("index", *buffer.list_columns())]
    return _create_table(columns, buffer.row_count, read_element)


def _create_table(columns: list[Column], row_count: int, read_row: Callable[[int], Sequence[object]]) -> PreviewTable:
    indices = range(row_count - 1, -1, -max(row_count // _SAMPLE_COUNT, 1))
    samples = [[column.title for column in columns], *(list(map(_format_cell, read_row(index))) for index in indices)]

    def measure_column(cells: Sequence[str]) -> int:
        # A fixed width for floats keeps the column layout stable while the values change.
        has_floats = any("." in cell for cell in cells[1:])
        return min(max(*map(len, cells), _FLOAT_WIDTH * has_floats, 1), _MAX_COLUMN_WIDTH)

    return PreviewTable(columns, list(map(measure_column, zip(*samples, strict=True))), row_count, read_row)
