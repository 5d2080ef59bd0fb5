"""A one-line widget of clickable segments that are laid out for the current width."""

from collections.abc import Callable, Sequence

from textual import events
from textual.content import Content
from textual.widget import Widget

from rgpu_tui.app.content import fit_to_width, join_text
from rgpu_tui.app.styles import TextLike, style_text

# The text, and the screen action that a click on it runs.
type BarSegment = tuple[TextLike, str]


class SegmentBar(Widget):
    def get_segments(self, width: int) -> Sequence[BarSegment]:
        raise NotImplementedError

    def render(self) -> Content:
        return fit_to_width(join_text(*(text for text, _ in self.get_segments(self.size.width))), self.size.width)

    async def on_click(self, event: events.Click) -> None:
        right_edge = 0
        for text, action in self.get_segments(self.size.width):
            right_edge += style_text(text).cell_length
            if event.x < right_edge:
                if action:
                    await self.run_segment_action(action)
                return

    async def run_segment_action(self, action: str) -> None:
        await self.screen.run_action(action)


def measure_width(segments: Sequence[BarSegment]) -> int:
    return sum(style_text(text).cell_length for text, _ in segments)


def select_layout(render: Callable[[int], list[BarSegment]], level_count: int, width: int) -> list[BarSegment]:
    """Render at the lowest compactness level that fits `width`, or else at the highest of `level_count` levels."""
    layouts = map(render, range(level_count - 1))
    return next((layout for layout in layouts if measure_width(layout) <= width), None) or render(level_count - 1)
