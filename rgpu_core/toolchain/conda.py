"""Prebuilt tools from conda-forge, each installed into a separate prefix in the cache."""

import sys
from collections.abc import Callable
from pathlib import Path
lazy import platform

from msgspec import Struct

from rgpu_core.base.context import Context
from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheEntry, CacheKind, CacheStore
from rgpu_core.events import Progress

DOWNLOAD_HINT = "check the network, any proxy (HTTPS_PROXY) and the free disk space, then try again"
# A truncated program or library crashes without a diagnostic, so these files are verified before use.
_BINARY_PATTERNS = ("bin/*", "lib/*", "Library/bin/*", "Library/lib/*")
# The exit code of conda_worker.py if no build satisfies the specs.
_UNAVAILABLE_EXIT_CODE = 3


class CondaSpec(Struct, frozen=True):
    """`packages` are conda match specs. `purpose` completes the sentence "It is needed to …"."""

    name: str
    packages: tuple[str, ...]
    purpose: str

    def get_entry(self, context: Context) -> CacheEntry:
        key = compute_digest(sys.platform, platform.machine(), *self.packages)[:8]
        return CacheStore(context).get_named_entry(CacheKind.TOOLS, f"{self.name}-{key}")


def get_native_root(prefix: Path) -> Path:
    """Return the directory of `prefix` that contains `bin`, `lib` and `share`."""
    return prefix / "Library" if sys.platform == "win32" else prefix


def ensure_conda_tool(spec: CondaSpec, job: Job, is_complete: Callable[[Path], bool] = Path.is_dir) -> Path:
    """Return the prefix of `spec`. If it is missing or corrupt, install it after consent."""
    entry = spec.get_entry(job.context)
    if entry.is_intact() and is_complete(entry.path):
        return entry.path
    detail = f"It is needed to {spec.purpose}, and comes from conda-forge into {entry.path.parent}."
    job.require_consent(spec.name, detail)

    def report_step(step: str) -> None:
        job.emit(Progress("install", spec.name, 0, 0, step))

    def install_packages(staging_directory: Path) -> None:
        report_step("querying conda-forge")
        worker = (sys.executable, "-P", Path(__file__).with_name("conda_worker.py"))
        result = job.run([*worker, staging_directory, entry.path.resolve(), *spec.packages], on_stdout=report_step)
        if result.returncode == _UNAVAILABLE_EXIT_CODE:
            packages = ", ".join(spec.packages)
            message = f"conda-forge has no build of {packages} for this platform: {result.stderr_text.strip()}"
            raise NotReadyError(message, hint=f"install {spec.name} manually; docs/toolchains.md lists the variables")
        if not result.ok:
            message = f"cannot install {spec.name} from conda-forge: {result.stderr_text.strip()}"
            raise NotReadyError(message, hint=DOWNLOAD_HINT)

    with job.report_stage("install", spec.name):
        return entry.ensure_directory(
            spec.name, install_packages, job, is_usable=is_complete, patterns=_BINARY_PATTERNS
        )
