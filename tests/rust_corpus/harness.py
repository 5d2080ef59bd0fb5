"""Compiles snippets as entry points of one crate, and compares their results on a Vulkan device with the CPU's."""

import math
import random
import struct
import subprocess
from pathlib import Path

from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.gpu.model import Dispatch
from rgpu_core.gpu.runner import run_dispatches
from rgpu_core.toolchain.environment import build_cargo_environment
from tests.link.differential import MANIFEST
from tests.link.helpers import create_link_options, create_linker
from tests.support import write_files

ROW_COUNT = 64
RESULT_FORMAT = struct.Struct("<5I")
# Relative, and absolute near zero. It covers Vulkan's precision of the transcendental functions.
FLOAT_TOLERANCE = 2e-3
BUFFER_VALUES = [index * index // 4 + index for index in range(16)]

_DIRECTORY = Path(__file__).parent
_VARIABLES = """
    let (a, b, big, n) = (input[0] % 60, input[1] % 60, input[2], input[3] as usize % 4);
    let (i, j) = (a as i32 - 30, b as i32 - 30);
    let (x, y) = (f32::from_bits(input[4]), f32::from_bits(input[5]));
    let (v, w, q) = (Vec3::new(x, y, x - y), Vec3::new(y, 1.5, -x), Vec4::new(x, y, 2.0, x + y));
    let (array, floats) = ([a, b, big % 60, 25], [x, y, 0.5, -x]);
"""
_FUNCTION = """
pub fn {name}(row: usize, input: [u32; 6], buffer: &[u32], scratch: &mut [u32]) -> [u32; 5] {{{variables}
    Output::encode({{ {code} }})
}}
"""
_KERNEL = """
#[spirv_std::spirv(compute(threads({row_count})))]
pub fn {name}(
    #[spirv(global_invocation_id)] id: spirv_std::glam::UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] inputs: &[[u32; 6]],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] results: &mut [[u32; 5]],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 2)] buffer: &[u32],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 3)] scratch: &mut [u32],
) {{
    let row = id.x as usize;
    results[row] = snippets::{name}(row, inputs[row], buffer, scratch);
}}
"""
_HOST = """
#![allow(warnings)]
use std::io::Write;
mod snippets;

fn main() {{
    let functions: &[fn(usize, [u32; 6], &[u32], &mut [u32]) -> [u32; 5]] = &[{functions}];
    let mut output = Vec::new();
    for function in functions {{
        let mut scratch = [0; 4 * {row_count}];
        for (row, input) in {rows}.into_iter().enumerate() {{
            output.extend(function(row, input, &{buffer}, &mut scratch).map(u32::to_le_bytes).as_flattened());
        }}
    }}
    std::io::stdout().write_all(&output).unwrap();
}}
"""
_HOST_MANIFEST = """
[package]
name = "host"
version = "0.1.0"
edition = "2021"

[dependencies]
glam = { version = "0.34", default-features = false, features = ["std", "scalar-math", "i32", "u32"] }
num-traits = "0.2"

[profile.dev]
debug = false
debug-assertions = false
overflow-checks = false

[workspace]
"""


def read_snippets(file_name):
    """Return the code of each snippet, and the remedy of each one that does not build, by name."""
    snippets, remedies = {}, {}
    for line in (_DIRECTORY / file_name).read_text().splitlines():
        name, _, code = line.partition(": ")
        if name == "remedy":
            remedies[next(reversed(snippets))] = code
        elif line and not line.startswith("#"):
            snippets[name] = code
    return snippets, remedies


def generate_input_rows():
    generator = random.Random(17)

    def generate_float_bits():
        return int.from_bytes(struct.pack("<f", generator.uniform(-4, 4)), "little")

    return [
        [*(generator.getrandbits(32) for _ in range(3)), row, generate_float_bits(), generate_float_bits()]
        for row in range(ROW_COUNT)
    ]


def _generate_functions(snippets, imports):
    functions = (_FUNCTION.format(name=name, variables=_VARIABLES, code=code) for name, code in snippets.items())
    return "".join([imports, (_DIRECTORY / "prelude.rs").read_text(), *functions])


def write_shader_crate(directory, snippets):
    kernels = "".join(_KERNEL.format(name=name, row_count=ROW_COUNT) for name in snippets)
    files = {
        "Cargo.toml": MANIFEST,
        "src/lib.rs": "#![no_std]\n#![allow(warnings)]\nmod snippets;\n" + kernels,
        "src/snippets.rs": _generate_functions(snippets, "use spirv_std::{glam::*, num_traits::Float};\n"),
    }
    return write_files(directory, files)


def compute_cpu_results(snippets, toolchain, context):
    """The host crate is in the cache, so that glam is compiled for the CPU only once."""
    functions = ", ".join(f"snippets::{name}" for name in snippets)
    rows = str(generate_input_rows()).replace("]", "u32]", 1)
    files = {
        "Cargo.toml": _HOST_MANIFEST,
        "src/main.rs": _HOST.format(functions=functions, row_count=ROW_COUNT, rows=rows, buffer=BUFFER_VALUES),
        "src/snippets.rs": _generate_functions(snippets, "use glam::*;\nmod spirv_std { pub use ::num_traits; }\n"),
    }
    name = f"host-{compute_digest(*files.values())[:10]}"
    files["Cargo.toml"] = _HOST_MANIFEST.replace('"host"', f'"{name}"')
    root = context.cache_directory / "corpus-hosts"
    environment = build_cargo_environment(toolchain, context, (), root / "target")
    if not (root / name / "Cargo.lock").exists():
        write_files(root / name, files)
    result = subprocess.run([toolchain.cargo, "run", "--quiet"], cwd=root / name, env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    size = ROW_COUNT * RESULT_FORMAT.size
    return {name: result.stdout[index * size : (index + 1) * size] for index, name in enumerate(snippets)}


def link_snippets(base_module, tools, **options):
    """Return the SPIR-V of each entry point by name."""
    link_options = create_link_options(auto=True, multimodule=True, **options)
    modules = create_linker(base_module).link(link_options, tools, Job())
    return {module.entry_points[0].name: module.data for module in modules}


def find_mismatches(modules, cpu_results, device):
    """Run `modules`, and describe the first differing row of each one whose results differ from `cpu_results`."""
    buffers = {
        (0, 0): b"".join(struct.pack("<6I", *row) for row in generate_input_rows()),
        (0, 1): b"\xa5" * (ROW_COUNT * RESULT_FORMAT.size),
        (0, 2): struct.pack(f"<{len(BUFFER_VALUES)}I", *BUFFER_VALUES),
        (0, 3): bytes(16 * ROW_COUNT),
    }
    dispatches = [
        Dispatch(module=data, entry_point=name, buffers=buffers, workgroups=(1, 1, 1)) for name, data in modules.items()
    ]
    mismatches = {}
    for name, result in zip(modules, run_dispatches(device, dispatches, Job(), timeout_seconds=600), strict=True):
        assert result.ok, f"{name}: {result.message}"
        actual_rows, expected_rows = map(RESULT_FORMAT.iter_unpack, (result.buffers[0, 1], cpu_results[name]))
        for row, (actual, expected) in enumerate(zip(actual_rows, expected_rows, strict=True)):
            if not _is_match(actual, expected):
                mismatches.setdefault(name, f"row {row}: got {actual}, expected {expected}")
    return mismatches


def _is_match(actual, expected):
    if not actual[-1] == expected[-1] == 1:
        return actual == expected
    actual_floats, expected_floats = (struct.unpack("<4f", struct.pack("<4I", *row[:4])) for row in (actual, expected))
    pairs = zip(actual_floats, expected_floats, strict=True)
    return all(math.isclose(*pair, rel_tol=FLOAT_TOLERANCE, abs_tol=FLOAT_TOLERANCE) for pair in pairs)
