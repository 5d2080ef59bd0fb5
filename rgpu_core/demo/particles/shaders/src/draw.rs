//! Draws every particle as a disc, with an instanced triangle strip of four vertices.

use common::{Frame, Particle};
use spirv_std::glam::{Vec2, Vec4, vec2, vec3};
use spirv_std::spirv;

#[spirv(vertex)]
pub fn vertex(
    #[spirv(vertex_index)] vertex: u32,
    #[spirv(instance_index)] instance: u32,
    #[spirv(uniform, descriptor_set = 0, binding = 0)] frame: &Frame,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] particles: &[Particle],
    #[spirv(position)] position: &mut Vec4,
    corner: &mut Vec2,
    energy: &mut f32,
) {
    let particle = particles[instance as usize];
    *corner = vec2((vertex & 1) as f32, (vertex >> 1) as f32) * 2.0 - 1.0;
    *energy = particle.energy();
    let point = vec2(particle.x, -particle.y) + *corner * frame.radius;
    *position = point.extend(0.0).extend(1.0);
}

#[spirv(fragment)]
pub fn fragment(corner: Vec2, energy: f32, color: &mut Vec4) {
    let heat = energy / (energy + 1.0);
    let glow = (1.0 - corner.length()).max(0.0);
    *color = vec3(0.1, 0.3, 1.0)
        .lerp(vec3(1.0, 0.6, 0.1), heat)
        .extend(glow * glow);
}
