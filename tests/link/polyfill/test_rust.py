"""Compiled and polyfilled Rust kernels, compared with the same source running on the CPU."""

import pytest

from rgpu_core.base.errors import BuildError
from tests.link.differential import DifferentialHarness
from tests.link.polyfill.helpers import ALL_POLYFILLS, LOWERINGS, assert_lowered, run_on_vulkan, run_on_wgpu
from tests.link.polyfill.rust_cases import CASE_GROUPS
from tests.link.polyfill.rust_kernels import ELEMENT_SIZES, KernelCrate

pytestmark = pytest.mark.compiler
WGPU_OPTIONS = {**LOWERINGS["portable"], "lower_memory_model": True}


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    return DifferentialHarness(tmp_path_factory.mktemp("operations"), CASE_GROUPS)


@pytest.fixture(scope="module")
def kernel_crate(tmp_path_factory):
    return KernelCrate(tmp_path_factory.mktemp("kernels"))


def run_modules(crate, runner, device, modules, polyfills):
    """Return the output buffer of each kernel."""
    for module in modules.values():
        assert_lowered(module, polyfills)
    dispatches = [crate.create_dispatch(name, module.data) for name, module in modules.items()]
    return {name: buffers[0, 1] for name, buffers in zip(modules, runner(device, dispatches), strict=True)}


def find_failing_kernels(kernel_crate, outputs):
    return [name for name, output in outputs.items() if output != kernel_crate.expected[name]]


@pytest.mark.parametrize("lowering", LOWERINGS)
def test_operations_match_the_cpu(harness, lavapipe, tools, lowering):
    modules = harness.link_groups(tools, **LOWERINGS[lowering])
    for runner in (run_on_vulkan, run_on_wgpu) if lowering == "portable" else (run_on_vulkan,):
        outputs = run_modules(harness, runner, lavapipe, modules, LOWERINGS[lowering].get("polyfills", ()))
        mismatches = {group: harness.compare_results(group, output) for group, output in outputs.items()}
        assert mismatches == {group: {} for group in CASE_GROUPS}


@pytest.mark.parametrize(
    "options",
    [*LOWERINGS.values(), *({"polyfills": frozenset([name]), "optimise": False} for name in sorted(ALL_POLYFILLS))],
    ids=[*LOWERINGS, *sorted(ALL_POLYFILLS)],
)
def test_buffers_keep_the_host_layout(kernel_crate, lavapipe, tools, options):
    modules = kernel_crate.link_kernels(tools, **options)
    outputs = run_modules(kernel_crate, run_on_vulkan, lavapipe, modules, options.get("polyfills", ()))
    assert outputs.keys() == ELEMENT_SIZES.keys()
    assert find_failing_kernels(kernel_crate, outputs) == []


def test_buffers_and_workgroup_memory_match_the_cpu_on_wgpu(kernel_crate, lavapipe, tools):
    # Push constants are an optional feature in wgpu.
    modules = kernel_crate.link_kernels(tools, ELEMENT_SIZES.keys() - {"read_push_constants"}, **WGPU_OPTIONS)
    outputs = run_modules(kernel_crate, run_on_wgpu, lavapipe, modules, ALL_POLYFILLS)
    assert find_failing_kernels(kernel_crate, outputs) == []


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.1", "vulkan1.4"])
def test_every_target_validates_with_line_information(kernel_crate, tools, target):
    modules = kernel_crate.link_kernels(tools, target=target, polyfills=ALL_POLYFILLS, metadata="full", optimise=False)
    for module in modules.values():
        assert_lowered(module)


def test_64_bit_atomic_is_rejected_with_its_location(kernel_crate, tools):
    with pytest.raises(BuildError, match="cannot polyfill int64: OpAtomicIAdd on 64 bits") as error_info:
        kernel_crate.link_kernels(tools, ["increment_counter"], polyfills=ALL_POLYFILLS)
    (diagnostic,) = error_info.value.diagnostics
    assert diagnostic.location.file.endswith("lib.rs")
    assert error_info.value.location == diagnostic.location
    assert "atomic_i_add" in diagnostic.rendered
    assert "allow Int64" in error_info.value.hint
