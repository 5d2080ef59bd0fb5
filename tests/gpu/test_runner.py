"""The runner on lavapipe, with kernels from glslang and expected values computed in Python."""

import struct

import pytest
from msgspec.structs import replace

from rgpu_core.base.errors import InputError
from rgpu_core.events import CommandStarted
from rgpu_core.gpu.model import Dispatch
from rgpu_core.gpu.pipelines import DeviceRequirements
from rgpu_core.gpu.runner import run_dispatches
from rgpu_core.gpu.tasks import TaskPlanner

ALL_INPUTS_SOURCE = """
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 2) in;
layout(constant_id = 7) const uint addend = 0;
layout(constant_id = 3) const uint64_t wide_addend = 0;
layout(set = 0, binding = 1) uniform Scale { uint scale; };
layout(set = 2, binding = 0) buffer Values { uint64_t values[]; };
layout(set = 2, binding = 5) buffer Bytes { uint8_t bytes[]; };
layout(push_constant) uniform PushConstants { uint first; uint second; };
void main() {
    uint i = gl_GlobalInvocationID.x + 4 * gl_GlobalInvocationID.y;
    values[i] = values[i] * scale + addend + wide_addend + second;
    bytes[i] += uint8_t(i);
}
"""
INCREMENT_SOURCE = "layout(binding = 0) buffer B { uint v[]; }; void main() { v[gl_GlobalInvocationID.x] += 1; }"
# lavapipe caps the iteration count of every loop, so a hang also needs many workgroups.
INFINITE_LOOP_SOURCE = "layout(binding = 0) buffer B { uint v[]; }; void main() { while (atomicAdd(v[0], 0) == 0) {} }"
INVALID_POINTER_SOURCE = """
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(buffer_reference) buffer Pointer { uint value; };
layout(binding = 0) buffer B { uvec2 address; };
void main() { Pointer(address).value = 1; }
"""


def create_dispatch(module, data=bytes(8), **fields):
    return Dispatch(module=module, entry_point="main", buffers={(0, 0): data}, **fields)


@pytest.fixture(scope="module")
def increment_dispatch(glsl_compiler):
    return create_dispatch(glsl_compiler("comp", INCREMENT_SOURCE), workgroups=(2, 1, 1))


@pytest.fixture(scope="module")
def all_inputs_dispatch(glsl_compiler):
    return Dispatch(
        module=glsl_compiler("comp", ALL_INPUTS_SOURCE),
        entry_point="main",
        buffers={(0, 1): struct.pack("<I", 3), (2, 0): struct.pack("<8Q", *range(8)), (2, 5): bytes(8), (9, 9): b"x"},
        workgroups=(2, 2, 1),
        push_constants=struct.pack("<2I", 1, 100),
        spec_constants={7: struct.pack("<I", 20), 3: struct.pack("<Q", 1 << 40)},
        timed_run_count=3,
    )


def test_all_input_kinds_are_bound_and_reset_before_each_run(
    lavapipe, job, events, all_inputs_dispatch, increment_dispatch
):
    first_result, second_result = run_dispatches(lavapipe, [all_inputs_dispatch, increment_dispatch], job)
    assert first_result.ok, first_result.message
    assert struct.unpack("<8Q", first_result.buffers[2, 0]) == tuple(3 * i + 20 + (1 << 40) + 100 for i in range(8))
    assert first_result.buffers[2, 5] == bytes(range(8))
    assert first_result.buffers[9, 9] == b"x"
    assert len(first_result.seconds) == 3
    assert all(0 < seconds < 60 for seconds in first_result.seconds)
    assert (second_result.buffers, second_result.seconds) == ({(0, 0): struct.pack("<2I", 1, 1)}, ())
    assert sum(isinstance(event, CommandStarted) for event in events) == 1


def test_only_required_features_are_enabled(lavapipe, all_inputs_dispatch, increment_dispatch):
    planner = TaskPlanner(lavapipe)
    assert planner.plan_task(increment_dispatch).load_request["features"] == ()
    features = {member for _, member in planner.plan_task(all_inputs_dispatch).load_request["features"]}
    assert features == {"shaderInt64", "shaderInt8", "storageBuffer8BitAccess"}


def test_crash_and_timeout_fail_only_their_dispatch(lavapipe, job, glsl_compiler, increment_dispatch):
    crash = create_dispatch(glsl_compiler("comp", INVALID_POINTER_SOURCE), struct.pack("<Q", 8))
    hang = create_dispatch(glsl_compiler("comp", INFINITE_LOOP_SOURCE), workgroups=(65535, 65535, 1))
    results = run_dispatches(lavapipe, [increment_dispatch, crash, increment_dispatch], job)
    assert [result.status for result in results] == ["ok", "crashed", "ok"]
    assert results[2].buffers == results[0].buffers
    assert [result.status for result in run_dispatches(lavapipe, [hang], job, timeout_seconds=0.3)] == ["timed-out"]


def test_vulkan_error_fails_only_its_dispatch(lavapipe, job, monkeypatch, increment_dispatch):
    requirements = (DeviceRequirements((), extensions, ()) for extensions in ([], ["VK_EXT_nonexistent"], []))
    monkeypatch.setattr("rgpu_core.gpu.tasks.check_requirements", lambda *_: next(requirements))
    results = run_dispatches(lavapipe, [increment_dispatch] * 3, job)
    assert [result.status for result in results] == ["ok", "failed", "ok"]
    assert results[1].message == "vkCreateDevice returned VK_ERROR_EXTENSION_NOT_PRESENT"


def test_unsupported_dispatches_start_no_worker(lavapipe, job, events, glsl_compiler, increment_dispatch):
    sources = [
        "layout(binding = 0, r32ui) uniform uimage2D i; void main() { imageStore(i, ivec2(0), uvec4(1)); }",
        "#extension GL_NV_shader_sm_builtins : require\n" + INCREMENT_SOURCE.replace("+= 1", "= gl_SMIDNV"),
    ]
    dispatches = [create_dispatch(glsl_compiler("comp", source)) for source in sources]
    results = run_dispatches(lavapipe, [*dispatches, replace(increment_dispatch, workgroups=(1, 1 << 31, 1))], job)
    assert [result.status for result in results] == ["unsupported"] * 3
    for result, reason in zip(results, ("STORAGE_IMAGE", "shaderSMBuiltins", "workgroups in y"), strict=True):
        assert reason in result.message
    assert not events


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"entry_point": "other"}, "no compute entry point `other`"),
        ({"buffers": {}}, "binding 0.1 requires at least 4 bytes, got 0"),
        ({"push_constants": bytes(4)}, "push constants require 8 bytes"),
    ],
)
def test_interface_mismatch_raises_input_error(lavapipe, job, all_inputs_dispatch, changes, message):
    with pytest.raises(InputError, match=message):
        run_dispatches(lavapipe, [replace(all_inputs_dispatch, **changes)], job)
