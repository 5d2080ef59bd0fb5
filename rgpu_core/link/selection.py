"""Selects a variant's entry points by glob."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.spirv.index import EntryPoint

_MAX_LISTED_NAMES = 12


def is_entry_point_selected(name: str, globs: Sequence[str]) -> bool:
    """Empty `globs` select every entry point. A `name` that contains `[` also matches itself."""
    return not globs or any(name == glob or fnmatchcase(name, glob) for glob in globs)


def filter_entry_points(entry_points: Sequence[EntryPoint], globs: Sequence[str]) -> list[EntryPoint]:
    return [entry_point for entry_point in entry_points if is_entry_point_selected(entry_point.name, globs)]


def select_entry_points(entry_points: Sequence[EntryPoint], globs: Sequence[str], subject: str) -> list[EntryPoint]:
    """Like `filter_entry_points`, but raise InputError for a glob without a match. `subject` names the module."""
    for glob in globs:
        if not filter_entry_points(entry_points, [glob]):
            names = list(dict.fromkeys(entry_point.name for entry_point in entry_points))
            name_list = ", ".join(names[:_MAX_LISTED_NAMES]) + (", …" if len(names) > _MAX_LISTED_NAMES else "")
            hint = suggest_name(glob, names) or f"available entry points: {name_list}"
            raise InputError(f"{subject} has no entry point that matches `{glob}`", hint=hint)
    return filter_entry_points(entry_points, globs)
