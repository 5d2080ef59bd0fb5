"""A pattern that is a miscompilation in `core` is intentional in any other crate."""

import re

import pytest

from rgpu_core.link.repair.apply import repair_module
from tests.spirv.helpers import assemble_spirv, index_bytes

OVERFLOW_TEMPLATE = """
        OpCapability Shader
        OpMemoryModel Logical GLSL450
%file = OpString "{file}"
%bool = OpTypeBool
%i32 = OpTypeInt 32 1
%zero = OpConstant %i32 0
%signature = OpTypeFunction %bool %i32 %i32
%function = OpFunction %bool None %signature
%left = OpFunctionParameter %i32
%right = OpFunctionParameter %i32
%start = OpLabel
        OpLine %file 1 0
%sum = OpIAdd %i32 %left %right
%is_negative = OpSLessThan %bool %right %zero
%is_greater = OpSGreaterThan %bool %sum %left
%result = OpLogicalEqual %bool %is_negative %is_greater
        OpReturnValue %result
        OpFunctionEnd
"""


@pytest.mark.parametrize(
    ("file", "is_repaired"),
    [
        ("/sysroot/lib/rustlib/src/rust/library/core/src/num/int_macros.rs", True),
        (r"C:\\sysroot\\lib\\rustlib\\src\\rust\\library\\core\\src\\num\\int_macros.rs", True),
        ("core/src/lib.rs", False),
        ("/project/shader-core/src/lib.rs", False),
    ],
)
def test_repair_applies_only_to_core_library_paths(tools, file, is_repaired):
    index = index_bytes(assemble_spirv(tools, OVERFLOW_TEMPLATE.format(file=file)))
    assert bool(repair_module(index, overflow_checks=False).repaired_operations) == is_repaired


def test_overflow_checks_repair_operator_but_not_explicit_comparison(tools):
    operator = OVERFLOW_TEMPLATE.format(file="src/lib.rs")
    explicit_comparison = operator.replace("%is_negative =", "OpLine %file 2 0\n%is_negative =")
    repaired_operations = [
        repair_module(index_bytes(assemble_spirv(tools, text)), overflow_checks=True).repaired_operations
        for text in (operator, explicit_comparison)
    ]
    assert list(map(bool, repaired_operations)) == [True, False]


FIXED_TEMPLATE = """
        OpCapability Shader
        OpCapability Int16
        OpCapability Int64
%glsl = OpExtInstImport "GLSL.std.450"
        OpMemoryModel Logical GLSL450
%file = OpString "/sysroot/library/core/src/num/mod.rs"
%bool = OpTypeBool
%u16 = OpTypeInt 16 0
%u32 = OpTypeInt 32 0
%i32 = OpTypeInt 32 1
%u64 = OpTypeInt 64 0
{constants}
%signature = OpTypeFunction %u32 %u16 %u32 %i32 %u64
%function = OpFunction %u32 None %signature
%short = OpFunctionParameter %u16
%count = OpFunctionParameter %u32
%signed = OpFunctionParameter %i32
%long = OpFunctionParameter %u64
%start = OpLabel
        OpLine %file 1 0
{body}
        OpReturnValue %count
        OpFunctionEnd
"""
# The code of rust-gpu's main branch at d0efc81841. Braces contain its text, and then that of 0.11.0.
FIXED_PATTERNS = {
    "sign extension": "%result = {OpSConvert|OpUConvert} %u64 %signed",
    "zero extension": "%result = {OpUConvert %u32|OpSConvert %i32} %short",
    "overflow": """%sum = OpIAdd %i32 %signed %signed
        %is_negative = OpSLessThan %bool %signed %i32_0
        %is_greater = {OpSGreaterThanEqual|OpSGreaterThan} %bool %sum %signed
        %result = OpLogicalEqual %bool %is_negative %is_greater""",
    "rotate": """%masked = OpBitwiseAnd %u32 %count {%u32_63|%u32_31}
        %rest = OpISub %u32 {%u32_64|%u32_32} %masked
        %left = OpShiftLeftLogical %u64 %long %masked
        %right = OpShiftRightLogical %u64 %long %rest
        %rotated = OpBitwiseOr %u64 %left %right
        %is_zero = OpIEqual %bool %masked %u32_0
        %result = OpSelect %u64 %is_zero %long %rotated""",
    "narrow leading zeros": """%wide = OpUConvert %u32 %short
        %msb = OpExtInst %u32 %glsl FindUMsb %wide
        %result = OpISub %u32 {%i32_15|%i32_47} %msb""",
    "wide leading zeros": """%low = OpUConvert %u32 %long
        %shifted = OpShiftRightLogical %u64 %long %u32_32
        %high = OpUConvert %u32 %shifted
        %low_msb = OpExtInst %u32 %glsl FindUMsb %low
        %low_count = OpISub %u32 {%u32_63|%i32_31} %low_msb
        %high_msb = OpExtInst %u32 %glsl FindUMsb %high
        %high_count = OpISub %u32 {%u32_31|%i32_-1} %high_msb
        %use_low = OpIEqual %bool %high %u32_0
        %result = OpSelect %u32 %use_low %low_count %high_count""",
}


@pytest.mark.parametrize("name", FIXED_PATTERNS)
def test_upstream_fix_is_not_repaired(tools, name):
    is_repaired = []
    for alternative in (r"\1", r"\2"):
        body = re.sub(r"\{(.*?)\|(.*?)\}", alternative, FIXED_PATTERNS[name])
        declarations = sorted(set(re.findall(r"%([iu]32)_(-?\d+)", body)))
        constants = "\n".join(f"%{kind}_{value} = OpConstant %{kind} {value}" for kind, value in declarations)
        text = FIXED_TEMPLATE.format(constants=constants, body=body).replace("_-", "_minus_")
        index = index_bytes(assemble_spirv(tools, text))
        is_repaired.append(repair_module(index, overflow_checks=False).index is not index)
    assert is_repaired == [False, True]
