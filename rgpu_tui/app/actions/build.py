"""Build, watch and verify actions. Saved variants are written to the output directory, and drafts to the cache."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from rgpu_core import Crate, Job
from rgpu_tui.app.actions.file_watch import iterate_changes, wait_for_blocking_task
from rgpu_tui.app.actions.workspace import load_selected_crate, preview_crates, rescan_workspace, update_doctor_checks
from rgpu_tui.app.details.variants import list_skipped_steps
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.results import VariantResult, load_results
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.formatting import format_count, format_size
lazy from rgpu_core import VariantBuild
lazy from rgpu_tui.app.screens.verify_report import create_verify_report


def list_build_targets(state: AppState) -> list[Crate]:
    """Return the marked crates, or the selected crate if none is marked."""
    return state.marked_crates or ([state.selection.crate] if state.selection.crate else [])


def list_default_crates(state: AppState) -> list[Crate]:
    return [crate for crate in state.scan.buildable_crates if crate.in_default_build]


async def build_selection(context: AppContext) -> None:
    await _build_crates(context, list_build_targets(context.state))


async def build_workspace(context: AppContext) -> None:
    await _build_crates(context, list_default_crates(context.state))


async def _build_crates(context: AppContext, crates: Sequence[Crate]) -> None:
    state, workbench = context.state, context.state.workbench
    if not crates or not context.tasks.check_availability():
        return
    drafts = state.variants.collect_drafts(crates)

    def build_variants(job: Job) -> list[VariantResult]:
        builds = list(workbench.build(crates, require_tools=False, job=job).variants)
        for crate in crates:
            names = [name for path, name in drafts if path == crate.path]
            if names and any(build.base_modules for build in builds if build.crate.path == crate.path):
                result = workbench.build([crate], names, drafts=drafts, write=False, require_tools=False, job=job)
                builds += result.variants
        return load_results(workbench, builds)

    await run_build(context, crates, build_variants)


async def run_build(
    context: AppContext, crates: Sequence[Crate], build_variants: Callable[[Job], list[VariantResult]]
) -> None:
    """Run `build_variants` as the current task, and store its results."""
    state, workbench, paths = context.state, context.state.workbench, {crate.path for crate in crates}
    context.actions.cancel_action(preview_crates)
    subject = crates[0].name if len(crates) == 1 else format_count(len(crates), "crate")
    with context.tasks.run_task(f"building {subject}") as task:
        for path in paths:
            state.crate_states[path].is_building = True
        try:
            results = await context.jobs.run_job(build_variants, task.run_id)
        except BaseException:
            state.results.mark_stale(lambda build: build.crate.path in paths)
            raise
        finally:
            for path, crate_state in state.crate_states.items():
                crate_state.is_building, crate_state.is_previewed = False, path in paths
        state.set_scan_result(workbench.workspace)
        state.results.add_results(results)
        builds = [result.build for result in results]
        task.set_result(all(build.ok for build in builds), _summarize_builds(subject, builds))
    if task.succeeded is False or (task.succeeded and state.selection.crate and paths == {state.selection.crate.path}):
        context.show_result(task.succeeded)
    state.toolchains = {path: status for path, status in state.toolchains.items() if status.is_ready}
    if state.task_error:
        await rescan_workspace(context)
    else:
        load_selected_crate(context)
    if any(check.status != "ok" for check in state.doctor_checks):
        context.actions.restart_action(update_doctor_checks)


async def watch_crates(context: AppContext) -> None:
    state = context.state
    crates = list_build_targets(state)
    crate_states = [state.crate_states[crate.path] for crate in crates]

    def set_watch_state(is_watched: bool) -> None:
        for crate_state in crate_states:
            crate_state.is_watched = is_watched
        state.notify_change()

    set_watch_state(True)
    try:
        async for changed_paths in iterate_changes(context, crates, Job()):
            for path in sorted(changed_paths):
                state.log.append_text("output", f"changed: {state.format_path(path)}")
            await wait_for_blocking_task(context)
            await _build_crates(context, crates)
    finally:
        set_watch_state(False)


def toggle_watch(context: AppContext) -> None:
    if context.state.is_watching:
        context.actions.cancel_action(watch_crates)
    else:
        context.actions.restart_action(watch_crates)


def _summarize_builds(subject: str, builds: list[VariantBuild]) -> str:
    diagnostics = {diagnostic for build in builds for diagnostic in build.diagnostics}
    counts = Counter(diagnostic.level for diagnostic in diagnostics)
    if failed_count := sum(not build.ok for build in builds):
        subject = f"{failed_count} of {len(builds)} variants" if failed_count < len(builds) else subject
        parts = [f"Failed to build {subject}: {format_count(max(counts['error'], 1), 'error')}"]
    else:
        module_count, size = sum(len(build.modules) for build in builds), sum(build.size for build in builds)
        parts = [f"Built {subject}: {format_count(module_count, 'module')}", format_size(size)]
        parts += dict.fromkeys(step for build in builds for step in list_skipped_steps(build))
    return ", ".join(parts + [format_count(counts["warning"], "warning")] * bool(counts["warning"]))


async def verify_crate(context: AppContext, row: VariantRow) -> None:
    """Verify the crate of `row`. A draft replaces its saved variant."""
    state, workbench = context.state, context.state.workbench
    if not context.tasks.check_availability():
        return
    drafts = state.variants.collect_drafts([row.crate])
    with context.tasks.run_task(f"verifying {row.crate.name}") as task:
        verify = partial(workbench.verify, [row.crate], drafts=drafts)
        verification = await context.jobs.run_job(lambda job: verify(job=job), task.run_id)
        counts = Counter(comparison.status for comparison in verification.comparisons)
        summary = ", ".join(f"{count} {status}" for status, count in counts.items())
        succeeded = False if counts.keys() & {"different", "unstable", "failed"} else "equal" in counts or None
        task.set_result(succeeded, f"Ran {format_count(counts.total(), 'entry point')}: {summary}")
        context.app.push_screen(create_verify_report(verification))
    if state.task_error:
        context.show_result(False)
    await rescan_workspace(context)
