from textual.content import Content

from rgpu_tui.app.content import DetailLine, join_fields, join_text
from rgpu_tui.app.styles import BOLD, ERROR, MUTED, SUCCESS, WARNING
lazy from rgpu_core import ToolchainCompatibility, ToolchainStatus


def format_toolchain_name(candidate: ToolchainCompatibility) -> str:
    return candidate.toolchain.name.removesuffix(f"-{candidate.toolchain.host}")


def render_toolchain_status(status: ToolchainStatus) -> Content:
    """Render the toolchain that a build would use, and whether it is ready."""
    if status.selected is None:
        name = status.requested_toolchain or (status.release.nightly if status.release else "")
        return join_text(name, WARNING(" to install")) if name else MUTED("unknown")
    name = format_toolchain_name(status.selected)
    if status.selected.level == "unusable":
        return join_text(name, ERROR(" ✗"))
    return join_text(name, SUCCESS(" ✓") if status.is_ready else WARNING(" to set up"))


def describe_toolchain_status(status: ToolchainStatus) -> list[DetailLine]:
    lines: list[DetailLine] = []
    if status.spirv_std:
        lines.append(("spirv-std", BOLD(str(status.spirv_std))))
    if release := status.release:
        backend_status = SUCCESS("✓ built") if status.backend else WARNING("built on first use")
        warning = "" if release.is_known else WARNING("untested")
        lines.append(("→ backend", join_fields(f"rustc_codegen_spirv {release.version}", backend_status, warning)))
        lines.append(("→ nightly", join_fields(release.nightly, MUTED(f"Rust 1.{release.rustc_minor}"))))
    for package in status.duplicate_spirv_stds:
        lines.append((WARNING("! duplicate"), f"spirv-std {package}, whose types are incompatible with the above"))
    if status.note:
        lines.append(("note", status.note))
    host = f"Rust {status.host_toolchain.version}" if status.host_toolchain else "no Rust found"
    return [*lines, ("CPU crates", join_fields(host, MUTED("not affected by this selection")))]
