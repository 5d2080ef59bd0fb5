from collections.abc import Sequence

from rgpu_tui.app.content import DetailLine, join_with
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.results import resolve_source_location
from rgpu_tui.app.styles import CODE, MUTED, PRIMARY
from rgpu_tui.formatting import format_truncated_list
lazy from rgpu_core import CapabilityUse, VariantBuild, describe_capability, describe_host_requirement


def describe_capability_uses(state: AppState, build: VariantBuild, uses: Sequence[CapabilityUse]) -> list[DetailLine]:
    """Describe the first of `uses`, and list the entry points of the others."""
    use = uses[0]
    lines: list[DetailLine] = []
    if location := resolve_source_location(build, use.location):
        lines.append(("used at", PRIMARY(state.format_path(location))))
    if use.source_text:
        lines.append(("", CODE(use.source_text.strip())))
    lines.append(("call chain", join_with(MUTED(" → "), [frame.function for frame in use.chain] or [use.entry_point])))
    lines.append(("instruction", use.cause + (f" (in {use.external_crate})" if use.external_crate else "")))
    if entry_points := list(dict.fromkeys(other_use.entry_point for other_use in uses))[1:]:
        lines.append(("also in", format_truncated_list(entry_points, 6)))
    return lines


def summarize_capability(name: str) -> str:
    return " ".join(filter(None, (describe_capability(name), describe_host_requirement(name))))
