// Appended to the libm crate's root, where these items shadow the glob import of the original functions.
//
// rust-gpu replaces every call into libm by its name, and rejects the names that it has no instruction for. A function
// with `rustc_force_inline` is inlined before the backend sees the call, so only the calls in its body are replaced.

macro_rules! define_exact_functions {
    ($T:ident, $Bits:ident, $sqrt:ident, $pow:ident; $cbrt:ident, $fdim:ident, $fmin:ident, $fmax:ident, $fmod:ident, $hypot:ident,
     $ilogb:ident, $scalbn:ident, $ldexp:ident, $nextafter:ident, $remainder:ident, $remquo:ident, $module:ident) => {
        pub use self::$module::{
            compute_cbrt as $cbrt, compute_fdim as $fdim, compute_fmax as $fmax, compute_fmin as $fmin, compute_fmod as $fmod,
            compute_hypot as $hypot, compute_ilogb as $ilogb, compute_nextafter as $nextafter,
            compute_remainder as $remainder, compute_remquo as $remquo, compute_scalbn as $ldexp,
            compute_scalbn as $scalbn,
        };

        mod $module {
            const MANTISSA_WIDTH: u32 = $T::MANTISSA_DIGITS - 1;
            const MAX_EXPONENT: i32 = $T::MAX_EXP - 1;

            #[rustc_force_inline]
            const fn compute_power_of_two(exponent: i32) -> $T {
                $T::from_bits(((exponent + MAX_EXPONENT) as u32 as $Bits) << MANTISSA_WIDTH)
            }

            #[rustc_force_inline]
            pub fn compute_cbrt(x: $T) -> $T {
                // One step of Newton's method removes the error of the estimate.
                let estimate = crate::$pow(x.abs(), 1.0 / 3.0);
                let root = estimate + (x.abs() / (estimate * estimate) - estimate) * (1.0 / 3.0);
                if x.is_finite() & (x != 0.0) { root.copysign(x) } else { x }
            }

            #[rustc_force_inline]
            pub fn compute_fdim(x: $T, y: $T) -> $T {
                if x.is_nan() || y.is_nan() || x > y { x - y } else { 0.0 }
            }

            #[rustc_force_inline]
            pub fn compute_fmin(x: $T, y: $T) -> $T {
                x.min(y)
            }

            #[rustc_force_inline]
            pub fn compute_fmax(x: $T, y: $T) -> $T {
                x.max(y)
            }

            #[rustc_force_inline]
            pub fn compute_fmod(x: $T, y: $T) -> $T {
                x % y
            }

            #[rustc_force_inline]
            pub fn compute_hypot(x: $T, y: $T) -> $T {
                // The scale keeps the squares from overflowing or underflowing.
                const THRESHOLD: $T = compute_power_of_two(MAX_EXPONENT * 3 / 8);
                const SCALE: $T = compute_power_of_two(MAX_EXPONENT * 3 / 4);
                let larger = x.abs().max(y.abs());
                let (scale, inverse) = if larger < 1.0 / THRESHOLD { (SCALE, 1.0 / SCALE) } else { (1.0, 1.0) };
                let (scale, inverse) = if larger > THRESHOLD { (1.0 / SCALE, SCALE) } else { (scale, inverse) };
                let length = crate::$sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) * inverse;
                if larger > $T::MAX { larger } else { length }
            }

            #[rustc_force_inline]
            pub fn compute_ilogb(x: $T) -> i32 {
                let bits = x.abs().to_bits();
                if bits == 0 || x.is_nan() {
                    i32::MIN
                } else if x.is_infinite() {
                    i32::MAX
                } else if bits >> MANTISSA_WIDTH == 0 {
                    ($Bits::BITS - MANTISSA_WIDTH) as i32 - MAX_EXPONENT - bits.leading_zeros() as i32
                } else {
                    (bits >> MANTISSA_WIDTH) as i32 - MAX_EXPONENT
                }
            }

            #[rustc_force_inline]
            pub fn compute_scalbn(mut x: $T, exponent: i32) -> $T {
                const MAX_STEP: i32 = MAX_EXPONENT - 1;
                let mut remaining = exponent.max(-3 * MAX_STEP).min(3 * MAX_STEP);
                while remaining != 0 {
                    let step = remaining.max(-MAX_STEP).min(MAX_STEP);
                    x *= compute_power_of_two(step);
                    remaining -= step;
                }
                x
            }

            #[rustc_force_inline]
            pub fn compute_nextafter(x: $T, y: $T) -> $T {
                if x.is_nan() || y.is_nan() {
                    x + y
                } else if x == y {
                    y
                } else if x < y {
                    x.next_up()
                } else {
                    x.next_down()
                }
            }

            /// Returns the IEEE remainder and the low `bit_count` bits of the rounded quotient.
            #[rustc_force_inline]
            fn divide_to_nearest(x: $T, y: $T, mut bit_count: i32) -> ($T, i32) {
                let divisor = y.abs();
                let (mut remainder, mut quotient) = (x.abs() % (divisor * compute_power_of_two(bit_count)), 0u32);
                while bit_count > 0 {
                    bit_count -= 1;
                    let multiple = divisor * compute_power_of_two(bit_count);
                    if remainder >= multiple {
                        remainder -= multiple;
                        quotient |= 1 << bit_count;
                    }
                }
                if remainder * 2.0 > divisor || remainder * 2.0 == divisor && quotient & 1 == 1 {
                    remainder -= divisor;
                    quotient += 1;
                }
                let quotient = (quotient & i32::MAX as u32) as i32;
                let is_negative = x.is_sign_negative() != y.is_sign_negative();
                (remainder * (1.0 as $T).copysign(x), if is_negative { -quotient } else { quotient })
            }

            #[rustc_force_inline]
            pub fn compute_remainder(x: $T, y: $T) -> $T {
                divide_to_nearest(x, y, 1).0
            }

            #[rustc_force_inline]
            pub fn compute_remquo(x: $T, y: $T) -> ($T, i32) {
                divide_to_nearest(x, y, 31)
            }
        }
    };
}

