"""Discovery of installed toolchains. rustup is not invoked, because it may be missing or may start a download."""

import contextlib
import re
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError, NotReadyError
from rgpu_core.base.files import compute_digest, read_text
from rgpu_core.base.job import Job
from rgpu_core.base.programs import find_program
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.toolchain.model import Toolchain
from rgpu_core.toolchain.platforms import get_executable_name
from rgpu_core.workspace.manifest import get_subtable, read_manifest, read_manifest_or_empty
from rgpu_core.workspace.model import TomlTable

RUSTUP_INSTALL_HINT = "install rustup from https://rustup.rs, or pass a toolchain directory to --toolchain"


def get_rustup_home(context: Context) -> Path:
    return Path(context.environment.get("RUSTUP_HOME") or Path.home() / ".rustup")


def list_toolchains(job: Job, name_prefix: str = "") -> list[Toolchain]:
    """Return rustup's working toolchains, or the toolchain on PATH if rustup has none."""
    sysroots = sorted((get_rustup_home(job.context) / "toolchains").glob("*"))
    if not sysroots and (rustc := _find_unproxied_program("rustc", job.context)):
        sysroots = [rustc.parent.parent]
    toolchains = []
    for sysroot in (sysroot for sysroot in sysroots if sysroot.name.startswith(name_prefix)):
        try:
            toolchains.append(probe_toolchain(sysroot, job))
        except NotReadyError as error:
            job.log(error.message)
    # If a nightly is installed for both GNU and MSVC, its name without a triple selects the default host.
    settings = _read_rustup_settings(job.context)
    keys = ("default_toolchain", "default_host_tuple", "default_host_triple")
    default_name = next((str(settings[key]) for key in keys if key in settings), "")
    return sorted(toolchains, key=lambda toolchain: not default_name.endswith(toolchain.host))


def has_default_toolchain(context: Context) -> bool:
    return str(_read_rustup_settings(context).get("default_toolchain", "none")) != "none"


def is_managed_by_rustup(sysroot: Path) -> bool:
    """False for a linked toolchain, to which rustup cannot add components."""
    return (sysroot / "lib/rustlib/multirust-config.toml").is_file()


def is_partial_installation(sysroot: Path, context: Context) -> bool:
    """rustup writes its configuration last, and does not roll back an installation that a signal interrupts."""
    is_channel = re.match(r"(nightly|beta|stable|\d+\.\d+(\.\d+)?)-", sysroot.name) is not None
    is_downloaded = sysroot.parent == get_rustup_home(context) / "toolchains" and not sysroot.is_symlink()
    return is_channel and is_downloaded and not is_managed_by_rustup(sysroot)


def _read_rustup_settings(context: Context) -> TomlTable:
    return read_manifest_or_empty(get_rustup_home(context) / "settings.toml")


def find_toolchain(name: str, job: Job) -> Toolchain | None:
    """`name` is a rustup name, with or without the host triple, or a path that contains a separator."""
    name = name.removeprefix("+")
    if Path(name).name == name:
        return _find_named_toolchain(list_toolchains(job, name), name)
    sysroot = Path(name).expanduser().absolute()
    return probe_toolchain(sysroot, job) if sysroot.is_dir() else None


def find_requested_toolchain(job: Job) -> Toolchain | None:
    return find_toolchain(job.context.toolchain, job) if job.context.toolchain else None


def find_newest_toolchain(job: Job, preferred: Toolchain | None = None) -> Toolchain:
    """Return the toolchain for dependency resolution. An old cargo rejects new manifests and ignores `rust-version`."""
    toolchains = list(filter(None, [preferred or find_requested_toolchain(job), *list_toolchains(job)]))
    if not toolchains:
        raise NotReadyError("no Rust toolchain is installed", hint=RUSTUP_INSTALL_HINT)
    return max(toolchains, key=lambda toolchain: toolchain.minor)


