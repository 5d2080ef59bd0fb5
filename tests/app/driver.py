"""A test driver that sends input to the app and reads its screen as text."""

import asyncio
import contextlib
import re
import time

from textual import events
from textual.keys import _character_to_key

from rgpu_tui.app.application import WorkbenchApp

_TIMEOUT_SECONDS = 300

PACKAGE_TEMPLATE = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
VARIANT_SETTINGS = """
[package.metadata.rgpu.variants.desktop]
target = "vulkan1.3" # kept

[package.metadata.rgpu.variants.draw]
entry-points = ["draw::*"]
"""


class AppDriver:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.state = app, pilot, app.context.state

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen_text(self):
        return "\n".join(self.lines)

    def find_line(self, *parts):
        matches = [line for line in self.lines if all(part in line for part in parts)]
        assert matches, f"no line contains {parts}:\n{self.screen_text}"
        return matches[0]

    def assert_visible(self, *texts):
        screen = self.screen_text
        assert all(text in screen for text in texts), f"{[text for text in texts if text not in screen]}:\n{screen}"

    async def press_keys(self, *keys, wait=True):
        """Unlike `Pilot.press`, do not wait for an idle CPU, which never occurs during a build."""
        for key in keys:
            self.send_key(key)
            await self.wait_until_idle() if wait else await self.pilot.pause(0)

    def send_key(self, key):
        is_character = len(key) == 1
        name = _character_to_key(key) if is_character and not key.isalnum() else key
        self.app.post_message(events.Key(name, key if is_character else None))

    async def type_text(self, text):
        """Send all characters without waiting in between. A newline is sent as Enter."""
        for character in text:
            self.send_key("enter" if character == "\n" else character)
        await self.wait_until_idle()

    async def click_text(self, text, times=1):
        line = self.find_line(text)
        await self.pilot.click(offset=(line.index(text), self.lines.index(line)), times=times)
        await self.wait_until_idle()

    async def wait_until(self, condition):
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not (condition in self.screen_text if isinstance(condition, str) else condition()):
            assert time.monotonic() < deadline, f"timed out waiting for {condition}:\n{self.screen_text}"
            await asyncio.sleep(0.01)
            self.app.screen._on_timer_update()

    def _is_screen_idle(self):
        screen = self.app.screen
        screen._on_timer_update()
        nodes = [self.app, *screen.walk_children(with_self=True)]
        has_messages = any(node.message_queue_size or not node.is_running for node in nodes)
        return not (has_messages or screen._layout_required or screen._callbacks or screen._dirty_widgets)

    async def wait_until_idle(self):
        idle_count, deadline = 0, time.monotonic() + _TIMEOUT_SECONDS
        while idle_count < 5:
            assert time.monotonic() < deadline, f"timed out waiting for the app to become idle:\n{self.screen_text}"
            await asyncio.sleep(0 if self.app.context.is_idle else 0.003)
            idle_count = idle_count + 1 if self.app.is_idle and self._is_screen_idle() else 0
            if idle_count == 3:
                await self.pilot.pause(0)


@contextlib.asynccontextmanager
async def open_app(directory, size=(140, 40), **options):
    app = WorkbenchApp(directory, **options)
    async with app.run_test(size=size, notifications=True) as pilot:
        driver = AppDriver(app, pilot)
        await driver.wait_until_idle()
        yield driver
    log_lines = [entry.text for entry in driver.state.log.entries]
    assert not any(line.startswith("Traceback") for line in log_lines), log_lines


def create_shader_files(name):
    return {
        f"{name}/Cargo.toml": PACKAGE_TEMPLATE.format(name),
        f"{name}/src/lib.rs": "#[spirv(fragment)]\npub fn main_fs() {}\n",
    }


def list_executed_programs(driver):
    return [entry.text.split()[0] for entry in driver.state.log.entries if entry.kind == "command"]


def read_displayed_size(driver):
    return int(re.search(r"([\d,]+) bytes", driver.find_line("module", "bytes"))[1].replace(",", ""))


def find_line_number(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)
