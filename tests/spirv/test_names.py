import pytest

from rgpu_core.base.errors import InputError
from rgpu_core.spirv import targets
from rgpu_core.spirv.names import parse_capability, parse_extension
from rgpu_core.spirv.targets import TARGETS, parse_target
from tests.spirv.helpers import assemble_spirv, index_bytes


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("vulkan1.2", targets.VULKAN_1_2),
        ("spirv-unknown-vulkan1.3", targets.VULKAN_1_3),
        (" Vulkan 1.4 ", targets.VULKAN_1_4),
        ("vulkan1.1spv1.4", targets.VULKAN_1_1_SPV_1_4),
        ("spirv-unknown-vulkan1.1-spv1.4", targets.VULKAN_1_1_SPV_1_4),
        ("SPIR-V 1.3", targets.SPV_1_3),
        ("opengl4.5", targets.OPENGL_4_5),
        ("naga_wgsl", targets.NAGA_WGSL),
    ],
)
def test_target_spellings_are_normalized(text, target):
    assert parse_target(text) == target


def test_custom_target_name_round_trips():
    target = parse_target("custom:spirv-unknown-vulkan1.5")
    assert (target.name, target.env, target.family) == ("custom:vulkan1.5", "vulkan1.5", "custom")
    assert parse_target(target.name) == target


@pytest.mark.parametrize("text", ["custom:", "custom:../up", "custom:a b", "custom:-flag"])
def test_unsafe_custom_target_name_is_rejected(text):
    with pytest.raises(InputError, match="invalid target name"):
        parse_target(text)


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_target_version_matches_spirv_as(tools, target):
    assert (
        index_bytes(assemble_spirv(tools, "OpCapability Shader", target.validator_env)).module.version
        == target.spirv_version
    )


@pytest.mark.parametrize(
    ("parse_name", "text", "name"),
    [
        (parse_capability, "int64", "Int64"),
        (parse_capability, "+group_non_uniform", "GroupNonUniform"),
        (parse_capability, "VulkanMemoryModelKHR", "VulkanMemoryModel"),
        (parse_extension, "ext:spv_khr_non_semantic_info", "SPV_KHR_non_semantic_info"),
    ],
)
def test_capability_and_extension_spellings_are_normalized(parse_name, text, name):
    assert parse_name(text) == name


@pytest.mark.parametrize(
    ("parse_name", "text", "suggestion"),
    [
        (parse_target, "spirv-unknown-vulcan1.2", "vulkan1.2"),
        (parse_capability, "Flaot64", "Float64"),
        (parse_extension, "VK_KHR_ray_query", "SPV_KHR_ray_query"),
    ],
)
def test_misspelled_name_gets_suggestion(parse_name, text, suggestion):
    with pytest.raises(InputError, match=text) as exc_info:
        parse_name(text)
    assert f"`{suggestion}`" in exc_info.value.hint
