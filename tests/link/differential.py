"""Differential testing: evaluates Rust expressions with rust-gpu on a Vulkan device, and with rustc on the CPU."""

import itertools
import random
import struct
import subprocess

from rgpu_core.base.job import Job
from rgpu_core.gpu.model import Dispatch
from rgpu_core.gpu.runner import run_dispatches
from tests.link.helpers import compile_shader_crate, create_link_options, create_linker
from tests.support import SPIRV_STD_DEPENDENCY, write_files

# The initial value of every result. A shader that panics returns without overwriting it.
PANIC_SENTINEL = 0x5A5A_1234_8765_A5A5
WORKGROUP_SIZE = 64
ROW_COUNT = 2048

MANIFEST = f"""
[package]
name = "cases"
version = "0.1.0"
edition = "2021"

[dependencies]
{SPIRV_STD_DEPENDENCY}
libm = {{ version = "0.2", default-features = false }}

[lints.rust]
unexpected_cfgs = "allow"

[workspace]
"""
LIBRARY_HEADER = """
#![no_std]
#![feature(asm_experimental_arch)]
#![allow(warnings, arithmetic_overflow, unconditional_panic)]
mod cases;
"""
KERNEL_TEMPLATE = """
#[spirv_std::spirv(compute(threads({workgroup_size})))]
pub fn {group}(
    #[spirv(global_invocation_id)] id: spirv_std::glam::UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] inputs: &[[u64; 3]],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] results: &mut [u64],
) {{
    let row = inputs[id.x as usize];
    let (a, b, c) = (row[0], row[1], row[2]);
    results[(id.y as usize).wrapping_mul(inputs.len()) + id.x as usize] = match id.y {{
{match_arms}
        _ => 0,
    }};
}}
"""
HOST_TEMPLATE = """
#![allow(warnings, arithmetic_overflow, unconditional_panic)]
use std::io::{{Read, Write}};
mod cases;

fn main() {{
    std::panic::set_hook(Box::new(|_| ()));
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).unwrap();
    let operands: Vec<u64> = bytes.chunks(8).map(|chunk| u64::from_le_bytes(chunk.try_into().unwrap())).collect();
    let mut results = Vec::new();
    for case in [{functions}] as [fn(u64, u64, u64) -> u64; {function_count}] {{
        for row in operands.chunks(3) {{
            let result = std::panic::catch_unwind(|| case(row[0], row[1], row[2]));
            results.extend(result.unwrap_or({panic_sentinel}).to_le_bytes());
        }}
    }}
    std::io::stdout().write_all(&results).unwrap();
}}
"""


def generate_operand_rows():
    """Return every pair of boundary values of all widths, followed by seeded values of every magnitude and sign."""
    powers = ((1 << exponent) + offset for exponent in (7, 8, 15, 16, 31, 32, 63) for offset in (-1, 0))
    boundaries = [*powers, 0, 1, 2, 3, 7, 8, 10, 16, 31, 32, 33, 63, 64, -1, -2, -7, -(1 << 7), -(1 << 15), -(1 << 31)]
    generator = random.Random(5)

    def generate_value():
        magnitude = generator.getrandbits(64) >> generator.choice((0, generator.randrange(64)))
        return magnitude * generator.choice((1, -1))

    rows = [(a, b, generator.choice(boundaries)) for a, b in itertools.product(boundaries, repeat=2)]
    rows += [(generate_value(), generate_value(), generate_value()) for _ in range(ROW_COUNT - len(rows))]
    return [tuple(operand % (1 << 64) for operand in row) for row in rows]


def compile_host_program(compiler, directory):
    """Compile `src/host.rs` with wrapping arithmetic, as in a shader, and return the executable's path."""
    flags = ["--edition=2021", "-Coverflow-checks=off", "-Cdebug-assertions=off"]
    subprocess.run([compiler.toolchain.rustc, *flags, "src/host.rs", "-o", "host"], cwd=directory, check=True)
    return directory / "host"


