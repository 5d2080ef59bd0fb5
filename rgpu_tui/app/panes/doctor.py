from typing import ClassVar

from textual.binding import Binding, BindingType

from rgpu_core import Location
from rgpu_tui.app.actions.fixes import confirm_doctor_fix
from rgpu_tui.app.content import Detail, DetailLine, join_text, render_status
from rgpu_tui.app.panes.pane import TablePane
from rgpu_tui.app.styles import BOLD, KEY, MUTED, STATUSES, TextLike
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.table import TableRow
from rgpu_tui.formatting import format_truncated_list
lazy from rgpu_core import DoctorCheck

# An alias is evaluated lazily, so the base class subscript does not import the doctor at startup.
type _Check = DoctorCheck

_COLUMNS = (Column(min_width=12), Column(min_width=12))
_MAX_LISTED_CRATES = 6


class DoctorPane(TablePane[_Check]):
    """Build prerequisites, checked without running project code. A fix is shown before it is applied."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("f,enter", "apply_fix", "fix", tooltip="Show and apply the fix")]

    def sync_state(self) -> None:
        checks = sorted(self.state.doctor_checks, key=lambda check: list(STATUSES).index(check.status))
        self.set_rows(_COLUMNS, [self._create_row(check) for check in checks])

    def _create_row(self, check: DoctorCheck) -> TableRow[DoctorCheck]:
        summary = MUTED(check.summary) if check.status == "ok" else check.summary
        return TableRow(check, check, (join_text(render_status(check.status), " ", check.name), summary), check.status)

    def get_empty_message(self) -> list[TextLike]:
        return [MUTED("Checking…")]

    def get_location(self) -> Location | None:
        return self.value.location if self.value else None

    def get_detail(self) -> Detail | None:
        if (check := self.value) is None:
            return None
        lines: list[DetailLine] = [check.summary]
        if check.remedy:
            lines.append((join_text(KEY("f"), " fix"), BOLD(check.remedy.title)))
        fields = {
            "cause": check.cause,
            "manual fix": check.advice,
            "location": self.state.format_path(check.location),
            "crates": format_truncated_list(check.crates, _MAX_LISTED_CRATES),
        }
        lines += [(label, text) for label, text in fields.items() if text]
        return Detail(join_text(render_status(check.status), " ", BOLD(check.name)), lines)

    def action_apply_fix(self) -> None:
        if self.value and self.value.remedy:
            self.context.actions.start_action(confirm_doctor_fix, self.value.remedy)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        has_fix = bool(self.value and self.value.remedy)
        return has_fix if action == "apply_fix" else super().check_action(action, parameters)
