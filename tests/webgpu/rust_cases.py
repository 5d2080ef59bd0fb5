"""Entry points in Rust.

A name starts with `rejected_` if wgpu or Tint rejects the entry point, and with `mistranslated_` if they accept it only
because naga drops part of it.
"""
# ruff: noqa: E501

import os

from tests.webgpu.random_kernels import generate_kernel

RANDOM_KERNEL_COUNT = 150 if os.environ.get("HYPOTHESIS_PROFILE") == "fuzz" else 16
PRELUDE = """
#![no_std]
#![allow(warnings)]
use spirv_std::arch::{self, workgroup_memory_barrier_with_group_sync as barrier};
use spirv_std::glam::*;
use spirv_std::memory::{Scope, Semantics};
use spirv_std::num_traits::Float;
use spirv_std::{Image, Sampler, spirv};

const DEVICE: u32 = Scope::QueueFamily as u32;
const RELAXED: u32 = Semantics::NONE.bits();
const TABLE: [f32; 4] = [1.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX];

#[derive(Clone, Copy)] #[repr(C)] pub struct Sphere { radius: f32, center: Vec3 }
#[derive(Clone, Copy)] #[repr(C)] pub struct Vertex { position: Vec3, uv: Vec2 }
#[derive(Clone, Copy)] #[repr(C, align(16))] pub struct Padded { value: f32 }
#[derive(Clone, Copy)] #[repr(C)] pub struct Nested { first: f32, inner: Padded, last: f32 }
#[derive(Clone, Copy)] #[repr(C)] pub struct Pair { first: f32, second: f32 }
#[derive(Clone, Copy)] #[repr(C)] pub struct Unaligned { first: f32, pair: Pair, last: f32 }
#[derive(Clone, Copy)] #[repr(C)] pub struct Weights { weights: [f32; 4] }
#[derive(Clone, Copy)] #[repr(C)] pub struct Narrow { first: u8, color: Vec4, last: u16 }
#[derive(Clone, Copy)] #[repr(C)] pub struct Counter { count: u32, total: f32 }
#[derive(Clone, Copy)] #[repr(C)] pub struct Camera { matrix: Mat4, rotation: Mat3A, scale: Mat2, eye: Vec3A }

fn sum_tile(tile: &mut [u32; 64], lane: usize) -> u32 {
    let mut stride = 32;
    while stride > 0 {
        if lane < stride { tile[lane] += tile[lane + stride]; }
        barrier();
        stride /= 2;
    }
    tile[0]
}

#[inline(never)]
fn count_steps(mut value: u32) -> u32 {
    let mut steps = 0;
    while value != 1 { value = if value & 1 == 0 { value >> 1 } else { value.wrapping_mul(3).wrapping_add(1) }; steps = u32::wrapping_add(steps, 1); }
    steps
}

#[inline(never)]
fn count_and_wait(value: u32, mut rounds: u32) -> u32 {
    while rounds != 0 { barrier(); rounds >>= 1; }
    count_steps(value)
}
"""

