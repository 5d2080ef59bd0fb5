from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Static

from rgpu_core import RgpuError
from rgpu_tui.app.content import Detail, DetailLine, join_text
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.styles import ERROR, KEY, MUTED, style_text
from rgpu_tui.app.widgets.details import DetailsView, wrap_lines
from rgpu_tui.app.widgets.segment_bar import BarSegment, SegmentBar, measure_width
from rgpu_tui.app.widgets.text_input import TextInput
from rgpu_tui.formatting import escape_line

# The dialog's border and padding, plus the gutter and scrollbar of its text.
_HORIZONTAL_MARGIN = 6
_MAX_DIALOG_WIDTH = 76
_MAX_INPUT_LENGTH = 200


class _ButtonBar(SegmentBar):
    def __init__(self, *buttons: tuple[str, str, str]) -> None:
        super().__init__()
        self._buttons = buttons

    def get_segments(self, width: int) -> list[BarSegment]:
        segments: list[BarSegment] = []
        for key, label, action in self._buttons:
            segments += [(style_text(join_text(" ", KEY(key), f" {label} "), "on $panel"), action), ("  ", "")]
        return [(" " * (width - measure_width(segments) + 1), ""), *segments[:-1]]


class ConfirmDialog(ModalScreen[bool]):
    """Only `y` confirms: the dialog can open while the user is typing, so Enter could confirm by accident."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,Y", "dismiss(True)", "yes", priority=True),
        Binding("n,N,escape", "dismiss(False)", "no", priority=True),
    ]

    def __init__(self, title: str, lines: Sequence[DetailLine], confirm_label: str) -> None:
        super().__init__(classes="dialog")
        self._title, self._lines, self._confirm_label = title, list(lines), confirm_label
        self._text = DetailsView(Detail("", self._lines))
        self.on_resize()

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title = style_text(self._title)
            yield self._text
            yield _ButtonBar(("y", self._confirm_label, "dismiss(True)"), ("n", "Cancel", "dismiss(False)"))

    def on_resize(self) -> None:
        width, height = self.app.size
        line_count = len(wrap_lines(self._lines, min(width, _MAX_DIALOG_WIDTH) - _HORIZONTAL_MARGIN))
        self._text.styles.height = max(min(line_count, height - 6), 1)


class PromptDialog(ModalScreen[str | None]):
    """Prompts for a name. `validate_name` returns a description of its effect, or raises if it is invalid."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "cancel")]

    def __init__(
        self, context: AppContext, title: str, default: str, validate_name: Callable[[str], str], submit_label: str
    ) -> None:
        super().__init__(classes="dialog")
        self.context, self._title, self._validate_name, self._submit_label = context, title, validate_name, submit_label
        self._input = TextInput(escape_line(default), max_length=_MAX_INPUT_LENGTH)
        self._message = Static(id="validation")

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title = style_text(self._title)
            yield from (self._input, self._message)
            yield _ButtonBar(("enter", self._submit_label, "submit_input"), ("esc", "Cancel", "dismiss(None)"))

    def _validate_input(self) -> str | None:
        """Update the validation message, and return the name if it is valid."""
        name = self._input.value.strip()
        try:
            with self.context.notifications.convert_errors():
                self._message.update(MUTED(self._validate_name(name) if name else "Enter a name."))
        except RgpuError as error:
            message = "; ".join(filter(None, (error.message, error.hint)))
            self._message.update(ERROR(f"✗ {self.context.state.shorten_paths(message)}"))
            return None
        return name

    def on_mount(self) -> None:
        self._validate_input()

    def on_input_changed(self) -> None:
        self._validate_input()

    def on_input_submitted(self) -> None:
        self.action_submit_input()

    def action_submit_input(self) -> None:
        if name := self._validate_input():
            self.dismiss(name)
