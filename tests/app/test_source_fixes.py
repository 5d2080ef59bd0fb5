import pytest

from tests.app.driver import open_app
from tests.support import TOOLCHAIN, append_text, requires_main_release

pytestmark = [pytest.mark.compiler, requires_main_release]


async def test_one_key_applies_suggestion_and_rebuilds(demo, tools):
    source = demo / "shaders/src/lib.rs"
    append_text(source, "pub fn double(x: u32) -> u32 {\n    let y = x * 2 // Kept.\n    y\n}\n")
    broken_code = source.read_text()
    async with open_app(demo, toolchain=TOOLCHAIN) as driver:
        await driver.press_keys("b")
        driver.assert_visible("expected `;`", "add `;` here")
        await driver.press_keys("enter", "n")
        assert source.read_text() == broken_code

        append_text(source, "// Saved after the build.\n")
        await driver.press_keys("f")
        await driver.wait_until("has changed since")
        source.write_text(broken_code)
        await driver.press_keys("b", "f")
        assert source.read_text() == broken_code.replace("x * 2 //", "x * 2; //")
        await driver.wait_until(lambda: driver.state.selected_build and driver.state.selected_build.ok)
