"""Reports link progress. A multimodule link runs every pass once per module, in parallel, so durations are summed."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from rgpu_core.base.job import Job
from rgpu_core.events import PassFinished, Progress

# Approximate fraction of one module's link that is complete when the pass starts.
_START_FRACTIONS = frozendict(optimise=0.2, trim=0.8, validate=0.85, translate=0.95)


class LinkProgress:
    def __init__(self, job: Job, subject: str = "", module_count: int = 0) -> None:
        self.job = job
        self._subject = subject
        self._module_count = module_count
        self._finished_count = 0
        self._seconds_by_pass: dict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    @contextmanager
    def track_pass(self, name: str) -> Iterator[None]:
        self.job.raise_if_cancelled()
        if self._module_count == 1:
            self.job.emit(Progress("link", self._subject, _START_FRACTIONS.get(name, 0), 1, name))
        elif self._module_count and name == "optimise":
            self.job.emit(Progress("link", self._subject, self._finished_count, self._module_count, name))
        start_time = time.perf_counter()
        yield
        with self._lock:
            self._seconds_by_pass[name] += time.perf_counter() - start_time
        if self._module_count == 1:
            self.report_durations()

    def report_module_finished(self, name: str) -> None:
        with self._lock:
            self._finished_count += 1
            self.job.emit(Progress("link", self._subject, self._finished_count, self._module_count, name))

    def report_durations(self) -> None:
        """Emit an event for every pass that has finished since the last call."""
        for name, seconds in self._seconds_by_pass.items():
            self.job.emit(PassFinished(self._subject, name, seconds))
        self._seconds_by_pass.clear()