# Over `x`, `y`: f32, `v`: Vec4 and `a`, `b`: u32. The result is an f32.
EXPRESSIONS = {
    "signum": "x.signum()",
    "is_finite": "x.is_finite() as u32 as f32",
    "is_nan": "if x.is_nan() { 1.0 } else { y }",
    "normalize_or_zero": "v.truncate().normalize_or_zero().x",
    "try_normalize": "v.xy().try_normalize().map_or(7.0, |unit| unit.y)",
    "infinity": "if a % 2 == 0 { f32::INFINITY } else { f32::NEG_INFINITY }",
    "nan": "if a % 2 == 0 { f32::NAN } else { x }",
    "infinite_vector": "v.min(Vec4::INFINITY).max(Vec4::NEG_INFINITY).element_sum()",
    "infinite_table": "TABLE[a as usize % 4]",
    "largest_float": "if a % 2 == 0 { f32::MAX } else { f32::MIN }",
    "smallest_float": "if a % 2 == 0 { f32::MIN_POSITIVE } else { 1e-40 }",
    "infinite_loop_value": "{ let mut best = f32::INFINITY; for i in 0..a % 4 { best = best.min(x + i as f32); } best }",
    "constant_division": "{ let divide = |n: f32, d: f32| n / d; if a > b { divide(1.0, 0.0) } else { x } }",
    "constant_square_root": "if a > b { (-1.0f32).sqrt() } else { (0.0f32).ln() }",
    "float_to_integer": "(x as u32 ^ y as i32 as u32) as f32",
    "negation": "(0u32.wrapping_sub(a) ^ (b as i32).wrapping_neg() as u32) as f32",
    "overflow": "(a.overflowing_add(b).1 as u32 + a.overflowing_sub(b).1 as u32) as f32",
    "checked_add": "a.checked_add(b).unwrap_or(5) as f32",
    "division": "(a / (b | 1) + a % (b | 1)) as f32",
    "signed_division": "((a as i32 >> 1) / (b as i32 | 1) + (a as i32).rem_euclid(7)) as f32",
    "bit_counts": "(a.count_ones() + a.leading_zeros() + b.trailing_zeros()) as f32",
    "rotation": "(a.rotate_left(b) ^ a.swap_bytes() ^ b.reverse_bits()) as f32",
    "signed_shift": "(a as i32 >> (b % 32)) as f32",
    "wide_product": "((a as u64 * b as u64) >> 32) as u32 as f32",
    "wide_division": "(((a as u64) << 20) / (b as u64 | 1)) as u32 as f32",
    "narrow_sum": "((a as u8).wrapping_add(b as u8) as i8 as i16 as u16) as f32",
    "comparison": "match a.cmp(&b) { core::cmp::Ordering::Less => x, core::cmp::Ordering::Equal => y, _ => 0.0 }",
    "match_arms": "match a % 5 { 0 => x, 1 | 2 => y, 3 => -x, _ => 2.0 }",
    "local_array": "{ let mut items = [0.0; 8]; items[a as usize % 8] = x; items[b as usize % 8] }",
    "rounding": "x.floor() + x.ceil() + y.trunc() + y.round()",
    "clamp": "x.clamp(-1.0, 1.0) + a.min(b) as f32",
    "half_floats": "spirv_std::float::f16x2_to_vec2(a & 0x3fff_3fff).x",
    "nested_chain": " else ".join([*(f"if a == {case} {{ x * {case}.5 }}" for case in range(24)), "{ y }"]),
}
# The results depend on the driver's precision, so they are not compared.
INEXACT_EXPRESSIONS = {
    "trigonometry": "x.sin() + x.cos() + y.tan() + x.atan2(y) + y.asin()",
    "exponentials": "x.exp() + y.ln() + x.powf(y) + x.powi(3) + y.tanh() + y.cbrt()",
    "remainder": "x % y",
    "matrix": "(Mat4::from_cols(v, v.yzwx(), v.zwxy(), Vec4::W).inverse() * v).x",
    "quaternion": "(Quat::from_vec4(v).slerp(Quat::IDENTITY, x) * Vec3::X).y",
    "refraction": "v.truncate().refract(Vec3::Y, x).length()",
}
EXPRESSION_TEMPLATE = """
#[spirv(compute(threads(64)))]
pub fn {name}(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] input: &[u32],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] output: &mut [f32],
) {{
    let (a, b) = (input[id.x as usize], input[id.x as usize + 1]);
    let (x, y) = ((a % 9) as f32 - 4.0, (b % 4) as f32 * 0.75);
    let v = vec4(x, 0.0, 0.0, 0.0);
    output[id.x as usize] = {expression};
}}"""

