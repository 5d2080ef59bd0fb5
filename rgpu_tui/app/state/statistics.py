"""The driver statistics of builds, which are measured on demand."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

lazy from rgpu_core import EntryPointStatistics, VariantBuild, get_variant_gpus

type Results = tuple[EntryPointStatistics, ...]

_MAX_STORED_RESULTS = 1000


class StatisticsRequest(NamedTuple):
    builds: Sequence[VariantBuild]
    gpus: Sequence[str]
    includes_assembly: bool = False


class StatisticsStore:
    def __init__(self) -> None:
        self._results: dict[Hashable, Results] = {}
        # The request of the visible pane that is being measured.
        self.active_request: StatisticsRequest | None = None
        self._preferred_gpu: str | None = None

    def get_results(self, build: VariantBuild | None, gpu: str, includes_assembly: bool = False) -> Results | None:
        """Return None if `build` has not been measured."""
        return self._results.get(_create_key(build, gpu, includes_assembly)) if build else None

    def add_results(self, build: VariantBuild, gpu: str, includes_assembly: bool, results: Results) -> None:
        self._results[_create_key(build, gpu, includes_assembly)] = results

    def list_missing_builds(self, request: StatisticsRequest, gpu: str) -> list[VariantBuild]:
        return [build for build in request.builds if self.get_results(build, gpu, request.includes_assembly) is None]

    def discard_transient_results(self) -> None:
        """Discard the failures, which may not recur, and everything if the store is full. The disk cache remains."""
        items = self._results.items() if len(self._results) <= _MAX_STORED_RESULTS else ()
        self._results = {
            key: results
            for key, results in items
            if all(item.status not in ("failed", "unavailable") for item in results)
        }

    def get_selected_gpu(self, gpus: Sequence[str]) -> str:
        """Return the one of `gpus` that the pickers and the drill-down to assembly use."""
        return max(gpus, key=lambda gpu: gpu == self._preferred_gpu)

    def select_gpu(self, gpu: str) -> None:
        self._preferred_gpu = gpu


def list_gpus(builds: Sequence[VariantBuild]) -> list[str]:
    return list({gpu: None for build in builds for gpu in get_variant_gpus(build.variant)})


def _create_key(build: VariantBuild, gpu: str, includes_assembly: bool) -> Hashable:
    return tuple((module.source, module.data) for module in build.modules), gpu, includes_assembly
