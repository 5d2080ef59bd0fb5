"""`link --polyfill` on modules from glslang, compared with the unmodified module on the same driver."""

import functools
import struct

import pytest

from rgpu_core.link.polyfill.markers import PACKED_STRUCT_NAME
from tests.link.polyfill.glsl_cases import (
    INVOCATION_COUNT,
    PORTABLE_KERNELS,
    VULKAN_KERNELS,
    create_dispatch,
    format_kernel,
)
from tests.link.polyfill.helpers import ALL_POLYFILLS, link_with_polyfills, run_on_vulkan, run_on_wgpu
from tests.support import run_command

KERNELS = PORTABLE_KERNELS | VULKAN_KERNELS


@pytest.fixture(scope="module")
def glsl_compiler(glsl_compiler):
    """glslang dominates the run time, and several tests compile the same sources."""
    return functools.cache(glsl_compiler)


@pytest.fixture(scope="module")
def expected_buffers(glsl_compiler, lavapipe):
    dispatches = [create_dispatch(name, glsl_compiler("comp", source, "vulkan1.2")) for name, source in KERNELS.items()]
    results = run_on_vulkan(lavapipe, dispatches)
    assert all(buffers[0, 1] != dispatch.buffers[0, 1] for buffers, dispatch in zip(results, dispatches, strict=True))
    return dict(zip(KERNELS, results, strict=True))


def create_polyfilled_dispatches(glsl_compiler, tools, kernels, target, polyfills=ALL_POLYFILLS, **options):
    dispatches = {}
    for name, source in kernels.items():
        native, validator = glsl_compiler("comp", source, target), create_dispatch(name, b"").block_layouts
        module = link_with_polyfills(native, tools, polyfills, validator=validator, **options)
        dispatches[name] = create_dispatch(name, module)
    return dispatches


def find_failing_kernels(runner, device, dispatches, expected_buffers):
    results = runner(device, list(dispatches.values()))
    return [name for name, buffers in zip(dispatches, results, strict=True) if buffers != expected_buffers[name]]


@pytest.mark.parametrize(
    ("target", "polyfills", "options"),
    [
        ("vulkan1.3", ALL_POLYFILLS, {"wide_instructions": True}),
        ("vulkan1.2", ["int8"], {"optimise": False}),
        ("vulkan1.2", ["int16", "int64"], {"optimise": False}),
    ],
)
def test_polyfilled_output_matches_native(glsl_compiler, tools, lavapipe, expected_buffers, target, polyfills, options):
    dispatches = create_polyfilled_dispatches(glsl_compiler, tools, KERNELS, target, polyfills, **options)
    assert find_failing_kernels(run_on_vulkan, lavapipe, dispatches, expected_buffers) == []


def test_polyfilled_output_matches_native_on_wgpu(glsl_compiler, tools, lavapipe, expected_buffers):
    # The wgpu runner sets no specialization constants, so the default becomes the value that Vulkan received.
    kernels = {name: source.replace("N = 5", "N = 0xfedcba98u") for name, source in PORTABLE_KERNELS.items()}
    dispatches = create_polyfilled_dispatches(glsl_compiler, tools, kernels, "vulkan1.0")
    assert find_failing_kernels(run_on_wgpu, lavapipe, dispatches, expected_buffers) == []


def test_64_bit_count_and_scan_are_exact(glsl_compiler, tools, lavapipe):
    """Vulkan supports these only at 32 bits, so there is no native result to compare with."""
    body = "uint64_t x = inputs[id] >> (id & 63); results[id] = ivec4(bitCount(x), findMSB(x), findLSB(x), 0);"
    native = glsl_compiler("comp", format_kernel("uint64_t inputs[];", "ivec4 results[];", body))
    (buffers,) = run_on_vulkan(lavapipe, [create_dispatch("counts", link_with_polyfills(native, tools))])
    inputs = struct.unpack_from(f"<{INVOCATION_COUNT}Q", buffers[0, 0])
    operands = [value >> index % 64 for index, value in enumerate(inputs)]
    expected = [(x.bit_count(), x.bit_length() - 1, (x & -x).bit_length() - 1, 0) for x in operands]
    assert list(struct.iter_unpack("<4i", buffers[0, 1][: 16 * INVOCATION_COUNT])) == expected


def test_link_command_polyfills_a_file(glsl_compiler, lavapipe, expected_buffers, tmp_path):
    (tmp_path / "in.spv").write_bytes(glsl_compiler("comp", KERNELS["vectors"], "vulkan1.2", ("-gVS",)))
    flags = [argument for name in ALL_POLYFILLS for argument in ("--polyfill", name)]
    result = run_command("link", "in.spv", "-o", "out.spv", *flags, "--json", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.document["capabilities"] == ["Shader"]
    assert result.document["extensions"] == []
    module = (tmp_path / "out.spv").read_bytes()
    assert PACKED_STRUCT_NAME.encode() in module
    assert run_on_vulkan(lavapipe, [create_dispatch("vectors", module)]) == [expected_buffers["vectors"]]
