"""The footer that lists the enabled key bindings, starting with those of the focused widget."""

from textual.binding import Binding
from textual.keys import key_to_character

from rgpu_tui.app.content import join_text
from rgpu_tui.app.styles import KEY
from rgpu_tui.app.widgets.segment_bar import BarSegment, SegmentBar, measure_width

# Right-aligned, and shown at any terminal width.
_PINNED_HINTS = ("help", "quit", "close")
# Dropped first if the terminal is too narrow.
_LOW_PRIORITY_ACTIONS = ("open_editor", "open_search", "app.focus_next")
_KEY_LABELS = frozendict(
    escape="esc", slash="/", enter="enter", space="space", tab="tab", up="↑", down="↓", left="←", right="→"
)


class KeyHints(SegmentBar):
    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def get_segments(self, width: int) -> list[BarSegment]:
        by_action: dict[str, Binding] = {}
        for active_binding in self.screen.active_bindings.values():
            if active_binding.binding.show and active_binding.enabled:
                by_action.setdefault(active_binding.binding.action, active_binding.binding)
        bindings = sorted(by_action.values(), key=lambda binding: binding.action in _LOW_PRIORITY_ACTIONS)
        left = [self._create_hint(binding) for binding in bindings if binding.description not in _PINNED_HINTS]
        right = [self._create_hint(binding) for binding in by_action.values() if binding.description in _PINNED_HINTS]
        while left and measure_width(left + right) > width:
            left.pop()
        return [*left, (" " * (width - measure_width(left + right)), ""), *right]

    def _create_hint(self, binding: Binding) -> BarSegment:
        return join_text(" ", KEY(list_key_labels(binding)[0]), f" {binding.description} "), binding.key

    async def run_segment_action(self, action: str) -> None:
        self.app.simulate_key(action)


def list_key_labels(binding: Binding) -> list[str]:
    return [_KEY_LABELS.get(key) or _get_printable_character(key) or key for key in binding.key.split(",")]


def _get_printable_character(key: str) -> str | None:
    character = key_to_character(key)
    return character if character and character.isprintable() else None
