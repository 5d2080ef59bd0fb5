"""External changes and interrupted builds while the app is open."""

import errno
import shutil
import threading

from rgpu_core.api import Workbench
from tests.app.driver import PACKAGE_TEMPLATE, create_shader_files, open_app
from tests.support import append_text, write_files

CUSTOM_RULE = """
[package.metadata.rgpu]
rules = ["copy"]
sources = ["gpu/*"]

[package.metadata.rgpu.rule.copy]
extensions = [".blob"]
command = ["/bin/sh", "-c", "echo ran > {crate}/ran; /bin/cp $0 $1", "{source}", "{output}"]
output = "spirv"
"""


async def test_external_edits_update_screen_without_input(two_variant_demo):
    manifest, source = two_variant_demo / "shaders/Cargo.toml", two_variant_demo / "common/src/lib.rs"
    settings, code = manifest.read_text(), source.read_text()
    async with open_app(two_variant_demo) as driver:
        await driver.press_keys("3")
        append_text(source, "// Edited.\n")
        await driver.wait_until("~ out of date")
        driver.assert_visible("~ shaders", "Press b")
        source.write_text(code)
        await driver.wait_until("✓ shaders")

        await driver.type_text("2jp")
        await driver.type_text("kcp")
        manifest.write_text(settings.replace("variants.desktop", "variants.renamed"))
        await driver.wait_until("renamed")
        await driver.press_keys("b")
        driver.assert_visible("Built shaders: 2 modules")
        assert not driver.state.variants.drafts

        manifest.write_text(settings + "[broken")
        await driver.wait_until("Unreadable")
        await driver.press_keys("]")
        driver.assert_visible("Problems ✗1", "e edit")
        assert driver.app.focused.get_location().file == str(manifest)
        manifest.write_text(settings)
        await driver.wait_until("✓ shaders")

        shutil.rmtree(two_variant_demo)
        await driver.wait_until(lambda: driver.state.scan.failure)
        await driver.type_text("b8+\n")
        await driver.press_keys("escape", "2")
        driver.assert_visible("No Rust workspace")
        assert "default" not in driver.screen_text


async def test_interrupted_build_marks_previous_result_stale(demo, tools, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device", str(demo / "target"))

    def block_until_cancelled(*_, job, **__):
        start_event.set()
        while True:
            job.raise_if_cancelled()
            threading.Event().wait(0.01)

    start_event = threading.Event()
    async with open_app(demo) as driver:
        monkeypatch.setattr(Workbench, "build", raise_disk_full)
        await driver.press_keys("b")
        driver.assert_visible("▌✗ target: No space left on device", "free some disk space")

        monkeypatch.setattr(Workbench, "build", block_until_cancelled)
        await driver.press_keys("2", "b", wait=False)
        await driver.wait_until(start_event.is_set)
        await driver.press_keys("x")
        driver.assert_visible("Cancelled", "~ shaders", "Out of date")
        await driver.press_keys("r")
        driver.assert_visible("✓ shaders", "✓ valid")


async def test_unselected_crate_becomes_stale_and_rule_command_runs_only_on_build(tmp_path, tools, glsl_compiler):
    root = write_files(
        tmp_path / "w", {"Cargo.toml": '[workspace]\nmembers = ["*"]\nexclude = ["target"]', **create_shader_files("a")}
    )
    write_files(
        root, {"b/Cargo.toml": PACKAGE_TEMPLATE.format("b") + CUSTOM_RULE, "b/src/lib.rs": "", "b/gpu/k.blob": ""}
    )
    blob = root / "b/gpu/k.blob"
    blob.write_bytes(module := glsl_compiler("comp", "void main() {}"))
    async with open_app(root) as driver:
        await driver.type_text("j3456782")
        await driver.press_keys("v", "escape", "c", "escape", "d", "escape")
        assert not (root / "b/ran").exists()
        await driver.press_keys("b")
        await driver.type_text("1g")
        driver.assert_visible("▌○ a", "✓ b")
        blob.write_bytes(module[:-6])
        await driver.wait_until("~ b")
        await driver.type_text("jb")
        driver.assert_visible("✗ b", "k.blob")
