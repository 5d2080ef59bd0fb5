"""Capability inference and source locations for real rust-gpu output."""

import re
from pathlib import Path

import pytest

from rgpu_core.base.errors import BuildError
from rgpu_core.toolchain.naga import ensure_naga
from tests.link.helpers import create_link_options, link_single_module, read_declarations
from tests.spirv.helpers import run_spirv_dis

pytestmark = pytest.mark.compiler

BINDLESS_CAPABILITIES = {"RuntimeDescriptorArray", "SampledImageArrayDynamicIndexing"}
NON_UNIFORM_CAPABILITIES = {"ShaderNonUniform", "SampledImageArrayNonUniformIndexing"}


def find_use(gallery, entry_point, name):
    return next(
        use
        for use in gallery.find_capability_uses(create_link_options(auto=True, entry_points=[entry_point]))
        if use.name == name
    )


@pytest.mark.parametrize(
    ("entry_point", "expected"),
    [
        ("plain", set()),
        ("textured", set()),
        ("bindless", BINDLESS_CAPABILITIES | NON_UNIFORM_CAPABILITIES),
        ("hash", {"Int64"}),
        ("bytes", {"Int8", "StorageBuffer8BitAccess"}),
        ("exotic::subgroup_size", {"GroupNonUniform"}),
        ("exotic::subgroup_sum", {"GroupNonUniformArithmetic"}),
        ("exotic::wide_atomic", {"Int64", "Int64Atomics", "VulkanMemoryModelDeviceScope"}),
        ("exotic::formatless", {"StorageImageWriteWithoutFormat"}),
        ("exotic::prints", {"SPV_KHR_non_semantic_info"}),
    ],
)
def test_auto_declares_used_capabilities(gallery, tools, entry_point, expected):
    module = link_single_module(gallery, tools, auto=True, entry_points=[entry_point])
    assert read_declarations(tools, module.data) == {"VulkanMemoryModel", *expected}


@pytest.mark.parametrize(
    ("entry_point", "name", "text", "external_crate"),
    [
        ("hash", "Int64", "value as u64", None),
        ("ordering", "Int8", "a.cmp(&b)", "core"),
        ("bindless", "RuntimeDescriptorArray", "images.index(", "spirv-std"),
        ("exotic::subgroup_size", "GroupNonUniform", "#[spirv(subgroup_size)]", None),
        ("exotic::subgroup_sum", "GroupNonUniformArithmetic", "subgroup_i_add(doubled)", "spirv-std"),
        ("exotic::wide_atomic", "Int64Atomics", "atomic_i_add", "spirv-std"),
        ("exotic::formatless", "StorageImageWriteWithoutFormat", "image.write(", "spirv-std"),
    ],
)
def test_use_location_is_in_user_code(gallery, entry_point, name, text, external_crate):
    use = find_use(gallery, entry_point, name)
    assert text in use.source_text
    assert Path(use.location.file).read_text().splitlines()[use.location.line - 1].strip() == use.source_text
    assert use.external_crate == external_crate


def test_call_chain_passes_through_user_frames_into_core(gallery):
    chain = find_use(gallery, "ordering", "Int8").chain
    assert [frame.function for frame in chain] == ["ordering", "gallery::compare_values", "core"]
    assert Path(chain[-1].location.file).name == "cmp.rs"


def test_one_error_covers_all_split_modules(gallery, job):
    with pytest.raises(BuildError) as error_info:
        gallery.link(create_link_options(multimodule=True, entry_points=["hash", "ordering", "bytes"]), None, job)
    diagnostics_by_code = {diagnostic.code: diagnostic for diagnostic in error_info.value.diagnostics}
    assert set(diagnostics_by_code) == {"Int8", "Int64"}
    assert "also needed by `ordering`" in diagnostics_by_code["Int8"].rendered


def test_unchecked_capability_is_added_with_note(gallery, tools):
    module = link_single_module(gallery, tools, capabilities=["Int8"], entry_points=["bytes"])
    assert "StorageBuffer8BitAccess" in read_declarations(tools, module.data)
    assert "StorageBuffer8BitAccess" in module.notes[0]
    assert (
        link_single_module(
            gallery, tools, capabilities=["Int8", "StorageBuffer8BitAccess"], entry_points=["bytes"]
        ).notes
        == ()
    )


@pytest.mark.parametrize(
    ("entry_point", "capabilities", "repair", "is_decorated"),
    [
        ("bindless", (), True, True),
        ("bindless", (), False, False),
        ("bindless", ["ShaderNonUniform"], False, True),
        ("exotic::push_constant_index", (), True, False),
        ("exotic::push_constant_index", ["ShaderNonUniform"], True, True),
        ("textured", ["ShaderNonUniform"], True, False),
    ],
)
def test_non_uniform_is_kept_if_index_is_divergent_or_capability_is_allowed(
    gallery, tools, entry_point, capabilities, repair, is_decorated
):
    module = link_single_module(
        gallery,
        tools,
        capabilities=["RuntimeDescriptorArray", *capabilities],
        entry_points=[entry_point],
        repair=repair,
    )
    assert (" NonUniform" in run_spirv_dis(tools, module.data)) == is_decorated
    assert any("added ShaderNonUniform" in note for note in module.notes) == (is_decorated and not capabilities)


