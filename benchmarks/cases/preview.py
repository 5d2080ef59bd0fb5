"""Times the preview of a ray marcher in a 120x36 pseudo-terminal, on lavapipe."""

import itertools
import re
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import COMMAND, RUST_GPU_VERSION, TOOLCHAIN, BenchmarkContext, Row, Sample, Timing, time_call
from benchmarks.terminal import PseudoTerminal
from rgpu_core import Job, Workbench, get_lavapipe_environment

_EXTRA_GOAL_SECONDS = 0.3
_FRAME_GOAL_SECONDS = 1 / 20
_KEY_GOAL_SECONDS = 0.05
_KEY_COUNT = 40
_SHIFT_LEFT, _SHIFT_RIGHT = "\x1b[1;2D", "\x1b[1;2C"
# Lets the instrumented compile, which follows each save, finish.
_SETTLE_SECONDS = 1.5

_MANIFEST = f"""\
[package]
name = "spheres"
version = "0.1.0"
edition = "2024"

[dependencies]
spirv-std = "={RUST_GPU_VERSION}"

[lints.rust]
unexpected_cfgs = "allow"

[workspace]
"""
_SOURCE = """\
#![no_std]

use spirv_std::glam::{Vec3, Vec4, vec3, vec4};
use spirv_std::spirv;

#[repr(C)]
pub struct Constants {
    width: f32,
    height: f32,
    time: f32,
}

#[spirv(fragment)]
pub fn main_fs(#[spirv(frag_coord)] pixel: Vec4, #[spirv(push_constant)] constants: &Constants, color: &mut Vec4) {
    let ray = vec3(pixel.x - constants.width / 2.0, pixel.y - constants.height / 2.0, constants.height).normalize();
    let mut point = vec3(0.3, 0.1, 1.0) * constants.time;
    for _ in 0..64 {
        point += ray * ((point - point.floor() - Vec3::splat(0.5)).length() - 0.25);
    }
    // The benchmark waits for this color, which each edit changes.
    *color = if pixel.y < 2.0 { MARKER } else { (point - point.floor()).extend(1.0) };
}
"""
# Each marker, with its escape sequence.
_MARKERS = (("vec4(1.0, 0.0, 0.0, 1.0)", "255;000;000"), ("vec4(0.0, 1.0, 0.0, 1.0)", "000;255;000"))


class _Crate:
    def __init__(self, directory: Path) -> None:
        self.directory, self._edit_indices = directory, itertools.count()
        (directory / "src").mkdir(parents=True)
        (directory / "Cargo.toml").write_text(_MANIFEST)
        self.save_edit()

    def save_edit(self) -> str:
        """Return the escape sequence that the new image contains."""
        index = next(self._edit_indices)
        marker, channels = _MARKERS[index % len(_MARKERS)]
        # The radius makes each module new, so that no cache has it.
        source = _SOURCE.replace("MARKER", marker).replace("0.25", f"{0.25 + index / 1000}")
        (self.directory / "src/lib.rs").write_text(source)
        return f"38;2;{channels};48;2;{channels}m"


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    crate, job = _Crate(context.directory / "spheres"), Job(consent=True)
    workbench = Workbench(crate.directory, toolchain=TOOLCHAIN)
    workbench.build(job=job).raise_for_errors()

    def time_build() -> Sample:
        crate.save_edit()
        return time_call(lambda: workbench.build(write=False, job=job).raise_for_errors())

    env = {"XDG_STATE_HOME": str(context.directory / "state"), "RGPU_TOOLCHAIN": TOOLCHAIN, "COLORTERM": "truecolor"}
    build_timing = Timing.from_samples(time_build() for _ in range(context.run_count))
    with PseudoTerminal([COMMAND], crate.directory, env | get_lavapipe_environment(job)) as terminal:
        terminal.wait_for_text("spheres · 0.1.0")
        terminal.send_keys("P")
        terminal.wait_for_text("fps")
        save_timing = Timing.from_samples(_time_save(terminal, crate) for _ in range(context.run_count))
        frame_timing = Timing.from_samples(_time_frames(terminal) for _ in range(context.run_count))
        key_timing = Timing.from_samples(_time_keys(terminal))
    goal_seconds = build_timing.median + _EXTRA_GOAL_SECONDS
    yield Row("From a save to the new image", save_timing, build_timing, "the build alone", goal_seconds=goal_seconds)
    remark = f"{1 / frame_timing.median:.0f} frames a second"
    yield Row("A frame of the preview", frame_timing, goal_seconds=_FRAME_GOAL_SECONDS, remark=remark)
    yield Row("A key while the preview plays", key_timing, goal_seconds=_KEY_GOAL_SECONDS)


def _read_until(terminal: PseudoTerminal, sequence: str) -> None:
    terminal.output, deadline = "", time.monotonic() + 60
    while sequence not in terminal.output:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{sequence!r} was not drawn")
        terminal.read_for_duration(0.002)


def _time_save(terminal: PseudoTerminal, crate: _Crate) -> Sample:
    terminal.read_for_duration(_SETTLE_SECONDS)
    return time_call(lambda: _read_until(terminal, crate.save_edit()))


def _time_frames(terminal: PseudoTerminal) -> Sample:
    """Return the mean interval over one second. Each frame redraws the clock with a new time."""
    terminal.output = ""
    terminal.read_for_duration(1)
    return Sample(1 / len(set(re.findall(r"▶ [\d.]+ s", terminal.output))))


def _time_keys(terminal: PseudoTerminal) -> Iterator[Sample]:
    """Each key moves the cursor by a pixel. Its latency ends when the details show that pixel."""
    terminal.send_keys(_SHIFT_RIGHT)
    _read_until(terminal, "linear")
    start_x = int(re.findall(r"pixel (\d+),", terminal.output)[-1])
    for index in range(_KEY_COUNT):
        key, x = (_SHIFT_RIGHT, start_x) if index % 2 else (_SHIFT_LEFT, start_x - 1)
        terminal.read_for_duration(0.05)
        start_time = time.perf_counter()
        terminal.send_keys(key)
        _read_until(terminal, f"pixel {x},")
        yield Sample(time.perf_counter() - start_time)
