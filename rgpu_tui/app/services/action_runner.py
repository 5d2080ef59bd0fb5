"""Execution of actions as workers of the app, which outlives every screen."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from textual.app import App
from textual.worker import WorkType

from rgpu_tui.app.services.notifications import NotificationService


class ActionRunner[C]:
    """An action is a coroutine function whose first parameter is the context."""

    def __init__(self, app: App[Any], context: C, notifications: NotificationService) -> None:
        self._app, self._context, self._notifications = app, context, notifications
        self.sleeping_count = 0

    def start_action[*Args](self, action: Callable[[C, *Args], Awaitable[object]], *args: *Args) -> None:
        self._app.run_worker(self._create_worker(lambda: action(self._context, *args)))

    def restart_action(self, action: Callable[[C], Awaitable[object]]) -> None:
        """Start `action` and cancel its previous run."""
        worker = self._create_worker(lambda: action(self._context))
        self._app.run_worker(worker, group=action.__qualname__, exclusive=True)

    def cancel_action(self, action: Callable[[C], Awaitable[object]]) -> None:
        self._app.workers.cancel_group(self._app, action.__qualname__)

    def _create_worker(self, action: Callable[[], Awaitable[object]]) -> WorkType[None]:
        async def run_action() -> None:
            with self._notifications.report_errors():
                await action()

        return run_action

    async def sleep(self, seconds: float) -> None:
        """Like `asyncio.sleep`, except that the app does not count as idle meanwhile."""
        self.sleeping_count += 1
        try:
            await asyncio.sleep(seconds)
        finally:
            self.sleeping_count -= 1
