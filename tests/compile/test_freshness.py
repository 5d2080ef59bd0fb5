import os
import shutil
import time

import pytest
from msgspec.structs import replace

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.compile.rust.compiler import compile_requests, load_cached_result
from rgpu_core.events import Logged, PassFinished
from rgpu_core.workspace.cargo_config import get_cargo_home
from tests.compile.helpers import (
    OLD_TIMESTAMPS,
    SPIRV_STD,
    Project,
    create_library_source,
    create_shader_source,
    format_package,
    format_path_dependencies,
    read_markers,
)
from tests.support import write_files

pytestmark = pytest.mark.compiler


def test_crates_do_not_evict_each_other_and_a_no_op_changes_no_mtime(sample_project):
    sample_project.add_crate(
        "other", create_shader_source("common::VALUE + 1"), SPIRV_STD + format_path_dependencies("common")
    )
    sample_project.build("gpu", capabilities=("Int8",))
    base_module = sample_project.build("other", capabilities=("Int64",))

    def read_mtimes():
        return {path: path.stat().st_mtime_ns for path in (base_module.path, *sample_project.root.rglob("*"))}

    previous_mtimes = read_mtimes()
    assert read_markers(sample_project.build("gpu", capabilities=("Int8",))) == {1001}
    assert sample_project.programs == []
    assert read_mtimes() == previous_mtimes


@pytest.mark.parametrize("crate", ["gpu", "common"])
def test_file_modified_during_the_build_is_stale(sample_project, crate):
    def modify_source(event):
        if isinstance(event, PassFinished):
            sample_project.write_file(
                f"{crate}/src/lib.rs",
                {"gpu": create_shader_source, "common": create_library_source}[crate](1002),
                backdate=True,
            )

    (result,) = compile_requests([sample_project.create_request()], Job(modify_source)).values()
    assert read_markers(result.output) == {1001}
    assert not sample_project.is_fresh()
    assert read_markers(sample_project.build()) == {1002}


def test_build_script_without_declared_inputs_depends_on_its_package(sample_project):
    script = """fn main() {
        let out = std::path::PathBuf::from(std::env::var("OUT_DIR").unwrap());
        std::fs::copy("number.txt", out.join("number.rs")).unwrap();
    }"""
    sample_project.write_file("gpu/src/lib.rs", create_shader_source(1001))
    sample_project.build()
    sample_project.write_file("gpu/build.rs", script, backdate=True)
    sample_project.write_file(
        "gpu/src/lib.rs", create_shader_source('include!(concat!(env!("OUT_DIR"), "/number.rs"))')
    )
    for number in (1002, 1003):
        sample_project.write_file("gpu/number.txt", str(number), backdate=True)
        assert read_markers(sample_project.build()) == {number}
        assert sample_project.is_fresh()


def test_settings_and_host_dependencies_do_not_invalidate_the_module(sample_project):
    base_module = sample_project.build()
    with sample_project.get_path("gpu/Cargo.toml").open("a") as manifest:
        manifest.write('# Saved by the app.\n[package.metadata.rgpu]\ncapabilities = ["Int64"]\n')
    assert sample_project.is_fresh()

    sample_project.add_crate("host", "", format_path_dependencies("common"))
    sample_project.update_lockfile()
    assert sample_project.build().digest == base_module.digest
    assert sample_project.programs == ["cargo"]
    assert "Cargo.lock has changed" in sample_project.log
    assert sample_project.is_fresh()


def test_changed_backend_or_flags_invalidate_the_module(sample_project, monkeypatch):
    sample_project.build()
    request = sample_project.create_request()
    assert load_cached_result(request)
    assert not load_cached_result(replace(request, compiler=replace(request.compiler, key="another")))
    monkeypatch.setenv("RUSTGPU_RUSTFLAGS", "--cfg=other")
    assert not load_cached_result(replace(request, context=read_context()))


