"""The base classes of pickers, reports and menus: a table above the details of its selected row."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen

from rgpu_core import Location
from rgpu_tui.app.content import Detail
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.styles import MUTED, TextLike, style_text
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.details import DetailsView
from rgpu_tui.app.widgets.key_hints import KeyHints
from rgpu_tui.app.widgets.line_view import LineView
from rgpu_tui.app.widgets.search_bar import SearchBar
from rgpu_tui.app.widgets.table import Table, TableRow, TableRows

_DETAILS_HEIGHT = 14
_MAX_HEIGHT = 38


class _DialogTable[T](Table[T]):
    def __init__(self, dialog: ListDialog[T]) -> None:
        super().__init__()
        self._dialog = dialog

    def get_location(self) -> Location | None:
        return self._dialog.get_location(self.row.value) if self.row else None

    def get_empty_message(self) -> list[TextLike]:
        return [MUTED(self._dialog.empty_message)]


class ListDialog[T](ModalScreen[Any]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "open_search", "search"),
        Binding("tab", "app.focus_next", "details", tooltip="Move the focus between the list and the details"),
        Binding("escape,q", "dismiss(None)", "close"),
        Binding("question_mark,f1", "app.show_help", "help", show=False),
    ]
    empty_message = ""

    def __init__(self, title: TextLike, subtitle: TextLike = "") -> None:
        super().__init__(classes="list-dialog")
        self.table = _DialogTable(self)
        self.table.border_title = style_text(title)
        self.table.border_subtitle = style_text(subtitle)
        self._details = DetailsView()
        self._frame = Vertical(self.table, self._details)

    def compose(self) -> ComposeResult:
        yield self._frame
        yield KeyHints()

    def set_rows(self, columns: Sequence[Column], rows: TableRows[T], selected_key: Hashable = None) -> None:
        self.table.set_rows(columns, rows, selected_key)
        self.table.styles.height = height = max(len(rows) + self.table.header_height, 3) + 2
        self._frame.styles.max_height = min(height + _DETAILS_HEIGHT, _MAX_HEIGHT)

    def get_detail(self, value: T) -> Detail | None:
        return None

    def get_location(self, value: T) -> Location | None:
        return None

    async def action_open_search(self) -> None:
        await self.mount(SearchBar(self.table))

    def on_line_view_changed(self, event: LineView.Changed) -> None:
        if event.view is self.table:
            self._details.show_detail(self.get_detail(self.table.row.value) if self.table.row else None)
            self.refresh_bindings()


class ReportRow[T](NamedTuple):
    cells: Sequence[TextLike]
    detail: Detail
    location: Location | None = None
    # The result of a `MenuDialog` if this row is chosen.
    value: T | None = None


class ReportDialog[T](ListDialog[ReportRow[T]]):
    """A list with fixed rows."""

    def __init__(
        self,
        title: TextLike,
        columns: Sequence[Column],
        rows: Sequence[ReportRow[T] | Content],
        subtitle: TextLike = "",
    ) -> None:
        super().__init__(title, subtitle)
        self._columns, self._rows = columns, rows

    def on_mount(self) -> None:
        indexed_rows = enumerate(self._rows)
        rows = [row if isinstance(row, Content) else TableRow(index, row, row.cells) for index, row in indexed_rows]
        self.set_rows(self._columns, rows)

    def get_detail(self, value: ReportRow[T]) -> Detail:
        return value.detail

    def get_location(self, value: ReportRow[T]) -> Location | None:
        return value.location


class MenuDialog[T](ReportDialog[T]):
    """Enter chooses the selected row."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose_row", "choose")]

    def action_choose_row(self) -> None:
        if self.table.value:
            self.dismiss(self.table.value.value)


async def choose_value[T](
    context: AppContext, title: str, columns: Sequence[Column], rows: Sequence[ReportRow[T]]
) -> T | None:
    """Return the value of the row that the user chooses. A single row is chosen without a dialog."""
    return rows[0].value if len(rows) == 1 else await context.show_dialog(MenuDialog(title, columns, rows))
