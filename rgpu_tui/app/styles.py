"""Styled text. Strings are never parsed as markup, and their control characters are escaped."""

from textual.content import Content
lazy from rich.text import Text

from rgpu_tui.formatting import escape_except_colors, escape_line

type TextLike = Content | str

# Generated code can have lines of several megabytes, which take seconds to wrap. Copied text is not truncated.
MAX_LINE_LENGTH = 8000


class TextStyle(str):
    """A Textual style string. Calling it applies the style to `text`."""

    def __call__(self, text: TextLike) -> Content:
        return style_text(text, self)


BOLD = TextStyle("bold")
MUTED = TextStyle("$foreground 62%")
FAINT = TextStyle("$foreground 25%")
SUCCESS = TextStyle("$text-success")
ERROR = TextStyle("$text-error")
WARNING = TextStyle("$text-warning")
ACCENT = TextStyle("$text-accent")
PRIMARY = TextStyle("$text-primary")
CODE = TextStyle("$text-secondary")
KEY = TextStyle(f"bold {ACCENT}")
HEADING = TextStyle(f"bold {PRIMARY}")
# The symbol and style of each status, in order of decreasing severity.
STATUSES = frozendict(error=("✗", ERROR), warning=("!", WARNING), note=("•", MUTED), ok=("✓", SUCCESS))


def _truncate_line(text: str) -> str:
    return text if len(text) <= MAX_LINE_LENGTH else f"{text[:MAX_LINE_LENGTH]}…"


def style_text(text: TextLike, style: str = "") -> Content:
    content = Content(escape_line(_truncate_line(text))) if isinstance(text, str) else text
    return content.stylize_before(style) if style else content


def parse_ansi(text: str) -> Content:
    """Convert one line of tool output, preserving its ANSI colors."""
    text = escape_except_colors(_truncate_line(text)).expandtabs(4)
    return Content.from_rich_text(Text.from_ansi(text)) if "\x1b" in text else Content(text)
