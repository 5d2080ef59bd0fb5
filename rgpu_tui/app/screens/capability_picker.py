from collections.abc import Iterator, Sequence
from functools import cache
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

import rgpu_core
from rgpu_core import CAPABILITIES, POLYFILLS, CapabilityMode, CapabilityUse, Location, Overrides, VariantBuild
from rgpu_tui.app.content import Detail, DetailLine, fit_to_width, join_fields, render_radio
from rgpu_tui.app.details.capabilities import describe_capability_uses, summarize_capability
from rgpu_tui.app.details.devices import render_device_checks
from rgpu_tui.app.details.statistics import describe_totals, render_total_changes
from rgpu_tui.app.details.variants import BASELINE_DECLARATIONS
from rgpu_tui.app.screens.preview_picker import STATISTICS_COLUMNS, PreviewPicker, RelinkAction
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.results import group_uses_by_name, resolve_source_location
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.app.styles import BOLD, ERROR, HEADING, MUTED, TextLike
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.line_view import LineView
from rgpu_tui.app.widgets.table import TableRow, TableRows

_MODES: tuple[CapabilityMode, ...] = ("off", "allowed", "polyfilled")
_CELL_WIDTH = 11
_COLUMNS = (
    Column("capability", min_width=14),
    *map(Column, _MODES),
    *STATISTICS_COLUMNS,
    Column("cost"),
    Column("used at", min_width=16, elide="start", hide_priority=1),
)


