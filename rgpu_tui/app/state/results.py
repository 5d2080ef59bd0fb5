from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from rgpu_core import InputSet, Location, Workbench
from rgpu_tui.app.state.variants import RowKey, VariantRow
lazy from rgpu_core import CapabilityUse, VariantBuild


class VariantResult:
    def __init__(self, build: VariantBuild, previous: VariantBuild | None) -> None:
        # `previous` is the most recent build with a different output.
        self.build, self.previous = build, previous
        # An input changed after the build, or a later build was interrupted.
        self.is_stale = False


class ResultStore:
    def __init__(self) -> None:
        self.by_key: dict[RowKey, VariantResult] = {}
        # The union of the inputs of all stored results.
        self.inputs = InputSet()

    @property
    def crate_paths(self) -> set[Path]:
        return {path for path, _ in self.by_key}

    def get_build(self, row: VariantRow | None) -> VariantBuild | None:
        result = self.by_key.get(row.key) if row else None
        return result.build if result else None

    def is_stale(self, row: VariantRow | None) -> bool:
        return row is not None and row.key in self.by_key and self.by_key[row.key].is_stale

    def add_results(self, results: Sequence[VariantResult]) -> None:
        self.inputs = self.inputs.union(*(result.build.inputs for result in results))
        for result in results:
            build = result.build
            stored_result = self.by_key.get(key := (build.crate.path, build.variant))
            # A preview has no output paths, so keep the equal build that has them.
            if stored_result and list_written_paths(stored_result.build) and not list_written_paths(build):
                build = stored_result.build if is_same_output(stored_result.build, build) else build
            self.by_key[key] = VariantResult(build, result.previous)

    def mark_stale(self, predicate: Callable[[VariantBuild], object]) -> None:
        for result in self.by_key.values():
            if predicate(result.build):
                result.is_stale = True


def load_results(workbench: Workbench, builds: Iterable[VariantBuild]) -> list[VariantResult]:
    """Pair each build with its predecessor. Reads the cache, so call it in a worker thread."""
    return [VariantResult(build, workbench.find_previous_build(build) if build.ok else None) for build in builds]


def is_same_output(left: VariantBuild, right: VariantBuild) -> bool:
    def get_identity(build: VariantBuild) -> object:
        contents = [module.data for module in build.modules] + [asset.data for asset in build.assets]
        return build.base_modules, build.variant, build.failures, contents

    return left is right or get_identity(left) == get_identity(right)


def list_written_paths(build: VariantBuild) -> list[Path]:
    paths = [module.path for module in build.modules] + [asset.path for asset in build.assets]
    return [path for path in paths if path]


def group_uses_by_name(build: VariantBuild) -> dict[str, list[CapabilityUse]]:
    uses_by_name: dict[str, list[CapabilityUse]] = {}
    for use in build.needs:
        uses_by_name.setdefault(use.name, []).append(use)
    return uses_by_name


def resolve_source_location(build: VariantBuild, location: Location | None) -> Location | None:
    """Map a `location` from a module's debug information to a local file."""
    if location is None or not build.base_modules:
        return location
    return Location(build.base_modules[0].resolve_source_path(location.file), location.line, location.column)
