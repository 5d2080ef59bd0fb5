"""A set-up mistake, and the report of all mistakes of a crate."""

from msgspec import Struct

from rgpu_core.base.diagnostics import CommandFix, Diagnostic, Location, ManifestFix


class SetupProblem(Struct, frozen=True):
    # The name of the doctor's check.
    name: str
    summary: str
    cause: str
    location: Location
    # What to change, as an imperative sentence.
    action: str
    # True if the crate's `ManifestDraft` contains the change.
    is_drafted: bool = False
    fix: CommandFix | ManifestFix | None = None

    def create_diagnostic(self, crate_name: str) -> Diagnostic:
        advice = "" if self.fix else f"\n{self.action}."
        return Diagnostic(
            level="error",
            message=f"{self.summary}\n{self.cause}{advice}",
            location=self.location,
            fixes=(self.fix,) if self.fix else (),
            crate=crate_name,
        )
