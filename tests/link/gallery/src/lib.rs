//! Entry points with different capability requirements.
#![no_std]
#![cfg_attr(feature = "exotic", feature(asm_experimental_arch))]

use spirv_std::arch::{atomic_i_add, workgroup_memory_barrier_with_group_sync};
use spirv_std::glam::{UVec3, Vec2, Vec4};
use spirv_std::image::Image2d;
use spirv_std::memory::{Scope, Semantics};
use spirv_std::{spirv, RuntimeArray, Sampler};

#[cfg(feature = "exotic")]
pub mod exotic;
#[cfg(feature = "exotic")]
pub mod indexing;

#[spirv(vertex)]
pub fn plain(
    position: Vec4,
    _unused_input: Vec2,
    #[spirv(uniform, descriptor_set = 0, binding = 0)] _unused_binding: &Vec4,
    #[spirv(push_constant)] scale: &f32,
    #[spirv(position)] out: &mut Vec4,
) {
    *out = position * *scale;
}

#[spirv(fragment)]
pub fn textured(
    uv: Vec2,
    #[spirv(descriptor_set = 0, binding = 0)] image: &Image2d,
    #[spirv(descriptor_set = 0, binding = 1)] sampler: &Sampler,
    color: &mut Vec4,
) {
    *color = image.sample(*sampler, uv);
}

#[spirv(fragment)]
pub fn bindless(
    uv: Vec2,
    #[spirv(flat)] material: u32,
    #[spirv(descriptor_set = 0, binding = 0)] images: &RuntimeArray<Image2d>,
    #[spirv(descriptor_set = 0, binding = 1)] sampler: &Sampler,
    color: &mut Vec4,
) {
    let image = unsafe { images.index(material as usize) };
    *color = image.sample(*sampler, uv);
}

#[inline(never)]
fn mix_bits(value: u32) -> u32 {
    let wide = (value as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (wide >> 29) as u32
}

#[spirv(compute(threads(32)))]
pub fn hash(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] values: &mut [u32],
) {
    values[id.x as usize] = mix_bits(id.x);
}

fn compare_values(a: u32, b: u32) -> u32 {
    let order = a.cmp(&b);
    (order as i32 + 1) as u32
}

#[spirv(compute(threads(32)))]
pub fn ordering(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] values: &mut [u32],
) {
    let index = id.x as usize;
    values[index] = compare_values(values[index], id.y);
}

#[spirv(compute(threads(32)))]
pub fn bytes(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] values: &mut [u8],
) {
    let index = id.x as usize;
    values[index] = values[index].wrapping_mul(3);
}

#[spirv(compute(threads(32)))]
pub fn shared(
    #[spirv(local_invocation_index)] lane: u32,
    #[spirv(workgroup)] scratch: &mut [u32; 32],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] total: &mut u32,
) {
    scratch[lane as usize % 32] = lane * lane;
    workgroup_memory_barrier_with_group_sync();
    let mirrored = scratch[31 - lane as usize % 32];
    unsafe { atomic_i_add::<_, { Scope::Workgroup as u32 }, { Semantics::NONE.bits() }>(total, mirrored) };
}