class DifferentialHarness:
    """`groups` maps an entry point name to its named cases, which are `u64` expressions over `a`, `b`, `c: u64`.

    The shader and the host program are compiled once. `prelude` contains items that the expressions use.
    """

    def __init__(self, directory, groups, prelude="", rows=None):
        self.groups = groups
        self.rows = rows or generate_operand_rows()
        self._inputs = struct.pack(f"<{3 * len(self.rows)}Q", *itertools.chain(*self.rows))
        write_files(directory, _generate_sources(groups, prelude))
        base_module, compiler = compile_shader_crate(directory)
        self.linker = create_linker(base_module)
        host_path = compile_host_program(compiler, directory)
        output = subprocess.run([host_path], input=self._inputs, capture_output=True, check=True).stdout
        case_keys = [(group, name) for group, cases in groups.items() for name in cases]
        self.expected = dict(zip(case_keys, self._split_results_by_case(output), strict=True))

    def link_groups(self, tools, groups=None, **options):
        """Return one module per group, keyed by group name."""
        link_options = create_link_options(auto=True, multimodule=True, entry_points=groups or (), **options)
        return {module.entry_points[0].name: module for module in self.linker.link(link_options, tools, Job())}

    def find_mismatches(self, device, tools, groups=None, **options):
        """Map (group, case) to the first operands for which the results of `device` and the CPU differ."""
        modules = self.link_groups(tools, groups, **options)
        dispatches = [self.create_dispatch(group, module.data) for group, module in modules.items()]
        mismatches = {}
        for group, result in zip(modules, run_dispatches(device, dispatches, Job(), timeout_seconds=600), strict=True):
            assert result.ok, f"{group}: {result.message}"
            mismatches |= self.compare_results(group, result.buffers[0, 1])
        return mismatches

    def create_dispatch(self, group, module):
        case_count = len(self.groups[group])
        buffers = {(0, 0): self._inputs, (0, 1): struct.pack("<Q", PANIC_SENTINEL) * (case_count * len(self.rows))}
        workgroups = (len(self.rows) // WORKGROUP_SIZE, case_count, 1)
        return Dispatch(module=module, entry_point=group, buffers=buffers, workgroups=workgroups)

    def compare_results(self, group, results):
        mismatches = {}
        for name, actual in zip(self.groups[group], self._split_results_by_case(results), strict=True):
            if actual != (expected := self.expected[group, name]):
                values = zip(self.rows, memoryview(actual).cast("Q"), memoryview(expected).cast("Q"), strict=True)
                descriptions = (self.describe_mismatch(group, name, *value) for value in values if value[1] != value[2])
                if description := next(filter(None, descriptions), None):
                    mismatches[group, name] = description
        return mismatches

    def describe_mismatch(self, group, name, row, actual, expected):
        """A subclass returns None for a difference that is allowed."""
        return f"{', '.join(map(hex, row))}: got {actual:#x}, expected {expected:#x}"

    def _split_results_by_case(self, results):
        case_size = 8 * len(self.rows)
        return [results[offset : offset + case_size] for offset in range(0, len(results), case_size)]


def _generate_sources(groups, prelude):
    functions, kernels, paths = [], [], []
    for group, cases in groups.items():
        names = [f"{group}_{index}" for index in range(len(cases))]
        for name, expression in zip(names, cases.values(), strict=True):
            functions.append(f"pub fn {name}(a: u64, b: u64, c: u64) -> u64 {{ {expression} }}")
        match_arms = "\n".join(f"        {index} => cases::{name}(a, b, c)," for index, name in enumerate(names))
        kernels.append(KERNEL_TEMPLATE.format(group=group, match_arms=match_arms, workgroup_size=WORKGROUP_SIZE))
        paths += [f"cases::{name}" for name in names]
    host = HOST_TEMPLATE.format(functions=", ".join(paths), function_count=len(paths), panic_sentinel=PANIC_SENTINEL)
    return {
        "Cargo.toml": MANIFEST,
        "src/lib.rs": LIBRARY_HEADER + "".join(kernels),
        "src/cases.rs": "\n".join([*functions, prelude]),
        "src/host.rs": host,
    }
