//! Entry points that index an image array with a uniform or a divergent index.

use spirv_std::glam::{UVec2, UVec3, Vec4};
use spirv_std::{spirv, Image};

macro_rules! define_entry_points {
    (|$id:ident, $count:ident, $out:ident, $fetch_texel:ident| $($name:ident $body:block)*) => {$(
        #[spirv(compute(threads(32)))]
        #[allow(unused_variables)]
        pub fn $name(
            #[spirv(global_invocation_id)] $id: UVec3,
            #[spirv(push_constant)] &$count: &u32,
            #[spirv(descriptor_set = 0, binding = 0)] images: &[Image!(2D, type = f32, sampled); 4],
            #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] $out: &mut [Vec4],
        ) {
            macro_rules! $fetch_texel {
                ($index:expr) => {{
                    let texel: Vec4 = images[$index as usize].fetch(UVec2::ZERO);
                    $out[$id.y as usize] += texel;
                }};
            }
            $body
        }
    )*};
}

define_entry_points! { |id, count, out, fetch_texel|
    uniform_counter { for i in 0..count { if id.x >> i & 1 == 0 { continue; } fetch_texel!(i) } }
    uniform_branch { fetch_texel!(if count > 3 { 1 } else { count / 2 }) }
    uniform_length { fetch_texel!(out.len() % 4) }
    divergent_branch { let mut i = 0; if count > 1 { if id.x > 1 { i = 2; } } fetch_texel!(i) }
    divergent_step { let mut i = 0; while i < 4 { fetch_texel!(i); if id.x > 3 { i += 2; continue; } i += 1; } }
    divergent_loop_exit { let mut i = 0; loop { i += 1; if i > id.x { break; } } fetch_texel!(i) }
    divergent_inner_loop { let mut i = 0; for _ in 0..count { fetch_texel!(i); loop { i += 1; if i > id.x { break; } } } }
}
