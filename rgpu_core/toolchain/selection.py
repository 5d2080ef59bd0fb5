"""Selecting the toolchain for a release, and installing its missing components."""

from collections.abc import Iterable
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.errors import NotReadyError, suggest_name
from rgpu_core.base.job import Job
from rgpu_core.toolchain.backend import BACKEND_VARIABLE, find_backend
from rgpu_core.toolchain.backend_source import find_release
from rgpu_core.toolchain.discovery import (
    find_requested_toolchain,
    find_toolchain,
    is_managed_by_rustup,
    list_toolchains,
)
from rgpu_core.toolchain.model import CompatibilityLevel, PackageSource, Release, Toolchain, ToolchainCompatibility
from rgpu_core.toolchain.preference import load_toolchain_preference
from rgpu_core.toolchain.releases import RELEASES
lazy from rgpu_core.toolchain.backend_build import fetch_release
lazy from rgpu_core.toolchain.rustup import add_components, install_nightly

# Relative to `lib/rustlib`.
_COMPONENT_DIRECTORIES = {"rust-src": "src/rust/library/core", "rustc-dev": "rustc-src/rust/compiler"}
_LEVEL_ORDER = ("exact", "compatible", "unusable")


def require_release(source: PackageSource, job: Job) -> Release:
    return find_release(source, job.context) or fetch_release(source, job)


def rank_toolchains(
    toolchains: Iterable[Toolchain], release: Release, context: Context, *, has_backend: bool = False
) -> list[ToolchainCompatibility]:
    """Return the compatibility of `toolchains` with `release`, most compatible first."""
    has_backend = has_backend or bool(context.environment.get(BACKEND_VARIABLE))
    return sorted(
        (_check_compatibility(toolchain, release, has_backend=has_backend) for toolchain in toolchains),
        key=lambda candidate: (_LEVEL_ORDER.index(candidate.level), len(candidate.missing_components)),
    )


def list_runnable_releases(job: Job) -> list[Release]:
    """Return the known releases that the requested toolchain, or else any installed one, can run. Newest first."""
    requested_toolchain = find_requested_toolchain(job)
    toolchains = [requested_toolchain] if requested_toolchain else list_toolchains(job)

    def is_runnable(release: Release) -> bool:
        candidates = rank_toolchains(toolchains, release, job.context)
        return any(candidate.level != "unusable" and not candidate.missing_components for candidate in candidates)

    return list(filter(is_runnable, reversed(RELEASES.values())))


def is_release_nightly(name: str, release: Release) -> bool:
    return f"{name.removeprefix('+')}-".startswith(f"{release.nightly}-")


def get_requested_name(workspace_root: Path, release: Release, job: Job) -> str | None:
    """Return the toolchain of the context, or else the saved preference if it exists and can run `release`."""
    name = job.context.toolchain or load_toolchain_preference(workspace_root)
    if job.context.toolchain or name is None or is_release_nightly(name, release):
        return name
    toolchain = find_toolchain(name, job)
    if toolchain and rank_toolchains([toolchain], release, job.context)[0].level != "unusable":
        return name
    job.log(f"ignoring the saved toolchain {name}, which cannot run rust-gpu {release.version}")
    return None


def find_default_candidate(candidates: Iterable[ToolchainCompatibility]) -> ToolchainCompatibility | None:
    """Return the exact nightly, or else a compatible toolchain with all components. `candidates` must be ranked."""
    for candidate in candidates:
        if candidate.level == "exact" or (candidate.level == "compatible" and not candidate.missing_components):
            return candidate
    return None


def select_toolchain(
    source: PackageSource, release: Release, name: str | None, job: Job, *, has_backend: bool = False
) -> Toolchain:
    """Return the toolchain `name`, or the default if `name` is None, after installing what is missing."""
    if name is None:
        candidates = rank_toolchains(list_toolchains(job), release, job.context, has_backend=has_backend)
        candidate = find_default_candidate(candidates)
        if candidate and candidate.level == "compatible" and not has_backend:
            _confirm_compatible_toolchain(source, release, candidate.toolchain, job)
    else:
        candidate = _check_requested_toolchain(name, release, job, has_backend=has_backend)
    if candidate is None:
        return install_nightly(release, job)
    if candidate.missing_components:
        add_components(candidate.toolchain, candidate.missing_components, job)
    return candidate.toolchain