def test_divergent_branch_affects_only_dependent_values(gallery, job):
    modules = gallery.link(create_link_options(entry_points=["indexing::*"], multimodule=True), None, job)
    is_divergent = {module.entry_points[0].name: "added ShaderNonUniform" in str(module.notes) for module in modules}
    assert len(is_divergent) == 7
    assert is_divergent == {name: "::divergent_" in name for name in is_divergent}


def test_store_pointer_is_decorated_non_uniform(gallery, tools):
    module = link_single_module(gallery, tools, capabilities=["RuntimeDescriptorArray"], entry_points=["*::scatter"])
    text = run_spirv_dis(tools, module.data)
    (pointer,) = re.findall(r"OpStore (%\d+)", text)
    assert f"OpDecorate {pointer} NonUniform" in text
    assert "StorageBufferArrayNonUniformIndexing" in read_declarations(tools, module.data)


@pytest.mark.parametrize(("target", "binding_count"), [("vulkan1.2", 1), ("vulkan1.1", 0)])
def test_preserve_bindings_matches_rust_gpu(gallery, tools, target, binding_count):
    preserved_module = link_single_module(gallery, tools, target=target, entry_points=["plain"], preserve_bindings=True)
    assert run_spirv_dis(tools, preserved_module.data).count("Binding") == binding_count
    assert "Binding" not in run_spirv_dis(
        tools, link_single_module(gallery, tools, target=target, entry_points=["plain"]).data
    )


def test_format_string_is_not_stripped(gallery, tools):
    module = link_single_module(gallery, tools, entry_points=["*::prints"])
    assert b"invocation %u" in module.data
    assert b"exotic.rs" not in module.data
    assert "SPV_KHR_non_semantic_info" in module.notes[0]


@pytest.mark.parametrize("options", [{"lower_memory_model": True}, {"target": "spv1.3"}, {"target": "opengl4.5"}])
def test_lowered_release_barrier_makes_buffers_coherent(gallery, tools, options):
    module = link_single_module(gallery, tools, entry_points=["*::publish"], **options)
    assert "VulkanMemoryModel" not in read_declarations(tools, module.data)
    assert run_spirv_dis(tools, module.data).count("Coherent") == 2


@pytest.mark.parametrize("polyfills", [(), ("int8",)])
def test_invalid_base_module_is_reported_as_compiler_bug_with_line(gallery, tools, polyfills):
    with pytest.raises(BuildError, match="rust-gpu produced invalid SPIR-V") as error_info:
        link_single_module(gallery, tools, auto=True, entry_points=["*::invalid"], polyfills=frozenset(polyfills))
    assert "OpFAdd" in error_info.value.diagnostics[0].rendered


def test_validator_option_allows_scalar_layout(gallery, tools):
    with pytest.raises(BuildError, match="layout") as error_info:
        link_single_module(gallery, tools, entry_points=["*::packed"])
    assert "pub weights: [f32;" in error_info.value.diagnostics[0].rendered
    assert link_single_module(gallery, tools, entry_points=["*::packed"], validator=("scalar-block-layout",)).validated


def test_mesh_and_fragment_shaders_share_a_module(gallery, tools):
    module = link_single_module(gallery, tools, capabilities=["MeshShadingEXT"], entry_points=["*::mesh", "textured"])
    assert (module.optimized, module.validated, module.notes) == (True, True, ())
    assert read_declarations(tools, module.data) == {"VulkanMemoryModel", "MeshShadingEXT", "SPV_EXT_mesh_shader"}


def test_polyfill_overrides_auto_and_use_is_still_reported(gallery, tools):
    options = {"auto": True, "entry_points": ["hash", "bytes"], "polyfills": frozenset({"int8", "int64"})}
    assert read_declarations(tools, link_single_module(gallery, tools, **options).data) == {"VulkanMemoryModel"}
    assert {"Int8", "Int64"} <= {use.name for use in gallery.find_capability_uses(create_link_options(**options))}


def test_polyfilled_module_translates_to_wgsl_without_capabilities(gallery, tools, job, tmp_path):
    names = ["hash", "bytes", "ordering", "shared", "textured", "exotic::publish"]
    options = create_link_options(
        "naga-wgsl", entry_points=names, polyfills=frozenset({"int8", "int64"}), wide_instructions=False
    )
    (module,) = gallery.link(options, tools, job)
    (tmp_path / "out.wgsl").write_text(module.wgsl)
    assert job.run([ensure_naga(job), "--capabilities", "none", tmp_path / "out.wgsl"]).ok
    wgsl_names = {entry.name: entry.wgsl_name for entry in module.entry_points if entry.name != entry.wgsl_name}
    assert wgsl_names == {"shared": "shared_", "exotic::publish": "exoticpublish"}
    assert all(f"fn {entry.wgsl_name}(" in module.wgsl for entry in module.entry_points)


def test_wgsl_error_suggests_polyfill(gallery, tools, job):
    with pytest.raises(BuildError, match="naga cannot translate") as error_info:
        gallery.link(create_link_options("naga-wgsl", auto=True, entry_points=["bytes"]), tools, job)
    assert "--polyfill int8" in error_info.value.hint
