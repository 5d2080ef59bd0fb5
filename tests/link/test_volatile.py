"""Inputs whose value can change during an invocation are volatile, and their loads are not merged."""

import re

import pytest

from tests.link.helpers import link_bytes
from tests.spirv.helpers import assemble_spirv, run_spirv_dis

TWO_LOADS_TEMPLATE = """
        OpCapability Shader
        OpCapability RayTracingKHR
        OpCapability DemoteToHelperInvocation
        OpCapability VulkanMemoryModel
        OpExtension "SPV_KHR_ray_tracing"
        OpExtension "SPV_EXT_demote_to_helper_invocation"
        OpMemoryModel Logical {model}
        OpEntryPoint {stage} %main "main" %input %out
        {mode}
        OpDecorate %input BuiltIn {built_in}
%void = OpTypeVoid
%fn = OpTypeFunction %void
%value = {type}
%input_pointer = OpTypePointer Input %value
%out_pointer = OpTypePointer Private %value
%input = OpVariable %input_pointer Input
%out = OpVariable %out_pointer Private
%main = OpFunction %void None %fn
%start = OpLabel
%before = OpLoad %value %input
        {between}
%after = OpLoad %value %input
        OpStore %out %before
        OpStore %out %after
        OpReturn
        OpFunctionEnd
"""
RAY_SHADER = {"stage": "IntersectionKHR", "mode": "", "built_in": "RayTmaxKHR", "type": "OpTypeFloat 32", "between": ""}
HELPER_INVOCATION_SHADER = {
    "stage": "Fragment",
    "mode": "OpExecutionMode %main OriginUpperLeft",
    "built_in": "HelperInvocation",
    "type": "OpTypeBool",
    "between": "OpDemoteToHelperInvocation",
}


@pytest.mark.parametrize(
    ("shader", "model", "options", "expected_opcodes"),
    [
        (RAY_SHADER, "Vulkan", {}, ["OpLoad", "OpLoad"]),
        (RAY_SHADER, "Vulkan", {"lower_memory_model": True}, ["OpDecorate"]),
        (RAY_SHADER | {"stage": "AnyHitKHR"}, "Vulkan", {}, []),
        (HELPER_INVOCATION_SHADER, "GLSL450", {}, []),
        (HELPER_INVOCATION_SHADER, "GLSL450", {"target": "vulkan1.3"}, ["OpDecorate"]),
    ],
)
def test_volatile_placement_follows_memory_model(tools, shader, model, options, expected_opcodes):
    module = link_bytes(
        assemble_spirv(tools, TWO_LOADS_TEMPLATE.format(model=model, **shader)), tools, optimise=False, **options
    )
    assert re.findall(r"(Op\w+) .* Volatile", run_spirv_dis(tools, module.data)) == expected_opcodes


@pytest.mark.parametrize("pragma", ["", "#pragma use_vulkan_memory_model\n"])
def test_volatile_loads_of_read_only_memory_are_not_merged(glsl_compiler, tools, pragma):
    buffers = (
        "layout(binding = 0) readonly volatile buffer A { uint flag; }; layout(binding = 1) buffer B { uint a, b; };"
    )
    module = link_bytes(glsl_compiler("comp", pragma + buffers + "void main() { a = flag; b = flag; }"), tools)
    assert run_spirv_dis(tools, module.data).count("OpLoad") == 2
    assert "volatile" in module.notes[0]
