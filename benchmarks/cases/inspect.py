"""Times `inspect` and the disassembly on a generated module of 1.5 MB."""

from collections.abc import Iterator

from benchmarks.harness import COMMAND, BenchmarkContext, Row, collect_samples, time_call, time_process
from benchmarks.large_module import build_demo, create_large_module
from rgpu_core.build.module_files import read_source_map
from rgpu_core.inspect.disassembly import Disassembly

MODULE_BYTES = 1_500_000


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    (demo,) = build_demo(context.directory / "demo").modules
    module = create_large_module(demo.data, MODULE_BYTES)
    path = context.directory / module.name
    path.write_bytes(module.to_bytes())
    remark = f"{module.byte_size / 1e6:.1f} MB, {len(module.instructions):,} instructions"
    timing = collect_samples(context.run_count, lambda: time_process([COMMAND, "inspect", path, "--json"]))
    yield Row("`inspect` a large module", timing, goal_seconds=0.5, goal_peak_bytes=200_000_000, remark=remark)

    def render_screen() -> Disassembly:
        disassembly = Disassembly(read_source_map(path))
        for line_index in range(len(disassembly) // 2, len(disassembly) // 2 + 50):
            disassembly.get_line(line_index)
        return disassembly

    timing = collect_samples(context.run_count, lambda: time_call(render_screen))
    yield Row("Open its disassembly and show 50 lines", timing)
    timing = collect_samples(context.run_count, lambda: time_call(lambda: render_screen().search_text("no match")))
    yield Row("Open it and search every line", timing)
