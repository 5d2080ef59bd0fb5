"""Runs the set-up checks before cargo compiles anything. A crate that passed is skipped until a manifest changes."""

from collections.abc import Sequence
from pathlib import Path

from rgpu_core.base.errors import BuildError, Failure
from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.compile.model import RustUnit
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cargo import build_lockfile_arguments
from rgpu_core.compile.rust.request import CompileRequest, StepResult
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.toolchain.lockfile import Lockfile, read_lockfile
from rgpu_core.toolchain.model import Release
from rgpu_core.toolchain.target_spec import prepare_target_arguments
from rgpu_core.workspace.model import Crate
lazy from rgpu_core.toolchain.setup.checks import find_pin_problems, find_setup_problems, resolve_gpu_graph
lazy from rgpu_core.toolchain.setup.graph import GpuGraph
lazy from rgpu_core.toolchain.setup.packages import PackageLoader


def require_valid_setup(unit: RustUnit, release: Release, job: Job) -> None:
    """Raise `BuildError` for a mistake that is visible without a download. This precedes the build of a backend."""
    loader = PackageLoader(unit.crate, read_lockfile(unit.crate), job.context)
    if failure := _find_failure(unit.crate, resolve_gpu_graph(unit.crate, unit.variant.compile, loader), release):
        raise BuildError.from_failures([failure], failure.diagnostics)


def check_batch_setup(
    directory: BuildDirectory, batch: Sequence[CompileRequest], lockfile: Lockfile, job: Job
) -> dict[str, StepResult]:
    """Return the failures by dependency key."""
    failures: dict[str, StepResult] = {}
    lockfile_digest, loader = compute_digest(lockfile.path.read_bytes()), None
    for request in batch:
        crate, options = request.crate, request.variant.compile
        manifests = (crate.workspace_root, crate.path, *crate.gpu_dependencies)
        digest = compute_digest(lockfile_digest, *(_read_manifest_bytes(path) for path in manifests))
        entry = CacheStore(job.context).get_entry(CacheKind.PROBES, "setup", request.dependency_key)
        if entry.load_record(str) == digest:
            continue
        loader = loader or PackageLoader(crate, lockfile, job.context)
        graph = resolve_gpu_graph(crate, options, loader)
        is_downloaded = not graph.unresolved and not any(package.is_stub for package in graph.packages)
        if not is_downloaded and (is_downloaded := _download_packages(directory, request, lockfile, job)):
            loader = PackageLoader(crate, lockfile, job.context)
            graph = resolve_gpu_graph(crate, options, loader)
        if failure := _find_failure(crate, graph, request.compiler.release):
            failures[request.dependency_key] = StepResult(failure, failure.diagnostics)
        elif is_downloaded:
            entry.save_record(digest)
    return failures


def _find_failure(crate: Crate, graph: GpuGraph, release: Release) -> Failure | None:
    if not (problems := find_setup_problems(crate, graph) or find_pin_problems(crate, graph, release)):
        return None
    hint = "`rgpu-tui doctor --fix` applies the fix" if any(problem.fix for problem in problems) else None
    diagnostics = tuple(problem.create_diagnostic(crate.name) for problem in problems)
    return Failure(
        f"the dependencies of {crate.name} cannot be built for the GPU", hint, problems[0].location, diagnostics
    )


def _read_manifest_bytes(package_directory: Path) -> bytes:
    try:
        return (package_directory / "Cargo.toml").read_bytes()
    except OSError:
        return b""


def _download_packages(directory: BuildDirectory, request: CompileRequest, lockfile: Lockfile, job: Job) -> bool:
    """`cargo tree` downloads only what this crate needs on the GPU target. The build reports any failure."""
    compiler, options = directory.compiler, request.variant.compile
    command: list[str | Path] = [compiler.toolchain.cargo, "tree", "--locked", "--edges=normal", "--depth=0"]
    command += prepare_target_arguments(compiler, directory.target_config.target, job.context)
    command += [*build_lockfile_arguments(directory, lockfile.path), f"--features={','.join(options.features)}"]
    if not options.default_features:
        command.append("--no-default-features")
    environment = build_cargo_environment(compiler.toolchain, job.context, directory.rustflags, directory.path)
    return job.run(command, cwd=request.crate.path, env=environment, on_stderr=job.log).ok
