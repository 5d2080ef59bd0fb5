"""The API that docs/python-api.md documents."""

from pathlib import Path

import pytest

import rgpu_core
from rgpu_core import (
    BuildError,
    BuildResult,
    BuiltModule,
    CancelledError,
    InputError,
    Inspection,
    Job,
    NotReadyError,
    Overrides,
    RgpuError,
    VariantBuild,
    Workbench,
    events,
    inspect_file,
    link_file,
    targets,
)
from tests.contract.helpers import assert_compatible, assert_golden_json, copy_fixture, replace_text, run_json

EXPORTED_NAMES = """
    BuildError BuildResult BuiltModule CancelledError InputError Inspection Job NotReadyError Overrides RgpuError
    VariantBuild Workbench inspect_file link_file targets
"""
OVERRIDE_FIELDS = """
    target capabilities extensions polyfills entry_points device max_bytes multimodule preserve_bindings spirv_metadata
    optimise validate repair wide_instructions relax_struct_store relax_logical_pointer relax_block_layout
    uniform_buffer_standard_layout scalar_block_layout skip_block_layout features default_features release
    shader_panic_strategy deny_warnings extra_args output_dir manifest_file bindings spirv_builder_version
    spirv_builder_source rebuild_codegen
"""
EVENT_FIELDS = {
    "StageStarted": ("stage", "subject"),
    "Progress": ("stage", "subject", "done", "total", "current", "estimate"),
    "PassFinished": ("subject", "name", "seconds"),
    "StageFinished": ("stage", "subject", "seconds", "succeeded"),
    "CommandStarted": ("argv", "cwd", "env"),
    "Logged": ("text", "notice"),
    "Diagnosed": ("diagnostic",),
}


def read_attributes(value, template):
    """Converts `value` to JSON types by reading the attributes that are keys in the document `template`."""
    if isinstance(template, dict):
        return {key: read_attributes(getattr(value, key), item) for key, item in template.items()}
    if isinstance(template, list):
        return [read_attributes(element, item) for element, item in zip(value, template, strict=True)]
    return value


def test_exported_names():
    assert set(EXPORTED_NAMES.split()) <= set(rgpu_core.__all__)
    assert all(issubclass(error, RgpuError) for error in (BuildError, CancelledError, InputError, NotReadyError))


def test_overrides_fields_default_to_none():
    assert [field for field in OVERRIDE_FIELDS.split() if getattr(Overrides(), field) is not None] == []


def test_target_constants():
    names = [name for name in dir(targets) if name.startswith(("VULKAN_1", "SPV_1", "OPENGL_4", "NAGA_W"))]
    assert_golden_json("targets", {name: str(getattr(targets, name)) for name in names}, "<unused>")


@pytest.mark.parametrize("name", EVENT_FIELDS)
def test_event_fields(name):
    fields = EVENT_FIELDS[name]
    assert getattr(events, name).__match_args__[: len(fields)] == fields


def test_scan(tmp_path):
    crates = {crate.name: crate for crate in Workbench(copy_fixture("rust", tmp_path)).scan().crates}
    roles = {name: list(crate.roles) for name, crate in crates.items()}
    assert roles == {"common": ["shared"], "host": ["cpu"], "shaders": ["shader"]}
    entry_points = [(entry.name, entry.stage, entry.workgroup_size) for entry in crates["shaders"].entry_points]
    assert entry_points == [("hash_values", "compute", (64, 1, 1)), ("draw::fill_color", "fragment", None)]
    evidence = crates["shaders"].evidence[0]
    assert (evidence.role, type(evidence.text), evidence.location.line) == ("shader", str, 7)


def test_settings(glsl_workspace):
    settings = Workbench(glsl_workspace).settings(crate="kernels", overrides=Overrides(multimodule=True))
    assert [variant.name for variant in settings.variants] == ["desktop", "mobile"]
    origins = {setting.key: setting.origin for setting in settings.origins["mobile"]}
    assert (origins["target"].layer, origins["target"].file) == ("package", glsl_workspace / "Cargo.toml")
    assert origins["multimodule"].layer == "flag"


