import subprocess
import sys

import pytest

from rgpu_core import BuildError, Overrides, Workbench, targets
from rgpu_core.events import CommandStarted
from tests.support import append_text, snapshot_directory

VARIANTS = """
[package.metadata.rgpu.variants.old]
target = ["vulkan1.0", "vulkan1.1"]

[package.metadata.rgpu.variants.new]
target = "vulkan1.3"
"""


def list_modules(directory):
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*.spv")}


def test_output_path_is_independent_of_the_selection(demo, tools):
    manifest, output_directory = demo / "shaders/Cargo.toml", demo / "target/rgpu/out"
    original = manifest.read_text()
    append_text(manifest, VARIANTS)
    Workbench(demo).build(variants=["new"]).raise_for_errors()
    assert list_modules(output_directory) == {"new/shaders.spv"}
    Workbench(demo).build().raise_for_errors()
    assert list_modules(output_directory) == {
        "new/shaders.spv",
        "old/vulkan1.0/shaders.spv",
        "old/vulkan1.1/shaders.spv",
    }

    Workbench(demo).build(variants=["new"], overrides=Overrides(output_dir=str(demo / "named")))
    assert list_modules(demo / "named") == {"shaders.spv"}

    manifest.write_text(original)
    Workbench(demo).build().raise_for_errors()
    assert {path.name for path in output_directory.iterdir()} == {"shaders.spv", "manifest.json", "rgpu.json"}


def test_configured_bindings_contain_every_variant(demo, tools):
    manifest = demo / "shaders/Cargo.toml"
    manifest.write_text(
        manifest.read_text().replace("capabilities =", 'bindings = "../b.rs"\ncapabilities =') + VARIANTS
    )
    Workbench(demo).build(variants=["new"]).raise_for_errors()
    assert "pub mod old_vulkan1_0" in (demo / "b.rs").read_text()


def test_no_op_build_starts_no_process_and_preserves_mtimes(demo, tools, job, events):
    first_build = Workbench(demo).build()
    original_files = snapshot_directory(demo / "target/rgpu/out")
    second_build = Workbench(demo).build(job=job)
    assert second_build.modules == first_build.modules
    assert not [event for event in events if isinstance(event, CommandStarted)]
    assert snapshot_directory(demo / "target/rgpu/out") == original_files


def test_corrupt_link_cache_entry_is_relinked(demo, tools, tmp_path, monkeypatch):
    monkeypatch.setenv("RGPU_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("RGPU_SPIRV_TOOLS", str(tools.opt.parent))
    (expected,) = Workbench(demo).build().modules
    (cache_file,) = (tmp_path / "cache/variants").iterdir()
    cache_file.write_bytes(cache_file.read_bytes().replace(expected.data[-64:], bytes(64)))
    assert Workbench(demo).build().modules == (expected,)


def test_preview_writes_no_output(demo, tools):
    (build,) = Workbench(demo).preview("shaders", "default", Overrides(target=(targets.VULKAN_1_1,)))
    assert build.modules[0].info.spirv_version == "1.3"
    assert not (demo / "target").exists()


def test_exceeding_max_bytes_fails_and_names_the_largest_function(demo, tools):
    workbench = Workbench(demo)
    (build,) = workbench.build().variants
    original_files = snapshot_directory(demo / "target/rgpu/out")
    assert workbench.build(overrides=Overrides(max_bytes=build.size)).ok
    with pytest.raises(BuildError, match="over `max-bytes`") as raised:
        workbench.build(overrides=Overrides(max_bytes=build.size - 1, optimise=False)).raise_for_errors()
    assert "sum_energy" in str(raised.value.diagnostics[-1])
    assert snapshot_directory(demo / "target/rgpu/out") == original_files


def test_no_op_build_avoids_slow_imports(demo, tools):
    Workbench(demo).build()
    code = "import sys; from rgpu_tui.cli.main import run_cli; assert run_cli(['build']) == 0;print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], cwd=demo, capture_output=True, text=True, check=True)
    slow_imports = {
        "textual",
        "rich",
        "rattler",
        "tomlkit",
        "filelock",
        "asyncio",
        "watchfiles",
        "rgpu_core.link.linker",
    }
    assert "rgpu_core.build.output_writing" in result.stdout
    assert not slow_imports & set(result.stdout.split())
