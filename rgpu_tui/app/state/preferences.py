"""The preferences that persist across runs in `app.json`."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

import platformdirs
from msgspec import Struct, field

from rgpu_core import InputError, load_record, save_record

_FORMAT_VERSION = 1
_MAX_WORKSPACES = 100


class WorkspaceSelection(Struct):
    crate: str = ""
    variant: str = ""
    # The baseline variant for size comparisons, by crate directory.
    baselines: dict[str, str] = {}


class _FormatHeader(Struct):
    """The fields that every format version has."""

    format: int = _FORMAT_VERSION


class Preferences(_FormatHeader):
    theme: str = ""
    # By workspace root, most recent last.
    selections: dict[str, WorkspaceSelection] = field(default_factory=dict, name="places")


def get_preferences_path() -> Path:
    return platformdirs.user_state_path("rgpu-tui", appauthor=False) / "app.json"


def load_preferences() -> Preferences:
    """Return the stored preferences, or the defaults if the file is missing or corrupt."""
    return load_record(get_preferences_path(), Preferences) or Preferences()


def save_preferences(*, theme: str | None = None, selections: Mapping[str, WorkspaceSelection] = frozendict()) -> None:
    """Merge the arguments into the file, which another instance may have changed. A newer format is not modified."""
    if (load_record(get_preferences_path(), _FormatHeader) or _FormatHeader()).format > _FORMAT_VERSION:
        return
    preferences = load_preferences()
    preferences.theme = theme or preferences.theme
    retained_items = [(root, selection) for root, selection in preferences.selections.items() if root not in selections]
    preferences.selections = dict([*retained_items, *selections.items()][-_MAX_WORKSPACES:])
    with contextlib.suppress(OSError, UnicodeError, InputError):
        save_record(get_preferences_path(), preferences)
