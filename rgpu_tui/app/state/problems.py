"""The current errors and warnings of the scan, the latest task, the builds and the preview."""

from collections.abc import Iterator

from msgspec import Struct

from rgpu_core import Diagnostic, Failure
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.formatting import format_count
lazy from rgpu_core import ShaderPanic

_LEVELS = ("error", "warning", "note")


class Problem(Struct, frozen=True):
    diagnostic: Diagnostic
    row: VariantRow | None = None


def list_problems(state: AppState) -> list[Problem]:
    """Return the problems, errors first. A diagnostic that several variants share is listed once."""
    rows: dict[Diagnostic, VariantRow | None] = dict.fromkeys(_iterate_workspace_diagnostics(state))
    for row, result in state.list_built_rows():
        diagnostics = list(result.build.diagnostics)
        if not any(diagnostic.level == "error" for diagnostic in diagnostics):
            diagnostics += [_create_diagnostic(failure, row.crate.name) for failure in result.build.failures]
        for diagnostic in diagnostics:
            rows.setdefault(diagnostic, row)
    for diagnostic in _iterate_preview_diagnostics(state):
        rows.setdefault(diagnostic, None)
    problems = [Problem(diagnostic, row) for diagnostic, row in rows.items()]
    return sorted(problems, key=lambda problem: _LEVELS.index(problem.diagnostic.level))


def _iterate_workspace_diagnostics(state: AppState) -> Iterator[Diagnostic]:
    """Deduplicate by message, because an invalid manifest fails both the scan and the build."""
    failures = [state.scan.failure, state.task_error.failure if state.task_error else None]
    failures += [*state.variants.failures.values(), *(crate.failure for crate in state.scan.crates)]
    failures_by_message: dict[str, Failure] = {}
    for failure in filter(None, failures):
        failures_by_message.setdefault(failure.message, failure)
    for failure in failures_by_message.values():
        yield _create_diagnostic(failure)
        yield from failure.diagnostics


def _iterate_preview_diagnostics(state: AppState) -> Iterator[Diagnostic]:
    preview = state.preview
    crate = state.scan.crates_by_path.get(preview.crate_path) if preview.crate_path else None
    crate_name = crate.name if crate else None
    # An invalid edit of an input is reported next to its editor.
    if preview.failure and (preview.failure.location or not preview.edits):
        yield _create_diagnostic(preview.failure, crate_name)
    for panic in preview.panics.values():
        location, message = panic.location if panic.file else None, f"panicked: {panic.message}"
        lines = [f"error: {message}", *([f" --> {location}"] if location else []), f"  = {format_panic_origin(panic)}"]
        yield Diagnostic(level="error", message=message, rendered="\n".join(lines), location=location, crate=crate_name)


def format_panic_origin(panic: ShaderPanic) -> str:
    invocation = f", first in invocation {panic.invocation}" if panic.invocation else ""
    return f"{format_count(panic.count, 'time')} in `{panic.entry_point}`{invocation}"


def _create_diagnostic(failure: Failure, crate: str | None = None) -> Diagnostic:
    message, location = failure.message, failure.location
    return Diagnostic(level="error", message=message, rendered=str(failure), location=location, crate=crate)
