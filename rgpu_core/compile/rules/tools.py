"""The tools that a rule's command needs: platform support, version constraints and installation."""

import platform
import sys
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.settings.rule_model import PLATFORMS, Rule, RuleTool
from rgpu_core.toolchain.conda import DOWNLOAD_HINT, CondaSpec, ensure_conda_tool, get_native_root


def require_supported_platform(rule: Rule) -> None:
    if rule.platforms and _get_platform() not in rule.platforms:
        message = f"the rule `{rule.name}` runs on {', '.join(rule.platforms)}, and this is {_get_platform()}"
        header = f"[package.metadata.rgpu.rule.{rule.name}]"
        hint = f"to use a compiler on PATH, set `platforms = []` and `tools = {{}}` in {header}"
        raise NotReadyError(message, hint=hint)


def list_requirements(rule: Rule, registry: str) -> tuple[str, ...]:
    """Return the requirement specifiers of the tools that come from `registry`."""
    tools = _select_tools(rule)
    return tuple(name + _format_constraint(tool) for name, tool in tools.items() if tool.registry == registry)


def list_program_directories(rule: Rule, context: Context) -> list[Path]:
    """Return the directories that contain the programs of the rule's tools once they are installed."""
    directories = []
    for tool in _select_tools(rule).values():
        prefix = _create_spec(rule, tool.registry).get_entry(context).path
        directories.append((get_native_root(prefix) if tool.registry == "conda-forge" else prefix) / tool.bin)
    return list(dict.fromkeys(directories))


def install_rule_tools(rule: Rule, job: Job) -> None:
    for name, tool in _select_tools(rule).items():
        if tool.pin and not tool.min_version and tool.pin != tool.version:
            job.log(f"{name} is pinned to {tool.pin}; the rule `{rule.name}` defaults to {tool.version}", notice=True)
    if list_requirements(rule, "conda-forge"):
        ensure_conda_tool(_create_spec(rule, "conda-forge"), job)
    if list_requirements(rule, "pypi"):
        _install_wheels(rule, job)


def _get_platform() -> str:
    machine = platform.machine().lower()
    return PLATFORMS.get((sys.platform, machine), f"{sys.platform}-{machine}")


def _select_tools(rule: Rule) -> dict[str, RuleTool]:
    return {name: tool for name, tool in rule.tools.items() if not tool.platforms or _get_platform() in tool.platforms}


def _format_constraint(tool: RuleTool) -> str:
    version = tool.pin or (None if tool.min_version else tool.version)
    operator = "==" if tool.registry == "pypi" else " "
    clauses = [f"{operator}{version}.*" if version else "", f">={tool.min_version}" if tool.min_version else ""]
    return ",".join(filter(None, clauses))


def _create_spec(rule: Rule, registry: str) -> CondaSpec:
    """Wheels also use a `CondaSpec`, for its cache entry and its description."""
    packages = list_requirements(rule, registry)
    name = next(name for name, tool in _select_tools(rule).items() if tool.registry == registry)
    return CondaSpec(name, packages, f"compile sources with the rule `{rule.name}` ({'; '.join(packages)})")


def _install_wheels(rule: Rule, job: Job) -> None:
    """Unpack the wheels without running package code or downloading dependencies."""
    spec = _create_spec(rule, "pypi")
    entry = spec.get_entry(job.context)
    if entry.is_intact():
        return
    job.require_consent(spec.name, f"It is needed to {spec.purpose}, and comes from PyPI into {entry.path.parent}.")
    patterns = [f"{tool.bin}/*" for tool in _select_tools(rule).values() if tool.registry == "pypi"]

    def unpack_wheels(directory: Path) -> None:
        options = ("--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--disable-pip-version-check")
        command = (sys.executable, "-P", "-m", "pip", "install", *options, "--target", str(directory), *spec.packages)
        if not (result := job.run(command)).ok:
            message = f"cannot install {spec.name} from PyPI: {result.stderr_text.strip()}"
            raise NotReadyError(message, hint=DOWNLOAD_HINT)
        # Some wheels do not mark their programs as executable.
        for path in (path for pattern in patterns for path in directory.glob(pattern)):
            path.chmod(path.stat().st_mode | 0o111)

    with job.report_stage("install", spec.name):
        entry.ensure_directory(spec.name, unpack_wheels, job, patterns=patterns)
