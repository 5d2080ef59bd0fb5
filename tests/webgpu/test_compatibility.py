"""Compares the `webgpu` profile with wgpu and Tint, which create a real pipeline from every module."""

import contextlib

import pytest

from rgpu_core.base.errors import BuildError, RgpuError
from rgpu_core.base.job import Job
from rgpu_core.link.linker import Linker
from rgpu_core.spirv.targets import NAGA_WGSL
from tests.inspect.helpers import assemble_buffer_shader
from tests.link.helpers import create_link_options, link_bytes
from tests.support import assert_valid_module
from tests.webgpu import assembly_cases, glsl_cases, rust_cases
from tests.webgpu.implementations import WEBGPU_OPTIONS, find_reasons, find_rejections

RUST_NAMES = [name for name in rust_cases.generate_sources() if not name.startswith("serial_")]
# These entry points are rejected without the lowerings, each for a different reason.
LOWERED_RUST_NAMES = (
    *("reverse", "texture_after_check", "signum", "largest_float", "vector_offset", "integer_varying", "device_scope"),
    "atomic_component",
)


@pytest.fixture
def assert_same_compatibility(tmp_path, lavapipe):
    """A function that asserts that wgpu and Tint agree with the profile on `modules`. It returns the rejected names."""

    def compare_compatibility(modules):
        rejections = find_rejections(modules, tmp_path, lavapipe)
        reasons = {name: find_reasons(data, wgsl and NAGA_WGSL) for name, (data, wgsl) in modules.items()}
        assert {name: error for name, error in rejections.items() if not reasons[name]} == {}
        unconfirmed_names = {name for name in modules if reasons[name] and name not in rejections}
        assert unconfirmed_names == {name for name in modules if name.startswith("mistranslated_")}
        return set(rejections)

    return compare_compatibility


def select_rejected_names(names):
    return {name for name in names if name.startswith("rejected_")}


@pytest.mark.compiler
def test_rust_compatibility(link_case, assert_same_compatibility):
    rejected_names = assert_same_compatibility({name: (link_case(name).data, None) for name in RUST_NAMES})
    assert rejected_names - rust_cases.RANDOM_KERNELS.keys() == select_rejected_names(RUST_NAMES)


@pytest.mark.compiler
def test_unoptimized_compatibility(link_case, assert_same_compatibility):
    names = [*rust_cases.KERNELS, "constant_division", "constant_square_root", "infinite_table", "discard_after_check"]
    modules = {name: (link_case(name, optimise=False).data, None) for name in names}
    assert assert_same_compatibility(modules) == select_rejected_names(names)


@pytest.mark.compiler
def test_unlowered_modules_are_rejected(link_case, assert_same_compatibility):
    modules = {name: (link_case(name, lower_for_webgpu=False).data, None) for name in LOWERED_RUST_NAMES}
    assert assert_same_compatibility(modules) == set(LOWERED_RUST_NAMES)


@pytest.mark.compiler
def test_wgsl_target_allows_barriers_that_depend_on_workgroup_id(link_case, assert_same_compatibility):
    names = ("rejected_workgroup_bound", "rejected_divergent_bound", "workgroup_check", *LOWERED_RUST_NAMES)
    modules = {name: link_case(name, "naga-wgsl") for name in names}
    rejected_names = assert_same_compatibility({name: (module.data, module.wgsl) for name, module in modules.items()})
    assert rejected_names == {"rejected_divergent_bound"}


@pytest.mark.compiler
def test_glsl_compatibility(glsl_compiler, tools, assert_same_compatibility):
    modules = {}
    for name, (stage, source) in glsl_cases.generate_sources().items():
        data = glsl_compiler(stage, source, "vulkan1.1")
        modules[name] = link_bytes(data, tools, **WEBGPU_OPTIONS).data, None
        if name in ("uniform_mat2", "classification", "return_before_barrier"):
            modules[f"rejected_unlowered_{name}"] = link_bytes(data, tools).data, None
        elif name in ("std140_array", "explicit_offset"):
            modules[f"mistranslated_unlowered_{name}"] = link_bytes(data, tools).data, None
    assert assert_same_compatibility(modules) == select_rejected_names(modules)


def test_assembly_compatibility(tools, assert_same_compatibility):
    modules = {}
    for name, template_fields in assembly_cases.CASES.items():
        modules[name] = assemble_buffer_shader(tools, env="spv1.3", **template_fields).to_bytes(), None
        assert_valid_module(tools, modules[name][0], "vulkan1.1")
    lowerable_names = {
        "infinity",
        "a carry",
        "a test for NaN",
        "an unsigned negation",
        "a division by zero",
        "an oversized shift",
    }
    for name in lowerable_names:
        modules[f"lowered {name}"] = link_bytes(modules[name][0], tools, **WEBGPU_OPTIONS, optimise=False).data, None
    rejected_names = assert_same_compatibility(modules)
    assert lowerable_names <= rejected_names
    assert not any(name.startswith("lowered") for name in rejected_names)


@pytest.mark.compiler
def test_accepted_third_party_modules_create_pipelines(reflect_corpus, tools, tmp_path, lavapipe):
    """The modules come from glslang, DXC and Slang, and were not written for these rules."""
    modules = {}
    for path in sorted(reflect_corpus.rglob("*.spv")):
        with contextlib.suppress(RgpuError):
            options = create_link_options("vulkan1.1", multimodule=True, **WEBGPU_OPTIONS)
            for number, module in enumerate(Linker(path.read_bytes(), path.name).link(options, tools, Job())):
                if not find_reasons(module.data):
                    modules[f"{path.relative_to(reflect_corpus)} {number}"] = module.data, None
    assert len(modules) > 10
    assert find_rejections(modules, tmp_path, lavapipe) == {}


@pytest.mark.compiler
@pytest.mark.parametrize("name", [name for name in glsl_cases.CASES if name.startswith("mistranslated_")])
def test_wgsl_target_refuses_what_naga_would_drop(glsl_compiler, tools, name):
    data = glsl_compiler(*glsl_cases.generate_sources()[name], "vulkan1.1")
    with pytest.raises(BuildError, match="naga would mistranslate"):
        link_bytes(data, tools, target="naga-wgsl")
