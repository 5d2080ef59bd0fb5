"""Code that cannot run on a GPU gets one error at the user's line, and the rewrite in that error builds."""

import re
from dataclasses import dataclass, field

import pytest

from rgpu_core import Overrides, SourceFix, Workbench, apply_source_fix
from rgpu_core.base.diagnostics import strip_color_escapes
from tests.support import SPIRV_STD_DEPENDENCY, TOOLCHAIN, bind_toolchain, requires_main_release, write_files

pytestmark = [pytest.mark.compiler, requires_main_release]

MANIFEST = f'[package]\nname = "gpu"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n{SPIRV_STD_DEPENDENCY}\n'
SOURCE_TEMPLATE = """\
//! Größe.
#![no_std]
#![allow(internal_features, unused)]
#![feature(core_intrinsics, repr_simd)]
use spirv_std::{{glam::*, spirv}};
{items}
#[spirv(compute(threads(1)))]
pub fn kernel(
    #[spirv({storage_class}, descriptor_set = 0, binding = 0)] input: &{input_type},
    #[spirv(storage_buffer, descriptor_set = 0, binding = 1)] output: &mut [f32],
) {{
    {body}
}}
"""


@dataclass
class Case:
    """The error is on the line with `// here`, or else at the first parameter. It has every text in `expected`.

    `rewrite` has the replacements that follow the error's help. Without it, the error's fix is applied.
    """

    body: str
    expected: tuple[str, ...]
    items: str = ""
    input_type: str = "[f32]"
    storage_class: str = "storage_buffer"
    rewrite: dict[str, str] = field(default_factory=dict)
    overrides: Overrides = field(default_factory=Overrides)
    # The overrides of the build that fails.
    initial_overrides: Overrides = field(default_factory=Overrides)

    @property
    def source(self):
        return SOURCE_TEMPLATE.format_map(vars(self))


