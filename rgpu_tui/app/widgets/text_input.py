from textual.widgets import Input

from rgpu_tui.formatting import escape_line


class TextInput(Input):
    """Escapes pasted control characters, which `Input` would write to the terminal."""

    def replace(self, text: str, start: int, end: int) -> None:
        super().replace(escape_line(text), start, end)
