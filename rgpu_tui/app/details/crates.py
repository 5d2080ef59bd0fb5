"""Details of a crate (its roles, dependencies and dependents) and of GPU sources in other languages."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from rgpu_core import Crate, ForeignSource
from rgpu_tui.app.content import Detail, DetailLine, join_fields, join_text, render_hints, split_lines
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.styles import BOLD, CODE, ERROR, MUTED, PRIMARY
from rgpu_tui.formatting import format_count, format_truncated_list
lazy from rgpu_core import suggest_rule_settings

_MAX_LISTED_FILES = 200
_MAX_LISTED_CRATES = 12
CRATE_GROUPS = ("GPU", "Shared", "CPU", "Unreadable")


def get_crate_group(crate: Crate) -> str:
    if crate.error:
        return "Unreadable"
    if {"shader", "device"} & set(crate.roles):
        return "GPU"
    if "shared" in crate.roles:
        return "Shared"
    return "GPU" if "gpu-lib" in crate.roles else "CPU"


def describe_crate(state: AppState, crate: Crate) -> Detail:
    title = join_fields(BOLD(crate.name), MUTED(crate.version), MUTED(state.format_path(crate.manifest_path)))
    if crate.error:
        hints = render_hints(("e", "edit"), ("r", "reload"))
        return Detail(title, [*split_lines(state.shorten_paths(crate.error), ERROR), "", hints])
    lines: list[DetailLine] = []
    for role in crate.roles:
        for index, reason in enumerate(reason for reason in crate.evidence if reason.role == role):
            text = join_text(reason.text, "  ", MUTED(state.format_path(reason.location)))
            lines.append((PRIMARY("" if index else role), text))
    crates_by_path = state.scan.crates_by_path
    dependencies = [crates_by_path[path] for path in _list_dependency_paths(crate) if path in crates_by_path]
    dependents = [dependent for dependent in state.scan.crates if crate.path in _list_dependency_paths(dependent)]
    lines += _describe_edges("uses", "→", dependencies) + _describe_edges("used by", "←", dependents)
    if crate.workspace_root != state.scan.root:
        lines.append(("workspace", state.format_path(crate.workspace_root)))
    if crate.is_shader and not crate.in_default_build:
        lines.append(("build", "Excluded from the default build. Select it and press b."))
    return Detail(title, lines)


def _list_dependency_paths(crate: Crate) -> list[Path]:
    return [dependency.path for dependency in crate.dependencies if dependency.path and dependency.kind != "dev"]


def _describe_edges(label: str, arrow: str, crates: list[Crate]) -> list[DetailLine]:
    lines: list[DetailLine] = []
    for group in CRATE_GROUPS:
        if names := list(dict.fromkeys(crate.name for crate in crates if get_crate_group(crate) == group)):
            text = join_text(MUTED(f"{arrow} {group}: "), format_truncated_list(names, _MAX_LISTED_CRATES))
            lines.append(("" if lines else label, text))
    return lines


class SourceGroup(NamedTuple):
    """The sources of `crate`, or those outside every crate if it is None."""

    crate: Crate | None
    directory: Path
    files: tuple[ForeignSource, ...]

    @property
    def languages(self) -> str:
        return ", ".join(f"{count} {rule}" for rule, count in Counter(file.rule for file in self.files).items())


def list_source_groups(state: AppState) -> list[SourceGroup]:
    groups = [SourceGroup(crate, crate.path, crate.foreign_sources) for crate in state.scan.crates]
    if workspace := state.scan.workspace:
        groups.append(SourceGroup(None, workspace.root, workspace.foreign_sources))
    return [group for group in groups if group.files]


def describe_source_group(state: AppState, group: SourceGroup) -> Detail:
    lines: list[DetailLine]
    if group.crate is None:
        lines = ["These files are outside every crate. To build them, list them in a crate's `rules` and `sources`."]
    elif settings := suggest_rule_settings(group.crate):
        manifest_path = state.format_path(group.crate.manifest_path)
        lines = [f"To build these files, add this to {manifest_path}:", *split_lines(settings, CODE)]
    else:
        lines = [join_text(f"These files are built with {group.crate.name}.  ", render_hints(("b", "build")))]
    lines += ["", *((file.rule, state.format_path(file.path)) for file in group.files[:_MAX_LISTED_FILES])]
    crate_name = group.crate.name if group.crate else ""
    return Detail(join_fields(BOLD(format_count(len(group.files), "GPU source")), crate_name), lines)
