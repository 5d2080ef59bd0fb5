#![no_std]

use core::f32::consts::TAU;
use shared::Scene;
use spirv_std::glam::{vec3, vec4, Vec2, Vec3, Vec4};
use spirv_std::spirv;

/// Runs once for each vertex of the triangle.
#[spirv(vertex)]
pub fn main_vs(
    #[spirv(vertex_index)] index: u32,
    #[spirv(push_constant)] scene: &Scene,
    #[spirv(position)] position: &mut Vec4,
    color: &mut Vec3,
) {
    let point = Vec2::from_angle(scene.time + (index as f32 / 3.0 - 0.25) * TAU);
    *position = vec4(point.x / scene.aspect_ratio, point.y, 0.0, 1.0);
    *color = match index {
        0 => vec3(1.0, 0.2, 0.1),
        1 => vec3(0.1, 1.0, 0.3),
        _ => vec3(0.2, 0.3, 1.0),
    };
}

/// Runs once for each pixel that the triangle covers.
#[spirv(fragment)]
pub fn main_fs(color: Vec3, output: &mut Vec4) {
    *output = color.extend(1.0);
}
