"""Measures the cost of each float repair on a Vulkan device. Usage: python -m benchmarks.floats [GPU_NAME]"""

import random
import statistics
import struct
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from rgpu_core.base.job import Job
from rgpu_core.compile.model import BaseModule
from rgpu_core.compile.rust.compiler import compile_requests
from rgpu_core.compile.rust.request import CompileRequest
from rgpu_core.gpu.devices import find_device
from rgpu_core.gpu.model import Dispatch
from rgpu_core.gpu.runner import run_dispatches
from rgpu_core.link.linker import Linker
from rgpu_core.settings.model import LinkOptions, Variant
from rgpu_core.spirv.targets import DEFAULT_TARGET
from rgpu_core.toolchain.provision import provision_compiler
from rgpu_core.toolchain.spirv_tools import ensure_spirv_tools
from rgpu_core.workspace.scan import scan_workspace

# `x` is from -8 to 8, `y` from 0.5 to 4, and `n` from 1 to 8. The first expression measures the loop itself.
EXPRESSIONS = (
    *("x", "x.round()", "x.powi(2)", "x.powi(5)", "x.powi(n)", "y.powf(2.2)", "(x + 9.0).powf(y)", "x.cbrt()"),
    *("x % 2.0", "x % 3.0", "x % y", "(x * 1e6) % y", "x.atan2(y)", "x.exp_m1()", "(x + 8.0).ln_1p()", "x.sinh()"),
    *("x.cosh()", "x.tanh()", "x.asinh()", "(x + 10.0).acosh()", "(x * 0.1).atanh()", "x.min(y)"),
    *("if x.is_nan() { y } else { x }", "if x.is_finite() { x } else { y }", "x as i32 as f32", "x as u32 as f32"),
)
# The period of the scene is the divisor of two `%` in each step.
RAY_MARCHERS = {f"ray marcher, period {period}": f"shade_pixel::<{period}>(id.x, inputs[0].y)" for period in (4, 3)}
INVOCATION_COUNT, ITERATION_COUNT = 1920 * 1080, 256

_MANIFEST = """
package = { name = "float-costs", version = "0.1.0", edition = "2021" }
dependencies.spirv-std = "=0.11.0"
workspace = {}
"""
_KERNEL_TEMPLATE = """
#[spirv(compute(threads(64)))]
pub fn kernel_{index}(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] inputs: &[Vec4; 1024],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] results: &mut [f32; 1024],
) {{
    let input = inputs[id.x as usize % 1024];
    results[id.x as usize % 1024] = {{ {body} }};
}}
"""
_LOOP_TEMPLATE = """
let (mut x, mut y, n, mut sum) = (input.x, input.y, input.z as i32, 0.0);
for _ in 0..{count} {{ sum += {expression}; x += input.w; y += input.w; }}
sum + y
"""
_LIBRARY = """
#![no_std]
#![allow(warnings)]
use spirv_std::{glam::*, num_traits::Float, spirv};

fn measure_scene<const PERIOD: u32>(point: Vec3) -> f32 {
    let cell = point.xz().rem_euclid(Vec2::splat(PERIOD as f32)) - PERIOD as f32 / 2.0;
    let height = 1.0 + 0.3 * ((point.x / PERIOD as f32 - 0.5).round() * 1.7).sin();
    let local = vec3(cell.x, point.y - height, cell.y);
    let ring = ((cell.length() - 0.8).powi(2) + local.y.powi(2)).sqrt() - 0.15;
    let corner = local.abs() - 0.35;
    let cube = corner.max(Vec3::ZERO).length() + corner.x.max(corner.y).max(corner.z).min(0.0) - 0.05;
    ring.min(cube).min(point.y)
}

fn shade_pixel<const PERIOD: u32>(pixel: u32, time: f32) -> f32 {
    let direction = vec3((pixel % 1920) as f32 - 960.0, 200.0 - (pixel / 1920) as f32, 1080.0).normalize();
    let (origin, mut distance) = (vec3(time, 3.0, 0.0), 0.0);
    for _ in 0..128 {
        let step = measure_scene::<PERIOD>(origin + direction * distance);
        if step < 0.001 || distance > 60.0 { break; }
        distance += step;
    }
    let point = origin + direction * distance;
    let sample = |axis: Vec3| measure_scene::<PERIOD>(point + axis * 0.001);
    let normal = (vec3(sample(Vec3::X), sample(Vec3::Y), sample(Vec3::Z)) - sample(Vec3::ZERO)).normalize_or_zero();
    let light = vec3(0.48, 0.8, -0.36);
    let specular = direction.reflect(normal).dot(light).max(0.0).powf(32.0 + time);
    let albedo = 0.6 + 0.1 * normal.z.atan2(normal.x) + 0.1 * (point.y % 0.3);
    let fog = -(-0.03 * distance).exp_m1();
    (albedo * normal.dot(light).max(0.0) + specular + fog).tanh().powf(1.0 / 2.2)
}
"""


