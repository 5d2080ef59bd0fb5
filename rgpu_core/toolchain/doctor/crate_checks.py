"""Checks of a crate's toolchain, backend and locked dependencies."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rgpu_core.base.context import Context
from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import InputError, NotReadyError
from rgpu_core.settings.model import Variant
from rgpu_core.toolchain.cargo_compatibility import check_cargo_compatibility
from rgpu_core.toolchain.dependency_pins import PinViolation, find_pin_violations
from rgpu_core.toolchain.discovery import RUSTUP_INSTALL_HINT
from rgpu_core.toolchain.doctor.model import DoctorCheck, DoctorFix, create_doctor_fix
from rgpu_core.toolchain.lockfile import LockedPackage, Lockfile, get_lockfile_path, read_lockfile
from rgpu_core.toolchain.lockfile_status import find_lockfile_mismatch
from rgpu_core.toolchain.model import Release, ToolchainCompatibility
from rgpu_core.toolchain.rustup import find_rustup, list_partial_installations
from rgpu_core.toolchain.selection import find_default_candidate, is_release_nightly
from rgpu_core.toolchain.setup.checks import find_setup_problems, resolve_gpu_graph
from rgpu_core.toolchain.setup.packages import PackageLoader
from rgpu_core.toolchain.spirv_std import (
    SPIRV_STD,
    create_lockfile_sync_fix,
    find_spirv_std_packages,
    get_package_source,
    resolve_spirv_std_source,
)
from rgpu_core.toolchain.status import ToolchainStatus
from rgpu_core.workspace.model import Crate


def check_compiler(crate: Crate, status: ToolchainStatus, context: Context) -> Iterator[DoctorCheck]:
    release, selection, requested_toolchain = status.release, status.selected, status.requested_toolchain
    if release is None:
        step = "cargo downloads the backend's sources, and rustup installs their nightly if no toolchain is compatible."
        fix = _create_install_fix(crate, "Install the compiler", step)
        yield DoctorCheck("toolchain", "warning", "not known yet", status.note, fix)
    elif selection and selection.level == "unusable":
        summary = f"{selection.toolchain.name} is unusable"
        yield DoctorCheck("toolchain", "error", summary, selection.reason, advice=_suggest_alternative(status, release))
    elif selection is None and requested_toolchain and not is_release_nightly(requested_toolchain, release):
        summary = f"{requested_toolchain} is not installed"
        yield DoctorCheck("toolchain", "error", summary, status.note, advice=_suggest_alternative(status, release))
    elif selection is None:
        cause = f"spirv-std {status.spirv_std} requires the matching backend, which only this nightly can load."
        step = f"rustup installs {release.nightly} with {', '.join(release.components)}; the default is unchanged."
        remedy = _create_install_fix(crate, f"Install {release.nightly}", step) if find_rustup(context) else None
        advice = None if remedy else RUSTUP_INSTALL_HINT
        state = "incomplete" if list_partial_installations(release, context) else "not installed"
        yield DoctorCheck("toolchain", "error", f"{release.nightly} is {state}", cause, remedy, advice)
    else:
        level = "exact" if selection.level == "exact" else f"compatible with {release.nightly}, not exact"
        yield DoctorCheck("toolchain", "ok", f"{selection.toolchain.name} is {level}")
        yield from _check_installation(crate, status, selection)


def _check_installation(
    crate: Crate, status: ToolchainStatus, selected: ToolchainCompatibility
) -> Iterator[DoctorCheck]:
    name = selected.toolchain.name
    if missing_names := ", ".join(selected.missing_components):
        cause = "The backend links against rustc's crates, and `core` is compiled from source."
        fix = _create_install_fix(crate, f"Add {missing_names}", f"rustup adds {missing_names} to {name}.")
        yield DoctorCheck("components", "error", f"{name} is missing {missing_names}", cause, fix)
        return
    yield DoctorCheck("components", "ok", f"{name} has the required components")
    if status.backend:
        yield DoctorCheck("backend", "ok", f"{status.backend} loads")
    elif status.backend_error:
        yield DoctorCheck("backend", "error", "the configured backend is unusable", status.backend_error)
    else:
        cause = f"The cache has no backend for spirv-std {status.spirv_std} that {name} can load."
        fix = _create_install_fix(crate, f"Build the backend with {name}")
        yield DoctorCheck("backend", "error", "not built yet", cause, fix)


def _create_install_fix(crate: Crate, title: str, first_step: str = "") -> DoctorFix:
    detail = f"{first_step} The backend is compiled into the cache once, which takes a few minutes."
    return DoctorFix(title, detail.strip(), "install-compiler", crate.path)


def _suggest_alternative(status: ToolchainStatus, release: Release) -> str:
    default = find_default_candidate(status.candidates)
    return f"select {default.toolchain.name if default else release.nightly}, with --toolchain or in the app"


def check_dependencies(
    crate: Crate, members: Sequence[Crate], status: ToolchainStatus, context: Context
) -> Iterator[DoctorCheck]:
    """`members` are the crates that share the Cargo.lock of `crate`."""
    path = get_lockfile_path(crate)
    if not path.exists():
        yield DoctorCheck("lock", "ok", "Cargo.lock does not exist yet; the first build creates it")
        return
    location = Location(str(path))
    try:
        lockfile = read_lockfile(crate)
        resolve_spirv_std_source(crate, lockfile, context)
    except NotReadyError:
        default_mismatch = ("It lacks the crate, or the spirv-std that the crate requires.", location)
        yield _describe_stale_lockfile(crate, *(find_lockfile_mismatch(members, lockfile, context) or default_mismatch))
        return
    except InputError as error:
        yield DoctorCheck("lock", "error", "spirv-std was not found", error.message, None, error.hint, location)
        return
    if mismatch := find_lockfile_mismatch(members, lockfile, context):
        yield _describe_stale_lockfile(crate, *mismatch)
    yield _check_duplicate_spirv_std(crate, lockfile, status, context)
    if release := status.release:
        diagnostics = check_cargo_compatibility(crate, lockfile, release, context)
        summary = f"too new for {release.nightly}"
        for diagnostic in diagnostics:
            if diagnostic.location == location:
                fix = DoctorFix("Use format 3", f"Sets `version = 3` in {path}.", "lock-format-3", crate.path)
                yield DoctorCheck("lock", "error", summary, diagnostic.message, fix, location=location)
            else:
                yield DoctorCheck("edition", "error", summary, diagnostic.message, location=diagnostic.location)
        violations = find_pin_violations(crate, lockfile, release)
        yield from (_describe_pin_violation(crate, violation, release.version) for violation in violations)
        if not (mismatch or diagnostics or violations):
            yield DoctorCheck("lock", "ok", f"no package is known to be too new for rust-gpu {release.version}")


def check_manifests(crate: Crate, variants: Sequence[Variant], loader: PackageLoader) -> Iterator[DoctorCheck]:
    graphs = [resolve_gpu_graph(crate, options, loader) for options in {variant.compile: None for variant in variants}]
    problems = {problem.location: problem for graph in graphs for problem in find_setup_problems(crate, graph)}
    for problem in problems.values():
        fix = create_doctor_fix(problem.fix) if problem.fix else None
        advice = None if fix else problem.action
        yield DoctorCheck(problem.name, "error", problem.summary, problem.cause, fix, advice, problem.location)
    if not problems:
        summary = "no dependency needs `std` on the GPU, and the glam versions agree"
        if any(graph.unresolved for graph in graphs):
            summary = "no mistake in the downloaded packages; a build downloads and checks the others"
        yield DoctorCheck("features", "ok", summary)


def _describe_stale_lockfile(crate: Crate, cause: str, location: Location) -> DoctorCheck:
    fix = create_doctor_fix(create_lockfile_sync_fix(crate))
    return DoctorCheck("lock", "error", "Cargo.lock is out of date", cause, fix, location=location)


def _check_duplicate_spirv_std(
    crate: Crate, lockfile: Lockfile, status: ToolchainStatus, context: Context
) -> DoctorCheck:
    packages = find_spirv_std_packages(crate, lockfile)
    if len(packages) == 1:
        untested_suffix = " (untested)" if status.release and not status.release.is_known else ""
        return DoctorCheck(SPIRV_STD, "ok", f"{status.spirv_std}{untested_suffix}")

    def describe_dependents(spirv_std: LockedPackage) -> str:
        reachable_packages = lockfile.find_reachable_packages(crate)
        names = (package.name for package in reachable_packages if spirv_std in lockfile.get_dependencies(package))
        return f"{get_package_source(spirv_std, crate, context)} is required by {', '.join(names)}"

    return DoctorCheck(
        SPIRV_STD,
        "warning",
        f"{len(packages)} copies; the backend is that of {status.spirv_std}",
        f"{'; '.join(map(describe_dependents, packages))}. Their types differ, and one backend must compile both.",
        advice="use the same version and source for both, or override one with [patch] in the workspace's Cargo.toml",
        location=Location(str(lockfile.path)),
    )


def _describe_pin_violation(crate: Crate, violation: PinViolation, spirv_std_version: str) -> DoctorCheck:
    path, name, is_error = get_lockfile_path(crate), violation.name, violation.is_known_incompatible
    title = f"Downgrade {name} to {violation.compatible_version}"
    fix = create_doctor_fix(violation.create_fix(crate))
    return DoctorCheck(
        name,
        "error" if is_error else "warning",
        f"{violation.locked_version} {'is' if is_error else 'may be'} too new for spirv-std {spirv_std_version}",
        f"The version requirement of spirv-std matches later releases of {name} that it does not compile with.",
        fix and replace(fix, title=title),
        None if is_error else f"no change is needed unless the build fails in spirv-std or {name}",
        Location(str(path)),
    )
