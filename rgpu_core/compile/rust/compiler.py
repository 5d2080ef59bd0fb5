"""The `UnitCompiler` for Rust. A cache hit starts no process and imports none of the modules that run cargo."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec import structs

from rgpu_core.base.errors import Failure
from rgpu_core.base.inputs import InputSet, VerifiedStates
from rgpu_core.base.job import Job
from rgpu_core.compile.model import RustUnit, UnitResult, UnitTools
from rgpu_core.compile.rust.module_cache import ModuleCache
from rgpu_core.compile.rust.request import CompileRequest, StepResult
from rgpu_core.compile.spirv_tools import find_installed_spirv_tools, install_spirv_tools
from rgpu_core.events import Diagnosed
from rgpu_core.toolchain.model import Compiler, Release
from rgpu_core.toolchain.provision import find_installed_compiler, provision_compiler
lazy from rgpu_core.compile.rust.scheduler import run_step
lazy from rgpu_core.compile.rust.setup_check import require_valid_setup
lazy from rgpu_core.compile.rust.shader_crate import compile_shader_crate

# The wording and the quotes depend on the version of rustc.
_UNREADABLE_FILE = re.compile(r"couldn't (?:read|find file) `?(.+?)(?:`|: )")


def install_tools(units: Sequence[RustUnit], job: Job, *, require_tools: bool) -> dict[RustUnit, UnitTools]:
    install = partial(install_spirv_tools, job=job, required=require_tools)
    compilers = provision_compilers(units, job, install)
    releases = {unit: compiler.release if (compiler := compilers.get(unit.crate.path)) else None for unit in units}
    spirv_tools = {release: install(release) for release in dict.fromkeys(releases.values())}
    return {unit: UnitTools(compilers.get(unit.crate.path), spirv_tools[releases[unit]]) for unit in units}


def run_compiler(tools_by_unit: Mapping[RustUnit, UnitTools], job: Job) -> dict[RustUnit, UnitResult]:
    requests = {
        unit: CompileRequest(unit.crate, unit.variant, tools.compiler, job.context)
        for unit, tools in tools_by_unit.items()
        if tools.compiler and not unit.prebuilt_result
    }
    results = compile_requests(list(requests.values()), job)
    return {unit: unit.prebuilt_result or results[requests[unit]] for unit in tools_by_unit}


def load_results(units: Sequence[RustUnit], job: Job) -> dict[RustUnit, UnitResult] | None:
    rust_units = _list_crate_units(units)
    compilers = {unit.crate.path: find_installed_compiler(unit.crate, job, unit.install_options) for unit in rust_units}
    results = {}
    for unit in units:
        result, compiler = unit.prebuilt_result, compilers.get(unit.crate.path)
        if result is None and compiler:
            result = load_cached_result(CompileRequest(unit.crate, unit.variant, compiler, job.context))
        if result is None:
            return None
        spirv_tools = find_installed_spirv_tools(compiler.release if compiler else None, job)
        results[unit] = structs.replace(result, spirv_tools=spirv_tools)
    return results


def provision_compilers(
    units: Iterable[RustUnit], job: Job, before_backend: Callable[[Release], object] | None = None
) -> dict[Path, Compiler]:
    """Return the compiler by crate path, for each crate that has a unit without a prebuilt result."""

    def prepare_backend_build(unit: RustUnit, release: Release) -> None:
        require_valid_setup(unit, release, job)
        if before_backend:
            before_backend(release)

    return {
        unit.crate.path: provision_compiler(unit.crate, job, unit.install_options, partial(prepare_backend_build, unit))
        for unit in _list_crate_units(units)
    }


def load_cached_result(request: CompileRequest, verified: VerifiedStates | None = None) -> UnitResult | None:
    """Return the cached result, unless an input has changed or `deny-warnings` rejects it."""
    entry = ModuleCache(request).find_fresh_entry(verified)
    if entry is None or request.check_denied_warnings(entry.diagnostics):
        return None
    return _convert_result(entry.result, request)


def compile_requests(requests: Sequence[CompileRequest], job: Job) -> dict[CompileRequest, UnitResult]:
    """Compile the requests that have no cached result. Emits all diagnostics, including cached ones."""
    verified: VerifiedStates = set()
    results = {request: result for request in requests if (result := load_cached_result(request, verified))}
    if stale_requests := [request for request in requests if request not in results]:
        for reason in dict.fromkeys(ModuleCache(request).describe_miss() for request in stale_requests):
            job.log(reason)
        for request, step_result in run_step(stale_requests, compile_shader_crate, job).items():
            results[request] = _convert_result(step_result, request)
    diagnostics = dict.fromkeys(diagnostic for request in requests for diagnostic in results[request].diagnostics)
    # Errors come first, because a terminal abbreviates the rest of a long report.
    for diagnostic in sorted(diagnostics, key=lambda diagnostic: diagnostic.level != "error"):
        job.emit(Diagnosed(diagnostic))
    return results


def _convert_result(result: StepResult, request: CompileRequest) -> UnitResult:
    assert result.output is not None
    if not isinstance(result.output, Failure):
        return UnitResult(result.output, result.diagnostics, result.inputs)
    # A failed compile has no fingerprint, but `--watch` must detect a fix in a file that an error names.
    files = (diagnostic.location.file for diagnostic in result.diagnostics if diagnostic.location)
    # rustc's dep-info omits a file that it could not read. The path is relative to its working directory.
    matches = (_UNREADABLE_FILE.match(diagnostic.message) for diagnostic in result.diagnostics)
    missing_files = tuple(str(request.crate.workspace_root / match[1]) for match in matches if match)
    inputs = result.inputs.union(InputSet.from_paths(filter(None, files)), InputSet(optional_files=missing_files))
    return UnitResult(result.output, result.diagnostics, inputs)


def _list_crate_units(units: Iterable[RustUnit]) -> Iterable[RustUnit]:
    """Return one unit for each crate that needs a compiler."""
    return {unit.crate.path: unit for unit in units if not unit.prebuilt_result}.values()
