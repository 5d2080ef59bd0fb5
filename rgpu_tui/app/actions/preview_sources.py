"""Keeps the preview's modules current: it builds on every save, and then instruments the result."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from rgpu_core import CancelledError, Job, RgpuError
from rgpu_tui.app.actions.build import run_build
from rgpu_tui.app.actions.file_watch import iterate_changes, wait_for_blocking_task
from rgpu_tui.app.actions.workspace import load_selected_crate, rescan_workspace
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.preview import PreviewSource
from rgpu_tui.app.state.results import VariantResult, is_same_output, load_results
from rgpu_tui.app.state.variants import VariantRow


def list_previewed_rows(state: AppState) -> list[VariantRow]:
    """Return the selected row, then the row that it is compared with."""
    if (row := state.selection.row) is None:
        return []
    other_rows = (other for other in state.variants.get_rows(row.crate) if other.key != row.key)
    return [row, *(other for other in other_rows if other.key == state.preview.compared_key)]


def update_sources(context: AppContext) -> None:
    """Take the modules of the latest builds. A variant whose build failed keeps its previous modules."""
    state, preview = context.state, context.state.preview

    def iterate_sources() -> Iterator[PreviewSource]:
        for index, row in enumerate(list_previewed_rows(state)):
            if (build := state.results.get_build(row)) and build.ok:
                known_sources = (source for source in preview.sources if is_same_output(source.build, build))
                source = next(known_sources, None)
                yield source or PreviewSource(row.label, build, state.workbench.list_run_modules(build))
            elif index < len(preview.sources):
                yield preview.sources[index]
            else:
                return

    sources = list(iterate_sources())
    if sources and list(map(id, sources)) != list(map(id, preview.sources)):
        preview.sources = sources
        preview.clear_records()
        context.actions.cancel_action(instrument_sources)
        preview.needs_instrumentation = True


def are_sources_current(state: AppState) -> bool:
    """Return whether the files on disk are those of the previewed builds, as far as the app knows."""
    results = (state.results.by_key.get(row.key) for row in list_previewed_rows(state))
    return all(result and result.build.ok and not result.is_stale for result in results)


async def instrument_sources(context: AppContext) -> None:
    """Instrumenting can require a compile, so it starts after the first frame of the plain modules has been drawn."""
    state, preview = context.state, context.state.preview
    sources = list(preview.sources)
    for index, source in enumerate(sources):
        if source.is_instrumented or source.instrumentation_failure:
            continue
        instrument = partial(state.workbench.list_run_modules, source.build, instrumented=True)
        try:
            modules = await context.jobs.run_job(instrument)
        except CancelledError:
            return
        except RgpuError as error:
            sources[index] = source._replace(instrumentation_failure=error.failure)
        else:
            # Keeping the plain modules keeps the buffers of a running simulation.
            has_recorder = any(module.recorder for module in modules)
            sources[index] = source._replace(modules=modules if has_recorder else source.modules, is_instrumented=True)
    preview.sources = sources
    state.notify_change()


async def build_previewed_rows(context: AppContext) -> None:
    """Build only the displayed variants, and write no output."""
    state, workbench = context.state, context.state.workbench
    if state.selection.row is None:
        # The save may have corrected a manifest.
        await rescan_workspace(context)
    await wait_for_blocking_task(context)
    if not (rows := list_previewed_rows(state)):
        return
    crate = rows[0].crate
    names_by_kind = {
        is_draft: [row.variant.name for row in rows if row.is_draft == is_draft] for is_draft in (False, True)
    }
    drafts = state.variants.collect_drafts([crate])

    def build_variants(job: Job) -> list[VariantResult]:
        build = partial(workbench.build, [crate], write=False, require_tools=False, job=job)
        results = [
            build(names, drafts=drafts if is_draft else None) for is_draft, names in names_by_kind.items() if names
        ]
        return load_results(workbench, [*result.variants for result in results])

    await run_build(context, [crate], build_variants)
    # The other variants are linked from the new compile, or marked as stale.
    state.crate_states[crate.path].is_previewed = False
    load_selected_crate(context)


async def rebuild_on_save(context: AppContext) -> None:
    """Runs while the preview is visible. Cancelling it does not cancel a build that it has started."""
    state = context.state
    if (crate := state.scan.crates_by_path.get(state.preview.crate_path or Path())) is None:
        return
    async for changed_paths in iterate_changes(context, [crate], Job()):
        # The first item is empty. It triggers a build for the saves since the preview was hidden.
        if changed_paths or (state.preview.frame and state.results.is_stale(state.selection.row)):
            # The instrumented compile would hold the lock of the build directory.
            context.actions.cancel_action(instrument_sources)
            state.preview.needs_instrumentation = True
            await wait_for_blocking_task(context)
            if not state.crate_states[crate.path].is_watched:
                context.actions.start_action(build_previewed_rows)
