"""Where a setting was declared, and errors that point there."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import InputError


class SettingOrigin(Struct, frozen=True):
    layer: Literal["default", "builder", "workspace", "package", "flag"]
    # The table header, or a description such as "a flag".
    source: str
    file: Path | None = None
    line: int = 0
    # Whether the table is specific to a variant.
    variant: bool = False

    @property
    def location(self) -> Location | None:
        return Location(str(self.file), self.line) if self.file else None

    @property
    def base_directory(self) -> Path:
        """The directory against which a relative path in the setting is resolved."""
        return self.file.parent if self.file else Path.cwd()

    def __str__(self) -> str:
        return f"{self.source} in {self.location}" if self.file else self.source


FLAG_ORIGIN = SettingOrigin("flag", "a flag")


def create_setting_error(origin: SettingOrigin, message: str, hint: str | None = None) -> InputError:
    prefix = "" if origin == FLAG_ORIGIN else f"{origin.location or origin.source}: "
    return InputError(prefix + message, hint=hint, location=origin.location)
