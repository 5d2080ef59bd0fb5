import gc

import pytest
from textual.screen import Screen

from rgpu_core.build import watch
from rgpu_tui.app.actions import workspace
from tests.app.driver import VARIANT_SETTINGS
from tests.support import append_text


@pytest.fixture(autouse=True)
def _isolated_preferences(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True)
def _minimal_delays(monkeypatch):
    """Remove delays and skip rendering. `AppDriver.lines` renders the screen on demand."""
    monkeypatch.setattr(workspace, "_DEBOUNCE_SECONDS", 0)
    monkeypatch.setattr(watch, "_CANCELLATION_POLL_MS", 10)
    monkeypatch.setattr(Screen, "_compositor_refresh", lambda screen: screen._dirty_widgets.clear())
    # Collect garbage as rarely as the command does.
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    yield
    gc.set_threshold(*thresholds)


@pytest.fixture(autouse=True)
def _rust_availability(request, tmp_path, monkeypatch):
    """Hide the Rust installation from tests without the compiler mark, which also speeds up the doctor checks."""
    if not request.node.get_closest_marker("compiler"):
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        for name in ("RUSTUP_HOME", "CARGO_HOME"):
            monkeypatch.setenv(name, str(tmp_path / "no-rust"))


@pytest.fixture
def empty_directory(tmp_path):
    (tmp_path / "empty").mkdir()
    return tmp_path / "empty"


@pytest.fixture
def two_variant_demo(demo, tools):
    append_text(demo / "shaders/Cargo.toml", VARIANT_SETTINGS)
    return demo
