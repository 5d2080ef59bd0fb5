"""`run`, `test` and `verify --cpu` on a Rust crate, with the real compiler, on lavapipe."""

import shutil
import sys
from collections import Counter

import pytest
from PIL import Image

from tests.support import SPIRV_STD_DEPENDENCY, TOOLCHAIN, requires_main_release, write_files

pytestmark = [pytest.mark.compiler, requires_main_release]

SOURCE = """\
#![cfg_attr(target_arch = "spirv", no_std, feature(asm_experimental_arch))]
use spirv_std::arch::atomic_i_add;
use spirv_std::glam::{UVec3, Vec2, Vec4, vec4};
use spirv_std::memory::{Scope, Semantics};
use spirv_std::{Image, Sampler, spirv};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame { pub width: u32, pub height: u32, pub time: f32, pub level: f32 }

#[spirv(fragment)]
pub fn quadrants(#[spirv(frag_coord)] position: Vec4, #[spirv(push_constant)] frame: &Frame, color: &mut Vec4) {
    let is_right = position.x as u32 >= frame.width / 2;
    let is_bottom = position.y as u32 >= frame.height / 2;
    *color = vec4(is_right as u32 as f32, is_bottom as u32 as f32, frame.level * frame.time, 1.0);
}

#[spirv(fragment)]
pub fn palette(
    #[spirv(frag_coord)] position: Vec4,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] colors: &[Vec4],
    color: &mut Vec4,
) {
    *color = colors[position.x as usize];
}

#[spirv(fragment)]
pub fn textured(
    uv: Vec2,
    #[spirv(descriptor_set = 0, binding = 0)] albedo: &Image!(2D, type = f32, sampled),
    #[spirv(descriptor_set = 0, binding = 1)] sampler: &Sampler,
    color: &mut Vec4,
) {
    *color = albedo.sample(*sampler, uv);
}

#[spirv(vertex)]
pub fn mesh_vertex(corner: Vec4, tint: Vec4, #[spirv(position)] position: &mut Vec4, vertex_color: &mut Vec4) {
    (*position, *vertex_color) = (corner, tint);
}

#[spirv(fragment)]
pub fn mesh_fragment(vertex_color: Vec4, color: &mut Vec4) {
    *color = vertex_color;
}

#[spirv(compute(threads(4, 4)))]
pub fn paint(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(descriptor_set = 1, binding = 0)] albedo: &Image!(2D, format = rgba8, sampled = false),
) {
    unsafe { albedo.write(id.truncate(), vec4(id.x as f32 / 16.0, id.y as f32 / 8.0, 0.0, 1.0)) };
}

pub mod histogram {
    use super::*;

    #[spirv(compute(threads(4)))]
    pub fn count(
        #[spirv(global_invocation_id)] id: UVec3,
        #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] samples: &[u32],
        #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] bins: &mut [u32],
    ) {
        if (id.x as usize) < samples.len() {
            let bin = &mut bins[samples[id.x as usize] as usize];
            unsafe { atomic_i_add::<_, { Scope::QueueFamily as u32 }, { Semantics::NONE.bits() }>(bin, 1) };
        }
    }

    #[spirv(compute(threads(1)))]
    pub fn normalize(
        #[spirv(global_invocation_id)] id: UVec3,
        #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] bins: &[u32],
        #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] shares: &mut [f32],
        #[spirv(uniform, descriptor_set = 0, binding = 2)] total: &f32,
        #[spirv(uniform, descriptor_set = 0, binding = 3)] _unused: &f32,
    ) {
        let index = id.x as usize;
        #[cfg(target_arch = "spirv")]
        if index == 1 {
            unsafe { spirv_std::debug_printf!("bin %u has %u", id.x, bins[index]) };
        }
        shares[index] = bins[index] as f32 / *total;
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Item { pub bits: u64, pub value: f32 }

#[spirv(compute(threads(8, 2)))]
pub fn rotate(
    #[spirv(workgroup_id)] workgroup: UVec3,
    #[spirv(local_invocation_index)] index: u32,
    #[spirv(storage_buffer, descriptor_set = 1, binding = 3)] items: &mut [Item],
    #[spirv(push_constant)] frame: &Frame,
    #[spirv(spec_constant(id = 2, default = 40))] count: u32,
) {
    let item = &mut items[(workgroup.x * 16 + index) as usize];
    item.bits = item.bits.rotate_left(count);
    item.value = spirv_std::num_traits::Float::sin(item.value * frame.level);
}

#[spirv(compute(threads(1)))]
pub fn store_size(#[spirv(storage_buffer, descriptor_set = 0, binding = 0)] sizes: &mut [usize]) {
    sizes[0] = 1;
}

#[spirv(compute(threads(2)))]
pub fn swap(
    #[spirv(local_invocation_index)] index: u32,
    #[spirv(workgroup)] shared: &mut [u32; 2],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] pair: &mut [u32; 2],
) {
    shared[index as usize] = pair[index as usize];
    spirv_std::arch::workgroup_memory_barrier_with_group_sync();
    pair[index as usize] = shared[1 - index as usize];
}
"""
SAMPLES = [0, 2, 2, 1, 2, 0, 3, 2, 1, 2]
BINS = [Counter(SAMPLES)[index] for index in range(4)]
MANIFEST = f"""\
[package]
name = "gallery"
version = "0.1.0"
edition = "2024"

[lib]
crate-type = ["dylib"]

[dependencies]
{SPIRV_STD_DEPENDENCY}

[lints.rust]
unexpected_cfgs = "allow"

[package.metadata.rgpu]
capabilities = ["auto"]

[package.metadata.rgpu.runs.histogram]
inputs.samples = {SAMPLES}
inputs.bins = {{ length = 4 }}
inputs.total = 10
inputs._unused = 1
passes = [{{ compute = "histogram::count" }}, {{ compute = "normalize" }}]
expect.bins = {{ values = {BINS} }} # counted by hand
expect.shares = {{ values = {[count / 10 + 0.001 for count in BINS]}, tolerance = 0.002 }}
"""
PICTURE_RUN = """
[package.metadata.rgpu.runs.picture]
size = [4, 2]
time = 1
inputs.frame.level = 0
passes = [{ fragment = "quadrants" }]
expect.image = { file = "tests/picture.png", tolerance = 0.01 }
"""


