"""The preview on lavapipe. GLSL replaces Rust where a test edits a shader, because it compiles faster."""

import asyncio
import shutil

import pytest
import tomli
from PIL import Image

from rgpu_core import RunSession, Workbench, create_project
from rgpu_tui.app.services import preview_renderer
from tests.app.driver import find_line_number, open_app
from tests.support import (
    MAIN_VERSION,
    REPOSITORY,
    RUST_GPU_VERSION,
    TOOLCHAIN,
    append_text,
    bind_toolchain,
    requires_main_release,
    write_files,
)

MANIFEST = """
[package]
name = "effect"
version = "0.1.0"

[package.metadata.rgpu] # kept
rules = ["glsl"]
sources = ["*.frag"]

[workspace]
"""
SHADER = """#version 460
layout(push_constant) uniform Params { float time; float green; vec2 cursor; } params;
layout(location = 0) out vec4 color;
void main() {
    color = vec4(params.time > 0 ? 1 : 0, params.green, gl_FragCoord.x < params.cursor.x ? 1 : 0, 1);
}
"""
DARK_VARIANT = """
[package.metadata.rgpu.variants.tinted]
features = ["dark"]
entry-points = ["shade"]
"""
ENDLESS_SHADER = """#version 460
layout(set = 0, binding = 0) buffer Counter { uint count; };
layout(location = 0) out vec4 color;
void main() { while (true) { atomicAdd(count, 1); if (gl_FragCoord.x < 0) break; } color = vec4(1); }
"""


@pytest.fixture(autouse=True)
def _installed_tools(lavapipe, tools):
    pass


@pytest.fixture
def effect(tmp_path, job):
    root = write_files(tmp_path / "effect", {"Cargo.toml": MANIFEST, "src/lib.rs": "", "a.frag": SHADER})
    Workbench(root).install(job=job)
    return root


@pytest.fixture
def kernels(tmp_path):
    directory = shutil.copytree(REPOSITORY / "tests/link/instrument/kernels", tmp_path / "kernels")
    manifest_path = directory / "Cargo.toml"
    manifest_path.write_text(manifest_path.read_text().replace(MAIN_VERSION, RUST_GPU_VERSION))
    return directory


@pytest.fixture
def frames(monkeypatch):
    """The result of every frame that a session has run."""
    results, render_frame = [], RunSession.render_frame

    def record_frame(*args, **kwargs):
        results.append(render_frame(*args, **kwargs))
        return results[-1]

    monkeypatch.setattr(RunSession, "render_frame", record_frame)
    return results


def read_cells(driver):
    """Return the column, the row and the upper color of each half block on the screen."""
    cells = []
    for y, strip in enumerate(driver.app.screen._compositor.render_strips()):
        styles = (segment.style for segment in strip for _ in segment.text)
        pairs = enumerate(zip(strip.text, styles, strict=True))
        cells += [(x, y, style.color.get_truecolor().hex) for x, (character, style) in pairs if character == "▀"]
    return cells


def read_colors(driver):
    return {color for _, _, color in read_cells(driver)}


async def count_frames(frames):
    await asyncio.sleep(0.1)
    count = len(frames)
    await asyncio.sleep(0.2)
    return len(frames) - count


async def test_demo_opens_on_an_animation_that_stops_while_paused_or_hidden(demo, frames):
    async with open_app(demo, size=(80, 24), build_on_start=True) as driver:
        await driver.wait_until(lambda: len({frame.image for frame in frames}) > 5 and len(read_colors(driver)) > 5)
        driver.assert_visible("fountain", "frame.gravity", "fps")
        assert driver.state.preview.sources[0].instrumentation_failure is None
        for stop_key, resume_key in (("space", "space"), ("2", "9"), ("?", "escape")):
            await driver.press_keys(stop_key)
            assert await count_frames(frames) == 0
            count = len(frames)
            await driver.press_keys(resume_key)
            await driver.wait_until(lambda count=count: len(frames) > count + 2)
        await driver.press_keys("space", "n")
        assert driver.find_line("index", "x", "speed_x", "speed_y")
        await driver.press_keys("G")
        driver.find_line("▌", " 2047 ")


async def test_entry_point_without_an_image_shows_its_buffers_with_edited_inputs(demo):
    async with open_app(demo) as driver:
        await driver.press_keys("3", "/")
        await driver.type_text("sum_energy\nP")
        await driver.wait_until("totals")
        await driver.press_keys("enter")
        await driver.type_text("[{x=0, y=0, speed_x=3, speed_y=4}, {x=0, y=0, speed_x=1, speed_y=0}]\n")
        driver.find_line("▌", " 0 ", " 13.0")
        await driver.press_keys("enter")
        await driver.type_text("[1")
        driver.assert_visible("expected INPUT=VALUE", "run failed")
        await driver.press_keys("escape")
        assert "run failed" not in driver.screen_text


