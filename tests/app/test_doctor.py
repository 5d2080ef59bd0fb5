import pytest

from tests.app.driver import open_app
from tests.support import TOOLCHAIN, requires_main_release, write_files
from tests.toolchain.helpers import format_lockfile, write_locked_shader, write_project


async def test_doctor_lists_missing_tools_and_confirms_fix(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("RGPU_CACHE_DIR", str(tmp_path / "cache"))
    async with open_app(demo) as driver:
        await driver.press_keys("8")
        driver.find_line("rustup", "▌")
        await driver.press_keys("/")
        await driver.type_text("spirv-tools")
        await driver.press_keys("enter", "f")
        driver.assert_visible("Apply this fix?", "conda-forge")
        await driver.press_keys("n")
        assert driver.state.task is None


async def test_confirmed_doctor_fix_edits_lockfile_and_check_passes(tmp_path):
    root = write_locked_shader(tmp_path / "work", "0.9.0").path
    original_lockfile = (root / "Cargo.lock").read_text()
    async with open_app(root) as driver:
        await driver.press_keys("8", "/")
        await driver.type_text("lock")
        await driver.press_keys("enter")
        driver.find_line("▌✗ lock", "too new")
        await driver.press_keys("f")
        driver.assert_visible("Apply this fix?", "Sets `version = 3`")
        assert (root / "Cargo.lock").read_text() == original_lockfile
        await driver.press_keys("y")
        driver.assert_visible("Done: Use format 3", "✓ lock")
    assert (root / "Cargo.lock").read_text() == original_lockfile.replace("version = 4", "version = 3")


@pytest.mark.compiler
@requires_main_release
async def test_problem_fixes_edit_the_manifest_and_update_the_lockfile(tmp_path):
    root = write_project(tmp_path, 'glam = "0.34"')
    write_files(root, {"rust-toolchain.toml": '[toolchain]\nchannel = "not-installed"\n'})
    async with open_app(root, toolchain=TOOLCHAIN) as driver:
        await driver.press_keys("b")
        driver.find_line("▌✗ the feature `std` of glam", "Cargo.toml:8")
        await driver.press_keys("f")
        driver.assert_visible("Apply this fix?", "default-features = false")
        await driver.press_keys("y")
        driver.assert_visible("Done: Disable `std`")
        assert 'glam = { version = "0.34", default-features = false' in (root / "Cargo.toml").read_text()

        write_files(root, {"Cargo.lock": format_lockfile(("shader", "0.1.0", None, []))})
        await driver.press_keys("b", "g", "j", "f")
        driver.assert_visible("Apply this fix?", "cargo update --workspace")
        await driver.press_keys("y")
        driver.assert_visible("Done: Update Cargo.lock")
        assert 'name = "spirv-std"' in (root / "Cargo.lock").read_text()
