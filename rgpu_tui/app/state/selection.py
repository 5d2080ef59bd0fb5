from rgpu_core import Crate
from rgpu_tui.app.state.preferences import WorkspaceSelection
from rgpu_tui.app.state.scan import ScanState
from rgpu_tui.app.state.variants import RowKey, VariantCatalog, VariantRow


class Selection:
    def __init__(self, scan: ScanState, variants: VariantCatalog) -> None:
        self._scan, self._variants = scan, variants
        self._row_key: RowKey | None = None
        self.crate: Crate | None = None
        # The part that is stored in the preferences.
        self.persisted = WorkspaceSelection()

    @property
    def row(self) -> VariantRow | None:
        def rank_row(row: VariantRow) -> tuple[bool, bool]:
            return row.key == self._row_key, row.variant.name == self.persisted.variant

        return max(self._variants.get_rows(self.crate), key=rank_row, default=None)

    def restore_crate(self) -> None:
        """Select the best match among the crates of a new scan."""
        start_directory = self._scan.start_directory.resolve()

        def rank_crate(crate: Crate) -> tuple[bool, ...]:
            is_selected = self.crate is not None and crate.path == self.crate.path
            contains_start = crate.path != self._scan.root and start_directory.is_relative_to(crate.path)
            return is_selected, contains_start, str(crate.path) == self.persisted.crate, crate.in_default_build

        self.crate = max(self._scan.buildable_crates, key=rank_crate, default=None)

    def select_crate(self, crate: Crate) -> None:
        self.crate = self._scan.crates_by_path.get(crate.path, self.crate)
        self.persisted.crate = str(crate.path)

    def select_row(self, row: VariantRow) -> None:
        self._row_key, self.persisted.variant = row.key, row.variant.name
        self.select_crate(row.crate)

    def get_baseline(self, crate: Crate) -> VariantRow | None:
        name = self.persisted.baselines.get(str(crate.path))
        return max(self._variants.get_rows(crate), key=lambda row: _get_baseline_name(row) == name, default=None)

    def set_baseline(self, row: VariantRow) -> None:
        self.persisted.baselines[str(row.crate.path)] = _get_baseline_name(row)


def _get_baseline_name(row: VariantRow) -> str:
    return f"{row.label} {row.variant.link.target}"
