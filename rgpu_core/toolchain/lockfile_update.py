"""Creating a Cargo.lock that compiles, and applying the updates that the user requests."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import InputError, NotReadyError
from rgpu_core.base.files import read_text, write_atomic
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.toolchain.backend_source import find_release, resolve_backend_source
from rgpu_core.toolchain.cargo_compatibility import MIN_MINOR_FOR_LOCKFILE_V4
from rgpu_core.toolchain.cargo_failure import create_cargo_error
from rgpu_core.toolchain.dependency_pins import find_pin_violations
from rgpu_core.toolchain.discovery import find_host_toolchain, find_newest_toolchain
from rgpu_core.toolchain.environment import MSRV_RESOLVER_ENVIRONMENT, build_cargo_environment
from rgpu_core.toolchain.lockfile import get_lockfile_path, read_lockfile
from rgpu_core.toolchain.lockfile_status import forget_stale_lockfile
from rgpu_core.toolchain.model import PackageSource
from rgpu_core.toolchain.releases import RELEASES
from rgpu_core.toolchain.selection import list_runnable_releases, require_release, select_toolchain
from rgpu_core.toolchain.spirv_std import SPIRV_STD, resolve_spirv_std_source
from rgpu_core.workspace.model import Crate
lazy from rgpu_core.base.processes import ProcessResult


def create_lockfile(crate: Crate, job: Job) -> None:
    """Does nothing if Cargo.lock exists."""
    path = get_lockfile_path(crate)
    if job.context.is_locked and not path.exists():
        hint = "build once without --locked, --frozen and RGPU_LOCKED, and commit the file"
        raise NotReadyError(f"{path} does not exist, and --locked forbids creating it", hint=hint)
    with _begin_transaction(path, job):
        if path.exists():
            return
        resolver = _DependencyResolver(crate, job)
        resolver.generate_lockfile()
        source = resolve_backend_source(resolver.read_spirv_std_source())
        release = require_release(source, job)
        requires_v3 = release.rustc_minor < MIN_MINOR_FOR_LOCKFILE_V4
        if requires_v3:
            resolver.msrv_toolchain = select_toolchain(source, release, job.context.toolchain, job)
            path.unlink()
            resolver.generate_lockfile()
        for violation in find_pin_violations(crate, read_lockfile(crate), release):
            # This fails if another crate requires the newer version, which then takes precedence.
            resolver.try_cargo(*violation.create_fix(crate).argv[1:])
        if requires_v3:
            downgrade_lockfile_format(path)
    job.log(f"wrote {path}", notice=True)


def sync_lockfile(crate: Crate, job: Job) -> None:
    """Add the packages that Cargo.lock is missing, at versions that compile. Locked versions do not change."""
    previous = read_lockfile(crate)
    forget_stale_lockfile(crate, job.context)
    with _preserve_format(crate, job):
        resolver = _DependencyResolver(crate, job)
        resolver.run_cargo("update", "--workspace")
        release = find_release(resolve_backend_source(resolver.read_spirv_std_source()), job.context)
        for violation in find_pin_violations(crate, read_lockfile(crate), release) if release else []:
            if all(package.version != violation.locked_version for package in previous.find_packages(violation.name)):
                resolver.try_cargo(*violation.create_fix(crate).argv[1:])


def update_lockfile(crate: Crate, arguments: tuple[str, ...], job: Job) -> None:
    with _preserve_format(crate, job):
        _DependencyResolver(crate, job).run_cargo(*arguments)


def downgrade_lockfile_format(path: Path) -> None:
    """Convert format 4 to 3. They differ only in that 4 percent-encodes the URLs of git sources."""
    text = read_text(path)
    if re.search(r'"git\+[^"]*%', text):
        message = f"{path}: a git source URL is percent-encoded, which format 3 cannot represent"
        raise InputError(message, location=Location(str(path)))
    write_atomic(path, re.sub(r"(?m)^version = 4\b", "version = 3", text).encode())


@contextmanager
def _preserve_format(crate: Crate, job: Job) -> Iterator[None]:
    """cargo upgrades the format of a lockfile that it modifies, and an old nightly cannot read the result."""
    with _begin_transaction(get_lockfile_path(crate), job):
        was_v3 = read_lockfile(crate).format_version == 3
        yield
        if was_v3:
            downgrade_lockfile_format(get_lockfile_path(crate))


@contextmanager
def _begin_transaction(path: Path, job: Job) -> Iterator[None]:
    """Restore `path` if the block raises, because later builds never modify an existing lockfile."""
    with CacheStore(job.context).get_entry(CacheKind.LOCKS, str(path)).lock(str(path), job):
        original = path.read_bytes() if path.exists() else None
        try:
            yield
        except BaseException:
            if original is None:
                path.unlink(missing_ok=True)
            else:
                write_atomic(path, original)
            raise


class _DependencyResolver:
    def __init__(self, crate: Crate, job: Job) -> None:
        self._crate, self._job = crate, job
        self._toolchain = find_newest_toolchain(job)
        # If the workspace has no `rust-version`, cargo prefers versions that this toolchain can compile.
        self.msrv_toolchain = find_host_toolchain(crate.workspace_root, job) or self._toolchain

    def read_spirv_std_source(self) -> PackageSource:
        return resolve_spirv_std_source(self._crate, read_lockfile(self._crate), self._job.context)

    def try_cargo(self, *arguments: str) -> ProcessResult:
        env = build_cargo_environment(self._toolchain, self._job.context)
        env |= MSRV_RESOLVER_ENVIRONMENT | {"RUSTC": str(self.msrv_toolchain.rustc)}
        return self._job.run([self._toolchain.cargo, *arguments], cwd=self._crate.path, env=env)

    def run_cargo(self, *arguments: str) -> None:
        result, manifest = self.try_cargo(*arguments), self._crate.workspace_manifest
        if not result.ok:
            error = create_cargo_error(f"cannot resolve the dependencies of {manifest}", result)
            raise error if error.hint else InputError(error.message, location=Location(str(manifest)))

    def generate_lockfile(self) -> None:
        """`spirv-std = "0.10.0-alpha.1"` also matches 0.10.0, so prefer a release whose toolchain is installed."""
        self.run_cargo("generate-lockfile")
        source = self.read_spirv_std_source()
        versions = [release.version for release in list_runnable_releases(self._job)]
        is_requested = source.version in RELEASES and RELEASES[source.version].nightly == self._job.context.toolchain
        if source.kind == "registry" and source.version not in versions and not is_requested:
            for version in versions:
                if self.try_cargo("update", f"--package={SPIRV_STD}@{source.version}", f"--precise={version}").ok:
                    return
