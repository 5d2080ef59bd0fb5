"""Compares capability inference with glslang: the declarations are removed from a module and inferred again."""

# ruff: noqa: E501

import pytest

from rgpu_core.base.errors import BuildError
from rgpu_core.link.capabilities.resolution import infer_entry_point_capabilities
from rgpu_core.spirv.grammar import Capability, Op, expand_implied_capabilities
from rgpu_core.spirv.module import Module
from tests.link.helpers import link_bytes, read_declarations
from tests.spirv.helpers import assemble_spirv, index_bytes


def require_extensions(*extensions):
    return "".join(f"#extension GL_{name} : require\n" for name in extensions)


TYPE_EXTENSIONS = require_extensions("EXT_shader_explicit_arithmetic_types")
SUBGROUP_EXTENSIONS = require_extensions(
    *(f"KHR_shader_subgroup_{kind}" for kind in ("arithmetic", "ballot", "clustered", "vote", "quad"))
)
NON_UNIFORM_EXTENSION = require_extensions("EXT_nonuniform_qualifier")
FRAGMENT_INTERFACE = "layout(location = 0) out vec4 color; layout(location = 0) flat in int i;"
SCALAR_BUFFER = "layout(binding = 9) buffer Scalars { uint n; float x; };"

# The stage, the source, and the capabilities that the specification requires but glslang omits.
CASES = {
    "widths": ("comp", TYPE_EXTENSIONS + SCALAR_BUFFER + "void main() { n = uint(int64_t(n) * int8_t(n) * int16_t(n) * double(float16_t(x) * 2.0hf)); }", ()),
    "bytes in a buffer": ("comp", TYPE_EXTENSIONS + "layout(binding = 0) buffer B { uint8_t a[4]; uint16_t b; }; void main() { a[1] += a[0]; b *= b; }", ()),
    "narrow uniforms": ("comp", TYPE_EXTENSIONS + SCALAR_BUFFER + "layout(binding = 0) uniform U { uint8_t a; float16_t b; }; void main() { x = float(a * a) + float(b * b); }", ()),
    "narrow push constants": ("comp", TYPE_EXTENSIONS + SCALAR_BUFFER + "layout(push_constant) uniform P { uint8_t a; int16_t b; }; void main() { n = uint(a * a) + uint(b * b); }", ()),
    "narrow inputs": ("frag", TYPE_EXTENSIONS + "layout(location = 0) in float16_t h; layout(location = 0) out float o; void main() { o = float(h * h); }", ()),
    "64-bit atomics": ("comp", TYPE_EXTENSIONS + require_extensions("EXT_shader_atomic_int64") + "layout(binding = 0) buffer B { uint64_t w; }; void main() { atomicAdd(w, 1ul); }", ()),
    "float atomics": ("comp", require_extensions("EXT_shader_atomic_float", "EXT_shader_atomic_float2") + SCALAR_BUFFER + "void main() { atomicAdd(x, 1.0); atomicMin(x, 2.0); }", ()),
    "device scope": ("comp", "#pragma use_vulkan_memory_model\n" + require_extensions("KHR_memory_scope_semantics") + SCALAR_BUFFER + "void main() { atomicAdd(n, 1u, gl_ScopeDevice, 0, 0); }", ()),
    "subgroups": ("comp", SUBGROUP_EXTENSIONS + SCALAR_BUFFER + "void main() { n = subgroupAdd(gl_SubgroupSize) + subgroupClusteredAdd(n, 2) + gl_SubgroupEqMask.x + uint(subgroupAny(n > 0)) + subgroupQuadSwapVertical(n); }", ()),
    "ballot counts": ("comp", SUBGROUP_EXTENSIONS + SCALAR_BUFFER + "void main() { n = subgroupBallotBitCount(subgroupBallot(n > 0)); }", ()),
    "formatless images": ("comp", require_extensions("EXT_shader_image_load_formatted") + "layout(binding = 0) uniform image2D a; void main() { imageStore(a, ivec2(0), imageLoad(a, ivec2(1))); }", ()),
    "storage image shapes": ("comp", "layout(binding = 0, rg16f) uniform image1D a; layout(binding = 1, rgba8) uniform imageCubeArray b; layout(binding = 2, rgba8) uniform imageBuffer c; layout(binding = 3, rgba8) uniform image2DMSArray d; void main() { imageStore(a, 0, imageLoad(b, ivec3(1)) + imageLoad(c, 1) + imageLoad(d, ivec3(0), 1)); }", ()),
    "sampled images": ("frag", FRAGMENT_INTERFACE + "layout(binding = 0) uniform samplerCubeArray a; layout(binding = 1) uniform sampler1D b; layout(binding = 2) uniform sampler2D c; void main() { color = texture(a, vec4(i)) + float(textureSize(b, 0)) + textureGatherOffset(c, vec2(0), ivec2(i)); }", ()),
    "dynamic indexing": ("frag", FRAGMENT_INTERFACE + "layout(binding = 0) uniform sampler2D a[4]; layout(binding = 1) uniform U { vec4 v; } u[2]; void main() { color = texture(a[i], vec2(0)) + u[i].v; }", ("SampledImageArrayDynamicIndexing", "UniformBufferArrayDynamicIndexing")),
    "constant indexing": ("frag", FRAGMENT_INTERFACE + "layout(binding = 0) uniform sampler2D a[4]; layout(binding = 1) uniform U { vec4 v[3]; } u[2]; void main() { color = texture(a[2], vec2(0)) + u[1].v[i]; }", ()),
    "bindless": ("frag", NON_UNIFORM_EXTENSION + FRAGMENT_INTERFACE + "layout(binding = 0) uniform sampler2D a[]; layout(binding = 1) buffer B { vec4 v; } b[]; void main() { color = texture(a[nonuniformEXT(i)], vec2(0)) + b[nonuniformEXT(i)].v; }", ("SampledImageArrayDynamicIndexing", "StorageBufferArrayDynamicIndexing")),
    "fragment built-ins": ("frag", FRAGMENT_INTERFACE + "layout(location = 1) in vec4 v; void main() { color = vec4(gl_SampleID + gl_PrimitiveID) + interpolateAtCentroid(v) + dFdxFine(v); }", ()),
    "input attachment": ("frag", FRAGMENT_INTERFACE + "layout(binding = 0, input_attachment_index = 0) uniform subpassInput a; void main() { color = subpassLoad(a); }", ()),
    "vertex layer": ("vert", require_extensions("ARB_shader_viewport_layer_array", "EXT_multiview") + "void main() { gl_Layer = gl_DrawID + gl_ViewIndex; gl_Position = vec4(1); }", ()),
    "plain vertex": ("vert", "void main() { gl_Position = vec4(1); }", ()),
    "tessellation": ("tese", "layout(triangles) in; void main() { gl_Position = vec4(gl_TessCoord, gl_PrimitiveID); }", ()),
    "mesh": ("mesh", require_extensions("EXT_mesh_shader") + "layout(triangles, max_vertices = 3, max_primitives = 1) out; void main() { SetMeshOutputsEXT(0, 0); }", ()),
    "ray query": ("comp", require_extensions("EXT_ray_query") + SCALAR_BUFFER + "layout(binding = 0) uniform accelerationStructureEXT scene; void main() { rayQueryEXT q; rayQueryInitializeEXT(q, scene, 0, 255, vec3(0), 0.0, vec3(1), 1.0); n = uint(rayQueryProceedEXT(q)); }", ()),
    "ray generation": ("rgen", require_extensions("EXT_ray_tracing") + SCALAR_BUFFER + "void main() { n = gl_LaunchIDEXT.x; }", ()),
    "device addresses": ("comp", TYPE_EXTENSIONS + require_extensions("EXT_buffer_reference") + "layout(buffer_reference) buffer R { uint8_t a; }; layout(push_constant) uniform P { R r; }; void main() { r.a *= r.a; }", ()),
    "printf": ("comp", require_extensions("EXT_debug_printf") + 'void main() { debugPrintfEXT("%d", 1); }', ()),
}  # fmt: skip


