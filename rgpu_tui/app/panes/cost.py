from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message

from rgpu_core import Job, Location
from rgpu_tui.app.content import Detail, DetailLine, join_fields
from rgpu_tui.app.details.statistics import CostCell, describe_cost_cell, render_cost_cell
from rgpu_tui.app.panes.pane import TablePane
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.services.statistics import ensure_statistics
from rgpu_tui.app.state.results import resolve_source_location
from rgpu_tui.app.state.statistics import StatisticsRequest, list_gpus
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.app.styles import BOLD, HEADING, MUTED
from rgpu_tui.app.widgets.columns import COLUMN_GAP, Column
from rgpu_tui.app.widgets.table import TableRow
from rgpu_tui.statistics_formatting import METRIC_TITLES, list_driver_lines
lazy from rgpu_core import EntryPointStatistics, VariantBuild, measure_statistics, require_available_drivers

# The width for each GPU from which the first view also shows the registers.
_WIDTH_FOR_TWO_METRICS = 20 + COLUMN_GAP
_VARIANT_WIDTH = 12
_LEGEND = (
    "Each value is followed by its change from the baseline, and in parentheses from the previous build. "
    "S: spills. ▼: lower occupancy."
)


class CostRow(NamedTuple):
    variant: VariantRow
    label: str
    location: Location | None
    cells: dict[str, CostCell]


