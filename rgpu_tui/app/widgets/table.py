"""A filterable table with grouped rows."""

from collections.abc import Collection, Hashable, Sequence

from msgspec import Struct
from textual.content import Content

from rgpu_tui.app.content import fit_to_width, render_hints
from rgpu_tui.app.styles import MUTED, TextLike, style_text
from rgpu_tui.app.widgets.columns import Column, fit_column_widths, render_cells
from rgpu_tui.app.widgets.line_view import LineView


class TableRow[T](Struct, frozen=True):
    """`key` keeps the cursor on the row across updates. A filter matches `cells`, `search_text` and `tags`."""

    key: Hashable
    value: T
    cells: Sequence[TextLike]
    search_text: str = ""
    # Matched only as whole words, so that a name prefix such as `shad` does not match every `shader` role.
    tags: Collection[str] = ()


# Plain content is the heading of the rows that follow it.
type TableRows[T] = Sequence[TableRow[T] | Content]


class Table[T](LineView):
    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._columns: Sequence[Column] = ()
        self._rows: TableRows[T] = ()
        self._visible_rows: TableRows[T] = ()
        self._content_widths: list[int] = []
        self._line_cache: dict[tuple[int, int], Content] = {}
        self._column_width_cache: dict[int, list[int]] = {}

    def set_rows(self, columns: Sequence[Column], rows: TableRows[T], selected_key: Hashable = None) -> None:
        self._columns, self._rows = columns, rows
        self.header_height = int(any(column.title for column in columns))
        cells = [row.cells for row in rows if isinstance(row, TableRow)]
        self._content_widths = [
            _measure_column([row[index] for row in cells if index < len(row)], column.title)
            for index, column in enumerate(columns)
        ]
        self._column_width_cache.clear()
        self._apply_filter(selected_key)

    @property
    def row(self) -> TableRow[T] | None:
        row = self._visible_rows[self.cursor] if self._visible_rows else None
        return row if isinstance(row, TableRow) else None

    @property
    def value(self) -> T | None:
        return self.row.value if self.row else None

    @property
    def values(self) -> list[T]:
        """The values of the rows that match the filter."""
        return [row.value for row in self._visible_rows if isinstance(row, TableRow)]

    def apply_search(self, text: str) -> None:
        super().apply_search(text)
        self._apply_filter(None)
        self.handle_cursor_move()

    def _apply_filter(self, selected_key: Hashable) -> None:
        if selected_key is None and self.row:
            selected_key = self.row.key
        terms = self.search_text.casefold().split()
        rows = self._visible_rows = _filter_rows(self._rows, terms) if terms else self._rows
        self._line_cache.clear()
        self.set_line_count(len(rows))
        indices = (index for index, row in enumerate(rows) if isinstance(row, TableRow) and row.key == selected_key)
        self.go_to_line(next(indices, 0 if terms else self.cursor))

    def get_placeholder(self) -> list[TextLike]:
        if self.search_text and self._rows:
            return [f"No matches for “{self.search_text}”.", render_hints(("esc", "show all"))]
        return self.get_empty_message()

    def get_empty_message(self) -> list[TextLike]:
        return []

    def is_selectable(self, index: int) -> bool:
        return isinstance(self._visible_rows[index], TableRow)

    def get_header(self) -> Content:
        return MUTED(self._render_cells([column.title for column in self._columns]))

    def get_line(self, index: int) -> Content:
        row, key = self._visible_rows[index], (index, self.text_width)
        if key not in self._line_cache:
            self._line_cache[key] = self._render_cells(row.cells if isinstance(row, TableRow) else [row])
        return self._line_cache[key]

    def _render_cells(self, cells: Sequence[TextLike]) -> Content:
        width = self.text_width
        if len(cells) == 1:
            return fit_to_width(style_text(cells[0]), width)
        if width not in self._column_width_cache:
            self._column_width_cache[width] = fit_column_widths(self._columns, self._content_widths, width)
        return render_cells(self._columns, self._column_width_cache[width], cells)


def _measure_column(cells: list[TextLike], title: str) -> int:
    """Return the width of the column, or 0 if all `cells` are empty."""
    max_width = max((style_text(cell).cell_length for cell in cells), default=0)
    return max_width and max(max_width, len(title))


def _filter_rows[T](rows: TableRows[T], terms: list[str]) -> TableRows[T]:
    matches: list[TableRow[T] | Content] = []
    heading = None
    for row in rows:
        if not isinstance(row, TableRow):
            heading = row
            continue
        text = " ".join([*map(str, row.cells), row.search_text]).casefold()
        if all(term in text or term in row.tags for term in terms):
            matches += [heading, row] if heading else [row]
            heading = None
    return matches
