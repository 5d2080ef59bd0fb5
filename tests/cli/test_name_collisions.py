"""Entry points with colliding names produce distinct outputs or an error."""

from pathlib import Path

import pytest

from tests.compile.helpers import SPIRV_STD, Project
from tests.support import TOOLCHAIN, run_command

pytestmark = pytest.mark.compiler

SOURCE = """
#![no_std]
use spirv_std::{glam::Vec4, spirv};
#[spirv(vertex(entry_point_name = "main"))]
pub fn vertex(#[spirv(position)] out: &mut Vec4) { *out = Vec4::ONE; }
#[spirv(fragment(entry_point_name = "main"))]
pub fn fragment(out: &mut u32) { *out = 1; }
pub mod a { #[spirv_std::spirv(fragment)] pub fn bc(out: &mut u32) { *out = 2; } }
pub mod ab { #[spirv_std::spirv(fragment)] pub fn c(out: &mut u32) { *out = 3; } }
"""


@pytest.fixture(scope="module")
def build_runner(tmp_path_factory, tools):
    project = Project(tmp_path_factory.mktemp("collisions") / "workspace")
    project.add_crate("gpu", SOURCE, SPIRV_STD)
    project.update_lockfile()
    return lambda *flags: run_command(
        "build", "-p", "gpu", "--json", "--yes", "--toolchain", TOOLCHAIN, *flags, cwd=project.root
    )


def test_equal_names_in_different_stages_produce_distinct_modules(build_runner):
    modules = build_runner("--multimodule", "--entry-point", "main").document["modules"]
    assert sorted(module["entry_points"][0]["execution_model"] for module in modules) == ["Fragment", "Vertex"]
    assert len({Path(module["path"]).read_bytes() for module in modules}) == 2


def test_names_that_collide_in_wgsl_require_multimodule(build_runner):
    single_module_result = build_runner("--target", "naga-wgsl")
    assert single_module_result.returncode == 1
    assert "abc" in single_module_result.document["error"]
    modules = build_runner("--target", "naga-wgsl", "--multimodule").document["modules"]
    assert len({Path(module["path"]).with_suffix(".wgsl").read_text() for module in modules}) == 4
