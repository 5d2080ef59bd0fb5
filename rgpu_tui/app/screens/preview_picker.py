"""The base class of the pickers that link each choice in advance to preview its result."""

from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import ClassVar, Literal, NamedTuple

from textual.content import Content

from rgpu_core import Crate, Overrides, RgpuError, VariantBuild, get_variant_gpus
from rgpu_tui.app.content import DetailLine, join_fields, split_lines
from rgpu_tui.app.screens.list_dialog import ListDialog
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.services.statistics import load_statistics
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.statistics import Results, StatisticsRequest
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.app.styles import ERROR, MUTED, SUCCESS, WARNING, style_text
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.app.widgets.line_view import LineView
from rgpu_tui.app.widgets.table import TableRows
from rgpu_tui.formatting import format_size

type RelinkAction = Callable[[AppContext, Crate], Awaitable[None]]

# The columns for `render_total_changes`. They are hidden if no driver is available.
STATISTICS_COLUMNS = (Column("instr", align_right=True), Column("regs", align_right=True))


class PreviewResult(NamedTuple):
    status: Literal["pending", "compile", "linked", "failed"]
    # Set if `status` is "linked", even if the build has errors.
    build: VariantBuild | None = None
    message: str = ""

    @property
    def successful_build(self) -> VariantBuild | None:
        return self.build if self.build and self.build.ok else None

    @property
    def size_cell(self) -> Content:
        if self.status in ("pending", "compile"):
            return MUTED("…" if self.status == "pending" else "?")
        return style_text(format_size(self.successful_build.size)) if self.successful_build else ERROR("✗ fails")

    @property
    def cost_cell(self) -> Content:
        return WARNING("compile") if self.status == "compile" else SUCCESS("relink" if self.build else "")

    def describe_failure(self, state: AppState) -> list[DetailLine]:
        if self.status == "compile":
            return [WARNING("The size is known after a compile. Press b on the main screen.")]
        return split_lines(f"✗ {state.shorten_paths(self.message)}", ERROR) if self.message else []


class PreviewPicker[T](ListDialog[T]):
    dialog_title: ClassVar[str]
    shows_statistics: ClassVar[bool] = False

    def __init__(self, context: AppContext, row: VariantRow, relink_action: RelinkAction) -> None:
        super().__init__(self.dialog_title, join_fields(row.crate.name, row.label))
        self.context, self.state, self.row, self._relink_action = context, context.state, row, relink_action
        self._previews: dict[Overrides, PreviewResult] = {}
        self._is_previewing = False

    def on_mount(self) -> None:
        self.context.changes.listeners.append(self._handle_rescan)

    def on_unmount(self) -> None:
        self.context.changes.listeners.remove(self._handle_rescan)

    def _handle_rescan(self) -> None:
        """Discard the previews after a rescan, or close the picker if the variant no longer exists."""
        row = self.state.selection.row
        if row is None or (row.crate.path, row.variant.name) != (self.row.crate.path, self.row.variant.name):
            if self.is_active:
                self.dismiss(None)
        elif row.crate is not self.row.crate:
            self.row, self._previews = row, {}
            self.sync_state()

    def create_table(self) -> tuple[Sequence[Column], TableRows[T]]:
        raise NotImplementedError

    def iterate_drafts(self) -> Iterator[Overrides]:
        """Yield the drafts to preview, in order of priority."""
        raise NotImplementedError

    def sync_state(self, selected_key: Hashable = None) -> None:
        self.set_rows(*self.create_table(), selected_key)

    def get_preview(self, draft: Overrides) -> PreviewResult:
        return self._previews.get(draft, PreviewResult("pending"))

    def apply_draft(self, draft: Overrides) -> None:
        self.state.apply_draft(self.row, draft)
        self.row = self.state.selection.row or self.row
        self.context.actions.start_action(self._relink_action, self.row.crate)

    def on_line_view_changed(self, event: LineView.Changed) -> None:
        if not self._is_previewing and self._find_pending_draft():
            self._is_previewing = True
            # The screen owns the worker, so closing the screen cancels the link.
            self.run_worker(self._preview_pending_drafts())

    def _find_pending_draft(self) -> Overrides | None:
        return next((draft for draft in self.iterate_drafts() if draft not in self._previews), None)

    async def _preview_pending_drafts(self) -> None:
        while draft := self._find_pending_draft():
            # A rescan replaces `_previews` during the link, and the result then belongs to the discarded dict.
            previews = self._previews
            previews[draft] = await self._preview_draft(draft)
            self.sync_state()
        self._is_previewing = False
        if self.shows_statistics:
            self.run_worker(self._measure_previews(), group="statistics", exclusive=True)

    async def _measure_previews(self) -> None:
        """Measure the statistics after linking, because a driver's compile can take much longer than a link."""
        previews = (self.get_preview(draft) for draft in (self.row.overrides, *self.iterate_drafts()))
        builds = [preview.build for preview in previews if preview.build and preview.build.modules]
        # The first two are the variant and the choice under the cursor.
        for batch in (builds[:2], builds[2:]):
            await load_statistics(self.context, StatisticsRequest(batch, [self.gpu]))
            self.sync_state()

    @property
    def gpu(self) -> str:
        return self.state.statistics.get_selected_gpu(get_variant_gpus(self.row.variant))

    def get_statistics(self, draft: Overrides) -> Results | None:
        build = self.get_preview(draft).build
        return self.state.statistics.get_results(build, self.gpu) if build and build.modules else None

    async def _preview_draft(self, draft: Overrides) -> PreviewResult:
        row, workbench = self.row, self.state.workbench
        try:
            builds = await self.context.jobs.run_job(partial(workbench.preview, row.crate, row.variant.name, draft))
        except RgpuError as error:
            return PreviewResult("failed", message=error.message)
        if not builds:
            return PreviewResult("compile")
        # A target matrix gives one build per target.
        build = max(builds, key=lambda build: build.variant.link.target == row.variant.link.target)
        return PreviewResult("linked", build, build.error or "")
