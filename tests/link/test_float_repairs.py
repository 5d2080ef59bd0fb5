"""The scope and the cost of the float repairs. test_float_sweep.py checks their results."""

import math
import re
import struct
from collections import Counter

import pytest

from rgpu_core.base.job import Job
from rgpu_core.gpu.model import Dispatch
from rgpu_core.gpu.runner import run_dispatches
from rgpu_core.toolchain.naga import ensure_naga
from tests.link.differential import MANIFEST
from tests.link.helpers import compile_shader_crate, create_linker, link_single_module
from tests.spirv.helpers import run_spirv_dis
from tests.support import write_files

pytestmark = pytest.mark.compiler

KERNEL_TEMPLATE = """
#[spirv(compute(threads(1)))]
pub fn {name}(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] values: &mut [f32],
) {{
    let (x, y) = (values[id.x as usize], values[0]);
    values[id.x as usize] = {expression};
}}
"""
LIBRARY_HEADER = """
#![no_std]
#![feature(asm_experimental_arch)]
#![allow(warnings)]
use spirv_std::{glam::*, num_traits::Float, spirv};
fn round_natively(x: f32) -> f32 {
    let mut result = 0.0;
    unsafe {
        core::arch::asm!(
            "%glsl = OpExtInstImport \\"GLSL.std.450\\"",
            "%result = OpExtInst typeof*{result} %glsl 1 {x}",
            "OpStore {result} %result",
            x = in(reg) x,
            result = in(reg) &mut result,
        );
    }
    result
}
"""
EXPRESSIONS = {
    "square": "x.powi(2)",
    "float_square": "x.powf(2.0)",
    "fifth_power": "x.powi(5)",
    "round": "x.round()",
    "even_remainder": "(vec2(x, y) % 2.0).x",
    "unaffected": "(x.sin() * y + x.exp() - 1.0).abs().sqrt().floor() / (x + 1.0).ln() + x.powf(1.0 / 2.2)",
    "assembly": "round_natively(x)",
    "everything": "x.powf(y) + x.powi(y as i32) + x.round() + x % y + x % 0.3 + x.atan2(y) + x.exp_m1() + x.ln_1p()"
    "+ x.sinh() + x.cosh() + x.tanh() + x.asinh() + x.acosh() + x.atanh() + x.min(y) + x.cbrt() + x.hypot(y)"
    "+ (x as u32 + x.is_nan() as u32 + x.is_finite() as u32 + x.is_infinite() as u32) as f32",
}


@pytest.fixture(scope="module")
def linker(tmp_path_factory):
    kernels = "".join(KERNEL_TEMPLATE.format(name=name, expression=code) for name, code in EXPRESSIONS.items())
    files = {"Cargo.toml": MANIFEST, "src/lib.rs": LIBRARY_HEADER + kernels}
    base_module, _ = compile_shader_crate(write_files(tmp_path_factory.mktemp("floats"), files))
    return create_linker(base_module)


def run_kernel(linker, tools, device, name, values, **options):
    module = link_single_module(linker, tools, entry_points=[name], **options)
    buffers = {(0, 0): struct.pack(f"<{len(values)}f", *values)}
    dispatch = Dispatch(module=module.data, entry_point=name, buffers=buffers, workgroups=(len(values), 1, 1))
    (result,) = run_dispatches(device, [dispatch], Job())
    return list(memoryview(result.buffers[0, 0]).cast("f"))


def test_repair_setting_selects_rust_or_upstream_results(linker, tools, lavapipe):
    bases, ties = [-2, -0.5, 3], [0.5, 1.5, 2.5, -2.5]
    assert run_kernel(linker, tools, lavapipe, "fifth_power", bases) == [-32, -0.03125, 243]
    assert math.isnan(run_kernel(linker, tools, lavapipe, "fifth_power", bases, repair=False)[0])
    assert run_kernel(linker, tools, lavapipe, "round", ties) == [1, 2, 3, -3]
    assert run_kernel(linker, tools, lavapipe, "round", ties, repair=False) == [0, 2, 2, -2]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("square", {"FMul": 1}),
        ("float_square", {"FMul": 1}),
        ("fifth_power", {"FMul": 3}),
        ("even_remainder", {"ExtInst": 2, "FMul": 2, "FSub": 1}),
    ],
)
def test_constant_argument_needs_no_general_code(linker, tools, name, expected):
    text = run_spirv_dis(tools, link_single_module(linker, tools, entry_points=[name]).data)
    assert Counter(re.findall(r"Op(F[A-Z]\w+|ExtInst|LoopMerge|FunctionCall)\b", text)) == expected


@pytest.mark.parametrize("name", ["unaffected", "assembly"])
def test_other_code_keeps_its_bytes(linker, tools, name):
    modules = (link_single_module(linker, tools, entry_points=[name], repair=repair) for repair in (False, True))
    assert len({module.data for module in modules}) == 1


@pytest.mark.parametrize("optimise", [False, True])
def test_repairs_need_no_capability_and_translate_to_wgsl(linker, tools, tmp_path, optimise):
    job = Job(consent=True)
    naga_path = ensure_naga(job)
    module = link_single_module(linker, tools, target="naga-wgsl", entry_points=["everything"], optimise=optimise)
    (tmp_path / "out.wgsl").write_text(module.wgsl)
    assert job.run([naga_path, "--capabilities", "none", tmp_path / "out.wgsl"]).ok
