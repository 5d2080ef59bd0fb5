"""Builds the dependencies of shader crates in the fewest possible cargo runs, and records each crate's invocation."""

import contextlib
import re
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import structs

from rgpu_core.base.context import LOCKED_VARIABLE
from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.inputs import InputSet
from rgpu_core.base.job import Job
from rgpu_core.cache.gc import collect_unused_entries
from rgpu_core.compile.rust.artifact_cache import ArtifactCache
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cargo import Batch, CargoBuild, create_updated_lockfile, group_into_batches
from rgpu_core.compile.rust.cargo_inputs import CargoInputs
from rgpu_core.compile.rust.cargo_units import CargoUnit, read_units
from rgpu_core.compile.rust.cfg_usage import CfgScan, merge_scans, scan_files
from rgpu_core.compile.rust.errors import CorruptBuildError, diagnose_cargo_failure
from rgpu_core.compile.rust.progress import CompileProgress
from rgpu_core.compile.rust.request import CompileRequest, StepResult
from rgpu_core.compile.rust.rustc import RustcInvocation, get_invocation_entry
from rgpu_core.compile.rust.setup_check import check_batch_setup
from rgpu_core.compile.rust.unit_fingerprints import UnitFingerprints
from rgpu_core.compile.rust.unit_graph import UnitGraph
from rgpu_core.toolchain.environment import log_ignored_variables
from rgpu_core.toolchain.lockfile import Lockfile, get_lockfile_path, read_lockfile
from rgpu_core.toolchain.spirv_std import create_stale_lockfile_error
from rgpu_core.workspace.cargo_config import read_cargo_configs
from rgpu_core.workspace.manifest import get_subtable
lazy from rgpu_core.compile.rust.dependency_errors import summarize_dependency_errors
lazy from rgpu_core.toolchain.lockfile_status import record_stale_lockfile

# By dependency key.
type DependencyResults = dict[str, RustcInvocation | StepResult]

_IGNORED_BUILD_KEYS = ("target", "rustc", "rustc-wrapper", "rustc-workspace-wrapper", "rustflags", "incremental")


def build_dependencies(
    directory: BuildDirectory, requests: Sequence[CompileRequest], progress: CompileProgress, job: Job
) -> DependencyResults:
    """`requests` must have distinct dependency keys."""
    log_ignored_variables(job)
    _log_ignored_config_keys(requests[0].crate.path, job)
    cargo_inputs = CargoInputs(directory, {request.crate.path for request in requests})
    lockfile = read_lockfile(requests[0].crate)
    results: DependencyResults = {}
    batches = group_into_batches(requests, lockfile)
    while batches:
        results |= check_batch_setup(directory, batches[0], lockfile, job)
        if not (batch := [request for request in batches.pop(0) if request.dependency_key not in results]):
            continue
        with ArtifactCache(directory, job).lock_until_populated():
            batch_results = _build_batch(directory, batch, lockfile, cargo_inputs, progress, job)
        if batch_results is None:
            record_stale_lockfile(batch[0].crate, job.context)
        if batch_results is not None:
            results |= batch_results
            batches += [[request] for request in batch if request.dependency_key not in results]
        elif lockfile.path.parent == directory.workspace_root and not job.context.is_locked:
            lockfile = create_updated_lockfile(directory, batch[0].crate, job)
            batches = group_into_batches([request for pending in (batch, *batches) for request in pending], lockfile)
        else:
            raise create_stale_lockfile_error(batch[0].crate, get_lockfile_path(batch[0].crate))
    collect_unused_entries(directory.path.parent, "*", job)
    # The layout is compiler, package, unit.
    collect_unused_entries(directory.artifact_entry.path.parent, "*/*/*", job)
    return results