def test_build(glsl_workspace):
    received_events = []
    job = Job(on_event=received_events.append, consent=True)
    overrides = Overrides(target=targets.VULKAN_1_3, entry_points=("scale",))
    workbench = Workbench(str(glsl_workspace), toolchain=None)
    result = workbench.build(crates=["kernels"], variants=["desktop"], overrides=overrides, write=True, job=job)
    result.raise_for_errors()
    (build,), (module,) = result.variants, result.modules
    assert (type(result), type(build), type(module)) == (BuildResult, VariantBuild, BuiltModule)
    assert (result.ok, result.diagnostics) == (True, ())
    assert (build.crate.name, build.variant.name, build.ok, build.error) == ("kernels", "desktop", True, None)
    assert (build.modules, build.diagnostics) == ((module,), ())
    assert module.path.read_bytes() == module.data
    assert (module.info.target, module.info.bytes) == ("vulkan1.3", len(module.data))
    assert workbench.sizes(build).total == len(module.data) <= build.size
    (use,) = (use for use in build.needs if use.name == "Int64")
    assert (use.entry_point, Path(use.location.file).name, use.location.line) == ("main", "scale.comp", 13)
    assert events.StageStarted("link", "kernels/desktop") in received_events
    assert all(isinstance(event, events.Event) for event in received_events)


def test_preview_requires_a_previous_compile(glsl_workspace):
    replace_text(glsl_workspace / "shaders/scale.comp", "void main", f"// {glsl_workspace}\nvoid main")
    workbench = Workbench(glsl_workspace)
    assert workbench.preview("kernels", "desktop") is None
    result = workbench.build(write=False, job=Job(consent=True))
    assert {module.path for module in result.modules} == {None}
    assert not (glsl_workspace / "target/rgpu/out").exists()
    (build,) = workbench.preview(crate="kernels", variant="desktop", overrides=Overrides(polyfills=("int64",)))
    assert [module.info.capabilities for module in build.modules] == [("Shader",), ("Shader",)]


def test_build_failure_is_returned_in_the_result(glsl_workspace):
    result = Workbench(glsl_workspace).build([], ["desktop"], Overrides(capabilities=()), job=Job(consent=True))
    (build,) = result.variants
    assert (result.ok, build.ok, type(build.error)) == (False, False, str)
    with pytest.raises(BuildError) as raised:
        result.raise_for_errors()
    assert isinstance(raised.value.message, str)
    assert isinstance(raised.value.hint, str | None)
    assert raised.value.diagnostics == result.diagnostics == build.diagnostics
    assert [(diagnostic.level, diagnostic.code) for diagnostic in result.diagnostics] == [("error", "Int64")]


def test_unknown_crate_raises_input_error(glsl_workspace):
    with pytest.raises(InputError):
        Workbench(glsl_workspace).build(["missing"])


def test_declined_installation_raises_not_ready_error(glsl_workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("RGPU_CACHE_DIR", str(tmp_path / "cache"))
    requests = []
    with pytest.raises(NotReadyError):
        Workbench(glsl_workspace).build(job=Job(None, lambda request: bool(requests.append(request))))
    assert requests


def test_cancelled_job_raises_cancelled_error(glsl_workspace):
    job = Job(consent=True)
    job.cancel()
    with pytest.raises(CancelledError):
        Workbench(glsl_workspace).build(job=job)


def test_watch_yields_at_start_and_after_a_change(glsl_workspace):
    workbench, job = Workbench(glsl_workspace), Job(consent=True)
    changes = workbench.watch(["kernels"], job)
    assert not next(changes)
    workbench.build(job=job)
    replace_text(glsl_workspace / "shaders/blit.frag", "textures[1]", "textures[0]")
    assert glsl_workspace / "shaders/blit.frag" in next(changes)
    job.cancel()


def test_link_file(compute_module, tmp_path):
    overrides = Overrides(polyfills=("int64",))
    (module,) = link_file(file=compute_module, output=tmp_path / "linked.spv", overrides=overrides, job=Job())
    assert (module.path, module.info.capabilities) == (tmp_path / "linked.spv", ("Shader",))
    assert module.path.read_bytes() == module.data
    (unwritten,) = link_file(str(compute_module), None, overrides)
    assert (unwritten.path, unwritten.data) == (None, module.data)


def test_inspect_file_has_the_fields_of_the_json_document(compute_module):
    inspection = inspect_file(file=compute_module)
    assert isinstance(inspection, Inspection)
    document = run_json("inspect", compute_module, cwd=compute_module.parent)
    documented_keys = "bytes spirv_version memory_model capabilities extensions target requires bindings push_constants"
    expected = {key: document[key] for key in (*documented_keys.split(), "spec_constants", "entry_points")}
    assert_compatible(read_attributes(inspection.info, expected), expected)
    assert_compatible(read_attributes(inspection.sizes, document["sizes"]), document["sizes"])