class CapabilityPicker(PreviewPicker[str]):
    """The capabilities that the shader may use. Allowing an unused capability does not change the module."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space,enter", "cycle_mode(1)", "switch"),
        Binding("right,l", "cycle_mode(1)", "next mode", show=False),
        Binding("left,h", "cycle_mode(-1)", "previous mode", show=False),
        Binding("o", "set_mode('off')", "off"),
        Binding("a", "set_mode('allowed')", "allow"),
        Binding("p", "toggle_polyfill", "polyfill", tooltip="Toggle between polyfilled and allowed"),
        Binding("A", "toggle_auto", "auto", tooltip="Toggle auto: allow every capability that the code uses"),
    ]
    dialog_title = "Capabilities"
    shows_statistics = True

    def __init__(self, context: AppContext, row: VariantRow, relink_action: RelinkAction) -> None:
        super().__init__(context, row, relink_action)
        self._uses: dict[str, tuple[VariantBuild, list[CapabilityUse]]] = {}
        link = row.variant.link
        names = [] if row.variant.device else [*(link.capabilities or ()), *(link.extensions or ())]
        # Computed once, so that the row under the cursor does not move to another group.
        self._configured = sorted({*names, *(POLYFILLS[name] for name in link.polyfills)})
        self._visited: set[str | None] = set()
        self._record_uses(self.state.results.get_build(row))

    def on_mount(self) -> None:
        self.sync_state()

    def on_line_view_changed(self, event: LineView.Changed) -> None:
        if self.table.value not in self._visited:
            self._visited.add(self.table.value)
            self.sync_state()

    def _record_uses(self, build: VariantBuild | None) -> None:
        if build:
            for name, uses in group_uses_by_name(build).items():
                if name not in BASELINE_DECLARATIONS:
                    self._uses.setdefault(name, (build, uses))

    def _create_drafts(self, name: str) -> dict[CapabilityMode, Overrides]:
        editor = self.row.editor
        return {mode: editor.set_modes({name: mode}) for mode in editor.list_modes(name)}

    def iterate_drafts(self) -> Iterator[Overrides]:
        yield self.row.overrides
        for name in filter(None, (self.table.value, *self._uses, *self._configured)):
            yield from self._create_drafts(name).values()

    def create_table(self) -> tuple[Sequence[Column], TableRows[str]]:
        self._record_uses(self.get_preview(self.row.overrides).build)
        excluded_names = {*self._uses, *self._configured, *BASELINE_DECLARATIONS}
        other_names = [name for name in _list_capabilities() if name not in excluded_names]
        groups = {
            "Used by the code": sorted(self._uses),
            "Listed in the settings": [name for name in self._configured if name not in self._uses],
            "Others" if self._uses or self._configured else "All capabilities": other_names,
        }
        rows: list[TableRow[str] | Content] = []
        for heading, names in groups.items():
            rows += [HEADING(heading), *map(self._create_row, names)] if names else []
        return _COLUMNS, rows

    def _create_row(self, name: str) -> TableRow[str]:
        current_mode = self.row.editor.get_mode(name)
        if name not in self._uses and name not in self._configured and name not in self._visited:
            return _create_unpreviewed_row(name, self.row.editor.list_modes(name), current_mode)
        previews = {mode: self.get_preview(draft) for mode, draft in self._create_drafts(name).items()}
        cells: list[TextLike] = [BOLD(name) if name in self._uses else name]
        for mode in _MODES:
            radio = _render_mode_radio(mode, current_mode)
            cells.append(fit_to_width(radio + previews[mode].size_cell, _CELL_WIDTH) if mode in previews else "")
        cells += self._render_polyfill_changes(name)
        alternatives = [preview for mode, preview in previews.items() if mode != current_mode]
        cost = max(alternatives, key=lambda preview: preview.status == "compile").cost_cell
        cells += [fit_to_width(cost, len("compile")), MUTED(self.state.format_path(self.get_location(name)))]
        return TableRow(name, name, cells, rgpu_core.describe_capability(name))

    def _render_polyfill_changes(self, name: str) -> Sequence[TextLike]:
        """Compare the polyfilled mode with the allowed one. Allowing a capability does not change the code."""
        drafts = self._create_drafts(name)
        if not {"allowed", "polyfilled"} <= drafts.keys():
            return "", ""
        return render_total_changes(self.get_statistics(drafts["allowed"]), self.get_statistics(drafts["polyfilled"]))

    def get_location(self, value: str) -> Location | None:
        if value not in self._uses:
            return None
        build, uses = self._uses[value]
        return resolve_source_location(build, uses[0].location)

    def get_detail(self, value: str) -> Detail:
        preview = self.get_preview(self.row.overrides)
        lines: list[DetailLine] = [summarize_capability(value) if value in CAPABILITIES else "A SPIR-V extension."]
        if preview.build and value in rgpu_core.list_missing_capabilities(preview.build):
            lines.append(ERROR(f"✗ The code uses {value}, but it is off."))
        elif preview.build and value not in self._uses:
            lines.append(MUTED("Not used by the code."))
        else:
            lines += preview.describe_failure(self.state)
        if value in self._uses:
            lines += describe_capability_uses(self.state, *self._uses[value])
            for mode, draft in self._create_drafts(value).items():
                if build := self.get_preview(draft).successful_build:
                    lines.append((mode, render_device_checks(build)))
                    lines += describe_totals("", self.get_statistics(draft))
        auto_label = MUTED("auto" if self.row.variant.link.auto else "")
        return Detail(join_fields(BOLD(value), self.row.editor.get_mode(value), auto_label), lines)

    def _update_draft(self, draft: Overrides) -> None:
        self.apply_draft(draft)
        self.table.border_subtitle = join_fields(self.row.crate.name, self.row.label)
        self.sync_state()

    def action_set_mode(self, mode: CapabilityMode) -> None:
        if name := self.table.value:
            if mode == "off" and self.row.variant.link.auto and not self._has_polyfill:
                self.context.notifications.show_notification("auto allows all used capabilities. Press A to unset.")
            self._update_draft(self.row.editor.set_modes({name: mode}))

    def action_cycle_mode(self, step: int) -> None:
        if name := self.table.value:
            editor = self.row.editor
            modes = [mode for mode in editor.list_modes(name) if mode != "off" or not self.row.variant.link.auto]
            self.action_set_mode(modes[(modes.index(editor.get_mode(name)) + step) % len(modes)])

    def action_toggle_polyfill(self) -> None:
        if name := self.table.value:
            self.action_set_mode("allowed" if self.row.editor.get_mode(name) == "polyfilled" else "polyfilled")

    def action_toggle_auto(self) -> None:
        self._update_draft(self.row.editor.toggle_auto())

    @property
    def _has_polyfill(self) -> bool:
        return self.table.value in POLYFILLS.values()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "toggle_polyfill" or self._has_polyfill


def _render_mode_radio(mode: CapabilityMode, current_mode: CapabilityMode) -> Content:
    """Render a selected `off` as muted, because it applies to almost every row."""
    return MUTED("● ") if mode == current_mode == "off" else render_radio(mode == current_mode)


@cache
def _list_capabilities() -> list[str]:
    """Return the Vulkan capabilities, the common ones first. Most others in the grammar are OpenCL-only."""
    names = sorted({entry.name for entry in CAPABILITIES.values()})
    vulkan_names = [name for name in names if rgpu_core.get_capability_requirement(name).enables]
    return list(dict.fromkeys([*rgpu_core.COMMON_CAPABILITIES, *vulkan_names]))


@cache
def _create_unpreviewed_row(
    name: str, modes: tuple[CapabilityMode, ...], current_mode: CapabilityMode
) -> TableRow[str]:
    radios = [_render_mode_radio(mode, current_mode) for mode in modes]
    return TableRow(name, name, [name, *radios], rgpu_core.describe_capability(name))