def test_cargo_clean_forces_a_compile(project):
    project.add_crate("gpu", create_shader_source(1001), SPIRV_STD)
    project.build()
    project.run_cargo("clean").check_returncode()
    project.build()
    assert project.programs == ["cargo", "rustc"]


GENERATED_VALUE = 'include!(concat!(env!("OUT_DIR"), "/value.rs"))'


def create_build_script(statements):
    """`statements` must define `value`."""
    return f"""fn main() {{
        {statements}
        std::fs::write(std::env::var("OUT_DIR").unwrap() + "/value.rs", format!("{{value}}")).unwrap();
    }}"""


def test_build_script_reruns_while_a_declared_path_is_missing(sample_project):
    script = """println!("cargo:rerun-if-changed=missing");
        let value = std::fs::read_to_string("../../value.txt").unwrap();"""
    sample_project.add_crate("common", create_library_source(GENERATED_VALUE), build=create_build_script(script))
    for value in (1002, 1003):
        sample_project.write_file("../value.txt", str(value))
        assert read_markers(sample_project.build()) == {value}


@pytest.mark.parametrize("change", ["config deleted", "module moved"])
def test_input_that_is_removed_during_the_build_is_stale(project, change):
    value = 'const { match option_env!("QUALITY") { Some(_) => 1000 + light::VALUE, None => 2000 + light::VALUE } }'
    project.add_crate("gpu", create_shader_source(value, extra="mod light;"), SPIRV_STD)
    project.write_file("gpu/src/light.rs", "pub const VALUE: u32 = 1;")
    project.write_file("../.cargo/config.toml", 'env.QUALITY = "high"')
    source_directory = project.get_path("gpu/src")

    def change_input(event):
        if change == "config deleted" and isinstance(event, Logged) and event.text.startswith("Compiling"):
            (project.root / ".cargo/config.toml").unlink(missing_ok=True)
        if change == "module moved" and isinstance(event, PassFinished) and event.name == "compact_ids":
            (source_directory / "light").mkdir()
            (source_directory / "light.rs").rename(source_directory / "light/mod.rs")

    (result,) = compile_requests([project.create_request()], Job(change_input)).values()
    assert read_markers(result.output) == {1001}
    if change == "module moved":
        project.write_file("gpu/src/light/mod.rs", "pub const VALUE: u32 = 1001;")
    assert read_markers(project.build()) == {2001}


def test_second_file_for_a_module_is_an_error(sample_project):
    sample_project.write_file("common/src/lib.rs", create_library_source(1001, "mod values;"))
    sample_project.write_file("common/src/values.rs", "")
    sample_project.build()
    sample_project.write_file("common/src/values/mod.rs", "")
    assert sample_project.expect_failure().diagnostics[0].code == "E0761"


def test_shared_artifact_contains_nothing_of_another_project(tmp_path, git_repository, context):
    """`scripted` reads a variable without declaring it, and `edited` is modified in cargo's checkout."""
    script = create_build_script('let value = std::env::var("QUALITY").unwrap();')
    files = {f"{name}/Cargo.toml": format_package(name) for name in ("scripted", "edited", "plain")}
    files |= {"scripted/build.rs": script, "scripted/src/lib.rs": create_library_source(GENERATED_VALUE)}
    git_repository.commit(files | {f"{name}/src/lib.rs": create_library_source(2000) for name in ("edited", "plain")})
    dependencies = "".join(f'{name}.git = "{git_repository.url}"\n' for name in ("scripted", "edited", "plain"))
    for quality, edited_value in ((1001, 2001), (1002, 2000)):
        project = Project(tmp_path / "project")
        source = create_shader_source("scripted::VALUE; *out *= *out + edited::VALUE")
        project.add_crate("gpu", source, SPIRV_STD + dependencies)
        project.write_file("../.cargo/config.toml", f'env.QUALITY = "{quality}"')
        project.update_lockfile()
        (path,) = get_cargo_home(context).glob(f"git/checkouts/{git_repository.path.name}-*/*/edited/src/lib.rs")
        path.write_text(create_library_source(edited_value))
        assert read_markers(project.build()) == {quality, edited_value}
    assert project.compiled_packages == {"scripted", "edited", "gpu"}


