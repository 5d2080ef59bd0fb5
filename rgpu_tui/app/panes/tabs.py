"""The tab container, whose top border lists the tab titles."""

from typing import Any

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from rgpu_tui.app.content import join_fields, join_text, render_status
from rgpu_tui.app.panes.code import CodePane
from rgpu_tui.app.panes.log import LogPane
from rgpu_tui.app.panes.pane import TablePane
from rgpu_tui.app.panes.preview import PreviewPane
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.problems import list_problems
from rgpu_tui.app.styles import KEY, MUTED, STATUSES, WARNING, style_text
from rgpu_tui.app.widgets.segment_bar import BarSegment, SegmentBar, measure_width, select_layout

type TabView = TablePane[Any] | LogPane | CodePane | PreviewPane

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_FIRST_DIGIT = 2
_SHORT_TITLES = {"Entry points": "Entries"}
_ABBREVIATIONS = {"Variants": "Vars", "Problems": "Probs", "Doctor": "Doc"}
# Other titles are truncated to their first three letters.
_THREE_LETTER_TITLES = {"Cost": "Cst", "Problems": "Prb"}


class TabContainer(Vertical):
    def __init__(self, state: AppState, views_by_title: dict[str, TabView]) -> None:
        super().__init__()
        self.state, self.views_by_title = state, views_by_title
        self.current_view, *hidden_views = views_by_title.values()
        self.badges: dict[str | None, Content] = {}
        self._strip = _TabStrip(self)
        for view in hidden_views:
            view.display = False

    def compose(self) -> ComposeResult:
        yield self._strip
        yield from self.views_by_title.values()

    def show_tab(self, id: str) -> TabView:
        view = next(view for view in self.views_by_title.values() if view.id == id)
        self.current_view.display, view.display = False, True
        self.current_view = view
        self.sync_state()
        return view

    def sync_state(self) -> None:
        self.current_view.sync_state()
        self.badges["problems"] = _render_badge([problem.diagnostic.level for problem in list_problems(self.state)])
        self.badges["doctor"] = _render_badge([check.status for check in self.state.doctor_checks])
        self._strip.refresh()
        self.update_subtitle()

    def update_subtitle(self) -> None:
        row, view = self.state.selection.row, self.current_view
        if isinstance(view, PreviewPane):
            # The preview shows its clock in the subtitle.
            return
        is_variant_view = view.id not in ("problems", "log", "doctor")
        subject = [row.crate.name, row.label * (view.id not in ("variants", "cost"))] if row and is_variant_view else []
        stale_label = WARNING("~ out of date" if subject and self.state.results.is_stale(row) else "")
        language = view.language if isinstance(view, CodePane) and subject else ""
        view.set_border_labels(subtitle=join_fields(view.search_label, stale_label, *subject, language))


def _render_badge(levels: list[str]) -> Content:
    counts = {level: levels.count(level) for level in STATUSES if level != "ok"}
    return join_text(*(render_status(level, str(count)) for level, count in counts.items() if count))


class _TabStrip(SegmentBar):
    def __init__(self, container: TabContainer) -> None:
        super().__init__()
        self._container = container

    def get_segments(self, width: int) -> list[BarSegment]:
        titles = select_layout(self._render_titles, 6, width - 2)
        return [("╭", ""), *titles, ("─" * (width - 2 - measure_width(titles)) + "╮", "")]

    def _render_titles(self, compactness: int) -> list[BarSegment]:
        segments: list[BarSegment] = []
        for position, (title, view) in enumerate(self._container.views_by_title.items(), _FIRST_DIGIT):
            digit = 0 if view.id == "cost" else position
            is_current = view is self._container.current_view
            title = _SHORT_TITLES.get(title, title) if compactness else title
            if not is_current and compactness >= 3:
                short_titles = _ABBREVIATIONS.get(title, title), _THREE_LETTER_TITLES.get(title, title[:3]), ""
                title = short_titles[compactness - 3]
            label = style_text(title, "bold underline $foreground" if is_current else MUTED)
            badge = self._container.badges.get(view.id) or ""
            if compactness < 2:
                prefix = "─ " if compactness == 0 else " "
                text = join_text(prefix, KEY(str(digit)), " ", label, " " * bool(badge), badge, " ")
            else:
                text = join_text(" " * bool(segments), KEY(_SUPERSCRIPTS[digit]), label, badge)
            segments.append((text, f"show_tab('{view.id}')"))
        return segments
