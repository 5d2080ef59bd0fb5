"""Linking modules from compilers other than rust-gpu."""

import subprocess

import pytest

from rgpu_core.base.errors import BuildError, InputError
from rgpu_core.spirv.module import Module
from tests.link.helpers import link_bytes, read_declarations
from tests.spirv.helpers import SAMPLE_ASSEMBLY, assemble_spirv, run_spirv_dis
from tests.support import assert_valid_module

BUFFERS_SOURCE = """
    layout(local_size_x = 8) in;
    layout(binding = 0) uniform Scale { uint scale; };
    layout(binding = 1) buffer Data { uint values[]; } data[2];
    layout(binding = 2) buffer Unused { uint unused; };
    void main() { atomicAdd(data[1].values[gl_GlobalInvocationID.x], scale + data[0].values.length()); }
"""


@pytest.mark.parametrize(
    ("target", "is_converted"), [("vulkan1.1", False), ("vulkan1.1-spv1.4", True), ("vulkan1.4", True)]
)
def test_buffer_blocks_are_converted_from_spirv_1_4(glsl_compiler, tools, target, is_converted):
    module = link_bytes(glsl_compiler("comp", BUFFERS_SOURCE, "vulkan1.0"), tools, target=target)
    text = run_spirv_dis(tools, module.data)
    assert_valid_module(tools, module.data, module.target.validator_env)
    assert ("BufferBlock" not in text, "StorageBuffer" in text) == (is_converted, is_converted)
    assert "OpMemoryModel Logical GLSL450" in text
    assert (
        len([line for line in text.splitlines() if "OpVariable" in line and line.endswith("Uniform")])
        == 2 - is_converted
    )


def test_target_defaults_to_input_target(glsl_compiler, tools):
    module = link_bytes(glsl_compiler("comp", BUFFERS_SOURCE, "vulkan1.1"), tools)
    assert module.target.name == "vulkan1.1"


def test_newer_module_is_downgraded(glsl_compiler, tools):
    text = run_spirv_dis(
        tools, link_bytes(glsl_compiler("comp", BUFFERS_SOURCE, "vulkan1.3"), tools, target="vulkan1.0").data
    )
    assert "LocalSize 8 1 1" in text


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.3"])
def test_preserve_bindings_keeps_unused_bindings(glsl_compiler, tools, target):
    data = glsl_compiler("comp", BUFFERS_SOURCE, "vulkan1.0")
    assert "Binding 2" not in run_spirv_dis(tools, link_bytes(data, tools, target=target).data)
    assert "Binding 2" in run_spirv_dis(tools, link_bytes(data, tools, target=target, preserve_bindings=True).data)


def test_specialized_workgroup_size_is_preserved(glsl_compiler, tools):
    data = glsl_compiler("comp", BUFFERS_SOURCE.replace("local_size_x = 8", "local_size_x_id = 4"), "vulkan1.1")
    text = run_spirv_dis(tools, link_bytes(data, tools, target="vulkan1.3").data)
    assert "BuiltIn WorkgroupSize" in text
    assert "SpecId 4" in text


def test_texel_buffer_is_valid_in_spirv_1_6(glsl_compiler, tools):
    source = "layout(binding = 0) uniform samplerBuffer b; layout(location = 0) out vec4 c;"
    data = glsl_compiler("frag", source + "void main() { c = texelFetch(b, textureSize(b) - 1); }", "vulkan1.0")
    assert_valid_module(tools, link_bytes(data, tools, target="vulkan1.3").data, "vulkan1.3")


@pytest.mark.parametrize("flag", ["-g", "-gVS"])
def test_debug_info_is_kept_only_with_full_metadata(glsl_compiler, tools, flag):
    data = glsl_compiler("comp", "// a source comment\n" + BUFFERS_SOURCE, flags=[flag])
    assert b"source comment" not in link_bytes(data, tools).data
    assert read_declarations(tools, link_bytes(data, tools).data) == set()
    assert b"source comment" in link_bytes(data, tools, metadata="full", optimise=False).data


def test_unsupported_instruction_is_named_in_error(glsl_compiler, tools):
    source = "struct S { float a[2]; }; layout(binding = 0) buffer A { S a; }; layout(binding = 1) uniform B { S b; };"
    with pytest.raises(BuildError, match=r"vulkan1\.1 does not support OpCopyLogical"):
        link_bytes(glsl_compiler("comp", source + "void main() { a = b; }"), tools, target="vulkan1.1")


def test_vulkan_memory_model_is_kept_or_lowered(glsl_compiler, tools):
    source = """
        #pragma use_vulkan_memory_model
        #extension GL_KHR_memory_scope_semantics : require
        layout(binding = 0) queuefamilycoherent buffer B { uint n; };
        layout(binding = 1, r32ui) queuefamilycoherent uniform uimage2D image;
        void main() {
            n = imageLoad(image, ivec2(0)).x;
            atomicAdd(n, 1u, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer,
                      gl_SemanticsRelease | gl_SemanticsMakeAvailable);
        }
    """
    data = glsl_compiler("comp", source)
    assert "MakePointerAvailable" in run_spirv_dis(tools, link_bytes(data, tools, target="spv1.5").data)
    lowered_module = link_bytes(data, tools, target="vulkan1.1", lower_memory_model=True).data
    text = run_spirv_dis(tools, lowered_module)
    assert read_declarations(tools, lowered_module) == set()
    assert text.count(" Coherent") == 2
    assert not any(flag in text for flag in ("Make", "NonPrivate"))


