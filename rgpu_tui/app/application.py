"""The Textual `App`, which connects the state, the main screen and the terminal."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from rgpu_core import Installation
from rgpu_tui.app.actions.commands import COMMAND_BINDINGS
from rgpu_tui.app.actions.workspace import rescan_workspace
from rgpu_tui.app.actions.workspace_switching import open_initial_workspace
from rgpu_tui.app.content import split_lines
from rgpu_tui.app.input_queue import InputQueue
from rgpu_tui.app.main_screen import MainScreen
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.state.preferences import load_preferences, save_preferences
from rgpu_tui.app.styles import BOLD, style_text
from rgpu_tui.app.terminal_title import TerminalTitle
from rgpu_tui.app.themes import DARK_THEME, LIGHT_THEME, NO_COLOR_THEME, create_terminal_theme
from rgpu_tui.app.widgets.key_hints import list_key_labels
lazy from rgpu_tui.app.screens.dialogs import ConfirmDialog
lazy from rgpu_tui.app.screens.help import HelpScreen


class WorkbenchApp(App[None], inherit_bindings=False):
    CSS_PATH = "app.tcss"
    TITLE = "rgpu-tui"
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+p,colon", "command_palette", "commands", show=False, tooltip="Search all commands"),
        Binding("T", "change_theme", "theme", show=False, tooltip="Change the theme"),
        Binding("ctrl+z", "suspend_process", "suspend", show=False),
        Binding("ctrl+c,ctrl+q", "request_quit", "quit", show=False, priority=True),
    ]

    def __init__(
        self, start: Path, *, toolchain: str | None = None, consent: bool = False, build_on_start: bool = False
    ) -> None:
        # With the ANSI palette, Textual renders NO_COLOR without any color instead of in grayscale.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.context = AppContext(self, start.absolute(), toolchain, self._request_consent)
        self.terminal_title = TerminalTitle(self, self.context.state)
        self._input_queue = InputQueue(self, self._dispatch_event)
        self._has_consent, self._build_on_start = consent, build_on_start
        self._is_confirming_quit = False
        self._owns_process = False
        self.animation_level = "none"
        for theme in (DARK_THEME, LIGHT_THEME):
            self.register_theme(theme)
        self.ansi_theme_dark, self.ansi_theme_light = map(create_terminal_theme, (DARK_THEME, LIGHT_THEME))
        theme_name = NO_COLOR_THEME if self.no_color else load_preferences().theme
        self.theme = theme_name if theme_name in self.available_themes else DARK_THEME.name

    def get_default_screen(self) -> MainScreen:
        return MainScreen(self.context)

    def on_load(self) -> None:
        if sys.platform != "win32" and self._owns_process:
            for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                signal.signal(signal_number, partial(self._handle_signal, asyncio.get_running_loop()))

    def _handle_signal(self, loop: asyncio.AbstractEventLoop, signal_number: int, _frame: object) -> None:
        if not os.isatty(0):
            # The terminal is closed: Textual would block writing to it, and there is nothing to restore.
            self.on_unmount()
            os._exit(128 + signal_number)
        if not loop.is_closed():
            loop.call_soon_threadsafe(partial(self.exit, return_code=128 + signal_number))

    def on_mount(self) -> None:
        self.context.changes.listeners.append(self.terminal_title.update_title)
        self.context.actions.start_action(open_initial_workspace, self._build_on_start)
        self.app_resume_signal.subscribe(self, lambda _: self.on_app_focus())

    @property
    def is_idle(self) -> bool:
        """Whether nothing will change before the next input. Used by the tests and the screenshot script."""
        return self._input_queue.is_empty and self.context.is_idle

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste | events.MouseDown | events.MouseUp) and not event.is_forwarded:
            self._input_queue.enqueue_event(event)
        else:
            await self._dispatch_event(event)

    async def _dispatch_event(self, event: events.Event) -> None:
        # Input that arrives after the exit has no screen to go to.
        if self.return_code is None or not isinstance(event, events.InputEvent):
            await super().on_event(event)

    async def run_action(self, *args: Any, **kwargs: Any) -> bool:
        """Report an action's exception as a notification. Textual would exit the app."""
        with self.context.notifications.report_errors():
            return await super().run_action(*args, **kwargs)
        return True

    def on_app_focus(self) -> None:
        """Rescan, because files may have changed while the app was in the background."""
        if self.context.state.scan.is_complete and not self.context.state.running_task:
            self.context.actions.restart_action(rescan_workspace)

    def on_unmount(self) -> None:
        state = self.context.state
        self.context.jobs.shut_down()
        selections = {str(state.scan.root): state.selection.persisted} if state.scan.workspace else {}
        save_preferences(theme=None if self.no_color else self.theme, selections=selections)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Yield a palette command for each enabled binding that has a tooltip."""
        enabled_bindings = (entry for entry in reversed(screen.active_bindings.values()) if entry.enabled)
        for node, binding, *_ in {entry.binding.action: entry for entry in enabled_bindings}.values():
            if binding.tooltip and binding.action != "command_palette":
                help_text = style_text(f"key: {list_key_labels(binding)[0]}").markup
                yield SystemCommand(binding.tooltip, help_text, partial(self.run_action, binding.action, node))

    def action_show_help(self) -> None:
        self.push_screen(HelpScreen(self.screen, COMMAND_BINDINGS))

    def action_request_quit(self) -> None:
        if (task := self.context.tasks.blocking_task) and not self._is_confirming_quit:
            self.context.actions.start_action(self._confirm_quit, task.title)
        else:
            self.exit()

    async def _confirm_quit(self, context: AppContext, task_title: str) -> None:
        self._is_confirming_quit = True
        message = f"rgpu-tui is still {task_title}. Quitting cancels the task."
        if await context.show_dialog(ConfirmDialog("Quit?", [message], "Quit")):
            self.exit()
        self._is_confirming_quit = False

    async def _request_consent(self, installation: Installation) -> bool:
        task = self.context.state.running_task
        if self._has_consent or (task and task.has_consent):
            return True
        lines = [BOLD(installation.what), "", *split_lines(installation.detail)]
        return bool(await self.context.show_dialog(ConfirmDialog("Confirm installation", lines, "Install")))

    def run_in_terminal(self) -> None:
        """Like `run`, but also set the signal handlers, the interpreter tuning and the exit code of the process."""
        self._owns_process = True
        # Links run in threads, and handling one key waits up to this interval for the GIL many times.
        sys.setswitchinterval(0.001)
        # Garbage collection also delays keys, so prefer frequent young collections to full collections.
        gc.set_threshold(2000, 4, 600)
        try:
            self.run()
        finally:
            self.context.jobs.shut_down()
            self.terminal_title.restore_title()
        if self.return_code:
            sys.exit(self.return_code)
