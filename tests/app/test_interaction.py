import sys

import pytest
from textual import events

from rgpu_core.base.diagnostics import CommandFix, Diagnostic
from rgpu_core.base.errors import BuildError
from rgpu_tui.app.application import WorkbenchApp
from tests.app.driver import PACKAGE_TEMPLATE, open_app
from tests.support import write_files

UNTRUSTED_TEXT = "#[spirv(fragment)] error[E0308] [/a] \x1b[2J\x1b]0;x\x07"
ESCAPED_TEXT = r"#[spirv(fragment)] error[E0308] [/a] \x1b[2J\x1b]0;x\x07"


async def test_markup_and_control_characters_are_shown_literally(tmp_path, monkeypatch):
    name = UNTRUSTED_TEXT.replace("\x1b", r"\x1b").replace("\x07", r"\x07")
    files = {
        "Cargo.toml": '[package]\nname = "gpu"\nversion = "0.1.0"\n',
        "src/lib.rs": f'#[spirv(fragment(entry_point_name = "{name}"))]\npub fn main_fs() {{}}\n',
    }
    async with open_app(write_files(tmp_path / "[b]\x1b[1m", files), size=(200, 40)) as driver:
        driver.assert_visible(r"[b]\x1b[1m")
        await driver.press_keys("3")
        driver.find_line("▌", "#[spirv(fragment)] error[E0308] [/a]")
        monkeypatch.setenv("VISUAL", "missing")
        await driver.press_keys("e")
        driver.assert_visible("failed to start the editor: cannot run missing")
        driver.state.log.append_text("output", UNTRUSTED_TEXT)
        await driver.press_keys("7")
        driver.find_line("▌", ESCAPED_TEXT)
        driver.app.context.notifications.show_notification(f"toast {UNTRUSTED_TEXT}"[:50])
        await driver.wait_until("toast #[spirv(fragment)] error[E0308] [/a]")
        await driver.press_keys("y", "/")
        assert driver.app.clipboard == ESCAPED_TEXT
        driver.app.post_message(events.Paste(UNTRUSTED_TEXT))
        await driver.wait_until_idle()
        assert "\x1b" not in driver.screen_text


async def test_mouse_zoom_help_palette_and_theme_persistence(demo, empty_directory):
    async with open_app(demo) as driver:
        await driver.click_text("host")
        driver.assert_visible("host · 0.1.0")
        await driver.click_text("3 Entr")
        await driver.press_keys("z")
        assert "Crates" not in driver.screen_text
        await driver.press_keys("escape", "escape", "escape")
        driver.assert_visible("▌  host")
        await driver.click_text("? help")
        driver.assert_visible("The crates, grouped by processor", "Build every shader crate")
        await driver.press_keys("escape", ":")
        for event_type in [events.MouseDown, events.MouseUp] * 2:
            driver.app.post_message(event_type(None, 0, 0, 0, 0, 1, False, False, False))
        await driver.press_keys(":")
        await driver.type_text("go to the log")
        await driver.wait_until("key: 7")
        await driver.press_keys("enter")
        await driver.wait_until(lambda: driver.app.focused and driver.app.focused.id == "log")
        driver.app.theme = "rgpu-light"
    assert WorkbenchApp(empty_directory).theme == "rgpu-light"


async def test_log_follows_new_lines_only_while_cursor_is_on_last_line(empty_directory):
    async with open_app(empty_directory) as driver:
        log = driver.state.log
        log.append_text("output", "\n".join(f"line {number}" for number in range(50_000)))
        await driver.press_keys("7")
        driver.find_line("▌", "line 49999")
        await driver.press_keys("/")
        await driver.type_text("E 4321")
        log.append_text("output", "more")
        driver.state.notify_change()
        await driver.press_keys("enter", "n")
        driver.find_line("▌", "line 43210")
        await driver.press_keys("G")
        log.append_text("output", "the latest")
        driver.state.notify_change()
        await driver.wait_until("▌  the latest")


async def test_command_fix_requires_confirmation(empty_directory):
    argv = ("/bin/mkdir", "mark")
    command = CommandFix(" ".join(argv), argv, str(empty_directory))
    async with open_app(empty_directory) as driver:
        with driver.app.context.tasks.run_task("building"):
            error = Diagnostic(level="error", message="version mismatch", fixes=(command,))
            raise BuildError("failed", diagnostics=[error, Diagnostic(level="warning", message="unused")])
        await driver.type_text("]]]")
        driver.assert_visible("Problems ✗3!1", "3 of 4")
        await driver.press_keys("f")
        driver.assert_visible("Run this command?")
        assert driver.screen_text.count("/bin/mkdir mark") == 1
        await driver.press_keys("enter", "n")
        assert not (empty_directory / "mark").exists()
        await driver.press_keys("f", "y")
        assert (empty_directory / "mark").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other platforms reject undecodable file names")
async def test_long_wide_and_undecodable_names_preserve_layout(tmp_path):
    root = tmp_path / ("着色器" * 20) / "caf\udce9"
    files = {"Cargo.toml": PACKAGE_TEMPLATE.format("é" * 300) + f'[package.metadata.rgpu.variants."{"名" * 30}"]\n'}
    write_files(root, files | {"src/lib.rs": f"#[spirv(fragment)]\npub fn {'長' * 5000}() {{}}\n"})
    async with open_app(root, size=(80, 24)) as driver:
        for key in "y23y68":
            await driver.press_keys(key)
            assert {strip.cell_length for strip in driver.app.screen._compositor.render_strips()} == {80}
            assert driver.screen_text.encode()
            assert "q quit" in driver.lines[-1]
        assert driver.app.clipboard == "長" * 5000
