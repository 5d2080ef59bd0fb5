"""Timers for processes and calls, and the rows that benchmark cases report."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

REPOSITORY = Path(__file__).resolve().parent.parent
COMMAND = Path(sys.executable).with_name("rgpu-tui")
ALPHA_VERSION = "0.10.0-alpha.1"
RUST_GPU_VERSION = os.environ.get("PEER_VERSION", "0.11.0")
TOOLCHAIN = os.environ.get("RGPU_TOOLCHAIN", "rust-1.96-dev" if RUST_GPU_VERSION == ALPHA_VERSION else "rust-1.99-dev")


class Sample(Struct, frozen=True):
    seconds: float
    # Peak resident memory of the largest process in the tree; 0 if no process was run.
    peak_bytes: int = 0


class Timing(Struct, frozen=True):
    median: float
    fastest: float
    slowest: float
    run_count: int
    peak_bytes: int

    @classmethod
    def from_samples(cls, samples: Iterable[Sample]) -> Timing:
        samples = list(samples)
        times = [sample.seconds for sample in samples]
        peak = max(sample.peak_bytes for sample in samples)
        return cls(statistics.median(times), min(times), max(times), len(samples), peak)


class Row(Struct, frozen=True):
    """One measurement. Its goal is a ratio to a baseline from the same run, or an absolute limit."""

    title: str
    timing: Timing
    baseline: Timing | None = None
    baseline_name: str = "cargo-gpu"
    # The minimum of `baseline / timing`.
    goal_ratio: float | None = None
    goal_seconds: float | None = None
    goal_peak_bytes: int | None = None
    remark: str = ""

    @property
    def ratio(self) -> float | None:
        return self.baseline.median / self.timing.median if self.baseline else None

    @property
    def meets_goal(self) -> bool | None:
        checks = [
            self.goal_ratio and (self.ratio or 0) >= self.goal_ratio,
            self.goal_seconds and self.timing.median <= self.goal_seconds,
            self.goal_peak_bytes and self.timing.peak_bytes <= self.goal_peak_bytes,
        ]
        return all(check is not False for check in checks) if any(check is not None for check in checks) else None


class BenchmarkContext(Struct, frozen=True):
    # An empty temporary directory for this case.
    directory: Path
    quick: bool

    @property
    def run_count(self) -> int:
        """The number of repetitions for an operation that takes about a second or less."""
        return 5 if self.quick else 9


def time_process(argv: Sequence[str | Path], cwd: Path | None = None, env: Mapping[str, str] | None = None) -> Sample:
    """Time `argv`, which must succeed. `env` extends the environment of this process."""
    with tempfile.TemporaryFile() as output:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            argv, cwd=cwd, env={**os.environ, **(env or {})}, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(f"{argv} failed:\n{output.read().decode(errors='replace')[-4000:]}")
    return Sample(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def time_call(call: Callable[[], object]) -> Sample:
    start_time = time.perf_counter()
    call()
    return Sample(time.perf_counter() - start_time)


def collect_samples(run_count: int, take_sample: Callable[[], Sample]) -> Timing:
    return Timing.from_samples(take_sample() for _ in range(run_count))