class CostPane(TablePane[CostRow]):
    """What each GPU's driver compiles from each entry point and variant. The GPUs need not be present."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "cycle_metric", "metric", tooltip="Show instructions, registers, spills, bytes or occupancy"),
        Binding("n", "cycle_gpu", "next GPU", tooltip="Select the GPU for the pickers and for enter"),
        Binding("enter", "open_assembly", "assembly", tooltip="Show the machine code on the selected GPU"),
        Binding("f", "install_drivers", "get drivers", tooltip="Unpack Mesa's drivers into the cache"),
    ]

    class AssemblyRequested(Message):
        def __init__(self, gpu: str, label: str) -> None:
            super().__init__()
            self.gpu, self.label = gpu, label

    def __init__(self, context: AppContext) -> None:
        super().__init__(context, "cost")
        self._metric = "instructions"
        self._gpus: list[str] = []

    def on_resize(self) -> None:
        if self.display:
            self.sync_state()

    def sync_state(self) -> None:
        state, crate = self.state, self.state.selection.crate
        results = ((row, state.results.by_key.get(row.key)) for row in state.variants.get_rows(crate))
        variants = [(row, result) for row, result in results if result and result.build.modules]
        builds = [result.build for _, result in variants]
        self._gpus = list_gpus(builds)
        previous_builds = [result.previous for row, result in variants if result.previous and not row.is_draft]
        ensure_statistics(self.context, StatisticsRequest([*builds, *previous_builds], self._gpus))
        baseline = state.results.get_build(state.selection.get_baseline(crate)) if crate else None
        groups: dict[tuple[str, str], list[CostRow]] = {}
        for row, result in variants:
            sides = (result.build, baseline, None if row.is_draft else result.previous)
            indices = [self._index_results(build) for build in sides]
            for module in result.build.modules:
                for entry_point in module.info.entry_points:
                    label = f"{module.source}:{entry_point.name}" if module.source else entry_point.name
                    key = label, entry_point.execution_model
                    cells = {gpu: CostCell(*(index.get((*key, gpu)) for index in indices)) for gpu in self._gpus}
                    location = resolve_source_location(result.build, entry_point.source)
                    groups.setdefault(key, []).append(CostRow(row, label, location, cells))
        self._show_groups(groups, [row for row, _ in variants])

    def _index_results(self, build: VariantBuild | None) -> dict[tuple[str, str, str], EntryPointStatistics]:
        return {item.key: item for gpu in self._gpus for item in self.state.statistics.get_results(build, gpu) or ()}

    def _show_groups(self, groups: dict[tuple[str, str], list[CostRow]], variants: Sequence[VariantRow]) -> None:
        is_wide = self.text_width >= _VARIANT_WIDTH + _WIDTH_FOR_TWO_METRICS * len(self._gpus)
        metrics = ("instructions", "registers") if is_wide and self._metric == "instructions" else (self._metric,)
        labels = [row.label for row in variants]
        rows: list[TableRow[CostRow] | Content] = []
        for key, group in groups.items():
            rows.append(join_fields(HEADING(key[0]), MUTED(", ".join(METRIC_TITLES[metric] for metric in metrics))))
            for row in group:
                variant = row.variant
                name = variant.label + f"@{variant.variant.link.target}" * (labels.count(variant.label) > 1)
                cells = [render_cost_cell(cell, metrics) for cell in row.cells.values()]
                marker = "~" * self.state.results.is_stale(variant)
                rows.append(TableRow((key, variant.key), row, [f" {name}{marker}", *cells], row.label))
        self.set_rows([Column("", min_width=8, elide="middle"), *map(self._create_gpu_column, self._gpus)], rows)

    def _create_gpu_column(self, gpu: str) -> Column:
        """If the columns do not fit, a title is shortened to the vendor, and the selected GPU is hidden last."""
        vendors, title = [name.partition("-")[0] for name in self._gpus], gpu
        is_narrow = self.text_width < _VARIANT_WIDTH + sum(len(name) + COLUMN_GAP for name in self._gpus)
        if is_narrow and len(set(vendors)) == len(vendors):
            title = gpu.partition("-")[0]
        is_selected = gpu == self.state.statistics.get_selected_gpu(self._gpus)
        return Column(f"▸{title}") if is_selected else Column(title, hide_priority=1)

    def get_location(self) -> Location | None:
        return self.value.location if self.value else None

    def get_detail(self) -> Detail | None:
        if (row := self.value) is None:
            return None
        lines: list[DetailLine] = [(gpu, describe_cost_cell(cell)) for gpu, cell in row.cells.items()]
        drivers = list_driver_lines(cell.result for cell in row.cells.values() if cell.result)
        return Detail(join_fields(BOLD(row.label), row.variant.label), [*lines, "", *map(MUTED, (_LEGEND, *drivers))])

    def _list_unavailable_gpus(self) -> list[str]:
        cells = self.value.cells.items() if self.value else ()
        return [gpu for gpu, cell in cells if cell.result and cell.result.status == "unavailable"]

    def action_cycle_metric(self) -> None:
        metrics = list(METRIC_TITLES)
        self._metric = metrics[(metrics.index(self._metric) + 1) % len(metrics)]
        self.sync_state()

    def action_cycle_gpu(self) -> None:
        store, gpus = self.state.statistics, self._gpus
        store.select_gpu(gpus[(gpus.index(store.get_selected_gpu(gpus)) + 1) % len(gpus)])
        self.sync_state()

    def action_open_assembly(self) -> None:
        if row := self.value:
            self.state.selection.select_row(row.variant)
            self.state.notify_change()
            self.post_message(self.AssemblyRequested(self.state.statistics.get_selected_gpu(self._gpus), row.label))

    def action_install_drivers(self) -> None:
        if self.value and (build := self.state.results.get_build(self.value.variant)):
            self.context.actions.start_action(_install_drivers, build, self._list_unavailable_gpus())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("cycle_metric", "cycle_gpu", "open_assembly"):
            return self.value is not None
        if action == "install_drivers":
            return bool(self._list_unavailable_gpus())
        return super().check_action(action, parameters)


async def _install_drivers(context: AppContext, build: VariantBuild, gpus: Sequence[str]) -> None:
    def measure_build(job: Job) -> None:
        require_available_drivers(*measure_statistics([build], gpus, job=job))

    if not context.tasks.check_availability():
        return
    with context.tasks.run_task("installing Mesa") as task:
        await context.jobs.run_job(measure_build, task.run_id)
        task.set_result(True, "Mesa is ready")
    context.state.statistics.discard_transient_results()
    if context.state.task_error:
        context.show_result(False)
