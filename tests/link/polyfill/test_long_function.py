"""The optimizer passes for a long polyfilled function."""

import random
import struct

import pytest

from benchmarks.long_function import generate_constants, write_long_functions
from rgpu_core.base.job import Job
from rgpu_core.gpu.model import Dispatch
from rgpu_core.link.polyfill.optimizer_passes import LINEAR_PASSES
from tests.link.helpers import compile_shader_crate, create_linker, link_single_module
from tests.link.polyfill.helpers import ALL_POLYFILLS, assert_lowered, run_on_vulkan
from tests.support import MAIN_VERSION, RUST_GPU_VERSION

pytestmark = pytest.mark.compiler

SHORT_LINE_COUNT, LONG_LINE_COUNT = 20, 170


@pytest.fixture(scope="module")
def base_module(tmp_path_factory):
    directory = write_long_functions(tmp_path_factory.mktemp("long"), (SHORT_LINE_COUNT, LONG_LINE_COUNT))
    manifest_path = directory / "Cargo.toml"
    manifest_path.write_text(manifest_path.read_text().replace(MAIN_VERSION, RUST_GPU_VERSION))
    return compile_shader_crate(directory)[0]


@pytest.fixture
def arguments(monkeypatch):
    """The arguments of all processes that jobs run."""
    recorded_arguments, run_process = [], Job.run

    def record_arguments(job, command, **options):
        recorded_arguments.extend(command)
        return run_process(job, command, **options)

    monkeypatch.setattr(Job, "run", record_arguments)
    return recorded_arguments


def link_function(base_module, tools, line_count, polyfills):
    options = {"auto": True, "entry_points": [f"lines_{line_count}"], "polyfills": polyfills}
    return link_single_module(create_linker(base_module), tools, **options)


@pytest.mark.parametrize(
    ("line_count", "polyfills"), [(SHORT_LINE_COUNT, ALL_POLYFILLS), (LONG_LINE_COUNT, frozenset())]
)
def test_short_or_native_function_uses_default_passes(base_module, tools, arguments, line_count, polyfills):
    assert link_function(base_module, tools, line_count, polyfills).optimized
    assert "-O" in arguments


def test_long_function_uses_linear_passes_and_matches_cpu(base_module, tools, arguments, lavapipe):
    module = link_function(base_module, tools, LONG_LINE_COUNT, ALL_POLYFILLS)
    assert_lowered(module)
    assert module.optimized
    assert "-O" not in arguments
    assert {f"--{name}" for name in LINEAR_PASSES} <= set(arguments)

    rng = random.Random(5)
    x, y = rng.getrandbits(64), rng.getrandbits(64)
    dispatch = Dispatch(
        module=module.data, entry_point=f"lines_{LONG_LINE_COUNT}", buffers={(0, 0): struct.pack("<2Q", x, y)}
    )
    for shift, factor in generate_constants(LONG_LINE_COUNT):
        x = ((x ^ x >> shift) * factor + y % (x | 1)) % 2**64
    assert run_on_vulkan(lavapipe, [dispatch]) == [{(0, 0): struct.pack("<2Q", x, y)}]
