import subprocess
from pathlib import Path

import pytest

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import InputError
from rgpu_core.workspace.cargo_config import find_target_directory
from rgpu_core.workspace.paths import join_normalized
from tests.support import write_files
from tests.workspace.helpers import (
    PROGRAM,
    SHADER_SOURCE,
    create_crate_files,
    format_build_script,
    format_dependencies,
    format_manifest,
    get_roles,
    list_default_build,
    scan_directory,
    scan_files,
)


@pytest.mark.parametrize("start", [".", "shaders", "shaders/src", "common/Cargo.toml"])
def test_scan_is_independent_of_start_directory(demo, start):
    assert scan_directory(demo / start) == scan_directory(demo)


def test_search_descends_if_no_manifest_is_above(tmp_path):
    workspace = scan_files(tmp_path, create_crate_files("code/rust", lib=SHADER_SOURCE, name="only"), manifest=None)
    assert (workspace.root, list_default_build(workspace)) == (tmp_path / "code/rust", ["only"])


def test_sibling_workspaces_are_listed(tmp_path):
    workspace = scan_files(
        tmp_path, create_crate_files("gpu", lib=SHADER_SOURCE), create_crate_files("app", main=PROGRAM), manifest=None
    )
    assert workspace.root == tmp_path
    assert workspace.workspace_roots == (tmp_path / "app", tmp_path / "gpu")


def test_missing_manifest_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"no Cargo\.toml in"):
        scan_directory(tmp_path)


def test_excluded_and_nested_crates_are_built_only_if_referenced(tmp_path):
    workspace = scan_files(
        tmp_path,
        create_crate_files(
            "app",
            format_dependencies("referenced", "excluded"),
            main=PROGRAM,
            build=format_build_script("../referenced"),
        ),
        create_crate_files("referenced", lib=SHADER_SOURCE),
        create_crate_files("excluded", lib=SHADER_SOURCE),
        {"examples/Cargo.toml": '[workspace]\nmembers = ["nested"]'},
        create_crate_files("examples/nested", lib=SHADER_SOURCE),
        manifest='[workspace]\nmembers = ["app"]\nexclude = ["referenced", "excluded"]',
    )
    assert list_default_build(workspace) == ["referenced"]
    assert {crate.name: crate.workspace_root for crate in workspace.crates} == {
        "app": tmp_path,
        "referenced": tmp_path / "referenced",
        "excluded": tmp_path / "excluded",
        "nested": tmp_path / "examples",
    }
    assert scan_directory(tmp_path / "referenced").crates == (workspace.get_crate("referenced"),)
    assert list_default_build(scan_directory(tmp_path / "excluded")) == ["excluded"]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("[package", "not valid TOML"),
        ("", "neither [package] nor [workspace]"),
        ("[package]\nversion = '1.0.0'", "name"),
        (format_manifest(""), "name"),
        (format_manifest("invalid", "[dependencies]\nx.workspace = true"), "[workspace.dependencies] does not list it"),
        (format_manifest("invalid", "[dependencies]\nx = 1"), "dependency `x`"),
        (format_manifest("invalid", "[target.'cfg(any(unix)'.dependencies]\nx = '1'"), "invalid cfg expression"),
        (format_manifest("invalid", "[features]\nx = 'y'"), "features"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=range(9),
)
def test_invalid_member_fails_only_its_crate(tmp_path, manifest, message):
    workspace = scan_files(
        tmp_path,
        create_crate_files("valid", format_dependencies("invalid"), lib=SHADER_SOURCE),
        {"invalid/Cargo.toml": manifest},
    )
    assert get_roles(workspace) == {"invalid": "", "valid": "shader"}
    assert str(tmp_path / "invalid" / "Cargo.toml") in workspace.get_crate("invalid").error
    assert workspace.get_crate("invalid").failure.location.file == str(tmp_path / "invalid" / "Cargo.toml")
    assert message in workspace.get_crate("invalid").error
    assert scan_directory(tmp_path / "invalid") == workspace