PUSH = "let mut values = Vec::new(); // here\nvalues.push(input[0]);\noutput[0] = values[0];"
PUSH_REWRITE = {"Vec::new()": "([0.0; 16], 0)", "values.push(input[0])": "values.0[values.1] = input[0]"}
ENUM = "#[derive(Clone, Copy)]\n{}pub enum Mode {{ {} }} // here"
READ_ENUM = "output[0] = input[0] as u32 as f32;"
CASES = {
    "vec": Case(
        PUSH + "\nlet other: Vec<f32> = values;",
        ("`Vec` needs a heap", "`([0.0; 16], 0)`"),
        rewrite={**PUSH_REWRITE, "values[0]": "values.0[0]", ": Vec<f32>": ""},
    ),
    "vec macro": Case("output[0] = vec![input[0]; 3][1]; // here", ("`vec!` needs a heap",), rewrite={"vec!": ""}),
    "alloc": Case(
        PUSH.replace("// here", ""),
        ("`alloc` needs a heap",),
        "extern crate alloc; // here\nuse alloc::vec::Vec;",
        rewrite={**PUSH_REWRITE, "values[0]": "values.0[0]", "extern crate alloc;": "", "use alloc::vec::Vec;": ""},
    ),
    "box": Case("output[0] = *Box::new(input[0]); // here", ("the value itself",), rewrite={"*Box::new": ""}),
    "println": Case(
        'let x = input[0];\nprintln!("{x}"); // here',
        ('`unsafe { spirv_std::macros::debug_printf!("x = %f", x) }`', "SPV_KHR_non_semantic_info"),
        rewrite={
            'println!("{x}")': 'unsafe { spirv_std::macros::debug_printf!("x = %f", x) }',
            "repr_simd": "asm_experimental_arch",
        },
        overrides=Overrides(extensions=("SPV_KHR_non_semantic_info",)),
    ),
    "std": Case("/* é */ output[0] = std::f32::consts::PI; // here\nstd::cmp::min(1, 2);", ("`core::f32`",)),
    "float": Case("output[0] = input[0].sin(); // here\noutput[1] = f32::sqrt(input[1]).powi(2);", ("`Float`",)),
    "float in module": Case(
        "output[0] = math::wave(input[0]);",
        ("`cos` comes from the trait `Float`",),
        "mod math {\n    //! Waves.\n    /// A wave.\n    #[inline]\n"
        "    pub fn wave(x: f32) -> f32 { x.cos() } // here\n}",
    ),
    "euclid": Case("output[0] = input[0].rem_euclid(input[1] + 1.0); // here\ninput[0].div_euclid(2.0);", ("Euclid",)),
    "f64 literal": Case(
        "let mut sum = 0.; // here\nfor _ in 0..output.len() { sum += 0.5; }\noutput[0] = sum as f32 * 3.0;",
        ("`0.` is an `f64`",),
    ),
    "bool field": Case(
        "output[0] = if input[0].light.enabled { 1.0 } else { 0.0 };",
        ("`input.light.enabled` contains `bool`", "`u32`", "`!= 0`"),
        "pub struct Scene { light: Light }\npub struct Light {\n    power: f32,\n    enabled: bool, // here\n}",
        "[Scene]",
        rewrite={": bool": ": u32", ".enabled {": ".enabled != 0 {"},
    ),
    "two variants": Case(READ_ENUM, ("add `#[repr(u32)]` to `Mode`",), ENUM.format("", "A, B"), "[Mode]"),
    "three variants": Case(READ_ENUM, ("add `#[repr(u32)]` to `Mode`",), ENUM.format("", "A, B, C"), "[Mode]"),
    "narrow repr": Case(READ_ENUM, ("`#[repr(u32)]`",), ENUM.format("#[repr(u8)]\n", "A, B"), "[Mode]"),
    "vec3 slice": Case(
        "output[0] = input[0].y;", ("`input` has elements 12", "`Vec3A`"), "", "[Vec3]", rewrite={"Vec3": "Vec3A"}
    ),
    "vec3 slice with option": Case(
        "output[0] = input[0].y;",
        ("`--scalar-block-layout`",),
        input_type="[Vec3]",
        rewrite={"Vec3": "Vec3"},
        overrides=Overrides(scalar_block_layout=True),
    ),
    "straddling field": Case(
        "output[0] = input[0].ray.direction.y;",
        ("the field `direction` of `Ray` is at byte 12", "`Vec3A`"),
        "#[repr(C, align(16))] pub struct Hit { ray: Ray }\n#[repr(C)] pub struct Ray {\n"
        "origin: Vec3,\ndirection: Vec3, // here\n}",
        "[Hit]",
        rewrite={"direction: Vec3": "direction: Vec3A"},
    ),
    "uniform array": Case(
        "output[0] = input.weights[1];",
        ("the field `weights` of `Blur` is at byte 4", "insert 12 bytes", "`Vec4`"),
        "#[repr(C)] pub struct Blur {\nradius: f32,\nweights: [f32; 4], // here\n}",
        "Blur",
        "uniform",
        rewrite={"weights: [f32; 4]": "a: u32, b: u32, c: u32, weights: [Vec4; 1]", "weights[1]": "weights[0].y"},
    ),
    "struct stride": Case(
        "output[0] = input[0].position.y;",
        ("add `#[repr(C, align(16))]` to `Point`",),
        "pub struct Point { position: Vec3 }",
        "[Point]",
        rewrite={"pub struct": "#[repr(C, align(16))] pub struct"},
    ),
    "recursion": Case(
        "output[0] = sum(output.len()) as f32;",
        ("`sum` calls itself", "`while`"),
        "fn sum(mut n: usize) -> usize {\nif n == 0 { 0 } else { n + sum(n - 1) } // here\n}",
        rewrite={"if n == 0 { 0 } else { n + sum(n - 1) }": "let mut s = 0; while n > 0 { s += n; n -= 1; } s"},
    ),
    "u128": Case(
        "let (a, b) = (output.len() as u64, input.len() as u64);\n"
        "output[0] = ((a as u128 * 3) / b as u128) as u64 as f32; // here",
        ("128-bit operation", "`u64`"),
        rewrite={"((a as u128 * 3) / b as u128)": "(a * 3 / b)"},
        overrides=Overrides(capabilities=("auto",)),
    ),
    "computed u128 constant": Case(
        "output[0] = ((input.len() as u128 * (1_000_003 * 999_983)) >> 9) as u32 as f32; // here",
        ("128-bit operation", "as a literal"),
        rewrite={"(1_000_003 * 999_983)": "999_985_999_949"},
        overrides=Overrides(capabilities=("auto",)),
    ),
    "static": Case(
        "static TABLE: [f32; 2] = [1.0, 2.0]; // here\noutput[0] = TABLE[input.len()];",
        ("a `static`", "`const`"),
        rewrite={"static TABLE": "const TABLE"},
    ),
    "aligned option": Case(
        "let color = if input[0] > 0.0 { Some(Vec4::ONE) } else { None }; // here\n"
        "output[0] = match color { Some(color) => color.x, None => 0.0 };",
        ("16-byte-aligned", "`Option<[f32; 4]>`"),
        rewrite={"Vec4::ONE": "Vec4::ONE.to_array()", "color.x": "color[0]"},
        initial_overrides=Overrides(repair=False),
    ),
    "dyn": Case(
        "output[0] = measure(&Circle(input[0])); // here",
        ("`dyn`", "`impl Trait`"),
        "trait Shape { fn area(&self) -> f32; }\nstruct Circle(f32);\n"
        "impl Shape for Circle { fn area(&self) -> f32 { self.0 } }\n"
        "fn measure(shape: &dyn Shape) -> f32 { shape.area() }",
        rewrite={"&dyn": "&impl"},
    ),
    "crash": Case(
        "output[0] = unsafe { core::intrinsics::simd::simd_reduce_max(Lanes([input[0]; 4])) }; // here",
        ("the compiler crashed: intrinsic", "report it"),
        "#[repr(simd)] struct Lanes([f32; 4]);",
        rewrite={"core::intrinsics::simd::simd_reduce_max(Lanes([input[0]; 4]))": "input[0]"},
    ),
    "crash without span": Case(
        "output[0] = match check(&input[0], output.len() as u32) { Ok(x) => x.abs(), Err(code) => code as f32 };",
        ("while compiling `check`", "store the value"),
        "fn check(x: &f32, n: u32) -> Result<&f32, u32> { if n > 1 { Ok(x) } else { Err(n) } } // here",
        rewrite={"Result<&f32": "Result<f32", "Ok(x) }": "Ok(*x) }"},
    ),
    "suggestion": Case("let é = input[0] // here\nlet x = é;\noutput[0] = x;", ("expected `;`",)),
}


