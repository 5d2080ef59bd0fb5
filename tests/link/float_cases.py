"""The float methods and operators of `core`, `num_traits::Float`, glam and libm, each with its tolerance."""

import itertools
import math
import random
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.link.differential import ROW_COUNT, WORKGROUP_SIZE, DifferentialHarness

FLOAT_TYPES = ("f32", "f64")
_EPSILON = {"f32": 2.0**-23, "f64": 2.0**-52}
# Vulkan lets a device flush smaller values to zero.
_MIN_NORMAL = {"f32": 2.0**-126, "f64": 2.0**-1022}

# The CPU's results come from `std` and from the C library, so they are independent of the libm crate.
PRELUDE = """
fn identity(x: u64) -> u64 { x }
#[cfg(target_arch = "spirv")]
use spirv_std::{glam::*, num_traits::Float};
#[cfg(not(target_arch = "spirv"))]
mod libm {
    macro_rules! declare { ($t:ty; $($unary:ident)*; $($binary:ident)*; $($order:ident)*; $($scale:ident)*;
                            $ilogb:ident) => { unsafe extern "C" {
        $(pub safe fn $unary(x: $t) -> $t;)* $(pub safe fn $binary(x: $t, y: $t) -> $t;)*
        $(pub safe fn $order(n: i32, x: $t) -> $t;)* $(pub safe fn $scale(x: $t, n: i32) -> $t;)*
        pub safe fn $ilogb(x: $t) -> i32;
    } } }
    declare!(f32; erff erfcf lgammaf tgammaf j0f j1f y0f y1f exp10f rintf; fmodf remainderf nextafterf fminf fmaxf;
             jnf ynf; scalbnf ldexpf; ilogbf);
    declare!(f64; erf erfc lgamma tgamma j0 j1 y0 y1 exp10 rint; fmod remainder nextafter fmin fmax;
             jn yn; scalbn ldexp; ilogb);
    unsafe extern "C" {
        #[link_name = "remquo"] safe fn c_remquo(x: f64, y: f64, quotient: &mut i32) -> f64;
        #[link_name = "lgamma_r"] safe fn c_lgamma_r(x: f64, sign: &mut i32) -> f64;
    }
    pub fn remquo(x: f64, y: f64) -> (f64, i32) { let mut quotient = 0; (c_remquo(x, y, &mut quotient), quotient) }
    pub fn remquof(x: f32, y: f32) -> (f64, i32) { remquo(x as f64, y as f64) }
    pub fn lgamma_r(x: f64) -> (f64, i32) { let mut sign = 0; (c_lgamma_r(x, &mut sign), sign) }
    pub fn lgammaf_r(x: f32) -> (f64, i32) { lgamma_r(x as f64) }
}
"""

type Bound = float | Callable[[float, float, float], float]


@dataclass(frozen=True)
class FloatCase:
    """`expression` is over `x`, `y` and `z` of type `T`, and `n`, a small `i32`. `@` is libm's suffix for `T`.

    The allowed error is `relative` epsilons of the expected value plus `absolute` epsilons. A callable bound takes
    `x`, `y` and the expected value. With `relative=None`, the result is an integer or a `bool`, and must be equal.
    """

    expression: str
    relative: Bound | None = 0
    absolute: Bound = 0
    # Takes `x`, `y` and the expected value.
    domain: Callable[[float, float, float], bool] = lambda x, y, expected: True
    # The scalar equivalent of a glam expression.
    cpu_expression: str | None = None


def _is_finite(x, y, expected):
    """Vulkan defines its own instructions only for finite operands and results."""
    return math.isfinite(x) and math.isfinite(y) and math.isfinite(expected)


def _is_moderate(x, y, expected):
    return _is_finite(x, y, expected) and all(1e-15 < abs(value) < 1e15 for value in (x, y))


def _is_not_nan(x, y, expected):
    return not (math.isnan(x) or math.isnan(y))


def _has_normal_reciprocal(x, y, expected):
    return not any(2.0**exponent < abs(expected) < 4 * 2.0**exponent for exponent in (126, 1022))


def _bound_exponential(x, y, expected):
    """The rounding error of an exponent is amplified by the exponent's magnitude."""
    return 4 + 3 * abs(math.log(abs(expected) or 1))


