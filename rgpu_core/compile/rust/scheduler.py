"""Assigns requests to build directories, builds their dependencies under a lock, and runs a step on each crate."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rgpu_core.base.errors import Failure, InputError
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheEntry
from rgpu_core.compile.model import CfgUsage
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.errors import CorruptBuildError
from rgpu_core.compile.rust.module_cache import ModuleCache
from rgpu_core.compile.rust.progress import CompileProgress
from rgpu_core.compile.rust.request import CompileRequest, StepResult, resolve_target_config
from rgpu_core.compile.rust.rustc import RustcInvocation, load_fresh_invocation
lazy from rgpu_core.compile.rust.dependencies import build_dependencies

# Compiles or checks a shader crate whose dependencies are built.
type CrateStep = Callable[[BuildDirectory, CompileRequest, RustcInvocation, Job], StepResult]
type StepResults = dict[CompileRequest, StepResult]


def run_step(requests: Sequence[CompileRequest], step: CrateStep, job: Job) -> StepResults:
    """Run `step` with the cfg usages of the previous compile, and repeat it if new usages change the configuration."""
    known_usages: dict[CompileRequest, dict[str, CfgUsage]] = {}
    for request in requests:
        entry = next(ModuleCache(request).iterate_entries(), None)
        known_usages[request] = {usage.setting: usage for usage in entry.base_module.cfg_usages} if entry else {}
    results: StepResults = {}
    while pending := [request for request in known_usages if request not in results]:
        groups: dict[Path, tuple[BuildDirectory, list[CompileRequest]]] = {}
        for request in pending:
            directory = BuildDirectory(request, resolve_target_config(request, known_usages[request]))
            _, group = groups.setdefault(directory.path, (directory, []))
            group.append(request)
        for directory, group in groups.values():
            for request, result in _run_in_directory(directory, group, step, job).items():
                usages = known_usages[request]
                has_new_usage = any(usage.setting not in usages for usage in result.cfg_usages)
                usages |= {usage.setting: usage for usage in result.cfg_usages}
                if not has_new_usage or directory.target_config.is_compatible(request, result.cfg_usages):
                    results[request] = result
    for request, usages in known_usages.items():
        for usage in usages.values():
            job.log(f"{request.crate.name}/{request.variant.name} compiled separately: {usage}", notice=True)
        result = results[request]
        if not isinstance(result.output, Failure) and (failure := request.check_denied_warnings(result.diagnostics)):
            results[request] = StepResult(failure, failure.diagnostics, inputs=result.inputs)
    return {request: results[request] for request in requests}


def _run_in_directory(
    directory: BuildDirectory, requests: Sequence[CompileRequest], step: CrateStep, job: Job
) -> StepResults:
    if str(directory.path) in directory.enclosing_builds or len(directory.enclosing_builds) > 1:
        message = f"{requests[0].crate.name}: a build script of this GPU build starts the build recursively"
        raise InputError(message, hint='make the script return early when CARGO_CFG_TARGET_ARCH is "spirv"')
    directory.create()
    with CacheEntry(directory.path).lock(f"the GPU build of {directory.workspace_root}", job):
        shutil.rmtree(directory.scratch_root, ignore_errors=True)
        try:
            return _run_stage(directory, requests, step, job)
        except CorruptBuildError as error:
            job.log(f"{error.message}; rebuilding", notice=True)
            shutil.rmtree(directory.path, ignore_errors=True)
            directory.create()
            return _run_stage(directory, requests, step, job)


def _run_stage(directory: BuildDirectory, requests: Sequence[CompileRequest], step: CrateStep, job: Job) -> StepResults:
    crate_names = {request.crate.name for request in requests}
    subject = requests[0].crate.name if len(crate_names) == 1 else f"{len(crate_names)} crates"
    # Requests with equal keys share one run.
    request_by_key = {request.module_key: request for request in requests}
    progress = CompileProgress(subject, len(request_by_key), job)

    def run_request(request: CompileRequest) -> StepResult:
        progress.report(request.crate.name)
        invocation = invocations[request.dependency_key]
        result = invocation if isinstance(invocation, StepResult) else step(directory, request, invocation, job)
        progress.report(completed_steps=1)
        return result

    with job.report_stage("compile", subject) as failures:
        invocations = _ensure_invocations(directory, requests, progress, job)
        progress.start_phase()
        progress.set_phase_total(0)
        results = dict(zip(request_by_key, job.map(run_request, list(request_by_key.values())), strict=True))
        failures += (result.output for result in results.values() if isinstance(result.output, Failure))
    return {request: results[request.module_key] for request in requests}


def _ensure_invocations(
    directory: BuildDirectory, requests: Sequence[CompileRequest], progress: CompileProgress, job: Job
) -> Mapping[str, RustcInvocation | StepResult]:
    """Return the invocation for each dependency key, running cargo for those that are out of date."""
    request_by_key = {request.dependency_key: request for request in requests}
    invocations: dict[str, RustcInvocation | StepResult] = {
        key: invocation for key in request_by_key if (invocation := load_fresh_invocation(directory, key))
    }
    if stale_requests := [request for key, request in request_by_key.items() if key not in invocations]:
        invocations |= build_dependencies(directory, stale_requests, progress, job)
        # The run for one crate may have rebuilt or removed a library that another crate needs.
        successful_invocations = {
            key: invocation for key, invocation in invocations.items() if isinstance(invocation, RustcInvocation)
        }
        if stale_requests := [
            request_by_key[key]
            for key in successful_invocations
            if not successful_invocations[key].has_intact_libraries()
        ]:
            invocations |= build_dependencies(directory, stale_requests, progress, job)
    return invocations