@pytest.fixture(scope="module")
def crate_directory(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("gallery"), {"src/lib.rs": SOURCE})


@pytest.fixture
def manifest(crate_directory):
    shutil.rmtree(crate_directory / "tests", ignore_errors=True)
    (crate_directory / "Cargo.toml").write_text(MANIFEST)
    return crate_directory / "Cargo.toml"


@pytest.fixture
def rgpu(cli, manifest, lavapipe):
    def run_in_crate(*arguments, exit_code=0):
        result = cli(*arguments, "--yes", "--gpu", "lavapipe", "--toolchain", TOOLCHAIN, cwd=manifest.parent)
        assert result.returncode == exit_code, result.stdout + result.stderr
        return result

    return run_in_crate


def find_line(text):
    return next(number for number, line in enumerate(SOURCE.splitlines(), 1) if text in line)


def read_pixels(path):
    with Image.open(path) as image:
        return [tuple(image.getpixel((x, y))[:3] for x in range(image.width)) for y in range(image.height)]


def list_statuses(result):
    return [(test["name"], test["variant"], test["status"]) for test in result.document["tests"]]


def test_fragment_shader_draws_exact_pixels(rgpu, tmp_path):
    flags = ("--size", "4x2", "--time", "2", "--set", "frame.level=0.5", "-o", tmp_path / "out.png")
    document = rgpu("run", "--entry-point", "quadrants", *flags, "--json").document
    assert read_pixels(document["image"]) == [
        ((0, 0, 255),) * 2 + ((255, 0, 255),) * 2,
        ((0, 255, 255),) * 2 + ((255, 255, 255),) * 2,
    ]
    assert "`frame`: width, height, time are filled in for each frame" in document["assumptions"]


def test_texture_from_a_flag_is_drawn_unchanged(rgpu, tmp_path):
    Image.frombytes("RGB", (2, 1), bytes((10, 20, 30, 200, 100, 0))).save(tmp_path / "in.png")
    flags = ("--size", "2x1", "--set", f"albedo.file='{tmp_path / 'in.png'}'")
    assert read_pixels(rgpu("run", "textured", *flags, "--json").document["image"]) == read_pixels(tmp_path / "in.png")


