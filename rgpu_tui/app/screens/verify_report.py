from textual.content import Content

from rgpu_core import EntryPointComparison, ModuleRun, Verification
from rgpu_tui.app.content import Detail, DetailLine, join_fields, render_bar
from rgpu_tui.app.screens.list_dialog import ReportDialog, ReportRow
from rgpu_tui.app.styles import BOLD, ERROR, HEADING, MUTED, SUCCESS, WARNING, TextLike
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.formatting import format_duration
from rgpu_tui.result_formatting import format_extent, format_run_result, format_time_range, format_time_ratio

_BAR_WIDTH = 16
_COLUMNS = (
    Column("module", min_width=14),
    Column("result", min_width=10),
    Column("median", align_right=True),
    Column("ratio", align_right=True),
    Column(hide_priority=1),
)
_STATUS_STYLES = {"equal": SUCCESS, "alone": MUTED, "idle": WARNING, "incomplete": WARNING}


def create_verify_report(verification: Verification) -> ReportDialog[None]:
    device = verification.device
    notes = ["The device is a CPU, so the timings do not predict GPU performance."] * (device.kind == "cpu")
    rows: list[ReportRow[None] | Content] = []
    for comparison in verification.comparisons:
        status = _STATUS_STYLES.get(comparison.status, ERROR)(comparison.status)
        rows.append(join_fields(HEADING(_get_title(comparison)), status))
        rows += [_create_row(run, comparison, [*notes, *verification.notes]) for run in comparison.runs]
    return ReportDialog("Verify", _COLUMNS, rows, f"{device.name}, Vulkan {device.vulkan_version}")


def _get_title(comparison: EntryPointComparison) -> str:
    return comparison.title.removeprefix(f"{comparison.crate}/")


def _render_result(run: ModuleRun) -> Content:
    text = format_run_result(run)
    if run.difference or run.panics or run.status != "ok":
        return ERROR(f"✗ {text}")
    return MUTED(text) if run.reference else SUCCESS(f"✓ {text}")


def _create_row(run: ModuleRun, comparison: EntryPointComparison, notes: list[str]) -> ReportRow[None]:
    cells: list[TextLike] = [run.name, _render_result(run)]
    if run.median_seconds:
        max_seconds = max(other_run.median_seconds or 0 for other_run in comparison.runs)
        bar = render_bar(run.median_seconds / max_seconds, _BAR_WIDTH)
        cells += [format_duration(run.median_seconds), format_time_ratio(run, comparison), bar]
    fields = [
        ("result", comparison.summary),
        ("first mismatch", str(run.difference or "")),
        *(("panic", str(panic)) for panic in run.panics),
        ("driver", run.message),
        ("time", format_time_range(run)),
        ("dispatch", f"{format_extent(comparison.workgroups)} workgroups, {comparison.changed_bytes:,} bytes changed"),
        *(("note", note) for note in notes),
    ]
    lines: list[DetailLine] = [(label, text) for label, text in fields if text]
    return ReportRow(cells, Detail(join_fields(BOLD(_get_title(comparison)), run.name), lines))
