"""Toast notifications, and the conversion of exceptions into them."""

import contextlib
import traceback
from collections.abc import Iterator
from typing import Any

from textual.app import App
from textual.notifications import SeverityLevel

from rgpu_core import CancelledError, RgpuError, convert_os_error
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.formatting import escape_control_characters

_MAX_MESSAGE_LENGTH = 600


class InternalError(RgpuError):
    title = "Internal error in rgpu-tui"


class NotificationService:
    def __init__(self, app: App[Any], state: AppState) -> None:
        self._app, self._state = app, state

    def show_notification(self, message: str, severity: SeverityLevel = "information", title: str = "") -> None:
        text = escape_control_characters(self._state.shorten_paths(message))
        text = text if len(text) <= _MAX_MESSAGE_LENGTH else f"{text[:_MAX_MESSAGE_LENGTH]}…"
        self._app.notify(text, title=title, severity=severity, markup=False, timeout=10 if severity == "error" else 4)

    def clear_notifications(self) -> None:
        self._app.clear_notifications()

    @contextlib.contextmanager
    def report_errors(self) -> Iterator[None]:
        """Suppress an exception of the block, and show it unless the problems tab already lists it."""
        try:
            with self.convert_errors(), contextlib.suppress(CancelledError):
                yield
        except RgpuError as error:
            task_error = self._state.task_error
            if task_error is None or task_error.message != error.message:
                self.show_notification(str(error.failure), "error", error.title)

    @contextlib.contextmanager
    def convert_errors(self) -> Iterator[None]:
        """Re-raise any exception of the block as an `RgpuError`."""
        try:
            yield
        except RgpuError:
            raise
        except (OSError, UnicodeEncodeError) as error:
            raise convert_os_error(error) from error
        except Exception as error:
            self._state.log.append_text("error", traceback.format_exc().rstrip())
            raise InternalError(repr(error), hint="report this bug with the traceback from the log") from error
