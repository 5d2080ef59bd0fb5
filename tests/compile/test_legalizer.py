"""Legalizes what the snippet corpus cannot express: other storage classes, opaque types, panics and dependencies."""

import struct

import pytest

from rgpu_core.base.errors import BuildError
from rgpu_core.base.job import Job
from rgpu_core.gpu.model import Dispatch
from rgpu_core.gpu.runner import run_dispatches
from tests.link.helpers import compile_shader_crate, create_linker, link_single_module, read_declarations
from tests.support import SPIRV_STD_DEPENDENCY, requires_main_release, write_files

pytestmark = [pytest.mark.compiler, requires_main_release]

FILES = {
    "Cargo.toml": f"""
        [package]
        name = "shaders"
        version = "0.1.0"
        edition = "2024"

        [dependencies]
        {SPIRV_STD_DEPENDENCY}
        common = {{ path = "common" }}

        [workspace]
    """,
    "common/Cargo.toml": f"""
        [package]
        name = "common"
        version = "0.1.0"
        edition = "2021"

        [dependencies]
        {SPIRV_STD_DEPENDENCY}
    """,
    "common/src/lib.rs": """
        #![no_std]
        #![forbid(missing_docs)]
        //! Has a constant with a 128-bit type in its own object.
        mod hits;
        pub use hits::find_hit;
    """,
    "common/src/hits.rs": """
        use spirv_std::glam::Vec4;
        /// Is not inlinable.
        pub fn find_hit(distance: u32) -> Option<Vec4> {
            if distance > 2 { Some(Vec4::splat(distance as f32)) } else { None }
        }
    """,
    "src/lib.rs": """
        #![no_std]
        #![allow(unexpected_cfgs)]
        use spirv_std::{Image, Sampler, arch, glam::*, memory::Scope, spirv};

        #[spirv(compute(threads(4)))]
        pub fn aligned_option(
            #[spirv(local_invocation_index)] id: u32,
            #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] data: &mut [u32],
        ) {
            data[id as usize] = common::find_hit(data[id as usize]).map_or(99, |hit| hit.w as u32 * 2);
        }

        #[spirv(compute(threads(4)))]
        pub fn shared_sum(
            #[spirv(local_invocation_index)] id: u32,
            #[spirv(workgroup)] shared: &mut [u32; 4],
            #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] data: &mut [u32],
        ) {
            shared[id as usize] = data[id as usize];
            arch::workgroup_memory_barrier_with_group_sync();
            data[id as usize] = shared[..=id as usize].iter().sum();
        }

        #[spirv(compute(threads(4)))]
        pub fn atomic_counters(#[spirv(storage_buffer, descriptor_set = 0, binding = 0)] data: &mut [u32]) {
            for counter in data.iter_mut().skip(2) {
                unsafe { arch::atomic_i_add::<u32, { Scope::Workgroup as u32 }, 0>(counter, 10) };
            }
        }

        #[spirv(compute(threads(4)))]
        pub fn range_panic(
            #[spirv(local_invocation_index)] id: u32,
            #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] data: &mut [u32],
        ) {
            assert_ne!(id, 9);
            data[id as usize] = [10, 20][..data[id as usize] as usize].iter().sum();
        }

        #[repr(C)]
        pub struct Lights { count: u32, colors: [Vec4; 4] }

        #[spirv(fragment)]
        pub fn textured(
            uv: Vec2,
            #[spirv(uniform, descriptor_set = 0, binding = 0)] lights: &Lights,
            #[spirv(descriptor_set = 0, binding = 1)] image: &Image!(2D, type = f32, sampled),
            #[spirv(descriptor_set = 0, binding = 2)] sampler: &Sampler,
            output: &mut Vec4,
        ) {
            let colors = &lights.colors[..lights.count as usize];
            *output = colors.iter().map(|color| *color * image.sample_by_lod(*sampler, uv + color.xy(), 0.0)).sum();
            output[lights.count as usize % 4] = 1.0;
        }
    """,
}
OVERLAPPING_ARRAY_SOURCE = """
    #[repr(u32)]
    pub enum Item { Fields(u32, UVec2, u32), Array([u32; 4]) }
    #[spirv(compute(threads(1)))]
    pub fn main(
        #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] item: &Item,
        #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] output: &mut u32,
    ) {
        if let Item::Array(array) = item { *output = array[2]; }
    }
"""
POINTER_CAST_SOURCE = """
    #[repr(C)]
    pub struct Item(u32, u32, UVec2, u32);
    #[spirv(compute(threads(1)))]
    pub fn main(
        #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] item: &Item,
        #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] output: &mut u32,
    ) {
        *output = unsafe { (*(item as *const Item as *const [u32; 5]))[3] };
    }
"""


