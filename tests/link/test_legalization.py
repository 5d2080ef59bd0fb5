"""Source lines and validation of code that rust-gpu inlines."""

import pytest

from rgpu_core.base.errors import BuildError
from tests.link.differential import MANIFEST
from tests.link.helpers import compile_shader_crate, create_link_options, create_linker, link_single_module
from tests.support import assert_valid_module, write_files

pytestmark = pytest.mark.compiler

SOURCE = """\
#![no_std]
use spirv_std::{Image, arch, glam::{Vec2, Vec4}, spirv};

#[spirv(compute(threads(64)))]
pub fn sum(
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] output: &mut u32,
    #[spirv(local_invocation_index)] lane: u32,
) {
    let total = arch::subgroup_i_add(lane);
    if arch::subgroup_elect() {
        *output = total;
    }
}

type Texture = Image!(2D, type=f32, sampled);
struct Layers<'a> { front: &'a Texture, back: &'a Texture }

impl Layers<'_> {
    #[inline(never)]
    fn select(&self, is_front: bool) -> &Texture { if is_front { self.front } else { self.back } }
}
"""
FRAGMENT_TEMPLATE = """
#[spirv(fragment)]
pub fn {name}(
    uv: Vec2,
    #[spirv(descriptor_set = 0, binding = 0)] front: &Texture,
    #[spirv(descriptor_set = 0, binding = 1)] back: &Texture,
    color: &mut Vec4,
) {{
    *color = Layers {{ front, back }}.select({condition}).fetch(uv.as_ivec2()) * (uv.x as u8) as f32;
}}
"""


@pytest.fixture(scope="module")
def linker(tmp_path_factory):
    conditions = {"constant_image": "true", "dynamic_image": "uv.x > 0.5"}
    source = SOURCE + "".join(FRAGMENT_TEMPLATE.format(name=name, condition=text) for name, text in conditions.items())
    base_module, _ = compile_shader_crate(
        write_files(tmp_path_factory.mktemp("inlined"), {"Cargo.toml": MANIFEST, "src/lib.rs": source})
    )
    return create_linker(base_module)


def test_macro_defined_function_is_located_at_its_call(linker):
    uses = linker.find_capability_uses(create_link_options(auto=True, entry_points=["sum"]))
    lines = {use.name: use.location.line for use in uses if use.name.startswith("Group")}
    assert lines == {"GroupNonUniformArithmetic": 9, "GroupNonUniform": 10}


@pytest.mark.parametrize("polyfills", [(), ("int8",)])
def test_image_in_struct_is_legalized_by_the_optimizer(linker, tools, polyfills):
    options = {"auto": True, "entry_points": ["constant_image"], "polyfills": frozenset(polyfills)}
    assert_valid_module(tools, link_single_module(linker, tools, **options).data)
    with pytest.raises(BuildError, match="rust-gpu produced invalid SPIR-V"):
        link_single_module(linker, tools, **options, optimise=False)


def test_image_that_is_selected_at_run_time_is_rejected(linker, tools):
    with pytest.raises(BuildError, match="rust-gpu produced invalid SPIR-V"):
        link_single_module(linker, tools, auto=True, entry_points=["dynamic_image"])
