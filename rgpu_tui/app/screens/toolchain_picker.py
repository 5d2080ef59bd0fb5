from typing import ClassVar

from textual.binding import Binding, BindingType

from rgpu_core import ToolchainStatus
from rgpu_tui.app.content import Detail, join_text, render_radio
from rgpu_tui.app.details.toolchains import describe_toolchain_status, format_toolchain_name
from rgpu_tui.app.screens.list_dialog import ListDialog
from rgpu_tui.app.styles import BOLD, ERROR, MUTED, SUCCESS, WARNING, TextLike
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.table import TableRow

_AUTOMATIC = ""
_COLUMNS = (Column("toolchain", min_width=22), Column("compatibility"), Column("reason", min_width=12))
_LEVEL_LABELS = {"exact": SUCCESS("✓ exact"), "compatible": SUCCESS("≈ compatible"), "unusable": ERROR("✗ unusable")}


class ToolchainPicker(ListDialog[str]):
    """The spirv-std version determines the backend and its nightly. The toolchain compiles only GPU code."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose_row", "select and install")]

    def __init__(self, crate_name: str, status: ToolchainStatus) -> None:
        super().__init__("Toolchain", crate_name)
        self._status = status
        self._candidates = {candidate.toolchain.name: candidate for candidate in status.candidates}
        self._reasons = {name: candidate.reason for name, candidate in self._candidates.items()}

    def on_mount(self) -> None:
        status = self._status
        selected_name = status.requested_toolchain or _AUTOMATIC
        if selected_name and status.selected:
            selected_name = status.selected.toolchain.name

        def create_row(name: str, label: str, level: TextLike) -> TableRow[str]:
            radio = render_radio(name == selected_name)
            return TableRow(name, name, (join_text(radio, label), level, MUTED(self._reasons[name])))

        self._reasons[_AUTOMATIC] = "the exact nightly, or else a compatible toolchain"
        rows = [create_row(_AUTOMATIC, "automatic", "")]
        if status.release and not any(candidate.level == "exact" for candidate in status.candidates):
            self._reasons[status.release.nightly] = "rustup will install it"
            rows.append(create_row(status.release.nightly, status.release.nightly, WARNING("↓ exact")))
        for name, candidate in self._candidates.items():
            rows.append(create_row(name, format_toolchain_name(candidate), _LEVEL_LABELS[candidate.level]))
        self.set_rows(_COLUMNS, rows, selected_name)

    def get_detail(self, value: str) -> Detail:
        lines = [*describe_toolchain_status(self._status), ("selection", self._reasons[value])]
        return Detail(BOLD(value or "automatic"), lines)

    def action_choose_row(self) -> None:
        self.dismiss(self.table.value)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        candidate = self._candidates.get(self.table.value or _AUTOMATIC)
        return action != "choose_row" or candidate is None or candidate.level != "unusable"