# The storage class and the type of `input`, and an f32 expression over it and the index `i`.
LAYOUTS = {
    "vector_offset": ("storage_buffer", "[Sphere]", "input[i].center.y"),
    "vector_stride": ("storage_buffer", "[Vec3]", "input[i].z"),
    "packed_vertex": ("storage_buffer", "[Vertex]", "{ let vertex = input[i]; vertex.uv.y }"),
    "padded_stride": ("storage_buffer", "[Padded]", "input[i].value"),
    "padded_field": ("storage_buffer", "[Nested]", "input[i].last"),
    "slice_length": ("storage_buffer", "[Sphere]", "input[input.len() - 1 - i].radius"),
    "matrix_stride": ("storage_buffer", "[Mat3]", "input[i].y_axis.z"),
    "uniform_vector_offset": ("uniform", "Sphere", "input.center.z"),
    "uniform_padded_field": ("uniform", "Nested", "input.last"),
    "uniform_nested_struct": ("uniform", "Unaligned", "input.pair.second"),
    "uniform_scalar_array": ("uniform", "Weights", "input.weights[i % 4]"),
    "uniform_narrow_fields": ("uniform", "Narrow", "input.color.y"),
    "uniform_matrices": ("uniform", "Camera", "input.scale.y_axis.x"),
    "uniform_wide_array": ("uniform", "[u64; 4]", "f32::from_bits((input[i % 4] >> 32) as u32)"),
}
LAYOUT_TEMPLATE = """
#[spirv(compute(threads(64)))]
pub fn {name}(
    #[spirv(local_invocation_index)] lane: u32,
    #[spirv({storage_class}, descriptor_set = 0, binding = 0)] input: &{type_name},
    #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] output: &mut [f32],
) {{
    let i = lane as usize;
    output[i] = {expression};
}}"""

# `input` has 100 words and `output` 120, so some lanes of the second workgroup fail a bounds check.
KERNELS = {
    "reverse": "tile[lane] = input[id]; barrier(); output[id] = tile[lane / 2];",
    "store_before_barrier": "output[id] = 3; barrier(); output[id] += 1;",
    "unchecked_after_barrier": "let value = input[id]; barrier(); unsafe { *output.get_unchecked_mut(id) = value + 1 };",
    "reduction": "tile[lane] = input[lane]; barrier(); let sum = sum_tile(tile, lane); output[id] = sum;",
    "uniform_loop": """tile[lane] = 0;
        for i in 0..input[0] % 3 + 2 { tile[lane] += input[id + i as usize]; barrier(); }
        output[id] = tile[lane];""",
    "divergent_loop": """let mut i = id; while input[i] % 7 != 1 { i += 1; }
        barrier(); output[id] = i as u32;""",
    "loop_on_loaded_value": "let steps = count_steps(input[id]); barrier(); output[id] = steps;",
    "nested_check": "let value = if lane % 2 == 0 { input[id + 20] } else { 9 }; barrier(); output[id] = value;",
    "assertion": "assert!(lane % 3 != 0); assert!(lane < 50 && lane != 7); barrier(); output[id] = 5;",
    "unwrap": "let value = (lane as u32).checked_sub(9).unwrap(); barrier(); output[id] = value;",
    "match_with_panic": "let value = match lane % 4 { 0 => 10, 1 => input[id], 2 => panic!(), _ => 30 }; barrier(); output[id] = value;",
    "division_check": "let value = 1000 / (lane as u32 % 5); barrier(); output[id] = value;",
    "early_return": "if lane >= 20 { return; } tile[lane] = input[lane]; barrier(); output[id] = tile[19 - lane];",
    "atomic_after_check": """let value = input[id]; barrier();
        unsafe { arch::atomic_i_add::<u32, DEVICE, RELAXED>(&mut output[0], value % 8 + 1) };""",
    "barrier_in_callee": "let value = input[id]; output[id] = count_and_wait(value, input[0] % 3);",
    "device_scope": "unsafe { arch::atomic_or::<u32, { Scope::Device as u32 }, RELAXED>(&mut output[0], 1 << (lane % 32)) };",
    "uniform_branch": "let value = input[id]; if input[1] != 12345 { barrier(); } output[id] = value;",
    "memory_barrier": "let value = input[id]; arch::workgroup_memory_barrier(); output[id] = value;",
    "storage_barrier": "output[id] = 1; arch::device_memory_barrier_with_group_sync(); output[id] += 1;",
    "wide_values": "let value = input[id] as u64 * 0x1_0000_0003; barrier(); output[id] = (value >> 32) as u32;",
    "length_bound": "let mut i = 0; while i < output.len() { tile[lane] = input[id]; barrier(); i += 64; } output[id] = tile[lane];",
    "workgroup_check": "let value = input[group * 200]; barrier(); output[id] = value;",
    "rejected_divergent_barrier": "if lane < 32 { barrier(); } output[id] = 1;",
    "rejected_divergent_bound": "for _ in 0..lane { barrier(); } output[id] = 1;",
    "rejected_shared_bound": "tile[0] = 2; barrier(); for _ in 0..tile[0] { barrier(); } output[id] = 1;",
    "rejected_writable_bound": "for _ in 0..output[0] % 4 { barrier(); } output[id + 1] = 1;",
    "rejected_workgroup_bound": "for _ in 0..group + 1 { tile[lane] = input[id]; barrier(); } output[id] = tile[lane];",
    "rejected_compare_exchange": "output[1] = unsafe { arch::atomic_compare_exchange::<u32, DEVICE, RELAXED, RELAXED>(&mut output[0], 1, 2) };",
    "rejected_subgroup": "output[id] = arch::subgroup_i_add(lane as u32);",
    "rejected_double": "output[id] = (input[id] as f64 * 1.5) as u32;",
}
RANDOM_KERNELS = {f"random_{seed}": generate_kernel(seed) for seed in range(RANDOM_KERNEL_COUNT)}
# An exit before a barrier in a loop is undefined in Vulkan, and lavapipe ends the other lanes too. No lane of these
# kernels reads what another writes, so the reference is the kernel without its barriers.
SERIAL_NAMES = ("uniform_loop", "length_bound", "rejected_workgroup_bound", *RANDOM_KERNELS)
KERNEL_TEMPLATE = """
#[spirv(compute(threads(64)))]
pub fn {name}(
    #[spirv(local_invocation_index)] lane: u32,
    #[spirv(workgroup_id)] group: UVec3,
    #[spirv(workgroup)] tile: &mut [u32; 64],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] input: &[u32],
    #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] output: &mut [u32],
) {{
    let (lane, group) = (lane as usize, group.x as usize);
    let id = group * 64 + lane;
    {body}
}}"""


