"""Errors, warnings and notes about the user's code or configuration."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

type Level = Literal["error", "warning", "note"]


class Location(Struct, frozen=True, order=True):
    """A position in a source file. `line` and `column` are 1-based; 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class SettingFix(Struct, frozen=True, tag="setting", tag_field="kind"):
    """Adds `value` to the variant's list setting `key`, such as `capabilities` or `polyfills`."""

    title: str
    key: str
    value: str


class CommandFix(Struct, frozen=True, tag="command", tag_field="kind"):
    """Runs `argv` after the user has confirmed it."""

    title: str
    argv: tuple[str, ...]
    cwd: str | None = None
    env: tuple[tuple[str, str], ...] = ()
    # For a `cargo update`: the directory of the crate. The doctor then runs it, with an installed toolchain.
    crate: str | None = None


class ManifestEdit(Struct, frozen=True):
    """Sets the entry at `keys`. `value` and `previous` are TOML; `previous` is None for a new entry."""

    file: str
    keys: tuple[str, ...]
    value: str
    previous: str | None


class ManifestFix(Struct, frozen=True, tag="manifest", tag_field="kind"):
    """Applies `edits` after the user has confirmed them, and updates the Cargo.lock of the crate in `crate`."""

    title: str
    crate: str
    edits: tuple[ManifestEdit, ...]


class SourceEdit(Struct, frozen=True, order=True):
    """Replaces the bytes from `start` up to `end` with `text`."""

    start: int
    end: int
    text: str


class SourceFix(Struct, frozen=True, tag="source", tag_field="kind"):
    """Applies the sorted, disjoint `edits` to `file`, provided that its content still has `digest`."""

    title: str
    file: str
    digest: str
    edits: tuple[SourceEdit, ...]


type Fix = SettingFix | CommandFix | ManifestFix | SourceFix


class Diagnostic(Struct, frozen=True, kw_only=True):
    level: Level
    message: str
    location: Location | None = None
    code: str | None = None
    # The multi-line form, if there is one. rustc's contains color escapes.
    rendered: str | None = None
    fixes: tuple[Fix, ...] = ()
    crate: str | None = None
    variant: str | None = None

    def __str__(self) -> str:
        if self.rendered:
            return self.rendered.rstrip()
        location = f"\n  --> {self.location}" if self.location else ""
        return f"{self.level}: {self.message}{location}" + "".join(f"\n  fix: {fix.title}" for fix in self.fixes)


def render_error(message: str, location: Location | None, source_text: str, notes: Iterable[str]) -> str:
    """Format an error in rustc's layout."""
    line_number = str(location.line) if location else ""
    margin = " " * len(line_number)
    lines = [f"error: {message}"]
    if location:
        lines.append(f"{margin}--> {location}")
    if source_text:
        lines += [f"{margin} |", f"{line_number} | {source_text}", f"{margin} |"]
    return "\n".join([*lines, *(f"{margin} = {note}" for note in notes)])


def strip_color_escapes(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text)
