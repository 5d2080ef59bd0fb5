from collections.abc import Hashable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.message import Message

from rgpu_core import Location
from rgpu_tui.app.actions.inspection import ensure_inspection
from rgpu_tui.app.content import Detail, DetailLine, join_fields, render_bar
from rgpu_tui.app.details.guidance import describe_pending_inspection
from rgpu_tui.app.panes.call_tree_view import CallPath, CallTreeView
from rgpu_tui.app.panes.pane import TablePane
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.results import resolve_source_location
from rgpu_tui.app.styles import BOLD, CODE, MUTED, PRIMARY, TextLike
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.table import TableRow
from rgpu_tui.formatting import format_size
lazy from rgpu_core import CALL_TREE_NOTE, SizeReport, SizeRow

# An alias is evaluated lazily, so the base class subscript does not import the size analysis at startup.
type _SizeRow = SizeRow

# The call tree and the attributes of `SizeReport`, in the order in which space cycles through them.
_VIEWS = ("functions", "calls", "lines", "crates", "entry_points", "sections")
_CHILD_VIEWS = {"crates": "functions", "functions": "lines", "calls": "lines"}
_BAR_WIDTH = 12


class SizesPane(TablePane[_SizeRow]):
    """The size breakdown; the rows sum to the file size. Enter drills down from crate to function, line and code."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open_row", "open", tooltip="Open this row: its functions, callees, lines or code"),
        Binding(
            "space", "cycle_view", "regroup", tooltip="Group by function, call tree, line, crate, entry or section"
        ),
        Binding("less_than_sign", "show_callers", "callers", tooltip="Show the call paths to this function"),
        Binding("greater_than_sign", "show_lines", "lines", tooltip="Show the lines of this function"),
        Binding("escape,backspace", "go_to_parent", "back", tooltip="Go to the parent row"),
    ]

    class CodeRequested(Message):
        def __init__(self, name: str) -> None:
            super().__init__()
            self.name = name

    def __init__(self, context: AppContext) -> None:
        super().__init__(context, "sizes")
        self._sizes: SizeReport | None = None
        self._view = "functions"
        self._tree = CallTreeView()
        # The view, the row name and the row key of each drill-down step.
        self._parent_stack: list[tuple[str, str, Hashable]] = []

    def sync_state(self) -> None:
        inspection = ensure_inspection(self.context)
        sizes = inspection.sizes if inspection else None
        if sizes is not self._sizes or sizes is None:
            self._sizes = sizes
            self._tree.set_tree(inspection.call_tree if inspection and sizes else ())
            self._update_rows()

    def _list_size_rows(self, view: str, parent: str | None) -> list[SizeRow]:
        return [row for row in getattr(self._sizes, view, ()) if parent in (None, row.parent)]

    def _update_rows(self, selected_key: Hashable = None) -> None:
        columns, rows = self._create_table()
        if self._parent_stack and self._sizes and not rows:
            self._parent_stack.clear()
            self._view = "calls" if self._view == "callers" else self._view
            columns, rows = self._create_table()
        self.set_rows(columns, rows, selected_key)

    def _create_table(self) -> tuple[list[Column], list[TableRow[SizeRow]]]:
        parent = self._parent_stack[-1][1] if self._parent_stack else None
        if self._view in ("calls", "callers") and self._sizes:
            return self._tree.create_callers_table(parent) if parent else self._tree.create_tree_table()
        rows = self._list_size_rows(self._view, parent)
        max_size, total = max((row.bytes for row in rows), default=1), self._sizes.total if self._sizes else 1
        label = self._view.replace("_", " ")
        columns = [
            Column("size", align_right=True),
            Column("share", align_right=True, hide_priority=1),
            Column(hide_priority=2),
            Column(f"{label} in {parent}" if parent else f"by {label.removesuffix('s')}", min_width=32, elide="start"),
            Column(min_width=20, hide_priority=3),
        ]
        return columns, [self._create_row(row, max_size, total) for row in rows]

    def _create_row(self, row: SizeRow, max_size: int, total: int) -> TableRow[SizeRow]:
        name = MUTED(row.name) if row.name.startswith("(") else row.name
        share, bar = MUTED(f"{row.bytes / total:.1%}"), render_bar(row.bytes / max_size, _BAR_WIDTH)
        return TableRow(row.name, row, (format_size(row.bytes), share, bar, name, CODE(row.source.strip())))

    def get_empty_message(self) -> list[TextLike]:
        return describe_pending_inspection(self.state)

    def get_location(self) -> Location | None:
        inspection = self.state.inspection
        return resolve_source_location(inspection.build, self.value.location) if inspection and self.value else None

    def get_detail(self) -> Detail | None:
        if self.value is None or self._sizes is None:
            return None
        row, location = self.value, self.get_location()
        size = MUTED(f"{row.bytes:,} of {self._sizes.total:,} bytes")
        lines: list[DetailLine] = [join_fields(PRIMARY(self.state.format_path(location)), size)]
        lines += [CODE(row.source.strip())] * bool(row.source)
        notes = self._sizes.notes
        if path := self._call_path:
            lines, notes = lines + self._tree.describe_node(path), (CALL_TREE_NOTE, *notes)
        return Detail(BOLD(row.name), lines + [MUTED(f"Note: {note}") for note in notes])

    @property
    def _call_path(self) -> CallPath | None:
        """The path of the selected row, in the views of the call tree."""
        return self.row.key if self.row and isinstance(self.row.key, tuple) else None

    def action_open_row(self) -> None:
        if self.value is None:
            return
        path = self._call_path
        if path and self._view == "callers":
            self._parent_stack.clear()
            self._tree.reveal_node(path)
            self._show_view("calls", path[:-1])
        elif path and self._tree.nodes[path].children:
            self._tree.toggle_node(path)
            self._update_rows()
        elif self._view in _CHILD_VIEWS and self._list_size_rows(_CHILD_VIEWS[self._view], self.value.name):
            self._drill_down(_CHILD_VIEWS[self._view])
        else:
            self.post_message(self.CodeRequested(self.value.name))

    def action_show_callers(self) -> None:
        self._drill_down("callers")

    def action_show_lines(self) -> None:
        self._drill_down("lines")

    def _drill_down(self, view: str) -> None:
        if row := self.row:
            self._parent_stack.append((self._view, row.value.name, row.key))
            self._show_view(view)

    def action_go_to_parent(self) -> None:
        view, _, key = self._parent_stack.pop()
        self._show_view(view, key)

    def action_cycle_view(self) -> None:
        self._parent_stack.clear()
        index = _VIEWS.index("calls" if self._view == "callers" else self._view)
        self._show_view(_VIEWS[(index + 1) % len(_VIEWS)])

    def _show_view(self, view: str, selected_key: Hashable = "") -> None:
        self._view, self.search_text, self.cursor = view, "", 0
        self._update_rows(selected_key)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        name, path = self.value.name if self.value else "", self._call_path
        match action:
            case "go_to_parent":
                return bool(self._parent_stack) and not self.search_text
            case "open_row" if path and (self._view == "callers" or self._tree.nodes[path].children):
                return True
            case "open_row":
                return bool(name) and self._view != "sections" and not name.startswith("(")
            case "cycle_view":
                return self._sizes is not None
            case "show_callers":
                return self._view in ("functions", "calls") and name in self._tree.callee_names
            case "show_lines":
                return self._view == "calls" and not name.startswith("(") and bool(self._list_size_rows("lines", name))
        return super().check_action(action, parameters)