def test_locked_rejects_an_outdated_lockfile_even_after_a_build(sample_project, monkeypatch):
    sample_project.build()
    # The shader does not depend on this member.
    sample_project.add_crate("host", "")
    sample_project.update_lockfile()
    sample_project.build()
    sample_project.add_crate("host", "", format_path_dependencies("common"))
    assert read_markers(sample_project.build()) == {1001}
    monkeypatch.setenv("RGPU_LOCKED", "1")
    with pytest.raises(NotReadyError, match="out of date"):
        sample_project.build()


def test_unused_build_directories_and_artifacts_are_collected(sample_project, context):
    sample_project.build()
    (build_directory,) = sample_project.root.glob("target/rgpu/build/*/")
    artifacts = CacheStore(context).get_directory(CacheKind.ARTIFACTS)
    package_directory = artifacts / os.urandom(5).hex() / "package-1.0.0"
    ages = {
        build_directory.with_name("0" * 10): 31,
        build_directory.with_name("1" * 10): 29,
        package_directory / ("0" * 16): 31,
        package_directory / ("1" * 16): 29,
    }
    for path, days in (ages | {build_directory: 31}).items():
        write_files(path, {"file": ""})
        os.utime(path, (time.time() - days * 24 * 3600,) * 2)
    for directory in (artifacts, build_directory.parent):
        os.utime(directory / ".collected", OLD_TIMESTAMPS)
    sample_project.write_file("common/src/lib.rs", create_library_source(1002))
    sample_project.build()
    assert {path for path in ages if path.exists()} == {path for path, days in ages.items() if days < 30}
    assert sample_project.is_fresh()
    shutil.rmtree(package_directory.parent)


def test_nul_character_in_a_comment_is_reported_at_its_line(sample_project):
    sample_project.write_file("gpu/src/lib.rs", create_shader_source(1001) + "// a\0 more text than fits in a word\n")
    (error,) = sample_project.expect_failure().diagnostics
    assert ("NUL" in error.message, error.location.line) == (True, 8)
    assert not list(sample_project.root.glob("rustc-ice-*"))


def test_vendored_sources_need_no_packages_of_the_standard_library(project):
    """The crate omits spirv-std, which takes 20 s to compile from a new location."""
    handler = "#[panic_handler] fn handle_panic(_: &core::panic::PanicInfo) -> ! { loop {} }"
    project.add_crate("gpu", f"#![no_std]\ncfg_if::cfg_if! {{ if #[cfg(all())] {{ {handler} }} }}", 'cfg-if = "1"\n')
    project.update_lockfile()
    project.write_file("../.cargo/config.toml", project.run_cargo("vendor").stdout.decode())
    project.build()
    assert project.compiled_packages == {"cfg-if", "gpu"}
    assert project.is_fresh()


def test_macro_that_reads_a_file_is_rerun_unless_it_declares_it(sample_project):
    macro = """#[proc_macro]
    pub fn value(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../value.txt");
        format!("{{ DECLARATION {} }}", std::fs::read_to_string(path).unwrap()).parse().unwrap()
    }"""
    sample_project.add_crate("common", create_library_source("macros::value!()"), format_path_dependencies("macros"))
    for declaration in ("", "let _ = include_str!({path:?});"):
        sample_project.add_crate("macros", macro.replace("DECLARATION", declaration), "", "[lib]\nproc-macro = true")
        for value in (1002, 1003):
            sample_project.write_file("../value.txt", str(value))
            assert read_markers(sample_project.build()) == {value}
        assert sample_project.is_fresh() == bool(declaration)
