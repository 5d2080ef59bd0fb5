"""Times the app in a pseudo-terminal: its first paint, and the latency from a key press to the redraw."""

import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import COMMAND, TOOLCHAIN, BenchmarkContext, Row, Sample, Timing, time_process
from benchmarks.terminal import PseudoTerminal
from benchmarks.workspaces import write_workspace

_KEY_GOAL_SECONDS = 0.05
_LOG_LINE_COUNT = 100_000
_BUILT_CRATE_COUNT = 12
_KEY_INTERVAL_SECONDS = 0.05

_LONG_LOG_SCRIPT = f"""
from pathlib import Path
from rgpu_tui.app.application import WorkbenchApp
app = WorkbenchApp(Path.cwd())
for number in range({_LOG_LINE_COUNT}):
    app.context.state.log.append_text("output", f"\\x1b[32m   Compiling\\x1b[0m crate-{{number}} v0.1.0")
app.run_in_terminal()
"""


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    directory = write_workspace(context.directory / "effects", 150)
    env = {"XDG_STATE_HOME": str(context.directory / "state"), "RGPU_TOOLCHAIN": TOOLCHAIN}
    import_command = [sys.executable, "-c", "import textual.app"]
    paint_samples, import_samples = zip(
        *((_time_first_paint(directory, env), time_process(import_command)) for _ in range(context.run_count)),
        strict=True,
    )
    yield Row(
        "The app shows 150 crates",
        Timing.from_samples(paint_samples),
        Timing.from_samples(import_samples),
        "`import textual.app`",
        1 / 3,
    )
    yield _create_key_row(
        f"A key during a build of {_BUILT_CRATE_COUNT} of them", list(_time_keys_during_build(directory, env))
    )
    yield _create_key_row(f"A key in a log of {_LOG_LINE_COUNT:,} lines", list(_time_keys_in_log(directory, env)))


def _create_key_row(title: str, samples: list[Sample]) -> Row:
    fraction = sum(sample.seconds <= _KEY_GOAL_SECONDS for sample in samples) / len(samples)
    return Row(
        title,
        Timing.from_samples(samples),
        goal_seconds=_KEY_GOAL_SECONDS,
        remark=f"{fraction:.0%} of keys within the goal",
    )


def _time_first_paint(directory: Path, env: dict[str, str]) -> Sample:
    start_time = time.perf_counter()
    with PseudoTerminal([COMMAND], directory, env) as terminal:
        terminal.wait_for_text("effect-020")
        return Sample(time.perf_counter() - start_time)


def _time_key(terminal: PseudoTerminal, key: str, expected_text: str) -> Sample:
    terminal.read_for_duration(_KEY_INTERVAL_SECONDS)
    start_time = time.perf_counter()
    terminal.send_keys(key)
    terminal.wait_for_text(expected_text)
    return Sample(time.perf_counter() - start_time)


def _time_keys_during_build(directory: Path, env: dict[str, str]) -> Iterator[Sample]:
    """Each key selects another crate. Its latency ends when that crate's details are drawn."""
    with PseudoTerminal([COMMAND], directory, env) as terminal:
        terminal.wait_for_text("effect-020")
        terminal.send_keys("g" + " " * _BUILT_CRATE_COUNT + "b")
        terminal.wait_for_text("building")
        for key, crate_index in itertools.cycle((("k", _BUILT_CRATE_COUNT - 1), ("j", _BUILT_CRATE_COUNT))):
            yield _time_key(terminal, key, f"effect-{crate_index:03} · 0.1.0")
            if "\x1b]2;✓" in terminal.output:
                return
            if "\x1b]2;✗" in terminal.output:
                raise RuntimeError("the build failed")


def _time_keys_in_log(directory: Path, env: dict[str, str]) -> Iterator[Sample]:
    with PseudoTerminal([sys.executable, "-c", _LONG_LOG_SCRIPT], directory, env) as terminal:
        terminal.wait_for_text("effect-020")
        terminal.send_keys("7")
        terminal.wait_for_text(f"Line {_LOG_LINE_COUNT} of")
        for _ in range(10):
            for key, line in (("k", _LOG_LINE_COUNT - 1), ("g", 1), ("j", 2), ("G", _LOG_LINE_COUNT)):
                yield _time_key(terminal, key, f"Line {line} of")
