"""Installing toolchains and components with rustup. The default toolchain never changes."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.base.programs import find_program, is_executable
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.events import Progress
from rgpu_core.toolchain.discovery import (
    RUSTUP_INSTALL_HINT,
    find_toolchain,
    get_rustup_home,
    has_default_toolchain,
    is_managed_by_rustup,
    is_partial_installation,
    list_toolchains,
)
from rgpu_core.toolchain.model import Release, Toolchain
from rgpu_core.toolchain.platforms import get_executable_name
from rgpu_core.workspace.cargo_config import get_cargo_home


def find_rustup(context: Context) -> Path | None:
    default_path = get_cargo_home(context) / "bin" / get_executable_name("rustup")
    return find_program("rustup", context.environment) or (default_path if is_executable(default_path) else None)


def install_nightly(release: Release, job: Job) -> Toolchain:
    rustup_home = get_rustup_home(job.context)
    # On Windows, a channel without a host triple selects MSVC even if only the GNU tools are installed.
    name = next((f"{release.nightly}-{toolchain.host}" for toolchain in list_toolchains(job)), release.nightly)
    components = [f"--component={component}" for component in release.components]

    def list_commands() -> Iterator[list[str]]:
        # rustup rejects an installation over the files of an interrupted one.
        for sysroot in list_partial_installations(release, job.context):
            yield ["toolchain", "uninstall", sysroot.name]
        had_default = has_default_toolchain(job.context)
        yield ["toolchain", "install", name, "--profile=minimal", "--no-self-update", *components]
        # Without a default, rustup selects the toolchain that it has just installed.
        if not had_default:
            yield ["default", "none"]

    detail = (
        f"rust-gpu {release.version} requires it. rustup downloads it into {rustup_home}; the default is unchanged."
    )
    if list_partial_installations(release, job.context):
        detail += " The files of an interrupted installation are removed first."
    _run_rustup(list_commands(), release.nightly, detail, job)
    toolchain = find_toolchain(release.nightly, job)
    if toolchain is None:
        raise NotReadyError(f"rustup installed {release.nightly}, but it was not found in {rustup_home}")
    return toolchain


def list_partial_installations(release: Release, context: Context) -> list[Path]:
    sysroots = (get_rustup_home(context) / "toolchains").glob(f"{release.nightly}-*")
    return [sysroot for sysroot in sysroots if is_partial_installation(sysroot, context)]


def ensure_clippy(toolchain: Toolchain, job: Job) -> Path:
    """Return `clippy-driver`. If it is missing, rustup adds it after consent."""
    driver = toolchain.rustc.with_stem("clippy-driver")
    if not driver.is_file() and is_managed_by_rustup(toolchain.sysroot):
        add_components(toolchain, ["clippy"], job)
    if not driver.is_file():
        hint = f"install clippy into {toolchain.sysroot}, or use `rgpu-tui check`"
        raise NotReadyError(f"the toolchain {toolchain.name} has no clippy", hint=hint)
    return driver


def add_components(toolchain: Toolchain, components: Sequence[str], job: Job) -> None:
    _run_rustup(
        [["component", "add", f"--toolchain={toolchain.sysroot.name}", *components]],
        f"{', '.join(components)} of {toolchain.name}",
        f"rustup downloads it into {toolchain.sysroot}.",
        job,
    )


def _run_rustup(commands: Iterable[list[str]], subject: str, consent_detail: str, job: Job) -> None:
    """`commands` is iterated under the lock, so a generator sees no other process's installation in progress."""
    rustup = find_rustup(job.context)
    if rustup is None:
        raise NotReadyError(f"{subject} is not installed, and rustup was not found", hint=RUSTUP_INSTALL_HINT)
    job.require_consent(subject, consent_detail)

    def report_line(line: str) -> None:
        if step := line.strip().removeprefix("info: "):
            job.emit(Progress("install", subject, 0, 0, step))

    env = {name: value for name, value in job.context.environment.items() if name != "RUSTUP_TOOLCHAIN"}
    env["RUST_BACKTRACE"] = "0"
    store = CacheStore(job.context)
    # rustup does not lock its home directory, and concurrent runs corrupt it.
    with job.report_stage("install", subject), store.get_named_entry(CacheKind.LOCKS, "rustup").lock(subject, job):
        for arguments in commands:
            result = job.run([rustup, *arguments], cwd=store.root, env=env, on_stderr=report_line)
            if not result.ok:
                raise NotReadyError(
                    f"rustup could not install {subject}:\n{result.stderr_text.strip()}",
                    hint="check the network and any proxy (HTTPS_PROXY, RUSTUP_DIST_SERVER), then try again",
                )