def _bound_power(x, y, expected):
    return _bound_exponential(x, y, expected) + 4 * abs(y)


def _create_cases(expressions, *arguments, **options):
    return [FloatCase(expression.strip(), *arguments, **options) for expression in expressions.split(";")]


def _list_core_cases():
    casts = "; ".join(f"x as {sign}{width}" for sign in "ui" for width in (8, 16, 32, 64))
    return [
        *_create_cases("x.round(); x.abs(); -x; x.signum(); x.next_up() * 1.0; x.next_down() * 1.0"),
        *_create_cases("x.copysign(y)", domain=_is_not_nan),
        *_create_cases("x.floor(); x.ceil(); x.trunc(); x.fract().abs()", domain=_is_finite),
        *_create_cases("x % y; x % 300.0; x % 0.1; x % -0.5; x % 2.0; x % 6.2831855; 7.5 % y"),
        *_create_cases("x.min(y).abs(); x.max(y).abs(); x.min(1.5); x.max(-1.5)"),
        *_create_cases("x.clamp(-1.5, 2.5)", domain=_is_not_nan),
        *_create_cases(f"x.is_nan(); x != x; x == x; x.is_finite(); x.is_infinite(); x.is_normal(); {casts}", None),
        *_create_cases("x.is_subnormal(); x.classify() as u32; x.total_cmp(&y) as i32", None),
        *_create_cases("x.is_sign_negative(); x.is_sign_positive(); x == y; x < y; x >= y; x != y", None),
        *_create_cases("x.sqrt().is_nan(); x.sqrt() as i32 == 0; x.ln().is_nan(); x.recip().is_finite()", None),
        *_create_cases("x + y; x - y; x * y; x.midpoint(y)", 0.5, domain=_is_moderate),
        *_create_cases("x / y; x.recip(); x.sqrt(); x.to_degrees(); x.to_radians()", 3, domain=_is_moderate),
        FloatCase("(x as f32).to_bits()", None, domain=_is_moderate),
        FloatCase("x.mul_add(y, 0.75)", 1, lambda x, y, expected: abs(x * y), _is_moderate),
    ]


def _list_repaired_cases():
    return [
        *_create_cases("x.powi(0); x.powi(1); x.powi(2); x.powf(0.0)"),
        *_create_cases("x.powi(5); x.powf(2.0); x.powf(3.0)", 3),
        *_create_cases("x.powi(-3); x.powf(-2.0)", 5, domain=_has_normal_reciprocal),
        FloatCase("x.powi(n)", 20, domain=_has_normal_reciprocal),
        FloatCase("x.powf(y)", _bound_power),
        *_create_cases("x.powf(-1.5); x.powf(101.0)", lambda x, y, expected: _bound_power(x, 101, expected)),
        FloatCase("(-2.0 as T).powf(y)", _bound_power),
        *_create_cases("x.cbrt(); x.hypot(y)", 3),
        *_create_cases("x.atan2(y); x.ln_1p(); x.tanh(); x.asinh(); x.acosh()", 12),
        # `std` loses precision near -1.
        FloatCase("x.atanh()", 12, cpu_expression="x.abs().atanh().copysign(x)"),
        *_create_cases("x.exp_m1(); x.sinh(); x.cosh()", lambda x, y, expected: 10 + 2 * abs(x)),
        FloatCase("x.abs_sub(y)", 0.5),
    ]