def compile_case(glsl_compiler, name, flags=()):
    stage, source, _ = CASES[name]
    return glsl_compiler(stage, source, flags=flags)


def remove_declarations(data):
    module = Module.from_bytes(data, "")
    instructions = [
        instruction for instruction in module.instructions if instruction[0] not in (Op.Capability, Op.Extension)
    ]
    return module.replace_instructions([(Op.Capability, Capability.Shader), *instructions]).to_bytes()


def normalize_capabilities(names):
    return expand_implied_capabilities(
        {"Shader", *(name.replace("StorageUniform16", "UniformAndStorageBuffer16BitAccess") for name in names)}
    )


@pytest.mark.parametrize("case", CASES)
def test_inference_matches_glslang(glsl_compiler, tools, case):
    stage, source, omitted_capabilities = CASES[case]
    original = glsl_compiler(stage, source)
    module = link_bytes(remove_declarations(original), tools, auto=True, optimise=False)
    assert module.validated
    assert normalize_capabilities(read_declarations(tools, module.data)) == normalize_capabilities(
        {*read_declarations(tools, original), *omitted_capabilities}
    )


def test_older_target_declares_promoted_extensions(glsl_compiler, tools):
    module = link_bytes(compile_case(glsl_compiler, "bindless"), tools, target="vulkan1.0")
    extensions = {name for name in read_declarations(tools, module.data) if name.startswith("SPV_")}
    assert extensions == {"SPV_EXT_descriptor_indexing", "SPV_KHR_storage_buffer_storage_class"}


