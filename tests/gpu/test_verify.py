"""`verify` on GLSL modules, on the demo, and through the command line."""

import struct

import pytest
from msgspec.structs import replace

from rgpu_core.api import Workbench
from rgpu_core.base.errors import BuildError, InputError, NotReadyError
from rgpu_core.build import verify
from rgpu_core.build.verify import verify_files
from rgpu_core.devices.loading import load_device
from rgpu_core.gpu import comparison, local_profile
from rgpu_core.gpu.verification import VerifyOptions
from rgpu_core.settings.schema import Overrides
from tests.spirv.helpers import SAMPLE_ASSEMBLY, assemble_spirv
from tests.support import run_command

KERNEL_TEMPLATE = """
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
%s
layout(local_size_x = %d) in;
layout(constant_id = 4) const int bias = 0;
struct Item { uint key; vec2 position; };
layout(set = 1, binding = 2) buffer Items { uint header; Item items[]; } data;
layout(push_constant) uniform PushConstants { uint count; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count && i < data.items.length()) { %s }
}
"""
FAST_OPTIONS = VerifyOptions(timed_run_count=1, elements=64)
DOUBLE_KEY = "data.items[i].key = data.items[i].key * 2 + bias;"


@pytest.fixture(autouse=True)
def _lavapipe_selection(lavapipe, monkeypatch):
    """Select lavapipe even on a machine with a GPU, without querying the driver in every test."""
    for module in (verify, local_profile):
        monkeypatch.setattr(module, "find_device", lambda job, name_filter=None: lavapipe)


@pytest.fixture
def kernel_factory(glsl_compiler, tmp_path):
    def write_kernel(name, body, workgroup_size=8, extension=""):
        (tmp_path / name).write_bytes(glsl_compiler("comp", KERNEL_TEMPLATE % (extension, workgroup_size, body)))
        return tmp_path / name

    return write_kernel


def test_modules_with_different_workgroup_sizes_are_equal_and_timed(kernel_factory):
    files = [
        kernel_factory("a.spv", DOUBLE_KEY),
        kernel_factory("b.spv", "data.items[i].key += data.items[i].key + bias;", workgroup_size=16),
    ]
    result = verify_files(files, options=FAST_OPTIONS)
    (comparison,) = result.comparisons
    assert (comparison.status, comparison.workgroups) == ("equal", (8, 1, 1))
    assert comparison.changed_bytes > 64
    assert [(run.reference, len(run.seconds)) for run in comparison.runs] == [(True, 1), (False, 1)]
    assert all(run.median_seconds == run.seconds[0] > 0 for run in comparison.runs)
    result.raise_for_errors()


def test_command_reports_the_first_difference_for_supplied_buffers(kernel_factory, lavapipe, tmp_path):
    files = [
        kernel_factory("a.spv", DOUBLE_KEY),
        kernel_factory("b.spv", DOUBLE_KEY + "if (i == 3) data.items[i].position.y = bias;"),
    ]
    (tmp_path / "in.bin").write_bytes(bytes(8) + struct.pack("<I4x2f", 5, 0.5, 1.5) * 6)
    (tmp_path / "count.bin").write_bytes(struct.pack("<I", 6))
    input_flags = ["--buffer", "1.2=in.bin", "--push-constants", "count.bin", "--spec-constant", "Bias=-2"]
    result = run_command("verify", *files, *input_flags, "--json", cwd=tmp_path, env=lavapipe.env)
    assert (result.returncode, result.document["ok"]) == (1, False)
    assert result.document["comparisons"][0]["runs"][1]["difference"] == {
        "set": 1,
        "binding": 2,
        "offset": 8 + 3 * 16 + 12 + 2,
        "field": "data.items[3].position.y",
        "type": "f32",
        "before": "1.5 (0x3fc00000)",
        "expected": "1.5 (0x3fc00000)",
        "found": "-2 (0xc0000000)",
        "differing_bytes": 2,
    }
    assert "data.items[3].position.y" in result.stderr


def test_modules_that_modify_no_buffer_fail_as_idle(kernel_factory):
    file = kernel_factory("a.spv", "data.header = data.header;")
    result = verify_files([file, file], options=FAST_OPTIONS)
    assert result.comparisons[0].status == "idle"
    with pytest.raises(BuildError, match="no module modified its buffers"):
        result.raise_for_errors()


def test_missing_device_feature_raises_not_ready_error(kernel_factory):
    vendor_file = kernel_factory(
        "b.spv", "data.header = gl_SMIDNV;", extension="#extension GL_NV_shader_sm_builtins : require"
    )
    with pytest.raises(NotReadyError, match="shaderSMBuiltins"):
        verify_files([kernel_factory("a.spv", DOUBLE_KEY), vendor_file], options=FAST_OPTIONS).raise_for_errors()


