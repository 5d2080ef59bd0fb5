use spirv_std::arch::{atomic_i_add, memory_barrier, set_mesh_outputs_ext, subgroup_i_add};
use spirv_std::glam::{UVec2, UVec3, Vec4};
use spirv_std::memory::{Scope, Semantics};
use spirv_std::{spirv, Image, RuntimeArray, TypedBuffer};

#[spirv(compute(threads(32)))]
pub fn subgroup_size(
    #[spirv(subgroup_size)] size: u32,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] out: &mut u32,
) {
    *out = size;
}

#[spirv(compute(threads(32)))]
pub fn subgroup_sum(#[spirv(storage_buffer, descriptor_set = 0, binding = 0)] value: &mut u32) {
    let doubled = *value * 2;
    *value = subgroup_i_add(doubled);
}

#[spirv(compute(threads(32)))]
pub fn wide_atomic(#[spirv(storage_buffer, descriptor_set = 0, binding = 0)] total: &mut u64) {
    unsafe { atomic_i_add::<_, { Scope::Device as u32 }, { Semantics::NONE.bits() }>(total, 1) };
}

#[spirv(compute(threads(32)))]
pub fn publish(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] data: &mut [u32],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] ready: &mut u32,
) {
    const RELEASE: u32 = Semantics::RELEASE.bits() | Semantics::UNIFORM_MEMORY.bits() | Semantics::MAKE_AVAILABLE.bits();
    data[id.x as usize] = id.x;
    memory_barrier::<{ Scope::QueueFamily as u32 }, RELEASE>();
    unsafe { atomic_i_add::<_, { Scope::QueueFamily as u32 }, { Semantics::NONE.bits() }>(ready, 1) };
}

#[spirv(compute(threads(8, 8)))]
pub fn formatless(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(descriptor_set = 0, binding = 0)] image: &Image!(2D, type = f32, sampled = false),
) {
    unsafe { image.write(UVec2::new(id.x, id.y), Vec4::ONE) };
}

#[spirv(compute(threads(1)))]
pub fn prints(#[spirv(global_invocation_id)] id: UVec3) {
    unsafe { spirv_std::macros::debug_printf!("invocation %u", id.x) };
}

#[spirv(compute(threads(1)))]
pub fn invalid(#[spirv(storage_buffer, descriptor_set = 0, binding = 0)] v: &mut [u8; 4]) {
    let (value, mut sum) = (v[1], 0u8);
    unsafe { core::arch::asm!("%x = OpFAdd typeof{0} {0} {0}", "OpStore {1} %x", in(reg) value, in(reg) &mut sum) };
    v[0] = sum;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Packed {
    pub weights: [f32; 4],
}

#[spirv(fragment)]
pub fn packed(#[spirv(uniform, descriptor_set = 0, binding = 0)] packed: &Packed, out: &mut f32) {
    *out = packed.weights[2];
}

#[spirv(mesh_ext(threads(1), output_vertices = 3, output_primitives_ext = 1, output_triangles_ext))]
pub fn mesh(
    #[spirv(position)] positions: &mut [Vec4; 3],
    #[spirv(primitive_triangle_indices_ext)] indices: &mut [UVec3; 1],
) {
    unsafe { set_mesh_outputs_ext(3, 1) };
    *positions = [Vec4::X, Vec4::Y, Vec4::W];
    indices[0] = UVec3::new(0, 1, 2);
}

#[spirv(fragment)]
pub fn push_constant_index(
    #[spirv(push_constant)] material: &u32,
    #[spirv(descriptor_set = 0, binding = 0)] images: &RuntimeArray<Image!(2D, type = f32, sampled)>,
    color: &mut Vec4,
) {
    for layer in 0..*material % 4 {
        *color += unsafe { images.index((*material + layer) as usize) }.fetch(UVec2::ZERO);
    }
}

#[spirv(compute(threads(32)))]
pub fn scatter(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] bins: &mut RuntimeArray<TypedBuffer<[u32]>>,
) {
    let bin = unsafe { bins.index_mut(id.x as usize) };
    bin[id.y as usize] = id.z;
}
