"""A line at the bottom of the screen that edits one of several named values while their effect stays visible."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Input, Label

from rgpu_tui.app.styles import MUTED, style_text
from rgpu_tui.app.widgets.text_input import TextInput

_MAX_VALUE_LENGTH = 2000


class InputBar(Horizontal):
    """Calls `on_edit` with a name and its text for each change, or with None if the text is the initial one again."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "revert_edits", "revert"),
        Binding("down,tab", "select_value(1)", "next input"),
        Binding("up,shift+tab", "select_value(-1)", "previous input"),
    ]

    def __init__(self, owner: Widget, texts: dict[str, str], on_edit: Callable[[str, str | None], None]) -> None:
        super().__init__()
        self._owner, self._on_edit = owner, on_edit
        self._initial_texts, self._texts = texts, dict(texts)
        self._names, self._index = list(texts), 0
        self._label = Label()
        self._input = TextInput(placeholder="automatic", compact=True, max_length=_MAX_VALUE_LENGTH)

    def compose(self) -> ComposeResult:
        yield from (self._label, self._input, Label(MUTED(" ↑↓ input · enter accepts · esc reverts "), id="keys"))

    def on_mount(self) -> None:
        self.action_select_value(0)
        self.screen.set_focus(self._input)

    def action_select_value(self, step: int) -> None:
        self._index = (self._index + step) % len(self._names)
        name = self._names[self._index]
        self._label.update(style_text(f" {name} = "))
        with self._input.prevent(Input.Changed):
            self._input.value = self._texts[name]
        self._input.select_all()

    def _set_text(self, name: str, text: str) -> None:
        if text != self._texts[name]:
            self._texts[name] = text
            self._on_edit(name, None if text == self._initial_texts[name] else text)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._set_text(self._names[self._index], self._input.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.screen.set_focus(self._owner)

    def on_descendant_blur(self) -> None:
        if self.app.app_focus:
            self.remove()

    def action_revert_edits(self) -> None:
        for name, text in self._initial_texts.items():
            self._set_text(name, text)
        self.screen.set_focus(self._owner)
