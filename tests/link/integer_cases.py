"""`core`'s integer operators, methods and casts at every width, as cases for `DifferentialHarness`."""

INTEGER_TYPES = ("u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64")

PRELUDE = """
use core::num::{NonZero, Wrapping};
trait ToBits { fn to_u64(self) -> u64; }
macro_rules! impl_to_bits {
    ($($t:ty, $u:ty;)*) => { $(impl ToBits for $t { fn to_u64(self) -> u64 { self as $u as u64 } })* };
}
impl_to_bits! { u8, u8; i8, u8; u16, u16; i16, u16; u32, u32; i32, u32; u64, u64; i64, u64; bool, u32; }
impl<T: ToBits> ToBits for Option<T> {
    fn to_u64(self) -> u64 { match self { Some(value) => value.to_u64(), None => 0x0bad_0bad_0bad } }
}
impl<T: ToBits> ToBits for (T, bool) {
    fn to_u64(self) -> u64 { self.0.to_u64() ^ if self.1 { 0x0f1a_6000_0000 } else { 0 } }
}
#[derive(Clone, Copy)] #[repr(u8)] enum UnsignedEnum { A = 1, B = 200 }
#[derive(Clone, Copy)] #[repr(i8)] enum SignedEnum { A = 1, B = -100 }
#[derive(Clone, Copy)] enum DefaultEnum { A = 1, B = 200, C = 255 }
"""

