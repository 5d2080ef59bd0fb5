"""Compares a cold build of 150 small shader crates, with mixed capabilities, with cargo-gpu."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import TOOLCHAIN, BenchmarkContext, Row, Sample, Timing, time_process
from benchmarks.peer import prepare_peer, prepare_rgpu, require_same_entry_points
from benchmarks.workspaces import write_workspace

CRATE_COUNT = 150


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    if context.quick:
        return
    rgpu = prepare_rgpu(write_workspace(context.directory / "rgpu", CRATE_COUNT + 2), context.directory / "cache")
    # This writes a working Cargo.lock, which cargo-gpu also requires.
    time_process([rgpu.command[0], "install", "--toolchain", TOOLCHAIN], rgpu.root, rgpu.env)
    peer = prepare_peer(shutil.copytree(rgpu.root, context.directory / "peer"))
    rgpu_sample = rgpu.build()

    def read_settings(crate: Path) -> str:
        return (crate / "Cargo.toml").read_text(encoding="utf-8").partition("rust-gpu.build")[2]

    # Sorting by settings minimizes how often cargo-gpu rebuilds `core`.
    samples = []
    for crate in sorted(peer.root.glob("shaders/*/*"), key=read_settings):
        directory = str(crate.relative_to(peer.root))
        samples.append(peer.build("--shader-crate", directory))
        require_same_entry_points(
            rgpu.validate_entry_points(directory, subdirectory=crate.name), peer.validate_entry_points(directory)
        )
    total = Sample(sum(sample.seconds for sample in samples), max(sample.peak_bytes for sample in samples))
    yield Row(
        f"{len(samples)} small crates from cold",
        Timing.from_samples([rgpu_sample]),
        Timing.from_samples([total]),
        goal_ratio=8,
    )
