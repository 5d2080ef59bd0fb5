from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from rgpu_core import Crate, Failure, Location, Overrides, RgpuError, Workbench, Workspace
from rgpu_tui.app.state.inspection import BuildInspection
from rgpu_tui.app.state.log_buffer import LogBuffer
from rgpu_tui.app.state.preview import PreviewState
from rgpu_tui.app.state.progress import AppTask
from rgpu_tui.app.state.results import ResultStore, VariantResult
from rgpu_tui.app.state.scan import ScanState
from rgpu_tui.app.state.selection import Selection
from rgpu_tui.app.state.statistics import StatisticsStore
from rgpu_tui.app.state.variants import VariantCatalog, VariantRow
from rgpu_tui.formatting import shorten_path, strip_directory_prefix
lazy from rgpu_core import DoctorCheck, ToolchainStatus, VariantBuild


class CrateState(Struct):
    is_marked: bool = False
    is_watched: bool = False
    is_building: bool = False
    is_linking: bool = False
    # The cache has been checked for an up-to-date compile since the latest scan.
    is_previewed: bool = False

    @property
    def is_pending(self) -> bool:
        """Whether a result may still arrive without user input."""
        return self.is_building or self.is_linking or not self.is_previewed


class AppState:
    """Code that modifies the state calls `notify_change`, and the panes then read it again."""

    def __init__(self, start_directory: Path, toolchain: str | None, notify_change: Callable[[], None]) -> None:
        self._toolchain = toolchain
        self.notify_change = notify_change
        self.log = LogBuffer()
        self.preview = PreviewState()
        self.task: AppTask | None = None
        self.host_rust_version = ""
        # The workspaces of the first scan, which stay selectable after one of them is opened.
        self.initial_root = start_directory
        self.crates_by_root: dict[Path, list[Crate]] = {}
        self.reset_workspace(start_directory)

    def reset_workspace(self, start_directory: Path) -> None:
        self.workbench = Workbench(start_directory, toolchain=self._toolchain)
        self.scan = ScanState(start_directory)
        self.variants = VariantCatalog(self.workbench, self.scan)
        self.selection = Selection(self.scan, self.variants)
        self.results = ResultStore()
        self.crate_states: defaultdict[Path, CrateState] = defaultdict(CrateState)
        self.toolchains: dict[Path, ToolchainStatus] = {}
        self.task_error: RgpuError | None = None
        self.doctor_checks: tuple[DoctorCheck, ...] = ()
        self.inspection: BuildInspection | None = None
        self.statistics = StatisticsStore()

    def set_scan_result(self, result: Workspace | Failure) -> None:
        """After a failure, drafts and results are kept for the next successful scan."""
        self.scan.set_result(result)
        self.variants.clear_cache()
        self.statistics.discard_transient_results()
        self.selection.restore_crate()
        if isinstance(result, Workspace) and (not self.crates_by_root or result.root == self.initial_root):
            self.initial_root, self.crates_by_root = result.root, {result.root: list(result.crates)}
            for crate in result.crates:
                if crate.workspace_root != result.root:
                    self.crates_by_root.setdefault(crate.workspace_root, []).append(crate)
        self.notify_change()

    def apply_draft(self, row: VariantRow, draft: Overrides) -> None:
        """Set the draft of `row` and select the resulting row, preferring one with the same target."""
        variants = self.variants.resolve_draft(row.crate, row.variant.name, draft)
        self.variants.set_draft(row, draft)
        if matches := [match for match in self.variants.get_rows(row.crate) if match.variant in variants]:
            target = row.variant.link.target
            self.selection.select_row(max(matches, key=lambda match: match.variant.link.target == target))
        self.notify_change()

    @property
    def running_task(self) -> AppTask | None:
        return self.task if self.task and self.task.is_running else None

    @property
    def selected_build(self) -> VariantBuild | None:
        return self.results.get_build(self.selection.row)

    @property
    def marked_crates(self) -> list[Crate]:
        return [crate for crate in self.scan.buildable_crates if self.crate_states[crate.path].is_marked]

    @property
    def is_watching(self) -> bool:
        return any(crate_state.is_watched for crate_state in self.crate_states.values())

    def list_built_rows(self) -> list[tuple[VariantRow, VariantResult]]:
        paths, results = self.results.crate_paths, self.results.by_key
        rows = (row for crate in self.scan.crates if crate.path in paths for row in self.variants.get_rows(crate))
        return [(row, results[row.key]) for row in rows if row.key in results]

    def format_path(self, location: Location | Path | None) -> str:
        """Format `location` relative to the workspace root. None gives an empty string."""
        if isinstance(location, Location):
            return str(Location(shorten_path(location.file, self.scan.root), location.line))
        return shorten_path(location, self.scan.root) if location else ""

    def shorten_paths(self, text: str) -> str:
        return strip_directory_prefix(text, self.scan.root)
