"""The files in the output directory: `rgpu.json`, `manifest.json` and the Rust bindings."""

import json
import shutil

from tests.contract.helpers import (
    GOLDEN_DIRECTORY,
    assert_golden_json,
    assert_golden_rust,
    compare_golden_file,
    run_command,
)


def test_directory_layout(built_workspace):
    output_directory = built_workspace / "out"
    files = sorted(path.relative_to(output_directory).as_posix() for path in output_directory.rglob("*.*"))
    assert_golden_json("output-files", files, built_workspace)


def test_output_record(built_workspace):
    """The record holds the digest of every output file, so this also pins the bytes of the modules."""
    record = json.loads((built_workspace / "out/rgpu.json").read_bytes())
    compare_golden_file("output-record.json", record)


def test_released_output_record_identifies_stale_files(built_workspace, glsl_workspace):
    output_directory = shutil.copytree(built_workspace / "out", glsl_workspace / "out")
    shutil.copy(GOLDEN_DIRECTORY / "output-record.json", output_directory / "rgpu.json")
    (glsl_workspace / "shaders/blit.frag").unlink()
    run_command("build", "-o", "out", cwd=glsl_workspace)
    assert {path.name for path in output_directory.rglob("*.spv")} == {"scale.comp.spv"}


def test_multimodule_link_record(compute_module, tmp_path):
    shutil.copy(compute_module, tmp_path / "input.spv")
    run_command("link", "input.spv", "-o", "split", "--multimodule", cwd=tmp_path)
    compare_golden_file("link-record.json", json.loads((tmp_path / "split/rgpu.json").read_bytes()))


def test_manifest(built_workspace):
    compare_golden_file("manifest.json", (built_workspace / "out/mobile/manifest.json").read_text(encoding="utf-8"))


def test_bindings(built_workspace):
    assert_golden_rust("bindings", (built_workspace / "out/shaders.rs").read_text(encoding="utf-8"))


def test_build_script_mode_writes_bindings_and_cargo_directives(glsl_workspace, tmp_path):
    (output_directory := tmp_path / "cargo-out").mkdir()
    stdout = run_command("build", "--yes", "--build-script", cwd=glsl_workspace, env={"OUT_DIR": str(output_directory)})
    assert all(line.startswith("cargo:") for line in stdout.splitlines())
    assert f"cargo:rerun-if-changed={glsl_workspace / 'Cargo.toml'}" in stdout.splitlines()
    assert_golden_rust("bindings", (output_directory / "shaders.rs").read_text(encoding="utf-8"))