def test_memory_model_is_lowered_with_vendor_capability(tools):
    text = SAMPLE_ASSEMBLY.replace(
        "%glsl =", 'OpCapability ShaderSMBuiltinsNV\nOpExtension "SPV_NV_shader_sm_builtins"\n%glsl ='
    )
    lowered_module = link_bytes(assemble_spirv(tools, text), tools, lower_memory_model=True, optimise=False)
    assert {"ShaderSMBuiltinsNV", "VulkanMemoryModel"} & read_declarations(tools, lowered_module.data) == {
        "ShaderSMBuiltinsNV"
    }


def test_cooperative_matrices_prevent_memory_model_lowering(tools):
    matrix = "%matrix = OpTypeCooperativeMatrixKHR %f32 %scope %count %count %zero\n%buffer = OpVariable"
    text = SAMPLE_ASSEMBLY.replace("%buffer = OpVariable", matrix).replace(
        "%root =", "%undefined = OpUndef %matrix\n%root ="
    )
    with pytest.raises(BuildError, match="cooperative matrices require the Vulkan memory model"):
        link_bytes(assemble_spirv(tools, text), None, lower_memory_model=True)


def test_decoration_groups_drop_only_dead_targets(tools):
    assembly = SAMPLE_ASSEMBLY.replace(
        "OpDecorate %buffer DescriptorSet 1",
        "OpDecorate %group DescriptorSet 1\n%group = OpDecorationGroup\nOpGroupDecorate %group %buffer %unused",
    ).replace("%main = OpFunction", "%unused = OpVariable %block_pointer StorageBuffer\n%main = OpFunction")
    module = link_bytes(assemble_spirv(tools, assembly), tools, optimise=False)
    (line,) = [line for line in run_spirv_dis(tools, module.data).splitlines() if "OpGroupDecorate" in line]
    assert line.count("%") == 2


def test_big_endian_input_produces_identical_output(tools):
    data = assemble_spirv(tools, SAMPLE_ASSEMBLY)
    big_endian_data = b"".join(data[start : start + 4][::-1] for start in range(0, len(data), 4))
    assert link_bytes(big_endian_data, tools).data == link_bytes(data, tools).data


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("OpCapability Int64", "OpCapability Int64\nOpCapability Kernel", "OpenCL kernel"),
        ("OpStore %field %large", "OpStore %field %half", "not valid for vulkan1.2: OpStore"),
        ('"GLSL.std.450"', '"GLSL.std.450"\n%other = OpExtInstImport "OpenCL.std"', "instruction set `OpenCL.std`"),
    ],
)
def test_invalid_input_error_names_the_cause(tools, old, new, message):
    with pytest.raises(InputError, match=f"input.spv: .*{message}"):
        link_bytes(assemble_spirv(tools, SAMPLE_ASSEMBLY.replace(old, new)), tools)


def test_layout_error_suggests_validator_option(glsl_compiler, tools):
    source = "#extension GL_EXT_scalar_block_layout : require\nlayout(binding = 0, std430) uniform U { float a[4]; };"
    data = glsl_compiler("frag", source + "layout(location = 0) out float c; void main() { c = a[2]; }")
    with pytest.raises(BuildError, match="layout") as error_info:
        link_bytes(data, tools)
    assert "--uniform-buffer-standard-layout" in error_info.value.hint
    for option in ("scalar-block-layout", "uniform-buffer-standard-layout"):
        assert link_bytes(data, tools, validator=(option,)).optimized


def test_reflect_corpus_is_valid_for_vulkan_1_3(reflect_corpus, tools, job):
    def link_valid_module(path):
        data = path.read_bytes()
        assert Module.from_bytes(data, str(path)).to_bytes() == data
        if subprocess.run([tools.val, "--target-env", "vulkan1.3", path], capture_output=True).returncode:
            return False
        assert_valid_module(tools, link_bytes(data, tools, target="vulkan1.3", validate=False).data, "vulkan1.3")
        return True

    assert sum(job.map(link_valid_module, sorted(reflect_corpus.rglob("*.spv")))) > 50


def test_unused_sample_id_input_is_preserved(glsl_compiler, tools):
    data = glsl_compiler(
        "frag", "layout(location = 0) out vec4 c; void main() { int unused = gl_SampleID; c = vec4(1); }"
    )
    assert "BuiltIn SampleId" in run_spirv_dis(tools, link_bytes(data, tools).data)


def test_coherent_copy_via_device_address_prevents_lowering(tools):
    text = """
                OpCapability Shader
                OpCapability VulkanMemoryModel
                OpCapability PhysicalStorageBufferAddresses
                OpMemoryModel PhysicalStorageBuffer64 Vulkan
                OpEntryPoint GLCompute %main "main"
                OpExecutionMode %main LocalSize 1 1 1
        %void = OpTypeVoid
        %signature = OpTypeFunction %void
        %u32 = OpTypeInt 32 0
        %pair = OpTypeVector %u32 2
        %pointer = OpTypePointer PhysicalStorageBuffer %u32
        %address = OpConstantNull %pair
        %main = OpFunction %void None %signature
        %start = OpLabel
        %device_pointer = OpBitcast %pointer %address
                OpCopyMemory %device_pointer %device_pointer Aligned|NonPrivatePointer 4
                OpReturn
                OpFunctionEnd
    """
    with pytest.raises(BuildError, match="uses a device address"):
        link_bytes(assemble_spirv(tools, text), tools, lower_memory_model=True)
