"""Progress and diagnostics on stderr: an updating status line on a terminal, plain lines otherwise."""

import os
import sys
import threading
import time
from collections.abc import Iterable
lazy import shutil

import click

from rgpu_core import Diagnostic, Failure, events
from rgpu_tui import formatting
from rgpu_tui.cli.diagnostic_limit import DiagnosticLimit, truncate_message
from rgpu_tui.cli.streams import write_line
from rgpu_tui.cli.tables import truncate_to_width
from rgpu_tui.formatting import escape_control_characters, escape_line, format_duration

_BAR_WIDTH = 20
_REFRESH_INTERVAL_SECONDS = 0.2
_PLAIN_PROGRESS_INTERVAL_SECONDS = 2
_CLEAR_LINE = "\r\x1b[K"


class Console:
    def __init__(self) -> None:
        self.verbose = False
        self.is_stdout_closed = False
        # The distinct notices so far, in order.
        self.notices: dict[str, None] = {}
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._lock = threading.RLock()
        self._start_times: dict[tuple[events.Stage, str], float] = {}
        self._progress: events.Progress | None = None
        self._last_progress_time = time.monotonic()
        self._is_status_visible = False
        self._refresh_thread: threading.Thread | None = None
        self._printed_diagnostics: set[str] = set()
        self._limit = DiagnosticLimit()

    def handle_event(self, event: events.Event) -> None:
        with self._lock:
            match event:
                case events.StageStarted(stage, subject):
                    self._start_times[stage, subject] = time.monotonic()
                    self._update_progress(events.Progress(stage, subject, 0, 0, ""))
                case events.Progress():
                    self._update_progress(event)
                case events.StageFinished():
                    self._finish_stage(event)
                case events.Diagnosed(diagnostic):
                    self.print_diagnostics([diagnostic])
                case events.Logged(text, notice) if notice or self.verbose:
                    self.notices |= {text: None} if notice else {}
                    self.print_line(click.style("note: ", fg="cyan") * notice + escape_control_characters(text))
                case events.CommandStarted(argv, cwd, env) if self.verbose:
                    command = escape_control_characters(formatting.format_command(argv, cwd, env))
                    self.print_line(click.style(f"$ {command}", dim=True))
                case events.PassFinished(_, name, seconds) if self.verbose:
                    self.print_line(click.style(f"  {escape_line(name)} {format_duration(seconds)}", dim=True))

    def print_diagnostics(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Skip duplicates, because a diagnostic can arrive both as an event and in the result."""
        for diagnostic in diagnostics:
            if (full_text := str(diagnostic)) not in self._printed_diagnostics:
                self._printed_diagnostics.add(full_text)
                if text := f"{full_text}\n" if self.verbose else self._limit.format_diagnostic(diagnostic):
                    self.print_line(formatting.escape_except_colors(text))

    def print_failure(self, failure: Failure) -> None:
        self.print_diagnostics(failure.diagnostics)
        if summary := self._limit.format_summary():
            self.print_line(click.style("note: ", fg="cyan") + summary)
        message = failure.message if self.verbose else truncate_message(failure.message)
        self.print_line(click.style("error: ", fg="red", bold=True) + escape_control_characters(message))
        if failure.hint:
            self.print_line(click.style("hint: ", fg="cyan") + escape_control_characters(failure.hint))

    def reset_diagnostics(self) -> None:
        self._limit = DiagnosticLimit()
        self._printed_diagnostics.clear()

    def print_line(self, text: str | bytes, *, to_stdout: bool = False) -> None:
        with self._lock:
            self.clear_status()
            if not write_line(text, to_stdout=to_stdout) and to_stdout:
                self.is_stdout_closed = True

    def clear_status(self) -> None:
        with self._lock:
            if self._is_status_visible:
                click.echo(_CLEAR_LINE, err=True, nl=False, color=True)
                self._is_status_visible = False

    def suspend_status(self) -> None:
        """Hide the status line until the next progress event, so that it does not overwrite a prompt."""
        with self._lock:
            self._progress = None

    def _finish_stage(self, event: events.StageFinished) -> None:
        self._start_times.pop((event.stage, event.subject), None)
        self._progress = events.Progress(*next(iter(self._start_times)), 0, 0, "") if self._start_times else None
        result = f"in {format_duration(event.seconds)}" if event.succeeded else "failed"
        stage = click.style(f"{event.stage:>8} ", fg="green", bold=True)
        self.print_line(f"{stage}{escape_line(event.subject)} {result}")

    def _update_progress(self, progress: events.Progress) -> None:
        self._progress = progress
        if self._is_terminal:
            if self._refresh_thread is None:
                self._refresh_thread = threading.Thread(target=self._refresh_status, daemon=True)
                self._refresh_thread.start()
        elif progress.current and time.monotonic() - self._last_progress_time > _PLAIN_PROGRESS_INTERVAL_SECONDS:
            self._last_progress_time = time.monotonic()
            self.print_line(self._format_status(progress))

    def _refresh_status(self) -> None:
        while True:
            time.sleep(_REFRESH_INTERVAL_SECONDS)
            with self._lock:
                if self._progress is not None:
                    max_width = shutil.get_terminal_size().columns - 1
                    status = truncate_to_width(self._format_status(self._progress), max_width)
                    click.echo(_CLEAR_LINE + status, err=True, nl=False, color=True)
                    self._is_status_visible = True

    def _format_status(self, progress: events.Progress) -> str:
        now = time.monotonic()
        parts = [f"{progress.stage:>8}", progress.subject]
        if progress.total:
            fraction = min(progress.done / progress.total, 1)
            if self._is_terminal:
                parts.append(("━" * round(_BAR_WIDTH * fraction)).ljust(_BAR_WIDTH, "─"))
            has_step_count = progress.stage != "link" and progress.total > 1
            parts.append(f"{progress.done:.0f}/{progress.total:.0f}" if has_step_count else f"{fraction:.0%}")
        # rust-gpu's link progress is reported during the compile stage.
        latest_start_time = max(self._start_times.values(), default=now)
        start_time = self._start_times.get((progress.stage, progress.subject)) or latest_start_time
        parts.append(f"{now - start_time:.1f} s")
        if progress.estimate:
            parts.append(f"of about {format_duration(progress.estimate)}")
        return escape_line(" ".join([*parts, progress.current]))
