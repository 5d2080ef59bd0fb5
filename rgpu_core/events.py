"""The events that a job emits. `subject` is a crate name, `crate/variant`, or the software being installed."""

from typing import Literal

from msgspec import Struct

from rgpu_core.base.diagnostics import Diagnostic

Stage = Literal["install", "compile", "link", "run", "verify", "stats"]


class StageStarted(Struct, frozen=True):
    stage: Stage
    subject: str


class Progress(Struct, frozen=True):
    """`done` of `total` steps; a `total` of 0 means unknown. `estimate` is the stage's last duration in seconds."""

    stage: Stage
    subject: str
    done: float
    total: float
    current: str
    estimate: float | None = None


class PassFinished(Struct, frozen=True):
    """A pass of rust-gpu's linker, or of the variant link, has finished."""

    subject: str
    name: str
    seconds: float


class StageFinished(Struct, frozen=True):
    stage: Stage
    subject: str
    seconds: float
    succeeded: bool


class CommandStarted(Struct, frozen=True):
    """`env` contains only the variables that differ from this process's environment."""

    argv: tuple[str, ...]
    cwd: str | None
    env: tuple[tuple[str, str], ...]


class Logged(Struct, frozen=True):
    """Front ends always display a `notice`, such as the reason for a compile. Other text goes only to the log."""

    text: str
    notice: bool = False


class Diagnosed(Struct, frozen=True):
    diagnostic: Diagnostic


Event = StageStarted | Progress | PassFinished | StageFinished | CommandStarted | Logged | Diagnosed