def _list_transcendental_cases(type_name):
    """For `f32`, these are the driver's instructions, and the tolerances are those of the Vulkan specification."""
    if type_name == "f64":
        return [
            *_create_cases("x.exp(); x.exp2(); x.ln(); x.log2(); x.log10(); x.asin(); x.acos(); x.atan()", 4),
            FloatCase("x.log(y)", 8),
            *_create_cases("x.sin(); x.cos(); x.sin_cos().1", 3, lambda x, y, expected: abs(x) * (abs(x) > 2**20)),
            FloatCase("x.tan()", 6, domain=lambda x, y, expected: abs(x) <= 2**20),
            *_create_cases("x.powf(2.2); (2.5 as T).powf(y); libm::exp10(x)", _bound_exponential),
        ]

    def is_angle(x, y, expected):
        return abs(x) <= math.pi

    def is_positive(x, y, expected):
        return _is_finite(x, y, expected) and x > 0

    return [
        *_create_cases("x.exp(); x.exp2(); libm::exp10f(x)", _bound_exponential, domain=_is_finite),
        *_create_cases("x.ln(); x.log2(); x.log10()", 3, 4, is_positive),
        FloatCase("x.log(y)", 16, 16, lambda x, y, expected: is_positive(x, y, expected) and y > 2),
        *_create_cases("x.sin(); x.cos(); x.sin_cos().1", 0, 4096, is_angle),
        FloatCase("x.tan()", 0, lambda x, y, expected: 8192 * (1 + expected**2), lambda x, y, expected: abs(x) < 1.5),
        *_create_cases("x.asin(); x.acos(); x.atan()", 4096, 4, _is_finite),
        *_create_cases("x.powf(2.2); (2.5 as T).powf(y)", lambda *values: 9 + _bound_power(*values), domain=_is_finite),
    ]


def _list_glam_cases(type_name):
    vector = "vec3" if type_name == "f32" else "dvec3"
    euclid = "{ let r = y % z; if r < 0.0 { r + z.abs() } else { r } }"
    scalar_equivalents = {
        "V.round().y": "y.round()",
        "(V % 0.3).y": "y % 0.3",
        "(V % V.yzx()).x": "x % y",
        "V.rem_euclid(V.yzx()).y": euclid,
        "V.powf(2.0).y": "y * y",
        "V.signum().y": "y.signum()",
        "V.is_nan() as u32 as T": "(x.is_nan() || y.is_nan() || z.is_nan()) as u32 as T",
        "V.is_finite() as u32 as T": "(x.is_finite() && y.is_finite() && z.is_finite()) as u32 as T",
        "V.cmpne(V).y as u32 as T": "y.is_nan() as u32 as T",
        "(V.as_ivec3().y / 256) as T": "(y as i32 / 256) as T",
    }
    cases = [FloatCase(code, cpu_expression=scalar) for code, scalar in scalar_equivalents.items()]
    cases.append(FloatCase("V.powf(y).x", _bound_power, cpu_expression="x.powf(y)"))
    cases.append(FloatCase("V.truncate().to_angle()", 12, cpu_expression="y.atan2(x)"))
    return [replace(case, expression=case.expression.replace("V", f"{vector}(x, y, z)")) for case in cases]


def _list_libm_cases():
    def is_small(x, y, expected):
        return not 200 < abs(x) < math.inf

    def bound_gamma(x, y, expected):
        return 100 + 2 * _bound_exponential(x, y, expected) + 8 * abs(x)

    return [
        *_create_cases("libm::fmod@(x, y); libm::remainder@(x, y); libm::nextafter@(x, y) * 1.0"),
        *_create_cases("libm::fmin@(x, y).abs(); libm::fmax@(x, y).abs()"),
        *_create_cases("libm::scalbn@(x, n * 11); libm::ldexp@(x, n * 11)"),
        FloatCase("libm::rint@(x)", domain=_is_finite),
        *_create_cases("libm::ilogb@(x); libm::remquo@(x, y).1 % 8", None, domain=_is_moderate),
        FloatCase("libm::lgamma@_r(x).1", None, domain=lambda x, y, expected: math.isfinite(x) and x % 1 != 0),
        FloatCase("libm::erf@(x)", 16),
        FloatCase("libm::erfc@(x)", lambda x, y, expected: 64 + 3 * min(x * x, 1000)),
        FloatCase("libm::lgamma@(x)", 16, 128),
        FloatCase("libm::tgamma@(x)", bound_gamma),
        *_create_cases("libm::j0@(x); libm::j1@(x); libm::y0@(x); libm::y1@(x)", 32, 256, is_small),
        *_create_cases("libm::jn@(n, x); libm::yn@(n, x)", 256, 256, is_small),
    ]


def generate_groups(type_name):
    """Return the cases by entry point name and expression."""
    groups = {
        "core": _list_core_cases(),
        "repaired": _list_repaired_cases(),
        "transcendental": _list_transcendental_cases(type_name),
        "glam": _list_glam_cases(type_name),
        "libm": _list_libm_cases(),
    }
    return {f"{name}_{type_name}": {case.expression: case for case in cases} for name, cases in groups.items()}


