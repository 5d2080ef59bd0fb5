"""Cells and details for driver statistics."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from textual.content import Content

from rgpu_tui.app.content import DetailLine, join_fields, join_text, join_with
from rgpu_tui.app.styles import ERROR, MUTED, SUCCESS, WARNING, TextLike
from rgpu_tui.statistics_formatting import METRIC_TITLES, format_metric
lazy from rgpu_core import EntryPointStatistics, StatisticsChange, pair_statistics

_STATUS_LABELS = {
    "skipped": MUTED("skipped"),
    "unsupported": WARNING("✗ lacks"),
    "failed": ERROR("✗ failed"),
    "unavailable": MUTED("no driver"),
}


class CostCell(NamedTuple):
    """One entry point of one variant on one GPU."""

    # None while it is being measured.
    result: EntryPointStatistics | None
    baseline: EntryPointStatistics | None = None
    previous: EntryPointStatistics | None = None

    def get_delta(self, reference: EntryPointStatistics | None, metric: str) -> int:
        return (StatisticsChange(reference, self.result).get_delta(metric) or 0) if reference and self.result else 0

    @property
    def has_lost_occupancy(self) -> bool:
        return any(self.get_delta(reference, "occupancy") < 0 for reference in (self.baseline, self.previous))


def render_delta(delta: int, metric: str, template: str = "{}") -> Content:
    is_improvement = (delta > 0) == (metric == "occupancy")
    return (SUCCESS if is_improvement else WARNING)(template.format(f"{delta:+,}") if delta else "")


def render_cost_cell(cell: CostCell, metrics: Sequence[str]) -> Content:
    if cell.result is None:
        return MUTED("…")
    if cell.result.status != "ok":
        return _STATUS_LABELS[cell.result.status]
    marks = join_text(ERROR("S" * bool(cell.result.spills)), WARNING("▼" * cell.has_lost_occupancy))
    return join_with(" ", filter(None, (join_fields(*(_render_metric(cell, metric) for metric in metrics)), marks)))


def _render_metric(cell: CostCell, metric: str) -> Content:
    """Render the value, the change from the baseline, and in parentheses the change from the previous build."""
    return join_text(
        format_metric(getattr(cell.result, metric)),
        render_delta(cell.get_delta(cell.baseline, metric), metric, " {}"),
        render_delta(cell.get_delta(cell.previous, metric), metric, " ({})"),
    )


def describe_cost_cell(cell: CostCell) -> TextLike:
    if cell.result is None:
        return MUTED("compiling…")
    if cell.result.status != "ok":
        return (ERROR if cell.result.status == "failed" else MUTED)(f"{cell.result.status}: {cell.result.message}")
    metrics = (metric for metric in METRIC_TITLES if getattr(cell.result, metric) is not None)
    return join_fields(
        *(join_text(MUTED(f"{METRIC_TITLES[metric]} "), _render_metric(cell, metric)) for metric in metrics)
    )


def render_total_changes(
    reference: Sequence[EntryPointStatistics] | None, results: Sequence[EntryPointStatistics] | None
) -> tuple[Content, Content]:
    """Render the change in instructions, summed over the entry points, and the largest change in registers."""
    if results is None or reference is None:
        return Content(), Content()
    if failure := next((item for item in results if item.status in ("unsupported", "failed")), None):
        return _STATUS_LABELS[failure.status][:1], Content()
    pairs = pair_statistics(reference, results)

    def render_total(metric: str) -> Content:
        if not (deltas := [delta for pair in pairs if (delta := pair.get_delta(metric)) is not None]):
            return Content()
        delta = sum(deltas) if metric == "instructions" else max(deltas) if max(deltas) > 0 else min(deltas)
        return render_delta(delta, metric) or MUTED("=")

    marks = ERROR("S" * any(pair.has_new_spills for pair in pairs)) + WARNING(
        "▼" * any(pair.has_lost_occupancy for pair in pairs)
    )
    return render_total("instructions"), render_total("registers") + marks


def describe_totals(label: str, results: Sequence[EntryPointStatistics] | None) -> Iterator[DetailLine]:
    """Yield a line with the total instruction count and maximum register count of a build, if a driver is available."""
    problem = next((item for item in results or () if item.status in ("unsupported", "failed")), None)
    if problem:
        yield label, WARNING(f"{problem.gpu}: {problem.message}")
    elif measured_results := [item for item in results or () if item.status == "ok"]:
        instructions = sum(item.instructions or 0 for item in measured_results)
        registers = max(item.registers or 0 for item in measured_results)
        metric_texts = [f"{instructions:,} instructions"] * bool(instructions) + [
            f"up to {registers} registers"
        ] * bool(registers)
        yield (
            label,
            join_fields(
                f"{', '.join(metric_texts)} on {measured_results[0].gpu}", MUTED(measured_results[0].driver or "")
            ),
        )
