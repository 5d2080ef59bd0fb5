"""Every repair fixes a real miscompilation, is reported in a note, and does not change similar correct code."""

import pytest

from rgpu_core.base.errors import BuildError
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Module
from tests.link.differential import DifferentialHarness

pytestmark = pytest.mark.compiler

# Keyed by the operation name in the link's note. Without the repair, these produce incorrect values on lavapipe.
MISCOMPILED_CASES = {
    "u64::rotate_left": "a.rotate_left(b as u32)",
    "u64::rotate_right": "a.rotate_right(40)",
    "u8::leading_zeros": "(a as u8).leading_zeros() as u64",
    "u16::leading_zeros": "(a as u16).ilog2() as u64",
    "u64::leading_zeros": "a.leading_zeros() as u64",
    "u8 as i32": "a as u8 as i32 as u32 as u64",
    "i32 as u64": "a as i32 as u64",
    "i32::overflowing_add": "(a as i32).checked_add(b as i32).is_some() as u64",
    "i64::overflowing_sub": "(a as i64).overflowing_sub(b as i64).1 as u64",
}
# These are undefined in SPIR-V or Vulkan, although lavapipe produces the correct values.
UNDEFINED_CASES = {
    "u8::rotate_left": "(a as u8).rotate_left(b as u32) as u64",
    "i32 % i32": "(a as i32 % 7) as u32 as u64",
}
INVALID_CASES = {
    "u32 to [u8; 4]": "(a as u32).to_le_bytes()[1] as u64",
    "[u8; 2] to u16": "u16::from_le_bytes([a as u8, b as u8]) as u64",
    "[i32; 2] to i64": "unsafe { core::mem::transmute::<[i32; 2], i64>([a as i32, b as i32]) as u64 }",
    "i64 to [i16; 4]": "unsafe { core::mem::transmute::<i64, [i16; 4]>(a as i64)[3] as u16 as u64 }",
}
CORRECT_CASES = {
    "32 bits": "(a as u32).rotate_left(b as u32).leading_zeros() as u64",
    "an explicit rotate": "let n = b as u32 & 31; if n == 0 { a } else { a << n | a >> (32 - n) }",
    "an explicit comparison": "let (x, y) = (a as i32, b as i32); ((y < 0) == (x + y > x)) as u64",
    "a shift count of the opposite signedness": "(a << (b as i32)) ^ (a as i64 >> (b as u32)) as u64",
    "a constant match": "fn f(k: u64) -> u64 { match k { 0 => 1, 0x1_0000_0000 => 2, _ => 3 } } f(1 << 32)",
    "assembly": "sign_extend(a as u32)",
    "assembly in a macro": "extend_in_macro(a as u32)",
}
PRELUDE = """
#[cfg(not(target_arch = "spirv"))]
fn sign_extend(x: u32) -> u64 { x as i32 as i64 as u64 }
#[cfg(not(target_arch = "spirv"))]
macro_rules! extend { ($x:expr) => { sign_extend($x) } }

#[cfg(target_arch = "spirv")]
fn sign_extend(x: u32) -> u64 {
    let result: u64;
    unsafe {
        core::arch::asm!(
            "%copy = OpCopyObject typeof{x} {x}",
            "{result} = OpSConvert typeof{result} %copy",
            x = in(reg) x,
            result = out(reg) result,
        );
    }
    result
}
#[cfg(target_arch = "spirv")]
macro_rules! extend {
    ($x:expr) => { unsafe {
        let result: u64;
        core::arch::asm!("{r} = OpSConvert typeof{r} {x}", x = in(reg) $x, r = out(reg) result);
        result
    } };
}
fn extend_in_macro(x: u32) -> u64 { extend!(x) }
macro_rules! widen { ($x:expr) => { $x as i64 } }
fn cast_in_macro(x: u32) -> u64 { widen!(x) as u64 }
"""


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    groups = {
        "miscompiled": MISCOMPILED_CASES,
        "undefined": UNDEFINED_CASES,
        "invalid": INVALID_CASES,
        "correct": CORRECT_CASES,
    }
    return DifferentialHarness(
        tmp_path_factory.mktemp("repair"), groups | {"ambiguous": {"": "cast_in_macro(a as u32)"}}, PRELUDE
    )


def test_repaired_results_match_cpu(harness, lavapipe, tools):
    assert harness.find_mismatches(lavapipe, tools, ["miscompiled", "undefined", "invalid", "correct"]) == {}


def test_unrepaired_results_differ_from_cpu(harness, lavapipe, tools):
    assert {case for _, case in harness.find_mismatches(lavapipe, tools, ["miscompiled"], repair=False)} == set(
        MISCOMPILED_CASES
    )
    with pytest.raises(BuildError, match="invalid SPIR-V"):
        harness.link_groups(tools, ["invalid"], repair=False)


def test_note_lists_only_repairs_in_the_module(harness):
    modules = harness.link_groups(None, ["miscompiled", "undefined", "invalid"])
    for group in ("miscompiled", "undefined", "invalid"):
        (note,) = modules[group].notes
        assert set(note.split("`")[1::2]) == set(harness.groups[group])
    assert harness.link_groups(None, ["miscompiled"], repair=False)["miscompiled"].notes == ()


def test_signed_remainder_is_replaced(harness, tools):
    def has_remainder(**options):
        module = Module.from_bytes(harness.link_groups(tools, ["undefined"], **options)["undefined"].data, "linked")
        return any(opcode in (Op.SRem, Op.SMod) for opcode, *_ in module.instructions)

    assert has_remainder(repair=False)
    assert not has_remainder()


def test_correct_code_is_unchanged(harness):
    repaired_result, unrepaired_result = (
        harness.link_groups(None, ["correct"], repair=repair)["correct"] for repair in (True, False)
    )
    assert (repaired_result.data, repaired_result.notes) == (unrepaired_result.data, ())


def test_ambiguous_cast_in_macro_is_an_error(harness):
    with pytest.raises(BuildError, match=r"cases\.rs:\d+.*cannot determine whether .* cast `u32 as i64`"):
        harness.link_groups(None, ["ambiguous"])


def test_adding_zero_does_not_panic_with_overflow_checks(tmp_path, monkeypatch, lavapipe, tools):
    """No case overflows, so the CPU's wrapping arithmetic produces the expected values."""
    monkeypatch.setenv("RUSTGPU_RUSTFLAGS", "-Coverflow-checks=on")
    cases = {
        "sum": "((a as i32 >> 1) + (b as i32 >> 1)) as u32 as u64",
        "difference": "((a as i64 >> 1) - (b as i64 >> 1)) as u64",
        "literals": "(a as i32 + 0 - 0) as u32 as u64",
        "comparison": "let (x, y) = (a as i32 >> 1, b as i32 >> 1); let s = x + y; ((y < 0) == (s > x)) as u64",
    }
    harness = DifferentialHarness(tmp_path, {"checked": cases})
    assert harness.find_mismatches(lavapipe, tools) == {}
    assert {case for _, case in harness.find_mismatches(lavapipe, tools, repair=False)} == set(cases)
