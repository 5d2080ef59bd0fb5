"""The replacement for one or more of the compiler's errors."""

from msgspec import Struct

from rgpu_core.base.diagnostics import Location, SourceEdit


class Explanation(Struct, frozen=True, kw_only=True):
    # Explanations with equal keys have one cause. They become one error, whose fix has all their edits.
    key: tuple[object, ...]
    message: str
    location: Location | None
    # Each starts with `note:` or `help:`.
    notes: tuple[str, ...] = ()
    fix_title: str = ""
    # Of the file at `location`.
    edits: tuple[SourceEdit, ...] = ()
