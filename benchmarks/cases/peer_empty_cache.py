"""Compares the time from an empty cache to the first module with cargo-gpu. The toolchain and sources are present."""

from collections.abc import Iterator

from benchmarks.harness import COMMAND, TOOLCHAIN, BenchmarkContext, Row, Sample, Timing
from benchmarks.peer import ToolUnderTest, build_peer_backend, install_compiler, prepare_peer, require_same_entry_points
from rgpu_core.demo.workspace import write_demo


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    if context.quick:
        return
    install_compiler()
    command = [COMMAND, "build", "--yes", "--toolchain", TOOLCHAIN]
    rgpu = ToolUnderTest(
        write_demo(context.directory / "rgpu"), command, {"RGPU_CACHE_DIR": str(context.directory / "cache")}
    )
    rgpu_sample = rgpu.build()

    backend = build_peer_backend(context.directory)
    peer = prepare_peer(write_demo(context.directory / "peer"))
    shader = peer.build("--shader-crate", "shaders", "--capabilities=Int64")
    require_same_entry_points(rgpu.validate_entry_points("shaders"), peer.validate_entry_points("shaders"))
    total = Sample(backend.seconds + shader.seconds, max(backend.peak_bytes, shader.peak_bytes))
    yield Row(
        "Empty cache to first module", Timing.from_samples([rgpu_sample]), Timing.from_samples([total]), goal_ratio=2.5
    )
