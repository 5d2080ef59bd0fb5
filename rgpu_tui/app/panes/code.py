from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from rgpu_core import Location
from rgpu_tui.app.actions.inspection import ensure_inspection, ensure_wgsl
from rgpu_tui.app.content import Detail, DetailLine, join_fields, join_text
from rgpu_tui.app.details.guidance import describe_pending_inspection
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.services.statistics import ensure_statistics
from rgpu_tui.app.state.inspection import DisassemblyListing, TextListing
from rgpu_tui.app.state.results import resolve_source_location
from rgpu_tui.app.state.statistics import Results, StatisticsRequest, list_gpus
from rgpu_tui.app.styles import BOLD, CODE, ERROR, KEY, MUTED, PRIMARY, TextLike, style_text
from rgpu_tui.app.widgets.text_view import TextView
lazy from rgpu_core import EntryPointStatistics

type _Listing = DisassemblyListing | TextListing

_SPIRV, _WGSL = "SPIR-V", "WGSL"
# Below this width, the source line is shown only in the details.
_MIN_WIDTH_FOR_SOURCE = 76
_MAX_LINE_WIDTH = 400
_RESULT_WIDTH = 6


class CodePane(TextView):
    """The SPIR-V, the WGSL or a GPU's machine code. In SPIR-V, search also matches source text and names."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "cycle_language", "language", tooltip="Show SPIR-V, WGSL or each GPU's machine code"),
        Binding("right_curly_bracket", "go_to_function(1)", "next function", tooltip="Go to the next function"),
        Binding("left_curly_bracket", "go_to_function(-1)", "previous function", show=False),
    ]

    def __init__(self, context: AppContext) -> None:
        super().__init__(id="code")
        self.context, self.state = context, context.state
        self._listing: _Listing | None = None
        self._pending_name: str | None = None
        # `_SPIRV`, `_WGSL` or a GPU.
        self.language = _SPIRV
        # The assembly listing, and the results that it was created from.
        self._assembly: tuple[Results, TextListing] | None = None
        self._placeholder: list[TextLike] = []

    def _load_listing(self) -> _Listing | None:
        """Return None and set the placeholder if the listing is pending or has failed."""
        inspection, language = ensure_inspection(self.context), self.language
        self._placeholder = []
        if inspection is None or language == _SPIRV:
            return inspection.listing if inspection else None
        if language == _WGSL:
            if isinstance(wgsl := ensure_wgsl(self.context, inspection), TextListing):
                return wgsl
            lines = str(wgsl).splitlines() if wgsl else []
            self._placeholder = [*map(ERROR, map(self.state.shorten_paths, lines))] or [MUTED("Translating to WGSL…")]
            return None
        ensure_statistics(self.context, StatisticsRequest([inspection.build], [language], includes_assembly=True))
        if (results := self.state.statistics.get_results(inspection.build, language, includes_assembly=True)) is None:
            self._placeholder = [MUTED(f"Compiling for {language}…")]
            return None
        if self._assembly is None or self._assembly[0] is not results:
            self._assembly = results, TextListing((item.label, _format_assembly(item)) for item in results)
        return self._assembly[1]

    def sync_state(self) -> None:
        listing = self._load_listing()
        if listing is not self._listing or listing is None:
            self._listing = listing
            self.set_line_count(listing.line_count if listing else 0, _MAX_LINE_WIDTH)
        if listing and self._pending_name:
            name, self._pending_name = self._pending_name, None
            self._go_to_symbol(listing, name)

    def reveal_symbol(self, name: str, gpu: str | None = None) -> None:
        """Go to the function or source line `name`, in SPIR-V or on `gpu`, as soon as the listing is available."""
        self._pending_name, self.language = name, gpu or _SPIRV
        self.sync_state()

    def _go_to_symbol(self, listing: _Listing, name: str) -> None:
        start = next((line for function, line in listing.list_function_starts() if function == name), None)
        self.search_text = name if start is None else ""
        first_match = index = listing.find_text(name, 0, 1) if start is None else None
        # Skip substring matches, such as `lib.rs:1` in `lib.rs:12`.
        while index is not None and name not in (listing.get_line(index).label, listing.get_line(index).function):
            index = listing.find_text(name, (index + 1) % self.line_count, 1)
            if index == first_match:
                break
        self.go_to_line(start or index or 0, center=True)

    def find_text(self, text: str, start: int, direction: int) -> int | None:
        return self._listing.find_text(text, start, direction) if self._listing else None

    def get_line(self, index: int) -> Content:
        assert self._listing
        line = self._listing.get_line(index)
        text = line.text[:_MAX_LINE_WIDTH]
        if isinstance(self._listing, TextListing):
            return (
                KEY(text)
                if text.startswith(("// ", "fn "))
                else style_text(text).highlight_regex(r"(;|//) .*", style=MUTED)
            )
        result_id, separator, operation = text.partition(" = ")
        has_result = separator and result_id.startswith("%")
        text = f"{result_id:>{_RESULT_WIDTH}} = {operation}" if has_result else " " * (_RESULT_WIDTH + 3) + text
        code = style_text(text).highlight_regex(r"%\d+", style=MUTED).highlight_regex(r"\bOp\w+", style=PRIMARY)
        code = code.highlight_regex(r"\bOp(Function|FunctionEnd|Label)\b", style=KEY)
        if self.text_width < _MIN_WIDTH_FOR_SOURCE or not line.starts_source_line:
            return code
        file = line.label.rpartition("/")[2]
        padding = " " * max(self.text_width * 9 // 20 - code.cell_length, 2)
        return join_text(code, padding, MUTED(f"{file}  "), CODE(line.source.strip()[:_MAX_LINE_WIDTH]))

    def get_placeholder(self) -> list[TextLike]:
        return self._placeholder or describe_pending_inspection(self.state)

    def get_location(self) -> Location | None:
        inspection = self.state.inspection
        if self._listing is None or inspection is None:
            return None
        return resolve_source_location(inspection.build, self._listing.get_line(self.cursor).location)

    def get_detail(self) -> Detail | None:
        if self._listing is None:
            return None
        line = self._listing.get_line(self.cursor)
        position = MUTED(f"{self.cursor + 1:,} of {self.line_count:,}")
        lines: list[DetailLine] = [PRIMARY(line.label), CODE(line.source.strip())] if line.location else [line.text]
        return Detail(join_fields(self._listing.get_module_name(self.cursor), BOLD(line.function), position), lines)

    def get_clipboard_text(self) -> str:
        return self._listing.get_line(self.cursor).text if self._listing else ""

    def action_cycle_language(self) -> None:
        languages = [_SPIRV, _WGSL, *list_gpus([build] if (build := self.state.selected_build) else [])]
        index = languages.index(self.language) + 1 if self.language in languages else 0
        self.language, self.search_text = languages[index % len(languages)], ""
        # The listings of all GPUs have the same functions.
        function = self._listing.get_line(self.cursor).function if self._listing else None
        self._pending_name = (
            function if self._assembly and self._listing is self._assembly[1] and index < len(languages) else None
        )
        self.go_to_line(0)
        self.state.notify_change()

    def action_go_to_function(self, direction: int) -> None:
        starts = [line for _, line in self._listing.list_function_starts()] if self._listing else []
        if candidates := [line for line in starts[::direction] if (line - self.cursor) * direction > 0]:
            self.go_to_line(candidates[0], center=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self._listing is not None if action == "go_to_function" else super().check_action(action, parameters)


def _format_assembly(result: EntryPointStatistics) -> str:
    if result.status != "ok":
        return f"; {result.status}: {result.message}"
    return f"; {result.driver}\n{result.assembly or '; the driver gives no assembly'}"