def test_two_pass_histogram_gives_typed_buffers_and_prints(rgpu):
    document = rgpu("run", "--json").document
    assert document["buffers"] == {"bins": BINS, "shares": pytest.approx([count / 10 for count in BINS])}
    (record,) = document["prints"]
    assert (record["text"], record["line"], record["invocation"]) == ("bin 1 has 2", find_line("printf"), [1, 0, 0])
    assert f"src/lib.rs:{record['line']} (1, 0, 0): bin 1 has 2" in rgpu("run").stdout


@pytest.mark.parametrize(
    ("flags", "text", "count", "invocation"),
    [
        (("--set", "samples=[0, 4, 1, 9]"), "&mut bins[", 2, [1, 0, 0]),
        (("palette", "--size", "3x5", "--set", "colors={ length = 2 }"), "= colors[", 5, [2, 0]),
    ],
)
def test_panic_fails_the_run_with_its_line_and_count(rgpu, flags, text, count, invocation):
    (panic,) = rgpu("run", *flags, "--json", exit_code=1).document["panics"]
    assert (panic["line"], panic["count"], panic["invocation"]) == (find_line(text), count, invocation)
    assert "index out of bounds" in panic["message"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("histogarm",), "did you mean `histogram`?"),
        (("--set", "sample=[1]"), "`sample`: the entry points have no input `sample`"),
        (("--set", "total"), "expected INPUT=VALUE"),
        (("-o", "out.png"), "has no image"),
        (("quadrants", "--workgroups", "2"), "has no compute pass"),
    ],
)
def test_invalid_argument_is_reported(rgpu, arguments, message):
    assert message in rgpu("run", *arguments, exit_code=2).stderr


def test_wrong_value_fails_until_it_is_updated(rgpu, manifest):
    assert "test histogram [default] ... ok" in rgpu("test").stdout
    manifest.write_text(MANIFEST.replace(f"values = {BINS}", "values = [2, 2, 4, 1]"))
    output = rgpu("test", exit_code=1).stdout
    assert "bins[2] is 5, expected 4; 1 value differs" in output
    assert "test result: FAILED. 0 passed; 1 failed" in output
    assert list_statuses(rgpu("test", "--update", "--json")) == [("histogram", "default", "updated")]
    assert manifest.read_text().replace(" ", "") == MANIFEST.replace(" ", "")


def test_expectation_of_the_wrong_length_is_an_input_error_until_it_is_updated(rgpu, manifest):
    manifest.write_text(MANIFEST.replace(f"values = {BINS}", "values = []"))
    assert "`runs.histogram.expect.bins.values`: expected a list of 4" in rgpu("test", exit_code=2).stderr
    rgpu("test", "--update")
    assert f"values = {BINS}" in manifest.read_text()


def test_image_is_created_by_update_and_a_change_writes_a_difference_image(rgpu, manifest):
    manifest.write_text(MANIFEST + PICTURE_RUN)
    assert "--update` creates it" in rgpu("test", "picture", exit_code=1).stdout
    rgpu("test", "picture", "--update")
    assert list_statuses(rgpu("test", "--json")) == [("histogram", "default", "ok"), ("picture", "default", "ok")]
    with Image.open(path := manifest.parent / "tests/picture.png") as image:
        image.putpixel((3, 0), (255, 0, 9, 255))
        image.putpixel((0, 0), (0, 0, 2, 255))
        image.save(path)
    (test,) = rgpu("test", "picture", "--json", exit_code=1).document["tests"]
    assert test["difference"].startswith("pixel (3, 0) is (255, 0, 0), expected (255, 0, 9) ± 0.01; 1 of 8 pixels")
    assert [red > green for red, green, _ in read_pixels(test["difference_image"])[0]] == [False, False, False, True]


def test_panic_fails_test_and_verify(rgpu, manifest):
    manifest.write_text(MANIFEST.replace(str(SAMPLES), str([*SAMPLES, 4])))
    (test,) = rgpu("test", "--json", exit_code=1).document["tests"]
    (comparison,) = rgpu("verify", "--entry-point", "*count", "--json", exit_code=1).document["comparisons"]
    assert (test["status"], comparison["verdict"]) == ("failed", "failed")
    assert test["panics"] == comparison["runs"][0]["panics"]
    assert [(panic["count"], panic["invocation"]) for panic in test["panics"]] == [(1, [10, 0, 0])]


