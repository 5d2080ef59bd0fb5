"""The entry points of the compile stage, in pipeline order. Each dispatches to the compiler for a unit's kind."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import structs

from rgpu_core.base.context import Context
from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.job import Job
from rgpu_core.compile.model import CompileUnit, RuleUnit, RustUnit, UnitCompiler, UnitResult, UnitTools
from rgpu_core.compile.rust import compiler as rust_compiler
from rgpu_core.compile.rust.request import CompileRequest
from rgpu_core.settings.model import CrateSettings, InstallOptions, Variant
from rgpu_core.toolchain.backend import get_backend_override
from rgpu_core.toolchain.model import Compiler
from rgpu_core.toolchain.provision import provision_version
from rgpu_core.toolchain.spirv_tools import ensure_spirv_tools
from rgpu_core.workspace.model import Crate
lazy from rgpu_core.compile.rules import compiler as rule_compiler
lazy from rgpu_core.compile.rust.check import check_crates

type PrebuiltLookup = Callable[[Crate, Variant, Context], UnitResult | None]


def list_units(
    crate: Crate, settings: CrateSettings, variants: Sequence[Variant], job: Job, find_prebuilt: PrebuiltLookup | None
) -> dict[Variant, tuple[CompileUnit, ...]]:
    """Return the units of each variant, Rust first. Raises for an invalid source before anything is installed."""
    rust_units = list_rust_units(crate, settings, variants, job, find_prebuilt)
    rule_units = rule_compiler.list_rule_units(crate, settings, variants, job) if settings.rules else {}
    return {variant: (*rust_units[variant], *rule_units.get(variant, ())) for variant in variants}


def list_rust_units(
    crate: Crate, settings: CrateSettings, variants: Sequence[Variant], job: Job, find_prebuilt: PrebuiltLookup | None
) -> dict[Variant, tuple[RustUnit, ...]]:
    """Like `list_units`, without rule sources. A crate that is not a shader and enables a rule has no Rust unit."""
    if settings.rules and not crate.is_shader:
        return dict.fromkeys(variants, ())
    # A user who selects a toolchain or a backend expects that compiler's output.
    if job.context.toolchain or get_backend_override(job.context) or settings.install != InstallOptions():
        find_prebuilt = None
    prebuilt = {variant: find_prebuilt(crate, variant, job.context) for variant in variants} if find_prebuilt else {}
    return {variant: (RustUnit(crate, variant, settings.install, prebuilt.get(variant)),) for variant in variants}


def install_units(units: Iterable[CompileUnit], job: Job, *, require_tools: bool) -> dict[CompileUnit, UnitTools]:
    """Install what `units` need before any compile starts. spirv-tools is optional unless `require_tools`."""
    tools_by_unit: dict[CompileUnit, UnitTools] = {}
    # Rule tools are installed first, because a rust-gpu backend takes minutes to build.
    for compiler, group in reversed(list(_group_by_compiler(units))):
        tools_by_unit |= compiler.install_tools(group, job, require_tools=require_tools)
    return tools_by_unit


def compile_units(tools_by_unit: Mapping[CompileUnit, UnitTools], job: Job) -> dict[CompileUnit, UnitResult]:
    """Compile the units that `install_units` returned, reusing every cached result that is up to date."""
    results: dict[CompileUnit, UnitResult] = {}
    for compiler, group in _group_by_compiler(tools_by_unit):
        for unit, result in compiler.run_compiler({unit: tools_by_unit[unit] for unit in group}, job).items():
            results[unit] = structs.replace(result, spirv_tools=tools_by_unit[unit].spirv_tools)
    return results


def find_cached_results(units: Iterable[CompileUnit], job: Job) -> dict[CompileUnit, UnitResult] | None:
    """Return the result of every unit, or None if any would need cargo, a rule command or an installation."""
    results: dict[CompileUnit, UnitResult] = {}
    for compiler, group in _group_by_compiler(units):
        if (cached_results := compiler.load_results(group, job)) is None:
            return None
        results |= cached_results
    return results


def check_units(units: list[RustUnit], job: Job, *, clippy: bool, lint_args: Sequence[str]) -> tuple[Diagnostic, ...]:
    """Run rustc or clippy without code generation. Return the warnings, or raise `BuildError`."""
    compilers = rust_compiler.provision_compilers(units, job)
    requests = [CompileRequest(unit.crate, unit.variant, compilers[unit.crate.path], job.context) for unit in units]
    return check_crates(requests, job, clippy=clippy, lint_args=lint_args)


def install_release(version: str, job: Job) -> Compiler:
    """Install the compiler and spirv-tools for the published rust-gpu `version`."""
    compiler = provision_version(version, job)
    ensure_spirv_tools(job, compiler)
    return compiler


def _group_by_compiler(units: Iterable[CompileUnit]) -> Iterator[tuple[UnitCompiler[Any], Sequence[CompileUnit]]]:
    distinct_units = dict.fromkeys(units)
    if rust_units := [unit for unit in distinct_units if isinstance(unit, RustUnit)]:
        yield rust_compiler, rust_units
    if rule_units := [unit for unit in distinct_units if isinstance(unit, RuleUnit)]:
        yield rule_compiler, rule_units
