"""Workspace files that the cargo of an old nightly cannot read."""

from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.diagnostics import Diagnostic, Location
from rgpu_core.toolchain.lockfile import Lockfile
from rgpu_core.toolchain.model import Release
from rgpu_core.toolchain.releases import LATEST_RELEASE
from rgpu_core.workspace.model import Crate
lazy from rgpu_core.workspace.scan import scan_workspace

MIN_MINOR_FOR_LOCKFILE_V4 = 78
_MIN_MINOR_FOR_EDITION_2024 = 85


def check_cargo_compatibility(crate: Crate, lockfile: Lockfile, release: Release, context: Context) -> list[Diagnostic]:
    """Return an error for every unreadable file. cargo reads all member manifests, whichever crate it builds."""
    if release.rustc_minor >= _MIN_MINOR_FOR_EDITION_2024:
        return []

    def create_diagnostic(file: Path, feature: str, fix: str) -> Diagnostic:
        message = (
            f"{file} uses {feature}, which {release.nightly} of rust-gpu {release.version} cannot read: "
            f"{fix}, or upgrade to spirv-std {LATEST_RELEASE.version}"
        )
        return Diagnostic(level="error", message=message, location=Location(str(file)))

    diagnostics = [
        create_diagnostic(member.manifest_path, "edition 2024", 'set `edition = "2021"`')
        for member in scan_workspace(crate.workspace_root, context).crates
        if member.edition == "2024"
        and (member.workspace_root == crate.workspace_root or member.path in crate.gpu_dependencies)
    ]
    if lockfile.format_version >= 4 and release.rustc_minor < MIN_MINOR_FOR_LOCKFILE_V4:
        diagnostics.insert(
            0, create_diagnostic(lockfile.path, f"format {lockfile.format_version}", "set `version = 3`")
        )
    return diagnostics
