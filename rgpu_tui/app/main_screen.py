"""The main screen: pane layout and focus navigation."""

from itertools import chain
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from rgpu_tui.app.actions.commands import COMMAND_BINDINGS, COMMANDS
from rgpu_tui.app.actions.preview_controls import start_preview
from rgpu_tui.app.panes.code import CodePane
from rgpu_tui.app.panes.cost import CostPane
from rgpu_tui.app.panes.crates import CratesPane
from rgpu_tui.app.panes.doctor import DoctorPane
from rgpu_tui.app.panes.entry_points import EntryPointsPane
from rgpu_tui.app.panes.log import LogPane
from rgpu_tui.app.panes.preview import PreviewPane
from rgpu_tui.app.panes.problems import ProblemsPane
from rgpu_tui.app.panes.progress_line import ProgressLine
from rgpu_tui.app.panes.sizes import SizesPane
from rgpu_tui.app.panes.tabs import TabContainer, TabView
from rgpu_tui.app.panes.top_bar import TopBar
from rgpu_tui.app.panes.variants import VariantsPane
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.widgets.details import DetailsView
from rgpu_tui.app.widgets.key_hints import KeyHints
from rgpu_tui.app.widgets.line_view import LineView
lazy from rgpu_tui.app.widgets.search_bar import SearchBar

_TAB_IDS = ("variants", "entries", "sizes", "code", "problems", "log", "doctor", "preview")
_LONG_NAMES = {"entries": "entry points"}


class MainScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "#crates"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-medium"), (140, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *chain.from_iterable(COMMAND_BINDINGS.values()),
        Binding("P", "start_preview", "preview", tooltip="Run the selected entry point in the preview"),
        Binding("1", "focus_crates", "crates", show=False, tooltip="Go to the crates"),
        *(
            Binding(str(digit), f"show_tab('{id}')", id, show=False, tooltip=f"Go to the {_LONG_NAMES.get(id, id)}")
            for digit, id in enumerate(_TAB_IDS, 2)
        ),
        Binding("0", "show_tab('cost')", "cost", show=False, tooltip="Go to the cost on each GPU"),
        Binding("tab", "cycle_focus(1)", "next pane", show=False),
        Binding("shift+tab", "cycle_focus(-1)", "previous pane", show=False),
        Binding("left,h", "focus_crates", "pane on the left", show=False),
        Binding("right,l", "focus_tab", "pane on the right", show=False),
        Binding("escape", "go_back", "back", show=False),
        Binding("right_square_bracket", "go_to_problem(1)", show=False, tooltip="Go to the next problem"),
        Binding("left_square_bracket", "go_to_problem(-1)", show=False, tooltip="Go to the previous problem"),
        Binding("z", "toggle_zoom", "zoom", show=False, tooltip="Toggle the zoom of this pane"),
        Binding("slash", "open_search", "search", tooltip="Filter a list, or search a text"),
        Binding("question_mark,f1", "app.show_help", "help", tooltip="Show the keys"),
        Binding("q", "app.request_quit", "quit", tooltip="Quit"),
    ]

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.context = context
        state = context.state
        self.crates = CratesPane(context)
        self.problems = ProblemsPane(context, "problems")
        self.code = CodePane(context)
        views: dict[str, TabView] = {
            "Variants": VariantsPane(context, "variants"),
            "Entry points": EntryPointsPane(context, "entries"),
            "Sizes": SizesPane(context),
            "Code": self.code,
            "Problems": self.problems,
            "Log": LogPane(state),
            "Doctor": DoctorPane(context, "doctor"),
            "Preview": PreviewPane(context),
        }
        self.tabs = TabContainer(state, views | {"Cost": CostPane(context)})
        self.details = DetailsView(id="details")
        self._right_column = Vertical(self.tabs, self.details, id="right")
        self._top_bar, self._progress = TopBar(state), ProgressLine(state)
        # The view whose selected row the details describe.
        self._details_source: LineView = self.crates
        self._is_zoomed = False
        # The tab that Esc returns to after a drill-down.
        self._return_tab: str | None = None

    def compose(self) -> ComposeResult:
        yield self._top_bar
        yield Horizontal(self.crates, self._right_column, id="panes")
        yield self._progress
        yield KeyHints()

    def on_mount(self) -> None:
        self.context.changes.listeners.append(self.sync_state)
        self.context.tasks.progress_listeners.append(self._sync_progress)
        self.context.show_result = self._show_result
        self.context.show_preview = self.action_start_preview
        self.sync_state()

    def on_unmount(self) -> None:
        self.context.changes.listeners.remove(self.sync_state)
        self.context.tasks.progress_listeners.remove(self._sync_progress)

    def _sync_progress(self) -> None:
        if isinstance(self.tabs.current_view, LogPane):
            self.tabs.current_view.sync_state()

    def sync_state(self) -> None:
        for widget in (self._top_bar, self.crates, self.tabs, self._progress):
            widget.sync_state()
        self._update_details()

    def _update_details(self) -> None:
        state, detail = self.context.state, self._details_source.get_detail()
        self.details.show_detail(detail)
        # In a workspace with nothing to build, the placeholder text needs the full height.
        is_empty = state.selection.row is None and state.scan.is_complete
        self._right_column.set_class(is_empty, "without-variants")
        self._right_column.set_class(is_empty and detail is None, "without-details")
        self.refresh_bindings()

    def on_line_view_changed(self, event: LineView.Changed) -> None:
        if event.view is self._details_source:
            self.tabs.update_subtitle()
            self._update_details()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, LineView) and event.widget is not self.details:
            self._details_source = event.widget
            self._update_details()

    def on_sizes_pane_code_requested(self, event: SizesPane.CodeRequested) -> None:
        self.action_show_tab("code")
        self._return_tab = "sizes"
        self.code.reveal_symbol(event.name)

    def on_cost_pane_assembly_requested(self, event: CostPane.AssemblyRequested) -> None:
        self.code.reveal_symbol(event.label, event.gpu)
        self.action_show_tab("code")
        self._return_tab = "cost"

    def _focus_view(self, view: LineView) -> None:
        region = "crates" if view is self.crates else "details" if view is self.details else "tabs"
        zoom_classes = [f"zoom-{region}"] if self._is_zoomed else []
        self.query_one("#panes").set_classes([f"tab-{self.tabs.current_view.id}", *zoom_classes])
        self.set_focus(view, scroll_visible=False)

    def _show_result(self, succeeded: bool) -> None:
        """Switch to the tab for the result, unless the user is in the log or the preview, or typing a search."""
        tab_id = self.tabs.current_view.id
        if tab_id == "preview" or not isinstance(self.focused, LineView):
            return
        if not succeeded and tab_id != "log":
            self.action_show_tab("problems")
            self.problems.go_to_line(0)
        elif succeeded and ((self.focused is self.crates and tab_id == "variants") or tab_id == "problems"):
            self.action_show_tab("variants")

    def action_run_command(self, name: str) -> None:
        COMMANDS[name].run(self.context)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "start_preview":
            return self.context.state.selection.row is not None
        return action != "run_command" or bool(COMMANDS[str(parameters[0])].is_enabled(self.context.state))

    def action_show_tab(self, name: str) -> None:
        self._return_tab = None
        self._focus_view(self.tabs.show_tab(name))

    def action_start_preview(self) -> None:
        view = self.tabs.current_view
        entry_point = view.selected_label if isinstance(view, EntryPointsPane) else None
        self.action_show_tab("preview")
        self.context.actions.start_action(start_preview, entry_point)

    def action_focus_crates(self) -> None:
        self._focus_view(self.crates)

    def action_focus_tab(self) -> None:
        self._focus_view(self.tabs.current_view)

    def action_focus_details(self) -> None:
        self._focus_view(self.details)

    def action_cycle_focus(self, step: int) -> None:
        order: list[LineView] = [self.crates, self.tabs.current_view]
        order += [] if self._right_column.has_class("without-details") else [self.details]
        index = next((index for index, view in enumerate(order) if view is self.focused), 0)
        self._focus_view(order[(index + step) % len(order)])

    def action_go_back(self) -> None:
        if self._is_zoomed:
            self.action_toggle_zoom()
        elif self._return_tab and self.focused is self.tabs.current_view:
            self.action_show_tab(self._return_tab)
        else:
            self._focus_view(self._details_source if self.focused is self.details else self.crates)

    def action_toggle_zoom(self) -> None:
        if isinstance(self.focused, LineView):
            self._is_zoomed = not self._is_zoomed
            self._focus_view(self.focused)

    async def action_open_search(self) -> None:
        if isinstance(self.focused, LineView):
            await self.mount(SearchBar(self.focused))

    def action_go_to_problem(self, direction: int) -> None:
        was_visible = self.tabs.current_view is self.problems
        self.action_show_tab("problems")
        self.problems.step_cursor(direction if was_visible else 0)
