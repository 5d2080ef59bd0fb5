"""One Rust expression for each operation that the polyfills cover, as cases for `DifferentialHarness`."""

# `x`, `y` and `z` have the type `T`, and `V` is a vector of three of them.
_EXPRESSIONS = (
    *("x.wrapping_add(y)", "x.wrapping_sub(y)", "x.wrapping_mul(y)", "x.wrapping_neg()", "x / y", "x % y", "x % 10"),
    *("x << (b as u32 % T::BITS)", "x >> (b as u32 % T::BITS)", "x >> 3", "!x & y | z ^ x"),
    *("x.count_ones()", "x.leading_zeros()", "x.trailing_zeros()", "x.reverse_bits()", "x.swap_bytes()"),
    "x.rotate_left(b as u32)",
    "(x < y) as u32 | ((x <= y) as u32) << 1 | ((x > z) as u32) << 2 | ((x >= z) as u32) << 3 | ((x == y) as u32) << 4",
    *("x as i64", "(x as u8 as u32) << 16 | x as u16 as u32", "(x as f32).to_bits()"),
    *("f32::from_bits(a as u32) as T", "(b as i64 as f32 * 0.375) as T"),
    "match x { 0 => y, 7 => z, 100 => 5, T::MAX => 6, _ => 9 }",
    "{ let v = copy_y_to_x(V { x, y, z }); v.x.wrapping_sub(v.z) ^ v.y >> 1 }",
)


def _generate_cases(type_name):
    prelude = (
        f"type T = {type_name}; let (x, y, z) = (a as T, b as T, c as T); "
        '#[cfg_attr(target_arch = "spirv", rust_gpu::vector::v1)] struct V { x: T, y: T, z: T } '
        "#[inline(never)] fn copy_y_to_x(v: V) -> V { V { x: v.y, ..v } }"
    )
    return {f"{expression} on {type_name}": f"{prelude} ({expression}) as u64" for expression in _EXPRESSIONS}


CASE_GROUPS = {f"int{width}": _generate_cases(f"u{width}") | _generate_cases(f"i{width}") for width in (8, 16, 64)}
