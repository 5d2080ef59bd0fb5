"""Times the polyfill pass, and polyfilled kernels on the default Vulkan device.

To use a GPU on a machine without the compiler:

    python -m benchmarks.cases.polyfills FILE    # with the compiler: writes the modules to FILE
    python -m benchmarks.cases.polyfills FILE    # on that machine, with FILE present: times them
"""

import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from benchmarks.harness import TOOLCHAIN, BenchmarkContext, Row, Sample, Timing, collect_samples, time_call
from benchmarks.large_module import copy_function
from benchmarks.long_function import write_long_functions
from rgpu_core import Job, Overrides, Workbench
from rgpu_core.demo.prebuilt import PREBUILT_MODULE_PATH
from rgpu_core.gpu.devices import find_device
from rgpu_core.gpu.model import Dispatch
from rgpu_core.gpu.runner import run_dispatches
from rgpu_core.link.analysis.reachability import Reachability
from rgpu_core.link.linker import Linker
from rgpu_core.link.passes.prune import prune_module
from rgpu_core.link.passes.strip_debug_info import strip_debug_info
from rgpu_core.link.polyfill.lower import apply_polyfills
from rgpu_core.settings.model import POLYFILLS
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module, compute_byte_size

KERNELS = Path(__file__).resolve().parents[1] / "polyfill_kernels"
# Each entry point's title, and the buffer bytes per invocation.
KERNEL_DESCRIPTIONS = {
    "hash_once": ("SplitMix64, once for each element", 8),
    "hash": ("SplitMix64, 1,024 times in registers", 8),
    "add": ("64-bit add", 8),
    "multiply": ("64-bit multiply", 8),
    "divide": ("64-bit divide", 8),
    "bytes": ("Load and store one u8", 1),
}
LOWERINGS = ("portable", "wide")
# By entry point, then by lowering or "native".
Modules = dict[str, dict[str, bytes]]


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    yield from _measure_pass(context)
    yield _measure_long_function(context)
    yield from measure_kernels(build_kernels(context.directory), context.run_count)


def _measure_pass(context: BenchmarkContext) -> Iterator[Row]:
    stripped_index = ModuleIndex(strip_debug_info(ModuleIndex(Module.from_file(PREBUILT_MODULE_PATH)), "none"))
    demo = prune_module(Reachability(stripped_index), stripped_index.entry_points, keep_interface=False)

    def time_pass(module: Module) -> Timing:
        def lower_module() -> None:
            if apply_polyfills(ModuleIndex(module), POLYFILLS, wide_instructions=False, base_module=None) is module:
                raise RuntimeError(f"the module uses none of the polyfilled types {sorted(POLYFILLS)}")

        return collect_samples(context.run_count, lambda: time_call(lower_module))

    yield Row("Polyfill the demo", time_pass(demo), goal_seconds=0.05, remark="the pass only, all three widths")
    small, large = (time_pass(_replicate_int64_code(ModuleIndex(demo), size)) for size in (150_000, 1_500_000))
    # A factor of 12 for 10 times the size tolerates noise, but not quadratic growth.
    yield Row("Polyfill 1.5 MB", large, small, "150 KB", goal_ratio=1 / 12, remark="copies of the demo's 64-bit code")


def _measure_long_function(context: BenchmarkContext) -> Row:
    line_counts, job = (100, 1000), Job(consent=True)
    workbench = Workbench(write_long_functions(context.directory / "long", line_counts), toolchain=TOOLCHAIN)
    result = workbench.build(overrides=Overrides(capabilities=("auto",)), write=False, job=job)
    result.raise_for_errors()
    (build,) = result.variants
    (base_module,) = build.base_modules

    def link_function(line_count: int) -> None:
        entry_points = (f"lines_{line_count}",)
        options = replace(build.variant.link, polyfills=frozenset({"int64"}), entry_points=entry_points)
        (module,) = Linker(base_module.path.read_bytes(), build.crate.name, base_module).link(options, build.tools, job)
        if not (module.optimized and module.validated):
            raise RuntimeError(f"the module was not optimized and validated: {module.notes}")

    run_count = 1 if context.quick else 3
    short_timing, long_timing = (
        collect_samples(run_count, partial(time_call, partial(link_function, n))) for n in line_counts
    )
    remark = "one function, with a division on each line"
    return Row(
        "Link 1,000 lines of polyfilled `u64`", long_timing, short_timing, "100 lines", goal_ratio=1 / 12, remark=remark
    )


def _replicate_int64_code(index: ModuleIndex, byte_count: int) -> Module:
    builder = ModuleBuilder(index)
    int64_types = {key for key, declaration in index.globals.items() if declaration[:3] == (Op.TypeInt, key, 64)}
    multiplications = {(Op.IMul, type_id) for type_id in int64_types}
    functions = [
        function
        for function in index.sections.functions
        if any(instruction[:2] in multiplications for instruction in function)
    ]
    for _ in range(byte_count // sum(map(compute_byte_size, functions))):
        for function in functions:
            copy_function(function, index, builder)
    return builder.build_module()


def build_kernels(directory: Path) -> Modules:
    workbench, modules = Workbench(shutil.copytree(KERNELS, directory / "kernels"), toolchain=TOOLCHAIN), Modules()
    for lowering in ("native", *LOWERINGS):
        polyfills = () if lowering == "native" else tuple(POLYFILLS)
        overrides = Overrides(
            capabilities=("auto",), multimodule=True, polyfills=polyfills, wide_instructions=lowering == "wide"
        )
        result = workbench.build(overrides=overrides, write=False, job=Job(consent=True))
        result.raise_for_errors()
        for module in result.modules:
            modules.setdefault(module.name, {})[lowering] = module.data
    return modules


def measure_kernels(modules: Modules, run_count: int) -> Iterator[Row]:
    job = Job(consent=True)
    device = find_device(job)
    invocation_count = 1 << (14 if device.kind == "cpu" else 23)
    for name, (title, size) in KERNEL_DESCRIPTIONS.items():
        buffers = {(0, 0): random.Random(name).randbytes(size * invocation_count)}
        dispatches = [
            Dispatch(
                module=data,
                entry_point=name,
                buffers=buffers,
                workgroups=(invocation_count // 256, 1, 1),
                timed_run_count=run_count,
            )
            for data in (modules[name][lowering] for lowering in ("native", *LOWERINGS))
        ]
        results = run_dispatches(device, dispatches, job)
        if any(not result.ok or result.buffers != results[0].buffers for result in results):
            raise RuntimeError(f"{name}: the variants failed or differ: {[result.message for result in results]}")
        native, *polyfilled_timings = (Timing.from_samples(map(Sample, result.seconds)) for result in results)
        # The goal applies only to GPUs, because a CPU has 64-bit registers.
        goal = 1 / 1.5 if name.startswith("hash") and device.kind != "cpu" else None
        for lowering, timing in zip(LOWERINGS, polyfilled_timings, strict=True):
            yield Row(title, timing, native, "native", goal_ratio=goal, remark=f"{lowering}, on {device.name}")


def main(file: Path) -> None:
    if not file.exists():
        with tempfile.TemporaryDirectory() as directory:
            file.write_bytes(msgspec.msgpack.encode(build_kernels(Path(directory))))
        return
    for row in measure_kernels(msgspec.msgpack.decode(file.read_bytes(), type=Modules), run_count=21):
        timing = row.timing
        spread = f"{timing.fastest * 1e3:.3f} to {timing.slowest * 1e3:.3f}"
        print(
            f"{row.title} ({row.remark}): {timing.median * 1e3:.3f} ms ({spread}), {1 / (row.ratio or 1):.2f} of native"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
