"""The help screen: the bindings of the focused pane or picker, then the global bindings."""

import inspect
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.screen import ModalScreen, Screen

from rgpu_core import __version__
from rgpu_tui.app.content import Detail, DetailLine
from rgpu_tui.app.screens.list_dialog import ListDialog
from rgpu_tui.app.styles import HEADING, KEY
from rgpu_tui.app.widgets.details import DetailsView
from rgpu_tui.app.widgets.key_hints import KeyHints, list_key_labels
from rgpu_tui.app.widgets.line_view import LineView
from rgpu_tui.app.widgets.search_bar import SearchBar


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "open_search", "search"),
        Binding("escape,q,question_mark,f1", "dismiss(None)", "close"),
    ]

    def __init__(self, screen: Screen[Any], command_sections: dict[str, list[Binding]]) -> None:
        super().__init__(classes="help")
        self._text = DetailsView(Detail("", _describe_screen(screen, command_sections)))
        self._text.border_title = "Help"
        self._text.border_subtitle = f"rgpu-tui {__version__}"

    def compose(self) -> ComposeResult:
        yield self._text
        yield KeyHints()

    async def action_open_search(self) -> None:
        await self.mount(SearchBar(self._text))


def _describe_screen(screen: Screen[Any], command_sections: dict[str, list[Binding]]) -> list[DetailLine]:
    subject: DOMNode = screen if isinstance(screen, ListDialog) or screen.focused is None else screen.focused
    list_bindings = _list_bindings(LineView)
    sections = {"Lists": list_bindings}
    if subject is not screen:
        command_bindings = [*bindings for bindings in command_sections.values()]
        global_bindings = _list_bindings(type(screen)) + _list_bindings(type(screen.app))
        navigation_bindings = [binding for binding in global_bindings if binding not in command_bindings]
        sections = {**command_sections, "Navigation": navigation_bindings, **sections}
    lines: list[DetailLine] = [HEADING("Current view"), " ".join((inspect.getdoc(type(subject)) or "").split())]
    lines += [_describe_binding(binding) for binding in _list_bindings(type(subject)) if binding not in list_bindings]
    for title, bindings in sections.items():
        lines += ["", HEADING(title), *map(_describe_binding, bindings)] if bindings else []
    return lines


def _list_bindings(node_type: type) -> list[Binding]:
    """Return the bindings of `node_type` and its bases, excluding Textual's classes."""
    bases = [base for base in node_type.__mro__ if base.__module__.startswith("rgpu_tui")]
    return [binding for base in bases for binding in vars(base).get("BINDINGS", ())]


def _describe_binding(binding: Binding) -> DetailLine:
    return KEY(" ".join(list_key_labels(binding)[:2]).ljust(15)), binding.tooltip or binding.description.capitalize()
