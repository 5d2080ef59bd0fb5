"""The results of the doctor's checks."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from rgpu_core.base.diagnostics import CommandFix, Location, ManifestEdit, ManifestFix
lazy from rgpu_core.toolchain.manifest_edits import describe_edits

type DoctorStatus = Literal["ok", "warning", "error"]
type DoctorAction = Literal[
    "install-compiler", "install-tools", "complete-lock", "update-lock", "lock-format-3", "edit-manifests"
]


class DoctorFix(Struct, frozen=True):
    """`detail` lists everything that the fix downloads, runs or modifies, and is shown before it is applied."""

    title: str
    detail: str
    action: DoctorAction
    # The directory of the crate that the fix applies to.
    crate: Path | None = None
    # cargo's arguments, for `update-lock`.
    arguments: tuple[str, ...] = ()
    edits: tuple[ManifestEdit, ...] = ()


def create_doctor_fix(fix: CommandFix | ManifestFix) -> DoctorFix | None:
    """Return the doctor's equivalent of a diagnostic's `fix`, or None for a command that must be run as it is."""
    if fix.crate is None:
        return None
    crate = Path(fix.crate)
    if isinstance(fix, ManifestFix):
        detail = f"Writes these entries, and then updates Cargo.lock:\n{describe_edits(fix.edits)}"
        return DoctorFix(fix.title, detail, "edit-manifests", crate, edits=fix.edits)
    effect = f"Runs `{fix.title}`, which modifies {Path(fix.cwd or '', 'Cargo.lock')}."
    if "--workspace" in fix.argv:
        return DoctorFix("Update Cargo.lock", f"{effect} Versions that still match are kept.", "complete-lock", crate)
    return DoctorFix("Change a version in Cargo.lock", effect, "update-lock", crate, fix.argv[1:])


class DoctorCheck(Struct, frozen=True):
    """With the status `error` a build fails, and with `warning` it may fail."""

    name: str
    status: DoctorStatus
    summary: str
    cause: str | None = None
    remedy: DoctorFix | None = None
    # Manual steps, if there is no automatic fix or it may be insufficient.
    advice: str | None = None
    location: Location | None = None
    # The affected shader crates. Empty for system checks.
    crates: tuple[str, ...] = ()
