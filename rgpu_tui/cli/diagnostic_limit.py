"""Keeps the report of a failure within two screens. Nothing is abbreviated before the first error."""

from collections import Counter
lazy import shutil

from rgpu_core import Diagnostic
from rgpu_tui.formatting import format_count

# The screen size that is assumed for a pipe or a file.
_FALLBACK_SIZE = (80, 45)
_MAX_SHORT_DIAGNOSTICS = 8
# The lines reserved for the short diagnostics, the progress lines, the summary and the failure's message.
_RESERVED_LINES = _MAX_SHORT_DIAGNOSTICS + 10
_MIN_FULL_LINES = 20


class DiagnosticLimit:
    """Prints diagnostics in full while they fit, then a few on one line each, and counts the rest."""

    def __init__(self) -> None:
        self._remaining_lines: int | None = None
        self._short_count = 0
        self._omitted_counts: Counter[str] = Counter()
        self._is_abbreviated = False

    def format_diagnostic(self, diagnostic: Diagnostic) -> str | None:
        """Return the text to print, or None to omit `diagnostic`."""
        lines = [*str(diagnostic).split("\n"), ""]
        if self._remaining_lines is None:
            if diagnostic.level != "error":
                return "\n".join(lines)
            self._remaining_lines = max(2 * _get_screen_height() - _RESERVED_LINES, _MIN_FULL_LINES)
            if len(lines) > self._remaining_lines:
                lines, self._is_abbreviated = [*lines[: self._remaining_lines - 2], "…", ""], True
        if len(lines) <= self._remaining_lines:
            self._remaining_lines -= len(lines)
            return "\n".join(lines)
        self._remaining_lines, self._is_abbreviated = 0, True
        if self._short_count == _MAX_SHORT_DIAGNOSTICS:
            self._omitted_counts[diagnostic.level] += 1
            return None
        self._short_count += 1
        prefix = f"{diagnostic.location}: " if diagnostic.location else ""
        return f"{prefix}{diagnostic.level}: {diagnostic.message.partition('\n')[0]}"

    def format_summary(self) -> str | None:
        counts = ", ".join(format_count(count, level) for level, count in self._omitted_counts.items())
        return (
            f"{counts and f'omitted: {counts}; '}-v prints every diagnostic in full" if self._is_abbreviated else None
        )


def truncate_message(message: str) -> str:
    lines, max_lines = message.split("\n"), max(_get_screen_height(), _MIN_FULL_LINES)
    if len(lines) <= max_lines:
        return message
    return "\n".join([*lines[: max_lines - 1], f"… {len(lines) - max_lines + 1} more lines; -v prints them"])


def _get_screen_height() -> int:
    return shutil.get_terminal_size(_FALLBACK_SIZE).lines
