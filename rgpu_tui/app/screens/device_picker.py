"""The picker that shows device compatibility and previews a build for each device."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from rgpu_core import BUILT_IN_DEVICES, LOCAL_DEVICE, POLYFILLS, Overrides
from rgpu_tui.app.content import Detail, DetailLine, render_hints, render_radio
from rgpu_tui.app.details.devices import find_incompatibilities, get_reasons_by_device
from rgpu_tui.app.details.variants import format_target
from rgpu_tui.app.screens.preview_picker import PreviewPicker, RelinkAction
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.results import group_uses_by_name
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.app.styles import BOLD, ERROR, MUTED, SUCCESS
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.table import TableRow, TableRows

_COLUMNS = (
    Column("device"),
    Column("current build"),
    Column("device build", align_right=True),
    Column("cost"),
    Column(min_width=40, hide_priority=1),
)
_LOCAL_DESCRIPTION = "This machine's GPU"


class DevicePicker(PreviewPicker[str]):
    """Enter creates a draft with the device's Vulkan version and capabilities, and polyfills for those it lacks."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose_row", "build for device")]
    dialog_title = "Devices"

    def __init__(self, context: AppContext, row: VariantRow, relink_action: RelinkAction) -> None:
        super().__init__(context, row, relink_action)
        # The local device is added only on request, because querying it loads the Vulkan driver.
        self._devices = dict(BUILT_IN_DEVICES)

    def on_mount(self) -> None:
        self.sync_state(self.row.variant.device)

    def iterate_drafts(self) -> Iterator[Overrides]:
        names = (name for name in (self.table.value, *self._devices) if name and name in self._devices)
        return map(self.row.editor.set_device, names)

    def create_table(self) -> tuple[Sequence[Column], TableRows[str]]:
        return _COLUMNS, [self._create_row(name) for name in (*BUILT_IN_DEVICES, LOCAL_DEVICE)]

    def _get_incompatibilities(self, name: str) -> list[str] | None:
        """Return why the current build does not run on device `name`, or None if there is no current build."""
        build = self.state.results.get_build(self.row)
        if build is None or not build.modules or self.state.results.is_stale(self.row):
            return None
        if name == LOCAL_DEVICE:
            return find_incompatibilities(build, self._devices[name])
        return get_reasons_by_device(build)[name]

    def _create_row(self, name: str) -> TableRow[str]:
        label = render_radio(name == self.row.variant.device) + name
        if name not in self._devices:
            return TableRow(name, name, (label, MUTED("not queried"), "", "", MUTED(_LOCAL_DESCRIPTION)))
        preview, reasons = self.get_preview(self.row.editor.set_device(name)), self._get_incompatibilities(name)
        status = "" if reasons is None else ERROR("✗ does not run") if reasons else SUCCESS("✓ runs")
        description = MUTED(self._devices[name].description)
        return TableRow(name, name, (label, status, preview.size_cell, preview.cost_cell, description))

    def get_detail(self, value: str) -> Detail:
        if (device := self._devices.get(value)) is None:
            return Detail(BOLD(value), [_LOCAL_DESCRIPTION, render_hints(("enter", "query the Vulkan driver"))])
        preview = self.get_preview(self.row.editor.set_device(value))
        lines: list[DetailLine] = [device.description]
        lines += [(ERROR("✗ current build"), reason) for reason in self._get_incompatibilities(value) or ()]
        if build := preview.successful_build:
            link, current_build = build.variant.link, self.state.results.get_build(self.row)
            used_names = group_uses_by_name(current_build) if current_build else {}
            names = sorted(POLYFILLS[polyfill] for polyfill in link.polyfills)
            steps = [format_target(link.target), *(f"{name} polyfilled" for name in names if name in used_names)]
            lines.append(("device build", ", ".join(steps + ["memory model lowered"] * link.lower_memory_model)))
            lines += [(ERROR("✗ device build"), reason) for reason in find_incompatibilities(build, device)]
        return Detail(BOLD(value), lines + preview.describe_failure(self.state))

    def action_choose_row(self) -> None:
        if (name := self.table.value) and name in self._devices:
            self.dismiss(None)
            self.apply_draft(self.row.editor.set_device(name))
        elif name:
            self.context.actions.restart_action(self._probe_local_device)

    async def _probe_local_device(self, context: AppContext) -> None:
        load_profile = partial(self.state.workbench.load_device, LOCAL_DEVICE)
        self._devices[LOCAL_DEVICE] = await context.jobs.run_job(load_profile)
        if self.is_attached:
            self.sync_state()
