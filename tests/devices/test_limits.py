"""Each shader is at a limit of the Vulkan specification's table of required limits, or one step past it."""

import pytest

from rgpu_core.devices.baseline import apply_baseline
from rgpu_core.devices.built_in import BUILT_IN_DEVICES
from rgpu_core.devices.model import DeviceProfile
from rgpu_core.inspect.compatibility import evaluate_compatibility
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.spirv.module import Module

MINIMAL_DEVICE = apply_baseline(DeviceProfile(name="minimal", api_version=(1, 2)))
MESH = "#extension GL_EXT_mesh_shader : require\n"
TEXTURE = "layout(binding = 0) uniform sampler2D image; layout(location = 0) out vec4 color;"
GEOMETRY = "layout(triangles) in; layout(points, max_vertices = 1) out;"

# The stage, the declarations and the body with `N` in them, the largest valid `N`, and the usage at `N + 1`.
CASES = {
    "maxVertexInputAttributes": ("vert", "layout(location = N) in mat4 matrix;", "", 12, 17),
    "maxVertexOutputComponents": ("vert", "layout(location = 0) out dvec3 values[N];", "", 8, 72),
    "maxFragmentInputComponents": ("frag", "layout(location = N) in Block { vec4 first; float rest[2]; };", "", 13, 68),
    "maxFragmentOutputAttachments": ("frag", "layout(location = 0) out vec4 colors[N];", "", 4, 5),
    "maxFragmentDualSrcAttachments": ("frag", "layout(location = N, index = 1) out vec4 factor;", "", 0, 2),
    "maxFragmentCombinedOutputResources": (
        "frag",
        "layout(location = 0) out vec4 colors[N]; layout(binding = 0) buffer Data { vec4 value; };",
        "colors[0] = value;",
        3,
        5,
    ),
    "maxPerStageDescriptorInputAttachments": (
        "frag",
        "layout(binding = 0, input_attachment_index = 0) uniform subpassInput inputs[N];",
        "gl_FragDepth = subpassLoad(inputs[0]).x;",
        4,
        5,
    ),
    "maxCombinedClipAndCullDistances": (
        "vert",
        "out float gl_ClipDistance[4]; out float gl_CullDistance[N];",
        "gl_ClipDistance[0] = gl_CullDistance[0] = 1;",
        4,
        9,
    ),
    "maxGeometryShaderInvocations": ("geom", f"{GEOMETRY} layout(invocations = N) in;", "", 32, 33),
    "maxGeometryInputComponents": ("geom", f"{GEOMETRY} layout(location = N) in vec4 values[];", "", 15, 68),
    "maxGeometryTotalOutputComponents": (
        "geom",
        "layout(points) in; layout(points, max_vertices = N) out; layout(location = 0) out vec4 values[3];",
        "gl_Position = values[0];",
        64,
        1040,
    ),
    "maxTessellationControlPerVertexOutputComponents": (
        "tesc",
        "layout(vertices = 3) out; layout(location = N) out vec4 values[];",
        "",
        15,
        68,
    ),
    "maxTessellationControlPerPatchOutputComponents": (
        "tesc",
        "layout(vertices = 3) out; layout(location = 0) patch out vec4 values[N];",
        "",
        30,
        124,
    ),
    "maxTessellationEvaluationInputComponents": (
        "tese",
        "layout(quads) in; layout(location = N) in vec4 values[];",
        "",
        15,
        68,
    ),
    "maxMeshSharedMemorySize": (
        "mesh",
        f"{MESH} layout(points, max_vertices = 1, max_primitives = 1) out; shared uint words[N];",
        "words[0] = 1;",
        7168,
        28676,
    ),
    "maxTaskPayloadSize": (
        "task",
        f"{MESH} taskPayloadSharedEXT uint words[N];",
        "words[0] = 1; EmitMeshTasksEXT(1, 1, 1);",
        4096,
        16388,
    ),
    "minTexelGatherOffset": ("frag", TEXTURE, "color = textureGatherOffset(image, vec2(0), ivec2(0, -N));", 8, -9),
    "maxStorageBufferRange": (
        "comp",
        "layout(binding = 0) buffer Data { uint words[N]; };",
        "words[0] = 1;",
        1 << 25,
        (1 << 27) + 4,
    ),
}


def find_limit_reasons(data, device=MINIMAL_DEVICE):
    reasons = evaluate_compatibility(reflect_module(Module.from_bytes(data, "test.spv")), device).reasons
    return [reason for reason in reasons if "device limit" in reason]


@pytest.mark.parametrize("limit", CASES)
def test_limit_is_checked(glsl_compiler, limit):
    stage, declarations, body, max_value, exceeding_usage = CASES[limit]
    valid_module, invalid_module = (
        glsl_compiler(stage, f"#define N {value}\n{declarations}\nvoid main() {{ {body} }}")
        for value in (max_value, max_value + 1)
    )
    assert find_limit_reasons(valid_module) == []
    assert any(f"needs a {limit} of {exceeding_usage}," in reason for reason in find_limit_reasons(invalid_module))


@pytest.mark.parametrize(
    ("stage", "count", "expected_devices"),
    [("frag", 5, {"desktop", "moltenvk", "webgpu"}), ("frag", 9, set()), ("vert", 20, {"desktop", "moltenvk"})],
)
def test_built_in_profiles_limit_outputs(glsl_compiler, stage, count, expected_devices):
    data = glsl_compiler(stage, f"layout(location = {count - 1}) out vec4 last; void main() {{}}")
    assert {
        name for name, device in BUILT_IN_DEVICES.items() if not find_limit_reasons(data, device)
    } == expected_devices
