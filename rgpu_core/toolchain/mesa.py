"""Unpacks Mesa's Vulkan drivers and DRM shims from apt into the cache, with all their dependencies and without root."""

import platform
import re
import shutil
import tempfile
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.base.programs import find_program
from rgpu_core.cache.store import CacheEntry, CacheKind, CacheStore
from rgpu_core.events import Progress

MESA_PACKAGES = ("mesa-vulkan-drivers", "mesa-drm-shim", "libvulkan1")
MESA_INSTALL_HINT = (
    "on Linux, install Mesa's Vulkan drivers and DRM shims (Debian: mesa-vulkan-drivers, mesa-drm-shim, libvulkan1), "
    "or set RGPU_MESA to a Mesa built with `-Dtools=drm-shim`; on any system, `--gpu local` uses the installed driver"
)
UNPACK_DESCRIPTION = "apt downloads about 60 MB, which are unpacked to about 300 MB in the cache, without root."
_SUBJECT = "Mesa"
# These Debian releases lack the shims or some drivers, and take them from this release's backports.
_OLD_DEBIAN_RELEASES = ("bookworm", "trixie")
_DEBIAN_SUITES = ("trixie", "trixie-backports")
_DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_VERIFIED_FILES = ("usr/lib/*/libvulkan*", "usr/lib/*/*_drm_shim.so", "usr/share/vulkan/icd.d/*")


def find_unpacked_mesa(context: Context) -> Path | None:
    entry = _get_entry(context)
    return entry.path if entry.is_intact() else None


def can_unpack_mesa(job: Job) -> bool:
    """Reads only apt's local configuration and package lists."""
    if not all(find_program(name, job.context.environment) for name in ("apt-get", "apt-cache", "dpkg-deb")):
        return False
    return bool(_find_debian_mirror(job)) or job.run(["apt-cache", "show", "mesa-drm-shim"]).ok


def unpack_mesa(job: Job) -> Path:
    """Return the root of the unpacked packages, which are downloaded after consent."""
    entry = _get_entry(job.context)
    if not entry.is_intact():
        job.require_consent(_SUBJECT, f"Its drivers compile for GPUs that this machine lacks. {UNPACK_DESCRIPTION}")
        with job.report_stage("install", _SUBJECT):
            entry.ensure_directory(_SUBJECT, lambda root: _unpack_packages(root, job), job, patterns=_VERIFIED_FILES)
    return entry.path


def _get_entry(context: Context) -> CacheEntry:
    key = compute_digest(platform.machine(), *MESA_PACKAGES)
    return CacheStore(context).get_named_entry(CacheKind.TOOLS, f"mesa-{key[:8]}")


def _find_debian_mirror(job: Job) -> str | None:
    """Return the configured mirror if the system is one of `_OLD_DEBIAN_RELEASES`."""
    uris = job.run(["apt-get", "update", "--print-uris"]).stdout_text
    # Third-party repositories reuse Debian's release names, but have no `-updates` suite.
    match = re.search(rf"^'(\S+)/dists/(?:{'|'.join(_OLD_DEBIAN_RELEASES)})-updates/InRelease'", uris, re.MULTILINE)
    return match[1] if match and Path(_DEBIAN_KEYRING).is_file() else None


def _unpack_packages(root: Path, job: Job) -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for name in ("sources.list.d", "lists/partial", "cache/archives/partial"):
            (directory / name).mkdir(parents=True)
        # With an empty package database, apt also downloads every dependency, including glibc.
        (directory / "status").touch()
        paths = {"State::Lists": "lists", "State::status": "status", "Cache": "cache"}
        install_options = ["--yes", "--download-only", "--no-install-recommends"]
        if mirror := _find_debian_mirror(job):
            sources = (f"deb [signed-by={_DEBIAN_KEYRING}] {mirror} {suite} main\n" for suite in _DEBIAN_SUITES)
            (directory / "sources.list").write_text("".join(sources), encoding="utf-8")
            paths |= {"Etc::SourceList": "sources.list", "Etc::SourceParts": "sources.list.d"}
            install_options.append(f"--target-release={_DEBIAN_SUITES[-1]}")
        apt = ["apt-get", "-q", *(f"-oDir::{key}={directory / name}" for key, name in paths.items())]
        _run_step([*apt, "-oAPT::Update::Error-Mode=any", "update"], job)
        _run_step([*apt, "install", *install_options, *MESA_PACKAGES], job)
        for package in sorted(directory.glob("cache/archives/*.deb")):
            _run_step(["dpkg-deb", "--extract", str(package), str(root)], job)
    shutil.rmtree(root / "usr/share/doc", ignore_errors=True)


def _run_step(command: list[str], job: Job) -> None:
    result = job.run(command, on_stdout=lambda line: job.emit(Progress("install", _SUBJECT, 0, 0, line.strip())))
    if not result.ok:
        cause = result.stderr_text.strip() or result.exit_description
        raise NotReadyError(f"cannot unpack {_SUBJECT}: {command[0]} failed: {cause}", hint=MESA_INSTALL_HINT)
