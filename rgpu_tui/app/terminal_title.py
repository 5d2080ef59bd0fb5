"""The terminal title, which shows the status of the latest task."""

import contextlib
import os
import sys
from typing import Any

from textual.app import App

from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.formatting import escape_line

_PUSH_TITLE, _POP_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class TerminalTitle:
    def __init__(self, app: App[Any], state: AppState) -> None:
        self._app, self._state = app, state
        self._current_title = ""

    def update_title(self) -> None:
        task = self._state.task
        prefix = "" if not task else "… " if task.is_running else {True: "✓ ", False: "✗ ", None: ""}[task.succeeded]
        title = escape_line(f"{prefix}{self._state.scan.root.name} · rgpu-tui")
        # Textual has no API for the title, and only its driver can write without corrupting a frame.
        driver = self._app._driver
        if title != self._current_title and driver and not self._app.is_headless:
            driver.write(f"{'' if self._current_title else _PUSH_TITLE}\x1b]2;{title}\x07")
            self._current_title = title

    def restore_title(self) -> None:
        if self._current_title and sys.__stderr__:
            # The terminal may be closed.
            with contextlib.suppress(OSError):
                os.write(sys.__stderr__.fileno(), _POP_TITLE.encode())
