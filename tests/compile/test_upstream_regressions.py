"""Problems that users reported against other rust-gpu build tools, tested with the real compiler."""

from pathlib import Path

import pytest

from rgpu_core import Overrides, Workbench
from rgpu_core.base.context import read_context
from tests.compile.helpers import SPIRV_STD, create_library_source, create_shader_source, get_compiler, read_markers
from tests.support import TOOLCHAIN, assert_valid_module, write_files

pytestmark = pytest.mark.compiler

# Windows allows 260 characters, and the remainder is reserved for the user's directories.
MAX_PATH_LENGTH = 170


def create_workbench(project):
    project.update_lockfile()
    return Workbench(project.root, toolchain=TOOLCHAIN)


def test_cargo_target_dir_is_used_and_the_host_toolchain_file_is_ignored(sample_project, monkeypatch, tmp_path):
    sample_project.update_lockfile()
    write_files(sample_project.root, {"rust-toolchain.toml": '[toolchain]\nchannel = "not-installed"\n'})
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "shared"))
    base_module = sample_project.build()
    assert read_markers(base_module) == {1001}
    assert {path.name for path in (tmp_path / "shared").iterdir()} == {"CACHEDIR.TAG", "rgpu"}
    assert not (sample_project.root / "target").exists()

    relative_paths = [path.relative_to(tmp_path / "shared") for path in (tmp_path / "shared").rglob("*")]
    relative_paths += (
        path.relative_to(read_context().cache_directory) for path in (base_module.path, get_compiler().backend)
    )
    assert max(len(str(path)) for path in relative_paths) <= MAX_PATH_LENGTH


def test_rust_min_stack_is_set_for_every_crate(sample_project, monkeypatch):
    monkeypatch.delenv("RUST_MIN_STACK", raising=False)
    stack_assertion = f'const _: () = assert!(matches!(env!("RUST_MIN_STACK").as_bytes(), b"{32 << 20}"));\n'
    sample_project.write_file("common/src/lib.rs", create_library_source(1001, stack_assertion))
    sample_project.write_file("gpu/src/lib.rs", create_shader_source("common::VALUE", extra=stack_assertion))
    assert read_markers(sample_project.build()) == {1001}


def test_macro_generated_entry_points_are_built_and_removed(project, tools, job):
    template = """#![no_std]
        macro_rules! passes {
            ($($name:ident),*) => { $(#[spirv_std::spirv(fragment)] pub fn $name(out: &mut u32) { *out = 1; })* };
        }
    """
    project.add_crate("gpu", template + "passes!(blur, bloom);", SPIRV_STD)
    workbench, overrides = create_workbench(project), Overrides(multimodule=True)
    (scanned_entry,) = workbench.workspace.get_crate("gpu").entry_points
    assert (scanned_entry.name, scanned_entry.certain) == ("passes!", False)
    paths = {
        module.info.entry_points[0].name: module.path
        for module in workbench.build(overrides=overrides, job=job).modules
    }
    assert set(paths) == {"blur", "bloom"}

    project.write_file("gpu/src/lib.rs", template + "passes!(blur);")
    workbench.build(overrides=overrides, job=job).raise_for_errors()
    assert list(paths["blur"].parent.glob("*.spv")) == [paths["blur"]]


def test_int8_from_try_from_is_reported_at_the_call_site_and_polyfilled(project, tools, job):
    source = create_shader_source("u8::try_from(*out).is_ok() as u32")
    project.add_crate("gpu", source, SPIRV_STD)
    workbench = create_workbench(project)
    (build,) = workbench.build(job=job).variants
    (use,) = (use for use in build.needs if use.name == "Int8")
    assert (build.ok, use.external_crate) == (False, "core")
    assert (Path(use.location.file), "try_from" in use.source_text) == (project.get_path("gpu/src/lib.rs"), True)

    (module,) = workbench.build(overrides=Overrides(polyfills=("int8",)), job=job).modules
    assert "Int8" not in module.info.capabilities
    assert_valid_module(tools, module.data)
