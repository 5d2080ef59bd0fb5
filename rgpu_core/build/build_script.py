"""The build that a host crate's `build.rs` starts, and the directives that tell cargo when to run it again."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from rgpu_core import version
from rgpu_core.base.context import LOCKED_VARIABLE, Context
from rgpu_core.base.inputs import InputSet
from rgpu_core.base.job import Job
from rgpu_core.build.pipeline import Pipeline
from rgpu_core.build.plan import BuildPlan, BuildRequest, VariantPlan
from rgpu_core.build.results import BuildResult
from rgpu_core.build.stub_bindings import save_entry_points, write_stub_bindings
from rgpu_core.workspace.cargo_config import find_target_directory
from rgpu_core.workspace.paths import find_same_directory

# cargo reruns the script when one of these changes, so a checker's stub bindings never reach a real build.
_CHECKER_VARIABLES = ("CLIPPY_ARGS", "RA_RUSTC_WRAPPER", "DOCS_RS")
_CONFIGURATION_VARIABLES = (
    *("RGPU_TOOLCHAIN", "RGPU_BACKEND", "RGPU_SPIRV_TOOLS", "RGPU_NAGA", LOCKED_VARIABLE),
    *("RUSTGPU_RUSTFLAGS", "RUSTGPU_CARGOFLAGS", "RUSTGPU_CODEGEN_ARGS"),
)
# The linker's error names this library, which does not exist. Checkers do not link.
_STUB_LIBRARY = "rgpu_tui_generated_empty_shaders_because_{}_is_set"
# In 2001, because some file systems cannot store a date before 1980.
_OLD_TIMESTAMP = 10**9


def run_build_script(
    pipeline: Pipeline, request: BuildRequest, out_dir: Path, job: Job
) -> tuple[BuildResult | None, list[str]]:
    """Return the result, or None if stub bindings suffice, and the directives to print for cargo."""
    bindings = Path(request.overrides.bindings or out_dir / "shaders.rs")
    output_directory = request.overrides.output_dir or str(out_dir / "rgpu")
    overrides = replace(request.overrides, output_dir=output_directory, bindings=str(bindings))
    request = replace(request, overrides=overrides)
    environment = job.context.environment
    # clippy, rust-analyzer and a GPU build of the script's crate need the names in the bindings, but no modules.
    checker_variable = _find_checker_variable(environment)
    is_gpu_build = environment.get("CARGO_CFG_TARGET_ARCH") == "spirv"
    if is_gpu_build or checker_variable:
        plan, result = pipeline.plan_build(request, job), None
        if bindings.is_relative_to(out_dir) or not bindings.exists():
            write_stub_bindings(plan.variants, bindings, job.context)
    else:
        result = pipeline.build(request, job)
        plan = BuildPlan(pipeline.get_workspace(job.context), tuple(build.plan for build in result.variants))
        save_entry_points(result, job.context)
    directives = list(_list_rerun_directives(plan, result, out_dir, bindings, job.context))
    if checker_variable and not is_gpu_build:
        directives.append(f"cargo:rustc-link-lib={_STUB_LIBRARY.format(checker_variable)}")
    return result, directives


def _find_checker_variable(environment: Mapping[str, str]) -> str | None:
    """An empty variable is unset, except that `cargo clippy` without arguments sets an empty `CLIPPY_ARGS`."""
    if "CLIPPY_ARGS" in environment and Path(environment.get("RUSTC_WORKSPACE_WRAPPER", "")).stem == "clippy-driver":
        return "CLIPPY_ARGS"
    return next(filter(environment.get, _CHECKER_VARIABLES), None)


def _list_rerun_directives(
    plan: BuildPlan, result: BuildResult | None, out_dir: Path, bindings: Path, context: Context
) -> Iterator[str]:
    builds = result.variants if result else ()
    inputs = InputSet().union(*(build.inputs for build in builds), *(variant.inputs for variant in plan.variants))
    files = {version.__file__, *map(str, inputs.paths)}
    optional_files = {*inputs.optional_files, *inputs.manifests, *(directory for directory, _ in inputs.globs)}
    if manifest_directory := context.environment.get("CARGO_MANIFEST_DIR"):
        # Checkouts that share a target directory share this script's output. cargo makes a path in the package relative
        # to it, so this one changes the script's fingerprint when it is read from another checkout.
        files.add(str(Path(manifest_directory, "Cargo.toml")))
    if not bindings.is_relative_to(out_dir):
        # A checker or another build can replace a file outside OUT_DIR.
        files.add(str(bindings.absolute()))
    if backend := context.environment.get("RGPU_BACKEND"):
        files.add(str(Path(backend).expanduser().absolute()))
    for variant in plan.variants:
        if result is None:
            crates = plan.workspace.list_gpu_crates(variant.crate)
            files |= {entry.location.file for crate in crates for entry in crate.entry_points}
        elif variant.settings.rules:
            files.update(_list_source_directories(variant, out_dir, context))
            if not all(rule.has_known_inputs for rule in variant.settings.rules):
                files.add(str(out_dir / "missing, because a rule does not declare its inputs"))
    missing_files = {file for file in files if file in optional_files and not Path(file).exists()}
    try:
        files.add(str(_create_symlink_directory(out_dir / "rgpu-missing-inputs", missing_files)))
    except OSError:
        # Windows allows symlinks only in developer mode. A new file also changes the mtime of its directory.
        parents = {next(filter(Path.is_dir, Path(file).parents), out_dir) for file in missing_files}
        parents = {parent for parent in parents if parent.is_relative_to(plan.workspace.root)}
        files |= {
            str(parent) for parent in parents if not _contains_output(parent, plan.workspace.root, out_dir, context)
        }
    for file in sorted(files - missing_files):
        yield f"cargo:rerun-if-changed={file if file.isprintable() else 'a path with unprintable characters'}"
    variables = {*_CHECKER_VARIABLES, *_CONFIGURATION_VARIABLES, *inputs.variables}
    yield from (f"cargo:rerun-if-env-changed={name}" for name in sorted(variables) if name.isprintable())


def _list_source_directories(plan: VariantPlan, out_dir: Path, context: Context) -> Iterator[str]:
    for directory, _ in plan.list_globs():
        if Path(directory).is_dir() and _contains_output(Path(directory), plan.crate.workspace_root, out_dir, context):
            # This has the same effect as the directory, without a scan of the build output.
            yield str(out_dir / "missing, because a source directory contains the build output")
        else:
            yield directory


def _contains_output(directory: Path, workspace_root: Path, out_dir: Path, context: Context) -> bool:
    """cargo scans a directory recursively, so one that contains build output always appears modified."""
    output_ancestors = (*out_dir.parents, *find_target_directory(workspace_root, context).parents)
    return find_same_directory(directory, output_ancestors) is not None


def _create_symlink_directory(directory: Path, missing_files: Iterable[str]) -> Path:
    """Create a directory that cargo considers modified once any of `missing_files` exists.

    A directive for a missing file would rerun the script every time, but cargo ignores a dangling symlink.
    """
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    for index, file in enumerate(sorted(missing_files)):
        (directory / str(index)).symlink_to(file)
    os.utime(directory, (_OLD_TIMESTAMP, _OLD_TIMESTAMP))
    return directory
