"""The rows of the sizes pane for the call tree, and for the callers of a function."""

from collections.abc import Iterator, Sequence

from rgpu_tui.app.content import DetailLine, join_text, render_bar
from rgpu_tui.app.styles import MUTED
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.table import TableRow
from rgpu_tui.call_tree_formatting import format_call_path, format_copies, shorten_callee_name
from rgpu_tui.formatting import format_count, format_size
lazy from rgpu_core import CallNode, SizeRow, list_callers, walk_call_tree

# The names from an entry point to a function. It is the key of the function's row.
type CallPath = tuple[str, ...]
type _Table = tuple[list[Column], list[TableRow[SizeRow]]]

# The shares of the file from which an entry point, and any other function, is initially expanded.
_EXPANDED_ENTRY_POINT_SHARE, _EXPANDED_FUNCTION_SHARE = 0.1, 0.5
_BAR_WIDTH = 12


class CallTreeView:
    """The expansion state outlives a rebuild."""

    def __init__(self) -> None:
        self._roots: Sequence[CallNode] = ()
        self._total = 0
        self._expansions: dict[CallPath, bool] = {}
        self.nodes: dict[CallPath, CallNode] = {}
        self.callee_names: set[str] = set()

    def set_tree(self, roots: Sequence[CallNode]) -> None:
        if roots is not self._roots:
            self._roots, self._total = roots, sum(node.bytes for node in roots)
            self.nodes = {(*path, node.name): node for path, node in walk_call_tree(roots)} if roots else {}
            self.callee_names = {node.name for path, node in self.nodes.items() if len(path) > 1}

    def is_expanded(self, path: CallPath) -> bool:
        min_share = _EXPANDED_ENTRY_POINT_SHARE if len(path) == 1 else _EXPANDED_FUNCTION_SHARE
        return self._expansions.get(path, self.nodes[path].bytes >= min_share * self._total)

    def toggle_node(self, path: CallPath) -> None:
        self._expansions[path] = not self.is_expanded(path)

    def reveal_node(self, path: CallPath) -> None:
        self._expansions |= {path[:length]: True for length in range(1, len(path))}

    def create_tree_table(self) -> _Table:
        return _create_columns(Column("call tree, with callees", min_width=28)), list(self._list_rows(self._roots, ()))

    def create_callers_table(self, name: str) -> _Table:
        rows = [
            self._create_row((*path, node.name), format_call_path(path))
            for path, node in list_callers(self._roots, name)
            if node.name == name and path
        ]
        return _create_columns(
            Column(f"callers of {'::'.join(name.split('::')[-2:])}", min_width=32, elide="start")
        ), rows

    def describe_node(self, path: CallPath) -> list[DetailLine]:
        node = self.nodes[path]
        inlining = (
            format_count(node.copy_count, "inlined copy", "inlined copies")
            if node.copy_count and not node.call_count
            else format_copies(node)
        )
        self_size = ", ".join(filter(None, (f"{node.self_bytes:,} bytes excluding callees", inlining)))
        return [self_size, *[("called by", format_call_path(path[:-1]))] * (len(path) > 1)]

    def _list_rows(self, nodes: Sequence[CallNode], parent_path: CallPath) -> Iterator[TableRow[SizeRow]]:
        for node in nodes:
            path = (*parent_path, node.name)
            is_expanded = bool(node.children) and self.is_expanded(path)
            marker = "▾ " if is_expanded else "▸ " if node.children else "  "
            yield self._create_row(path, shorten_callee_name(node.name, parent_path), " " * len(parent_path) + marker)
            yield from self._list_rows(node.children if is_expanded else (), path)

    def _create_row(self, path: CallPath, label: str, prefix: str = "") -> TableRow[SizeRow]:
        node = self.nodes[path]
        share, name = node.bytes / self._total, join_text(MUTED(prefix), MUTED(label) if label[:1] == "(" else label)
        cells = (
            format_size(node.bytes),
            MUTED(f"{share:.1%}"),
            render_bar(share, _BAR_WIDTH),
            MUTED(format_copies(node)),
            name,
        )
        return TableRow(path, SizeRow(node.name, node.bytes, node.location), cells, node.name)


def _create_columns(name_column: Column) -> list[Column]:
    share, copies = (
        Column("share", align_right=True, hide_priority=2),
        Column("copies", align_right=True, hide_priority=1),
    )
    return [Column("size", align_right=True), share, Column(hide_priority=3), copies, name_column]
