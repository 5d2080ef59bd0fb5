"""Expected values are from the Vulkan specification's appendix on SPIR-V, and its tables of limits."""

import pytest

from rgpu_core.devices.built_in import BUILT_IN_DEVICES
from rgpu_core.devices.capability_descriptions import COMMON_CAPABILITIES, describe_host_requirement
from rgpu_core.devices.derived_settings import derive_device_settings
from rgpu_core.devices.rules import REGISTRY_RULES
from rgpu_core.inspect.compatibility import evaluate_compatibility
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.spirv.targets import parse_target
from scripts import generate_device_rules
from tests.inspect.helpers import assemble_buffer_shader, assemble_shader

ANDROID = BUILT_IN_DEVICES["android-baseline-2022"]
FRAGMENT = {"model": "Fragment", "modes": "OpExecutionMode %main OriginUpperLeft"}


def test_generated_rules_are_up_to_date():
    is_stale = generate_device_rules.OUTPUT_PATH.read_text(encoding="utf-8") != generate_device_rules.generate_rules()
    assert not is_stale, "run python -m scripts.generate_device_rules"


@pytest.mark.parametrize(
    ("target", "capabilities", "features", "extensions"),
    [
        ("vulkan1.2", "OpCapability Int8", ["shaderInt8"], []),
        ("vulkan1.1", "OpCapability Int8", ["shaderInt8"], ["VK_KHR_shader_float16_int8"]),
        ("vulkan1.1", "OpCapability MultiView", ["multiview"], []),
        ("vulkan1.1-spv1.4", "", [], ["VK_KHR_shader_float_controls", "VK_KHR_spirv_1_4"]),
        ("vulkan1.2", "OpCapability VariablePointers", ["variablePointers", "variablePointersStorageBuffer"], []),
        ("vulkan1.2", "OpCapability StorageImageWriteWithoutFormat", ["shaderStorageImageWriteWithoutFormat"], []),
        ("vulkan1.3", "OpCapability StorageImageWriteWithoutFormat", [], []),
        (
            "vulkan1.2",
            'OpCapability RayQueryKHR OpExtension "SPV_KHR_ray_query"',
            ["rayQuery"],
            ["VK_KHR_acceleration_structure", "VK_KHR_deferred_host_operations", "VK_KHR_ray_query"],
        ),
    ],
)
def test_declarations_map_to_host_requirements(tools, target, capabilities, features, extensions):
    target = parse_target(target)
    requires = reflect_module(
        assemble_shader(tools, env=target.validator_env, capabilities=capabilities), target=target
    ).requires
    assert (list(requires.features), list(requires.extensions)) == (features, extensions)
    assert requires.vulkan_version == target.name[6:9]


def test_instructions_select_among_alternative_features(tools):
    module = assemble_shader(
        tools,
        capabilities="OpCapability Int64Atomics",
        interface="%count",
        declarations="""%u64 = OpTypeInt 64 0
            %pointer = OpTypePointer Workgroup %u64 %count = OpVariable %pointer Workgroup""",
        code="%old = OpAtomicIIncrement %u64 %count %three %zero",
    )
    assert reflect_module(module).requires.features == ("shaderInt64", "shaderSharedInt64Atomics")


def test_features_without_capability_are_required(tools):
    info = reflect_module(
        assemble_buffer_shader(tools, env="spv1.3", model="Vertex", modes=""), validator=["scalar-block-layout"]
    )
    assert info.requires.features == ("scalarBlockLayout", "vertexPipelineStoresAndAtomics")
    assert "the code needs vertexPipelineStoresAndAtomics" in evaluate_compatibility(info, ANDROID).reasons
    assert evaluate_compatibility(reflect_module(assemble_buffer_shader(tools, env="spv1.3", **FRAGMENT)), ANDROID).runs