def test_storage_only_use_does_not_require_arithmetic_capability(glsl_compiler, tools):
    source = require_extensions("EXT_shader_8bit_storage") + "layout(binding = 0) buffer B { uint8_t a; uint n; };"
    original = glsl_compiler("comp", source + "void main() { n = uint(a); }")
    assert read_declarations(tools, link_bytes(original, tools, auto=True).data) == {"StorageBuffer8BitAccess"}


def test_one_error_lists_all_capabilities_with_lines(glsl_compiler, tools):
    body = "\nvoid main() {\n n = uint(int64_t(n) >> 3);\n x = float(double(x) / 3.0lf);\n}"
    with pytest.raises(BuildError) as error_info:
        link_bytes(glsl_compiler("comp", TYPE_EXTENSIONS + SCALAR_BUFFER + body, flags=["-g"]), tools, capabilities=[])
    assert {
        (diagnostic.code, diagnostic.location.line, len(diagnostic.fixes))
        for diagnostic in error_info.value.diagnostics
    } == {
        ("Int64", 5, 2),
        ("Float64", 6, 1),
    }


def test_unsupported_instruction_error_names_minimum_target(glsl_compiler, tools):
    with pytest.raises(BuildError, match=r"vulkan1\.0 does not support .*OpGroupNonUniformBallot") as error_info:
        link_bytes(compile_case(glsl_compiler, "ballot counts"), tools, target="vulkan1.0")
    assert "--target vulkan1.1" in error_info.value.diagnostics[0].rendered


VARIABLE_POINTER_ASSEMBLY = """
    OpCapability Shader
    OpCapability VariablePointers
    OpCapability Int64
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "main" %a %b
    OpEntryPoint GLCompute %idle "idle"
    OpExecutionMode %main LocalSize 1 1 1
    OpExecutionMode %idle LocalSize 1 1 1
    %void = OpTypeVoid
    %fn = OpTypeFunction %void
    %bool = OpTypeBool
    %flag = OpSpecConstantTrue %bool
    %u32 = OpTypeInt 32 0
    %one = OpConstant %u32 1
    %pointer = OpTypePointer Workgroup %u32
    %a = OpVariable %pointer Workgroup
    %b = OpVariable %pointer Workgroup
    %main = OpFunction %void None %fn
    %start = OpLabel
    %selected = OpSelect %pointer %flag %a %b
    OpStore %selected %one
    OpReturn
    OpFunctionEnd
    %idle = OpFunction %void None %fn
    %idle_start = OpLabel
    OpReturn
    OpFunctionEnd
"""


def test_variable_pointers_is_kept_only_if_used(tools):
    data = assemble_spirv(tools, VARIABLE_POINTER_ASSEMBLY)
    assert infer_entry_point_capabilities(index_bytes(data)) == [("Shader", "VariablePointers"), ("Shader",)]
    assert read_declarations(tools, link_bytes(data, tools, entry_points=["main"]).data) == {"VariablePointers"}
    assert read_declarations(tools, link_bytes(data, tools, entry_points=["idle"]).data) == set()


def test_unknown_extension_is_kept(tools):
    data = assemble_spirv(
        tools,
        VARIABLE_POINTER_ASSEMBLY.replace("OpCapability Int64", 'OpCapability Int64\nOpExtension "SPV_XYZ_unknown"'),
    )
    assert read_declarations(tools, link_bytes(data, tools, entry_points=["idle"]).data) == {"SPV_XYZ_unknown"}


def test_implied_capability_is_declared_if_used(tools):
    text = """
        OpCapability Shader
        OpCapability ImageCubeArray
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %cubes
        OpExecutionMode %main LocalSize 1 1 1
        %void = OpTypeVoid
        %fn = OpTypeFunction %void
        %f32 = OpTypeFloat 32
        %image = OpTypeImage %f32 Cube 0 1 0 1 Unknown
        %pointer = OpTypePointer UniformConstant %image
        %cubes = OpVariable %pointer UniformConstant
        %main = OpFunction %void None %fn
        %start = OpLabel
        %loaded = OpLoad %image %cubes
        OpReturn
        OpFunctionEnd
    """
    assert read_declarations(tools, link_bytes(assemble_spirv(tools, text), None, capabilities=["Int64"]).data) == {
        "SampledCubeArray"
    }
