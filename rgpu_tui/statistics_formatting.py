"""Text for driver statistics, shared by the app and the command line."""

from collections.abc import Iterable

lazy from rgpu_core import EntryPointStatistics, StatisticsChange

METRIC_TITLES = frozendict(
    instructions="instructions", registers="registers", spills="spills", code_bytes="bytes", occupancy="occupancy"
)


def format_metric(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"


def format_metric_change(change: StatisticsChange, metric: str) -> str:
    """Return `97 → 121`, or only the value if it is unchanged."""
    before, after = (format_metric(getattr(side, metric)) for side in (change.before, change.after))
    return after if before == after else f"{before} → {after}"


def describe_regression(change: StatisticsChange) -> str:
    """Name the changes that usually cost more than additional instructions do, and a change of the status."""
    if change.before.status != change.after.status:
        return f"{change.before.status} → {change.after.status}"
    remarks = {"more spills": change.has_new_spills, "lower occupancy": change.has_lost_occupancy}
    return ", ".join(remark for remark, applies in remarks.items() if applies)


def rank_statistics_changes(pairs: Iterable[StatisticsChange]) -> list[StatisticsChange]:
    """Return the changed pairs: regressions first, then by descending change in instructions."""
    changes = (pair for pair in pairs if pair.is_changed)
    return sorted(changes, key=lambda pair: (not describe_regression(pair), -abs(pair.get_delta("instructions") or 0)))


def list_driver_lines(results: Iterable[EntryPointStatistics]) -> list[str]:
    lines = (
        f"{result.gpu}: {result.driver}" + f", {result.device}" * (result.gpu == "local")
        for result in results
        if result.driver
    )
    return list(dict.fromkeys(lines))