def _build_batch(
    directory: BuildDirectory,
    batch: Batch,
    lockfile: Lockfile,
    cargo_inputs: CargoInputs,
    progress: CompileProgress,
    job: Job,
) -> DependencyResults | None:
    """Return None if `lockfile` is out of date. Omit a request whose result only a separate run can determine."""
    cargo = CargoBuild(directory, batch, lockfile, progress, job)
    fingerprints = UnitFingerprints(
        directory, time.time_ns(), cargo_inputs.compute_env_table_digest(batch[0].crate.path)
    )
    artifact_cache = ArtifactCache(directory, job)
    units = read_units(directory.path, job.context)
    for unit in list(filter(fingerprints.is_stale, units.values())):
        units.pop(unit.hash).remove_outputs()
    packages = {package for request in batch for package in lockfile.find_reachable_packages(request.crate)}
    profile = "release" if batch[0].variant.compile.release else "debug"
    if restored_count := artifact_cache.restore_artifacts(packages, profile, units):
        job.log(f"restored {restored_count} built crates from {artifact_cache.path}")

    cargo_result = cargo.run()
    if not cargo_result.ok and re.search(r"lock file .*--locked was passed", cargo_result.stderr_text):
        return None
    units = read_units(directory.path, job.context)
    fingerprints.record_build(units.values(), cargo.script_runs)
    cargo_inputs.invalidate_manifest_fingerprint()
    graph = UnitGraph(directory, units, fingerprints, job)

    results: DependencyResults = {}
    for request in batch:
        names = {request.crate.name, *(package.name for package in lockfile.find_reachable_packages(request.crate))}
        root = cargo.root_units.get(request.crate.path.resolve())
        # cargo starts a crate once its dependencies have emitted metadata, and they can still fail afterwards.
        if root and (cargo_result.ok or graph.has_built_dependencies(root, cargo.finished_hashes)):
            warnings = [warning for warning in cargo.warnings if warning.crate in names]
            variables = []
            if lockfile.path.parent != directory.workspace_root:
                variables.append(LOCKED_VARIABLE)
                (cause,) = create_stale_lockfile_error(request.crate, get_lockfile_path(request.crate)).diagnostics
                message = f"{cause.message}; using an updated copy"
                warnings.append(structs.replace(cause, level="warning", message=message, crate=request.crate.name))
            fingerprint_inputs = partial(cargo_inputs.compute_fingerprint, request.crate.path, variables)
            try:
                invocation = graph.create_invocation(root, fingerprint_inputs, cargo.diagnostics, warnings)
            except (KeyError, OSError) as error:
                raise CorruptBuildError(f"a file is missing from {directory.path}") from error
            get_invocation_entry(directory, request.dependency_key).save_record(invocation)
            results[request.dependency_key] = invocation
            continue
        diagnostics = [diagnostic for group in cargo.diagnostics.values() for diagnostic in group]
        if len(batch) > 1:
            diagnostics = [diagnostic for diagnostic in diagnostics if diagnostic.crate in names]
        if len(batch) == 1 or any(diagnostic.level == "error" for diagnostic in diagnostics):
            reachable_units = [unit for unit in units.values() if unit.package in names]
            scan = _scan_failed_build(graph, reachable_units, diagnostics)
            failure = diagnose_cargo_failure(request, cargo_result, diagnostics)
            failure = summarize_dependency_errors(failure, lockfile, job)
            # cargo reports no inputs for a build script that failed, so a fix can be anywhere in its package.
            scripts = (unit for unit in reachable_units if unit.is_build_script and unit.source == "path")
            inputs = cargo_inputs.list_inputs(request.crate.path)
            inputs |= InputSet(directories=tuple(str(script.package_directory) for script in scripts))
            results[request.dependency_key] = StepResult(failure, failure.diagnostics, scan.cfg_usages, inputs)
    if set(directory.target_config.features).issuperset(directory.compiler.release.codegen_capabilities):
        with contextlib.suppress(KeyError, OSError):
            finished_units = (units[key] for key in cargo.finished_hashes & units.keys())
            artifact_cache.store_artifacts(graph.list_shareable_units(finished_units), units)
    return results


def _log_ignored_config_keys(crate_directory: Path, job: Job) -> None:
    for path, config in read_cargo_configs(crate_directory, job.context):
        keys = [f"build.{key}" for key in get_subtable(config, "build") if key in _IGNORED_BUILD_KEYS]
        targets = get_subtable(config, "target")
        keys += [f"target.{name}.rustflags" for name in targets if "rustflags" in get_subtable(targets, name)]
        if keys:
            job.log(f"ignored for GPU code, in {path}: {', '.join(keys)}")


def _scan_failed_build(graph: UnitGraph, units: Sequence[CargoUnit], diagnostics: Sequence[Diagnostic]) -> CfgScan:
    """The code may have failed because it depends on a setting that the compiler was not given."""
    scans = [scan_files([error.location.file], error.crate or "") for error in diagnostics if error.location]
    for unit in units:
        if unit.is_gpu_code or unit.is_build_script:
            with contextlib.suppress(KeyError, OSError):
                scans.append(graph.scan_closure([unit]))
    return merge_scans(scans)
