"""Generates a large workspace that resembles a collection of example shaders."""

from pathlib import Path

from benchmarks.harness import RUST_GPU_VERSION

_GROUP_SIZE = 10
# Each shader's integer type, and the capability that the type requires.
_INTEGERS = (("u32", None), ("u64", "Int64"), ("u8", "Int8"), ("u16", "Int16"))

_ROOT = """\
[workspace]
members = ["host", "common", "shaders/*/*"]
resolver = "3"

[workspace.package]
version = "0.1.0"
edition = "2024"

[workspace.dependencies]
common = { path = "common" }
spirv-std = "=VERSION"

[workspace.lints.rust]
unexpected_cfgs = { level = "warn", check-cfg = ['cfg(target_arch, values("spirv"))'] }
"""

_COMMON = """\
#![no_std]

pub fn smoothstep(edge: f32) -> f32 {
    edge * edge * (3.0 - 2.0 * edge)
}
"""

_LIBRARY = """\
#![no_std]

use spirv_std::glam::{Mat4, UVec3, Vec2, Vec3, Vec4};
use spirv_std::spirv;

mod light;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Camera {
    pub projection: Mat4,
    pub view: Mat4,
    pub light_position: Vec4,
}

/// Transforms a vertex, and passes its normal and light direction to the fragment stage.
#[spirv(vertex)]
pub fn main_vs(
    position: Vec3,
    normal: Vec3,
    in_uv: Vec2,
    #[spirv(uniform, descriptor_set = 0, binding = 0)] camera: &Camera,
    #[spirv(position)] clip: &mut Vec4,
    out_normal: &mut Vec3,
    out_light_direction: &mut Vec3,
    out_uv: &mut Vec2,
) {
    let view_position = camera.view * position.extend(1.0);
    *clip = camera.projection * view_position;
    *out_normal = (camera.view * normal.extend(0.0)).truncate();
    *out_light_direction = camera.light_position.truncate() - view_position.truncate();
    *out_uv = in_uv * NUMBER.0;
}

#[spirv(fragment)]
pub fn main_fs(normal: Vec3, light_direction: Vec3, uv: Vec2, color: &mut Vec4) {
    let brightness = light::compute_diffuse(normal, light_direction) * common::smoothstep(uv.x);
    *color = Vec3::splat(brightness).extend(1.0);
}

#[spirv(compute(threads(64)))]
pub fn main_cs(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] words: &mut [u32],
) {
    let word = words[id.x as usize] as INTEGER;
    words[id.x as usize] = (word.wrapping_mul(word) >> 3) as u32;
}
"""

_LIGHT = """\
use spirv_std::glam::Vec3;

pub fn compute_diffuse(normal: Vec3, light_direction: Vec3) -> f32 {
    normal.normalize().dot(light_direction.normalize()).max(0.1)
}
"""


def write_workspace(directory: Path, crate_count: int) -> Path:
    """Write a host, a shared library, and shader crates with three entry points each, with mixed capabilities."""
    files = {
        "Cargo.toml": _ROOT.replace("VERSION", RUST_GPU_VERSION),
        "common/Cargo.toml": _format_manifest("common"),
        "common/src/lib.rs": _COMMON,
        "host/Cargo.toml": _format_manifest("host", "common"),
        "host/src/main.rs": 'fn main() {\n    println!("{}", common::smoothstep(0.5));\n}\n',
    }
    for index in range(crate_count - 2):
        name, (integer, capability) = f"effect-{index:03}", _INTEGERS[index % len(_INTEGERS)]
        settings = f'\n[package.metadata.rust-gpu.build]\ncapabilities = ["{capability}"]\n' if capability else ""
        crate_path = f"shaders/group-{index // _GROUP_SIZE:02}/{name}"
        files[f"{crate_path}/Cargo.toml"] = _format_manifest(name, "common", "spirv-std") + settings
        files[f"{crate_path}/src/lib.rs"] = _LIBRARY.replace("NUMBER", str(index + 1)).replace("INTEGER", integer)
        files[f"{crate_path}/src/light.rs"] = _LIGHT
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    return directory


def _format_manifest(name: str, *dependencies: str) -> str:
    package = f'[package]\nname = "{name}"\nversion.workspace = true\nedition.workspace = true\n'
    dependency_lines = "".join(f"{dependency}.workspace = true\n" for dependency in dependencies)
    return f"{package}\n[lints]\nworkspace = true\n\n[dependencies]\n{dependency_lines}"
