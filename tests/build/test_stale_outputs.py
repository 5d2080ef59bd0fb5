"""Outputs must never be stale with respect to their inputs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from msgspec import structs

from rgpu_core import InputError, Job, Overrides, Workbench
from rgpu_core.build import pipeline
from rgpu_core.build.module_files import link_file
from rgpu_core.events import Logged, PassFinished
from tests.support import TOOLCHAIN, append_text, requires_main_release, snapshot_directory, write_files

PROFILE = {
    "capabilities": {"all": {"features": {"VkPhysicalDeviceFeatures": {"shaderInt64": True}}}},
    "profiles": {"VP_mine": {"api-version": "1.2.0", "capabilities": ["all"]}},
}
FAST_OVERRIDES = Overrides(entry_points=("draw::fragment",), optimise=False)
BUILD_SCRIPT = """
fn main() {
    spirv_builder::SpirvBuilder::new("../shaders", "spirv-unknown-vulkan1.1").build().unwrap();
}
"""


def replace_text(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def collect_directives(demo, **overrides):
    result, lines = Workbench(demo).build_for_cargo(demo / "target/script", overrides=Overrides(**overrides))
    assert result.ok
    return lines


def test_output_contains_no_absolute_path(demo, tools):
    output_directory = demo / "assets"
    Workbench(demo).build(
        overrides=Overrides(output_dir=str(output_directory), bindings=str(output_directory / "b.rs"))
    ).raise_for_errors()
    assert {path.name for path in output_directory.iterdir()} == {"shaders.spv", "manifest.json", "rgpu.json", "b.rs"}
    for path in output_directory.iterdir():
        assert os.fsencode(demo) not in path.read_bytes(), path
        assert b"lib.rs" not in path.read_bytes(), path


@pytest.mark.compiler
@requires_main_release
def test_renamed_crate_removes_its_module_but_not_another_workspaces(demo, tools, tmp_path):
    shared_overrides = Overrides(output_dir=str(tmp_path / "out"))
    Workbench(demo).build(overrides=shared_overrides).raise_for_errors()
    other_workspace = demo.rename(tmp_path / "other")
    for old_name, new_name in (("shaders", "renamed"), ("renamed", "renamed_again")):
        for name in ("shaders/Cargo.toml", "Cargo.lock"):
            replace_text(other_workspace / name, f'name = "{old_name}"', f'name = "{new_name}"')
        Workbench(other_workspace, toolchain=TOOLCHAIN).build(overrides=shared_overrides).raise_for_errors()
        assert {path.stem for path in (tmp_path / "out").glob("*.spv")} == {new_name, "shaders"}


@pytest.mark.parametrize("step", ["claim_output_directories", "write_outputs"])
def test_slow_build_does_not_overwrite_a_newer_build(demo, tools, monkeypatch, step):
    newer_modules, original_function = [], getattr(pipeline, step)

    def run_newer_build_first(*arguments):
        monkeypatch.undo()
        if not newer_modules:
            replace_text(demo / "shaders/Cargo.toml", "capabilities =", 'target = "vulkan1.3"\ncapabilities =')
            newer_modules.extend(Workbench(demo).build(overrides=FAST_OVERRIDES).modules)
        return original_function(*arguments)

    monkeypatch.setattr(pipeline, step, run_newer_build_first)
    Workbench(demo).build(overrides=FAST_OVERRIDES).raise_for_errors()
    assert newer_modules[0].path.read_bytes() == newer_modules[0].data


@pytest.mark.parametrize("owner", ["shared", "demo", "demo/nested"])
def test_workspaces_sharing_a_target_directory_have_separate_outputs(demo, tools, monkeypatch, owner):
    nested_workspace = shutil.copytree(demo, demo.with_name("nested")).rename(demo / "nested")
    replace_text(nested_workspace / "shaders/Cargo.toml", "capabilities =", 'target = "vulkan1.3"\ncapabilities =')
    monkeypatch.setenv("CARGO_TARGET_DIR", str(demo.parent / owner / "target"))
    modules = [Workbench(root).build(overrides=FAST_OVERRIDES).modules[0] for root in (demo, nested_workspace)]
    # The minor version of SPIR-V.
    assert [module.path.read_bytes()[5] for module in modules] == [5, 6]
    assert [module.path.parent.name == "out" for module in modules] == [owner == "demo", owner == "demo/nested"]


def test_unvalidated_module_does_not_replace_the_output(demo, tools, tmp_path, monkeypatch, events):
    overrides = Overrides(output_dir=str(demo / "out"), bindings=str(demo / "out/shaders.rs"))
    Workbench(demo).build(overrides=overrides).raise_for_errors()
    output = snapshot_directory(demo / "out")
    monkeypatch.setenv("RGPU_CACHE_DIR", str(tmp_path / "cache without tools"))
    (module,) = Workbench(demo).build(overrides=overrides, require_tools=False, job=Job(events.append)).modules
    assert (module.linked.validated, module.path) == (False, None)
    assert snapshot_directory(demo / "out") == output
    assert any(isinstance(event, Logged) and "no output was written" in event.text for event in events)


def test_partial_build_is_not_the_previous_build_of_a_full_one(demo, tools):
    workbench = Workbench(demo)
    workbench.build(overrides=structs.replace(FAST_OVERRIDES, output_dir=str(demo / "elsewhere"))).raise_for_errors()
    assert workbench.find_previous_build(workbench.build().variants[0]) is None


def test_new_target_directory_is_accepted_by_cargo_clean(demo, tools):
    Workbench(demo).build(overrides=FAST_OVERRIDES).raise_for_errors()
    subprocess.run(["cargo", "clean", "--target-dir", "target"], cwd=demo, check=True)
    assert not (demo / "target").exists()


@pytest.mark.skipif(os.name == "nt", reason="uses a shell script")
def test_killed_optimizer_result_is_not_cached(demo, tools, tmp_path, monkeypatch):
    tools_directory = write_files(tmp_path / "tools", {"spirv-opt": "#!/bin/sh\nkill -9 $$\n"})
    (tools_directory / "spirv-opt").chmod(0o755)
    (tools_directory / "spirv-val").symlink_to(tools.val)
    monkeypatch.setenv("RGPU_SPIRV_TOOLS", str(tools_directory))
    assert not Workbench(demo).build().modules[0].linked.optimized
    (tools_directory / "spirv-opt").unlink()
    (tools_directory / "spirv-opt").symlink_to(tools.opt)
    assert Workbench(demo).build().modules[0].linked.optimized


def test_explicit_backend_disables_the_prebuilt_module(demo, tools):
    assert Workbench(demo).preview("shaders", "default")
    assert Workbench(demo).preview("shaders", "default", Overrides(spirv_builder_version="0.9.0")) is None


def test_rerun_directives_cover_every_settings_source(demo, tools):
    write_files(demo, {"host/build.rs": BUILD_SCRIPT, "device.json": json.dumps(PROFILE)})
    lines = collect_directives(demo, device=f"{demo / 'device.json'}#VP_mine")
    assert {f"cargo:rerun-if-changed={demo / name}" for name in ("host/build.rs", "device.json")} <= set(lines)
    variables = ("RUSTGPU_CODEGEN_ARGS", "RUSTGPU_RUSTFLAGS", "RUSTGPU_CARGOFLAGS")
    assert {f"cargo:rerun-if-env-changed={name}" for name in variables} <= set(lines)


@pytest.mark.skipif(os.name == "nt", reason="file names cannot contain a newline")
def test_newline_in_a_path_cannot_inject_a_directive(demo, tools):
    root = demo.rename(demo.with_name("a\ncargo:rustc-cfg=injected"))
    _, lines = Workbench(root).build_for_cargo(demo.with_name("script"), overrides=FAST_OVERRIDES)
    assert all(line.startswith("cargo:rerun-if-") for line in "\n".join(lines).splitlines())


def test_rerun_directives_cover_bindings_outside_out_dir(demo, tools):
    assert f"cargo:rerun-if-changed={demo / 'b.rs'}" in collect_directives(demo, bindings=str(demo / "b.rs"))


@pytest.mark.compiler
@requires_main_release
def test_rerun_directives_cover_a_missing_build_script_input(demo, tools, monkeypatch):
    monkeypatch.setenv("RGPU_TOOLCHAIN", TOOLCHAIN)
    write_files(demo, {"common/build.rs": 'fn main() { println!("cargo::rerun-if-changed=local.txt"); }'})
    files = (line.partition("=")[2] for line in collect_directives(demo) if line.startswith("cargo:rerun-if-changed"))
    assert [file for file in files if not Path(file).exists()] == [str(demo / "common/local.txt")]


@pytest.mark.compiler
@requires_main_release
def test_release_profile_with_debug_embeds_no_source(demo, tools):
    append_text(demo / "Cargo.toml", "\n[profile.release.package.shaders]\ndebug = true\n")
    result = Workbench(demo, toolchain=TOOLCHAIN).build()
    assert b"wrapping_mul" not in result.modules[0].data
    assert not result.diagnostics


def test_multimodule_link_removes_only_its_stale_files_and_keeps_its_input(demo, tools):
    def link_separate_modules(source, *globs):
        link_file(source, demo / "split", Overrides(multimodule=True, entry_points=globs or None, optimise=False))
        return {path.stem for path in (demo / "split").glob("*.spv")}

    (module,) = (
        Workbench(demo).build(overrides=structs.replace(FAST_OVERRIDES, entry_points=("spawn", "draw::*"))).modules
    )
    assert link_separate_modules(module.path, "spawn") == {"spawn"}
    assert link_separate_modules(module.path, "d*") == {"spawn", "draw-vertex", "draw-fragment"}
    Workbench(demo).build(overrides=FAST_OVERRIDES)
    assert link_separate_modules(module.path, "d*") == {"spawn", "draw-fragment"}

    module.path.write_bytes(module.data)
    source = module.path.rename(demo / "spawn.spv")
    with pytest.raises(InputError, match="would overwrite the input"):
        link_file(source, demo, Overrides(multimodule=True))
    assert source.read_bytes() == module.data


def test_cargo_watches_the_directory_of_a_missing_input_without_symlinks(demo, tools, monkeypatch):
    def refuse_symlink(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse_symlink)
    paths = {Path(line.partition("=")[2]) for line in collect_directives(demo) if "rerun-if-changed" in line}
    assert {path for path in paths if path.is_dir()} == {demo / "common", demo / "shaders"}
    assert all(map(Path.exists, paths))


@pytest.mark.compiler
@requires_main_release
def test_source_that_moves_during_the_build_is_built_again(demo, tools):
    source, destination = demo / "shaders/src/draw.rs", demo / "shaders/src/draw/mod.rs"

    def move_source(event):
        if isinstance(event, PassFinished) and event.name == "compact_ids" and source.exists():
            write_files(demo, {destination: source.read_text().replace("fn fragment", "fn shade")})
            source.unlink()

    (module,) = Workbench(demo, toolchain=TOOLCHAIN).build(job=Job(move_source)).modules
    assert b"draw::shade" in module.path.read_bytes()