async def test_time_cursor_and_inputs_reach_the_shader_and_can_be_saved(effect):
    async with open_app(effect) as driver:
        await driver.press_keys("P")
        await driver.wait_until("fps")
        driver.find_line("params.time", "automatic")
        await driver.press_keys("space", "backspace", "enter", "down")
        await driver.type_text("1\n")
        assert read_colors(driver) == {"#00ffff", "#00ff00"}
        await driver.press_keys(".")
        driver.assert_visible("paused · 0.02 s · frame 1")
        (left, top, _), *_ = read_cells(driver)
        await driver.pilot.hover(offset=(left + 10, top + 2))
        await driver.wait_until_idle()
        assert [color for _, y, color in read_cells(driver) if y == top][:12] == ["#ffffff"] * 10 + ["#ffff00"] * 2
        driver.find_line("pixel 10, 4", "#ffff00 linear (1, 1, 0, 1)")

        await driver.press_keys("I", "enter")
        with Image.open(effect / "a.frag.png") as image:
            assert (image.size, image.getpixel((0, 0)), image.getpixel((639, 0))) == (
                (640, 360),
                (255, 255, 255, 255),
                (255, 255, 0, 255),
            )
        await driver.type_text("Sgreen\n")
        manifest = (effect / "Cargo.toml").read_text()
        saved_table = tomli.loads(manifest)["package"]["metadata"]["rgpu"]["runs"]["green"]
        assert (saved_table["inputs"], saved_table["passes"]) == ({"params": {"green": 1}}, [{"fragment": "a.frag"}])
        assert "# kept" in manifest
        driver.find_line("green · default")


async def test_every_save_redraws_and_a_failure_keeps_the_previous_image(effect, monkeypatch):
    monkeypatch.setattr(preview_renderer, "FRAME_TIMEOUT_SECONDS", 1)
    path = effect / "a.frag"

    def write_color(color):
        path.write_text(f"#version 460\nlayout(location = 0) out vec4 color;\nvoid main() {{ color = {color}; }}")

    write_color("vec4(1, 0, 0, 1)")
    async with open_app(effect, size=(160, 48)) as driver:
        await driver.press_keys("P")
        assert read_colors(driver) == {"#ff0000"}
        write_color("vec4(0, 0, 1, 1)")
        await driver.wait_until(lambda: read_colors(driver) == {"#0000ff"})
        write_color("missing")
        await driver.wait_until("build failed: previous image")
        assert read_colors(driver) == {"#0000ff"}
        driver.assert_visible("missing", "a.frag:3")

        append_text(effect / "Cargo.toml", "[broken")
        await driver.wait_until("not valid TOML")
        assert read_colors(driver) == {"#0000ff"}
        (effect / "Cargo.toml").write_text(MANIFEST)
        path.write_text(ENDLESS_SHADER)
        await driver.wait_until("timed out after 1 s")
        assert read_colors(driver) == {"#0000ff"}
        await driver.press_keys("6")
        driver.assert_visible("endless loop")
        write_color("vec4(0, 1, 0, 1)")
        await driver.wait_until(lambda: driver.state.results.is_stale(driver.state.selection.row))
        await driver.press_keys("9")
        await driver.wait_until(lambda: read_colors(driver) == {"#00ff00"})
        assert "failed" not in driver.screen_text
    assert not list(effect.rglob("a.frag.spv"))


@pytest.mark.compiler
async def test_two_variants_are_shown_with_their_difference(kernels):
    append_text(kernels / "Cargo.toml", DARK_VARIANT)
    async with open_app(kernels, toolchain=TOOLCHAIN) as driver:
        await driver.press_keys("P", "|", "enter")
        await driver.wait_until("the images are equal")
        driver.assert_visible("native | polyfilled | difference")
        await driver.press_keys("|", "|", "j", "enter")
        await driver.wait_until("by up to 100.0%")
        # One column of the image is green in one variant and black in the other.
        driver.find_line("difference", f" {driver.state.preview.frame.results[0].image.height} pixels")
        assert "#ff0000" in read_colors(driver)
        await driver.press_keys("|")
        assert "difference" not in driver.screen_text


@pytest.mark.compiler
async def test_panics_and_prints_are_listed_at_their_lines(kernels):
    line = find_line_number(kernels / "src/lib.rs", "// levels")
    async with open_app(kernels, toolchain=TOOLCHAIN) as driver:
        await driver.press_keys("P")
        await driver.wait_until("✗ panicked")
        assert read_colors(driver) == {"#000000", "#00ff00", "#ff00ff"}
        image = driver.state.preview.frame.results[0].image
        await driver.press_keys("6")
        driver.find_line("panicked: index out of bounds: the len is 4 but the index is 4", f"src/lib.rs:{line}")
        driver.assert_visible(f"{(image.width - 4) * image.height} times in `shade`, first in invocation (4, 0)")
        await driver.press_keys("9", "E")
        await driver.type_text("/print_values\n\n")
        driver.find_line(f"src/lib.rs:{find_line_number(kernels / 'src/lib.rs', '// high')}", "(1, 0, 0)", "high 1e")
        assert "panicked" not in driver.screen_text


@pytest.mark.compiler
@requires_main_release
async def test_new_graphics_project_is_animated(tmp_path, frames):
    project = create_project(tmp_path / "triangle", "graphics", bind_toolchain())
    async with open_app(project.root, toolchain=TOOLCHAIN) as driver:
        await driver.press_keys("P")
        await driver.wait_until(lambda: len({frame.image for frame in frames}) > 3)
        assert len(read_colors(driver)) > 100
