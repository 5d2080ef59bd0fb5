"""The `UnitCompiler` for rule sources."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import structs

from rgpu_core.base.errors import Failure, create_file_error
from rgpu_core.base.job import Job
from rgpu_core.compile.model import RuleSource, RuleUnit, UnitResult, UnitTools
from rgpu_core.compile.rules.command import RuleCommand
from rgpu_core.compile.rules.sources import can_match_entry_points, find_rule_sources
from rgpu_core.compile.rules.tools import install_rule_tools, require_supported_platform
from rgpu_core.compile.spirv_tools import find_installed_spirv_tools, install_spirv_tools
from rgpu_core.settings.model import CrateSettings, Variant
from rgpu_core.spirv.targets import DEFAULT_TARGET, Target
from rgpu_core.workspace.model import Crate


def list_rule_units(
    crate: Crate, settings: CrateSettings, variants: Sequence[Variant], job: Job
) -> dict[Variant, list[RuleUnit]]:
    sources = find_rule_sources(crate, settings)
    if not sources:
        rule_names = ", ".join(rule.name for rule in settings.rules)
        message = f"no file in `sources` matches an extension of the enabled rules ({rule_names})"
        job.log(f"{crate.manifest_path}: {message}", notice=True)
    units = {}
    for variant in variants:
        selected_sources = (source for source in sources if can_match_entry_points(source, variant.link.entry_points))
        units[variant] = [_create_unit(source, variant.link.target or DEFAULT_TARGET) for source in selected_sources]
    return units


def install_tools(units: Sequence[RuleUnit], job: Job, *, require_tools: bool) -> dict[RuleUnit, UnitTools]:
    """An enabled rule without a source has no unit, so its tools are not installed."""
    for rule in {msgspec.json.encode(unit.source.rule.tools): unit.source.rule for unit in units}.values():
        install_rule_tools(rule, job)
    has_spirv = any(unit.source.is_spirv for unit in units)
    spirv_tools = install_spirv_tools(None, job, required=require_tools) if has_spirv else None
    return {unit: UnitTools(spirv_tools=spirv_tools if unit.source.is_spirv else None) for unit in units}


def run_compiler(tools_by_unit: Mapping[RuleUnit, UnitTools], job: Job) -> dict[RuleUnit, UnitResult]:
    commands = {unit: RuleCommand(unit, job.context) for unit in tools_by_unit}
    results = {unit: result for unit, command in commands.items() if (result := command.load_fresh_result())}

    def run_command(unit: RuleUnit) -> UnitResult:
        with job.report_stage("compile", f"{unit.source.crate.name}/{unit.source.name}") as failures:
            result = commands[unit].run(job)
            if isinstance(result.output, Failure):
                failures.append(result.output)
        return result

    stale_units = [unit for unit in commands if unit not in results]
    return results | dict(zip(stale_units, job.map(run_command, stale_units), strict=True))


def load_results(units: Sequence[RuleUnit], job: Job) -> dict[RuleUnit, UnitResult] | None:
    results = {}
    for unit in units:
        if (result := RuleCommand(unit, job.context).load_previous_result()) is None:
            return None
        results[unit] = result
    spirv_units = [unit for unit in units if unit.source.is_spirv]
    spirv_tools = find_installed_spirv_tools(None, job) if spirv_units else None
    return results | {unit: structs.replace(results[unit], spirv_tools=spirv_tools) for unit in spirv_units}


def _create_unit(source: RuleSource, target: Target) -> RuleUnit:
    require_supported_platform(source.rule)
    if not source.rule.has_placeholder("spirv-minor"):
        return RuleUnit(source, None)
    if target.family == "custom":
        raise create_file_error(source.path, f"the rule `{source.rule.name}` cannot build for a custom target")
    _, minor_version = target.spirv_version
    return RuleUnit(source, minor_version)
