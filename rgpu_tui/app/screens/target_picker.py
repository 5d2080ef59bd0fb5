from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType

from rgpu_core import TARGETS, VULKAN_TARGETS, Overrides, Target
from rgpu_tui.app.content import Detail, join_fields, render_radio
from rgpu_tui.app.details.devices import describe_device_support, format_matrix_title, render_matrix_cell
from rgpu_tui.app.details.statistics import describe_totals, render_total_changes
from rgpu_tui.app.details.variants import format_target
from rgpu_tui.app.screens.preview_picker import STATISTICS_COLUMNS, PreviewPicker
from rgpu_tui.app.styles import BOLD, HEADING, MUTED
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.table import TableRow, TableRows

_COLUMNS = (
    Column("target"),
    Column("SPIR-V", hide_priority=1),
    Column("size", align_right=True),
    *STATISTICS_COLUMNS,
    Column("cost"),
)
_FAMILY_DESCRIPTIONS = {
    "vulkan": "For a Vulkan device of this version or later.",
    "spv": "SPIR-V of this version, validated without the rules of a graphics API.",
    "opengl": "For OpenGL with the extension ARB_gl_spirv.",
    "naga": "WGSL text for WebGPU, translated from a Vulkan 1.3 module.",
}


class TargetPicker(PreviewPicker[Target]):
    """Each target is linked in the background to preview its size."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose_row", "choose")]
    dialog_title = "Vulkan version"
    shows_statistics = True

    @property
    def _is_wide(self) -> bool:
        return self.app.size.width >= 100

    def on_mount(self) -> None:
        self.sync_state(self.row.variant.link.target)

    def iterate_drafts(self) -> Iterator[Overrides]:
        return (self.row.editor.set_target(target.name) for target in (self.table.value, *TARGETS.values()) if target)

    def create_table(self) -> tuple[Sequence[Column], TableRows[Target]]:
        columns = [*_COLUMNS, Column(format_matrix_title(wide=self._is_wide), hide_priority=2)]
        other_rows = [self._create_row(target) for target in TARGETS.values() if target not in VULKAN_TARGETS]
        return columns, [*map(self._create_row, VULKAN_TARGETS), HEADING("Other targets"), *other_rows]

    def _create_row(self, target: Target) -> TableRow[Target]:
        editor = self.row.editor
        preview = self.get_preview(draft := editor.set_target(target.name))
        current_statistics = self.get_statistics(editor.set_target(str(self.row.variant.link.target)))
        changes = render_total_changes(current_statistics, self.get_statistics(draft))
        label = render_radio(target == self.row.variant.link.target) + format_target(target)
        version = MUTED(".".join(map(str, target.spirv_version)))
        matrix = render_matrix_cell(preview.successful_build, wide=self._is_wide)
        cells = (label, version, preview.size_cell, *changes, preview.cost_cell, matrix)
        return TableRow(target, target, cells, target.name)

    def get_detail(self, value: Target) -> Detail:
        preview = self.get_preview(draft := self.row.editor.set_target(value.name))
        lines = [_FAMILY_DESCRIPTIONS.get(value.family, ""), *preview.describe_failure(self.state)]
        if build := preview.successful_build:
            names = {name for module in build.modules for name in (*module.info.capabilities, *module.info.extensions)}
            lines += [*describe_device_support(build), ("declares", ", ".join(sorted(names)))]
            lines += describe_totals("compiles to", self.get_statistics(draft))
        return Detail(join_fields(BOLD(format_target(value)), MUTED(f'target = "{value.name}"')), lines)

    def action_choose_row(self) -> None:
        if target := self.table.value:
            self.dismiss(None)
            self.apply_draft(self.row.editor.set_target(target.name))
