"""The incremental search input that `/` opens at the bottom of the screen."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Label

from rgpu_tui.app.widgets.line_view import LineView
from rgpu_tui.app.widgets.text_input import TextInput


class SearchBar(Horizontal):
    """Await the mount, so that the bar has focus before the next key is dispatched as a command."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel_search", "clear"),
        Binding("down", "move_cursor(1)", "down", show=False),
        Binding("up", "move_cursor(-1)", "up", show=False),
    ]

    def __init__(self, view: LineView) -> None:
        super().__init__()
        self._view = view

    def compose(self) -> ComposeResult:
        yield Label(" / ")
        yield TextInput(self._view.search_text, placeholder="type to search · enter accepts · esc clears", compact=True)

    def on_mount(self) -> None:
        self.screen.set_focus(self.query_one(Input))

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._view.apply_search(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.screen.set_focus(self._view)

    def on_descendant_blur(self) -> None:
        self.remove()

    def action_move_cursor(self, lines: int) -> None:
        self._view.action_move_cursor(lines)

    def action_cancel_search(self) -> None:
        self._view.apply_search("")
        self.screen.set_focus(self._view)
