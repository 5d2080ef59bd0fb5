from pathlib import Path

from textual import events

from benchmarks.workspaces import write_workspace
from rgpu_tui.app.state.problems import list_problems
from tests.app.driver import PACKAGE_TEMPLATE, create_shader_files, list_executed_programs, open_app
from tests.support import assert_valid_module, write_files


async def test_first_screen_fits_80_by_24_and_opening_writes_no_files(demo, tools):
    original_paths = set(demo.rglob("*"))
    async with open_app(demo, size=(80, 24)) as driver:
        order = [driver.lines.index(driver.find_line(f"│{text}")) for text in (" GPU", "▌✓ shaders", " Shared", " CPU")]
        assert order == sorted(order)
        driver.find_line("default", "vk1.2", "KiB", "Int64")
        driver.assert_visible(
            "defines the compute entry point", "→ Shared: common", "b build", "/ search", "q quit", "Doc"
        )
        await driver.press_keys("j")
        driver.assert_visible("← GPU: shaders", "← CPU: host")
        # Commands are logged only if the link is slow enough to appear on the progress line.
        assert set(list_executed_programs(driver)) <= {"spirv-opt", "spirv-val"}
    assert set(demo.rglob("*")) == original_paths


async def test_directory_without_manifest_offers_demo(empty_directory, tools):
    async with open_app(empty_directory, size=(80, 24)) as driver:
        driver.assert_visible("No Rust workspace", "+ create a shader")
        await driver.type_text("+G\n../out\n")
        driver.assert_visible("✗ ../out is outside empty")
        await driver.press_keys("ctrl+u")
        driver.app.post_message(events.Paste("é" * 150))
        await driver.press_keys("enter")
        driver.assert_visible("File name too long")
        await driver.press_keys("ctrl+u")
        await driver.type_text("particles\n")
        driver.find_line("default", "KiB")
    assert (empty_directory / "particles/shaders/src/lib.rs").is_file()


async def test_cpu_only_crate_shows_shader_hint_and_glsl_settings(tmp_path):
    files = {
        "Cargo.toml": PACKAGE_TEMPLATE.format("game"),
        "src/main.rs": "fn main() {}",
        "gpu/blur.comp": "#version 450",
    }
    async with open_app(write_files(tmp_path / "game", files)) as driver:
        driver.assert_visible("No shader crate found", "#[spirv(fragment)]", "1 glsl in game", 'rules = ["glsl"]')
        await driver.press_keys("y")
        assert 'sources = ["gpu/*"]' in driver.app.clipboard


async def test_invalid_manifest_and_invalid_setting_are_listed_as_problems(tmp_path):
    files = {"Cargo.toml": '[workspace]\nmembers = ["*"]', "bad/Cargo.toml": "[package", **create_shader_files("good")}
    files["good/Cargo.toml"] += '[package.metadata.rgpu]\ntargett = "vulkan1.3"\n'
    async with open_app(write_files(tmp_path / "w", files)) as driver:
        driver.assert_visible("Unreadable", "✗ bad", "The settings are invalid", "targett", "Problems ✗2")
        locations = {problem.diagnostic.location for problem in list_problems(driver.state)}
        assert {Path(location.file).parent.name for location in locations} == {"bad", "good"}
        write_files(tmp_path / "w", create_shader_files("good") | create_shader_files("bad"))
        await driver.press_keys("r")
        driver.assert_visible("○ bad", "not built")
        assert "Problems ✗" not in driver.screen_text


async def test_sibling_workspaces_are_selectable(tmp_path):
    write_files(tmp_path / "repository", create_shader_files("left") | create_shader_files("right"))
    async with open_app(tmp_path / "repository") as driver:
        driver.assert_visible("Choose a workspace")
        await driver.press_keys("G", "enter")
        assert [crate.name for crate in driver.state.scan.crates] == ["right"]
        await driver.press_keys("W", "g", "enter")
        driver.assert_visible("○ left", "○ right")


async def test_filtering_marking_and_selection_persistence(tmp_path):
    async with open_app(write_workspace(tmp_path / "effects", 36), size=(80, 24)) as driver:
        await driver.press_keys("/")
        await driver.type_text("t-03")
        await driver.press_keys("enter", "space", "space")
        driver.assert_visible("◆ effect-030", "◆ effect-031", "▌○ effect-032", "2 marked")
        assert "effect-000" not in driver.screen_text
        await driver.press_keys("escape", "escape")
        driver.assert_visible("▌○ effect-032", "effect-029")
        assert "marked" not in driver.screen_text
    async with open_app(tmp_path / "effects", size=(80, 24)) as driver:
        driver.assert_visible("▌○ effect-032")


async def test_glsl_sources_build_and_errors_have_line_numbers(tmp_path, tools, glsl_compiler):
    kernel = "#version 460\nlayout(local_size_x = 32) in;\nlayout(binding = 0) buffer B { uint n; };\nvoid main() {\n"
    rules = '[package.metadata.rgpu]\nrules = ["glsl"]\nsources = ["gpu/*"]\n'
    root = tmp_path / "game"
    files = {
        "Cargo.toml": PACKAGE_TEMPLATE.format("game") + rules,
        "src/lib.rs": "",
        "gpu/count.comp": kernel + "n++;\n}\n",
    }
    write_files(root, files)
    async with open_app(root, consent=True) as driver:
        driver.assert_visible("1 glsl in game")
        await driver.press_keys("b", "3")
        driver.assert_visible("Built game: 1 module")
        driver.find_line("▌", "compute", "32")
        (module,) = root.glob("target/rgpu/out/**/*.spv")
        assert_valid_module(tools, module.read_bytes())

        write_files(root, {"gpu/count.comp": kernel + "missing++;\n}\n"})
        await driver.press_keys("b")
        driver.find_line("▌✗", "missing", "gpu/count.comp:5")


async def test_build_without_spirv_tools_is_marked_unoptimized(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("RGPU_CACHE_DIR", str(tmp_path / "cache"))
    async with open_app(demo, size=(80, 24)) as driver:
        driver.find_line("default", "! ", "KiB", "Int64")
        driver.assert_visible("Press b to optimize and validate")
        await driver.press_keys("b", wait=False)
        await driver.wait_until("Confirm installation")
        driver.assert_visible("spirv-tools")
        await driver.press_keys("n")
        driver.assert_visible("unoptimized and unvalidated", "Built shaders", "unoptimized, unvalidated")
        assert list_executed_programs(driver) == []


async def test_long_crate_names_are_elided_in_middle_and_role_filter_requires_exact_match(tmp_path):
    names = ("shadowmappingcascade-depth", "shadowmappingcascade-scene", "bloom")
    files = {path: text for name in names for path, text in create_shader_files(name).items()}
    write_files(tmp_path / "work", {"Cargo.toml": '[workspace]\nmembers = ["*"]\n', **files})
    async with open_app(tmp_path / "work", size=(80, 24)) as driver:
        await driver.press_keys("/")
        await driver.type_text("shad")
        driver.find_line("○ shadow", "…", "-depth")
        driver.find_line("○ shadow", "…", "-scene")
        assert "○ bloom" not in driver.screen_text
        await driver.type_text("er")
        driver.assert_visible("○ bloom")
