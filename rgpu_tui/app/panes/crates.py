from collections import defaultdict
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual.binding import Binding, BindingType
from textual.content import Content

from rgpu_core import Crate, Location, Workspace
from rgpu_tui.app.actions.workspace import load_selected_crate
from rgpu_tui.app.content import Detail, join_fields, join_text
from rgpu_tui.app.details import crates as crate_details
from rgpu_tui.app.details.crates import CRATE_GROUPS, SourceGroup, get_crate_group, list_source_groups
from rgpu_tui.app.panes.pane import TablePane
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.results import VariantResult
from rgpu_tui.app.state.scan import is_buildable
from rgpu_tui.app.styles import ACCENT, ERROR, HEADING, KEY, MUTED, SUCCESS, WARNING, TextLike
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.table import TableRow, TableRows
from rgpu_tui.formatting import format_count, format_size
lazy from rgpu_core import suggest_rule_settings

type _CrateItem = Crate | SourceGroup

_COLUMNS = (Column(min_width=16, expand=True, elide="middle"), Column(align_right=True, hide_priority=1))
_STATUS_STYLES = {"✓": SUCCESS, "✗": ERROR, "~": WARNING, "…": ACCENT}


class _CrateStatus(NamedTuple):
    symbol: str
    note: str = ""


class CratesPane(TablePane[_CrateItem]):
    """The crates, grouped by processor: ✓ built, ✗ failed, ~ out of date, ○ not built, ◆ marked for building."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "screen.focus_tab", "go to the variants", show=False),
        Binding("space", "toggle_mark", "mark", show=False, tooltip="Mark this crate for the next build"),
        Binding("escape", "clear_marks", "unmark all", show=False),
    ]

    def __init__(self, context: AppContext) -> None:
        super().__init__(context, "crates")
        self.border_title = join_text(KEY("1"), " Crates")
        self._render_key: object = None
        self._workspace: Workspace | None = None
        self._selected_path: Path | None = None

    def sync_state(self) -> None:
        state = self.state
        results: defaultdict[Path, list[VariantResult]] = defaultdict(list)
        for row, result in state.list_built_rows():
            if not row.is_draft:
                results[row.crate.path].append(result)
        statuses = {crate.path: self._get_status(crate, results[crate.path]) for crate in state.scan.crates}
        path = state.selection.crate.path if state.selection.crate else None
        render_key = (statuses, state.host_rust_version, [crate.path for crate in state.marked_crates])
        if render_key != self._render_key or state.scan.workspace is not self._workspace or path != self._selected_path:
            self.set_rows(_COLUMNS, self._create_rows(statuses), path if path != self._selected_path else None)
            self._render_key, self._workspace, self._selected_path = render_key, state.scan.workspace, path
            self._update_subtitle()

    def _create_rows(self, statuses: dict[Path, _CrateStatus]) -> TableRows[_CrateItem]:
        state = self.state
        rows: list[TableRow[_CrateItem] | Content] = []
        for group in CRATE_GROUPS:
            crates = [crate for crate in state.scan.crates if get_crate_group(crate) == group]
            members = [self._create_crate_row(crate, statuses[crate.path]) for crate in crates]
            if group == "GPU":
                members += [self._create_sources_row(sources, statuses) for sources in list_source_groups(state)]
            if members:
                count = str(len(members)) if len(members) > 9 else ""
                rust_version = f"Rust {state.host_rust_version}" if group == "CPU" and state.host_rust_version else ""
                rows += [join_fields(HEADING(group), MUTED(count), MUTED(rust_version)), *members]
        return rows

    def _get_status(self, crate: Crate, results: list[VariantResult]) -> _CrateStatus:
        if crate.error:
            return _CrateStatus("✗")
        if not is_buildable(crate):
            roles = (role for role in ("builder", "device", "gpu-lib") if role in crate.roles)
            return _CrateStatus(" ", next(roles, ""))
        is_building = self.state.crate_states[crate.path].is_building
        if is_building or not results:
            note = format_count(len(crate.entry_points), "entry", "entries") if crate.entry_points else ""
            return _CrateStatus("…" if is_building else "○", note)
        is_ok = all(result.build.ok for result in results)
        symbol = "~" if any(result.is_stale for result in results) else "✓" if is_ok else "✗"
        return _CrateStatus(symbol, format_size(results[0].build.size) if is_ok else "failed")

    def _create_crate_row(self, crate: Crate, status: _CrateStatus) -> TableRow[_CrateItem]:
        name = KEY(f"◆ {crate.name}") if self.state.crate_states[crate.path].is_marked else crate.name
        return TableRow(crate.path, crate, (_prefix_status(status.symbol, name), MUTED(status.note)), tags=crate.roles)

    def _create_sources_row(self, sources: SourceGroup, statuses: dict[Path, _CrateStatus]) -> TableRow[_CrateItem]:
        symbol = statuses[sources.crate.path].symbol if sources.crate else " "
        name = join_text(sources.languages, MUTED(f" in {sources.crate.name}" if sources.crate else ""))
        return TableRow((sources.directory, sources.crate is None), sources, (_prefix_status(symbol, name),))

    def _update_subtitle(self) -> None:
        mark_label = f"{count} marked" if (count := len(self.state.marked_crates)) else ""
        self.set_border_labels(subtitle=join_fields(self.search_label, mark_label))

    @property
    def _buildable_crate(self) -> Crate | None:
        crate = self.value.crate if isinstance(self.value, SourceGroup) else self.value
        return crate if crate and is_buildable(crate) else None

    def handle_cursor_move(self) -> None:
        self._update_subtitle()
        if (crate := self._buildable_crate) and crate is not self.state.selection.crate:
            self._selected_path = crate.path
            self.state.selection.select_crate(crate)
            self.state.notify_change()
            load_selected_crate(self.context)

    def get_empty_message(self) -> list[TextLike]:
        return [MUTED("No crates" if self.state.scan.is_complete else "…")]

    def get_detail(self) -> Detail | None:
        if isinstance(self.value, SourceGroup):
            return crate_details.describe_source_group(self.state, self.value)
        return crate_details.describe_crate(self.state, self.value) if self.value else None

    def get_location(self) -> Location | None:
        if isinstance(item := self.value, SourceGroup):
            return Location(str(item.crate.manifest_path if item.crate else item.files[0].path))
        if item is None:
            return None
        return next((reason.location for reason in item.evidence), Location(str(item.manifest_path)))

    def get_clipboard_text(self) -> str:
        if isinstance(item := self.value, SourceGroup):
            return (item.crate and suggest_rule_settings(item.crate)) or str(item.directory)
        return str(item.path) if item else ""

    def action_toggle_mark(self) -> None:
        if crate := self._buildable_crate:
            self.state.crate_states[crate.path].is_marked ^= True
            self.state.notify_change()
            self.action_move_cursor(1)

    def action_clear_marks(self) -> None:
        if self.search_text:
            self.apply_search("")
        else:
            for crate_state in self.state.crate_states.values():
                crate_state.is_marked = False
            self.state.notify_change()


def _prefix_status(symbol: str, name: TextLike) -> Content:
    return join_text(_STATUS_STYLES.get(symbol, MUTED)(symbol), " ", name)
