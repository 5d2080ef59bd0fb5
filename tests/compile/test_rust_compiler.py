import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from rgpu_core.base.errors import BuildError, InputError, NotReadyError
from rgpu_core.compile.rust.check import check_crates
from rgpu_core.compile.rust.stub_rlibs import StubRlibs
from rgpu_core.events import Diagnosed, PassFinished, Progress, StageFinished
from rgpu_core.settings.resolve import resolve_settings
from rgpu_core.workspace.scan import scan_workspace
from tests.compile.helpers import (
    SPIRV_STD,
    WORKSPACE,
    Project,
    create_library_source,
    create_shader_source,
    format_path_dependencies,
    get_compiler,
    read_markers,
)
from tests.support import (
    IS_ALPHA,
    compile_base_module,
    requires_alpha_release,
    requires_main_release,
    snapshot_directory,
    write_files,
)

pytestmark = pytest.mark.compiler


def test_compile_reports_progress_and_modifies_no_user_file(sample_project):
    sample_project.update_lockfile()
    original = snapshot_directory(sample_project.root)
    base_module = sample_project.build()
    assert read_markers(base_module) == {1001}
    assert snapshot_directory(sample_project.root) == original
    assert base_module.opt_level == "3"
    assert base_module.find_source_root("crates/gpu/src/lib.rs").kind == "user"
    assert {root.crate: root.kind for root in base_module.source_roots}.items() >= {
        ("core", "core"),
        ("glam", "dependency"),
        ("common", "user"),
    }
    compile_events = [
        event for event in sample_project.events if isinstance(event, Progress) and event.stage == "compile"
    ]
    assert compile_events[-1].done == compile_events[-1].total > 10
    assert {"inline", "merge"} <= {event.name for event in sample_project.events if isinstance(event, PassFinished)}

    sample_project.write_file("gpu/src/lib.rs", create_shader_source(1002))
    assert read_markers(sample_project.build()) == {1002}
    assert sample_project.programs == ["rustc"]
    link_events = [event for event in sample_project.events if isinstance(event, Progress) and event.stage == "link"]
    assert [event.done for event in link_events] == sorted(event.done for event in link_events)
    assert link_events[-1].done == link_events[-1].total == link_events[-1].estimate
    assert "inline" in {event.current for event in link_events}


def test_link_settings_share_a_base_module_and_panic_strategy_skips_cargo(sample_project):
    first_result, *other_results = sample_project.compile_units(
        sample_project.create_request(),
        sample_project.create_request(target=("vulkan1.1",)),
        sample_project.create_request(capabilities=("Int64",), multimodule=True),
    )
    assert other_results == [first_result, first_result]
    assert sample_project.programs.count("cargo") == 1

    sample_project.write_file("gpu/src/lib.rs", create_shader_source("[1001, 1002][*out as usize]"))
    silent_result, printing_result = sample_project.compile_units(
        sample_project.create_request(), sample_project.create_request(shader_panic_strategy="debug-printf")
    )
    assert sample_project.programs == ["rustc", "rustc"]
    assert b"NonSemantic.DebugPrintf" in printing_result.path.read_bytes()
    assert b"NonSemantic.DebugPrintf" not in silent_result.path.read_bytes()


def test_second_workspace_builds_only_path_crates(sample_project, tmp_path, monkeypatch):
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "shared target"))
    other_project = Project(tmp_path / "other_project")
    other_project.add_crate("common", create_library_source(1002))
    other_project.add_crate(
        "gpu", create_shader_source("common::VALUE"), SPIRV_STD + format_path_dependencies("common")
    )
    assert read_markers(sample_project.build()) == {1001}
    assert read_markers(other_project.build()) == {1002}
    assert other_project.compiled_packages == {"common", "gpu"}
    assert not (other_project.root / "target").exists()


def test_warnings_are_replayed_from_the_cache_and_can_be_denied(sample_project):
    sample_project.write_file("common/src/lib.rs", create_library_source(1001, "fn unused() {}\n"))
    sample_project.write_file("gpu/build.rs", 'fn main() { println!("cargo:warning=from the script"); }')
    for _ in range(2):
        sample_project.build()
        by_message = {
            event.diagnostic.message: event.diagnostic
            for event in sample_project.events
            if isinstance(event, Diagnosed)
        }
        assert set(by_message) == {"from the script", "function `unused` is never used"}
        location = by_message["function `unused` is never used"].location
        assert (Path(location.file), location.line) == (sample_project.get_path("common/src/lib.rs"), 4)
    assert sample_project.programs == []
    denied_failure = sample_project.expect_failure(deny_warnings=True)
    assert [diagnostic.code for diagnostic in denied_failure.diagnostics if diagnostic.level == "error"] == [
        "dead_code"
    ]
    assert sample_project.programs == []


