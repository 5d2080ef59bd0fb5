"""The saved variants and the drafts of each crate."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from rgpu_core import Crate, Failure, InputError, Overrides, RgpuError, Variant, Workbench
from rgpu_tui.app.state.scan import ScanState
lazy from rgpu_core import DraftEditor

type RowKey = tuple[Path, Variant]


class VariantRow(Struct, frozen=True):
    """A variant for one target. A draft row is a saved variant with unsaved `overrides`."""

    crate: Crate
    variant: Variant
    is_draft: bool = False
    overrides: Overrides = Overrides()

    @property
    def key(self) -> RowKey:
        return self.crate.path, self.variant

    @property
    def label(self) -> str:
        return self.variant.name + "*" * self.is_draft

    @property
    def editor(self) -> DraftEditor:
        return DraftEditor(self.variant, self.overrides)


class VariantCatalog:
    """Resolves the settings of a crate on first access, and caches its rows until the next scan."""

    def __init__(self, workbench: Workbench, scan: ScanState) -> None:
        self._workbench, self._scan = workbench, scan
        self._rows: dict[Path, list[VariantRow]] = {}
        self.failures: dict[Path, Failure] = {}
        # Keyed by crate path and variant name.
        self.drafts: dict[tuple[Path, str], Overrides] = {}

    def clear_cache(self) -> None:
        self._rows, self.failures = {}, {}

    def get_rows(self, crate: Crate | None) -> list[VariantRow]:
        """Return the rows as of the latest scan, even if `crate` comes from a previous scan."""
        if crate is None or crate.path not in self._scan.crates_by_path:
            return []
        if crate.path not in self._rows:
            try:
                self._rows[crate.path] = self._resolve_rows(self._scan.crates_by_path[crate.path])
            except RgpuError as error:
                self._rows[crate.path], self.failures[crate.path] = [], error.failure
        return self._rows[crate.path]

    def get_settings_failure(self, crate: Crate) -> Failure | None:
        return None if self.get_rows(crate) else self.failures.get(crate.path)

    def _resolve_rows(self, crate: Crate) -> list[VariantRow]:
        saved_variants = self._workbench.settings(crate).variants
        rows = []
        for name in dict.fromkeys(variant.name for variant in saved_variants):
            rows += [VariantRow(crate, variant) for variant in saved_variants if variant.name == name]
            if draft := self.drafts.get((crate.path, name)):
                # A manifest edit can invalidate the draft while the saved settings stay valid.
                with contextlib.suppress(InputError):
                    variants = [item for item in self.resolve_draft(crate, name, draft) if item not in saved_variants]
                    rows += [VariantRow(crate, variant, True, draft) for variant in variants]
        draft_names = {row.variant.name for row in rows if row.is_draft}
        for path, name in list(self.drafts):
            if path == crate.path and name not in draft_names:
                del self.drafts[path, name]
        return rows

    def resolve_draft(self, crate: Crate, name: str, draft: Overrides) -> list[Variant]:
        return [variant for variant in self._workbench.settings(crate, draft).variants if variant.name == name]

    def set_draft(self, row: VariantRow, draft: Overrides | None) -> None:
        """Replace the draft of `row`. A draft that resolves to the saved variant is dropped on the next access."""
        self.drafts.pop((row.crate.path, row.variant.name), None)
        if draft:
            self.drafts[row.crate.path, row.variant.name] = draft
        self._rows.pop(row.crate.path, None)

    def collect_drafts(self, crates: Iterable[Crate]) -> dict[tuple[Path, str], Overrides]:
        rows = (row for crate in crates for row in self.get_rows(crate))
        return {(row.crate.path, row.variant.name): row.overrides for row in rows if row.is_draft}
