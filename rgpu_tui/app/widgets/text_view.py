"""A view of arbitrarily long text, with search and horizontal scrolling."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from rgpu_tui.app.widgets.line_view import LineView

_SCROLL_STEP = 16


class TextView(LineView):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "find_match(1)", "next match"),
        Binding("N", "find_match(-1)", "previous match"),
        Binding("right,l", "scroll_columns(1)", "scroll right", show=False),
        Binding("left,h", "scroll_columns(-1)", "scroll left", show=False),
    ]

    def find_text(self, text: str, start: int, direction: int) -> int | None:
        """Return the index of the first line from `start` that contains `text`, wrapping around."""
        raise NotImplementedError

    def apply_search(self, text: str) -> None:
        super().apply_search(text)
        if text:
            self._go_to_match(self.cursor, 1)
        self.post_message(self.Changed(self))

    def action_find_match(self, direction: int) -> None:
        if not self._go_to_match(self.cursor + direction, direction):
            self.notify(f"No matches for “{self.search_text}”.", markup=False, timeout=2)

    def _go_to_match(self, start: int, direction: int) -> bool:
        index = self.find_text(self.search_text, start % self.line_count, direction) if self.line_count else None
        if index is not None:
            self.go_to_line(index, center=True)
        return index is not None

    def action_scroll_columns(self, direction: int) -> None:
        self.scroll_to(x=self.scroll_offset.x + direction * _SCROLL_STEP, animate=False, force=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "find_match":
            return bool(self.search_text)
        if action == "scroll_columns" and parameters == (-1,):
            # At the left edge, the key bubbles to the screen, which focuses the left pane.
            return self.scroll_offset.x > 0
        return super().check_action(action, parameters)
