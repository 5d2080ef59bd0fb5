from functools import lru_cache
from itertools import chain

from textual.content import Content

from rgpu_core import Location
from rgpu_tui.app.content import Detail, join_fields, render_hints
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.log_buffer import LogEntry
from rgpu_tui.app.styles import KEY, MAX_LINE_LENGTH, MUTED, PRIMARY, STATUSES, TextLike, parse_ansi, style_text
from rgpu_tui.app.widgets.text_view import TextView
from rgpu_tui.formatting import strip_colors

_SYMBOLS = {"title": ("●", KEY), "command": ("$", PRIMARY), "output": (" ", ""), "timing": (" ", MUTED), **STATUSES}


class LogPane(TextView):
    """Commands and their output. The view follows new lines while the cursor is on the last. y copies a command."""

    def __init__(self, state: AppState) -> None:
        super().__init__(id="log")
        self._log = state.log

    def sync_state(self) -> None:
        if len(self._log.entries) != self.line_count:
            is_following = self.cursor >= self.line_count - 1
            self.set_line_count(len(self._log.entries), min(self._log.max_line_length, MAX_LINE_LENGTH) + 2)
            if is_following:
                self.go_to_line(self.line_count - 1)

    def get_line(self, index: int) -> Content:
        return _render_entry(self._log.entries[index])

    def find_text(self, text: str, start: int, direction: int) -> int | None:
        lines, query = self._log.search_lines, text.lower()
        stop, wrap_start = (self.line_count, 0) if direction > 0 else (-1, self.line_count - 1)
        order = chain(range(start, stop, direction), range(wrap_start, start, direction))
        return next((index for index in order if query in lines[index]), None)

    def get_placeholder(self) -> list[TextLike]:
        return [MUTED("The log is empty.")]

    def get_detail(self) -> Detail | None:
        if not self.line_count:
            return None
        entry = self._log.entries[self.cursor]
        if entry.shell_command:
            return Detail(join_fields("Command", render_hints(("y", "copy"))), [entry.shell_command])
        return Detail(f"Line {self.cursor + 1} of {self.line_count}", [parse_ansi(entry.text)])

    def get_location(self) -> Location | None:
        return self._log.entries[self.cursor].location if self.line_count else None

    def get_clipboard_text(self) -> str:
        entry = self._log.entries[self.cursor]
        return entry.shell_command or strip_colors(entry.text)


@lru_cache(maxsize=512)
def _render_entry(entry: LogEntry) -> Content:
    symbol, style = _SYMBOLS[entry.kind]
    return style_text(Content(f"{symbol} ") + parse_ansi(entry.text), style)
