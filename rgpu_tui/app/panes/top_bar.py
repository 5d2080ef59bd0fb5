"""The top line, with the current value and the key of each picker."""

from pathlib import Path

from textual.content import Content

from rgpu_core import POLYFILLS, Variant
from rgpu_tui.app.content import join_fields, join_text
from rgpu_tui.app.details.toolchains import render_toolchain_status
from rgpu_tui.app.details.variants import format_target
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.styles import KEY, MUTED, SUCCESS, TextLike, style_text
from rgpu_tui.app.widgets.segment_bar import BarSegment, SegmentBar, select_layout
lazy from rgpu_core import ToolchainStatus


class TopBar(SegmentBar):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.state = state
        self._toolchain: ToolchainStatus | None = None

    def sync_state(self) -> None:
        self.refresh()

    def get_segments(self, width: int) -> list[BarSegment]:
        return select_layout(self._render_items, 4, width)

    def _render_items(self, compactness: int) -> list[BarSegment]:
        state, row, root = self.state, self.state.selection.row, self.state.scan.root
        name = style_text(root.name or str(root)).truncate(32 if compactness < 3 else 12, ellipsis=True)
        title = (style_text(join_text(" ", name, " "), "bold $background on $accent"), "")
        if row is None:
            return [title]
        # Keep the previous crate's toolchain until this crate's is resolved. It is usually equal, so nothing flickers.
        status = self._toolchain = state.toolchains.get(row.crate.path, self._toolchain)
        release = f"rust-gpu {status.release.version}" if status and status.release and not compactness else ""
        items = [
            ("t", join_fields(release, render_toolchain_status(status)) if status else MUTED("…"), "toolchain"),
            ("v", style_text(format_target(row.variant.link.target)), "version"),
            ("c", _summarize_capabilities(row.variant, 4 - compactness), "capabilities"),
            ("w", SUCCESS("● watching") if state.is_watching else MUTED("watch"), "watch"),
        ]
        items = items if row.crate.is_shader else items[1:]
        gap = "   " if compactness < 2 else "  "
        return [title, *((join_text(gap, KEY(key), " ", text), f"run_command('{name}')") for key, text, name in items)]


def _summarize_capabilities(variant: Variant, max_names: int) -> Content:
    link = variant.link
    if variant.device:
        return join_text(MUTED("device "), Path(variant.device).name).truncate(8 * max_names + 8, ellipsis=True)

    def render_names(names: list[str], mode: str) -> TextLike:
        is_short = len(names) <= max_names and len("".join(names)) <= 12 * max_names
        return join_text(", ".join(names) if is_short else str(len(names)), MUTED(f" {mode}")) if names else ""

    allowed_label = render_names(["any"] if link.auto else sorted(link.visible_capabilities), "allowed")
    polyfill_label = render_names(sorted(POLYFILLS[name] for name in link.polyfills), "polyfilled")
    return join_fields(allowed_label, polyfill_label) or MUTED("none allowed")
