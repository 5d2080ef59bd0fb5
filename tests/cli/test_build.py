"""`scan`, `build`, `link` and `inspect` on the demo workspace."""

import json
from pathlib import Path

import pytest

from tests.support import TOOLCHAIN, assert_valid_module, requires_main_release, run_command, snapshot_directory

ENTRY_POINTS = {"spawn", "advance", "sum_energy", "draw::vertex", "draw::fragment"}


def test_scan_finds_the_workspace_from_a_subdirectory(cli, demo):
    crates = cli("scan", "--json", cwd=demo / "common/src").document["crates"]
    assert {crate["name"]: crate["roles"] for crate in crates} == {
        "common": ["shared"],
        "host": ["cpu"],
        "shaders": ["shader"],
    }
    assert all(crate["evidence"] and Path(crate["path"]).is_absolute() for crate in crates)
    assert {entry["name"] for crate in crates for entry in crate["entry_points"]} == ENTRY_POINTS


def test_demo_builds_without_rust(cli, demo, tools):
    result = cli(
        "-C", demo, "build", "--json", "--target", "vulkan1.3", env={"PATH": "", "CARGO_HOME": str(demo / "no")}
    )
    assert result.returncode == 0, result.stderr
    (module,) = result.document["modules"]
    path = Path(module["path"])
    assert path == demo / "target/rgpu/out/shaders.spv"
    assert (module["crate"], module["variant"], module["target"]) == ("shaders", "default", "vulkan1.3")
    assert module["bytes"] == path.stat().st_size
    assert_valid_module(tools, path.read_bytes(), "vulkan1.3")
    entries = {entry["name"]: entry for entry in module["entry_points"]}
    assert set(entries) == ENTRY_POINTS
    assert [name for name, entry in entries.items() if "Int64" in entry["capabilities"]] == ["spawn"]
    assert entries["advance"]["workgroup_size"] == [64, 1, 1]
    assert [
        (binding["binding"], binding["name"], binding["descriptor_type"]) for binding in entries["advance"]["bindings"]
    ] == [
        (0, "frame", "UNIFORM_BUFFER"),
        (1, "particles", "STORAGE_BUFFER"),
    ]


def test_disallowed_capability_reports_the_source_line(cli, demo, tools):
    result = cli("-C", demo, "build", "--json", "--capability", "Int8")
    assert result.returncode == 1
    (diagnostic,) = result.document["diagnostics"]
    assert "Int64" in diagnostic["message"]
    assert Path(diagnostic["file"]) == demo / "common/src/lib.rs"
    assert "u64" in Path(diagnostic["file"]).read_text().splitlines()[diagnostic["line"] - 1]
    assert f"lib.rs:{diagnostic['line']}" in result.stderr
    assert cli("-C", demo, "build", "--capability", "auto").returncode == 0


def test_link_and_inspect_a_built_module(cli, demo, tools):
    assert cli("build", "-o", "out", cwd=demo).returncode == 0
    arguments = ["-o", "draw.spv", "--target", "vulkan1.1", "--entry-point", "draw::*", "--json"]
    link_document = cli("link", "out/shaders.spv", *arguments, cwd=demo).document
    assert_valid_module(tools, (demo / "draw.spv").read_bytes(), "vulkan1.1")
    inspect_document = cli("inspect", "draw.spv", "--json", cwd=demo).document
    for module in (link_document, inspect_document):
        assert module["path"] == str(demo / "draw.spv")
        assert module["target"] == "vulkan1.1"
        assert "Int64" not in module["capabilities"]
        assert {entry["execution_model"] for entry in module["entry_points"]} == {"Vertex", "Fragment"}


@pytest.mark.compiler
@requires_main_release
def test_compile_neither_modifies_nor_embeds_source_files(cli, demo, tools):
    source = demo / "shaders/src/lib.rs"
    source.write_text(source.read_text().replace("pub fn advance(", "pub fn step("))
    original_files = snapshot_directory(demo)
    result = cli("-C", demo, "build", "--json", "--yes", "--toolchain", TOOLCHAIN)
    assert result.returncode == 0, result.stderr
    assert snapshot_directory(demo) == original_files
    module = Path(result.document["modules"][0]["path"]).read_bytes()
    assert_valid_module(tools, module)
    for source_text in (str(demo), ".rs", "wrapping_mul", "particles"):
        assert source_text.encode() not in module
    manifest = json.loads((demo / "target/rgpu/out/manifest.json").read_text())
    assert {row["entry_point"] for row in manifest} == ENTRY_POINTS - {"advance"} | {"step"}

    output = snapshot_directory(demo / "target/rgpu/out")
    source.write_text(source.read_text() + "pub fn type_error() -> u32 { 1.5 }\n")
    result = cli("-C", demo, "build", "--json", "--toolchain", TOOLCHAIN)
    assert result.returncode == 1
    assert "error[E0308]" in result.stderr
    error = next(diagnostic for diagnostic in result.document["diagnostics"] if diagnostic["code"] == "E0308")
    assert (error["file"], error["line"]) == (str(source), len(source.read_text().splitlines()))
    assert snapshot_directory(demo / "target/rgpu/out") == output


@pytest.mark.parametrize("flag", ["--locked", "--frozen"])
def test_locked_does_not_create_a_lockfile(demo, flag):
    (demo / "Cargo.lock").unlink()
    result = run_command("build", flag, cwd=demo)
    assert result.returncode
    assert "Cargo.lock does not exist" in result.stderr
    assert not (demo / "Cargo.lock").exists()


@pytest.mark.parametrize("flag", ["--offline", "--frozen"])
def test_offline_downloads_no_tool(demo, tmp_path, flag):
    result = run_command("build", "--yes", flag, cwd=demo, env={"RGPU_CACHE_DIR": str(tmp_path / "empty")})
    assert result.returncode
    assert "the network is disabled" in result.stderr