def find_host_toolchain(directory: Path, job: Job) -> Toolchain | None:
    """Return the installed toolchain that `cargo` uses in `directory`, by rustup's override precedence."""
    toolchains = list_toolchains(job)
    name = _find_active_name(directory.resolve(), job.context)
    if name is None:
        return toolchains[0] if len(toolchains) == 1 else None
    return _find_named_toolchain(toolchains, name)


def _find_active_name(directory: Path, context: Context) -> str | None:
    if name := context.environment.get("RUSTUP_TOOLCHAIN"):
        return name
    settings = _read_rustup_settings(context)
    # The keys are canonical paths, which have a verbatim prefix on Windows.
    overrides = {path.removeprefix("\\\\?\\"): name for path, name in get_subtable(settings, "overrides").items()}
    with contextlib.suppress(InputError, KeyError):
        for parent in (directory, *directory.parents):
            if str(parent) in overrides:
                return str(overrides[str(parent)])
            for file in filter(Path.is_file, (parent / "rust-toolchain", parent / "rust-toolchain.toml")):
                if "=" not in (text := read_text(file)):
                    return text.strip()
                table = get_subtable(read_manifest(file), "toolchain")
                return str(table.get("channel") or table.get("path") or settings["default_toolchain"])
        return str(settings["default_toolchain"])
    return None


def _find_named_toolchain(toolchains: list[Toolchain], name: str) -> Toolchain | None:
    matches = (toolchain for toolchain in toolchains if name in (toolchain.name, f"{toolchain.name}-{toolchain.host}"))
    return next(matches, None)


def probe_toolchain(sysroot: Path, job: Job) -> Toolchain:
    rustc, cargo = (sysroot / "bin" / get_executable_name(name) for name in ("rustc", "cargo"))
    if not rustc.is_file():
        raise NotReadyError(f"{sysroot} is not a toolchain: it has no {rustc.relative_to(sysroot)}")
    if not cargo.is_file():
        cargo = _find_unproxied_program("cargo", job.context) or cargo
    if not cargo.is_file():
        raise NotReadyError(f"cargo was not found in {sysroot} or on PATH")
    if is_partial_installation(sysroot, job.context):
        raise NotReadyError(f"the toolchain {sysroot} is incomplete, because its installation was interrupted")
    version_info = _query_version_info(rustc, job)
    commit, host = version_info["commit-hash"], version_info["host"]
    drivers = (f"{path.name} {path.stat().st_size}" for path in sorted(sysroot.glob("[lb]i[bn]/*rustc_driver*")))
    is_in_rustup_home = sysroot.parent == get_rustup_home(job.context) / "toolchains"
    return Toolchain(
        name=sysroot.name.removesuffix(f"-{host}") if is_in_rustup_home else str(sysroot),
        sysroot=sysroot.resolve(),
        cargo=cargo.parent.resolve() / cargo.name,
        rustc=rustc.parent.resolve() / rustc.name,
        version=version_info["release"],
        commit=commit,
        host=host,
        build_id=compute_digest(commit, host, *drivers),
    )


def _query_version_info(rustc: Path, job: Job) -> dict[str, str]:
    """Return the fields of `rustc -vV`, which are cached until the executable changes."""
    status = rustc.stat()
    key = f"{rustc.resolve()} {status.st_size} {status.st_ctime_ns}"
    entry = CacheStore(job.context).get_entry(CacheKind.PROBES, "version", key)
    if fields := entry.load_record(dict[str, str]):
        return fields
    result = job.run([rustc, "-vV"])
    fields = {name: value for name, _, value in (line.partition(": ") for line in result.stdout_text.splitlines())}
    if not ({"commit-hash", "host"} <= fields.keys() and re.match(r"1\.\d+\.\d", fields.get("release", ""))):
        raise NotReadyError(f"{rustc} does not run: {result.stderr_text.strip()}")
    entry.save_record(fields)
    return fields


def _find_unproxied_program(name: str, context: Context) -> Path | None:
    """Find `name` on PATH, unless it is a rustup proxy."""
    program = find_program(name, context.environment)
    return program if program and not program.with_name(get_executable_name("rustup")).exists() else None
