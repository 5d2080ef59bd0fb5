"""Formatting of core results for the app and the command line."""

from collections.abc import Iterable

from rgpu_tui.formatting import format_count, format_duration
lazy from rgpu_core import EntryPointComparison, InterfaceChange, ModuleRun

# With 4 runs each, the ranges of two equally fast modules are disjoint in 3% of comparisons; with 3 runs, in 10%.
_MIN_TIMED_RUNS = 4


def format_extent(counts: Iterable[int] | None) -> str:
    return "×".join(map(str, counts or ()))


def format_run_result(run: ModuleRun) -> str:
    if run.panics:
        return "panicked"
    if run.difference:
        return f"mismatch in {format_count(run.difference.differing_bytes, 'byte')}"
    if run.status != "ok":
        return run.status
    return "reference" if run.reference else "equal"


def format_time_range(run: ModuleRun) -> str:
    return f"{format_duration(min(run.seconds))} to {format_duration(max(run.seconds))}" if run.seconds[1:] else ""


def format_time_ratio(run: ModuleRun, comparison: EntryPointComparison) -> str:
    """Compare the time of `run` with the reference's, or without one, the first timed run's. Empty without a timing."""
    timed_run_count = [other_run for other_run in comparison.runs if other_run.median_seconds]
    baseline = max(timed_run_count, key=lambda other_run: other_run.reference, default=None)
    if not (baseline and baseline.median_seconds and run.median_seconds):
        return ""
    is_disjoint = min(run.seconds) > max(baseline.seconds) or max(run.seconds) < min(baseline.seconds)
    if run is baseline or (is_disjoint and len(run.seconds) >= _MIN_TIMED_RUNS):
        return f"{run.median_seconds / baseline.median_seconds:.2f}×"
    return "too few runs" if is_disjoint else "within noise"


def format_interface_change(change: InterfaceChange) -> str:
    return f"{change.entry_point}: {change.message}" if change.entry_point else change.message