def test_nondeterministic_reference_is_unstable(kernel_factory, monkeypatch):
    """A data race is not reproducible, so every run receives a different specialization constant instead."""
    original, biases = comparison.run_dispatches, iter(range(9))

    def run_with_varying_bias(device, dispatches, *arguments):
        return original(
            device,
            [replace(dispatch, spec_constants={4: struct.pack("<i", next(biases))}) for dispatch in dispatches],
            *arguments,
        )

    monkeypatch.setattr(comparison, "run_dispatches", run_with_varying_bias)
    file = kernel_factory("a.spv", DOUBLE_KEY)
    assert verify_files([file, file], options=FAST_OPTIONS).comparisons[0].status == "unstable"


def test_single_file_is_compared_with_its_polyfilled_counterpart(kernel_factory, tools, job):
    file = kernel_factory("a.spv", "data.items[i].key = uint(uint64_t(data.items[i].key) * 0x123456789ul >> 29);")
    (comparison,) = verify_files([file], options=FAST_OPTIONS, job=job).comparisons
    assert (comparison.status, [run.name for run in comparison.runs]) == ("equal", [str(file), "polyfilled"])


@pytest.mark.parametrize(
    ("polyfills", "names"), [(None, ["default", "polyfilled"]), (("int64",), ["native", "default"])]
)
def test_single_variant_is_compared_with_its_counterpart(demo, tools, job, monkeypatch, polyfills, names):
    original, capabilities = verify.compare_candidates, []

    def record_capabilities(candidates, *arguments):
        capabilities.extend("Int64" in candidate.entry_point.capabilities for candidate in candidates)
        return original(candidates, *arguments)

    monkeypatch.setattr(verify, "compare_candidates", record_capabilities)
    overrides = Overrides(polyfills=polyfills, entry_points=("spawn",))
    (comparison,) = Workbench(demo).verify(overrides=overrides, options=FAST_OPTIONS, job=job).comparisons
    assert (comparison.title, comparison.status) == ("shaders/spawn", "equal")
    assert [run.name for run in comparison.runs] == names
    assert capabilities == [True, False]
    assert not (demo / "target/rgpu/out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"buffers": {"dta": b""}}, "has the buffer `dta`"),
        ({"buffers": {"data": bytes(4)}}, "requires at least 8 bytes"),
        ({"buffers": {"data": bytes(64), "1:2": bytes(64)}}, "refer to the same buffer"),
        ({"spec_constants": {"4": "1.5"}}, "`1.5` is not a"),
        ({"spec_constants": {"5": "1"}}, "has the spec constant `5`"),
        ({"elements": 1 << 30}, "exceeding the limit"),
    ],
)
def test_invalid_input_raises_input_error(kernel_factory, options, message):
    with pytest.raises(InputError, match=message):
        verify_files([kernel_factory("a.spv", DOUBLE_KEY)], options=VerifyOptions(**options))


def test_zero_workgroup_size_is_rejected(tools, tmp_path):
    (tmp_path / "a.spv").write_bytes(
        assemble_spirv(tools, SAMPLE_ASSEMBLY.replace("LocalSize 8 4 1", "LocalSize 8 0 1"))
    )
    with pytest.raises(InputError, match="main: a module has a workgroup size of 0"):
        verify_files([tmp_path / "a.spv"] * 2, ["main"])


def test_files_require_compute_entry_points_with_equal_bindings(kernel_factory, glsl_compiler, tmp_path):
    other_path, fragment = tmp_path / "other.spv", tmp_path / "fragment.spv"
    other_path.write_bytes(glsl_compiler("comp", "layout(binding = 0) buffer B { uint v; }; void main() { v = 1; }"))
    fragment.write_bytes(glsl_compiler("frag", "void main() {}"))
    with pytest.raises(InputError, match=r"a.spv has 1.2 STORAGE_BUFFER, and .*other.spv has 0.0 STORAGE_BUFFER"):
        verify_files([kernel_factory("a.spv", DOUBLE_KEY), other_path])
    with pytest.raises(InputError, match=r"fragment.spv: the module has no compute entry point"):
        verify_files([other_path, fragment])


def test_local_profile_lists_driver_features_and_is_cached(job, tmp_path):
    job = job.bind(replace(job.context, cache_directory=tmp_path))
    device = load_device("local", lambda: local_profile.query_local_profile(job))
    assert load_device(str(tmp_path / "devices/local.json")).features == device.features
    assert {"shaderInt64", "shaderFloat64", "storageBuffer8BitAccess"} <= device.features
    assert "shaderSMBuiltins" not in device.features
    assert {"VK_SUBGROUP_FEATURE_BALLOT", "shaderSignedZeroInfNanPreserveFloat32"} <= device.properties
    assert device.limits["maxComputeWorkGroupInvocations"] == 1024