def format_case(case, type_name):
    """Return `case` as an expression for `DifferentialHarness`."""
    operands = ", ".join(f"T::from_bits({name} as _)" for name in "abc")
    code = f"type T = {type_name}; let (x, y, z) = ({operands}); let n = (c % 41) as i32 - 20; "
    for condition, expression in (("", case.expression), ("not", case.cpu_expression or case.expression)):
        expression = expression.replace("@", "f" if type_name == "f32" else "")
        code += f'#[cfg({condition or "all"}(target_arch = "spirv"))] let result = {expression}; '
    return code + ("result as u64" if case.relative is None else "result.to_bits() as u64")


def generate_operand_rows(type_name):
    """Return the bits of every pair of boundary values, followed by seeded values of every magnitude and sign."""
    magnitudes = [0, 1e-6, 0.1, 0.49999997, 0.5, 1, 1.5, 2, 2.5, 3, 8, 89, 300, 8388609, 5e9, 1e30, math.inf]
    boundaries = [*magnitudes, *(-float(magnitude) for magnitude in magnitudes), math.nan]
    generator, max_exponent = random.Random(17), 100 if type_name == "f32" else 1000

    def generate_value():
        exponent = generator.choice((0, 2, generator.uniform(-8, 8), generator.uniform(-max_exponent, max_exponent)))
        return generator.uniform(-1, 1) * 2**exponent

    rows = [(x, y, generator.choice(boundaries)) for x, y in itertools.product(boundaries, repeat=2)]
    rows += [(generate_value(), generate_value(), generate_value()) for _ in range(ROW_COUNT - len(rows))]
    return [encode_row(row, type_name) for row in rows]


def encode_row(row, type_name):
    return tuple(int.from_bytes(struct.pack("<f" if type_name == "f32" else "<d", value), "little") for value in row)


def decode_float(bits, type_name):
    return struct.unpack_from("<f" if type_name == "f32" else "<d", bits.to_bytes(8, "little"))[0]


def is_within_tolerance(case, type_name, row, actual_bits, expected_bits):
    x, y, _, actual, expected = (decode_float(bits, type_name) for bits in (*row, actual_bits, expected_bits))
    if not case.domain(x, y, 0 if case.relative is None else expected):
        return True
    if case.relative is None or actual_bits == expected_bits:
        return actual_bits == expected_bits
    if math.isnan(expected) or math.isnan(actual):
        return math.isnan(expected) and math.isnan(actual)
    if actual == expected == 0:
        # Only an exact method must preserve the sign of zero.
        return case.relative != 0
    if max(abs(actual), abs(expected)) <= _MIN_NORMAL[type_name]:
        return True
    if math.isinf(expected) or math.isinf(actual):
        return False
    relative, absolute = (
        bound(x, y, expected) if callable(bound) else bound for bound in (case.relative, case.absolute)
    )
    return abs(actual - expected) <= (relative * abs(expected) + absolute) * _EPSILON[type_name]


class FloatHarness(DifferentialHarness):
    """With `constants`, the values of `x`, `y` and `z` are visible to spirv-opt, but not to rustc."""

    def __init__(self, directory, type_name, constants=None):
        self.type_name, self.cases = type_name, generate_groups(type_name)
        rows, prefix = generate_operand_rows(type_name), ""
        if constants:
            rows = [encode_row(constants, type_name)] * WORKGROUP_SIZE
            prefix = "let (a, b, c) = (identity({}), identity({}), identity({})); ".format(*rows[0])
        groups = {
            group: {name: prefix + format_case(case, type_name) for name, case in cases.items()}
            for group, cases in self.cases.items()
        }
        super().__init__(directory, groups, PRELUDE, rows)

    def describe_mismatch(self, group, name, row, actual, expected):
        case = self.cases[group][name]
        if is_within_tolerance(case, self.type_name, row, actual, expected):
            return None
        x, y, z, *results = (decode_float(bits, self.type_name) for bits in (*row, actual, expected))
        actual, expected = (actual, expected) if case.relative is None else results
        return f"{x=}, {y=}, {z=}, n={row[2] % 41 - 20}: got {actual}, expected {expected}"
