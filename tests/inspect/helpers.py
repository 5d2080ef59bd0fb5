"""Assembles small modules from a template, and links variants with their source maps."""

from msgspec.structs import replace

from rgpu_core.base.job import Job
from rgpu_core.inspect.base_reflection import BaseModuleReflection
from rgpu_core.inspect.diff import ModuleSnapshot
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.inspect.sizes import measure_sizes
from rgpu_core.inspect.source_map import SourceMap
from rgpu_core.link.linker import Linker
from rgpu_core.settings.model import LinkOptions
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.targets import VULKAN_1_2
from tests.spirv.helpers import assemble_spirv

_TEMPLATE = """
        OpCapability Shader
{capabilities}
%glsl = OpExtInstImport "GLSL.std.450"
        OpMemoryModel Logical GLSL450
        OpEntryPoint {model} %main "main" {interface}
{modes}
{annotations}
%void = OpTypeVoid
%fn = OpTypeFunction %void
%u32 = OpTypeInt 32 0
%f32 = OpTypeFloat 32
%zero = OpConstant %u32 0
%three = OpConstant %u32 3
{declarations}
%main = OpFunction %void None %fn
%start = OpLabel
{code}
        OpReturn
        OpFunctionEnd
"""


def assemble_shader(tools, *, env="spv1.5", model="GLCompute", modes="OpExecutionMode %main LocalSize 1 1 1", **fields):
    """The template declares %u32, %f32, %zero and %three. `fields` fills its other placeholders."""
    defaults = dict.fromkeys(("capabilities", "interface", "annotations", "declarations", "code"), "")
    return Module.from_bytes(
        assemble_spirv(tools, _TEMPLATE.format(model=model, modes=modes, **defaults | fields), env), "test.spv"
    )


def assemble_buffer_shader(
    tools, *, env="spv1.5", annotations="", declarations="", code="%new = OpCopyObject %u32 %word", **fields
):
    """Load the u32 at %first into %word and %float, and store %new to %first."""
    return assemble_shader(
        tools,
        env=env,
        interface="%buffer" if env >= "spv1.4" else "",
        annotations=f"""{annotations}
            OpDecorate %block Block
            OpMemberDecorate %block 0 Offset 0
            OpDecorate %buffer DescriptorSet 0
            OpDecorate %buffer Binding 0""",
        declarations=f"""
            %one = OpConstant %u32 1
            %block = OpTypeStruct %u32
            %block_pointer = OpTypePointer StorageBuffer %block
            %word_pointer = OpTypePointer StorageBuffer %u32
            %buffer = OpVariable %block_pointer StorageBuffer
            {declarations}""",
        code=f"""
            %first = OpAccessChain %word_pointer %buffer %zero
            %word = OpLoad %u32 %first
            %float = OpBitcast %f32 %word
            {code}
            OpStore %first %new""",
        **fields,
    )


def link_with_source_map(base_module, tools, **settings):
    """Link the default variant of `base_module`, and return its source map and snapshot."""
    options = LinkOptions(target=VULKAN_1_2, capabilities=frozenset(), extensions=frozenset(), auto=True, **settings)
    linker = Linker(base_module.path.read_bytes(), "base.spv", base_module)
    index, debug_index = (
        ModuleIndex(Module.from_bytes(linker.link(link_options, tools, Job())[0].data, "linked.spv"))
        for link_options in (options, replace(options, metadata="full", validate=False))
    )
    source_map = SourceMap(index, debug_index, base_module)
    return source_map, ModuleSnapshot(
        "linked", (reflect_module(index, BaseModuleReflection(linker.index, base_module)),), measure_sizes(source_map)
    )


def create_snapshot(module):
    index = ModuleIndex(module)
    return ModuleSnapshot(module.name, (reflect_module(index),), measure_sizes(SourceMap(index)))
