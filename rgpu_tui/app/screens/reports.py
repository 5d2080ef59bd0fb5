"""Reports on a variant: its capability uses, its settings and a diff."""

from textual.content import Content

from rgpu_core import CapabilityUse, InterfaceChange, Location, ModuleDiff, Setting, SizeChange, VariantBuild
from rgpu_tui.app.content import Detail, DetailLine, join_fields, join_text, render_check
from rgpu_tui.app.details.capabilities import describe_capability_uses, summarize_capability
from rgpu_tui.app.details.variants import UNIVERSAL_CAPABILITIES
from rgpu_tui.app.screens.list_dialog import ReportDialog, ReportRow
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.results import group_uses_by_name, resolve_source_location
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.app.styles import BOLD, CODE, ERROR, HEADING, MUTED, PRIMARY, SUCCESS, WARNING, TextLike, style_text
from rgpu_tui.app.widgets.columns import Column
from rgpu_tui.formatting import format_size, format_size_change
from rgpu_tui.result_formatting import format_interface_change

type _ReportRows = list[ReportRow[None] | Content]


def create_requirements_report(state: AppState, row: VariantRow, build: VariantBuild) -> ReportDialog[None]:
    def create_row(use: CapabilityUse) -> ReportRow[None]:
        location = resolve_source_location(build, use.location)
        summary = summarize_capability(use.name) if use.kind == "capability" else ""
        lines = [summary, *describe_capability_uses(state, build, [use])]
        cells: list[TextLike] = [use.entry_point, PRIMARY(state.format_path(location)), CODE(use.source_text.strip())]
        return ReportRow(cells, Detail(join_fields(BOLD(use.name), use.entry_point), lines), location)

    rows: _ReportRows = []
    for uses in sorted(group_uses_by_name(build).values(), key=lambda uses: uses[0].location is None):
        if uses[0].name not in UNIVERSAL_CAPABILITIES:
            rows += [HEADING(uses[0].name), *map(create_row, uses)]
    columns = [
        Column(min_width=16, elide="start"),
        Column(min_width=20, elide="start"),
        Column(min_width=12, hide_priority=1),
    ]
    report = ReportDialog("Required capabilities", columns, rows, row.label)
    report.empty_message = "Only capabilities that every device supports are required."
    return report


def create_settings_report(state: AppState, row: VariantRow) -> ReportDialog[None]:
    settings = state.workbench.settings(row.crate, row.overrides)

    def create_row(setting: Setting) -> ReportRow[None]:
        origin, value = setting.origin, setting.value
        text = ", ".join(value) or "none" if isinstance(value, tuple) else str(value)
        text = text.lower() if isinstance(value, bool) else text
        location = Location(str(origin.file), origin.line) if origin.file else None
        source = "the draft" if origin.layer == "flag" and row.is_draft else origin.source
        path = state.format_path(location)
        lines: list[DetailLine] = [("value", CODE(text)), ("set by", source), *[("in", path)] * bool(path)]
        return ReportRow([setting.key, CODE(text), MUTED(path or source)], Detail(setting.key, lines), location)

    rows: _ReportRows = [*map(create_row, settings.origins.get(row.variant.name, ()))]
    rows += [ReportRow([WARNING("! no effect"), note], Detail("No effect", [note])) for note in settings.notes]
    rows += [ReportRow([WARNING("! warning"), warning], Detail("Warning", [warning])) for warning in settings.warnings]
    columns = [Column("setting"), Column("value", min_width=16), Column("origin", min_width=20, elide="start")]
    return ReportDialog("Settings", columns, rows, join_fields(row.crate.name, row.label))


def create_diff_report(diff: ModuleDiff) -> ReportDialog[None]:
    def create_size_row(name: str, before: int, after: int, status: str = "changed") -> ReportRow[None]:
        delta = style_text(f"{after - before:+,} B", WARNING if after > before else SUCCESS)
        change = format_size_change(before, after) if status == "changed" else status
        change = "" if change.endswith(" B") else change
        detail = Detail(name, [(diff.old, f"{before:,} bytes"), (diff.new, f"{after:,} bytes")])
        return ReportRow([name, format_size(before), format_size(after), delta, MUTED(change)], detail)

    def create_size_rows(changes: tuple[SizeChange, ...]) -> list[ReportRow[None]]:
        return [create_size_row(change.name, change.before, change.after, change.status) for change in changes]

    declaration_rows: list[ReportRow[None]] = [
        ReportRow([join_text(sign, " ", name)], Detail(name, [f"Declared only by {label}."]))
        for changes in (diff.capabilities, diff.extensions)
        for sign, label, names in ((WARNING("+"), diff.new, changes.added), (SUCCESS("-"), diff.old, changes.removed))
        for name in names
    ]
    groups = {
        "Interface": [_create_interface_row(change) for change in diff.interface],
        "Capabilities and extensions": declaration_rows,
        "Functions": create_size_rows(diff.functions),
        "Sections": create_size_rows(diff.sections),
    }
    rows: _ReportRows = [create_size_row("Total", diff.before, diff.after)]
    for title, members in groups.items():
        rows += [HEADING(title), *members] if members else []
    priorities = {"before": 2, "after": 1, "change": 0, "": 0}
    columns = [Column(title, align_right=True, hide_priority=priority) for title, priority in priorities.items()]
    return ReportDialog(f"{diff.old} → {diff.new}", [Column(min_width=28), *columns], rows)


def _create_interface_row(change: InterfaceChange) -> ReportRow[None]:
    text = format_interface_change(change)
    impact = ERROR("✗ Breaking change for hosts.") if change.breaking else SUCCESS("✓ Compatible with existing hosts.")
    return ReportRow([join_text(render_check(not change.breaking), " ", text)], Detail("Interface", [text, impact]))
