"""Exit codes, and the JSON document of a failure."""

from pathlib import Path

import pytest

from tests.contract.helpers import assert_golden_json, replace_text, run_command, run_json

INVALID_CRATE_MANIFEST = """
[package]
name = "invalid"
version = "0.1.0"
metadata.rgpu = { rules = ["glsl"], sources = ["*.comp"] }
"""


@pytest.mark.parametrize(
    "arguments",
    [
        "no-such-command",
        "build --no-such-flag",
        "build --target vulkan9.9",
        "build --variant missing",
        "build -p missing",
        "inspect missing.spv",
        "inspect Cargo.toml",
        "link Cargo.toml -o linked.spv",
        "diff desktop",
    ],
)
def test_invalid_input_exits_2(glsl_workspace, arguments):
    assert_golden_json("failure", run_json(*arguments.split(), cwd=glsl_workspace, exit_code=2), glsl_workspace)


def test_unknown_setting_exits_2_with_empty_stdout(glsl_workspace):
    replace_text(glsl_workspace / "Cargo.toml", "polyfills", "no-such-key")
    assert run_command("build", cwd=glsl_workspace, exit_code=2) == ""


def test_missing_tool_without_consent_exits_3(glsl_workspace, tmp_path):
    document = run_json("build", cwd=glsl_workspace, env={"RGPU_CACHE_DIR": str(tmp_path / "cache")}, exit_code=3)
    assert_golden_json("failure", document, glsl_workspace)


def test_compile_error_exits_1(glsl_workspace):
    replace_text(glsl_workspace / "shaders/blit.frag", "texture(textures[1], uv)", "undeclared")
    document = run_json("build", "--yes", "--variant", "desktop", cwd=glsl_workspace, exit_code=1)
    assert_golden_json("failure-compile", document, glsl_workspace)


def test_disallowed_capability_exits_1_with_fixes(glsl_workspace):
    replace_text(glsl_workspace / "Cargo.toml", 'capabilities = ["Int64"]', "")
    document = run_json("build", "--yes", cwd=glsl_workspace, exit_code=1)
    assert_golden_json("failure-capability", document, glsl_workspace)


def test_exceeded_size_limit_exits_1(glsl_workspace):
    document = run_json("build", "--yes", "--variant", "mobile", "--max-bytes", "100", cwd=glsl_workspace, exit_code=1)
    assert_golden_json("failure-max-bytes", document, glsl_workspace)


def test_failure_document_lists_the_modules_of_other_crates(glsl_workspace):
    replace_text(glsl_workspace / "Cargo.toml", "[workspace]", '[workspace]\nmembers = ["invalid"]')
    (crate_directory := glsl_workspace / "invalid").mkdir()
    (crate_directory / "Cargo.toml").write_text(INVALID_CRATE_MANIFEST)
    (crate_directory / "invalid.comp").write_text("#version 460\nvoid main() { undeclared; }\n")
    document = run_json("build", "--yes", cwd=glsl_workspace, exit_code=1)
    assert {diagnostic["crate"] for diagnostic in document["diagnostics"]} == {"invalid"}
    assert [(module["crate"], Path(module["path"]).is_file()) for module in document["modules"]] == [
        ("kernels", True)
    ] * 4
