"""Runs lowered modules in wgpu, and compares their results with those of the unlowered modules on Vulkan."""

import math
import os
import pickle
import random
import struct
import subprocess
import sys

import pytest

from rgpu_core.base.job import Job
from rgpu_core.gpu.model import Dispatch
from rgpu_core.gpu.runner import run_dispatches
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.spirv.module import Module
from tests.link.helpers import link_bytes
from tests.support import REPOSITORY
from tests.webgpu import glsl_cases, rust_cases
from tests.webgpu.implementations import TIMEOUT_SECONDS, WEBGPU_OPTIONS, find_reasons

pytestmark = pytest.mark.compiler

SENTINEL = 0x5A5A_5A5A
REFERENCE_OPTIONS = {"lower_for_webgpu": False, "polyfills": frozenset(), "validator": ("scalar-block-layout",)}


def pack_words(words):
    return struct.pack(f"<{len(words)}I", *words)


def generate_words(count, stop):
    generator = random.Random(3)
    return [generator.randrange(1, stop) for _ in range(count)]


def select_buffers(module, buffers):
    """wgpu's automatic layout has only the bindings that the module uses."""
    bindings = reflect_module(Module.from_bytes(module.data, "test.spv")).bindings
    return {binding.slot: buffers[binding.slot] for binding in bindings if binding.used}


def run_in_wgpu(lavapipe, modules, buffers, workgroups):
    requests = []
    for module in modules:
        (entry_point,) = module.entry_points
        name = entry_point.wgsl_name or entry_point.name
        requests.append((module.wgsl or module.data, name, select_buffers(module, buffers), workgroups))
    command = [sys.executable, REPOSITORY / "tests/link/polyfill/wgpu_runner.py"]
    env, request = os.environ | lavapipe.env, pickle.dumps(requests)
    result = subprocess.run(command, input=request, env=env, capture_output=True, timeout=TIMEOUT_SECONDS)
    assert result.returncode == 0, result.stderr.decode()
    return [buffers | results for results in pickle.loads(result.stdout)]


def run_on_vulkan(lavapipe, modules, buffers, workgroups):
    dispatches = [
        Dispatch(
            module=module.data,
            entry_point=module.entry_points[0].name,
            buffers=select_buffers(module, buffers),
            workgroups=workgroups,
        )
        for module in modules
    ]
    results = run_dispatches(lavapipe, dispatches, Job(), timeout_seconds=TIMEOUT_SECONDS)
    assert [result.message for result in results if not result.ok] == []
    return [buffers | result.buffers for result in results]


def decode_floats(data):
    return ["NaN" if math.isnan(value) else value.hex() for value in memoryview(data).cast("f")]


def compare_modules(lavapipe, module_pairs, buffers, workgroups=(1, 1, 1), decode=bytes, slot=(0, 1)):
    """`module_pairs` maps a name to the lowered and the unlowered module. Return the results, by name."""
    lowered_modules, reference_modules = zip(*module_pairs.values(), strict=True)
    actual, expected = (
        {name: decode(result[slot]) for name, result in zip(module_pairs, results, strict=True)}
        for results in (
            run_in_wgpu(lavapipe, lowered_modules, buffers, workgroups),
            run_on_vulkan(lavapipe, reference_modules, buffers, workgroups),
        )
    )
    assert [name for name in module_pairs if actual[name] != expected[name]] == []
    return actual


KERNEL_BUFFERS = {(0, 0): pack_words(generate_words(100, 1000)), (0, 1): pack_words([SENTINEL] * 120)}


def test_deferred_exits_keep_results(link_case, lavapipe):
    modules = {name: link_case(name) for name in rust_cases.KERNELS if not name.startswith("rejected_")}
    modules["rejected_workgroup_bound"] = link_case("rejected_workgroup_bound", "naga-wgsl")
    references = {name: f"serial_{name}" for name in rust_cases.SERIAL_NAMES} | {
        "barrier_in_callee": "loop_on_loaded_value"
    }
    pairs = {
        name: (module, link_case(references.get(name, name), **REFERENCE_OPTIONS)) for name, module in modules.items()
    }
    results = compare_modules(lavapipe, pairs, KERNEL_BUFFERS, (2, 1, 1))
    # The lanes whose bounds check on `input` failed write nothing, although `output` has an element for them.
    inputs = generate_words(100, 1000)
    assert results["unchecked_after_barrier"] == pack_words([value + 1 for value in inputs] + [SENTINEL] * 20)


def test_random_kernels_keep_results(link_case, lavapipe):
    names = [name for name in rust_cases.RANDOM_KERNELS if not find_reasons(link_case(name).data)]
    assert len(names) > len(rust_cases.RANDOM_KERNELS) / 2
    pairs = {name: (link_case(name), link_case(f"serial_{name}", **REFERENCE_OPTIONS)) for name in names}
    compare_modules(lavapipe, pairs, KERNEL_BUFFERS, (2, 1, 1))


def test_hidden_constants_keep_results(link_case, lavapipe):
    pairs = {name: (link_case(name), link_case(name, **REFERENCE_OPTIONS)) for name in rust_cases.EXPRESSIONS}
    buffers = {(0, 0): pack_words([*range(10), *generate_words(55, 1 << 32)]), (0, 1): pack_words([SENTINEL] * 64)}
    results = compare_modules(lavapipe, pairs, buffers, decode=decode_floats)
    assert results["infinite_table"][:4] == decode_floats(
        pack_words([0x3F80_0000, 0x7F80_0000, 0xFF80_0000, 0x7F7F_FFFF])
    )


def test_repacked_buffers_keep_host_layout(link_case, lavapipe):
    """The WGSL is run, because that is where naga would drop the padding."""
    pairs = {name: (link_case(name, "naga-wgsl"), link_case(name, **REFERENCE_OPTIONS)) for name in rust_cases.LAYOUTS}
    buffers = {(0, 0): struct.pack("<1024f", *range(1024)), (0, 1): pack_words([SENTINEL] * 64)}
    results = compare_modules(lavapipe, pairs, buffers, decode=lambda data: list(memoryview(data).cast("f")))
    # Each value is its own word offset. `Sphere` is 4 words, and `Nested` is 12 with `last` at 8.
    assert (results["vector_offset"][:2], results["padded_field"][:2]) == ([2, 6], [8, 20])


def test_expanded_instructions_keep_results(glsl_compiler, tools, lavapipe):
    pairs, sources = {}, glsl_cases.generate_sources()
    for name in ("extended_arithmetic", "signed_modulo", "float_classes", "return_before_barrier"):
        data = glsl_compiler(*sources[name], "vulkan1.1")
        pairs[name] = link_bytes(data, tools, **WEBGPU_OPTIONS), link_bytes(data, tools)
    words = [0, 0xFFFF_FFFF, 0x7F80_0000, 0xFF80_0000, 0x7F80_0001, 0x7F7F_FFFF, *generate_words(378, 1 << 32)]
    compare_modules(lavapipe, pairs, {(0, 0): pack_words(words), (0, 9): pack_words([40] * 4)}, slot=(0, 0))
