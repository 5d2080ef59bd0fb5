#![no_std]

use spirv_std::glam::UVec3;
use spirv_std::spirv;

/// Replaces every element of `numbers` with its smallest factor.
#[spirv(compute(threads(64)))]
pub fn factorize(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] numbers: &mut [u32],
) {
    let index = id.x as usize;
    if index < numbers.len() {
        numbers[index] = shared::find_smallest_factor(numbers[index]);
    }
}
