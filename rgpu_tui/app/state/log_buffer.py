from typing import Literal, NamedTuple

from rgpu_core import Location
from rgpu_core.events import CommandStarted, Diagnosed, Event, Logged, PassFinished, StageFinished
from rgpu_tui.formatting import format_command, format_duration, strip_colors

type LogEntryKind = Literal["title", "command", "output", "timing", "ok", "warning", "error"]

# A link runs dozens of passes; shorter ones are not logged.
_MIN_PASS_SECONDS = 0.01


class LogEntry(NamedTuple):
    kind: LogEntryKind
    text: str
    # For a command: the full shell command line, including its directory and environment.
    shell_command: str | None = None
    location: Location | None = None


class LogBuffer:
    def __init__(self) -> None:
        self.entries: list[LogEntry] = []
        self.search_lines: list[str] = []
        self.max_line_length = 0

    def append_text(
        self, kind: LogEntryKind, text: str, shell_command: str | None = None, location: Location | None = None
    ) -> None:
        for line in text.replace("\r\n", "\n").split("\n"):
            self.entries.append(LogEntry(kind, line, shell_command, location))
            self.search_lines.append(strip_colors(line).lower())
            self.max_line_length = max(self.max_line_length, len(line))

    def append_event(self, event: Event) -> None:
        match event:
            case Logged(text, notice):
                self.append_text("warning" if notice else "output", text)
            case CommandStarted(argv, cwd, env):
                program = argv[0].replace("\\", "/").rpartition("/")[2]
                self.append_text("command", format_command([program, *argv[1:]]), format_command(argv, cwd, env))
            case PassFinished(subject, name, seconds) if seconds >= _MIN_PASS_SECONDS:
                self.append_text("timing", f"{format_duration(seconds):>8}  {name} ({subject})")
            case StageFinished(stage, subject, seconds, succeeded):
                self.append_text("ok" if succeeded else "error", f"{stage} {subject}: {format_duration(seconds)}")
            case Diagnosed(diagnostic):
                self.append_text("output", str(diagnostic), location=diagnostic.location)
