"""Actions on drafts. A draft is listed after its saved variant, and its modules are written only to the cache."""

from itertools import chain

from rgpu_core import Crate, Job, Overrides, RgpuError
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.results import VariantResult, load_results
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.formatting import format_size
lazy from rgpu_core import list_missing_capabilities


async def apply_draft(context: AppContext, row: VariantRow, draft: Overrides) -> None:
    context.state.apply_draft(row, draft)
    await relink_draft(context, row.crate)


async def relink_draft(context: AppContext, crate: Crate) -> None:
    state = context.state
    context.show_result(True)
    if context.tasks.blocking_task:
        await relink_crate(context, crate)
        return
    with context.tasks.run_task(f"relinking {crate.name}", is_preemptible=True) as task:
        await relink_crate(context, crate, task.run_id)
        build = state.selected_build
        if build is None or state.results.is_stale(state.selection.row):
            task.set_result(None, "Compile required: press b")
        elif build.failures:
            task.set_result(False, build.failures[0].message.partition("\n")[0])
        else:
            task.set_result(True, f"Relinked without cargo: {format_size(build.size)}")


async def allow_capabilities(context: AppContext, row: VariantRow) -> None:
    if build := context.state.results.get_build(row):
        names = list_missing_capabilities(build)
        await apply_draft(context, row, row.editor.set_modes(dict.fromkeys(names, "allowed")))


def get_polyfill_draft(state: AppState, row: VariantRow) -> Overrides | None:
    build = state.results.get_build(row)
    return row.editor.toggle_polyfills(build) if build else None


async def toggle_polyfills(context: AppContext, row: VariantRow) -> None:
    if draft := get_polyfill_draft(context.state, row):
        await apply_draft(context, row, draft)


async def discard_draft(context: AppContext, row: VariantRow) -> None:
    context.state.variants.set_draft(row, None)
    context.state.task = context.state.running_task
    context.state.notify_change()


async def relink_crate(context: AppContext, crate: Crate, run_id: int | None = None) -> None:
    """Relink the rows of `crate` that need no compile, and mark the other rows as stale."""
    state, workbench, crate_state = context.state, context.state.workbench, context.state.crate_states[crate.path]
    rows = state.variants.get_rows(crate)
    requests = dict.fromkeys((row.variant.name, row.overrides) for row in rows)

    def preview_rows(job: Job) -> list[VariantResult]:
        previews = (workbench.preview(crate, name, overrides, job) or () for name, overrides in requests)
        return load_results(workbench, chain.from_iterable(previews))

    def store_results(results: list[VariantResult]) -> None:
        crate_state.is_previewed = True
        state.results.add_results(results)
        stale_variants = {row.variant for row in rows} - {result.build.variant for result in results}
        # A failed compile has no base module, and its errors stay current until one of its inputs changes.
        state.results.mark_stale(
            lambda build: build.base_modules and build.crate.path == crate.path and build.variant in stale_variants
        )

    crate_state.is_linking = True
    state.notify_change()
    try:
        store_results(await context.jobs.run_job(preview_rows, run_id))
    except RgpuError:
        store_results([])
        raise
    finally:
        crate_state.is_linking = False
        state.notify_change()
