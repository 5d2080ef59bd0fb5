"""Random keys, clicks, resizes and file edits. HYPOTHESIS_PROFILE=fuzz runs more steps with random seeds."""

import asyncio
import os
import random
import shutil

import pytest
from textual import events

from rgpu_core.base.errors import ConsentError
from rgpu_core.base.job import Job
from tests.app.driver import open_app

IS_FUZZ_PROFILE = os.environ.get("HYPOTHESIS_PROFILE") == "fuzz"
SEEDS = [random.randrange(10**6) for _ in range(40)] if IS_FUZZ_PROFILE else [1]
STEP_COUNT = 120 if IS_FUZZ_PROFILE else 12

KEYS = [
    *"12345678jjkkhlgGbBwxoasupvcdt=imACRDr+W[]{}z/?:TeyynNfq é",
    *["enter"] * 6,
    *["escape"] * 8,
    *("tab", "shift+tab", "up", "down", "left", "right", "pagedown", "ctrl+u", "backspace", "ctrl+c"),
    *"V" * IS_FUZZ_PROFILE,
]
PREVIEW_KEYS = [*"PPP99nnE|SI.,  23jkGpuz1", *["enter", "escape"] * 4, "backspace", "shift+left", "shift+down", "down"]
SIZES = [(80, 24), (200, 50), (120, 30), (40, 10), (12, 5), (1, 1)]
EDITS = ["// Edited.\n", "[broken", '[package.metadata.rgpu.variants.two]\ntarget = ["vulkan1.1", "spv1.3"]\n']
FILES = ["Cargo.toml", "shaders/Cargo.toml", "shaders/Cargo.toml", "shaders/src/lib.rs", "Cargo.lock"]


@pytest.fixture(autouse=True)
def _denied_consent(monkeypatch):
    """Prevent installations. The editor cannot start either, because the app is headless."""

    def deny_consent(job, name, detail):
        raise ConsentError(f"{name} is not installed")

    monkeypatch.setattr(Job, "require_consent", deny_consent)


def apply_random_event(driver, rng, root, originals):
    sample = rng.random()
    if sample < 0.06:
        driver.app.post_message(events.Resize.from_dimensions(rng.choice(SIZES), None))
    elif sample < 0.16:
        x, y = (rng.randrange(extent) for extent in driver.app.size)
        for event_type in [events.MouseDown, events.MouseUp] * rng.choice((1, 2)):
            driver.app.post_message(event_type(None, x, y, 0, 0, 1, False, False, False))
    elif sample < 0.20:
        path = root / rng.choice(FILES)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(originals[path] + rng.choice(EDITS).encode())
    elif sample < 0.21:
        shutil.rmtree(rng.choice((root, root / "shaders", root / "target")), ignore_errors=True)
    elif sample < 0.33:
        for path, content in originals.items():
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        driver.app.post_message(events.AppFocus())


@pytest.mark.parametrize("keys", [KEYS, PREVIEW_KEYS], ids=["all", "preview"])
@pytest.mark.parametrize("seed", SEEDS)
async def test_random_input_does_not_crash_or_hang_app(two_variant_demo, lavapipe, seed, keys):
    rng = random.Random(seed)
    originals = {path: path.read_bytes() for path in sorted(two_variant_demo.rglob("*")) if path.is_file()}
    async with open_app(two_variant_demo, size=(100, 30), build_on_start=keys is PREVIEW_KEYS) as driver:
        driver.app.exit = lambda: None
        for _ in range(STEP_COUNT):
            apply_random_event(driver, rng, two_variant_demo, originals)
            for key in rng.choices(keys, k=rng.choice((1, 1, 2, 6))):
                driver.send_key(key)
            await driver.wait_until_idle() if rng.random() < 0.5 else await asyncio.sleep(rng.random() / 100)
            assert driver.app.return_code is None
            driver.screen_text.encode()
        driver.app.post_message(events.Resize.from_dimensions((80, 24), None))
        await driver.press_keys(*["escape"] * 8, "1")
        assert len(driver.app.screen_stack) == 1
        assert driver.app.focused.id == "crates"
