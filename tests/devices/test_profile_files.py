import codecs
import contextlib
import json
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.base.errors import InputError, NotReadyError
from rgpu_core.devices.derived_settings import derive_device_settings
from rgpu_core.devices.loading import load_device
from rgpu_core.devices.profile_file import parse_profile
from tests.support import extract_code_blocks

DOCUMENT = {
    "capabilities": {
        "base": {
            "extensions": {"VK_KHR_shader_float16_int8": 1},
            "features": {
                "VkPhysicalDeviceFeatures": {"shaderInt64": True, "shaderFloat64": False},
                "VkPhysicalDeviceShaderFloat16Int8FeaturesKHR": {"shaderInt8": True},
            },
            "properties": {
                "VkPhysicalDeviceProperties": {"limits": {"maxComputeWorkGroupSize": [512, 256, 64]}},
                "VkPhysicalDeviceVulkan12Properties": {"maxPerStageDescriptorUpdateAfterBindSamplers": 1024},
                "VkPhysicalDeviceSubgroupProperties": {
                    "supportedOperations": ["VK_SUBGROUP_FEATURE_BASIC_BIT", "VK_SUBGROUP_FEATURE_VOTE_BIT"],
                    "supportedStages": ["VK_SHADER_STAGE_FRAGMENT_BIT", "VK_SHADER_STAGE_ALL_GRAPHICS"],
                },
            },
        },
        "first_option": {"features": {"VkPhysicalDeviceFeatures": {"shaderInt16": True, "geometryShader": True}}},
        "second_option": {"features": {"VkPhysicalDeviceFeatures": {"shaderInt16": True}}},
    },
    "profiles": {
        "VP_EXAMPLE_phone": {"api-version": "1.1.106", "capabilities": ["base", ["first_option", "second_option"]]}
    },
}


def parse_document(document, profile_name=None):
    return parse_profile(json.dumps(document).encode(), "phone.json", profile_name)


def add_profiles(**profiles):
    return DOCUMENT | {"profiles": DOCUMENT["profiles"] | profiles}


def test_alternatives_are_intersected():
    device = parse_document(DOCUMENT)
    capabilities = derive_device_settings(device).capabilities
    assert {"Int8", "Int16", "Int64", "GroupNonUniformVote", "MultiView"} <= capabilities
    assert not {"Geometry", "Float64", "GroupNonUniformBallot", "VulkanMemoryModel"} & capabilities
    assert device.subgroup_stages == {"COMPUTE", "FRAGMENT"}
    assert (device.limits["maxComputeWorkGroupSize[0]"], device.limits["maxPushConstantsSize"]) == (512, 128)
    assert device.limits["maxPerStageDescriptorUpdateAfterBindSamplers"] == 1024


def test_required_profiles_are_included(tmp_path):
    next_profile = {
        "api-version": "1.1.0",
        "capabilities": [],
        "profiles": ["VP_EXAMPLE_phone", "VP_KHR_roadmap_2022", "next"],
    }
    path = tmp_path / "two profiles.json"
    text = json.dumps(add_profiles(next=next_profile), indent=1).replace("\n", "\r\n")
    path.write_bytes(codecs.BOM_UTF8 + text.encode())
    device = load_device(f"{path}#next")
    assert (device.name, device.api_version) == ("next", (1, 3))
    assert {"shaderInt64", "runtimeDescriptorArray"} <= device.features
    with pytest.raises(InputError, match="the file has 2 profiles") as exc_info:
        load_device(str(path))
    assert "#NAME, with one of VP_EXAMPLE_phone, next" in exc_info.value.hint


def test_profile_can_raise_built_in_limits():
    example = extract_code_blocks("devices.md", "json")[0]
    for base in ("android-baseline-2022", "webgpu"):
        device = parse_profile(example.replace("android-baseline-2022", base).replace("256", "512").encode(), "a.json")
        assert device.limits == load_device(base).limits | {"maxComputeWorkGroupInvocations": 512}
        assert derive_device_settings(device) == derive_device_settings(load_device(base))


@pytest.mark.parametrize(
    ("profile", "expected_message"),
    [
        ({"capabilities": []}, "missing required field `api-version`"),
        ({"api-version": "latest", "capabilities": []}, "`latest` is not an api-version"),
        ({"api-version": "1.2.0", "capabilities": ["absent"]}, "`absent` is referenced but undefined"),
        (
            {"api-version": "1.2.0", "capabilities": [], "profiles": ["VP_OTHER"]},
            "required profile `VP_OTHER` is undefined",
        ),
    ],
)
def test_invalid_profile_error_names_file_and_cause(profile, expected_message):
    with pytest.raises(InputError, match=f"^phone.json: .*{expected_message}"):
        parse_document(add_profiles(bad=profile), "bad")


@pytest.mark.parametrize(
    "data", [b"", b"\xff\xfe{\0", b'{"capabilities": {"a": {"extensions": {"b": ' + b"[" * 100_000]
)
def test_invalid_json_is_rejected(data):
    with pytest.raises(InputError, match="not a Vulkan Profiles file"):
        parse_profile(data, "phone.json")


def test_device_names_are_normalized():
    assert load_device("Android_Baseline_2022") == load_device("VP_ANDROID_baseline_2022")
    with pytest.raises(InputError, match="unknown device `android`") as exc_info:
        load_device("android")
    assert "android-baseline-2022" in exc_info.value.hint


def test_local_device_is_queried_only_on_request():
    query_local_profile = Mock(return_value=json.dumps(DOCUMENT).encode())
    load_device("desktop", query_local_profile)
    query_local_profile.assert_not_called()
    device = load_device("local", query_local_profile)
    assert (device.name, "shaderInt64" in device.features) == ("local", True)


def test_local_device_without_query_is_not_ready():
    with pytest.raises(NotReadyError, match="local GPU"):
        load_device("local")


def iterate_json_slots(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from iterate_json_slots(child)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "base", "1.999.0", "limits", "VP_EXAMPLE_phone"]),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(st.sampled_from(["limits", "base"]), children),
    max_leaves=4,
)


@given(st.integers(0, len(list(iterate_json_slots(DOCUMENT))) - 1), JSON_VALUES)
def test_mutated_document_yields_device_or_input_error(slot_index, value):
    document = json.loads(json.dumps(DOCUMENT))
    container, key = list(iterate_json_slots(document))[slot_index]
    container[key] = value
    with contextlib.suppress(InputError):
        assert "Shader" in derive_device_settings(parse_document(document)).capabilities


def test_limit_accepts_any_integer_notation():
    text = json.dumps(DOCUMENT)
    for notation in ('"512"', "512.0"):
        assert parse_profile(text.replace("512", notation).encode(), "phone.json") == parse_document(DOCUMENT)
    with pytest.raises(InputError, match=r"^phone.json: .*maxComputeWorkGroupSize\[0\] is not an integer"):
        parse_profile(text.replace("512", '"many"').encode(), "phone.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_encoding_does_not_change_the_profile(encoding):
    text = '{"capabilities": {}, "profiles": {"café": {"api-version": "1.2.0", "capabilities": []}}}'
    assert parse_profile(text.encode(encoding), "file.json") == parse_profile(text.encode(), "file.json")
