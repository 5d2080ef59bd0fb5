import pytest

from benchmarks.workspaces import write_workspace
from tests.app.driver import find_line_number, list_executed_programs, open_app
from tests.support import RUST_GPU_VERSION, TOOLCHAIN, append_text, assert_valid_module, requires_main_release

pytestmark = [pytest.mark.compiler, requires_main_release]

TYPE_ERRORS = "pub fn mistyped_integer() -> u32 { 1.5 }\npub fn mistyped_float() -> f32 { true }\n"


async def test_error_navigation_watch_recovery_and_diff_with_previous_build(demo, tools):
    source = demo / "shaders/src/lib.rs"
    valid_code = source.read_text()
    append_text(source, TYPE_ERRORS)
    async with open_app(demo, toolchain=TOOLCHAIN) as driver:
        driver.assert_visible("not built")
        await driver.press_keys("b")
        driver.find_line("▌✗ error[E0308] mismatched types", f"shaders/src/lib.rs:{find_line_number(source, '1.5 }')}")
        driver.assert_visible("expected `u32`", "Failed to build shaders")
        await driver.press_keys("]")
        driver.assert_visible("expected `f32`, found `bool`")

        await driver.press_keys("7", "g", "/")
        await driver.type_text("cargo rustc")
        await driver.press_keys("enter", "y", "2", "w")
        assert "CARGO_ENCODED_RUSTFLAGS=" in driver.app.clipboard
        await driver.wait_until(lambda: sum(entry.kind == "title" for entry in driver.state.log.entries) == 2)
        await driver.wait_until_idle()
        driver.assert_visible("watching", "Failed to build")

        source.write_text(valid_code + "// Fixed.\n")
        await driver.wait_until("Built shaders")
        (module,) = demo.glob("target/rgpu/out/*.spv")
        first_output = module.read_bytes()
        assert_valid_module(tools, first_output)
        source.write_text(valid_code + TYPE_ERRORS)
        await driver.wait_until("Failed to build")
        assert module.read_bytes() == first_output

        statement = "particles[index].advance(frame);"
        source.write_text(valid_code.replace(statement, statement * 2))
        await driver.wait_until("Built shaders")
        await driver.press_keys("w")
        assert "watching" not in driver.screen_text
        driver.assert_visible("vs last")
        await driver.press_keys("=")
        driver.find_line("Total", f"{module.stat().st_size - len(first_output):+,} B")


async def test_build_can_be_cancelled_and_marked_crates_are_built(tmp_path):
    directory = write_workspace(tmp_path / "effects", 6)
    async with open_app(directory, toolchain=TOOLCHAIN) as driver:
        await driver.press_keys("B", wait=False)
        await driver.wait_until(" compile ")
        driver.assert_visible("x cancel")
        await driver.press_keys("q", wait=False)
        await driver.wait_until("Quitting cancels the task")
        await driver.press_keys("n", wait=False)
        await driver.wait_until(lambda: "Quit?" not in driver.screen_text)
        await driver.press_keys("x")
        driver.assert_visible("Cancelled")
        assert not list(directory.glob("target/rgpu/out/**/*.spv"))

        await driver.press_keys("space", "j", "space", "b")
        driver.find_line("Built 2 crates", "compile", "link")
        assert {path.stem for path in directory.glob("target/rgpu/out/**/*.spv")} == {"effect_000", "effect_002"}
        driver.assert_visible("✓ ◆ effect-000", "○ effect-001")


async def test_skipping_optimizer_marks_module_as_unoptimized(demo, tools):
    append_text(demo / "shaders/src/lib.rs", "// Edited.\n")
    async with open_app(demo, toolchain=TOOLCHAIN) as driver:
        await driver.press_keys("b", wait=False)
        await driver.wait_until(" compile ")
        driver.assert_visible("o skip optimizer")
        await driver.press_keys("o")
        driver.assert_visible("! unoptimized")
        assert "spirv-val" in list_executed_programs(driver)


async def test_toolchain_picker_shows_backend_and_persists_selection(demo):
    async with open_app(demo) as driver:
        await driver.press_keys("t")
        driver.assert_visible(RUST_GPU_VERSION, "rustc_codegen_spirv", "nightly-2026-08-15", "CPU crates")
        await driver.press_keys("/")
        await driver.type_text(TOOLCHAIN)
        await driver.press_keys("enter", "enter")
        driver.assert_visible(f"Ready: rust-gpu {RUST_GPU_VERSION}")
    async with open_app(demo) as driver:
        await driver.press_keys("t")
        driver.find_line("▌●", TOOLCHAIN)


async def test_new_workspace_builds(empty_directory, tools):
    async with open_app(empty_directory, toolchain=TOOLCHAIN) as driver:
        await driver.press_keys("+", "j", "enter", "enter", "b")
        driver.assert_visible("Built shaders", "✓ valid")


async def test_verify_compares_native_and_polyfilled_kernel(demo, tools):
    async with open_app(demo, consent=True) as driver:
        await driver.press_keys("V")
        driver.assert_visible("spawn · equal", "reference")
        driver.find_line("polyfilled", "✓ equal")
        driver.find_line("default", "reference", "1.00×")
