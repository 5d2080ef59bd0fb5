"""naga, which translates SPIR-V to WGSL. No registry has a prebuilt binary, so cargo builds it into the cache."""

import shutil
from pathlib import Path

from rgpu_core.base.job import Job
from rgpu_core.base.programs import is_executable
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.events import Progress
from rgpu_core.toolchain.cargo_failure import create_cargo_error
from rgpu_core.toolchain.discovery import find_newest_toolchain
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.toolchain.platforms import get_executable_name

# The same major version as in rust-gpu 0.11.0.
NAGA_VERSION = "30.0.1"
_SUBJECT = f"naga-cli {NAGA_VERSION}"
# An optimized build takes much longer than it saves in translation time.
_PROFILE = {"OPT_LEVEL": "0", "LTO": "off", "DEBUG": "false", "STRIP": "true"}


def ensure_naga(job: Job) -> Path:
    """Return the executable in `RGPU_NAGA`, or else the cached one, which is installed after consent."""
    if override_path := job.context.environment.get("RGPU_NAGA"):
        return Path(override_path).expanduser().absolute()
    entry = CacheStore(job.context).get_named_entry(CacheKind.TOOLS, f"naga-{NAGA_VERSION}")
    program = entry.path / "bin" / get_executable_name("naga")
    if not (entry.is_intact() and is_executable(program)):
        job.require_consent(_SUBJECT, f"It is needed to write WGSL. cargo builds it into {entry.path.parent}.")
        with job.report_stage("install", _SUBJECT):
            entry.ensure_directory(
                _SUBJECT, lambda root: _install_naga(root, job), job, is_usable=lambda _: is_executable(program)
            )
    return program


def _install_naga(root: Path, job: Job) -> None:
    def report_line(line: str) -> None:
        job.emit(Progress("install", _SUBJECT, 0, 0, line.strip()))

    toolchain = find_newest_toolchain(job)
    env = build_cargo_environment(toolchain, job.context, target_dir=root / "target")
    env |= {f"CARGO_PROFILE_RELEASE_{key}": value for key, value in _PROFILE.items()}
    options = [f"naga-cli@={NAGA_VERSION}", "--locked", "--no-track", f"--root={root}", f"--target={toolchain.host}"]
    result = job.run([toolchain.cargo, "install", *options], cwd=root, env=env, on_stderr=report_line)
    if not result.ok:
        raise create_cargo_error(f"cannot install {_SUBJECT} with {toolchain.name}", result)
    shutil.rmtree(root / "target")
