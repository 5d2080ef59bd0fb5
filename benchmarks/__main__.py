"""Runs the cases, and prints their rows as a Markdown table."""

import argparse
import compileall
import importlib
import os
import pkgutil
import platform
import tempfile
from pathlib import Path

from benchmarks import cases
from benchmarks.harness import REPOSITORY, BenchmarkContext, Row, Timing
from rgpu_tui.formatting import format_duration, format_size


def _format_timing(timing: Timing) -> str:
    spread = f" ({format_duration(timing.fastest)} to {format_duration(timing.slowest)}, {timing.run_count} runs)" * (
        timing.run_count > 1
    )
    return format_duration(timing.median) + spread + f", {format_size(timing.peak_bytes)}" * bool(timing.peak_bytes)


def _format_row(row: Row) -> str:
    goals = [
        row.goal_ratio and f"{row.goal_ratio:.3g}x",
        row.goal_seconds and format_duration(row.goal_seconds),
        row.goal_peak_bytes and format_size(row.goal_peak_bytes),
    ]
    cells = (
        row.title + f" ({row.remark})" * bool(row.remark),
        _format_timing(row.timing),
        f"{row.baseline_name}: {_format_timing(row.baseline)}" if row.baseline else "",
        f"{row.ratio:.3g}x" if row.ratio else "",
        ", ".join(goal for goal in goals if goal),
        {True: "met", False: "missed", None: ""}[row.meets_goal],
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    parser = argparse.ArgumentParser(prog="benchmark", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--quick", action="store_true", help="fewer runs, and no case that takes many minutes")
    arguments = parser.parse_args()
    if unknown_cases := set(arguments.cases) - set(names):
        parser.error(f"no such case: {', '.join(sorted(unknown_cases))}")

    # Precompile as an installation does, so that no sample includes bytecode compilation.
    for package in ("rgpu_core", "rgpu_tui"):
        compileall.compile_dir(REPOSITORY / package, quiet=1)
    host = f"{platform.system()} {platform.machine()}"
    print(f"{host}, {os.process_cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Work | rgpu-tui | Baseline | Ratio | Goal | |\n|---|---|---|---|---|---|", flush=True)
    for name in arguments.cases or names:
        with tempfile.TemporaryDirectory(prefix="rgpu-bench-") as directory:
            for row in importlib.import_module(f"benchmarks.cases.{name}").run_case(
                BenchmarkContext(Path(directory), arguments.quick)
            ):
                print(_format_row(row), flush=True)


main()
