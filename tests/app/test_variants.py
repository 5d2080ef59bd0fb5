import struct

import tomli

from rgpu_core.base.errors import InputError
from tests.app.driver import find_line_number, list_executed_programs, open_app, read_displayed_size
from tests.support import append_text, assert_valid_module


def read_variants(demo):
    return tomli.loads((demo / "shaders/Cargo.toml").read_text())["package"]["metadata"]["rgpu"]["variants"]


def read_spirv_version(path):
    _magic, version = struct.unpack_from("<2I", path.read_bytes())
    return version


async def test_draft_is_written_to_output_only_after_saving(demo, tools):
    async with open_app(demo) as driver:
        driver.send_key("v")
        await driver.wait_until(lambda: any("1.1 " in line and "relink" in line for line in driver.lines))
        driver.find_line("Vulkan 1.1 ", "KiB", "relink", "✓")
        await driver.type_text("kk\n")
        await driver.press_keys("b")
        driver.find_line("default*", "vulkan1.1", "KiB")
        (module,) = demo.glob("target/rgpu/out/*.spv")
        assert read_spirv_version(module) == 0x10500

        await driver.press_keys("s", "enter", "b")
        assert "default*" not in driver.screen_text
        assert read_spirv_version(module) == 0x10300
        assert_valid_module(tools, module.read_bytes(), "vulkan1.1")
        assert read_displayed_size(driver) == module.stat().st_size
        assert "cargo" not in list_executed_programs(driver)


async def test_capability_picker_shows_use_and_sizes_and_missing_capability_is_fixable(demo, tools):
    line = find_line_number(demo / "common/src/lib.rs", "seed as u64")
    async with open_app(demo) as driver:
        await driver.press_keys("c")
        driver.find_line("▌Int64", "✗ fails", "● ", "relink", f"common/src/lib.rs:{line}")
        assert driver.find_line("▌Int64").count("KiB") == 2
        driver.assert_visible("u64 and i64", "shaderInt64", "seed as u64")

        await driver.press_keys("o", "escape")
        driver.assert_visible("Used but not allowed: Int64", f"common/src/lib.rs:{line}", "a allow")
        await driver.press_keys("p")
        assert "Int64" not in driver.find_line("▌default*", "KiB", "%")
        driver.assert_visible("Int64 polyfilled")
        await driver.press_keys("p")
        assert "default*" not in driver.screen_text

        await driver.press_keys("c", "o", "escape", "]", "f")
        driver.assert_visible("Choose a fix")
        await driver.press_keys("enter")
        assert "default*" not in driver.screen_text
        assert "Problems ✗" not in driver.screen_text


async def test_device_incompatibility_is_explained_and_device_draft_is_saved(demo, tools):
    async with open_app(demo) as driver:
        await driver.press_keys("2")
        assert driver.find_line("▌default").count("✗") == 5
        driver.find_line("✗ not on", "webgpu", "Int64")
        await driver.press_keys("d", "G", "k")
        driver.find_line("webgpu", "✗ does not run", "KiB")
        await driver.press_keys("enter")
        driver.find_line("✓ runs on", "webgpu")
        await driver.press_keys("s")
        await driver.type_text("web")
        await driver.press_keys("enter")
    assert read_variants(demo) == {"default": {}, "web": {"device": "webgpu"}}


async def test_local_device_is_queried_on_request(demo, tools, lavapipe):
    async with open_app(demo, consent=True) as driver:
        driver.send_key("d")
        driver.send_key("G")
        await driver.wait_until("query the Vulkan driver")
        driver.find_line("▌", "local", "not queried")
        driver.send_key("enter")
        await driver.wait_until("device build  Vulkan")
        driver.find_line("▌", "local", "run", "KiB", "relink")
        await driver.type_text("\n")
        await driver.type_text("shere\n")
    assert read_variants(demo) == {"default": {}, "here": {"device": "local"}}


async def test_unmatched_entry_point_glob_lists_available_entry_points(demo, tools):
    append_text(demo / "shaders/Cargo.toml", '\n[package.metadata.rgpu.variants.typo]\nentry-points = ["darw::*"]\n')
    async with open_app(demo) as driver:
        await driver.press_keys("b")
        driver.find_line("▌✗ shaders/Cargo.toml:", "typo", "no entry point that matches `darw::*`")
        driver.find_line("available entry points", "draw::vertex")
        assert InputError.title not in driver.screen_text
    assert not list(demo.glob("target/rgpu/out/**/*.spv"))


async def test_variants_are_added_copied_renamed_and_deleted_in_the_manifest(two_variant_demo):
    async with open_app(two_variant_demo) as driver:
        await driver.press_keys("2", "C")
        await driver.type_text("draw")
        await driver.press_keys("enter")
        driver.assert_visible("variant draw already exists")
        await driver.type_text("n")
        await driver.press_keys("enter")
        assert read_variants(two_variant_demo)["drawn"] == {"target": "vulkan1.3"}
        driver.find_line("▌drawn", "vulkan1.3", "KiB")
        await driver.type_text("Rbig\n")
        await driver.type_text("A../up\n")
        driver.assert_visible("✗ `../up` cannot name a file")
        await driver.press_keys("escape")
        await driver.type_text("Aweb\n")
        await driver.type_text("gjDy")
        assert not driver.state.is_watching
    assert list(read_variants(two_variant_demo)) == ["desktop", "big", "web"]
    assert "# kept" in (two_variant_demo / "shaders/Cargo.toml").read_text()


async def test_baseline_diff_settings_and_requirements_reports(two_variant_demo):
    async with open_app(two_variant_demo) as driver:
        await driver.press_keys("2", "j")
        driver.find_line("▌draw", " -", "%")
        await driver.press_keys("m")
        driver.find_line("desktop", " +", "%")
        await driver.press_keys("=")
        driver.assert_visible("desktop (vulkan1.3) → draw", "- Int64")
        driver.find_line("✗", "spawn")
        await driver.press_keys("escape", "k", "i")
        line = find_line_number(two_variant_demo / "shaders/Cargo.toml", "# kept")
        driver.find_line("target", "vulkan1.3", f"shaders/Cargo.toml:{line}")
        await driver.press_keys("escape", "enter")
        driver.find_line("spawn", "common/src/lib.rs", "seed as u64")


async def test_entry_point_details_and_drill_down_from_size_to_code(demo, tools):
    async with open_app(demo) as driver:
        await driver.press_keys("b", "3", "/")
        await driver.type_text("spawn")
        await driver.press_keys("enter")
        driver.find_line("▌spawn", "compute", "64×1×1")
        driver.find_line("set 0 binding 1", "particles", "STORAGE_BUFFER")

        await driver.press_keys("4")
        assert (
            sum(row.bytes for row in driver.app.focused.values) == (demo / "target/rgpu/out/shaders.spv").stat().st_size
        )
        await driver.press_keys("/")
        await driver.type_text("Random::next_bits")
        await driver.press_keys("enter", "enter")
        driver.assert_visible("in common::Random::next_bits")
        driver.find_line("▌", "%", "common/src/lib.rs:")
        line = driver.app.focused.value
        await driver.press_keys("enter")
        driver.find_line("▌", "Op", line.source.strip()[:20])
        await driver.press_keys("/")
        await driver.type_text("OpControlBarrier")
        await driver.press_keys("enter")
        driver.find_line("▌", "OpControlBarrier")
        await driver.press_keys("escape", "escape", "escape")
        driver.find_line("▌", "common::Random::next_bits")
