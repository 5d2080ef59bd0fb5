"""Generate screenshots/ by driving the app through a real build of the demo.

Requires a toolchain that can run rust-gpu, selected with RGPU_TOOLCHAIN.
"""

import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path

from textual.pilot import Pilot

from rgpu_core.demo.workspace import write_demo
from rgpu_tui.app.application import WorkbenchApp
from rgpu_tui.app.themes import DARK_THEME, LIGHT_THEME

OUTPUT_DIRECTORY = Path(__file__).resolve().parent.parent / "screenshots"
TERMINAL_SIZE = (130, 28)
PREVIEW_FRAME_COUNT = 150
FONTS = "ui-monospace, 'DejaVu Sans Mono', Menlo, Consolas, monospace"

VARIANTS = """
[package.metadata.rgpu.variants.desktop]
target = "vulkan1.3"

[package.metadata.rgpu.variants.mobile]
device = "android-baseline-2022"

[package.metadata.rgpu.variants.web]
device = "webgpu"

[package.metadata.rgpu.variants.draw]
entry-points = ["draw::*"]
"""

# The name of each screenshot, and the keys that lead to it from the previous screenshot.
KEYS_BY_SCREENSHOT = {
    "build": "b",
    "capabilities": "c",
    "versions": "escape v",
    "entry-points": "escape 3 j",
    "sizes": "4 j",
    "code": "enter enter",
    "diff": "2 j = enter",
}


async def press_keys(pilot: Pilot[None], app: WorkbenchApp, keys: str) -> None:
    for key in keys.split():
        await pilot.press(key)
        while True:
            await pilot.pause(0.2)
            if app.is_idle:
                break


def save_screenshot(app: WorkbenchApp, name: str, temporary_directory: Path) -> None:
    svg = app.export_screenshot(title="rgpu-tui", simplify=True)
    # An image in a README cannot load web fonts.
    svg = re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.DOTALL).replace("Fira Code, monospace", FONTS)
    if any(path in svg for path in (str(temporary_directory), f"{Path.home()}/", "~/")):
        sys.exit(f"{name}.svg contains a local path")
    (OUTPUT_DIRECTORY / f"{name}.svg").write_text(svg, encoding="utf-8")


async def generate_screenshots(temporary_directory: Path) -> None:
    os.environ["XDG_STATE_HOME"] = str(temporary_directory / "state")
    demo = write_demo(temporary_directory / "particles")
    # The edit invalidates the demo's prebuilt base module, so that the compiler runs.
    for name, text in (("shaders/src/lib.rs", "// Edited.\n"), ("shaders/Cargo.toml", VARIANTS)):
        with (demo / name).open("a", encoding="utf-8") as file:
            file.write(text)
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    app = WorkbenchApp(demo, consent=True)
    async with app.run_test(size=TERMINAL_SIZE) as pilot:
        app.theme = DARK_THEME.name
        await press_keys(pilot, app, "1")
        for name, keys in KEYS_BY_SCREENSHOT.items():
            await press_keys(pilot, app, keys)
            if error := app.context.state.task_error:
                sys.exit(error.message)
            save_screenshot(app, name, temporary_directory)
        await press_keys(pilot, app, "escape g P")
        while app.context.state.preview.frame_index < PREVIEW_FRAME_COUNT:
            await pilot.pause(0.1)
        save_screenshot(app, "preview", temporary_directory)
        await press_keys(pilot, app, "2")
        app.theme = LIGHT_THEME.name
        await press_keys(pilot, app, "g c o escape")
        save_screenshot(app, "light", temporary_directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(generate_screenshots(Path(directory).resolve()))
