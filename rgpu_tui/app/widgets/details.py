"""The view that shows a `Detail` as wrapped text."""

from collections.abc import Sequence

from textual.content import Content

from rgpu_tui.app.content import Detail, DetailLine, fit_to_width
from rgpu_tui.app.styles import MUTED, TextLike, style_text
from rgpu_tui.app.widgets.line_view import LineView

_LABEL_GAP = 2


class DetailsView(LineView):
    has_cursor = False

    def __init__(self, detail: Detail | None = None, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._detail = detail or Detail("", [])
        self._lines: list[Content] = []

    def show_detail(self, detail: Detail | None) -> None:
        detail = detail or Detail("", [])
        if detail == self._detail:
            return
        if detail.title != self._detail.title:
            self.scroll_to(y=0, animate=False)
        self._detail = detail
        self.set_border_labels(title=detail.title)
        self.on_resize()

    def on_resize(self) -> None:
        if self.size.width:
            self._lines = wrap_lines(self._detail.lines, self.text_width)
            self.set_line_count(len(self._lines))

    def get_line(self, index: int) -> Content:
        return self._lines[index]

    def apply_search(self, text: str) -> None:
        super().apply_search(text)
        matches = (index for index, line in enumerate(self._lines) if text and text.lower() in line.plain.lower())
        self.scroll_to(y=next(matches, self.scroll_offset.y), animate=False)

    def get_clipboard_text(self) -> str:
        lines = self._detail.lines
        return "\n".join("  ".join(map(str, line)) if isinstance(line, tuple) else str(line) for line in lines)


def wrap_lines(lines: Sequence[DetailLine], width: int) -> list[Content]:
    """Wrap `lines` to `width`. Consecutive labeled lines share one label width."""
    result: list[Content] = []
    pairs: list[tuple[TextLike, TextLike]] = []
    for line in lines:
        if isinstance(line, tuple):
            pairs.append(line)
            continue
        result += _wrap_labeled_lines(pairs, width) + _wrap_content(style_text(line), width)
        pairs = []
    return result + _wrap_labeled_lines(pairs, width)


def _wrap_labeled_lines(pairs: list[tuple[TextLike, TextLike]], width: int) -> list[Content]:
    labels = [MUTED(label) if isinstance(label, str) else label for label, _ in pairs]
    indent = min(max((label.cell_length for label in labels), default=0) + _LABEL_GAP, width // 2)
    result = []
    for label, (_, text) in zip(labels, pairs, strict=True):
        if label.cell_length >= indent:
            result += _wrap_content(label, width)
            label = Content()
        for index, part in enumerate(_wrap_content(style_text(text), width - indent)):
            result.append(fit_to_width(Content() if index else label, indent) + part)
    return result


def _wrap_content(content: Content, width: int) -> list[Content]:
    return [content] if content.cell_length <= width else content.wrap(max(width, 1))