@pytest.mark.parametrize(
    ("template_fields", "reason"),
    [
        ({"env": "spv1.5"}, "SPIR-V 1.5 needs Vulkan 1.2, but the device supports Vulkan 1.1"),
        ({"capabilities": "OpCapability Int64"}, "Int64 needs shaderInt64"),
        ({"capabilities": "OpCapability GroupNonUniformVote"}, "GroupNonUniformVote needs VK_SUBGROUP_FEATURE_VOTE"),
        ({"capabilities": "OpCapability Addresses"}, "Addresses is not allowed in Vulkan"),
        (
            {"modes": "OpExecutionMode %main LocalSize 16 16 1"},
            "`main` needs a maxComputeWorkGroupInvocations of 256, but the device limit is 128",
        ),
        (
            {
                **FRAGMENT,
                "capabilities": "OpCapability GroupNonUniform",
                "declarations": "%bool = OpTypeBool",
                "code": "%elected = OpGroupNonUniformElect %bool %three",
            },
            "`main` needs subgroup operations in Fragment shaders",
        ),
    ],
)
def test_incompatibility_reason_is_reported(tools, template_fields, reason):
    compatibility = evaluate_compatibility(
        reflect_module(assemble_shader(tools, **{"env": "spv1.3"} | template_fields)), ANDROID
    )
    assert (compatibility.runs, compatibility.reasons) == (False, (reason,))


def test_descriptor_array_uses_update_after_bind_limit(tools):
    module = assemble_shader(
        tools,
        env="spv1.3",
        annotations="OpDecorate %images DescriptorSet 0 OpDecorate %images Binding 0",
        declarations="""%count = OpConstant %u32 1000 %image = OpTypeImage %f32 2D 0 0 0 1 Unknown
            %array = OpTypeArray %image %count %pointer = OpTypePointer UniformConstant %array
            %images = OpVariable %pointer UniformConstant""",
        code="%loaded = OpLoad %array %images",
    )
    assert evaluate_compatibility(reflect_module(module), BUILT_IN_DEVICES["roadmap-2022"]).runs
    reason, _ = evaluate_compatibility(reflect_module(module), ANDROID).reasons
    assert reason == "`main` needs a maxPerStageDescriptorSampledImages of 1000, but the device limit is 16"


def test_host_requirements_are_device_specific(tools):
    info = reflect_module(assemble_shader(tools, capabilities="OpCapability DemoteToHelperInvocation"))
    assert evaluate_compatibility(info, BUILT_IN_DEVICES["moltenvk"]).requires.extensions == (
        "VK_EXT_shader_demote_to_helper_invocation",
    )
    assert evaluate_compatibility(info, BUILT_IN_DEVICES["desktop"]).requires.structs == (
        ("VkPhysicalDeviceVulkan13Features", "shaderDemoteToHelperInvocation"),
    )


@pytest.mark.parametrize(
    ("name", "target", "polyfills", "lower_memory_model"),
    [
        ("desktop", "vulkan1.3", set(), False),
        ("roadmap-2022", "vulkan1.3", {"int8", "int16", "int64"}, False),
        ("roadmap-2024", "vulkan1.3", {"int64"}, False),
        ("android-baseline-2022", "vulkan1.1", {"int8", "int64"}, True),
        ("moltenvk", "vulkan1.2", set(), True),
        ("webgpu", "vulkan1.1", {"int8", "int16", "int64"}, False),
    ],
)
def test_device_determines_link_settings(name, target, polyfills, lower_memory_model):
    settings = derive_device_settings(BUILT_IN_DEVICES[name])
    assert (settings.target.name, settings.polyfills, settings.lower_memory_model) == (
        target,
        polyfills,
        lower_memory_model,
    )


def test_android_needs_int16_polyfill_only_for_storage():
    settings = derive_device_settings(ANDROID)
    assert "Int16" in settings.capabilities
    assert settings.fallback_polyfills == {"int16"}


def test_capability_descriptions_match_registry():
    assert set(COMMON_CAPABILITIES) <= REGISTRY_RULES.capabilities.keys()
    assert describe_host_requirement("Int64") == "The host must enable shaderInt64."
    assert describe_host_requirement("ImageQuery") == "Every Vulkan device supports it."
