"""The state and services that are passed to actions, panes and pickers."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from textual.app import App
from textual.screen import Screen

from rgpu_tui.app.services.action_runner import ActionRunner
from rgpu_tui.app.services.job_runner import ConsentHandler, JobRunner
from rgpu_tui.app.services.notifications import NotificationService
from rgpu_tui.app.services.task_manager import TaskManager
from rgpu_tui.app.state.app_state import AppState


class AppContext:
    def __init__(self, app: App[Any], directory: Path, toolchain: str | None, request_consent: ConsentHandler) -> None:
        self.app = app
        self.state = AppState(directory, toolchain, lambda: self.changes.schedule_notification())
        self.notifications = NotificationService(app, self.state)
        self.changes: ChangeNotifier = ChangeNotifier(app, self.notifications)
        self.actions: ActionRunner[AppContext] = ActionRunner(app, self, self.notifications)
        self.jobs = JobRunner(lambda events: self.tasks.dispatch_events(events), request_consent, self.notifications)
        self.tasks: TaskManager = TaskManager(self.state, self.jobs, self.notifications)
        # Set by the main screen. Shows the problems tab after a failure, and leaves it after a success.
        self.show_result: Callable[[bool], None] = lambda succeeded: None
        self.show_preview: Callable[[], None] = lambda: None
        # Concurrent scans could complete out of order.
        self.scan_lock = asyncio.Lock()

    @property
    def is_idle(self) -> bool:
        is_linking = any(crate_state.is_linking for crate_state in self.state.crate_states.values())
        is_scheduled = self.changes.is_scheduled or self.state.preview.is_redraw_pending
        return self.jobs.is_idle and not (is_linking or is_scheduled or self.actions.sleeping_count)

    async def show_dialog[T](self, dialog: Screen[T]) -> T | None:
        future: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self.app.push_screen(dialog, lambda result: None if future.done() else future.set_result(result))
        return await future


class ChangeNotifier:
    def __init__(self, app: App[Any], notifications: NotificationService) -> None:
        self._app, self._notifications = app, notifications
        self.listeners: list[Callable[[], None]] = []
        self.is_scheduled = False

    def schedule_notification(self) -> None:
        if not self.is_scheduled:
            self.is_scheduled = self._app.call_later(self._call_listeners)

    def _call_listeners(self) -> None:
        self.is_scheduled = False
        for listener in list(self.listeners):
            with self._notifications.report_errors():
                listener()
