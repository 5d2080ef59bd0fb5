"""Stops a build that would leave cargo-gpu's modules in place. Its default `output-dir` is the working directory."""

from pathlib import Path

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import InputError
from rgpu_core.base.records import load_record
from rgpu_core.build.plan import BuildPlan, group_by_crate
from rgpu_core.output.manifest import format_relative_path
from rgpu_core.output.record import RECORD_FILE
from rgpu_core.workspace.model import Crate


def reject_cargo_gpu_output(plan: BuildPlan, start_directory: Path) -> None:
    """Raise `InputError` if `plan` would not update cargo-gpu's modules, which a host would keep loading."""
    for first_variant, *_ in group_by_crate(plan.variants):
        crate = first_variant.crate
        if first_variant.settings.output_dir or not crate.is_shader:
            continue
        # A host's build script runs cargo-gpu in the host's directory.
        builders = (member.path for member in plan.workspace.crates if "builder" in member.roles)
        for directory in dict.fromkeys((crate.path, crate.workspace_root, start_directory, *builders)):
            module = _find_module(crate, directory, first_variant.settings.manifest_file)
            if module and not (directory / RECORD_FILE).exists():
                setting = f'`output-dir = "{format_relative_path(directory.resolve(), crate.path)}"`'
                raise InputError(
                    f"{module} was written by cargo-gpu, and this build would not update it: without `output-dir`, "
                    f"the modules of {crate.name} go to {first_variant.output_directory}",
                    hint=f"to keep that location, set {setting} under [package.metadata.rust-gpu.build] in "
                    f"{crate.manifest_path}; to use the new one, point the host there and delete the old modules",
                    location=Location(str(crate.manifest_path)),
                )


def _find_module(crate: Crate, directory: Path, manifest_name: str) -> Path | None:
    """Return a module of `crate` that cargo-gpu wrote into `directory`."""
    single_module = directory / f"{crate.lib_name}.spv"
    if "rust-gpu" in crate.metadata and single_module.is_file():
        return single_module
    entry_point_names = {entry_point.name for entry_point in crate.entry_points}
    for entry in load_record(directory / manifest_name, list[dict[str, str]]) or ():
        module = directory / Path(entry.get("source_path", "")).name
        belongs_to_crate = module.stem == crate.lib_name or entry.get("entry_point") in entry_point_names
        if belongs_to_crate and module.is_file():
            return module
    return None
