from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from rgpu_core import Location
from rgpu_tui.app.actions.pickers import show_requirements
from rgpu_tui.app.content import Detail, render_bar
from rgpu_tui.app.details.devices import format_matrix_title, render_matrix_cell
from rgpu_tui.app.details.variants import describe_variant, find_primary_location, list_declarations, list_skipped_steps
from rgpu_tui.app.panes.pane import TablePane
from rgpu_tui.app.state.results import VariantResult, list_written_paths
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.app.styles import BOLD, ERROR, MUTED, PRIMARY, SUCCESS, WARNING, TextLike, style_text
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.table import TableRow
from rgpu_tui.formatting import format_size, format_size_change
lazy from rgpu_core import list_missing_capabilities

# From this width, each device has a titled column.
_MIN_WIDTH_FOR_MATRIX = 90
_MIN_WIDTH_FOR_FULL_TARGET = 64
_COLUMNS = (
    Column("variant", min_width=9),
    Column("target"),
    Column("size", align_right=True),
    Column(hide_priority=5),
    Column("vs base", align_right=True, hide_priority=2),
    Column("vs last", align_right=True, hide_priority=3),
    Column("requires", min_width=7),
    Column(hide_priority=4),
)


class VariantsPane(TablePane[VariantRow]):
    """The variants of this crate. A picker creates a draft, marked *, below the saved variant."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "show_requirements", "requirements", tooltip="Show the required capabilities and their uses")
    ]

    def sync_state(self) -> None:
        state, selected_row = self.state, self.state.selection.row
        rows = state.variants.get_rows(state.selection.crate)
        max_size = max((build.size for build in map(state.results.get_build, rows) if build), default=0)
        columns = [*_COLUMNS, Column(format_matrix_title(wide=self._is_wide) if max_size else "", hide_priority=1)]
        table_rows = [TableRow(row.key, row, self._create_cells(row, max_size, len(rows))) for row in rows]
        self.set_rows(columns, table_rows, selected_row.key if selected_row else None)

    @property
    def _is_wide(self) -> bool:
        return self.text_width >= _MIN_WIDTH_FOR_MATRIX

    def on_resize(self) -> None:
        self.sync_state()

    def _create_cells(self, row: VariantRow, max_size: int, row_count: int) -> list[TextLike]:
        state = self.state
        target = str(row.variant.link.target)
        target = target.replace("vulkan", "vk") if self.text_width < _MIN_WIDTH_FOR_FULL_TARGET else target
        cells: list[TextLike] = [WARNING(row.label) if row.is_draft else row.label, target]
        result = state.results.by_key.get(row.key)
        if result is None:
            return [*cells, MUTED("…" if state.crate_states[row.crate.path].is_pending else "not built")]
        build = result.build
        if not build.ok and not build.size:
            status = WARNING("~ failed") if result.is_stale else ERROR("✗ fails")
            return [*cells, status, "", "", "", ERROR(", ".join(list_missing_capabilities(build)))]
        baseline_row = state.selection.get_baseline(row.crate)
        baseline = state.results.get_build(baseline_row)
        baseline_change = _render_size_change(baseline.size, build.size) if baseline and baseline.ok else ""
        baseline_cell = MUTED("base") if baseline_row and baseline_row.key == row.key else baseline_change
        return [
            *cells,
            _render_size(result),
            render_bar(build.size / (max_size or 1), 10 if self._is_wide else 6, MUTED if result.is_stale else PRIMARY),
            baseline_cell if row_count > 1 else "",
            _render_size_change(result.previous.size, build.size) if result.previous and not row.is_draft else "",
            ", ".join(list_declarations(build)) or MUTED("–"),
            WARNING("out of date" if result.is_stale else ", ".join(list_skipped_steps(build))),
            render_matrix_cell(build, wide=self._is_wide),
        ]

    def handle_cursor_move(self) -> None:
        if self.value:
            self.state.selection.select_row(self.value)
            self.state.notify_change()

    def get_detail(self) -> Detail | None:
        return describe_variant(self.state, self.value) if self.value else None

    def get_location(self) -> Location | None:
        build = self.state.results.get_build(self.value)
        fallback = Location(str(self.state.selection.crate.manifest_path)) if self.state.selection.crate else None
        return (find_primary_location(build) if build else None) or fallback

    def action_show_requirements(self) -> None:
        if self.value:
            self.context.actions.start_action(show_requirements, self.value)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "show_requirements":
            return bool((build := self.state.results.get_build(self.value)) and build.base_modules)
        return super().check_action(action, parameters)

    def get_clipboard_text(self) -> str:
        build = self.state.results.get_build(self.value)
        return "\n".join(map(str, list_written_paths(build) if build else ())) or super().get_clipboard_text()


def _render_size(result: VariantResult) -> Content:
    """Prefix the size with a status symbol, which stays visible when the status column is hidden."""
    size = format_size(result.build.size)
    if result.is_stale:
        return WARNING(f"~ {size}")
    if not result.build.ok:
        return ERROR(f"✗ {size}")
    return WARNING(f"! {size}") if list_skipped_steps(result.build) else BOLD(size)


def _render_size_change(before: int, after: int) -> Content:
    style = MUTED if before == after else WARNING if after > before else SUCCESS
    return style_text(format_size_change(before, after), style)