@pytest.fixture(scope="module")
def linker(tmp_path_factory):
    base_module, _ = compile_shader_crate(write_files(tmp_path_factory.mktemp("legalizer"), FILES))
    return create_linker(base_module)


@pytest.mark.parametrize(
    ("entry_point", "expected"),
    [
        ("aligned_option", (99, 99, 6, 8)),
        ("shared_sum", (1, 3, 6, 10)),
        ("atomic_counters", (1, 2, 43, 44)),
        # An invocation that panics leaves its element unchanged.
        ("range_panic", (10, 30, 3, 4)),
    ],
)
def test_kernel_result_needs_no_capability(linker, tools, lavapipe, entry_point, expected):
    module = link_single_module(linker, tools, entry_points=[entry_point]).data
    dispatch = Dispatch(
        module=module, entry_point=entry_point, buffers={(0, 0): struct.pack("<4I", 1, 2, 3, 4)}, workgroups=(1, 1, 1)
    )
    (result,) = run_dispatches(lavapipe, [dispatch], Job())
    assert struct.unpack("<4I", result.buffers[0, 0]) == expected


def test_images_and_uniforms_behind_an_iterator_are_valid_without_variable_pointers(linker, tools):
    module = link_single_module(linker, tools, auto=True, entry_points=["textured"])
    assert module.validated
    assert read_declarations(tools, module.data) == {"VulkanMemoryModel"}


def compile_source(directory, source):
    header = "#![no_std]\n#![allow(warnings)]\nuse spirv_std::{glam::*, spirv};\n"
    base_module, _ = compile_shader_crate(write_files(directory, FILES | {"src/lib.rs": header + source}))
    return base_module


@pytest.mark.parametrize("source", [OVERLAPPING_ARRAY_SOURCE, POINTER_CAST_SOURCE], ids=["enum", "cast"])
def test_overlapping_array_in_a_buffer_is_indexed_correctly(source, tmp_path, tools, lavapipe):
    """rust-gpu links this crate without an error, and reads 40."""
    module = link_single_module(create_linker(compile_source(tmp_path, source)), tools).data
    buffers = {(0, 0): struct.pack("<5I", 1, 10, 20, 30, 40), (0, 1): bytes(4)}
    dispatch = Dispatch(module=module, entry_point="main", buffers=buffers, workgroups=(1, 1, 1))
    (result,) = run_dispatches(lavapipe, [dispatch], Job())
    assert struct.unpack("<I", result.buffers[0, 1]) == (30,)


def test_unsupported_store_with_several_targets_is_the_only_error(tmp_path):
    source = """
        #[repr(C)]
        pub struct Item { first: u8, rest: [u8; 3], selector: u32 }
        #[spirv(compute(threads(1)))]
        pub fn main(#[spirv(storage_buffer, descriptor_set = 0, binding = 0)] items: &mut [Item]) {
            let Some(item) = items.get_mut(1) else { return };
            let byte = if item.selector > 2 { &mut item.first } else { &mut item.rest[item.selector as usize] };
            *byte = 7;
        }
    """
    with pytest.raises(BuildError) as error_info:
        compile_source(tmp_path, source)
    (message,) = [error.message for error in error_info.value.diagnostics if error.level == "error"]
    assert "cannot store a part of a scalar" in message


def test_overlapping_array_without_a_trace_is_an_error_at_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr("rgpu_core.compile.rust.relinker.TRACE_ENVIRONMENT", {})
    with pytest.raises(BuildError) as error_info:
        compile_source(tmp_path, OVERLAPPING_ARRAY_SOURCE)
    lines = (tmp_path / "src/lib.rs").read_text().splitlines()
    errors = [error for error in error_info.value.diagnostics if "copy the array" in error.message]
    assert ["array[2]" in lines[error.location.line - 1] for error in errors] == [True]
