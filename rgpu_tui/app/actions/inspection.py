"""Actions for the size report, the disassembly, the diff and the size baseline."""

from rgpu_core import ConsentError, Failure, Job, RgpuError
from rgpu_tui.app.content import Detail
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.inspection import BuildInspection, DisassemblyListing, TextListing
from rgpu_tui.app.state.results import is_same_output
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.formatting import format_size, format_size_change
lazy from rgpu_core import Disassembly, VariantBuild, compute_diff, measure_call_tree, measure_total_sizes
lazy from rgpu_tui.app.screens.list_dialog import ReportRow, choose_value
lazy from rgpu_tui.app.screens.reports import create_diff_report

_WGSL_BUILD_HINT = "press v to pick the WGSL target, then b"


def ensure_inspection(context: AppContext) -> BuildInspection | None:
    """Return the inspection of the selected variant, and start computing it if it is new."""
    state, build = context.state, context.state.selected_build
    if build is None or not build.modules:
        return None
    if state.inspection is None or not is_same_output(state.inspection.build, build):
        state.inspection = BuildInspection(build)
        context.actions.restart_action(_inspect_build)
    return state.inspection


async def _inspect_build(context: AppContext) -> None:
    state = context.state
    if (inspection := state.inspection) is None:
        return
    build = inspection.build

    def disassemble_modules(job: Job) -> DisassemblyListing:
        listing = DisassemblyListing([module.name for module in build.modules], list(map(Disassembly, source_maps)))
        # The first search formats every line, which is too slow for the UI thread.
        listing.find_text("\0", 0, 1)
        return listing

    try:
        source_maps = await context.jobs.run_job(lambda job: state.workbench.create_source_maps(build, job))
        inspection.call_tree = await context.jobs.run_job(lambda _: measure_call_tree(source_maps))
        inspection.sizes = await context.jobs.run_job(lambda _: measure_total_sizes(source_maps))
        state.notify_change()
        inspection.listing = await context.jobs.run_job(disassemble_modules)
    except RgpuError as error:
        inspection.failure = error.failure
    state.notify_change()


def ensure_wgsl(context: AppContext, inspection: BuildInspection) -> TextListing | Failure | None:
    """Return the WGSL of the selected variant, or start computing it and return None."""
    if not inspection.is_wgsl_requested and (row := context.state.selection.row):
        inspection.is_wgsl_requested = True
        context.actions.start_action(_translate_build, inspection, row)
    return inspection.wgsl


async def _translate_build(context: AppContext, inspection: BuildInspection, row: VariantRow) -> None:
    """A variant for another target is linked for WGSL, with its other settings unchanged."""
    workbench = context.state.workbench

    def create_listing(job: Job) -> TextListing | Failure:
        build = inspection.build
        if not all(module.linked.wgsl for module in build.modules):
            builds = workbench.preview(row.crate, row.variant.name, row.editor.set_target("naga-wgsl"), job)
            if not builds:
                return Failure("WGSL requires a compile", _WGSL_BUILD_HINT)
            (build,) = builds
        if not build.modules:
            return build.failures[0]
        return TextListing(((module.name, module.linked.wgsl or "") for module in build.modules), r"fn (\w+)")

    try:
        inspection.wgsl = await context.jobs.run_job(create_listing)
    except ConsentError as error:
        inspection.wgsl = Failure(error.message, _WGSL_BUILD_HINT)
    except RgpuError as error:
        inspection.wgsl = error.failure
    context.state.notify_change()


def list_diff_candidates(state: AppState, row: VariantRow) -> list[tuple[str, VariantBuild]]:
    """Return the label and build of everything that `row` can be compared with."""
    result = state.results.by_key.get(row.key)
    if result is None or not result.build.ok:
        return []
    candidates = [("previous build", result.previous)] if result.previous and not row.is_draft else []
    for other_row in state.variants.get_rows(row.crate):
        if other_row.key != row.key and (build := state.results.get_build(other_row)) and build.ok:
            candidates.append((f"{other_row.label} ({other_row.variant.link.target})", build))
    return candidates


async def show_diff(context: AppContext, row: VariantRow) -> None:
    state, new_build = context.state, context.state.results.by_key[row.key].build
    choices = []
    for label, build in list_diff_candidates(state, row):
        detail = Detail(label, [f"Size change to {row.label}: {format_size_change(build.size, new_build.size)}"])
        choices.append(ReportRow([label, format_size(build.size)], detail, value=(label, build)))
    columns = [Column(min_width=10), Column(align_right=True)]
    if choice := await choose_value(context, f"Compare {row.label} with", columns, choices):
        sides = (choice, (row.label, new_build))
        diff = await context.jobs.run_job(
            lambda job: compute_diff(*(state.workbench.create_snapshot(build, label, job) for label, build in sides))
        )
        await context.show_dialog(create_diff_report(diff))


async def set_baseline(context: AppContext, row: VariantRow) -> None:
    context.state.selection.set_baseline(row)
    context.state.notify_change()
