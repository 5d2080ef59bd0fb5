"""Modules that would crash a pass or make it loop forever are rejected with a specific error."""

import pytest

from rgpu_core.base.errors import BuildError, InputError
from rgpu_core.link.analysis import reachability
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.operands import get_result_id
from tests.link.helpers import link_bytes
from tests.link.polyfill.helpers import ALL_POLYFILLS
from tests.spirv.helpers import assemble_spirv

COPY_TEMPLATE = """
        OpCapability Shader
        OpCapability Int8
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %buffer
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %block Block
        OpMemberDecorate %block 0 Offset 0
        {decorations}
%void = OpTypeVoid
%fn = OpTypeFunction %void
%u8 = OpTypeInt 8 0
%u32 = OpTypeInt 32 0
%zero = OpConstant %u32 0
%one = OpConstant %u32 1
%large_length = OpConstant %u32 100000000
        {types}
%block = OpTypeStruct %t0
%pointer = OpTypePointer StorageBuffer %block
%buffer = OpVariable %pointer StorageBuffer
%main = OpFunction %void None %fn
%start = OpLabel
%loaded = OpLoad %block %buffer
        OpStore %buffer %loaded
        OpReturn
        OpFunctionEnd
"""


def assemble_copy_shader(tools, *declarations):
    """Assemble a shader that copies a buffer of `%t0`. `declarations` define the types `%t0`, `%t1` and so on."""
    types = "\n".join(f"%t{index} = {text}" for index, text in reversed(list(enumerate(declarations))))
    array_indices = (index for index, text in enumerate(declarations) if "Array" in text)
    decorations = "\n".join(f"OpDecorate %t{index} ArrayStride 4" for index in array_indices)
    return assemble_spirv(tools, COPY_TEMPLATE.format(types=types, decorations=decorations))


def declare_nested_arrays(depth):
    """`depth` includes the enclosing block and the innermost byte type."""
    return (*(f"OpTypeArray %t{index + 1} %one" for index in range(depth - 3)), "OpTypeArray %u8 %one")


@pytest.mark.parametrize(
    ("declarations", "cause"),
    [
        (["OpTypeStruct %u8 %t0"], "contains itself"),
        (["OpTypeArray %t1 %one", "OpTypeStruct %u8 %t0"], "contains itself"),
        (declare_nested_arrays(101), "nested more than 100 deep"),
        (["OpTypeArray %t1 %large_length", "OpTypeArray %u8 %zero"], "has a length of 0"),
        (["OpTypeVector %u8 1025"], "has 1025 components"),
    ],
)
def test_unbounded_type_is_rejected(tools, declarations, cause):
    with pytest.raises(InputError, match=f"^input.spv: .*{cause}"):
        link_bytes(assemble_copy_shader(tools, *declarations), None, polyfills=ALL_POLYFILLS)


def test_type_at_depth_limit_is_linked(tools):
    assert (
        link_bytes(assemble_copy_shader(tools, *declare_nested_arrays(100)), None, polyfills=ALL_POLYFILLS)
        .entry_points[0]
        .name
        == "main"
    )


def test_shared_declarations_count_once_per_entry_point(tools, monkeypatch):
    monkeypatch.setattr(reachability, "MAX_REACHABLE_IDS", 10)
    text = COPY_TEMPLATE.format(types="%t0 = OpTypeFloat 32", decorations="")
    assert link_bytes(assemble_spirv(tools, text), None).entry_points
    shared_text = text.replace("OpExecutionMode", 'OpEntryPoint GLCompute %main "alias" %buffer\nOpExecutionMode')
    with pytest.raises(InputError, match="reach more than 10 declarations"):
        link_bytes(assemble_spirv(tools, shared_text), None)


def test_spec_constant_use_in_function_without_blocks_is_rejected(tools):
    text = COPY_TEMPLATE.format(
        types="%t0 = OpTypeFloat 32\n%byte = OpSpecConstantOp %u8 UConvert %one", decorations=""
    )
    with pytest.raises(InputError, match="not valid SPIR-V"):
        link_bytes(
            assemble_spirv(tools, text.replace("%start = OpLabel", "%copy = OpCopyObject %u8 %byte")),
            None,
            polyfills=ALL_POLYFILLS,
        )


def test_polyfill_stops_at_id_bound(tools, monkeypatch):
    monkeypatch.setattr("rgpu_core.spirv.builder.MAX_ID_BOUND", 100)
    with pytest.raises(InputError, match="would need more than 100 ids"):
        link_bytes(assemble_copy_shader(tools, "OpTypeVector %u8 1024"), None, polyfills=ALL_POLYFILLS)


def test_non_scalar_spec_constant_is_rejected(tools):
    text = COPY_TEMPLATE.format(types="%t0 = OpTypeStruct %u8\n%spec_constant = OpSpecConstant %u32 7", decorations="")
    module = Module.from_bytes(
        assemble_spirv(tools, text.replace("%loaded =", "%copy = OpCopyObject %u32 %spec_constant\n%loaded =")), ""
    )
    struct_type = next(get_result_id(struct) for struct in module.instructions if struct[0] == Op.TypeStruct)
    instructions = [
        (Op.SpecConstant, struct_type, get_result_id(instruction), 7)
        if instruction[0] == Op.SpecConstant
        else instruction
        for instruction in module.instructions
    ]
    with pytest.raises(BuildError, match="cannot polyfill int8"):
        link_bytes(module.replace_instructions(instructions).to_bytes(), None, polyfills=ALL_POLYFILLS)
