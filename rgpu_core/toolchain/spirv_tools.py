"""spirv-opt and spirv-val. Their version determines which modules are valid, so PATH is never searched."""

import re
from pathlib import Path

from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.base.programs import is_executable
from rgpu_core.toolchain.conda import CondaSpec, ensure_conda_tool, get_native_root
from rgpu_core.toolchain.model import Compiler, Release, SpirvTools
from rgpu_core.toolchain.platforms import get_executable_name
from rgpu_core.toolchain.releases import LATEST_RELEASE
from rgpu_core.toolchain.version_requirement import parse_version

_OLDEST_CONDA_VERSION = "2023.2"


def ensure_spirv_tools(job: Job, compiler_or_release: Compiler | Release | None = None) -> SpirvTools:
    """Return the tools in `RGPU_SPIRV_TOOLS`, or else conda-forge's newest build up to `Release.spirv_tools`."""
    if override_path := job.context.environment.get("RGPU_SPIRV_TOOLS"):
        return _probe_tools(Path(override_path).expanduser().absolute(), job)
    release = compiler_or_release.release if isinstance(compiler_or_release, Compiler) else compiler_or_release
    spec = get_spirv_tools_spec(release or LATEST_RELEASE)
    prefix = ensure_conda_tool(spec, job, is_complete=lambda prefix: _find_conda_tools(prefix) is not None)
    if tools := _find_conda_tools(prefix):
        return tools
    raise NotReadyError(f"{prefix}: the conda-forge package does not contain spirv-opt and spirv-val")


def get_spirv_tools_spec(release: Release) -> CondaSpec:
    max_version = max(release.spirv_tools, _OLDEST_CONDA_VERSION, key=parse_version)
    return CondaSpec("spirv-tools", (f"spirv-tools<={max_version}",), "optimize and validate modules")


def _find_executables(directory: Path) -> tuple[Path, Path] | None:
    optimizer, validator = (directory / get_executable_name(name) for name in ("spirv-opt", "spirv-val"))
    return (optimizer, validator) if is_executable(optimizer) and is_executable(validator) else None


def _find_conda_tools(prefix: Path) -> SpirvTools | None:
    executables = _find_executables(get_native_root(prefix) / "bin")
    record = next((prefix / "conda-meta").glob("spirv-tools-*.json"), None)
    return SpirvTools(*executables, record.name.split("-")[2]) if executables and record else None


def _probe_tools(directory: Path, job: Job) -> SpirvTools:
    if not (executables := _find_executables(directory)):
        raise NotReadyError(f"RGPU_SPIRV_TOOLS: {directory} does not contain spirv-opt and spirv-val")
    optimizer, validator = executables
    result = job.run([validator, "--version"])
    if not (match := re.search(r"SPIRV-Tools v?(\S+)", result.stdout_text + result.stderr_text)):
        raise NotReadyError(f"RGPU_SPIRV_TOOLS: {validator} does not run: {result.stderr_text.strip()}")
    return SpirvTools(optimizer, validator, match[1])
