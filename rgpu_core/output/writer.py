"""Computes the files of an output directory and writes them."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import msgspec

from rgpu_core.base.errors import InputError
from rgpu_core.base.files import compute_digest, require_directory
from rgpu_core.base.job import Job
from rgpu_core.output.directory_update import ObsoletePredicate, update_output_directory
from rgpu_core.output.file_names import assign_file_stems, fold_file_name
from rgpu_core.output.manifest import encode_manifest, format_relative_path, is_manifest, list_manifest_files
from rgpu_core.output.model import BuiltModule, VariantOutput
from rgpu_core.output.overwrite_guard import require_overwritable_file
from rgpu_core.output.record import (
    RECORD_FILE,
    RecordedBuild,
    compute_workspace_key,
    create_module_record,
    read_output_record,
)

type _ModulesByPath = dict[Path, BuiltModule]


def write_output(
    directory: Path, outputs: Sequence[VariantOutput], is_obsolete: ObsoletePredicate, job: Job
) -> list[list[Path]]:
    """Write `outputs`, and return the module paths of each."""
    require_directory(directory)
    contents: dict[Path, bytes] = {}
    builds, paths = [], []
    for output in outputs:
        modules, files = _collect_variant_files(directory, output)
        contents |= files
        paths.append(list(modules))
        crate, variant = output.crate, output.variant
        digests, records = _create_record_entries(directory, files, modules)
        workspace = compute_workspace_key(crate.workspace_root, directory)
        builds.append(RecordedBuild(crate.name, variant.name, str(variant.link.target), digests, records, workspace))
    update_output_directory(directory, contents, builds, is_obsolete, job)
    return paths


def write_split_modules(
    directory: Path, source: Path, globs: Sequence[str], modules: Sequence[BuiltModule], job: Job
) -> list[Path]:
    """Write the modules that `source` was split into, replacing those of its previous split with the same `globs`."""
    modules_by_path, files = _collect_module_files(directory, modules)
    if len(modules) > 1 and any(path.exists() and path.samefile(source) for path in modules_by_path):
        raise InputError(f"{source}: an output file would overwrite the input", hint="choose another output directory")
    split_key = compute_digest(format_relative_path(source, directory), *globs)
    digests, records = _create_record_entries(directory, files, modules_by_path)
    build = RecordedBuild(source.name, split_key, modules[0].linked.target.name, digests, records)
    update_output_directory(directory, files, [build], lambda _: False, job)
    return list(modules_by_path)


def get_module_files(module: BuiltModule, path: Path, generated_names: Container[str] = ()) -> dict[Path, bytes]:
    """Return the content of `path`, and of the adjacent `.wgsl` file if the module has a translation.

    `generated_names` are the files that cargo-gpu wrote, which have no generated header.
    """
    if module.wgsl_data is None:
        return {path: module.data}
    if path.with_suffix(".wgsl").name not in generated_names:
        require_overwritable_file(path.with_suffix(".wgsl"))
    return {path: module.data, path.with_suffix(".wgsl"): module.wgsl_data}


def get_asset_paths(directory: Path, output: VariantOutput) -> list[Path]:
    names = assign_file_stems(asset.name for asset in output.assets)
    return [directory.joinpath(*output.subdirectory, name) for name in names]


def _collect_module_files(
    directory: Path, modules: Sequence[BuiltModule], generated_names: Container[str] = ()
) -> tuple[_ModulesByPath, dict[Path, bytes]]:
    stems = assign_file_stems(module.name for module in modules)
    modules_by_path = {directory / f"{stem}.spv": module for stem, module in zip(stems, modules, strict=True)}
    return modules_by_path, {
        **get_module_files(module, path, generated_names) for path, module in modules_by_path.items()
    }


def _collect_variant_files(directory: Path, output: VariantOutput) -> tuple[_ModulesByPath, dict[Path, bytes]]:
    variant_directory = directory.joinpath(*output.subdirectory)
    manifest_path = variant_directory / output.manifest_file
    content = manifest_path.read_bytes() if manifest_path.is_file() else b""
    generated_names = set()
    if any(module.linked.wgsl for module in output.modules):
        # A recorded file that lacks the generated header has been replaced by the user.
        recorded_paths = {
            directory / name for build in read_output_record(directory / RECORD_FILE) for name in build.files
        }
        generated_names = {
            name for name in list_manifest_files(content) if variant_directory / name not in recorded_paths
        }
    modules, files = _collect_module_files(variant_directory, output.modules, generated_names)
    files |= zip(get_asset_paths(directory, output), (asset.data for asset in output.assets), strict=True)
    if fold_file_name(str(manifest_path)) in (fold_file_name(str(path)) for path in (*files, directory / RECORD_FILE)):
        raise InputError(f"{manifest_path}: `manifest-file` names another output file")
    if content.strip() and not is_manifest(content):
        hint = "choose another output directory or `manifest-file`, or delete the file"
        raise InputError(f"{manifest_path}: not a shader manifest, so it is not overwritten", hint=hint)
    files[manifest_path] = encode_manifest(output.crate.path, modules.items())
    return modules, files


def _create_record_entries(
    directory: Path, files: dict[Path, bytes], modules: _ModulesByPath
) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """Return the `files` and `modules` of a `RecordedBuild`."""
    names = {path: path.relative_to(directory).as_posix() for path in files}
    digests = {names[path]: compute_digest(content) for path, content in files.items()}
    return digests, [msgspec.to_builtins(create_module_record(module, names[path])) for path, module in modules.items()]
