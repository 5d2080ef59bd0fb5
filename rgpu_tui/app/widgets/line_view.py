"""The base class of all lists: a scroll view that renders only its visible lines."""

import re
from itertools import chain
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rgpu_core import Location
from rgpu_tui.app.content import Detail
from rgpu_tui.app.styles import KEY, MUTED, WARNING, TextLike, style_text
from rgpu_tui.formatting import escape_control_characters
lazy from rgpu_tui.app.editor import open_in_editor

_GUTTER_WIDTH = 1


class LineView(ScrollView, can_focus=True, inherit_bindings=False):
    """A subclass reports its length with `set_line_count` and implements `get_line`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move_cursor(1)", "down", show=False),
        Binding("up,k", "move_cursor(-1)", "up", show=False),
        Binding("pagedown,ctrl+f", "move_page(1)", "page down", show=False),
        Binding("pageup,ctrl+b", "move_page(-1)", "page up", show=False),
        Binding("ctrl+d", "move_page(0.5)", "half a page down", show=False),
        Binding("ctrl+u", "move_page(-0.5)", "half a page up", show=False),
        Binding("home,g", "move_to_edge(-1)", "first", show=False),
        Binding("end,G", "move_to_edge(1)", "last", show=False),
        Binding("escape", "clear_search", "clear the search", show=False),
        Binding("e", "open_editor", "edit", tooltip="Open the editor at this line"),
        Binding("y", "copy_text", "copy", show=False),
    ]
    COMPONENT_CLASSES: ClassVar[set[str]] = {"line-view--cursor"}

    class Changed(Message):
        """The cursor moved, or the content under it changed."""

        def __init__(self, view: LineView) -> None:
            super().__init__()
            self.view = view

    has_cursor = True
    # Number of fixed lines above the scrolling region.
    header_height = 0

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.line_count = 0
        self.cursor = 0
        self.search_text = ""
        self._content_width = 0
        self._rendered_lines: dict[int, tuple[Content, bool]] = {}
        self._labels: dict[str, Content] = {}

    def get_line(self, index: int) -> Content:
        raise NotImplementedError

    def get_header(self) -> Content:
        return Content()

    def get_placeholder(self) -> list[TextLike]:
        """Return the centered text that is shown while there are no lines."""
        return []

    def is_selectable(self, index: int) -> bool:
        return True

    def get_detail(self) -> Detail | None:
        return None

    def get_location(self) -> Location | None:
        return None

    def get_clipboard_text(self) -> str:
        return " ".join(self.get_line(self.cursor).plain.split())

    def apply_search(self, text: str) -> None:
        self.search_text = text
        self.refresh()

    def handle_cursor_move(self) -> None:
        """Called when the user has moved the cursor."""

    @property
    def search_label(self) -> Content:
        return WARNING(f"/{self.search_text}" if self.search_text else "")

    @property
    def text_width(self) -> int:
        return max(self.size.width - _GUTTER_WIDTH - self.styles.scrollbar_size_vertical, 1)

    @property
    def page_height(self) -> int:
        return max(self.scrollable_content_region.height - self.header_height, 1)

    def set_line_count(self, line_count: int, width: int = 0) -> None:
        self.line_count = line_count
        self.cursor = max(min(self.cursor, line_count - 1), 0)
        self._content_width = width
        self._update_virtual_size()
        self._refresh_changed_lines()

    def _update_virtual_size(self) -> None:
        # Changing the virtual size triggers a screen layout, so all heights that fit the viewport map to 0.
        height = self.line_count + self.header_height
        self.virtual_size = Size(self._content_width + _GUTTER_WIDTH, height if height > self.size.height else 0)

    def _refresh_changed_lines(self) -> None:
        """Refresh only the lines that changed, because rendering dominates the key latency."""
        for y, (previous_content, was_cursor) in self._rendered_lines.items():
            content, is_cursor = self._get_viewport_line(y)
            if is_cursor != was_cursor or not content.is_same(previous_content):
                self.refresh(Region(0, y, self.size.width, 1))

    def set_border_labels(self, *, title: TextLike | None = None, subtitle: TextLike | None = None) -> None:
        """Set the labels that changed. Textual repaints the view on every assignment, even of an equal label."""
        for name, text in (("border_title", title), ("border_subtitle", subtitle)):
            if text is not None and not style_text(text).is_same(self._labels.get(name, Content())):
                self._labels[name] = style_text(text)
                setattr(self, name, self._labels[name])

    def go_to_line(self, index: int, direction: int = 1, *, center: bool = False) -> None:
        """Move the cursor to the selectable line nearest to `index`, searching in `direction` first."""
        index = max(min(index, self.line_count - 1), 0)
        lines_below, lines_above = range(index, self.line_count), range(index, -1, -1)
        candidates = chain(lines_below, lines_above) if direction > 0 else chain(lines_above, lines_below)
        if self.line_count:
            self.cursor = next(filter(self.is_selectable, candidates), index)
        top = self.scroll_offset.y
        self._reveal_cursor(center=center)
        if self.scroll_offset.y == top:
            self._refresh_changed_lines()
        self.post_message(self.Changed(self))

    def _reveal_cursor(self, *, center: bool = False) -> None:
        height = self.page_height
        # The margin keeps the group heading and the next rows visible.
        margin = (height - 1) // 2 if center else min(2, (height - 1) // 2)
        top = min(max(self.scroll_offset.y, self.cursor + margin + 1 - height), self.cursor - margin)
        if self.size.height:
            self.scroll_to(y=max(top, 0), animate=False, force=True)

    def _restore_cursor_visibility(self) -> None:
        self._reveal_cursor(center=not 0 <= self.cursor - self.scroll_offset.y < self.page_height)

    def action_move_cursor(self, lines: int) -> None:
        if self.has_cursor:
            self.go_to_line(self.cursor + lines, lines)
            self.handle_cursor_move()
        else:
            self.scroll_to(y=self.scroll_offset.y + lines, animate=False)

    def action_move_page(self, pages: float) -> None:
        self.action_move_cursor(round(pages * self.page_height))

    def action_move_to_edge(self, direction: int) -> None:
        self.action_move_cursor(direction * self.line_count)

    def action_clear_search(self) -> None:
        self.apply_search("")

    def action_open_editor(self) -> None:
        if location := self.get_location():
            open_in_editor(self.app, location)

    def action_copy_text(self) -> None:
        if self.line_count:
            self.app.copy_to_clipboard(escape_control_characters(self.get_clipboard_text()))
            self.notify("Copied to the clipboard", timeout=2)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "clear_search":
            return bool(self.search_text)
        return self.get_location() is not None if action == "open_editor" else True

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y < self.header_height or not self.has_cursor:
            return
        index = offset.y - self.header_height + self.scroll_offset.y
        if event.chain == 2:
            self.app.simulate_key("enter")
        elif index < self.line_count and self.is_selectable(index):
            self.go_to_line(index)
            self.handle_cursor_move()

    def on_resize(self) -> None:
        self._rendered_lines = {y: line for y, line in self._rendered_lines.items() if y < self.size.height}
        self._update_virtual_size()
        if self.has_cursor:
            self.call_after_refresh(self._restore_cursor_visibility)

    def render_line(self, y: int) -> Strip:
        content, is_cursor = self._rendered_lines[y] = self._get_viewport_line(y)
        marker = (KEY("▌") if self.has_focus else MUTED("▏")) if is_cursor else Content(" ")
        style = self.get_visual_style("line-view--cursor") if is_cursor else self.visual_style
        return Strip((marker + content).render_segments(style)).adjust_cell_length(self.size.width, style.rich_style)

    def _get_viewport_line(self, y: int) -> tuple[Content, bool]:
        """Return the content of viewport line `y`, and whether it has the cursor."""
        index = y - self.header_height + self.scroll_offset.y
        if not self.line_count:
            return self._get_placeholder_line(y), False
        if y < self.header_height:
            return self.get_header(), False
        if index >= self.line_count:
            return Content(), False
        content = self.get_line(index)
        if self._content_width:
            content = content[self.scroll_offset.x : self.scroll_offset.x + self.size.width]
        if self.search_text:
            pattern = re.compile(re.escape(self.search_text), re.IGNORECASE)
            content = content.highlight_regex(pattern, style=f"bold underline {WARNING}")
        return content, self.has_cursor and index == self.cursor and self.is_selectable(index)

    def _get_placeholder_line(self, y: int) -> Content:
        width = self.size.width - 2 * _GUTTER_WIDTH
        lines = [part for text in self.get_placeholder() for part in style_text(text).wrap(max(width, 1))]
        index = y - max((self.size.height - len(lines)) // 2, 0)
        return lines[index].rstrip().center(width) if 0 <= index < len(lines) else Content()
