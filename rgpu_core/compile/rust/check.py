"""`check` and `clippy` for the GPU target. They reuse the dependencies of a build and do not link."""

from collections.abc import Sequence

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import BuildError, Failure
from rgpu_core.base.job import Job
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cfg_observation import observe_cfg_usages
from rgpu_core.compile.rust.errors import diagnose_rustc_failure
from rgpu_core.compile.rust.request import CompileRequest, StepResult
from rgpu_core.compile.rust.rustc import RustcInvocation, run_rustc, scan_shader_crate
from rgpu_core.compile.rust.scheduler import run_step
from rgpu_core.events import Diagnosed
lazy from rgpu_core.toolchain.rustup import ensure_clippy


def check_crates(
    requests: Sequence[CompileRequest], job: Job, *, clippy: bool = False, lint_args: Sequence[str] = ()
) -> tuple[Diagnostic, ...]:
    """Emit and return all diagnostics, or raise `BuildError`. `lint_args` apply to all workspace members."""
    toolchains = {request: request.compiler.toolchain for request in requests}
    programs = {
        request: ensure_clippy(toolchain, job) if clippy else toolchain.rustc
        for request, toolchain in toolchains.items()
    }
    lints_members = clippy or bool(lint_args)
    flags = ["--crate-type=lib", "--emit=dep-info,metadata", *lint_args]

    def check_crate(
        directory: BuildDirectory, request: CompileRequest, invocation: RustcInvocation, job: Job
    ) -> StepResult:
        members = [unit for unit in invocation.local_units if lints_members and unit.is_in(directory.workspace_root)]
        results = []
        for unit in (*members, invocation.root):
            with directory.create_scratch_directory() as output_directory:
                results.append(run_rustc(programs[request], unit, flags, directory, output_directory, job))
        # The new run supersedes the lints that cargo reported for these packages.
        member_names = {unit.package for unit in members}
        messages = [lint for lint in invocation.diagnostics if not (lint.code and lint.crate in member_names)]
        messages += (diagnostic for result in results for diagnostic in result.diagnostics)
        diagnostics = tuple(dict.fromkeys(messages))
        scans = [observe_cfg_usages(invocation.root, directory, job)] if invocation.uses_opaque_macro else []
        cfg_usages = scan_shader_crate(invocation, results[-1], *scans).cfg_usages
        for result in results:
            if result.returncode:
                failure = diagnose_rustc_failure(request, result.returncode, result.output, diagnostics)
                return StepResult(failure, failure.diagnostics, cfg_usages)
        return StepResult(None, diagnostics, cfg_usages)

    outcomes = run_step(requests, check_crate, job).values()
    diagnostics = tuple(dict.fromkeys(diagnostic for outcome in outcomes for diagnostic in outcome.diagnostics))
    for diagnostic in diagnostics:
        job.emit(Diagnosed(diagnostic))
    if failures := [outcome.output for outcome in outcomes if isinstance(outcome.output, Failure)]:
        raise BuildError.from_failures(failures, diagnostics)
    return diagnostics
