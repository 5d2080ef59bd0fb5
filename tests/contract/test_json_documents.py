"""The `--json` documents of the commands that need no Rust compiler."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.contract.helpers import COMMAND, assert_golden_json, copy_fixture, replace_text, run_command, run_json

DEVICE_OPTIONS = ("--device", "webgpu", "--device", "desktop")
VERIFY_OPTIONS = ("--yes", "--gpu", "lavapipe", "--runs", "2", "--elements", "64")
TIMING_KEYS = ("seconds", "median_seconds")


def assert_golden_verification(name, document, root):
    device = document.pop("device")
    assert_golden_json("verify-device", device, root, ("name", "vulkan_version", "driver"))
    assert_golden_json(name, document, root, TIMING_KEYS)


def test_scan(tmp_path):
    root = copy_fixture("rust", tmp_path)
    (root / "stray.frag").write_text("#version 460\nvoid main() {}\n")
    assert_golden_json("scan", run_json("-C", root, "scan", cwd=tmp_path), root, ["text"])


def test_scan_reports_an_invalid_manifest_on_its_crate(tmp_path):
    root = copy_fixture("rust", tmp_path)
    (root / "host/Cargo.toml").write_text("[package\n")
    (crate,) = (crate for crate in run_json("scan", cwd=root)["crates"] if crate["error"])
    assert_golden_json("scan-invalid-crate", crate, root)


def test_build(glsl_workspace):
    assert_golden_json("build", run_json("build", "--yes", cwd=glsl_workspace), glsl_workspace)


def test_watch_prints_one_line_per_build_and_exits_130_on_sigterm(glsl_workspace):
    argv = [COMMAND, "build", "--yes", "--watch", "--json"]
    with subprocess.Popen(argv, cwd=glsl_workspace, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        try:
            document = json.loads(process.stdout.readline())
        finally:
            process.send_signal(signal.SIGTERM)
        failure = json.loads(process.stdout.read())
    assert process.returncode == 130
    assert_golden_json("build", document, glsl_workspace)
    assert isinstance(failure["error"], str)


def test_link(compute_module, tmp_path):
    options = ("--target", "vulkan1.1", "--polyfill", "int64")
    document = run_json("link", compute_module, "-o", "linked.spv", *options, cwd=tmp_path)
    assert_golden_json("link", document, tmp_path)
    assert (tmp_path / "linked.spv").stat().st_size == document["bytes"]


def test_link_multimodule(compute_module, tmp_path):
    document = run_json("link", compute_module, "-o", "split", "--multimodule", "--no-optimise", cwd=tmp_path)
    assert_golden_json("link-multimodule", document, tmp_path)


def test_inspect_file(built_workspace, compute_module):
    document = run_json("inspect", compute_module, *DEVICE_OPTIONS, cwd=built_workspace)
    assert_golden_json("inspect-file", document, built_workspace)


def test_inspect_variant_with_several_modules(built_workspace):
    document = run_json("inspect", "mobile", *DEVICE_OPTIONS, cwd=built_workspace)
    assert_golden_json("inspect-variant", document, built_workspace)


def test_disassemble_file(built_workspace):
    document = run_json("inspect", "out/desktop/blit.frag.spv", "--disassemble", cwd=built_workspace)
    assert_golden_json("disassemble-file", document, built_workspace)


def test_disassemble_variant(glsl_workspace):
    (glsl_workspace / "shaders/scale.comp").unlink()
    document = run_json("inspect", "mobile", "--disassemble", "--yes", cwd=glsl_workspace)
    assert_golden_json("disassemble-variant", document, glsl_workspace)


def test_diff_variants(built_workspace):
    assert_golden_json("diff-variants", run_json("diff", "mobile", "desktop", cwd=built_workspace), built_workspace)


def test_diff_files(built_workspace):
    document = run_json("diff", "out/desktop/scale.comp.spv", "out/mobile/scale.comp.spv", cwd=built_workspace)
    assert_golden_json("diff-files", document, built_workspace)


def test_verify_equal_variants(built_workspace):
    document = run_json("verify", *VERIFY_OPTIONS, cwd=built_workspace)
    assert_golden_verification("verify-equal", document, built_workspace)


def test_verify_different_files_exits_1(glsl_workspace, compute_module):
    replace_text(glsl_workspace / "shaders/scale.comp", "+ BIAS;", "+ BIAS + 1;")
    run_command("build", "--variant", "desktop", "-o", "out", cwd=glsl_workspace)
    (glsl_workspace / "reference.spv").write_bytes(compute_module.read_bytes())
    document = run_json(
        "verify", "reference.spv", "out/scale.comp.spv", *VERIFY_OPTIONS, cwd=glsl_workspace, exit_code=1
    )
    assert_golden_verification("verify-different", document, glsl_workspace)


def test_doctor(built_workspace):
    checks = {check["name"]: check for check in run_json("doctor", cwd=built_workspace)["checks"]}
    assert_golden_json("doctor", [checks["cache"], checks["spirv-tools"]], built_workspace)


def test_doctor_with_a_missing_toolchain_exits_3(tmp_path):
    root = copy_fixture("rust", tmp_path)
    (tmp_path / "rustup").mkdir()
    document = run_json("doctor", cwd=root, env={"RUSTUP_HOME": str(tmp_path / "rustup")}, exit_code=3)
    document["checks"] = [check for check in document["checks"] if check["name"] == "toolchain"]
    assert_golden_json("doctor-missing-toolchain", document, root)


def test_cache_list_and_prune(glsl_workspace, tmp_path):
    options = {"cwd": glsl_workspace, "env": {"RGPU_CACHE_DIR": str(tmp_path / "cache")}}
    assert_golden_json("cache-empty", run_json("cache", **options), tmp_path)
    run_command("build", "--yes", **options)
    for arguments, key in ((["list"], "entries"), (["prune", "variants"], "removed")):
        document = run_json("cache", *arguments, **options)
        assert document["path"] == str(tmp_path / "cache")
        assert document["bytes"] == sum(entry["bytes"] for entry in document[key]) > 0
        (entry,) = (entry for entry in document[key] if entry["kind"] == "variants")
        assert Path(entry["path"]).is_relative_to(tmp_path / "cache")
        assert_golden_json("cache-entry", entry, tmp_path, ("path", "entries", "bytes", "last_used"))
    kinds = {entry["kind"] for entry in run_json("cache", **options)["entries"]}
    assert "tools" in kinds
    assert "variants" not in kinds


def test_cache_prune_accepts_every_released_kind(tmp_path):
    kinds = ["backends", "tools", "backend-builds", "seeds", "masters", "variants", "history", "entry-points"]
    kinds += ["devices", "aids", "target-specs", "probes"]
    document = run_json("cache", "prune", *kinds, cwd=tmp_path, env={"RGPU_CACHE_DIR": str(tmp_path / "cache")})
    assert document["removed"] == []


def test_demo(tmp_path):
    assert run_json("demo", cwd=tmp_path)["path"] == str(tmp_path / "rgpu-demo")
    assert (tmp_path / "rgpu-demo/Cargo.toml").is_file()


@pytest.mark.parametrize("kind", ["compute", "graphics"])
def test_new(tmp_path, kind):
    document = run_json("new", "sample", "--kind", kind, cwd=tmp_path)
    files = document.pop("files")
    assert str(tmp_path / "sample/Cargo.toml") in files
    assert all(Path(file).is_file() for file in files)
    assert_golden_json("new", document, tmp_path, ["spirv_std"])
