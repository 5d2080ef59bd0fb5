"""The toolchain selected in the app. It is stored per user and workspace, never in a manifest."""

import os
from pathlib import Path

from msgspec import Struct
lazy import platformdirs

from rgpu_core.base.files import compute_digest
from rgpu_core.base.records import load_record, save_record


class _ToolchainPreference(Struct, frozen=True):
    """Later formats may only add keys."""

    format: int
    workspace: str
    toolchain: str


def _get_preference_path(workspace_root: Path) -> Path:
    directory = platformdirs.user_state_path("rgpu-tui", appauthor=False)
    return directory / "toolchains" / f"{compute_digest(str(workspace_root.resolve()))}.json"


def load_toolchain_preference(workspace_root: Path) -> str | None:
    preference = load_record(_get_preference_path(workspace_root), _ToolchainPreference)
    return preference.toolchain if preference else None


def save_toolchain_preference(workspace_root: Path, toolchain: str | None) -> None:
    """A `toolchain` of None restores automatic selection."""
    if toolchain is None:
        _get_preference_path(workspace_root).unlink(missing_ok=True)
    else:
        workspace = os.fsencode(workspace_root).decode(errors="replace")
        save_record(_get_preference_path(workspace_root), _ToolchainPreference(1, workspace, toolchain))
