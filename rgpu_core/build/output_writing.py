"""Writes built variants and their bindings."""

import time
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from rgpu_core.base.context import Context
from rgpu_core.base.job import Job
from rgpu_core.build.history import save_build_history
from rgpu_core.build.results import VariantBuild
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.output.directory_update import ObsoletePredicate
from rgpu_core.output.model import VariantOutput
from rgpu_core.output.record import RecordedBuild, compute_workspace_key
from rgpu_core.output.writer import get_asset_paths, write_output
from rgpu_core.workspace.cargo_config import create_target_directory, find_target_directory
from rgpu_core.workspace.model import Workspace
lazy from rgpu_core.output.bindings import write_bindings


def write_outputs(workspace: Workspace, builds: list[VariantBuild], job: Job) -> list[VariantBuild]:
    """Return `builds` with the paths that were written.

    A crate keeps its previous output if a variant failed, or was not validated because spirv-tools is missing.
    """
    unvalidated_crates = {build.crate.path: build.crate.name for build in builds if build.modules and not build.tools}
    for name in unvalidated_crates.values():
        job.log(f"{name}: no output was written, because spirv-tools is required to validate it", notice=True)
    failed_crates = {build.crate.path for build in builds if not build.ok}.union(unvalidated_crates)
    outputs_by_directory: dict[Path, dict[int, VariantOutput]] = {}
    for index, build in enumerate(builds):
        if build.plan.output_directory and build.crate.path not in failed_crates:
            outputs_by_directory.setdefault(build.plan.output_directory, {})[index] = _create_output(build)

    written_builds = list(builds)
    for directory, outputs in outputs_by_directory.items():
        if directory.parent == (target_directory := find_target_directory(workspace.root, job.context)) / "rgpu":
            create_target_directory(target_directory)
        is_obsolete = _create_obsolete_predicate(workspace, builds, directory)
        module_paths = write_output(directory, list(outputs.values()), is_obsolete, job)
        for (index, output), paths in zip(outputs.items(), module_paths, strict=True):
            modules = zip(output.modules, paths, strict=True)
            assets = zip(output.assets, get_asset_paths(directory, output), strict=True)
            written_builds[index] = replace(
                builds[index],
                modules=tuple(replace(module, path=path) for module, path in modules),
                assets=tuple(replace(asset, path=path) for asset, path in assets),
            )
            save_build_history(builds[index], job.context)

    for file in dict.fromkeys(build.plan.settings.bindings for build in builds):
        members = [build for build in builds if build.plan.settings.bindings == file]
        if file and all(build.crate.path not in failed_crates for build in members):
            write_bindings(file, [_create_output(build) for build in members])
    return written_builds


def _create_output(build: VariantBuild) -> VariantOutput:
    return VariantOutput(
        crate=build.crate,
        variant=build.variant,
        modules=build.modules,
        assets=build.assets,
        subdirectory=build.plan.subdirectory,
        manifest_file=build.plan.settings.manifest_file,
    )


def _create_obsolete_predicate(workspace: Workspace, builds: list[VariantBuild], directory: Path) -> ObsoletePredicate:
    variant_names = {build.crate.name: {variant.name for variant in build.plan.settings.variants} for build in builds}
    crate_names = {crate.name for crate in workspace.crates}
    # If a manifest is invalid, the set of crates is unknown.
    is_complete = not any(crate.failure for crate in workspace.crates)
    roots = {build.crate.workspace_root for build in builds if is_complete}
    scanned_keys = {compute_workspace_key(root, directory) for root in roots if root.is_relative_to(workspace.root)}

    def is_obsolete(record: RecordedBuild) -> bool:
        if record.crate in variant_names:
            return record.variant not in variant_names[record.crate]
        return record.workspace in scanned_keys and record.crate not in crate_names

    return is_obsolete


def claim_output_directories(directories: Iterable[Path], start_time_ns: int, context: Context) -> bool:
    """Record this build as the latest writer. Return False if a build that started later has claimed a directory."""
    store = CacheStore(context)
    claims = [store.get_entry(CacheKind.LOCKS, str(directory.resolve())) for directory in directories]
    # A start time in the future means that the system clock was set back.
    if any(start_time_ns < (claim.load_record(int) or 0) <= time.time_ns() for claim in claims):
        return False
    for claim in claims:
        claim.save_record(start_time_ns)
    return True