define_exact_functions!(f32, u32, sqrtf, powf; cbrtf, fdimf, fminf, fmaxf, fmodf, hypotf, ilogbf, scalbnf, ldexpf, nextafterf,
                        remainderf, remquof, rgpu_exact_f32);
define_exact_functions!(f64, u64, sqrt, pow; cbrt, fdim, fmin, fmax, fmod, hypot, ilogb, scalbn, ldexp, nextafter,
                        remainder, remquo, rgpu_exact_f64);

macro_rules! define_special_functions {
    ($T:ident, $exp:ident, $log:ident, $sqrt:ident, $sin:ident, $cos:ident, $floor:ident;
     $erf:ident, $erfc:ident, $lgamma:ident, $lgamma_r:ident, $tgamma:ident,
     $j0:ident, $j1:ident, $jn:ident, $y0:ident, $y1:ident, $yn:ident, $module:ident) => {
        pub use self::$module::{
            compute_erf as $erf, compute_erfc as $erfc, compute_j0 as $j0, compute_j1 as $j1, compute_jn as $jn,
            compute_lgamma as $lgamma, compute_lgamma_r as $lgamma_r, compute_tgamma as $tgamma, compute_y0 as $y0,
            compute_y1 as $y1, compute_yn as $yn,
        };

        mod $module {
            use crate::{$cos as cos, $exp as exp, $floor as floor, $log as log, $sin as sin, $sqrt as sqrt};
            use core::$T::consts::{FRAC_2_PI, FRAC_2_SQRT_PI, PI, TAU};

            const DIGITS: u32 = $T::MANTISSA_DIGITS;
            const EULER_GAMMA: $T = 0.577_215_664_901_532_9;
            // The arguments from which the asymptotic series reach full precision.
            const STIRLING_THRESHOLD: $T = (DIGITS / 5) as $T;
            const HANKEL_THRESHOLD: $T = (DIGITS / 2) as $T;

            /// Returns erf and erfc, from the series of the first or the continued fraction of the second.
            #[rustc_force_inline]
            fn compute_error_functions(x: $T) -> ($T, $T) {
                if x.is_nan() {
                    return (x, x);
                }
                let (magnitude, gaussian) = (x.abs(), FRAC_2_SQRT_PI * exp(-x * x));
                if magnitude < 1.25 {
                    let (mut sum, mut index) = (1.0, DIGITS / 2);
                    while index > 0 {
                        sum = 1.0 + sum * x * x / (index as $T + 0.5);
                        index -= 1;
                    }
                    return (gaussian * x * sum, 1.0 - gaussian * x * sum);
                }
                let (mut denominator, mut index) = (magnitude, DIGITS * DIGITS / 18);
                while index > 0 {
                    denominator = magnitude + index as $T * 0.5 / denominator;
                    index -= 1;
                }
                let tail = gaussian * 0.5 / denominator;
                ((1.0 - tail).copysign(x), if x < 0.0 { 2.0 - tail } else { tail })
            }

            #[rustc_force_inline]
            pub fn compute_erf(x: $T) -> $T {
                compute_error_functions(x).0
            }

            #[rustc_force_inline]
            pub fn compute_erfc(x: $T) -> $T {
                compute_error_functions(x).1
            }

            #[rustc_force_inline]
            pub fn compute_lgamma_r(x: $T) -> ($T, i32) {
                if !x.is_finite() {
                    return (x.abs(), 1);
                }
                if x <= 0.0 && floor(x) == x {
                    return ($T::INFINITY, if x == 0.0 && x.is_sign_negative() { -1 } else { 1 });
                }
                let (mut shifted, mut product) = (x.abs(), 1.0);
                while shifted < STIRLING_THRESHOLD {
                    product *= shifted;
                    shifted += 1.0;
                }
                // Stirling's series. Its coefficients are the Bernoulli numbers B(2n) divided by 2n(2n - 1).
                let t = 1.0 / (shifted * shifted);
                let tail = -1.0 / 1680.0 + t * (1.0 / 1188.0 + t * (-691.0 / 360_360.0 + t / 156.0));
                let series = (1.0 / 12.0 + t * (-1.0 / 360.0 + t * (1.0 / 1260.0 + t * tail))) / shifted;
                let logarithm = (shifted - 0.5) * (log(shifted) - 1.0) - 0.5 + 0.5 * log(TAU) + series - log(product);
                if x > 0.0 {
                    return (logarithm, 1);
                }
                // The reflection formula. The sine is a Taylor series, because the driver's is inaccurate near 0.
                let fraction = -x - floor(-x);
                let (angle, mut sinc, mut index) = (PI * fraction.min(1.0 - fraction), 1.0, DIGITS / 4);
                while index > 0 {
                    sinc = 1.0 - sinc * angle * angle / (2 * index * (2 * index + 1)) as $T;
                    index -= 1;
                }
                let sign = if floor(x * 0.5) * 2.0 == floor(x) { 1 } else { -1 };
                (log(PI / (angle * sinc)) - log(-x) - logarithm, sign)
            }

            #[rustc_force_inline]
            pub fn compute_lgamma(x: $T) -> $T {
                compute_lgamma_r(x).0
            }

            #[rustc_force_inline]
            pub fn compute_tgamma(x: $T) -> $T {
                let (logarithm, sign) = compute_lgamma_r(x);
                if x.is_nan() || x < 0.0 && floor(x) == x { $T::NAN } else { exp(logarithm) * sign as $T }
            }

            /// Returns J and Y of order 0 or 1 for a large `x`, from Hankel's expansion.
            #[rustc_force_inline]
            fn compute_hankel_series(order: u32, x: $T) -> ($T, $T) {
                let (mut p, mut q, mut term, mut index) = (1.0, 0.0, 1.0, 1);
                while index < DIGITS / 2 {
                    term *= ((4 * order) as $T - ((2 * index - 1) * (2 * index - 1)) as $T) / (8 * index) as $T / x;
                    let signed_term = if index & 2 == 0 { term } else { -term };
                    if index & 1 == 0 { p += signed_term } else { q += signed_term }
                    index += 1;
                }
                let (angle, amplitude) = (x % TAU, sqrt(1.0 / PI / x));
                let (sum, difference) = (sin(angle) + cos(angle), sin(angle) - cos(angle));
                let (cosine, sine) = if order == 0 { (sum, difference) } else { (difference, -sum) };
                (amplitude * (p * cosine - q * sine), amplitude * (p * sine + q * cosine))
            }

            /// Returns J(`order`), Y(0) and Y(1), from Miller's backward recurrence and Neumann's series.
            #[rustc_force_inline]
            fn compute_miller_recurrence(order: u32, x: $T) -> ($T, $T, $T) {
                let peak = x.max(order as $T);
                let mut index = (peak + sqrt(peak * DIGITS as $T)) as u32 + DIGITS / 3;
                let (mut current, mut next, mut result): ($T, $T, $T) = (1.0, 0.0, 0.0);
                let (mut norm, mut even_sum, mut odd_sum): ($T, $T, $T) = (0.0, 0.0, 0.0);
                while index > 0 {
                    let (half, term) = ((index / 2) as $T, if index & 2 == 0 { current } else { -current });
                    if index & 1 == 0 {
                        norm += 2.0 * current;
                        even_sum += term / half;
                    } else if index > 1 {
                        odd_sum += term * index as $T / (half * (half + 1.0));
                    }
                    result = if index == order { current } else { result };
                    // Every value is multiplied by `x` and normalized, so that no step overflows.
                    let previous = (2 * index) as $T * current - x * next;
                    let inverse = 1.0 / previous.abs().max(x);
                    let scale = x * inverse;
                    (current, next, result) = (previous * inverse, current * scale, result * scale);
                    (norm, even_sum, odd_sum) = (norm * scale, even_sum * scale, odd_sum * scale);
                    index -= 1;
                }
                let (norm, logarithm) = (norm + current, log(x * 0.5) + EULER_GAMMA);
                let y0 = FRAC_2_PI * (logarithm * current - 2.0 * even_sum) / norm;
                let y1 = FRAC_2_PI * ((logarithm - 1.0) * next - current / x - odd_sum) / norm;
                (if order == 0 { current } else { result } / norm, y0, y1)
            }

            /// Returns J and Y of `order` for a positive, finite `x`.
            #[rustc_force_inline]
            fn compute_bessel_functions(order: u32, x: $T) -> ($T, $T) {
                let is_asymptotic = x > HANKEL_THRESHOLD && x > order as $T;
                let ((mut j, mut y), (mut next_j, mut next_y)) = if is_asymptotic {
                    (compute_hankel_series(0, x), compute_hankel_series(1, x))
                } else {
                    let (j, y0, y1) = compute_miller_recurrence(order, x);
                    ((j, y0), (j, y1))
                };
                let mut index = 0;
                while index < order {
                    index += 1;
                    let factor = (2 * index) as $T / x;
                    (y, next_y) = (next_y, if next_y.is_finite() { factor * next_y - y } else { next_y });
                    if is_asymptotic {
                        (j, next_j) = (next_j, factor * next_j - j);
                    }
                }
                (j, y)
            }

            #[rustc_force_inline]
            pub fn compute_jn(order: i32, x: $T) -> $T {
                if x.is_nan() {
                    return x;
                }
                if x == 0.0 || x.is_infinite() {
                    return if order == 0 && x == 0.0 { 1.0 } else { 0.0 };
                }
                let (j, _) = compute_bessel_functions(order.unsigned_abs(), x.abs());
                if order & 1 == 1 && (order < 0) != (x < 0.0) { -j } else { j }
            }

            #[rustc_force_inline]
            pub fn compute_yn(order: i32, x: $T) -> $T {
                let y = if x.is_nan() || x < 0.0 {
                    $T::NAN
                } else if x == 0.0 {
                    $T::NEG_INFINITY
                } else if x.is_infinite() {
                    0.0
                } else {
                    compute_bessel_functions(order.unsigned_abs(), x).1
                };
                if order & 1 == 1 && order < 0 { -y } else { y }
            }

            #[rustc_force_inline]
            pub fn compute_j0(x: $T) -> $T {
                compute_jn(0, x)
            }

            #[rustc_force_inline]
            pub fn compute_j1(x: $T) -> $T {
                compute_jn(1, x)
            }

            #[rustc_force_inline]
            pub fn compute_y0(x: $T) -> $T {
                compute_yn(0, x)
            }

            #[rustc_force_inline]
            pub fn compute_y1(x: $T) -> $T {
                compute_yn(1, x)
            }
        }
    };
}

define_special_functions!(f32, expf, logf, sqrtf, sinf, cosf, floorf; erff, erfcf, lgammaf, lgammaf_r, tgammaf,
                          j0f, j1f, jnf, y0f, y1f, ynf, rgpu_special_f32);
define_special_functions!(f64, exp, log, sqrt, sin, cos, floor; erf, erfc, lgamma, lgamma_r, tgamma,
                          j0, j1, jn, y0, y1, yn, rgpu_special_f64);
