"""Serialization of input: each key or click is dispatched after the previous event has been fully handled.

Textual sends an event to the widget that has focus when it arrives. With fast typing, the name that follows `A` would
reach the list before the dialog opens, and run as commands. A double click would dismiss a dialog twice, which crashes.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from textual.app import App
from textual.events import Event, MouseEvent
from textual.message_pump import MessagePump
from textual.screen import Screen

# A key bubbles to the app, its action posts a message or pushes a screen, and that moves the focus.
_DRAIN_PASS_COUNT = 3
# A widget that is removed never processes its queue.
_DRAIN_TIMEOUT_SECONDS = 1


class InputQueue:
    def __init__(self, app: App[Any], dispatch_event: Callable[[Event], Awaitable[None]]) -> None:
        self._app, self._dispatch_event = app, dispatch_event
        self._events: deque[Event] = deque()

    @property
    def is_empty(self) -> bool:
        return not self._events

    def enqueue_event(self, event: Event) -> None:
        self._events.append(event)
        if len(self._events) == 1:
            self._app.run_worker(self._dispatch_events())

    async def _dispatch_events(self) -> None:
        while self._events:
            event = self._events[0]
            self._app.call_later(self._dispatch_event, event)
            await _drain_messages(self._app)
            for _ in range(_DRAIN_PASS_COUNT):
                for node in self._get_bubbling_path(event):
                    # An app or screen with an empty queue may still be running an action or composing.
                    if node.message_queue_size or isinstance(node, App | Screen):
                        await _drain_messages(node)
            self._events.popleft()

    def _get_bubbling_path(self, event: Event) -> Sequence[MessagePump]:
        app = self._app
        if app.return_code is not None:
            return []
        if isinstance(event, MouseEvent):
            return [*app.screen.walk_children(with_self=True, reverse=True), app]
        return (app.focused or app.screen).ancestors_with_self


async def _drain_messages(node: MessagePump) -> None:
    drain_event = asyncio.Event()
    if node.call_later(drain_event.set):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_TIMEOUT_SECONDS):
                await drain_event.wait()