@pytest.fixture(scope="module")
def source_path(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("explanations"), {"Cargo.toml": MANIFEST}) / "src" / "lib.rs"


def build_source(path, overrides):
    """Return the errors, and their text with the hints."""
    (build,) = Workbench(path.parents[1], toolchain=TOOLCHAIN).build(overrides=overrides, job=bind_toolchain()).variants
    errors = [diagnostic for diagnostic in build.diagnostics if diagnostic.level == "error"]
    assert build.ok == (not errors)
    return errors, strip_color_escapes("\n".join(map(str, (*errors, *build.failures))))


def check_case(path, case, encode_source=str.encode):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(encode_source(case.source))
    (error,), text = build_source(path, case.initial_overrides)
    marker = re.search("// here", case.source) or re.search("input: &", case.source)
    assert (error.location.file, error.location.line) == (str(path), case.source.count("\n", 0, marker.start()) + 1)
    assert [expected for expected in case.expected if expected not in text] == [], text
    source = case.source
    for old, new in case.rewrite.items():
        assert old in source
        path.write_text(source := source.replace(old, new))
    if not case.rewrite:
        apply_source_fix(next(fix for fix in error.fixes if isinstance(fix, SourceFix)))
    assert build_source(path, case.overrides) == ([], "")


@pytest.mark.parametrize("name", CASES)
def test_one_error_at_user_line_and_rewrite_builds(source_path, name):
    check_case(source_path, CASES[name])


@pytest.mark.parametrize("name", ["float", "std", "suggestion"])
def test_fix_preserves_byte_order_mark_and_line_endings(source_path, name):
    check_case(source_path, CASES[name], lambda source: source.replace("\n", "\r\n").encode("utf-8-sig"))
    data = source_path.read_bytes()
    assert (data.count(b"\xef\xbb\xbf"), data.count(b"\r\n")) == (1, data.count(b"\n"))


def test_explicit_f64_is_not_called_accidental(source_path):
    source_path.parent.mkdir(exist_ok=True)
    source_path.write_text(Case("output[0] = (input[0] as f64 * 0.1) as f32;", ()).source)
    (error,), _ = build_source(source_path, Overrides())
    assert error.message == "`kernel` needs the capability Float64, which is not allowed"
