import re
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from rgpu_core import Location
from rgpu_tui.app.actions.fixes import apply_fix
from rgpu_tui.app.content import Detail, DetailLine, join_fields, join_text, render_status
from rgpu_tui.app.panes.pane import TablePane
from rgpu_tui.app.state.problems import Problem, list_problems
from rgpu_tui.app.styles import ERROR, HEADING, KEY, MUTED, PRIMARY, SUCCESS, WARNING, TextLike, parse_ansi
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.table import TableRow
from rgpu_tui.formatting import strip_colors

_GUTTER = re.compile(r"([ \d]+ [|=])(?: |$)")
_COLUMNS = (
    Column(min_width=52, expand=True),
    Column(min_width=16, hide_priority=2),
    Column(min_width=12, hide_priority=1, elide="start", align_right=True),
)


class ProblemsPane(TablePane[Problem]):
    """Errors and warnings. ] and [ go to the next and the previous problem from any pane."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f", "apply_fix(False)", "fix", tooltip="Fix this problem"),
        Binding("enter", "apply_fix(True)", show=False),
    ]

    def sync_state(self) -> None:
        self.set_rows(_COLUMNS, [self._create_row(problem) for problem in list_problems(self.state)])

    def _create_row(self, problem: Problem) -> TableRow[Problem]:
        diagnostic = problem.diagnostic
        # A warning's code is a lint name, which repeats the message.
        code = MUTED(f"error[{diagnostic.code}] ") if diagnostic.code and diagnostic.level == "error" else ""
        stale_label = WARNING("~ " if self.state.results.is_stale(problem.row) else "")
        message = self.state.shorten_paths(diagnostic.message).partition("\n")[0]
        cells = (
            join_text(render_status(diagnostic.level), " ", stale_label, code, message),
            MUTED(diagnostic.crate or ""),
            PRIMARY(self.state.format_path(diagnostic.location)),
        )
        return TableRow(diagnostic, problem, cells, f"{diagnostic.level} {diagnostic.code or ''}")

    def get_empty_message(self) -> list[TextLike]:
        is_built = any(not result.is_stale for _, result in self.state.list_built_rows())
        return [SUCCESS("✓ No problems") if is_built else MUTED("No problems reported yet.")]

    def get_detail(self) -> Detail | None:
        if self.value is None:
            return None
        diagnostic, row = self.value.diagnostic, self.value.row
        text = diagnostic.rendered or f"{diagnostic.level}: {diagnostic.message}"
        lines: list[DetailLine] = [(KEY("" if index else "f"), fix.title) for index, fix in enumerate(diagnostic.fixes)]
        text = self.state.shorten_paths(text.rstrip()).replace("\r\n", "\n")
        lines += map(_split_gutter, map(parse_ansi if "\x1b" in text else _highlight_diagnostic, text.split("\n")))
        variant = MUTED(row.label) if row and diagnostic.variant else ""
        stale_label = WARNING("out of date" if self.state.results.is_stale(row) else "")
        position = f"{self.cursor + 1} of {self.line_count}"
        return Detail(join_fields(position, MUTED(diagnostic.crate or ""), variant, stale_label), lines)

    def get_location(self) -> Location | None:
        return self.value.diagnostic.location if self.value else None

    def get_clipboard_text(self) -> str:
        return strip_colors(str(self.value.diagnostic)) if self.value else ""

    def step_cursor(self, direction: int) -> None:
        if self.line_count:
            self.go_to_line((self.cursor + direction) % self.line_count)

    def action_apply_fix(self, confirm_edits: bool) -> None:
        if self.value:
            self.context.actions.start_action(apply_fix, self.value.diagnostic.fixes, self.value.row, confirm_edits)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        has_fix = bool(self.value and self.value.diagnostic.fixes)
        return has_fix if action == "apply_fix" else super().check_action(action, parameters)


def _split_gutter(line: Content) -> DetailLine:
    """Turn rustc's line number gutter into a label, so that long lines wrap to the right of it."""
    gutter = _GUTTER.match(line.plain)
    return (line[: gutter.end(1)], line[gutter.end() :]) if gutter else line


def _highlight_diagnostic(text: str) -> Content:
    line = parse_ansi(text).highlight_regex(r"^ *(\d* \||-->|=)", style=HEADING)
    line = line.highlight_regex(r"^error\b", style=f"bold {ERROR}")
    return line.highlight_regex(r"^warning\b", style=f"bold {WARNING}")
