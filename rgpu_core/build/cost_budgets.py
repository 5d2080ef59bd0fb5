"""Enforces `max-registers` and `max-spills`."""

from collections.abc import Sequence

from rgpu_core.base.diagnostics import Diagnostic, Level
from rgpu_core.base.errors import Failure
from rgpu_core.base.job import Job
from rgpu_core.build.results import VariantBuild
from rgpu_core.build.statistics import measure_statistics, require_available_drivers
from rgpu_core.gpu.statistics.model import EntryPointStatistics


def check_cost_budgets(build: VariantBuild, job: Job) -> VariantBuild:
    """Return `build`, with a failure if an entry point exceeds a budget on one of the variant's GPUs.

    A budget also fails if a driver fails, or if no GPU reports its metric. Other gaps in its coverage are warnings.
    """
    (results,) = measure_statistics([build], job=job)
    require_available_drivers(results)
    for metric, limit in (("registers", build.variant.max_registers), ("spills", build.variant.max_spills)):
        if limit is not None and results:
            build = _check_budget(build, results, metric, limit)
    return build


def _check_budget(
    build: VariantBuild, results: Sequence[EntryPointStatistics], metric: str, limit: int
) -> VariantBuild:
    key = f"`max-{metric}`"
    locations = {entry.name: entry.source for module in build.modules for entry in module.info.entry_points}
    diagnostics: list[Diagnostic] = []
    for result in sorted(results, key=lambda result: -(getattr(result, metric) or 0)):
        subject, location = f"{result.label} on {result.gpu}", locations[result.entry_point]
        if (value := getattr(result, metric)) is None:
            reason = result.message or f"the driver does not report {metric}"
            message = f"{key} is not checked for {subject}: {reason}"
            level: Level = "error" if result.status == "failed" else "warning"
            diagnostics.append(Diagnostic(level=level, message=message, location=location))
        elif value > limit:
            message = f"{subject} has {value:,} {metric}, over {key} = {limit:,}"
            diagnostics.append(Diagnostic(level="error", message=message, location=location))
    if errors := [diagnostic for diagnostic in diagnostics if diagnostic.level == "error"]:
        hint = "`rgpu-tui stats` shows every entry point"
        return build.add_check_result(diagnostics, Failure(errors[0].message, hint, errors[0].location))
    if all(getattr(result, metric) is None for result in results):
        failure = Failure(f"{key} cannot be checked on any GPU", "set `gpus` to GPUs that support this variant")
        return build.add_check_result(diagnostics, failure)
    return build.add_check_result(diagnostics)