@pytest.mark.parametrize("crate", ["gpu", "common"])
def test_error_has_a_location(sample_project, crate):
    path = sample_project.get_path(f"{crate}/src/lib.rs")
    path.write_text(path.read_text() + "pub fn get_invalid() -> u32 { 1.5 }\n")
    error = sample_project.expect_failure()
    (diagnostic,) = error.diagnostics
    assert error.message.startswith(f"could not compile {crate}")
    assert (diagnostic.code, diagnostic.crate, Path(diagnostic.location.file)) == ("E0308", crate, path)
    assert diagnostic.location.line == len(path.read_text().splitlines())
    assert [event.succeeded for event in sample_project.events if isinstance(event, StageFinished)] == [False]


def test_hints_for_unsupported_code(sample_project):
    sample_project.write_file("gpu/src/lib.rs", create_shader_source("((*out as u128 + 9) / 7) as u32"))
    error = sample_project.expect_failure(capabilities=("auto",))
    assert "128-bit operation" in error.diagnostics[0].message
    assert Path(error.diagnostics[0].location.file) == sample_project.get_path("gpu/src/lib.rs")
    sample_project.write_file("common/src/lib.rs", "pub const VALUE: u32 = 1;")
    assert "no_std" in sample_project.expect_failure().hint
    with pytest.raises(InputError, match="missing"):
        sample_project.build(features=("missing",))


def test_leaf_entry_points_are_kept(project):
    leaf_template = "#[spirv(compute(threads(1)))]\npub fn {}() {{}}\n"
    project.add_crate(
        "kernels", create_shader_source(1001, "dependency_main", leaf_template.format("dependency_leaf")), SPIRV_STD
    )
    # The alpha generates no code for an `#[inline]` entry point. 0.11.0 does, so it gets an unreachable one.
    dropped_source = leaf_template.format("dropped")
    dropped_source = (
        f"#[inline]\n{dropped_source}" if IS_ALPHA else f"mod private {{\nuse spirv_std::spirv;\n{dropped_source}}}\n"
    )
    extra_source = "pub use kernels::*;\n" + leaf_template.format("root_leaf") + dropped_source
    project.add_crate(
        "gpu", create_shader_source(1002, extra=extra_source), SPIRV_STD + format_path_dependencies("kernels")
    )
    base_module = project.build()
    module = base_module.path.read_bytes()
    assert all(name + b"\0" in module for name in (b"dependency_main", b"dependency_leaf", b"root_leaf"))
    assert sorted(base_module.entry_point_names) == ["dependency_leaf", "dependency_main", "main", "root_leaf"]


@pytest.mark.parametrize("types", ['"lib", "dylib"', '"dylib"'])
def test_dylib_dependency_compiles_without_capabilities(project, types):
    int64_expression = "((*out as u64 * 1001) >> 32) as u32"
    project.add_crate(
        "kernels",
        create_shader_source(int64_expression, "dependency_main"),
        SPIRV_STD,
        f"[lib]\ncrate-type = [{types}]\n",
    )
    project.add_crate(
        "gpu",
        create_shader_source(1002, extra="pub use kernels::*;\n"),
        SPIRV_STD + format_path_dependencies("kernels"),
    )
    dependent, standalone = project.compile_units(project.create_request("gpu"), project.create_request("kernels"))
    assert (read_markers(dependent), read_markers(standalone)) == ({1001, 1002}, {1001})


def test_features_recompile_only_affected_crates(sample_project):
    sample_project.add_crate(
        "choice",
        create_library_source('if cfg!(feature = "big") { 2002 } else { 2001 }'),
        manifest="[features]\nbig = []\n",
    )
    source = create_shader_source("common::VALUE * *out + choice::VALUE")
    sample_project.add_crate(
        "gpu", source, SPIRV_STD + format_path_dependencies("common", "choice"), '[features]\nbig = ["choice/big"]\n'
    )
    assert read_markers(sample_project.build()) == {1001, 2001}
    assert read_markers(sample_project.build(features=("big",))) == {1001, 2002}
    assert sample_project.compiled_packages == {"choice", "gpu"}
    assert read_markers(sample_project.build()) == {1001, 2001}
    assert sample_project.programs == []


def test_batched_crates_have_separate_features_and_failures(project):
    project.add_crate(
        "choice",
        create_library_source('if cfg!(feature = "big") { 2002 } else { 2001 }'),
        manifest="[features]\nbig = []\n",
    )
    project.add_crate("broken", create_library_source("1.5"))
    project.add_crate("small", create_shader_source("choice::VALUE"), SPIRV_STD + format_path_dependencies("choice"))
    project.add_crate(
        "big",
        create_shader_source("choice::VALUE"),
        SPIRV_STD + 'choice = { path = "../choice", features = ["big"] }\n',
    )
    project.add_crate(
        "dependent_of_broken", create_shader_source("broken::VALUE"), SPIRV_STD + format_path_dependencies("broken")
    )
    small_result, large_result, dependent_of_broken = project.compile_units(
        *map(project.create_request, ("small", "big", "dependent_of_broken"))
    )
    assert project.programs.count("cargo") == 1
    assert (read_markers(small_result), read_markers(large_result)) == ({2001}, {2002})
    assert [diagnostic.code for diagnostic in dependent_of_broken.diagnostics] == ["E0308"]


