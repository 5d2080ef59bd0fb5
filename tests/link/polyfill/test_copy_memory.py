"""OpCopyMemory, which glslang never emits, between packed buffers and through a function variable."""

import random

from rgpu_core.gpu.model import Dispatch
from tests.link.polyfill.helpers import link_with_polyfills, run_on_vulkan
from tests.spirv.helpers import assemble_spirv

SOURCE = """
OpCapability Shader
OpCapability Int8
OpCapability StorageBuffer8BitAccess
OpExtension "SPV_KHR_8bit_storage"
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %index
OpExecutionMode %main LocalSize 64 1 1
OpDecorate %index BuiltIn LocalInvocationIndex
OpMemberDecorate %pair 0 Offset 0
OpMemberDecorate %pair 1 Offset 2
OpDecorate %pairs ArrayStride 3
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %source DescriptorSet 0
OpDecorate %source Binding 0
OpDecorate %target DescriptorSet 0
OpDecorate %target Binding 1
%void = OpTypeVoid
%signature = OpTypeFunction %void
%u32 = OpTypeInt 32 0
%i8 = OpTypeInt 8 1
%zero = OpConstant %u32 0
%pair = OpTypeStruct %i8 %i8
%pairs = OpTypeRuntimeArray %pair
%block = OpTypeStruct %pairs
%block_pointer = OpTypePointer StorageBuffer %block
%pair_pointer = OpTypePointer StorageBuffer %pair
%local_pointer = OpTypePointer Function %pair
%index_pointer = OpTypePointer Input %u32
%index = OpVariable %index_pointer Input
%source = OpVariable %block_pointer StorageBuffer
%target = OpVariable %block_pointer StorageBuffer
%main = OpFunction %void None %signature
%entry = OpLabel
%local = OpVariable %local_pointer Function
%id = OpLoad %u32 %index
%source_pair = OpAccessChain %pair_pointer %source %zero %id
%target_pair = OpAccessChain %pair_pointer %target %zero %id
OpCopyMemory %local %source_pair
OpCopyMemory %source_pair %target_pair
OpCopyMemory %target_pair %local
OpReturn
OpFunctionEnd
"""


def test_swap_copies_fields_and_preserves_padding(tools, lavapipe):
    rng = random.Random(3)
    first_buffer, second_buffer = rng.randbytes(192), rng.randbytes(192)
    module = link_with_polyfills(assemble_spirv(tools, SOURCE, "vulkan1.1"), tools)
    swap = Dispatch(module=module, entry_point="main", buffers={(0, 0): first_buffer, (0, 1): second_buffer})

    def copy_fields(source, target):
        return bytes((target if offset % 3 == 1 else source)[offset] for offset in range(192))

    expected = {(0, 0): copy_fields(second_buffer, first_buffer), (0, 1): copy_fields(first_buffer, second_buffer)}
    assert run_on_vulkan(lavapipe, [swap]) == [expected]
