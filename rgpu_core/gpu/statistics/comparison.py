"""Compares the statistics of two variants or builds."""

from collections.abc import Sequence

from msgspec import Struct

from rgpu_core.gpu.statistics.model import METRICS, EntryPointStatistics


class StatisticsChange(Struct, frozen=True):
    before: EntryPointStatistics
    after: EntryPointStatistics

    def get_delta(self, metric: str) -> int | None:
        """Return None unless both sides report `metric`."""
        before, after = getattr(self.before, metric), getattr(self.after, metric)
        return None if before is None or after is None else int(after - before)

    @property
    def is_changed(self) -> bool:
        return self.before.status != self.after.status or any(map(self.get_delta, METRICS))

    @property
    def has_new_spills(self) -> bool:
        return (self.get_delta("spills") or 0) > 0

    @property
    def has_lost_occupancy(self) -> bool:
        return (self.get_delta("occupancy") or 0) < 0


def pair_statistics(old: Sequence[EntryPointStatistics], new: Sequence[EntryPointStatistics]) -> list[StatisticsChange]:
    """Pair the results for the entry points and GPUs that both sides have, in the order of `new`."""
    old_by_key = {result.key: result for result in old}
    return [StatisticsChange(old_by_key[result.key], result) for result in new if result.key in old_by_key]