def _confirm_compatible_toolchain(source: PackageSource, release: Release, toolchain: Toolchain, job: Job) -> None:
    # A cached backend implies earlier consent to this toolchain.
    if not find_backend(source, toolchain, job):
        job.require_consent(
            f"The backend of rust-gpu {release.version}",
            f"Its toolchain, {release.nightly}, is not installed. {toolchain.name} is compatible, not exact, and can "
            f"build it in a few minutes. To use the exact toolchain, select {release.nightly}.",
        )


def _check_requested_toolchain(
    name: str, release: Release, job: Job, *, has_backend: bool
) -> ToolchainCompatibility | None:
    """Return None if `name` is the nightly of `release` and is not installed."""
    toolchain = find_toolchain(name, job)
    if toolchain is None and is_release_nightly(name, release):
        return None
    if toolchain is None:
        installed_names = [installed_toolchain.name for installed_toolchain in list_toolchains(job)]
        hint = suggest_name(name, installed_names) or _suggest_toolchain(release, job)
        raise NotReadyError(
            f"the toolchain {name} is not installed",
            hint=f"write a directory as ./{name}" if Path(name).is_dir() else hint,
        )
    (candidate,) = rank_toolchains([toolchain], release, job.context, has_backend=has_backend)
    if candidate.level == "unusable":
        message = f"the toolchain {name} is unusable: {candidate.reason}"
        raise NotReadyError(message, hint=_suggest_toolchain(release, job))
    return candidate


def _suggest_toolchain(release: Release, job: Job) -> str:
    if candidate := find_default_candidate(rank_toolchains(list_toolchains(job), release, job.context)):
        return f"{candidate.toolchain.name} is installed and {candidate.level}"
    return f"`rgpu-tui install --toolchain {release.nightly}` installs the toolchain for rust-gpu {release.version}"


def _check_compatibility(
    toolchain: Toolchain, release: Release, *, has_backend: bool = False
) -> ToolchainCompatibility:
    """With `has_backend`, the only required component is `rust-src`."""
    level, reason = _compare_versions(toolchain, release, has_backend=has_backend)
    required_components = ("rust-src",) if has_backend else release.components
    if level == "unusable" or not (
        missing_components := tuple(name for name in required_components if not _has_component(toolchain, name))
    ):
        return ToolchainCompatibility(toolchain, level, reason)
    if is_managed_by_rustup(toolchain.sysroot):
        return ToolchainCompatibility(
            toolchain, level, f"{reason}; rustup must add {', '.join(missing_components)}", missing_components
        )
    return ToolchainCompatibility(toolchain, "unusable", f"it is missing {', '.join(missing_components)}")


def _compare_versions(toolchain: Toolchain, release: Release, *, has_backend: bool) -> tuple[CompatibilityLevel, str]:
    if toolchain.commit == release.rustc_commit:
        return "exact", f"it is {release.nightly}"
    if toolchain.minor != release.rustc_minor:
        requirement = f"rust-gpu {release.version} requires 1.{release.rustc_minor}"
        return "unusable", f"it is Rust 1.{toolchain.minor}, and {requirement}"
    if toolchain.is_nightly:
        return "unusable", f"it is a nightly other than {release.nightly}"
    if not (release.builds_on_stable or has_backend):
        return "unusable", f"the backend of {release.version} builds only with {release.nightly}"
    return "compatible", f"it is Rust {toolchain.version}, the release that followed {release.nightly}"


def _has_component(toolchain: Toolchain, component: str) -> bool:
    rustlib = toolchain.sysroot / "lib/rustlib"
    if component in _COMPONENT_DIRECTORIES:
        return (rustlib / _COMPONENT_DIRECTORIES[component]).is_dir()
    # A linked toolchain has its LLVM libraries outside the sysroot.
    return not is_managed_by_rustup(toolchain.sysroot) or any(rustlib.glob(f"manifest-{component}*"))
