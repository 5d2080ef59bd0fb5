"""Links a variant of the demo from its base module, as a picker in the app does."""

from collections.abc import Iterator

from benchmarks.harness import BenchmarkContext, Row, collect_samples, time_call
from benchmarks.large_module import build_demo
from rgpu_core import Job, targets
from rgpu_core.link.linker import Linker
from rgpu_core.settings.model import LinkOptions


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    build = build_demo(context.directory / "demo")
    options = LinkOptions(target=targets.VULKAN_1_1, capabilities=frozenset({"Int64"}))
    (base_module,) = build.base_modules
    data = base_module.path.read_bytes()

    def link_variant() -> None:
        (module,) = Linker(data, build.crate.name, base_module).link(options, build.tools, Job())
        if not (module.optimized and module.validated):
            raise RuntimeError(f"the module was not optimized and validated: {module.notes}")

    link_variant()
    timing = collect_samples(3 * context.run_count, lambda: time_call(link_variant))
    yield Row("Link a variant of the demo", timing, goal_seconds=0.05, remark="parse, rewrite, spirv-opt, spirv-val")
