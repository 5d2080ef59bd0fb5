"""Times the scan of a large workspace, and of one with ten times as many crates, and the rescan after an edit."""

import time
from collections.abc import Iterator

from benchmarks.harness import COMMAND, BenchmarkContext, Row, Sample, Timing, collect_samples, time_call, time_process
from benchmarks.workspaces import write_workspace
from rgpu_core import Workbench


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    for crate_count, goal_seconds in ((150, 0.3), (1500, 3.0)):
        workbench = Workbench(write_workspace(context.directory / str(crate_count), crate_count))
        entry_point_counts = [len(crate.entry_points) for crate in workbench.scan().crates if crate.in_default_build]
        if entry_point_counts != [3] * (crate_count - 2):
            raise RuntimeError(f"the scan of {workbench.start} reports the wrong entry points")
        timing = collect_samples(
            context.run_count, lambda workbench=workbench: time_call(Workbench(workbench.start).scan)
        )
        yield Row(f"Scan {crate_count:,} crates", timing, goal_seconds=goal_seconds)
        edit_timing = Timing.from_samples(_time_edits(workbench, context.run_count))
        yield Row(f"Detect an edit and rescan {crate_count:,} crates", edit_timing, remark="CPU time")
    command = [COMMAND, "-C", context.directory / "150", "scan", "--json"]
    timing = collect_samples(context.run_count, lambda: time_process(command))
    yield Row("`scan --json` on 150 crates", timing, remark="including start-up")


def _time_edits(workbench: Workbench, run_count: int) -> Iterator[Sample]:
    crate, changes = workbench.scan().get_crate("effect-000"), workbench.watch()
    source_path = crate.path / "src/lib.rs"
    next(changes)
    for edit_count in range(1, run_count + 1):
        source_path.write_bytes(b"\n" + source_path.read_bytes())
        start_time = time.process_time()
        next(changes)
        workspace = workbench.scan()
        yield Sample(time.process_time() - start_time)
        location = workspace.get_crate(crate.name).entry_points[0].location
        if location.line != crate.entry_points[0].location.line + edit_count:
            raise RuntimeError(f"the rescan of {source_path} reports a stale location")