def create_dispatches(directory: Path, job: Job) -> dict[tuple[str, bool], Dispatch]:
    """Return a dispatch for each expression, without and with the repairs."""
    bodies = {code: _LOOP_TEMPLATE.format(count=ITERATION_COUNT, expression=code) for code in EXPRESSIONS}
    bodies |= RAY_MARCHERS
    kernels = (_KERNEL_TEMPLATE.format(index=index, body=body) for index, body in enumerate(bodies.values()))
    (directory / "src").mkdir(exist_ok=True)
    (directory / "Cargo.toml").write_text(_MANIFEST)
    (directory / "src" / "lib.rs").write_text(_LIBRARY + "".join(kernels))
    (crate,) = scan_workspace(directory, job.context).crates
    compiler, tools, uniform = provision_compiler(crate, job), ensure_spirv_tools(job), random.Random(1).uniform
    rows = (struct.pack("<4f", uniform(-8, 8), uniform(0.5, 4), uniform(1, 9), 1e-4) for _ in range(1024))
    buffers, workgroups, dispatches = {(0, 0): b"".join(rows), (0, 1): bytes(4096)}, (INVOCATION_COUNT // 64, 1, 1), {}
    for repair in (False, True):
        options = LinkOptions(target=DEFAULT_TARGET, auto=True, multimodule=True, repair=repair)
        request = CompileRequest(crate, Variant(link=options), compiler, job.context)
        base_module = compile_requests([request], job)[request].output
        assert isinstance(base_module, BaseModule), base_module
        for module in Linker(base_module.path.read_bytes(), crate.name, base_module).link(options, tools, job):
            name = module.entry_points[0].name
            dispatches[list(bodies)[int(name.removeprefix("kernel_"))], repair] = Dispatch(
                module=module.data, entry_point=name, buffers=buffers, workgroups=workgroups, timed_run_count=41
            )
    return dispatches


def print_costs(seconds: Mapping[tuple[str, bool], Sequence[float]]) -> None:
    print("| Expression | rust-gpu, µs | Repaired, µs | Change |\n|---|---|---|---|")
    for name in (*EXPRESSIONS, *RAY_MARCHERS):
        before, after = (statistics.median(seconds[name, repair]) * 1e6 for repair in (False, True))
        print(f"| `{name}` | {before:.0f} | {after:.0f} | {after / before - 1:+.0%} |")


def main() -> None:
    job = Job(consent=True)
    device = find_device(job, next(iter(sys.argv[1:]), None))
    with tempfile.TemporaryDirectory() as directory:
        dispatches = create_dispatches(Path(directory), job)
    results = run_dispatches(device, list(dispatches.values()), job, timeout_seconds=3600)
    print(device.name, device.driver)
    print_costs({key: result.seconds for key, result in zip(dispatches, results, strict=True)})


if __name__ == "__main__":
    main()
