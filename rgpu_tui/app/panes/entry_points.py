"""The entry points of the selected variant: from its modules, or from the source scan before a build."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from rgpu_core import Location, SourceEntryPoint
from rgpu_tui.app.content import Detail, join_fields, join_text, render_hints
from rgpu_tui.app.details.entry_points import describe_interface, get_stage_name
from rgpu_tui.app.details.variants import BASELINE_DECLARATIONS
from rgpu_tui.app.panes.pane import TablePane
from rgpu_tui.app.state.results import resolve_source_location
from rgpu_tui.app.styles import BOLD, CODE, MUTED, WARNING
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.table import TableRow
from rgpu_tui.formatting import format_size
from rgpu_tui.result_formatting import format_extent
lazy from rgpu_core import EntryPointInfo

type _EntryPoint = EntryPointInfo | SourceEntryPoint

_COLUMNS = (
    Column("entry point", min_width=16, elide="start"),
    Column("stage"),
    Column("threads", hide_priority=1),
    Column("bindings", align_right=True, hide_priority=3),
    Column("size", align_right=True, hide_priority=1),
    Column("requires", min_width=6, hide_priority=2),
    Column("source", min_width=14, hide_priority=4, elide="start"),
)


class EntryPointsPane(TablePane[_EntryPoint]):
    """The entry points. The details show the interface: bindings, layouts, inputs and outputs."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "screen.focus_details", "show the interface", show=False)]

    def sync_state(self) -> None:
        state, build = self.state, self.state.selected_build
        rows: list[TableRow[_EntryPoint] | Content] = []
        if build and build.modules:
            for module in build.modules:
                size = format_size(module.size) if len(build.modules) > 1 else ""
                rows += [self._create_row(entry, size, module.source) for entry in module.info.entry_points]
        elif state.selection.crate and state.selection.crate.entry_points:
            rows.append(WARNING("From the source scan. Build for the exact list."))
            for entry in state.selection.crate.entry_points:
                cells = (entry.name, entry.stage, "", "", "", "", MUTED(state.format_path(entry.location)))
                rows.append(TableRow((entry.name, entry.stage, None), entry, cells))
        self.set_rows(_COLUMNS, rows)

    def _create_row(self, entry: EntryPointInfo, size: str, source: str | None) -> TableRow[_EntryPoint]:
        cells = (
            join_text(MUTED(f"{source} " if source else ""), entry.name),
            CODE(get_stage_name(entry.execution_model)),
            format_extent(entry.workgroup_size),
            str(len(entry.bindings) or ""),
            size,
            ", ".join(name for name in entry.capabilities if name not in BASELINE_DECLARATIONS),
            MUTED(self.state.format_path(self._locate_entry_point(entry))),
        )
        return TableRow((entry.name, get_stage_name(entry.execution_model), source), entry, cells)

    @property
    def selected_label(self) -> str | None:
        """The name of the selected entry point in a run configuration."""
        match self.row.key if self.row else None:
            case (str(name), _, str(source)):
                return source if name == "main" else f"{source}:{name}"
        return self.value.name if self.value else None

    def _locate_entry_point(self, entry: _EntryPoint) -> Location | None:
        if isinstance(entry, SourceEntryPoint):
            return entry.location
        build = self.state.selected_build
        return resolve_source_location(build, entry.source) if build else None

    def get_location(self) -> Location | None:
        return self._locate_entry_point(self.value) if self.value else None

    def get_detail(self) -> Detail | None:
        if (entry := self.value) is None:
            return None
        title = join_fields(BOLD(entry.name), MUTED(self.state.format_path(self._locate_entry_point(entry))))
        if isinstance(entry, SourceEntryPoint):
            return Detail(title, [MUTED("The interface is available after a build."), "", render_hints(("b", "build"))])
        return Detail(title, describe_interface(entry))

    def get_clipboard_text(self) -> str:
        return self.value.name if self.value else ""