def test_only_the_deviating_variant_fails_even_if_it_is_first(rgpu, manifest):
    manifest.write_text(f"""{MANIFEST}
        [package.metadata.rgpu.runs.rotation]
        inputs.items = {{ length = 16, random = 1 }}
        passes = [{{ compute = "rotate" }}]
        [package.metadata.rgpu.variants]
        unrepaired = {{ repair = false, entry-points = ["rotate"] }}
        native = {{ entry-points = ["rotate"] }}
        polyfilled = {{ polyfills = ["int64"], entry-points = ["rotate"] }}
        other = {{ entry-points = ["swap"] }}
    """)
    statuses = [status for _, _, status in list_statuses(rgpu("test", "rotation", "--json", exit_code=1))]
    assert statuses == ["failed", "ok", "ok", "ignored"]
    runs = rgpu("verify", "--json", exit_code=1).document["comparisons"][0]["runs"]
    assert [(bool(run["difference"]), run["reference"]) for run in runs] == [
        (True, False),
        (False, True),
        (False, False),
    ]


def test_cpu_reference_catches_a_miscompilation_that_all_variants_share(rgpu):
    selection = [f"--entry-point={name}" for name in ("rotate", "swap", "*count", "store_size")]
    comparisons = rgpu("verify", "--cpu", *selection, "--json").document["comparisons"]
    results = {item["entry_point"]: (item["verdict"], item["runs"][-1]["message"]) for item in comparisons}
    assert results == {
        "rotate": ("equal", ""),
        "store_size": ("equal", "the type of `sizes` has 8 bytes on the CPU and 4 on the GPU"),
        "swap": ("equal", "it needs barriers for its workgroup memory `shared`"),
        "histogram::count": ("equal", "it calls the GPU intrinsic `atomic_i_add`"),
    }
    assert "no entry point can run on the CPU" in rgpu("verify", "--cpu", "--entry-point=swap", exit_code=3).stderr
    assert ".value (" in rgpu("verify", "--cpu", "--tolerance=0", "--entry-point=rotate", exit_code=1).stderr
    rgpu("verify", "--no-repair", "--entry-point", "rotate")
    result = rgpu("verify", "--cpu", "--no-repair", "--entry-point", "rotate", "--json", exit_code=1)
    *gpu_runs, cpu_run = result.document["comparisons"][0]["runs"]
    assert (cpu_run["name"], cpu_run["reference"]) == ("cpu", True)
    assert [run["difference"]["field"].partition(".")[2] for run in gpu_runs] == ["bits", "bits"]


def test_wgsl_variant_runs_through_wgpu_in_test_and_is_reported_as_not_run_otherwise(rgpu, manifest, monkeypatch):
    manifest.write_text(f"""{MANIFEST}{PICTURE_RUN.partition("expect")[0]}
        [package.metadata.rgpu.runs.texture]
        size = [16, 8]
        inputs.corner = [[-1, -1, 0, 1], [1, -1, 0.5, 1], [0, 1, 1, 1], [1, 1, 0.2, 1]]
        inputs.tint = [[1, 0, 0, 0.5], [0, 1, 0, 0.25]]
        passes = [
            {{ compute = "paint" }},
            {{ fragment = "textured" }},
            {{ vertex = "mesh_vertex", indices = [0, 1, 2, 3, 0, 1], per-instance = ["tint"], blend = "alpha" }},
        ]
        [package.metadata.rgpu.runs.swap]
        inputs.pair = [1, 2]
        passes = [{{ compute = "swap" }}]
        expect.pair = [2, 1]
        [package.metadata.rgpu.variants]
        native = {{}}
        web = {{ target = "naga-wgsl", entry-points = ["swap", "quadrants", "textured", "paint", "mesh_*"] }}
    """)
    result = rgpu("test", "picture", "texture", "swap", "--json", "--verbose")
    assert [status for _, _, status in list_statuses(result)] == ["ok"] * 6
    assert result.stderr.count("wgpu_executor") == 1
    (note,) = result.document["notes"]
    assert note.startswith("`picture`: the WGSL of `web` was not run")
    assert note.endswith("push constants")
    monkeypatch.setitem(sys.modules, "wgpu", None)
    for arguments in (("run", "swap"), ("test", "swap"), ("verify",)):
        assert "the WGSL of `web` was not run" in rgpu(*arguments, "--variant", "web").stdout
