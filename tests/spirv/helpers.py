"""Assembles test modules, and runs the Khronos tools as a reference implementation."""

import subprocess

from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module

# Covers the operands that are hard to decode: wide literals, strings before ids, masks with parameters, nested opcodes.
SAMPLE_ASSEMBLY = """
        OpCapability Shader
        OpCapability Int64
        OpCapability Float64
        OpCapability VulkanMemoryModel
%glsl = OpExtInstImport "GLSL.std.450"
        OpMemoryModel Logical Vulkan
        OpEntryPoint GLCompute %main "main" %buffer
        OpEntryPoint GLCompute %idle "größe"
        OpExecutionMode %main LocalSize 8 4 1
        OpExecutionMode %idle LocalSize 1 1 1
%file = OpString "src/lib.rs"
        OpSource Unknown 0 %file "fn main() {\n    hel"
        OpSourceContinued "per();\n}\nfn helper() {}\n"
        OpName %helper "sample::helper"
        OpName %buffer "numbers"
        OpMemberName %block 0 "wide"
        OpDecorate %block Block
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %buffer DescriptorSet 1
        OpDecorate %buffer Binding 2
        OpDecorate %count SpecId 7
%void = OpTypeVoid
%fn = OpTypeFunction %void
%u32 = OpTypeInt 32 0
%i32 = OpTypeInt 32 1
%u64 = OpTypeInt 64 0
%f32 = OpTypeFloat 32
%f64 = OpTypeFloat 64
%block = OpTypeStruct %u64
%block_pointer = OpTypePointer StorageBuffer %block
%u64_pointer = OpTypePointer StorageBuffer %u64
%zero = OpConstant %u32 0
%scope = OpConstant %u32 5
%negative = OpConstant %i32 -3
%large = OpConstant %u64 81985529216486895
%half = OpConstant %f32 0.5
%quarter = OpConstant %f64 -0.25
%count = OpSpecConstant %u32 6
%double = OpSpecConstantOp %u32 IAdd %count %count
%buffer = OpVariable %block_pointer StorageBuffer
%main = OpFunction %void None %fn
%start = OpLabel
        OpLine %file 2 4
%call = OpFunctionCall %void %helper
        OpReturn
        OpFunctionEnd
%idle = OpFunction %void None %fn
%idle_start = OpLabel
        OpReturn
        OpFunctionEnd
%helper = OpFunction %void None %fn
%entry = OpLabel
        OpLine %file 4 0
%field = OpAccessChain %u64_pointer %buffer %zero
%wide = OpLoad %u64 %field Aligned|MakePointerVisible|NonPrivatePointer 8 %scope
%root = OpExtInst %f32 %glsl Sqrt %half
        OpSelectionMerge %merge None
        OpSwitch %wide %merge 1 %first_case 4294967298 %second_case
%first_case = OpLabel
        OpSelectionMerge %inner None
        OpSwitch %double %inner 1 %inner 2 %inner 3 %inner
%inner = OpLabel
        OpBranch %merge
%second_case = OpLabel
        OpStore %field %large
        OpBranch %merge
%merge = OpLabel
        OpReturn
        OpFunctionEnd
"""


def _run_tool(tools, name, arguments, data):
    program = tools.val.with_name(tools.val.name.replace("spirv-val", name))
    result = subprocess.run([program, *arguments, "-o", "-", "-"], input=data, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def assemble_spirv(tools, text, env="spv1.5"):
    return _run_tool(tools, "spirv-as", ["--target-env", env], text.encode())


def run_spirv_dis(tools, data):
    return _run_tool(tools, "spirv-dis", ["--raw-id", "--no-header", "--no-indent"], data).decode()


def index_bytes(data):
    return ModuleIndex(Module.from_bytes(data, "sample.spv"))


def create_module(*instructions, bound=100, version=(1, 5)):
    return Module(name="test.spv", version=version, generator=0, bound=bound, instructions=instructions)
