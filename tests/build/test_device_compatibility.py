"""A build fails if its module does not run on the variant's device profile."""

import pytest

from rgpu_core import BuildError, Overrides, Workbench, link_file
from tests.inspect.helpers import assemble_buffer_shader
from tests.support import snapshot_directory

ANDROID_PROFILE = "android-baseline-2022"


def test_exceeded_limit_fails_and_preserves_the_previous_output(demo, tools):
    workbench = Workbench(demo)
    assert workbench.build().ok
    original_files = snapshot_directory(demo / "target/rgpu/out")
    (demo / "tiny.json").write_text(
        '{"profiles": {"tiny": {"api-version": "1.1.0", "capabilities": ["limits"]}}, "capabilities": {"limits":'
        ' {"properties": {"VkPhysicalDeviceProperties": {"limits": {"maxComputeWorkGroupInvocations": 32}}}}}}'
    )
    with pytest.raises(BuildError, match="does not run on tiny") as exc_info:
        workbench.build(overrides=Overrides(device=str(demo / "tiny.json"))).raise_for_errors()
    assert "`advance` needs a maxComputeWorkGroupInvocations of 64, but the device limit is 32" in str(
        exc_info.value.diagnostics
    )
    assert snapshot_directory(demo / "target/rgpu/out") == original_files


def test_explicit_capability_that_the_device_lacks_is_a_warning(demo, tools):
    result = Workbench(demo).build(overrides=Overrides(device=ANDROID_PROFILE, capabilities=("Int64",)))
    assert result.ok
    warnings = [diagnostic.message for diagnostic in result.diagnostics if diagnostic.level == "warning"]
    assert warnings == [f"does not run on {ANDROID_PROFILE}: Int64 needs shaderInt64"]


@pytest.mark.parametrize(
    ("shader_options", "capabilities"),
    [
        ({"model": "Vertex", "modes": ""}, None),
        ({"modes": "OpExecutionMode %main LocalSize 16 16 1"}, ("Int64",)),
    ],
)
def test_incompatible_file_is_not_written(tools, tmp_path, shader_options, capabilities):
    (tmp_path / "in.spv").write_bytes(assemble_buffer_shader(tools, env="spv1.3", **shader_options).to_bytes())
    with pytest.raises(BuildError, match=f"does not run on {ANDROID_PROFILE}"):
        link_file(
            tmp_path / "in.spv", tmp_path / "out.spv", Overrides(device=ANDROID_PROFILE, capabilities=capabilities)
        )
    assert not (tmp_path / "out.spv").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {"relax_block_layout": True},
        {"scalar_block_layout": True},
        {"capabilities": ("auto",)},
        {"capabilities": ("Float64",)},
        {"target": "vulkan1.3"},
    ],
    ids=str,
)
def test_unrelated_setting_does_not_suppress_a_missing_feature_error(tools, tmp_path, settings):
    (tmp_path / "in.spv").write_bytes(assemble_buffer_shader(tools, env="spv1.3", model="Vertex", modes="").to_bytes())
    with pytest.raises(BuildError) as exc_info:
        link_file(tmp_path / "in.spv", overrides=Overrides(device=ANDROID_PROFILE, **settings))
    errors = [diagnostic.message for diagnostic in exc_info.value.diagnostics if diagnostic.level == "error"]
    assert errors == [f"does not run on {ANDROID_PROFILE}: the code needs vertexPipelineStoresAndAtomics"]


def test_auto_does_not_suppress_a_missing_capability_error(tools, tmp_path):
    code = "%double = OpFConvert %f64 %float %new = OpConvertFToU %u32 %double"
    fields = {"capabilities": "OpCapability Float64", "declarations": "%f64 = OpTypeFloat 64", "code": code}
    (tmp_path / "in.spv").write_bytes(assemble_buffer_shader(tools, env="spv1.3", **fields).to_bytes())
    assert link_file(tmp_path / "in.spv", overrides=Overrides(device=ANDROID_PROFILE, capabilities=("Float64",)))
    with pytest.raises(BuildError, match="does not run on"):
        link_file(tmp_path / "in.spv", overrides=Overrides(device=ANDROID_PROFILE, capabilities=("auto",)))