# `x`, `y` and `z` have type `T`, `n` is a u32, `small` is below 16, and `other` is `y` with the opposite signedness.
_COMMON_EXPRESSIONS = """
x + y; x - y; x * y; x / y; x % y; x / 7; x % 7; x & y; x | y; x ^ y; !x; x << n; x >> n; x << y; x >> y
x << (b as i8); x >> b
x == y; x < y; x <= y; x > y; x >= y; x.cmp(&y) as i32; x.cmp(&y) as u64; x.cmp(&y).reverse().is_lt()
x.partial_cmp(&y).is_some()
x.min(y); x.max(y); x.clamp(y.min(z), y.max(z)); x.abs_diff(y); x.midpoint(y)
x.count_ones(); x.count_zeros(); x.leading_zeros(); x.trailing_zeros(); x.leading_ones(); x.trailing_ones()
x.rotate_left(n); x.rotate_right(n); x.rotate_left(43); x.rotate_right(13); x.swap_bytes(); x.reverse_bits()
x.to_be(); x.to_le()
x.pow(small); x.isqrt(); x.ilog2(); x.ilog10(); x.ilog(y); x.checked_ilog2(); x.checked_ilog10(); x.checked_ilog(y)
x.div_euclid(y); x.rem_euclid(y); x.unbounded_shl(n); x.unbounded_shr(n)
T::from_le_bytes(x.to_be_bytes()); x.to_le_bytes()[0]; x.to_be_bytes()[0]; T::from_ne_bytes(x.to_le_bytes())
let mut bytes = x.to_le_bytes(); (bytes[0] = b as u8, T::from_le_bytes(bytes)).1
x.wrapping_add(y); x.wrapping_sub(y); x.wrapping_mul(y); x.wrapping_div(y); x.wrapping_rem(y); x.wrapping_neg()
x.wrapping_shl(n); x.wrapping_shr(n); x.wrapping_pow(small); x.wrapping_div_euclid(y); x.wrapping_rem_euclid(y)
x.checked_add(y); x.checked_sub(y); x.checked_mul(y); x.checked_div(y); x.checked_rem(y); x.checked_neg()
x.checked_shl(n); x.checked_shr(n); x.checked_pow(small); x.checked_div_euclid(y); x.checked_rem_euclid(y)
x.overflowing_add(y); x.overflowing_sub(y); x.overflowing_mul(y); x.overflowing_div(y); x.overflowing_rem(y)
x.overflowing_neg(); x.overflowing_shl(n); x.overflowing_shr(n); x.overflowing_pow(small)
x.overflowing_div_euclid(y); x.overflowing_rem_euclid(y)
x.saturating_add(y); x.saturating_sub(y); x.saturating_mul(y); x.saturating_div(y); x.saturating_pow(small)
x.strict_add(y); x.strict_sub(y); x.strict_mul(y); x.strict_neg(); x.strict_shl(n); x.strict_pow(small)
(x, y) < (y, z); (x, y) <= (x, z); (x, y) > (x, z); (x, y) >= (y, z); (y..=z).contains(&x); [x, y] == [y, z]
NonZero::new(x).map(|v| v.leading_zeros()); NonZero::new(x).map(|v| v.trailing_zeros())
match x { 0 => 5u32, 7 => 6, T::MAX => 7, _ if x == T::MIN => 8, 8..=99 => 9, _ => 10 }
(x as f32).to_bits(); (x as f64).to_bits(); f32::from_bits(a as u32) as T; f64::from_bits(a) as T
(b as i32 as f32 * 0.25) as T; (b as i64 as f64 * 0.25) as T; (x < y) as T
(if x < y { UnsignedEnum::A } else { UnsignedEnum::B }) as T
(if x < y { SignedEnum::A } else { SignedEnum::B }) as T
(x < y) < (y < z); (x < y) >= (y < z); (x < y).cmp(&(y < z)) as i32
let mut sum = x; (for k in 0..small as T { sum += k }, sum).1
let mut sum = x; (for k in (0..=small as T).rev() { sum = sum * 3 + k }, sum).1
(Wrapping(x) * Wrapping(y) - Wrapping(z)).0; (Wrapping(x) >> small as usize).0; x.checked_add(0); x.checked_sub(1)
[DefaultEnum::A, DefaultEnum::B, DefaultEnum::C][small as usize % 3] as T
let k = T::MAX; k + 9; let k = T::MIN; k - 9; let k = T::MAX; k * 9; let k = T::MAX; k << 3; let k = T::MIN; k >> 3
let k = 9 as T; !k; let k = !(9 as T); k / 4; let k = !(9 as T); k % 4; let k = !(9 as T); k < 4
let k = !(9 as T); k ^ 5
"""
_UNSIGNED_EXPRESSIONS = """
x.is_power_of_two(); x.next_power_of_two(); x.checked_next_power_of_two(); x.div_ceil(y); x.next_multiple_of(y)
x.checked_next_multiple_of(y); x.is_multiple_of(y); x.cast_signed(); x.checked_signed_diff(y)
x.wrapping_add_signed(other); x.checked_add_signed(other); x.overflowing_add_signed(other)
x.saturating_add_signed(other)
x.wrapping_sub_signed(other); x.checked_sub_signed(other); x.overflowing_sub_signed(other)
x.saturating_sub_signed(other)
x.carrying_add(y, c & 1 == 1); x.borrowing_sub(y, c & 1 == 1); x.carrying_mul(y, z).1
x.carrying_mul(y, z).0; x.carrying_mul_add(y, z, !z).1; x.carrying_mul_add(y, z, x).0
"""
_SIGNED_EXPRESSIONS = """
-x; x / -7; x % -7; x.abs(); x.unsigned_abs(); x.signum(); x.is_negative(); x.is_positive(); x.cast_unsigned()
x.checked_isqrt()
x.wrapping_abs(); x.checked_abs(); x.overflowing_abs(); x.saturating_abs(); x.saturating_neg()
x.wrapping_add_unsigned(other); x.checked_add_unsigned(other); x.overflowing_add_unsigned(other)
x.saturating_add_unsigned(other)
x.wrapping_sub_unsigned(other); x.checked_sub_unsigned(other); x.overflowing_sub_unsigned(other)
x.saturating_sub_unsigned(other)
match x { -1 => 5u32, -7 => 6, T::MIN => 7, -99..=-8 => 9, _ => 10 }
let k = T::MIN; -k; let k = -9 as T; k >> 1; let k = -9 as T; k * k
"""
_CAST_TEMPLATE = "x as {destination}; {destination}::try_from(x).unwrap_or(77); let k = !(9 as T); k as {destination}"


def _split_expressions(table):
    """Split `table` at semicolons and newlines. A `let` statement is joined with the expression that follows it."""
    parts = iter(part.strip() for part in table.strip().replace("\n", ";").split(";"))
    return [f"{part}; {next(parts)}" if part.startswith("let ") else part for part in parts]


def generate_cases(type_name):
    is_signed = type_name.startswith("i")
    opposite_type = ("u" if is_signed else "i") + type_name[1:]
    bindings = (
        f"type T = {type_name}; let (x, y, z) = (a as T, b as T, c as T); "
        f"let (n, small, other) = (b as u32, b as u32 & 15, b as {opposite_type});"
    )
    casts = [
        cast
        for destination in INTEGER_TYPES
        for cast in _split_expressions(_CAST_TEMPLATE.format(destination=destination))
    ]
    expressions = [
        *_split_expressions(_COMMON_EXPRESSIONS),
        *_split_expressions(_SIGNED_EXPRESSIONS if is_signed else _UNSIGNED_EXPRESSIONS),
        *casts,
    ]
    return {expression: f"{bindings} ({{ {expression} }}).to_u64()" for expression in expressions}
