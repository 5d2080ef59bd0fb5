"""Times the driver statistics of the demo on four GPUs, and of 86 entry points on one."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from benchmarks.harness import (
    RUST_GPU_VERSION,
    TOOLCHAIN,
    BenchmarkContext,
    Row,
    Sample,
    Timing,
    collect_samples,
    time_call,
)
from benchmarks.large_module import build_demo
from rgpu_core import Job, Overrides, VariantBuild, Workbench, measure_statistics, read_context
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.devices.gpu_models import DEFAULT_GPUS
from rgpu_core.link.linker import Linker
from rgpu_tui.formatting import format_count

ENTRY_POINT_COUNT = 86
_MANIFEST = f"""\
[package]
name = "many-kernels"
version = "0.1.0"
edition = "2021"

[lib]
crate-type = ["dylib"]

[dependencies]
spirv-std = "={RUST_GPU_VERSION}"

[workspace]
"""
_HEADER = """\
#![no_std]
#![allow(unexpected_cfgs)]

use spirv_std::glam::{Mat3, Quat, UVec3, Vec3, Vec4};
use spirv_std::spirv;
"""
_KERNEL = """
#[spirv(compute(threads(64)))]
pub fn integrate_NUMBER(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] bodies: &mut [Vec4],
) {
    let index = id.x as usize * 2;
    let (mut position, mut rotation) = (bodies[index].truncate(), Quat::from_vec4(bodies[index + 1]));
    let mut step_count = 0;
    while step_count < NUMBER + 40 {
        let inertia = Mat3::from_quat(rotation) * Mat3::from_diagonal(position.abs() + NUMBER.5);
        let spin = inertia.inverse() * position.cross(Vec3::Y);
        rotation = (Quat::from_scaled_axis(spin) * rotation).normalize();
        position += rotation * spin.clamp_length_max(2.0);
        step_count += 1;
    }
    (bodies[index], bodies[index + 1]) = (position.extend(1.0), Vec4::from(rotation));
}
"""


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    demo = build_demo(context.directory / "demo")
    # This installs Mesa if it is missing.
    measure_statistics([demo], DEFAULT_GPUS, job=Job(consent=True))
    cache_directory = context.directory / "cache"
    cache_directory.mkdir()
    (cache_directory / CacheKind.TOOLS).symlink_to(CacheStore(read_context()).get_directory(CacheKind.TOOLS))
    job = Job(context=replace(read_context(), cache_directory=cache_directory))

    def time_statistics(build: VariantBuild, gpus: Sequence[str], *, is_cached: bool = False) -> Sample:
        def measure_build() -> None:
            (results,) = measure_statistics([build], gpus, job=job)
            if errors := [result.message for result in results if result.status != "ok"]:
                raise RuntimeError(f"entry points without statistics: {errors}")

        if not is_cached:
            shutil.rmtree(cache_directory / CacheKind.STATISTICS, ignore_errors=True)
        return time_call(measure_build)

    timing = collect_samples(context.run_count, lambda: time_statistics(demo, DEFAULT_GPUS))
    yield Row("Statistics of the demo on four GPUs", timing, goal_seconds=1)
    timing = collect_samples(context.run_count, lambda: time_statistics(demo, DEFAULT_GPUS, is_cached=True))
    yield Row("The same from the cache", timing, goal_seconds=0.2)

    workbench, run_count = _create_many_kernels(context.directory / "many"), 1 if context.quick else 3
    for is_split in (True, False):
        result = workbench.build(overrides=Overrides(multimodule=is_split), write=False, job=Job(consent=True))
        result.raise_for_errors()
        (build,) = result.variants
        link_timing = Timing.from_samples(time_call(partial(_link_variant, build)) for _ in range(run_count))
        for gpu in DEFAULT_GPUS:
            timing = Timing.from_samples(time_statistics(build, [gpu]) for _ in range(run_count))
            title, remark = (
                f"Statistics of {ENTRY_POINT_COUNT} entry points on {gpu}",
                format_count(len(build.modules), "module"),
            )
            yield Row(title, timing, link_timing, "their link", goal_ratio=1, remark=remark)


def _link_variant(build: VariantBuild) -> None:
    (base_module,) = build.base_modules
    Linker(base_module.path.read_bytes(), build.crate.name, base_module).link(build.variant.link, build.tools, Job())


def _create_many_kernels(directory: Path) -> Workbench:
    (directory / "src").mkdir(parents=True)
    kernels = (_KERNEL.replace("NUMBER", str(number)) for number in range(ENTRY_POINT_COUNT))
    (directory / "Cargo.toml").write_text(_MANIFEST, encoding="utf-8")
    (directory / "src/lib.rs").write_text(_HEADER + "".join(kernels), encoding="utf-8")
    return Workbench(directory, toolchain=TOOLCHAIN)
