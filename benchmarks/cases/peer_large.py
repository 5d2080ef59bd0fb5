"""Compares an edit of a large published crate, with one module per entry point, with cargo-gpu."""

import shutil
from collections.abc import Iterator

from benchmarks.harness import ALPHA_VERSION, RUST_GPU_VERSION, BenchmarkContext, Row, Sample, Timing
from benchmarks.peer import ToolUnderTest, prepare_peer, prepare_rgpu, require_same_entry_points, unpack_published_crate

FLAGS = ("--multimodule",)
SOURCE, LINE = "src_rbd_shaders/dynamics/warmstart.rs", "let dist_threshold = {}.0e-1;"
EDIT_COUNT = 3


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    # This crate requires the alpha release.
    if context.quick or RUST_GPU_VERSION != ALPHA_VERSION:
        return
    source = unpack_published_crate("nexus_rbd_shaders3d", "0.5.0", context.directory)
    rgpu = prepare_rgpu(shutil.copytree(source, context.directory / "rgpu"), context.directory / "cache")
    peer = prepare_peer(shutil.copytree(source, context.directory / "peer"))
    for tool in (rgpu, peer):
        tool.build(*FLAGS)

    def time_edit(tool: ToolUnderTest, index: int) -> Sample:
        previous_modules = [path.read_bytes() for path in sorted(tool.output.glob("*.spv"))]
        tool.replace_text(SOURCE, LINE.format(index + 1), LINE.format(index + 2))
        sample = tool.build(*FLAGS)
        if previous_modules == [path.read_bytes() for path in sorted(tool.output.glob("*.spv"))]:
            raise RuntimeError(f"editing {SOURCE} changed no module in {tool.output}")
        return sample

    timings = [Timing.from_samples(time_edit(tool, index) for index in range(EDIT_COUNT)) for tool in (rgpu, peer)]
    require_same_entry_points(entry_points := rgpu.validate_entry_points(), peer.validate_entry_points())
    title = f"One-line edit of nexus_rbd_shaders3d 0.5.0, split into {len(entry_points)} modules"
    yield Row(title, *timings, goal_ratio=3, goal_peak_bytes=timings[1].peak_bytes // 2)