def test_default_build_includes_invalid_crate_referenced_by_builder(tmp_path):
    app = create_crate_files("app", main=PROGRAM, build=format_build_script("../invalid"))
    assert list_default_build(scan_files(tmp_path, app, {"invalid/Cargo.toml": "[package"})) == ["invalid"]


def test_missing_submodule_fails_only_its_crate(tmp_path):
    workspace = scan_files(
        tmp_path, create_crate_files("valid", lib=SHADER_SOURCE), manifest='[workspace]\nmembers = ["valid", "missing"]'
    )
    assert "submodule" in workspace.get_crate("missing").error
    assert list_default_build(workspace) == ["valid"]


def test_invalid_root_manifest_raises_input_error(tmp_path):
    write_files(tmp_path, {"Cargo.toml": "[workspace]\nmembers = 1", **create_crate_files("valid", lib=SHADER_SOURCE)})
    with pytest.raises(InputError, match=r"Cargo\.toml: `workspace\.members` must be a list"):
        scan_directory(tmp_path / "valid")


def test_scan_starts_no_process_and_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    files = create_crate_files(
        "gpu", '[dependencies]\nspirv-std = { git = "https://example.invalid/x" }', lib=SHADER_SOURCE, build=PROGRAM
    )
    write_files(tmp_path, {".cargo/config.toml": '[build]\ntarget = "spirv-unknown-vulkan1.2"', **files})
    original_paths = sorted(tmp_path.rglob("*"))
    assert get_roles(scan_directory(tmp_path)) == {"gpu": "shader"}
    assert sorted(tmp_path.rglob("*")) == original_paths


def test_build_output_vendored_crates_and_hidden_directories_are_skipped(tmp_path):
    skipped_paths = (
        create_crate_files(directory, lib=SHADER_SOURCE)
        for directory in ("target/package/a", "vendor/b", ".git/c", "out/d")
    )
    markers = {"vendor/b/.cargo-checksum.json": "{}", "out/CACHEDIR.TAG": ""}
    assert get_roles(
        scan_files(tmp_path, create_crate_files("ünï cödé", lib=SHADER_SOURCE, name="gpu"), *skipped_paths, markers)
    ) == {"gpu": "shader"}


def test_get_crate_accepts_normalized_name_or_directory(tmp_path):
    workspace = scan_files(tmp_path, create_crate_files("gpu", lib=SHADER_SOURCE, name="my-kernels"))
    assert workspace.get_crate("My_Kernels") == workspace.get_crate("gpu") == workspace.crates[0]
    with pytest.raises(InputError) as raised:
        workspace.get_crate("my-kernel")
    assert raised.value.hint == "did you mean `my-kernels`?"


def test_symlinked_member_is_listed_once(tmp_path):
    (tmp_path / "gpu").symlink_to("real/gpu")
    workspace = scan_files(
        tmp_path, create_crate_files("real/gpu", lib=SHADER_SOURCE, name="k"), manifest='[workspace]\nmembers = ["gpu"]'
    )
    assert workspace.crates == (workspace.get_crate(str(tmp_path / "gpu")),) == (workspace.get_crate("real/gpu"),)


def test_join_normalized_accepts_file_system_root():
    assert join_normalized(Path("/"), "shaders") == Path("/shaders")


def test_target_directory_follows_cargo_precedence(tmp_path, monkeypatch):
    for name in ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
    root = tmp_path / "outer" / "root"
    assert find_target_directory(root, read_context()) == root / "target"
    write_files(tmp_path, {"home/config.toml": 'build.target-dir = "user-target"'})
    assert find_target_directory(root, read_context()) == tmp_path / "user-target"
    write_files(tmp_path, {"outer/.cargo/config.toml": '[build]\ntarget-dir = "built"'})
    assert find_target_directory(root, read_context()) == tmp_path / "outer" / "built"
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "from-environment"))
    assert find_target_directory(root, read_context()) == tmp_path / "from-environment"