def test_release_profile_sets_opt_level_and_disables_debuginfo(sample_project):
    write_files(
        sample_project.root, {"Cargo.toml": WORKSPACE + "[profile.release.package.gpu]\nopt-level = 0\ndebug = true\n"}
    )
    base_module = sample_project.build()
    assert (base_module.opt_level, base_module.debuginfo, read_markers(base_module)) == ("0", False, {1001})


def test_debug_build_has_debuginfo(sample_project):
    base_module = sample_project.build(release=False)
    assert (base_module.opt_level, base_module.debuginfo, read_markers(base_module)) == ("0", True, {1001})


def test_outdated_lockfile_is_not_modified(sample_project):
    sample_project.update_lockfile()
    original = (sample_project.root / "Cargo.lock").read_bytes()
    sample_project.add_crate("newer", create_library_source(1003))
    sample_project.add_crate("gpu", create_shader_source("newer::VALUE"), SPIRV_STD + format_path_dependencies("newer"))
    base_module = sample_project.build()
    assert read_markers(base_module) == {1003}
    assert (sample_project.root / "Cargo.lock").read_bytes() == original
    (fix,) = sample_project.diagnostics[0].fixes
    sample_project.run_cargo(*fix.argv[1:]).check_returncode()
    sample_project.build()
    assert sample_project.diagnostics == []


def test_check_reports_errors_without_linking(sample_project):
    source = create_shader_source("((*out as u128 * *out as u128) >> 70) as u32", extra="fn unused() {}\n")
    sample_project.write_file("gpu/src/lib.rs", source)
    diagnostics = check_crates([sample_project.create_request()], sample_project.create_job())
    assert [diagnostic.code for diagnostic in diagnostics] == ["dead_code"]
    with pytest.raises(BuildError):
        check_crates([sample_project.create_request()], sample_project.create_job(), lint_args=["-Ddead_code"])
    sample_project.write_file("gpu/src/lib.rs", create_shader_source("1.5"))
    with pytest.raises(BuildError) as raised:
        check_crates([sample_project.create_request()], sample_project.create_job())
    assert [diagnostic.code for diagnostic in raised.value.diagnostics] == ["E0308"]
    assert sample_project.programs == ["rustc"]


def test_clippy_checks_gpu_code_in_a_dependency(sample_project):
    lint = '#[cfg(target_arch = "spirv")]\npub fn get_constant() -> u32 { return 1; }\n'
    sample_project.write_file("common/src/lib.rs", create_library_source(1001, lint))
    request = sample_project.create_request()
    diagnostics = check_crates([request], sample_project.create_job(), clippy=True)
    assert ("clippy::needless_return", "common") in {(diagnostic.code, diagnostic.crate) for diagnostic in diagnostics}

    minimal_toolchain = replace(request.compiler.toolchain, name="minimal", rustc=sample_project.root / "rustc")
    with pytest.raises(NotReadyError, match="minimal has no clippy"):
        check_crates(
            [replace(request, compiler=replace(request.compiler, toolchain=minimal_toolchain))],
            sample_project.create_job(),
            clippy=True,
        )


@requires_alpha_release
def test_incompatible_glam_is_reported_with_a_fix(sample_project):
    sample_project.update_lockfile()
    sample_project.run_cargo("update", "--package=glam", "--precise=0.33.2").check_returncode()
    original = (sample_project.root / "Cargo.lock").read_bytes()
    error = sample_project.expect_failure()
    assert (sample_project.root / "Cargo.lock").read_bytes() == original
    (pin_error,) = error.diagnostics
    assert "glam 0.33.2 is too new" in pin_error.message
    (fix,) = pin_error.fixes
    sample_project.run_cargo(*fix.argv[1:]).check_returncode()
    assert read_markers(sample_project.build()) == {1001}


@requires_main_release
def test_stub_rlibs_do_not_change_the_module(demo, job, monkeypatch):
    crate = scan_workspace(demo, job.context).get_crate("shaders")
    variant = resolve_settings(crate, job.context.environment).variants[0]
    module_with_stubs = compile_base_module(crate, variant, get_compiler(), job)
    shutil.rmtree(module_with_stubs.path.parent)
    assert list(demo.glob("target/rgpu/build/*/stubs/liblibm-*.rlib"))
    monkeypatch.setattr(StubRlibs, "create_stubbed_unit", lambda *_: None)
    module_without_stubs = compile_base_module(crate, variant, get_compiler(), job)
    assert module_without_stubs.digest == module_with_stubs.digest
    shutil.rmtree(module_without_stubs.path.parent)
