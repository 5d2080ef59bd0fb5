"""The documents and files that need the rust-gpu compiler."""

import json
from pathlib import Path

import pytest

from rgpu_core import BuildError, Job, Overrides, Workbench
from tests.contract.helpers import TOOLCHAIN, assert_golden_json, compare_golden_file, replace_text, run_json

pytestmark = pytest.mark.compiler
# These values depend on the compiler build and on the versions of spirv-std's dependencies.
CODE_GENERATION_KEYS = ("bytes", "id", "interface_ids")


def run_with_toolchain(*arguments, **options):
    return run_json("--toolchain", TOOLCHAIN, *arguments, **options)


@pytest.fixture
def invalid_rust_workspace(rust_workspace):
    source = rust_workspace / "shaders/src/lib.rs"
    replace_text(source, "id.x as usize", "undeclared")
    yield rust_workspace
    replace_text(source, "undeclared", "id.x as usize")


def test_build(rust_workspace):
    document = run_with_toolchain("build", "--multimodule", cwd=rust_workspace)
    assert_golden_json("rust-build", document, rust_workspace, CODE_GENERATION_KEYS)


def test_manifest(rust_workspace):
    compare_golden_file("rust-manifest.json", (rust_workspace / "out/manifest.json").read_text(encoding="utf-8"))


def test_output_record(rust_workspace):
    record = json.loads((rust_workspace / "out/rgpu.json").read_bytes())
    assert_golden_json("rust-output-record", record, rust_workspace, (*CODE_GENERATION_KEYS, "shaders.spv"))


@pytest.mark.parametrize("command", ["check", "clippy"])
def test_check_reports_warnings(rust_workspace, command):
    assert_golden_json("rust-check", run_with_toolchain(command, cwd=rust_workspace), rust_workspace)


def test_type_error_exits_1(invalid_rust_workspace):
    document = run_with_toolchain("check", cwd=invalid_rust_workspace, exit_code=1)
    assert_golden_json("rust-check-failure", document, invalid_rust_workspace)


@pytest.mark.parametrize("arguments", [(), ("--rust-gpu", "0.11.0")], ids=["workspace", "release"])
def test_install(rust_workspace, arguments):
    document = run_with_toolchain("install", *arguments, cwd=rust_workspace)
    assert Path(document["compilers"][0]["backend"]).is_file()
    assert_golden_json("rust-install", document, rust_workspace, ["backend"])


def test_workbench_check_and_install(rust_workspace):
    workbench = Workbench(rust_workspace, toolchain=TOOLCHAIN)
    (warning,) = workbench.check(["shaders"], ["default"], Overrides(), clippy=False)
    assert (warning.level, warning.code) == ("warning", "unused_variables")
    assert len(workbench.install(["shaders"], Job())) == 1


def test_workbench_check_raises_build_error(invalid_rust_workspace):
    with pytest.raises(BuildError) as raised:
        Workbench(invalid_rust_workspace, toolchain=TOOLCHAIN).check()
    assert "E0425" in [diagnostic.code for diagnostic in raised.value.diagnostics]


def test_capability_use_has_a_call_chain(rust_workspace):
    (build,) = Workbench(rust_workspace, toolchain=TOOLCHAIN).build(write=False).variants
    (use,) = (use for use in build.needs if use.name == "Int64")
    assert use.entry_point == "hash_values"
    assert Path(use.location.file).is_relative_to(rust_workspace)
    assert use.chain[0].function.endswith("hash_values")