def declare_resource(name, type_name, binding, storage_class=""):
    return (
        f"#[spirv({storage_class and f'{storage_class}, '}descriptor_set = 0, binding = {binding})] {name}: {type_name}"
    )


def declare_image(parameters):
    return f"{declare_resource('image', f'&Image!({parameters})', 0)}, {declare_resource('sampler', '&Sampler', 1)}"


def repeat_template(template, count, separator=", "):
    return separator.join(template.replace("?", str(number)) for number in range(count))


POSITION = "#[spirv(position)] position: &mut Vec4"
FRAGMENT = "uv: Vec2, color: &mut Vec4"
TEXTURED = f"{FRAGMENT}, {declare_image('2D, type=f32, sampled')}"
SHADOWED = f"{FRAGMENT}, {declare_image('2D, type=f32, sampled, depth')}"
INDEXED = f"{TEXTURED}, #[spirv(flat)] index: u32, {declare_resource('scales', '&[f32]', 2, 'storage_buffer')}"
COMPUTE = "compute(threads(1))"
ADD_ONE = "unsafe {{ arch::atomic_i_add::<u32, DEVICE, RELAXED>(&mut {}, 1) }};".format

# The stage attribute, the parameters and the body.
ENTRY_POINTS = {
    "triangle": ("vertex", f"#[spirv(vertex_index)] index: i32, {POSITION}", "*position = [Vec4::X, Vec4::Y, Vec4::W][index as usize];"),
    "instances": ("vertex", f"point: Vec3, #[spirv(instance_index)] index: u32, {POSITION}, #[spirv(flat)] out: &mut u32", "*position = point.extend(1.0); *out = index;"),
    "transform": ("vertex", f"point: Vec3, {declare_resource('camera', '&Camera', 0, 'uniform')}, {POSITION}", "*position = camera.matrix * (camera.rotation * point).extend(1.0);"),
    "vertex_pulling": ("vertex", f"#[spirv(vertex_index)] index: u32, {declare_resource('vertices', '&[Vertex]', 0, 'storage_buffer')}, {POSITION}", "*position = vertices[index as usize].position.extend(1.0);"),
    "vertex_texture": ("vertex", f"uv: Vec2, {declare_image('2D, type=f32, sampled')}, {POSITION}", "*position = image.sample_by_lod(*sampler, uv, 0.0);"),
    "invariant_position": ("vertex", "point: Vec4, #[spirv(position, invariant)] position: &mut Vec4", "*position = point;"),
    "integer_varying": ("vertex", f"{POSITION}, out: &mut u32", "*position = Vec4::W; *out = 1;"),
    "max_varyings": ("vertex", f"{POSITION}, {repeat_template('v?: &mut Vec4', 16)}", f"*position = Vec4::W; {repeat_template('*v? = Vec4::X;', 16, ' ')}"),
    "max_attributes": ("vertex", f"{POSITION}, {repeat_template('v?: Vec4', 16)}", f"*position = {repeat_template('v?', 16, ' + ')};"),
    "rejected_varyings": ("vertex", f"{POSITION}, {repeat_template('v?: &mut Vec4', 20)}", f"*position = Vec4::W; {repeat_template('*v? = Vec4::X;', 20, ' ')}"),
    "rejected_attributes": ("vertex", f"{POSITION}, {repeat_template('v?: Vec4', 17)}", f"*position = {repeat_template('v?', 17, ' + ')};"),
    "rejected_location": ("vertex", f"{POSITION}, #[spirv(location = 31)] out: &mut f32", "*position = Vec4::W; *out = 1.0;"),
    "rejected_vec3a_input": ("vertex", f"point: Vec3A, {POSITION}", "*position = point.extend(1.0);"),
    "mistranslated_struct_output": ("vertex", f"{POSITION}, out: &mut Pair", "*position = Vec4::W; *out = Pair { first: 1.0, second: 2.0 };"),
    "rejected_matrix_input": ("vertex", f"matrix: Mat4, {POSITION}", "*position = matrix * Vec4::ONE;"),
    "rejected_no_position": ("vertex", "out: &mut f32", "*out = 1.0;"),
    "rejected_point_size": ("vertex", f"{POSITION}, #[spirv(point_size)] size: &mut f32", "*position = Vec4::W; *size = 2.0;"),
    "rejected_vertex_store": ("vertex", f"{POSITION}, {declare_resource('out', '&mut [f32]', 0, 'storage_buffer')}", "*position = Vec4::W; out[0] = 1.0;"),
    "rejected_push_constant": ("vertex", f"{POSITION}, #[spirv(push_constant)] point: &Vec4", "*position = *point;"),
    "gradient": ("fragment", "#[spirv(frag_coord)] at: Vec4, color: &mut Vec4", "*color = at / 640.0;"),
    "facing": ("fragment", "#[spirv(front_facing)] is_front: bool, color: &mut Vec4", "*color = if is_front { Vec4::X } else { Vec4::Y };"),
    "depth": ("fragment(depth_replacing)", "uv: Vec2, #[spirv(frag_depth)] depth: &mut f32", "*depth = uv.x;"),
    "integer_target": ("fragment", "#[spirv(flat)] id: u32, out: &mut UVec4", "*out = UVec4::splat(id);"),
    "max_targets": ("fragment", repeat_template("c?: &mut Vec4", 8), repeat_template("*c? = Vec4::X;", 8, " ")),
    "max_inputs": ("fragment", f"color: &mut Vec4, {repeat_template('v?: Vec4', 16)}", f"*color = {repeat_template('v?', 16, ' + ')};"),
    "texture": ("fragment", TEXTURED, "*color = image.sample(*sampler, uv);"),
    "texture_bias": ("fragment", TEXTURED, "*color = image.sample_bias(*sampler, uv, 1.0);"),
    "texture_gradient": ("fragment", TEXTURED, "*color = image.sample_by_gradient(*sampler, uv, uv, uv);"),
    "texture_fetch": ("fragment", TEXTURED, "*color = image.fetch(uv.as_ivec2());"),
    "texture_gather": ("fragment", TEXTURED, "*color = image.gather(*sampler, uv, 1);"),
    "texture_size": ("fragment", TEXTURED, "let size: UVec2 = image.query_size_lod(0); *color = Vec4::splat(size.x as f32);"),
    "texture_loop": ("fragment", TEXTURED, "let mut sum = Vec4::ZERO; for i in 0..5 { sum += image.sample(*sampler, uv * i as f32); } *color = sum;"),
    "texture_after_check": ("fragment", INDEXED, "*color = image.sample(*sampler, uv * scales[index as usize]);"),
    "texture_in_checked_loop": ("fragment", INDEXED, "for i in 0..3 { *color += image.sample(*sampler, uv * scales[index as usize + i]); }"),
    "texture_after_discard": ("fragment", TEXTURED, "if uv.x < 0.5 { arch::kill(); } *color = image.sample(*sampler, uv);"),
    "discard_after_check": ("fragment", INDEXED, "if scales[index as usize] < 0.5 { arch::kill(); } *color = image.sample(*sampler, uv);"),
    "texture_in_final_branch": ("fragment", TEXTURED, "*color = Vec4::W; if uv.x < 0.5 { *color = image.sample(*sampler, uv); }"),
    "derivative_after_check": ("fragment", INDEXED, "use arch::Derivative; *color = Vec4::splat((uv.x * scales[index as usize]).fwidth());"),
    "shadow": ("fragment", SHADOWED, "*color = Vec4::splat(image.sample_depth_reference(*sampler, uv, 0.5));"),
    "cube_map": ("fragment", f"{FRAGMENT}, {declare_image('cube, type=f32, sampled')}", "*color = image.sample(*sampler, uv.extend(1.0));"),
    "texture_array": ("fragment", f"{FRAGMENT}, {declare_image('2D, type=f32, sampled, arrayed')}", "*color = image.sample(*sampler, uv.extend(1.0));"),
    "volume": ("fragment", f"{FRAGMENT}, {declare_image('3D, type=f32, sampled')}", "*color = image.sample(*sampler, uv.extend(1.0));"),
    "fragment_store": ("fragment", f"{FRAGMENT}, {declare_resource('out', '&mut [f32]', 0, 'storage_buffer')}", "out[0] = uv.x; *color = Vec4::W;"),
    "rejected_targets": ("fragment", repeat_template("c?: &mut Vec4", 9), repeat_template("*c? = Vec4::X;", 9, " ")),
    "rejected_inputs_and_facing": ("fragment", f"#[spirv(front_facing)] is_front: bool, color: &mut Vec4, {repeat_template('v?: Vec4', 16)}", f"if is_front {{ *color = {repeat_template('v?', 16, ' + ')}; }}"),
    "rejected_texture_in_branch": ("fragment", TEXTURED, "*color = if uv.x < 0.5 { image.sample(*sampler, uv) } else { Vec4::X };"),
    "rejected_point_coord": ("fragment", "#[spirv(point_coord)] uv: Vec2, color: &mut Vec4", "*color = uv.xyxy();"),
    "rejected_combined_sampler": ("fragment", f"{FRAGMENT}, {declare_resource('image', '&spirv_std::image::SampledImage<Image!(2D, type=f32, sampled)>', 0)}", "*color = image.sample(uv);"),
    "storage_image": (COMPUTE, declare_resource("image", "&Image!(2D, format=r32f, sampled=false)", 0), "unsafe { image.write(UVec2::ZERO, 1.0) };"),
    "rejected_storage_image": (COMPUTE, declare_resource("image", "&Image!(2D, format=rgba8, sampled=false)", 0), "unsafe { image.write(UVec2::ZERO, Vec4::ONE) };"),
    "rejected_formatless_image": (COMPUTE, declare_resource("image", "&Image!(2D, type=f32, sampled=false)", 0), "unsafe { image.write(UVec2::ZERO, Vec4::ONE) };"),
    "atomic_field": (COMPUTE, declare_resource("out", "&mut [Counter]", 0, "storage_buffer"), ADD_ONE("out[0].count") + " out[1].total = 1.0;"),
    "atomic_in_copied_struct": (COMPUTE, declare_resource("out", "&mut [Counter]", 0, "storage_buffer"), ADD_ONE("out[0].count") + " out[1] = out[2];"),
    "atomic_component": (COMPUTE, declare_resource("out", "&mut [UVec4]", 0, "storage_buffer"), ADD_ONE("out[0].y")),
    "atomic_in_shared_type": (COMPUTE, f"{declare_resource('out', '&mut [Counter]', 0, 'storage_buffer')}, {declare_resource('input', '&Counter', 1, 'uniform')}", ADD_ONE("out[0].count") + " out[1].total = input.total;"),
    "atomic_and_read_only": (COMPUTE, f"{declare_resource('out', '&mut [u32]', 0, 'storage_buffer')}, {declare_resource('input', '&[u32]', 1, 'storage_buffer')}", ADD_ONE("out[input[0] as usize]")),
    "atomic_in_workgroup": (COMPUTE, f"#[spirv(workgroup)] bins: &mut [u32; 4], {declare_resource('out', '&mut [u32]', 0, 'storage_buffer')}", f"bins[1] = 0; {ADD_ONE('bins[1]')} barrier(); out[0] = bins[1];"),
    "rejected_atomic_array_copy": (COMPUTE, f"#[spirv(workgroup)] bins: &mut [u32; 4], {declare_resource('out', '&mut [u32]', 0, 'storage_buffer')}", f"*bins = [0; 4]; {ADD_ONE('bins[1]')} barrier(); out[0] = bins[1];"),
    "byte_store": (COMPUTE, declare_resource("out", "&mut [u8]", 0, "storage_buffer"), "out[1] = out[2] + 1;"),
    "repacked_store": (COMPUTE, declare_resource("out", "&mut [Sphere]", 0, "storage_buffer"), "out[1] = out[2]; out[0].center.y = 1.0;"),
    "specialization": (COMPUTE, f"#[spirv(spec_constant(id = 1, default = 4))] count: u32, {declare_resource('out', '&mut [u32]', 0, 'storage_buffer')}", "for i in 0..count { out[i as usize] = count; }"),
    "rejected_workgroup_size": ("compute(threads(32, 32))", declare_resource("out", "&mut u32", 0, "storage_buffer"), "*out = 1;"),
    "rejected_workgroup_memory": (COMPUTE, f"#[spirv(workgroup)] large: &mut [u32; 4093], #[spirv(workgroup)] small: &mut u32, {declare_resource('out', '&mut u32', 0, 'storage_buffer')}", "large[0] = *out; *small = *out; barrier(); *out = large[1] + *small;"),
    "rejected_storage_buffers": (COMPUTE, ", ".join(declare_resource(f"b{key}", "&mut u32", key, "storage_buffer") for key in range(9)), repeat_template("*b? = 1;", 9, " ")),
}  # fmt: skip


def generate_sources():
    """Return the source of each entry point."""
    sources = {
        name: EXPRESSION_TEMPLATE.format(name=name, expression=expression)
        for name, expression in (EXPRESSIONS | INEXACT_EXPRESSIONS).items()
    }
    for name, (storage_class, type_name, expression) in LAYOUTS.items():
        sources[name] = LAYOUT_TEMPLATE.format(
            name=name, storage_class=storage_class, type_name=type_name, expression=expression
        )
    kernels = KERNELS | RANDOM_KERNELS
    kernels |= {
        f"serial_{name}": body.replace("barrier();", "") for name, body in kernels.items() if name in SERIAL_NAMES
    }
    sources |= {name: KERNEL_TEMPLATE.format(name=name, body=body) for name, body in kernels.items()}
    for name, (stage, parameters, body) in ENTRY_POINTS.items():
        sources[name] = f"\n#[spirv({stage})]\npub fn {name}({parameters}) {{\n    {body}\n}}"
    return sources
