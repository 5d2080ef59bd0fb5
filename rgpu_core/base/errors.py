"""`Failure` and the exceptions that carry one. Each message names the file and the cause."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self
lazy import difflib

from msgspec import Struct

from rgpu_core.base.diagnostics import Diagnostic, Location


class Failure(Struct, frozen=True):
    """An error as a value, for results that continue after it."""

    message: str
    hint: str | None = None
    location: Location | None = None
    diagnostics: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class RgpuError(Exception):
    """An expected error, which front ends report without a traceback."""

    title = "Failed"

    def __init__(
        self,
        message: str,
        *,
        hint: str | None = None,
        location: Location | None = None,
        diagnostics: Iterable[Diagnostic] = (),
    ) -> None:
        super().__init__(message)
        self.message, self.hint, self.location = message, hint, location
        self.diagnostics = tuple(diagnostics)

    @property
    def failure(self) -> Failure:
        return Failure(self.message, self.hint, self.location, self.diagnostics)


class BuildError(RgpuError):
    """The user's code failed to compile or link, or failed a check."""

    title = "The build failed"

    @classmethod
    def from_failures(cls, failures: Iterable[Failure], diagnostics: Iterable[Diagnostic]) -> Self:
        """Merge `failures`. If their hints differ, each hint follows its message and `hint` is None."""
        first_failure, *others = failures
        has_one_hint = all(failure.hint == first_failure.hint for failure in others)
        texts = dict.fromkeys(failure.message if has_one_hint else str(failure) for failure in (first_failure, *others))
        hint = first_failure.hint if has_one_hint else None
        return cls("\n".join(texts), hint=hint, location=first_failure.location, diagnostics=diagnostics)


class InputError(RgpuError):
    """An argument, a setting or an input file is invalid."""

    title = "Invalid input"


class NotReadyError(RgpuError):
    """A toolchain or a tool is unavailable, or the network or the disk failed."""

    title = "The environment is not ready"


class ConsentError(NotReadyError):
    """A required installation was not approved."""

    title = "An installation is required"


class CancelledError(RgpuError):
    title = "Cancelled"

    def __init__(self) -> None:
        super().__init__("cancelled")


def suggest_name(name: str, candidates: Iterable[str]) -> str | None:
    """Return a hint with the closest of `candidates` to the misspelled `name`, or None if none is close."""
    by_folded_name = {candidate.casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.casefold(), by_folded_name, n=1)
    return f"did you mean `{by_folded_name[matches[0]]}`?" if matches else None


def create_file_error(path: Path, message: str, hint: str | None = None, line: int = 0) -> InputError:
    return InputError(f"{path}: {message}", hint=hint, location=Location(str(path), line))
