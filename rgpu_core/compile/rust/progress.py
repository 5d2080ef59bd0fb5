"""Progress events for a compile: cargo's units, and the passes of rust-gpu's linker."""

import threading
import time

from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheEntry
from rgpu_core.compile.rust.messages import PassTiming
from rgpu_core.events import PassFinished, Progress

# Each pass name, with the seconds from the start of the link to the end of the pass.
_Timings = list[tuple[str, float]]

_LAST_PASS_BEFORE_LINK = "finish_ongoing_codegen"
# These timers enclose other passes, which would be counted twice.
_ENCLOSING_PASSES = ("link", "link_crate", "total")


class CompileProgress:
    """Counts steps over all phases of a compile: each cargo run, and then the shader crates."""

    def __init__(self, subject: str, shader_count: int, job: Job) -> None:
        self._subject, self._shader_count, self._job = subject, shader_count, job
        self._lock = threading.Lock()
        self._completed_steps = self._steps_before_phase = self._total_steps = 0
        self._current_crate = ""

    def start_phase(self) -> None:
        self._steps_before_phase, self._total_steps = self._completed_steps, 0

    def set_phase_total(self, step_count: int) -> None:
        self._total_steps = self._steps_before_phase + step_count + self._shader_count

    def report(self, current_crate: str | None = None, *, completed_steps: int = 0) -> None:
        with self._lock:
            self._completed_steps += completed_steps
            self._current_crate = current_crate or self._current_crate
            total = self._total_steps and max(self._total_steps, self._completed_steps)
            self._job.emit(Progress("compile", self._subject, self._completed_steps, total, self._current_crate))


class LinkProgress:
    """Weights each linker pass by its duration in the previous run.

    `shared_entry` holds the timings of the last crate, which give the pass order until `crate_entry` exists.
    """

    def __init__(self, crate_entry: CacheEntry, shared_entry: CacheEntry, subject: str, job: Job) -> None:
        self._entries, self._subject, self._job = (crate_entry, shared_entry), subject, job
        crate_timings = crate_entry.load_record(_Timings)
        self._previous = crate_timings or shared_entry.load_record(_Timings) or []
        self._estimated_seconds = crate_timings[-1][1] if crate_timings else None
        self._current: _Timings = []
        self._next_index = 0
        self._start_time: float | None = None

    @property
    def has_started(self) -> bool:
        return self._start_time is not None

    def on_pass(self, timing: PassTiming) -> None:
        if timing.name in _ENCLOSING_PASSES:
            return
        if self._start_time is not None:
            self._current.append((timing.name, time.perf_counter() - self._start_time))
            self._job.emit(PassFinished(self._subject, _shorten_pass_name(timing.name), timing.seconds))
            remaining_passes = [name for name, _ in self._previous[self._next_index :]]
            self._next_index += remaining_passes.index(timing.name) + 1 if timing.name in remaining_passes else 0
            self._emit_progress()
        elif timing.name == _LAST_PASS_BEFORE_LINK:
            self._start_time = time.perf_counter()
            self._emit_progress()

    def save_timings(self) -> None:
        for entry in self._entries if self._current else ():
            entry.save_record(self._current)

    def _emit_progress(self) -> None:
        elapsed_seconds = [0.0, *(seconds for _, seconds in self._previous)]
        running_pass = next((_shorten_pass_name(name) for name, _ in self._previous[self._next_index :]), "")
        done, total = elapsed_seconds[self._next_index], elapsed_seconds[-1]
        self._job.emit(Progress("link", self._subject, done, total, running_pass, self._estimated_seconds))


def _shorten_pass_name(name: str) -> str:
    return name.removeprefix("link_").removeprefix("spirt_passes::").removeprefix("spirt::")
