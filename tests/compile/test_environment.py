"""Isolation of the GPU build from the variables and configuration of CPU builds."""

import pytest
from msgspec.structs import replace

from rgpu_core.base.context import read_context
from rgpu_core.workspace.cargo_config import find_target_directory
from tests.compile.helpers import SPIRV_STD, WORKSPACE, create_library_source, create_shader_source, read_markers
from tests.support import COMMAND_PATH, TOOLCHAIN, write_files

pytestmark = pytest.mark.compiler

CFG_DEPENDENT_LIBRARY = create_library_source("if cfg!(leaked) { 1002 } else { 1001 }")


def test_cpu_build_variables_are_ignored_and_logged(sample_project, monkeypatch):
    sample_project.write_file("common/src/lib.rs", CFG_DEPENDENT_LIBRARY)
    request = sample_project.create_request()
    variables = {
        "CARGO_BUILD_TARGET": "wasm32-unknown-unknown",
        "RUSTC": "missing-rustc",
        "RUSTC_WRAPPER": "missing-wrapper",
        "RUSTC_WORKSPACE_WRAPPER": "missing-clippy",
        "RUSTFLAGS": "--cfg leaked",
        "CARGO_ENCODED_RUSTFLAGS": "--cfg=leaked",
        "RUSTUP_TOOLCHAIN": "missing",
        "CLIPPY_ARGS": "-Dwarnings",
        "CARGO_PROFILE_RELEASE_OPT_LEVEL": "1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    (base_module,) = sample_project.compile_units(replace(request, context=read_context()))
    assert (read_markers(base_module), base_module.opt_level) == ({1001}, "3")
    assert all(name in sample_project.log for name in variables)


def test_cpu_build_config_is_ignored_except_target_dir(sample_project):
    sample_project.write_file("common/src/lib.rs", CFG_DEPENDENT_LIBRARY)
    config = """
        [build]
        target = "wasm32-unknown-unknown"
        target-dir = "custom-target"
        build-dir = "ignored-build-dir"
        rustc = "missing-rustc"
        rustc-wrapper = "missing-wrapper"
        rustc-workspace-wrapper = "missing-clippy"
        rustflags = ["--cfg", "leaked"]
        incremental = true
        [target.'cfg(all())']
        rustflags = ["--cfg", "leaked"]
        [unstable]
        build-std = ["std"]
        [term]
        verbose = true
        color = "always"
    """
    profile = '[profile.release]\npanic = "abort"\nlto = true\ncodegen-units = 4\n'
    write_files(sample_project.root, {".cargo/config.toml": config, "Cargo.toml": WORKSPACE + profile})
    assert read_markers(sample_project.build()) == {1001}
    assert sample_project.compiled_packages == {"common", "gpu"}
    assert {path.name for path in sample_project.root.iterdir()} == {
        ".cargo",
        "Cargo.lock",
        "Cargo.toml",
        "crates",
        "custom-target",
    }
    assert {path.name for path in (sample_project.root / "custom-target").iterdir()} == {"rgpu", "CACHEDIR.TAG"}
    assert "build.rustc-wrapper" in sample_project.log


def test_rustgpu_variables_are_applied(sample_project, monkeypatch):
    source = create_shader_source('const { if cfg!(feature = "extra") { 1002 } else { 1001 } }')
    sample_project.add_crate("gpu", source, SPIRV_STD, "[features]\nextra = []\n")
    assert read_markers(sample_project.build()) == {1001}
    monkeypatch.setenv("RUSTGPU_CARGOFLAGS", "--features extra")
    assert read_markers(sample_project.build()) == {1002}
    monkeypatch.setenv("RUSTGPU_CODEGEN_ARGS", "--disassemble")
    sample_project.build()
    assert "OpEntryPoint GLCompute" in sample_project.log


def test_inherited_variables_are_not_written_to_disk(sample_project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2-hunter2")
    base_module = sample_project.build()
    target_directory = find_target_directory(sample_project.root, read_context())
    records = [
        *target_directory.rglob("*.rgpu"),
        *target_directory.rglob("*.json"),
        *target_directory.rglob("records/*"),
    ]
    assert len(records) > 10
    assert not any(b"hunter2" in path.read_bytes() for path in (*records, *base_module.path.parent.iterdir()))


NESTED_BUILD_SCRIPT = f"""fn main() {{
    let out = std::env::var("OUT_DIR").unwrap();
    let arguments = ["build", "-p", "gpu", "--yes", "--toolchain", r"{TOOLCHAIN}", "-o", &out];
    assert!(std::process::Command::new(r"{COMMAND_PATH}").args(arguments).status().unwrap().success());
}}"""


def test_host_build_script_can_start_a_build_in_the_same_target_directory(sample_project):
    sample_project.add_crate("host", "", build=NESTED_BUILD_SCRIPT)
    sample_project.update_lockfile()
    result = sample_project.run_cargo("check", "--package=host")
    assert result.returncode == 0, result.stderr.decode()
    assert list(sample_project.root.glob("target/debug/build/host*/**/out/gpu.spv"))


def test_recursive_build_from_a_build_script_fails_without_deadlock(sample_project):
    sample_project.write_file("gpu/build.rs", NESTED_BUILD_SCRIPT)
    assert "return early" in sample_project.expect_failure().message


def test_variable_precedence_matches_cargo(sample_project, monkeypatch):
    """The shell overrides `[env]` unless it sets `force`, and a build script overrides both."""
    config = '[env]\nDEFAULTED = "1"\nFORCED = { value = "1", force = true }\n'
    write_files(sample_project.root, {".cargo/config.toml": config})
    sample_project.write_file("gpu/build.rs", 'fn main() { println!("cargo:rustc-env=SCRIPTED=1"); }')
    digits = '100 * env!("DEFAULTED").len() + 10 * env!("FORCED").len() + env!("SCRIPTED").len()'
    sample_project.write_file("gpu/src/lib.rs", create_shader_source(f"const {{ 1000 + ({digits}) as u32 }}"))
    steps = [
        ("DEFAULTED", "123", 1311),
        ("DEFAULTED", None, 1111),
        ("DEFAULTED", "12", 1211),
        *((name, value, 1211) for name in ("FORCED", "SCRIPTED") for value in ("1", "123")),
    ]
    for name, value, expected in steps:
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
        assert read_markers(sample_project.build()) == {expected}, (name, value)
